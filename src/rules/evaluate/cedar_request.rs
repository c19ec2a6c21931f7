//! The request and entities that Cedar evaluates tests against, built through its typed API.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use cedar_policy::{
    Context, Entities, Entity, EntityId, EntityTypeName, EntityUid, EvalResult, Expression, Request,
    RestrictedExpression,
};

use super::history_keys;
use super::target_view::TargetView;
use crate::catalog::{Class, Op};
use crate::facts::{Effect, Unlisted};
use crate::findings::Finding;
use crate::rules::language::condition::{Gap, Test, Truth};
use crate::rules::language::inputs::{self, Input};
use crate::rules::language::params::{ParamPaths, Unreadable, record};
use crate::rules::language::rule::Rule;
use crate::rules::question::{Completeness, Question};
use crate::stacks;

static TYPES: LazyLock<Option<[EntityTypeName; 3]>> =
    LazyLock::new(|| Some(["Agent".parse().ok()?, "Action".parse().ok()?, "Resource".parse().ok()?]));

static NO_ENTITIES: LazyLock<Entities> = LazyLock::new(Entities::empty);

type IsWanted = fn(Effect) -> bool;

const EFFECTS: [(&str, IsWanted); 3] =
    [("adds", Effect::may_create), ("changes", Effect::may_change), ("deletes", Effect::may_destroy)];

/// What is the same for every class and target of a call.
pub struct CallContext<'a> {
    question: &'a Question<'a>,
    context: Option<Context>,
    since: RestrictedExpression,
    unreadable: Vec<Unreadable>,
    has_cost: bool,
    /// CloudTrail does not know the gateway's names.
    has_account_name: bool,
    /// Of the tests that read nothing of a target.
    answers: Truths,
}

/// One class and one target.
pub struct CedarRequest<'a> {
    op: Op,
    class: Class,
    /// `None` while slicing, when only the action is known.
    known: Option<(&'a CallContext<'a>, &'a TargetView<'a>)>,
    /// Each is built for the first test that needs it. If Cedar refuses one, those tests are errors.
    request: OnceCell<Option<Request>>,
    entities: OnceCell<Option<Entities>>,
    /// By the expression's address. `None` is an error.
    values: RefCell<BTreeMap<*const Expression, Option<EvalResult>>>,
    answers: Truths,
}

/// By the test's address, since rules share the tests that they repeat.
type Truths = RefCell<BTreeMap<(*const Test, Class), Truth>>;

impl<'a> CallContext<'a> {
    pub fn new(
        wanted: &ParamPaths,
        inputs: &BTreeSet<Input>,
        question: &'a Question<'a>,
        findings: &[Finding],
        completeness: Completeness,
    ) -> Self {
        let (params, unreadable) = wanted.values(question.call, completeness);
        let effects = EFFECTS.iter().filter(|_| inputs.contains(&Input::Effects)).map(|(name, is_wanted)| {
            let types = question.inspection().into_iter().flat_map(|inspection| inspection.types(*is_wanted));
            ((*name).to_owned(), RestrictedExpression::new_set(types.map(text)))
        });
        let dollars = if inputs.contains(&Input::Cost) { question.dollars() } else { None };
        let attribute = |input, name: &str, value: &dyn Fn() -> RestrictedExpression| {
            inputs.contains(&input).then(|| (name.to_owned(), value()))
        };
        let attributes = [
            attribute(Input::Account, "account", &|| text(question.account)),
            attribute(Input::AccountName, "accountName", &|| text(question.account_name)),
            attribute(Input::Region, "region", &|| text(&question.call.region)),
            attribute(Input::Findings, "findings", &|| {
                RestrictedExpression::new_set(findings.iter().map(|found| text(&found.name)))
            }),
            attribute(Input::Cost, "cost", &|| RestrictedExpression::new_long(dollars.unwrap_or(0))),
            attribute(Input::Prepares, "prepares", &|| text(question.prepares())),
            attribute(Input::Reversible, "reversible", &|| {
                RestrictedExpression::new_bool(question.is_reversible() == Some(true))
            }),
            Some(("params".to_owned(), params)),
        ];
        let context = Context::from_pairs(effects.chain(attributes.into_iter().flatten()));
        let since = inputs.iter().filter_map(|input| {
            let Input::AgentHistory(rule) = input else { return None };
            Some((rule.as_str(), question.history?.millis_since(&history_keys::agent_key(rule, question))?))
        });
        let (since, has_cost) = (durations(since), dollars.is_some());
        let has_account_name = completeness != Completeness::Partial;
        Self {
            question,
            context: context.ok(),
            since,
            unreadable,
            has_cost,
            has_account_name,
            answers: Truths::default(),
        }
    }

    /// For an implied call, of which these members are not known.
    pub fn lacking(mut self, members: &[&str], gap: Gap) -> Self {
        let unreadable =
            |name: &&str| Unreadable { path: vec![(*name).to_owned()], truth: Truth::Unknown(gap), is_there: false };
        self.unreadable.splice(..0, members.iter().map(unreadable));
        self
    }

    fn doubt(&self, input: &Input) -> Option<Truth> {
        let call = self.question.call;
        let lacks_inspection = || self.question.inspection().is_none() && stacks::inspects(call.op);
        let (path, only_presence) = match input {
            Input::Cost if !self.has_cost || self.question.estimate().is_none() && lacks_inspection() => {
                return Some(Truth::Unknown(Gap::Unread));
            }
            Input::Reversible if self.question.is_reversible().is_none() => return Some(Truth::Unknown(Gap::Failed)),
            Input::AccountName if !self.has_account_name => return Some(Truth::Unknown(Gap::Unread)),
            Input::Effects if lacks_inspection() => return Some(Truth::Unknown(Gap::Unread)),
            Input::AgentHistory(_) if self.question.history.is_none() => return Some(Truth::Unknown(Gap::Unread)),
            Input::Param(path) => (path, false),
            Input::HasParam(path) => (path, true),
            _ => return None,
        };
        let hides =
            |it: &&Unreadable| path.starts_with(&it.path) && !(only_presence && it.is_there && *path == it.path);
        self.unreadable.iter().find(hides).map(|unreadable| unreadable.truth)
    }
}

impl<'a> CedarRequest<'a> {
    pub fn of_action(op: Op, class: Class) -> Self {
        let (request, entities, values, answers) = Default::default();
        Self { op, class, known: None, request, entities, values, answers }
    }

    pub fn new(call_context: &'a CallContext<'a>, class: Class, view: &'a TargetView<'a>) -> Self {
        Self { known: Some((call_context, view)), ..Self::of_action(call_context.question.call.op, class) }
    }

    pub fn truth(&self, rule: &Rule) -> Truth {
        rule.condition.truth(&|test| {
            let for_call = self.known.filter(|_| !test.inputs.iter().any(Input::is_about_target));
            let answers = for_call.map_or(&self.answers, |(call_context, _)| &call_context.answers);
            *answers.borrow_mut().entry((test, self.class)).or_insert_with(|| self.answer(test))
        })
    }

    pub fn answer(&self, test: &Test) -> Truth {
        let mut gap = None;
        for input in &test.inputs {
            match self.doubt(input) {
                Some(Truth::Unknown(found)) => gap = gap.max(Some(found)),
                Some(error) => return error,
                None => {}
            }
        }
        if let Some(gap) = gap {
            return Truth::Unknown(gap);
        }
        let truth = self.evaluate(test);
        let inspection = self.known.and_then(|(call_context, _)| call_context.question.inspection());
        match inspection.and_then(|it| it.unlisted).filter(|_| test.inputs.contains(&Input::Effects)) {
            None => truth,
            Some(_) if truth == Truth::Error || truth == Truth::Yes && inputs::seeks_effect(&test.tree) => truth,
            Some(Unlisted::Unknowable) => Truth::Unknown(Gap::Unchecked),
            Some(Unlisted::Failed) => Truth::Unknown(Gap::Failed),
        }
    }

    fn evaluate(&self, test: &Test) -> Truth {
        let mut values = self.values.borrow_mut();
        let value = values.entry(Arc::as_ptr(&test.expression)).or_insert_with(|| {
            let entities = if test.has_entities { self.entities()? } else { &NO_ENTITIES };
            cedar_policy::eval_expression(self.request()?, entities, &test.expression).ok()
        });
        let holds = match (&*value, &test.choices) {
            (Some(EvalResult::Bool(holds)), None) => *holds,
            (Some(item), Some(choices)) => matches!(item, EvalResult::String(text) if choices.contains(text)),
            _ => return Truth::Error,
        };
        if holds { Truth::Yes } else { Truth::No }
    }

    fn doubt(&self, input: &Input) -> Option<Truth> {
        match (self.known, input) {
            (_, Input::Action(_)) => None,
            (None, _) => Some(Truth::Unknown(Gap::Unread)),
            (Some((call_context, view)), _) => {
                view.gap(input).map(Truth::Unknown).or_else(|| call_context.doubt(input))
            }
        }
    }

    pub fn request(&self) -> Option<&Request> {
        let build = || {
            let [agent, action, resource] = self.uids()?;
            let context = self.known.map_or(Some(Context::empty()), |(call_context, _)| call_context.context.clone());
            Request::new(agent, action, resource, context?, None).ok()
        };
        self.request.get_or_init(build).as_ref()
    }

    pub fn entities(&self) -> Option<&Entities> {
        self.entities.get_or_init(|| self.build_entities()).as_ref()
    }

    /// Of the agent, the action and the resource.
    fn uids(&self) -> Option<[EntityUid; 3]> {
        let [agents, actions, resources] = TYPES.as_ref()?;
        let agent = self.known.map_or("", |(call_context, _)| call_context.question.agent);
        Some([uid(agents, agent), uid(actions, self.op.id()), uid(resources, "")])
    }

    fn build_entities(&self) -> Option<Entities> {
        let ([agent, action, resource], [_, actions, _]) = (self.uids()?, TYPES.as_ref()?);
        let services = self.op.service_names().map(|service| uid(actions, &format!("{service}:*")));
        let classes = [self.class.name()].into_iter().chain(self.class.is_change().then_some("change"));
        let groups: HashSet<_> = services.chain(classes.map(|class| uid(actions, class))).collect();
        let mut entities = vec![Entity::new_no_attrs(action, groups)];
        if let Some((call_context, view)) = self.known {
            let named = |(name, value): (&str, RestrictedExpression)| (name.to_owned(), value);
            let attributes = [("name", text(call_context.question.agent)), ("since", call_context.since.clone())];
            entities.push(Entity::new_with_tags(agent, attributes.map(named), [], []).ok()?);
            let since = durations(view.since.iter().map(|(rule, millis)| (*rule, *millis)));
            let attributes = [
                ("type", text(view.kind)),
                ("name", text(view.name)),
                ("arn", text(view.arn)),
                ("since", since),
                ("createdBy", text(view.creator)),
                ("new", RestrictedExpression::new_bool(view.is_new)),
                ("protected", RestrictedExpression::new_bool(view.protected)),
                ("production", RestrictedExpression::new_bool(view.production)),
            ];
            let tags = view.tags.iter().map(|(key, value)| named((key, text(value))));
            entities.push(Entity::new_with_tags(resource, attributes.map(named), [], tags).ok()?);
        }
        Entities::from_entities(entities, None).ok()
    }
}

fn uid(kind: &EntityTypeName, id: &str) -> EntityUid {
    EntityUid::from_type_name_and_id(kind.clone(), EntityId::new(id))
}

fn text(value: &str) -> RestrictedExpression {
    RestrictedExpression::new_string(value.to_owned())
}

fn durations<'a>(since: impl Iterator<Item = (&'a str, i64)>) -> RestrictedExpression {
    let duration = |millis| RestrictedExpression::new_duration(format!("{millis}ms"));
    record(since.map(|(rule, millis)| (rule.to_owned(), duration(millis))).collect())
}
