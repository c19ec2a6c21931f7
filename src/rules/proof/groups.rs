//! Every agent's use of every operation, in groups that both sets of rules treat alike.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;

use super::pair::{Both, Pair, Side};
use super::samples;
use crate::catalog::{self, Class, Classes, Op};
use crate::rules::evaluate::cedar_request::CedarRequest;
use crate::rules::evaluate::{reach, risks};
use crate::rules::implied;
use crate::rules::language::action_name::ActionName;
use crate::rules::language::condition::Truth;
use crate::rules::language::inputs::Input;
use crate::rules::language::params::ParamPaths;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::stacks::{self, Handler};
use crate::wire::Params;

pub type Rules = Vec<Arc<Rule>>;

pub struct Group {
    /// The first stands for them all.
    pub members: Vec<Member>,
    /// It is of the operations that no rule names or reaches, which have any classes.
    pub is_rest: bool,
    /// `None` is any agent that no rule's scope names.
    pub agent: Option<String>,
    pub classes: ClassRange,
    pub rules: Both<BTreeMap<Class, Rules>>,
    /// The rules that may apply through any of its effects.
    pub reaching: Both<Rules>,
    /// Those that apply through the effect of its members.
    pub implied: Both<Rules>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub op: Op,
    /// An operation that the call has the effect of.
    pub effect: Option<Op>,
}

/// The classes that a call can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClassRange {
    pub always: Classes,
    pub maybe: Classes,
    /// Instead of those, it may have one of these alone.
    pub lesser: Classes,
    /// The rules may be asked about the secrets in its answer, for a client or for a grant that unscreens.
    pub reads_back: bool,
}

/// The operations, in batches whose members no rule can tell apart.
pub struct Operations {
    named: BTreeSet<ActionName>,
    /// The ids of those that are treated apart, though no rule names them.
    special: BTreeSet<&'static str>,
    batches: Vec<Batch>,
}

struct Batch {
    ops: Vec<Op>,
    classes: ClassRange,
    is_rest: bool,
}

impl Operations {
    /// `None` if the rules name all that there is.
    pub fn of(pair: &Pair) -> Option<Self> {
        let named: BTreeSet<_> = pair.all_rules().flat_map(|rule| rule.named_calls()).cloned().collect();
        let is_named = |id: &str| named.iter().any(|named| named.names(id));
        let routed = implied::routes().filter(|(_, route)| route.does.iter().any(|id| is_named(id)));
        let others = stacks::operations().chain(catalog::tokens()).map(Op::id).chain([risks::ASSUME_ROLE]);
        let special: BTreeSet<_> = routed.map(|(via, _)| via).chain(others).collect();

        let mut ops: IndexMap<_, _> = special.iter().filter_map(|id| Some((*id, catalog::operation(id)?))).collect();
        for named in &named {
            let listed = match named {
                ActionName::Service(name) => catalog::service(name).into_iter().flat_map(|it| it.ops()).collect(),
                _ => Vec::from_iter(catalog::operation(&named.name())),
            };
            ops.extend(listed.into_iter().map(|op| (op.id(), op)));
        }
        let mut operations = Self { named, special, batches: Vec::new() };
        let reading = operations.with_params_read(pair)?;
        ops.extend(reading.iter().map(|op| (op.id(), *op)));
        ops.sort_by_cached_key(|id, _| (samples::rank(id), *id));

        let paths = ParamPaths::of(pair.all_rules().flat_map(|rule| &rule.inputs));
        let mut batches = IndexMap::<_, Vec<Op>>::new();
        for op in ops.into_values() {
            let is_named = operations.named.contains(&ActionName::Operation(op.id().to_owned()));
            let name = match op.id() {
                id if is_named || operations.special.contains(id) => id,
                id if operations.is_in_rest(id) => "",
                _ => op.service.name.as_str(),
            };
            batches.entry((name, ClassRange::of(op, pair), paths.schema(op).to_string())).or_default().push(op);
        }
        operations.batches =
            batches.into_iter().map(|((_, classes, _), ops)| Batch { ops, classes, is_rest: false }).collect();
        operations.special.extend(reading.into_iter().map(Op::id));
        let other = operations.rest().next()?;
        let any = Class::ALL.to_vec().into();
        let classes =
            ClassRange { always: Classes::default(), maybe: any, lesser: Classes::default(), reads_back: true };
        operations.batches.insert(0, Batch { ops: vec![other], classes, is_rest: true });
        Some(operations)
    }

    /// Those of the rest that have a parameter which is read by a rule that applies to them, such as one that names
    /// both an operation and a class.
    fn with_params_read(&self, pair: &Pair) -> Option<Vec<Op>> {
        let other = self.rest().next()?;
        let may_apply = |rule: &Rule, class| {
            rule.selects(other, class) && CedarRequest::of_action(other, class).truth(rule) != Truth::No
        };
        let rules = pair.all_rules().filter(|rule| Class::ALL.into_iter().any(|class| may_apply(rule, class)));
        let read: BTreeSet<_> = rules.flat_map(|rule| &rule.inputs).filter_map(|it| it.param_path()?.first()).collect();
        let has_one = |op: &Op| op.input().iter().any(|member| read.contains(&member.name));
        Some(if read.is_empty() { Vec::new() } else { self.rest().filter(has_one).collect() })
    }

    /// The samples come first, and again. Going to the end loads every service.
    fn rest(&self) -> impl Iterator<Item = Op> {
        let everything = catalog::names().filter_map(catalog::service).flat_map(|service| service.ops());
        self.samples_of_rest().chain(everything.filter(|op| self.is_in_rest(op.id())))
    }

    pub fn is_in_rest(&self, id: &str) -> bool {
        !(self.special.contains(id) || self.named.iter().any(|named| named.names(id)))
    }

    pub fn samples_of_rest(&self) -> impl Iterator<Item = Op> {
        samples::operations().filter(|id| self.is_in_rest(id)).filter_map(catalog::operation)
    }

    /// The groups in which the two sets may decide differently. Those of effects come last.
    pub fn differing(&self, pair: &Pair) -> Vec<Group> {
        let (mut own, mut implied, mut effects) = (Groups::default(), Groups::default(), Effects::new(pair));
        for (agent, Batch { ops, classes, is_rest }) in self.uses(pair) {
            let Some(&op) = ops.first() else { continue };
            let (name, call) = (agent.clone().unwrap_or_else(|| unnamed_agent(pair)), samples::call(op, Params::new()));
            let slices = Both::of(|side| pair.sets.get(side).slice(&name, &call, classes.all()));
            let group = |effect, implied| Group {
                members: ops.iter().map(|op| Member { op: *op, effect }).collect(),
                is_rest: *is_rest,
                agent: agent.clone(),
                classes: *classes,
                rules: Both::of(|side| Class::ALL.map(|it| (it, slices.get(side).rules(it).to_vec())).into()),
                reaching: Both::of(|side| slices.get(side).reach.iter().flat_map(|it| it.rules.clone()).collect()),
                implied,
            };
            let direct = group(None, Both::default());
            for (effect, rules) in effects.of(op, &direct.reaching) {
                let differs = meanings(pair, &rules.old) != meanings(pair, &rules.new);
                if !rules.old.is_empty() && (differs || rules.old.iter().any(|rule| depends_on_others(rule))) {
                    let group = group(Some(effect), rules);
                    if differs || group.differs(pair) {
                        implied.add(pair, group);
                    }
                }
            }
            if direct.differs(pair) {
                own.add(pair, direct);
            }
        }
        own.0.into_values().chain(implied.0.into_values()).collect()
    }

    /// Every group of one set, with each rule whose scope takes it in.
    pub fn all(&self, pair: &Pair) -> Vec<Group> {
        let mut groups = Groups::default();
        for (agent, Batch { ops, classes, is_rest }) in self.uses(pair) {
            let Some(&op) = ops.first() else { continue };
            let name = agent.clone().unwrap_or_else(|| unnamed_agent(pair));
            let applying = |class| {
                let rules = pair.rules(Side::Old).iter().filter(|rule| rule.applies(&name, op, class));
                (class, rules.cloned().collect())
            };
            let group = Group {
                members: ops.iter().map(|op| Member { op: *op, effect: None }).collect(),
                is_rest: *is_rest,
                agent,
                classes: *classes,
                rules: Both { old: Class::ALL.map(applying).into(), new: BTreeMap::new() },
                reaching: Both::default(),
                implied: Both::default(),
            };
            groups.add(pair, group);
        }
        groups.0.into_values().collect()
    }

    fn uses(&self, pair: &Pair) -> Vec<(Option<String>, &Batch)> {
        let agents: BTreeSet<_> = pair.all_rules().map(|rule| rule.agent.clone()).chain([None]).collect();
        agents.iter().flat_map(|agent| self.batches.iter().map(|batch| (agent.clone(), batch))).collect()
    }
}

impl ClassRange {
    fn of(op: Op, pair: &Pair) -> Self {
        let (late, always) = ((pair.late_classes)(op), op.model.classes);
        let added = [(late.reads_secret, Class::ReadSecret)].into_iter();
        let added = added.chain([Class::Destroy, Class::Permissions].map(|class| (stacks::inspects(op), class)));
        let added = added.filter(|(is_added, _)| *is_added).map(|(_, class)| class).chain(op.possible_classes().iter());
        let dry_run = late.dry_run.map(|_| Class::Read);
        Self {
            always,
            maybe: Vec::from_iter(added.filter(|class| !always.contains(*class))).into(),
            lesser: dry_run.into_iter().fold(late.lesser, Classes::with),
            reads_back: !always.is_change() || !op.model.screened.is_empty(),
        }
    }

    pub fn all(self) -> Classes {
        let read_back = self.reads_back.then_some(Class::ReadSecret);
        self.maybe.iter().chain(self.lesser.iter()).chain(read_back).fold(self.always, Classes::with)
    }
}

impl Group {
    /// The rules of one side, some more than once.
    pub fn rules_of(&self, side: Side) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules.get(side).values().flatten().chain(self.implied.get(side))
    }

    pub fn all_rules(&self) -> impl Iterator<Item = &Arc<Rule>> {
        self.rules_of(Side::Old).chain(self.rules_of(Side::New))
    }

    fn differs(&self, pair: &Pair) -> bool {
        let said = Both::of(|side| Vec::from_iter(self.rules.get(side).values().map(|rules| meanings(pair, rules))));
        let reads_findings = || self.all_rules().any(|rule| rule.inputs.contains(&Input::Findings));
        let tags_matter = !pair.own_tags.old.is_empty() || pair.differs_in_tags() && reads_findings();
        said.old != said.new || tags_matter && self.classes.all().is_change()
    }

    /// All that the formula for its calls depends on.
    fn signature(&self, pair: &Pair) -> String {
        let inputs: BTreeSet<_> = self.all_rules().flat_map(|rule| &rule.inputs).collect();
        let paths = ParamPaths::of(inputs.iter().copied());
        let of_op = |op: Op| {
            let named = inputs.iter().filter(|input| matches!(input, Input::Action(it) if it.selects(op, Class::Read)));
            let traits = (op.model.classes, op.possible_classes(), stacks::inspects(op), op.id() == risks::ASSUME_ROLE);
            (Vec::from_iter(named), paths.schema(op).to_string(), traits, stacks::handlers(op).is_empty())
        };
        let first = self.members.first().map(|member| (of_op(member.op), member.effect.map(of_op)));
        let rules = Both::of(|side| {
            let lists = self.rules.get(side).values().chain([self.reaching.get(side), self.implied.get(side)]);
            Vec::from_iter(lists.map(|rules| meanings(pair, rules)))
        });
        let agent = inputs.contains(&Input::Agent).then_some(&self.agent);
        format!("{:?}", (first, rules, agent, self.classes, self.is_rest))
    }
}

#[derive(Default)]
struct Groups(IndexMap<String, Group>);

impl Groups {
    fn add(&mut self, pair: &Pair, group: Group) {
        match self.0.entry(group.signature(pair)) {
            indexmap::map::Entry::Occupied(alike) => alike.into_mut().members.extend(group.members),
            indexmap::map::Entry::Vacant(first) => drop(first.insert(group)),
        }
    }
}

/// Finds the operations that a call may have the effect of.
struct Effects<'a> {
    /// Those in which the two sets may differ. A stack can have the effect of thousands.
    wanted: BTreeSet<&'a ActionName>,
    /// By the first of the handlers that a call runs.
    behind: HashMap<&'static str, Vec<Op>>,
}

impl<'a> Effects<'a> {
    fn new(pair: &Pair<'a>) -> Self {
        let is_idle = !pair.all_rules().any(|rule| pair.is_changed(rule));
        let rules = pair.all_rules().filter(|rule| rule.follows_effects() && !is_idle);
        let rules = rules.filter(|rule| pair.is_changed(rule) || depends_on_others(rule));
        Self { wanted: rules.flat_map(|rule| rule.named_calls()).collect(), behind: HashMap::new() }
    }

    /// Each with those of `reaching` that apply through it.
    fn of(&mut self, op: Op, reaching: &Both<Rules>) -> Vec<(Op, Both<Rules>)> {
        let is_wanted = |id: &str| self.wanted.iter().any(|named| named.names(id));
        let those = |applies: &dyn Fn(&Rule) -> bool| {
            Both::of(|side| reaching.get(side).iter().filter(|rule| applies(rule)).cloned().collect())
        };
        let mut effects = Vec::new();
        for route in implied::routes_of(op) {
            for effect in route.does.iter().filter(|id| is_wanted(id)).filter_map(|id| catalog::operation(id)) {
                effects.push((effect, those(&|rule| reach::reaches(rule, op.id(), route, effect.id()))));
            }
        }
        let (key, handlers) = match stacks::handlers(op) {
            _ if self.wanted.is_empty() => return effects,
            [] => return effects,
            reads @ [Handler::Read | Handler::List] => (op.id(), reads),
            _ => ("", &[Handler::Create, Handler::Update, Handler::Delete][..]),
        };
        let behind = || stacks::handler_calls(handlers, is_wanted).into_iter().filter_map(catalog::operation).collect();
        for effect in self.behind.entry(key).or_insert_with(behind).iter() {
            effects.push((*effect, those(&|rule| reach::names(rule, op.id(), effect.id()))));
        }
        effects
    }
}

/// Whether what the rule does through an effect depends on the rules for the call itself.
fn depends_on_others(rule: &Rule) -> bool {
    rule.kind == RuleKind::Otherwise || rule.inputs.contains(&Input::Findings)
}

fn meanings(pair: &Pair, rules: &Rules) -> BTreeSet<usize> {
    rules.iter().map(|rule| pair.meaning(rule)).collect()
}

/// Longer than any that a rule's scope names.
fn unnamed_agent(pair: &Pair) -> String {
    "?".repeat(1 + pair.all_rules().filter_map(|rule| rule.agent.as_ref()).map(String::len).max().unwrap_or(0))
}
