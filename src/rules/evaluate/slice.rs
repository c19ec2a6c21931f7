//! The rules that can matter to one agent's use of one operation, worked out once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::cedar_request::CedarRequest;
use super::memo::Memo;
use super::reach::Reach;
use super::resource_types;
use crate::catalog::{Class, Classes, Op};
use crate::rules::decision::Decision;
use crate::rules::language::condition::Truth;
use crate::rules::language::inputs::Input;
use crate::rules::language::params::ParamPaths;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::question::Needs;

/// Far above the operations in real use. A full cache starts again.
const MAX_SLICES: usize = 8192;

#[derive(Debug)]
pub struct Slice {
    rules: Vec<(Class, Vec<Arc<Rule>>)>,
    pub inputs: BTreeSet<Input>,
    /// Where rules reach the call through its effects.
    all_inputs: Option<BTreeSet<Input>>,
    pub wanted: ParamPaths,
    pub needs: Needs,
    /// The rules that may apply through the call's effects, if there are any.
    pub reach: Option<Reach>,
    /// Present where every such call gets the same decision.
    pub constant: Option<OnceLock<Arc<Decision>>>,
    /// Shared by the rule set's slices.
    pub memo: Arc<Memo>,
}

#[derive(Debug)]
pub struct Slices {
    /// A number for each agent that a rule's scope names. All others share their slices.
    agents: HashMap<String, usize>,
    cache: RwLock<HashMap<Key, Arc<Slice>>>,
    memo: Arc<Memo>,
}

type Key = (Option<usize>, Op, Classes);

impl Slices {
    pub fn new(rules: &[Arc<Rule>]) -> Self {
        let agents = rules.iter().filter_map(|rule| rule.agent.clone()).zip(0..).collect();
        Self { agents, cache: RwLock::default(), memo: Arc::default() }
    }

    pub fn get(&self, rules: &[Arc<Rule>], agent: &str, op: Op, classes: Classes) -> Arc<Slice> {
        let key = (self.agents.get(agent).copied(), op, classes);
        if let Some(slice) = self.cache.read().get(&key) {
            return Arc::clone(slice);
        }
        let slice = Arc::new(Slice::new(rules, agent, op, classes, self.memo.clone()));
        let mut cache = self.cache.write();
        if cache.len() >= MAX_SLICES {
            cache.clear();
        }
        cache.insert(key, Arc::clone(&slice));
        slice
    }
}

impl Slice {
    pub fn rules(&self, class: Class) -> &[Arc<Rule>] {
        self.rules.iter().find(|(found, _)| *found == class).map_or(&[], |(_, rules)| rules)
    }

    /// What the rules read, of the call itself or of those that it implies.
    pub fn all_inputs(&self) -> &BTreeSet<Input> {
        self.all_inputs.as_ref().unwrap_or(&self.inputs)
    }

    fn new(all: &[Arc<Rule>], agent: &str, op: Op, classes: Classes, memo: Arc<Memo>) -> Self {
        let is_change = classes.is_change();
        let with_sources = if is_change { classes.with(Class::Read).with(Class::ReadData) } else { classes };
        let rules: Vec<_> = with_sources.iter().map(|class| (class, relevant(all, agent, op, class))).collect();
        let each = || rules.iter().flat_map(|(_, rules)| rules);
        let inputs: BTreeSet<_> = each().flat_map(|rule| rule.inputs.iter().cloned()).collect();
        let is_permitted = rules
            .iter()
            .filter(|(class, _)| classes.contains(*class))
            .all(|(class, rules)| rules.iter().any(|rule| always_permits(rule, &CedarRequest::of_action(op, *class))));
        let reach = Reach::of(all, agent, op, is_permitted);
        let reaching = reach.iter().flat_map(|reach| &reach.rules);
        let needs = each().chain(reaching).map(|rule| needs(rule, op)).max().unwrap_or(Needs::Nothing);
        let constant = !is_change && reach.is_none() && needs == Needs::Nothing && each().all(|rule| is_constant(rule));
        let (wanted, constant) = (ParamPaths::of(&inputs), constant.then(OnceLock::new));
        let all_inputs = reach
            .as_ref()
            .map(|reach| reach.rules.iter().flat_map(|rule| &rule.inputs).chain(&inputs).cloned().collect());
        Self { wanted, all_inputs, inputs, needs, reach, constant, rules, memo }
    }
}

fn relevant(all: &[Arc<Rule>], agent: &str, op: Op, class: Class) -> Vec<Arc<Rule>> {
    let request = CedarRequest::of_action(op, class);
    let mut rules: Vec<_> = all
        .iter()
        .filter(|rule| rule.applies(agent, op, class) && request.truth(rule) != Truth::No)
        .map(Arc::clone)
        .collect();
    // Beside a permit that always matches, a weaker rule is not worth a lookup, and must not hold a call if one fails.
    let always_permits = |rule: &Rule| always_permits(rule, &request);
    if rules.iter().any(|rule| always_permits(rule)) {
        rules.retain(|rule| match rule.kind {
            RuleKind::Permit => always_permits(rule) || rule.unscreen || (class.is_change() && !rule.accept.is_empty()),
            RuleKind::Otherwise => false,
            RuleKind::Forbid | RuleKind::Hold | RuleKind::Remember(_) => true,
        });
    }
    rules
}

fn always_permits(rule: &Rule, request: &CedarRequest) -> bool {
    rule.kind == RuleKind::Permit && !rule.shadow && is_constant(rule) && request.truth(rule) == Truth::Yes
}

fn is_constant(rule: &Rule) -> bool {
    rule.inputs.iter().all(|input| matches!(input, Input::Action(_)))
}

fn needs(rule: &Rule, op: Op) -> Needs {
    let of_input = |input: &Input| match input {
        Input::Creator => Needs::Creators,
        Input::Reversible if op.possible_classes().is_change() => Needs::Facts,
        Input::Tag(_) | Input::Mark(_) | Input::New | Input::TargetHistory(_) => Needs::Facts,
        Input::Name | Input::Arn if !resource_types::has_exact_names(&op.service.name) => Needs::Facts,
        Input::Name | Input::Arn | Input::Kind => Needs::Targets,
        _ => Needs::Nothing,
    };
    let of_rule = match rule.kind {
        RuleKind::Remember(_) if rule.remembers_targets => Needs::Facts,
        RuleKind::Remember(_) => Needs::Targets,
        _ if rule.after.is_some() || rule.confirm => Needs::Targets,
        _ => Needs::Nothing,
    };
    rule.inputs.iter().map(of_input).fold(of_rule, Needs::max)
}
