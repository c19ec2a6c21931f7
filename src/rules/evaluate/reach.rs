//! The rules that may apply to an operation through its effects, and the calls that they are asked about.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::catalog::{self, Member, Op};
use crate::rules::implied::{self, ImpliedCall, KnownTargets, Route};
use crate::rules::language::action_name::ActionName;
use crate::rules::language::inputs::Input;
use crate::rules::language::params::ParamPaths;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::question::{Completeness, Question};
use crate::stacks;

#[derive(Debug)]
pub struct Reach {
    pub rules: Vec<Arc<Rule>>,
    routes: Vec<(&'static Route, Arc<NamingRules>)>,
    /// The call has AWS act on resources of any type, so any of `rules` may apply.
    is_by_type: bool,
}

/// The rules that name one implied operation.
#[derive(Debug)]
pub struct NamingRules {
    op: Op,
    pub rules: Vec<Arc<Rule>>,
    pub inputs: BTreeSet<Input>,
    pub wanted: ParamPaths,
}

impl Reach {
    /// `None` where no rule does. `is_permitted` says that a plain permit matches every such call.
    pub fn of(all: &[Arc<Rule>], agent: &str, op: Op, is_permitted: bool) -> Option<Self> {
        let may_apply = |rule: &&Arc<Rule>| {
            rule.follows_effects()
                && rule.agent.as_ref().is_none_or(|named| named == agent)
                && !(is_permitted && rule.kind == RuleKind::Otherwise)
        };
        let mut rules: Vec<_> = all.iter().filter(may_apply).cloned().collect();
        let mut routes = Vec::new();
        for route in if rules.is_empty() { &[] } else { implied::routes_of(op) } {
            for id in &route.does {
                let naming = NamingRules::of(id, rules.iter().filter(|rule| reaches(rule, op.id(), route, id)));
                routes.extend(naming.map(|naming| (route, naming)));
            }
        }
        let is_by_type = !stacks::handlers(op).is_empty();
        if !is_by_type {
            rules.retain(|rule| routes.iter().flat_map(|(_, it)| &it.rules).any(|other| Arc::ptr_eq(rule, other)));
        }
        (!rules.is_empty()).then_some(Self { rules, routes, is_by_type })
    }

    /// The calls that the question's call implies and that a rule names, each with those rules.
    pub fn calls<'a>(
        &self,
        question: &Question<'a>,
        completeness: Completeness,
    ) -> Vec<(ImpliedCall<'a>, Arc<NamingRules>)> {
        let (asked, known, via) = ((question, completeness), KnownTargets::of(question), question.call.op.id());
        let mut calls = Vec::new();
        for (route, naming) in &self.routes {
            let is_read = |member: &&Member| naming.wanted.members().any(|name| *name == member.name);
            let wanted: Vec<_> = naming.op.input().iter().filter(is_read).collect();
            let along = implied::along(route, naming.op, &wanted, asked, &known);
            calls.extend(along.into_iter().map(|call| (call, Arc::clone(naming))));
        }
        if self.is_by_type {
            let named: BTreeSet<_> = self.rules.iter().flat_map(|rule| rule.named_calls()).collect();
            let mut by_operation = HashMap::new();
            for call in implied::behind(asked, &known, |id| named.iter().any(|named| named.names(id))) {
                let (id, is_speculative) = (call.call.op.id(), call.is_speculative);
                // What cannot be listed cannot be counted, and is held as uninspected.
                let applies = |rule: &&Arc<Rule>| names(rule, via, id) && !(is_speculative && rule.after.is_some());
                let naming = by_operation
                    .entry((id, is_speculative))
                    .or_insert_with(|| NamingRules::of(id, self.rules.iter().filter(applies)));
                calls.extend(naming.clone().map(|naming| (call, naming)));
            }
        }
        calls
    }
}

impl NamingRules {
    fn of<'a>(id: &str, rules: impl Iterator<Item = &'a Arc<Rule>>) -> Option<Arc<Self>> {
        let rules: Vec<_> = rules.cloned().collect();
        // A service's model is loaded only once a rule names it.
        let op = rules.first().and_then(|_| catalog::operation(id))?;
        let inputs: BTreeSet<_> = rules.iter().flat_map(|rule| rule.inputs.iter().cloned()).collect();
        Some(Arc::new(Self { op, rules, wanted: ParamPaths::of(&inputs), inputs }))
    }
}

/// Whether the rule applies to calls of `via`, which has the effect of the operation `id` by this route.
pub fn reaches(rule: &Rule, via: &str, route: &Route, id: &str) -> bool {
    let mut members = rule.inputs.iter().filter_map(|input| input.param_path()?.first());
    // The call that began an upload was counted, and showed the parameters that its parts do not repeat.
    let was_settled = route.continues && (rule.after.is_some() || members.any(|member| route.is_unknown(member)));
    names(rule, via, id) && !was_settled
}

/// Whether the rule applies to calls of `via`, which has the effect of the operation `id`.
pub fn names(rule: &Rule, via: &str, id: &str) -> bool {
    rule.named_calls().filter(|named| named.names(id)).any(|named| {
        // A rule on the call's whole service sees the call itself. It learns more from the effect only by its
        // parameters or its number, and one that singles the call out has said what it wants for it.
        let singles_out = || rule.inputs.contains(&Input::Action(ActionName::Operation(via.to_owned())));
        let learns = || rule.after.is_some() || rule.inputs.iter().any(|input| input.param_path().is_some());
        !named.names(via) || learns() && !singles_out()
    })
}
