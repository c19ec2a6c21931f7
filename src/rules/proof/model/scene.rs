//! Any call of one group, and how true each rule is of it: `CedarRequest` and `TargetView` as formulas.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use cedar_policy::pst::{Expr, Var};
use cedar_policy_symcc::term_factory as factory;
use cedar_policy_symcc::term_type::TermType;
use serde_json::{Value as Json, json};

use super::atoms::{Atom, Compiler, Read, Slot};
use super::formula::{FALSE, TRUE, Term, all, any, between, equal, implies, not, text, unless};
use super::truth::{Conjunctions, Truth};
use super::unknowns::{self, Attribute, Flag, Hint, Place, Unknown, Unknowns};
use crate::catalog::{Class, Op};
use crate::facts::{Mark, Preparation};
use crate::findings::Risk;
use crate::rules::evaluate::cedar_request::CedarRequest;
use crate::rules::language::condition::{self, Condition, Test};
use crate::rules::language::inputs::{self, Input};
use crate::rules::language::rule::Rule;
use crate::rules::language::schema;
use crate::rules::proof::groups::Group;
use crate::rules::proof::pair::{Pair, Side};
use crate::stacks;

/// What is worth keeping from one scene to the next.
#[derive(Default)]
pub struct Stage {
    pub compiler: Compiler,
    conjunctions: Conjunctions,
    /// By a rule's address and an operation.
    types: HashMap<(usize, Op), Json>,
    /// By a test's address.
    atoms: HashMap<usize, Option<Arc<Atom>>>,
}

pub struct Scene<'a> {
    pub pair: &'a Pair<'a>,
    pub group: &'a Group,
    stage: &'a mut Stage,
    pub unknowns: Unknowns,
    /// Whether the call has each class.
    pub classes: BTreeMap<Class, Term>,
    pub is_change: Term,
    pub reads_back: Term,
    /// Each list of findings that a rule has been asked about.
    findings: Vec<Findings>,
    answers: BTreeMap<(usize, Standpoint), Truth>,
    /// The ids of the rules with a test that could not be compiled.
    pub opaque: BTreeSet<String>,
}

pub type Findings = BTreeMap<Risk, Term>;

/// One evaluation's Cedar request.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standpoint {
    pub side: Side,
    /// `Call` or `Implied`.
    pub call: Place,
    pub class: Class,
    pub target: Place,
    pub view: View,
    /// From [`Scene::number`].
    pub findings: usize,
    /// Whether there may be a stack's changes to read.
    pub has_effects: bool,
    /// The other side may have worked out other parameters for the implied call, and so another cost.
    pub has_own_cost: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum View {
    /// Every fact is known.
    Clear,
    /// No target has been looked at.
    Unread,
    Seen,
    /// With guesses taken as true. The term says whether any tag that rules read is among them.
    Believed(Term),
}

/// Why an input is not known.
struct Doubt {
    unknown: Term,
    failed: Term,
    unread: Term,
    error: Term,
}

impl<'a> Scene<'a> {
    pub fn new(pair: &'a Pair<'a>, group: &'a Group, stage: &'a mut Stage) -> Self {
        let (mut unknowns, range) = (Unknowns::default(), group.classes);
        let mut flag = |is_possible, flag| if is_possible { unknowns.flag(Place::Call, flag) } else { FALSE };
        let lesser = Class::ALL.map(|class| flag(range.lesser.contains(class), Flag::Lesser(class)));
        let (is_lesser, reads_back) = (any(&lesser), flag(range.reads_back, Flag::ReadsBack));
        let has = |(class, lesser): (Class, &Term)| {
            let added = flag(range.maybe.contains(class), Flag::Class(class));
            let read_back = all([&reads_back, &(class == Class::ReadSecret).into()]);
            let has = any([range.always.contains(class).into(), added, read_back]);
            (class, any([&unless(&has, &is_lesser), lesser]))
        };
        let classes: BTreeMap<_, _> = Class::ALL.into_iter().zip(&lesser).map(has).collect();
        let those = |is_wanted: fn(Class) -> bool| any(classes.iter().filter(|it| is_wanted(*it.0)).map(|it| it.1));
        let (is_change, is_read) = (those(Class::is_change), those(|class| class < Class::ReadSecret));
        unknowns.assume(any(classes.values()));
        if !range.always.contains(Class::ReadSecret) {
            unknowns.assume(implies(&reads_back, &any([&is_read, &is_change])));
        }
        unknowns.assume(implies(&reads_back, &not(&is_lesser)));
        let (findings, answers, opaque) = Default::default();
        Self { pair, group, stage, unknowns, classes, is_change, reads_back, findings, answers, opaque }
    }

    pub fn has(&self, class: Class) -> Term {
        self.classes.get(&class).cloned().unwrap_or(FALSE)
    }

    /// The operation of the call or of the implied one.
    pub fn op(&self, call: Place) -> Option<Op> {
        let member = self.group.members.first()?;
        if call == Place::Implied { member.effect } else { Some(member.op) }
    }

    /// What a [`Standpoint`] calls these findings.
    pub fn number(&mut self, findings: &Findings) -> usize {
        self.findings.iter().position(|known| known == findings).unwrap_or_else(|| {
            self.findings.push(findings.clone());
            self.findings.len() - 1
        })
    }

    pub fn has_tag(&mut self, target: Place, key: &str) -> Term {
        self.unknowns.truth(Unknown::Has(target, Attribute::Tag(key.to_owned())))
    }

    pub fn truth(&mut self, rule: &Rule, at: &Standpoint) -> Truth {
        self.condition(rule, &rule.condition, at)
    }

    /// Adds what tags say of `resource.protected` and `resource.production`, and ends the scene.
    pub fn finish(mut self) -> Unknowns {
        let mut axioms = Vec::new();
        for (unknown, tag) in &self.unknowns.variables {
            let Unknown::Value(place, attribute @ Attribute::Tag(key)) = unknown else { continue };
            let term = |unknown| self.unknowns.variables.get(&unknown).map(|variable| &variable.term);
            for (mark, name) in [(Mark::Protected, "protected"), (Mark::Production, "production")] {
                let Some(is_marked) = term(resource(*place, name)) else { continue };
                let values = tag.hints.iter().filter_map(|hint| match hint {
                    Hint::Text(pieces) => Some(pieces.concat()).filter(|value| mark.is_set_by(key, value)),
                    Hint::Number(_) => None,
                });
                for (has, value) in [(Unknown::Has(*place, attribute.clone()), unknown.clone()), own_tag(*place, key)] {
                    let Some((has, value)) = term(has).zip(term(value)) else { continue };
                    let marks = any(values.clone().map(|marking| equal(value, &text(&marking))));
                    axioms.push(implies(&all([has, &marks]), is_marked));
                }
            }
        }
        self.unknowns.assume(all(axioms));
        self.unknowns
    }

    fn condition(&mut self, rule: &Rule, condition: &Condition, at: &Standpoint) -> Truth {
        let mut each = |parts: &[Condition]| Vec::from_iter(parts.iter().map(|part| self.condition(rule, part, at)));
        match condition {
            Condition::All(parts) => {
                let parts = each(parts);
                self.stage.conjunctions.all(parts)
            }
            Condition::Any(parts) => {
                let parts = each(parts);
                self.stage.conjunctions.any(parts)
            }
            Condition::Not(part) => self.condition(rule, part, at).negated(),
            Condition::If(parts) => {
                let [question, then, otherwise] = parts.each_ref().map(|part| self.condition(rule, part, at));
                question.or_if(&question.yes, &then).or_if(&question.no, &otherwise)
            }
            Condition::Test(test) => {
                let mut at = at.clone();
                if !test.inputs.iter().any(|input| matches!(input, Input::Action(_))) {
                    at.class = Class::Read;
                }
                if !test.inputs.iter().any(Input::is_about_target) && at.view != View::Clear {
                    (at.target, at.view) = (Place::Call, View::Seen);
                }
                let key = (Arc::as_ptr(test).addr(), at);
                self.answers.get(&key).cloned().unwrap_or_else(|| {
                    let answer = self.answer(rule, test, &key.1);
                    self.answers.insert(key, answer.clone());
                    answer
                })
            }
        }
    }

    fn answer(&mut self, rule: &Rule, test: &Test, at: &Standpoint) -> Truth {
        let Some(op) = self.op(at.call) else { return Truth::ERROR };
        if test.inputs.iter().all(|input| matches!(input, Input::Action(_))) {
            return match CedarRequest::of_action(op, at.class).answer(test) {
                condition::Truth::Yes => Truth::YES,
                condition::Truth::No => Truth::NO,
                _ => Truth::ERROR,
            };
        }
        let mut truth = self.evaluated(rule, test, op, at).unwrap_or_else(|| self.free(rule, test, at));
        if at.view == View::Clear {
            return truth;
        }
        if at.has_effects && test.inputs.contains(&Input::Effects) {
            let stands = any([&truth.error, &all([&truth.yes, &inputs::seeks_effect(&test.tree).into()])]);
            let [unlisted, failed] = ["unlisted", "listing failed"].map(|it| self.unknowns.unsaid(Place::Call, it));
            truth = truth.or_if(&unless(&unlisted, &stands), &Truth::unknown(failed, FALSE));
        }
        let doubts = Vec::from_iter(test.inputs.iter().map(|input| self.doubt(rule, input, op, at)));
        let of = |part: fn(&Doubt) -> &Term| any(doubts.iter().map(part));
        let gap = Truth::unknown(of(|it| &it.failed), of(|it| &it.unread));
        truth.or_if(&of(|it| &it.unknown), &gap).or_if(&of(|it| &it.error), &Truth::ERROR)
    }

    fn evaluated(&mut self, rule: &Rule, test: &Test, op: Op, at: &Standpoint) -> Option<Truth> {
        let atom = self.stage.atoms.entry(std::ptr::from_ref(test).addr());
        let atom = atom.or_insert_with(|| Atom::of(&test.tree).map(Into::into)).clone()?;
        let slots = atom.reads.iter().map(|read| self.slot(rule, read, &atom.hints, op, at)).collect::<Option<_>>()?;
        self.stage.compiler.truth(&atom, slots)
    }

    /// Of a test that is not compiled, all that is known is that it has one answer wherever it reads the same.
    fn free(&mut self, rule: &Rule, test: &Test, at: &Standpoint) -> Truth {
        let reads_only_params = test.inputs.iter().all(|input| input.param_path().is_some());
        // Such a test stands behind a guard that is false for an operation without the parameter.
        self.opaque.extend((!reads_only_params).then(|| rule.id.clone()));
        let depends_on_side = |input: &Input| match input {
            Input::Param(path) => self.op(at.call).is_some_and(|op| schema::is_record(op, path)),
            Input::Cost => at.has_own_cost,
            input => input.is_history(),
        };
        let side = test.inputs.iter().any(depends_on_side).then_some(at.side);
        let findings = test.inputs.contains(&Input::Findings).then_some(at.findings);
        let is_believed = matches!(at.view, View::Believed(_));
        let name = format!("{} {:?}", test.tree, (at.call, at.class, is_believed, side, findings));
        let [yes, error] = ["holds", "fails"].map(|it| self.unknowns.incidental(at.target, format!("{name} {it}")));
        Truth::known(unless(&yes, &error), error)
    }

    fn slot(&mut self, rule: &Rule, read: &Read, hints: &BTreeSet<Hint>, op: Op, at: &Standpoint) -> Option<Slot> {
        let flag = |is_there, value| Slot { kind: json!({ "type": "Boolean" }), is_there, value };
        match read {
            Read::HasTag(key) => Some(flag(TRUE, self.tag(key, hints, at).is_there)),
            Read::Tag(key) => Some(self.tag(key, hints, at)),
            Read::Has(variable, names, before) => {
                let is_there = self.is_there(rule, variable, names.get(..*before)?, op, at);
                Some(flag(is_there, self.is_there(rule, variable, names, op, at)))
            }
            Read::Value(variable, names) => {
                let mut kind = self.kind(rule, variable, names, op)?;
                kind.as_object_mut()?.remove("required");
                let is_there = self.is_there(rule, variable, names, op, at);
                let value = self.value(variable, names, unknowns::type_of(&kind)?, hints, at)?;
                Some(Slot { kind, is_there, value })
            }
        }
    }

    /// The type that the rule was validated against.
    fn kind(&mut self, rule: &Rule, variable: &Var, names: &[String], op: Op) -> Option<Json> {
        let types = self.stage.types.entry((std::ptr::from_ref(rule).addr(), op));
        let variable = Expr::Var(variable.clone()).to_string();
        let types = types.or_insert_with(|| schema::variables(rule, op)).get(variable)?;
        names.iter().try_fold(types, |record, name| record.get("attributes")?.get(name)).cloned()
    }

    fn is_there(&mut self, rule: &Rule, variable: &Var, names: &[String], op: Op, at: &Standpoint) -> Term {
        let Some(kind) = self.kind(rule, variable, names, op) else { return FALSE };
        let (Some((place, attribute)), Some((_, parent))) = (self.attribute(variable, names, at), names.split_last())
        else {
            return TRUE;
        };
        if !matches!(attribute, Attribute::Param(_) | Attribute::Since(_)) {
            return TRUE;
        }
        let is_there = self.unknowns.truth(Unknown::Has(place, attribute));
        let parent = self.is_there(rule, variable, parent, op, at);
        self.unknowns.assume(implies(&is_there, &parent));
        // The gateway leaves it to AWS to refuse a call that lacks what it requires.
        if kind.get("required") == Some(&Json::Bool(true)) {
            self.unknowns.oddities.insert(unless(&parent, &is_there));
        }
        is_there
    }

    /// `None` for a record that only holds others.
    fn attribute(&self, variable: &Var, names: &[String], at: &Standpoint) -> Option<(Place, Attribute)> {
        let place = if *variable == Var::Resource { at.target } else { Place::Call };
        Some(match (variable, names.split_first()?) {
            (_, (first, [])) if first == "since" || first == "params" => return None,
            (Var::Context, (_, path @ [_, ..])) => (at.call, Attribute::Param(path.to_vec())),
            (Var::Context, (name, _)) if name == "cost" && at.call == Place::Implied => {
                (at.call, Attribute::Other(format!("cost {:?}", at.has_own_cost.then_some(at.side))))
            }
            (Var::Context, (name, _)) => (place, Attribute::Context(name.clone())),
            (_, (_, [id])) => (place, Attribute::Since(self.pair.history(at.side, id)?)),
            (Var::Resource, (name, _)) => (place, Attribute::Resource(name.clone())),
            _ => (place, Attribute::Agent),
        })
    }

    fn value(
        &mut self,
        variable: &Var,
        names: &[String],
        kind: TermType,
        hints: &BTreeSet<Hint>,
        at: &Standpoint,
    ) -> Option<Term> {
        let (place, attribute) = self.attribute(variable, names, at)?;
        let is_set = matches!(kind, TermType::Set { .. });
        match &attribute {
            Attribute::Agent => return Some(self.agent(hints)),
            Attribute::Context(name) if name == "findings" => return self.set_of_findings(at.findings),
            Attribute::Context(_) if is_set && !at.has_effects => return Some(factory::set_of([], TermType::String)),
            _ => {}
        }
        let variable = self.unknowns.variable(Unknown::Value(place, attribute.clone()), kind);
        variable.hints.extend(hints.iter().cloned());
        let value = variable.term.clone();
        let axiom = match attribute {
            Attribute::Param(_) if is_set => not(&factory::set_is_empty(value.clone())),
            Attribute::Since(_) => between(0, &unknowns::plain(&value), i64::MAX),
            Attribute::Context(name) if name == "cost" => between(0, &value, i64::MAX),
            Attribute::Context(name) if name == "prepares" => {
                any(Preparation::ALL.map(Preparation::name).into_iter().chain([""]).map(|it| equal(&value, &text(it))))
            }
            _ => TRUE,
        };
        self.unknowns.assume(axiom);
        Some(value)
    }

    fn agent(&mut self, hints: &BTreeSet<Hint>) -> Term {
        let variable = self.unknowns.variable(Unknown::Value(Place::Call, Attribute::Agent), TermType::String);
        variable.hints.extend(hints.iter().cloned());
        let agent = variable.term.clone();
        let is = |name: &String| equal(&agent, &text(name));
        let is_unnamed = || not(&any(self.pair.all_rules().filter_map(|rule| rule.agent.as_ref()).map(is)));
        let axiom = self.group.agent.as_ref().map_or_else(is_unnamed, is);
        self.unknowns.assume(axiom);
        agent
    }

    fn set_of_findings(&mut self, number: usize) -> Option<Term> {
        let unknown = Unknown::Value(Place::Call, Attribute::Other(format!("findings {number}")));
        let set = self.unknowns.variable(unknown, TermType::set_of(TermType::String)).term.clone();
        let names = factory::set_of(Risk::ALL.map(|risk| text(risk.name())), TermType::String);
        self.unknowns.assume(factory::set_subset(set.clone(), names));
        for (risk, is_found) in self.findings.get(number)? {
            self.unknowns.assume(equal(&factory::set_member(text(risk.name()), set.clone()), is_found));
        }
        Some(set)
    }

    fn tag(&mut self, key: &str, hints: &BTreeSet<Hint>, at: &Standpoint) -> Slot {
        let variable = self.unknowns.variable(Unknown::Value(at.target, Attribute::Tag(key.into())), TermType::String);
        variable.hints.extend(hints.iter().cloned());
        let (mut value, mut is_there) = (variable.term.clone(), self.has_tag(at.target, key));
        if matches!(at.view, View::Believed(_)) {
            let (has_own, own) = own_tag(at.target, key);
            let has_own = self.unknowns.truth(has_own);
            value = factory::ite(has_own.clone(), self.unknowns.variable(own, TermType::String).term.clone(), value);
            is_there = any([is_there, has_own]);
        }
        Slot { kind: json!({ "type": "String" }), is_there, value }
    }

    fn doubt(&mut self, rule: &Rule, input: &Input, op: Op, at: &Standpoint) -> Doubt {
        let none = Doubt { unknown: FALSE, failed: FALSE, unread: FALSE, error: FALSE };
        let unread = |it: Term| Doubt { unknown: it.clone(), failed: it.clone(), unread: it, error: FALSE };
        match input {
            _ if input.is_about_target() && at.view == View::Unread => unread(TRUE),
            _ if input.is_about_target() => self.doubt_of_target(input, at),
            Input::Cost if at.call == Place::Call => unread(self.unknowns.flag(at.call, Flag::NoEstimate)),
            Input::Cost => {
                unread(self.unknowns.incidental(at.call, format!("{:?}", at.has_own_cost.then_some(at.side))))
            }
            Input::Effects if stacks::inspects(op) => unread(self.unknowns.unsaid(at.call, "not inspected")),
            Input::Reversible => {
                let failed = self.unknowns.unsaid(Place::Call, "no reversal");
                Doubt { unknown: failed.clone(), failed, ..none }
            }
            Input::Param(path) | Input::HasParam(path) => {
                let member = op.input().iter().find(|member| Some(&member.name) == path.first());
                let member = member.filter(|_| at.call == Place::Implied);
                let unknown =
                    member.map_or(FALSE, |it| self.unknowns.incidental(at.call, format!("lacks {}", it.name)));
                let names = Vec::from_iter(["params".to_owned()].into_iter().chain(path.clone()));
                let kind = self.kind(rule, &Var::Context, &names, op).filter(|_| matches!(input, Input::Param(_)));
                let item = kind.as_ref().and_then(|kind| unknowns::type_of(kind.get("element").unwrap_or(kind)));
                // Cedar cannot hold every float and time exactly.
                let error = match item {
                    Some(TermType::Ext { .. }) => self.unknowns.unsaid(at.call, format!("inexact {path:?}")),
                    _ => FALSE,
                };
                Doubt { error: unless(&error, &unknown), unknown, ..none }
            }
            _ => none,
        }
    }

    fn doubt_of_target(&mut self, input: &Input, at: &Standpoint) -> Doubt {
        let (unknowns, place) = (&mut self.unknowns, at.target);
        let [failed, unchecked] = [Flag::Failed, Flag::Unchecked].map(|flag| unknowns.flag(place, flag));
        unknowns.assume(not(&all([&failed, &unchecked])));
        let (gap, is_believed) = (any([&failed, &unchecked]), matches!(at.view, View::Believed(_)));
        let mut is_nameless = || all([&unchecked, &unknowns.incidental(place, "nameless")]);
        let (unknown, guess) = match input {
            Input::Kind => (is_nameless(), FALSE),
            Input::Creator | Input::New => {
                let is_nameless = is_nameless();
                (any([&failed, &unless(&is_nameless, &unknowns.incidental(place, "to be made"))]), FALSE)
            }
            Input::Name | Input::Arn => {
                let has_name = not(&is_nameless());
                let unknown = unless(&gap, &unknowns.incidental(place, "exact name"));
                let lacks_arn = if *input == Input::Arn { unknowns.incidental(place, "no ARN") } else { FALSE };
                let is_empty = if *input == Input::Name { unknowns.unsaid(place, "empty name") } else { FALSE };
                (any([&unknown, &lacks_arn]), unless(&has_name, &any([lacks_arn, is_empty])))
            }
            Input::TargetHistory(_) => {
                (unless(&gap, &all([&unchecked, &unknowns.incidental(place, "to be made")])), FALSE)
            }
            _ => {
                let unknown = unless(&gap, &all([&unchecked, &unknowns.incidental(place, "no tags")]));
                match (input, &at.view) {
                    (Input::Mark(Mark::Protected), _) => (unknown, unknowns.truth(resource(place, "protected"))),
                    (Input::Mark(Mark::Production), _) => {
                        let by_account = unknowns.flag(place, Flag::InProductionAccount);
                        let is_production = unknowns.truth(resource(place, "production"));
                        unknowns.assume(implies(&by_account, &is_production));
                        (unless(&unknown, &by_account), is_production)
                    }
                    (_, View::Believed(has_tags)) => (unknown, has_tags.clone()),
                    _ => (unknown, FALSE),
                }
            }
        };
        // A lookup that failed leaves only the call's own names to go by.
        let is_guessed = if matches!(input, Input::Name | Input::Arn) { guess } else { all([guess, unchecked]) };
        let unknown = unless(&unknown, &all([is_guessed, is_believed.into()]));
        Doubt { failed: all([&unknown, &failed]), unknown, unread: FALSE, error: FALSE }
    }
}

fn resource(place: Place, name: &str) -> Unknown {
    Unknown::Value(place, Attribute::Resource(name.to_owned()))
}

/// Whether a part has a tag beside those of its whole, and its value.
fn own_tag(place: Place, key: &str) -> (Unknown, Unknown) {
    let name = format!("own tag {key}");
    (Unknown::Flag(place, Flag::Unsaid(name.clone())), Unknown::Value(place, Attribute::Other(name)))
}
