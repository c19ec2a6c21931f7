//! The rules in force, and the questions that they answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::decision::Decision;
use super::evaluate::slice::{Slice, Slices};
use super::evaluate::{combine, history_keys};
use super::language::inputs::Input;
use super::language::rule::{PROTECTION, Rule};
use super::question::{Completeness, Needs, Question};
use crate::catalog::Classes;
use crate::wire::Call;

/// The owner's rules, validated, with the built-in protection.
#[derive(Debug)]
pub struct RuleSet {
    pub(super) rules: Vec<Arc<Rule>>,
    digest: String,
    /// As the owner wrote them.
    pub(super) text: String,
    /// Everything that a rule in force reads.
    pub(super) enforced: BTreeSet<Input>,
    reads_history: bool,
    reads_reversible: bool,
    slices: Slices,
}

/// A recorded call lacks something that a rule reads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` reads something that the record masks or lacks")]
pub struct CannotEvaluate {
    pub rule: String,
}

impl RuleSet {
    /// SHA-256 of the rules, in hex. Layout, comments and line endings do not change it.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// How many rules the owner wrote.
    pub fn len(&self) -> usize {
        self.owners().count()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn needs(&self, agent: &str, call: &Call, classes: Classes) -> Needs {
        self.slice(agent, call, classes).needs
    }

    /// Whether the facts need a cost estimate.
    pub fn reads_cost(&self, agent: &str, call: &Call, classes: Classes) -> bool {
        self.slice(agent, call, classes).all_inputs().contains(&Input::Cost)
    }

    /// Whether any rule in force reads `context.prepares`.
    pub fn reads_prepares(&self) -> bool {
        self.enforced.contains(&Input::Prepares)
    }

    /// Whether any rule, a shadow too, reads `context.reversible`.
    pub fn reads_reversible(&self) -> bool {
        self.reads_reversible
    }

    /// Whether any rule in force reads the cost.
    pub fn has_cost_cap(&self) -> bool {
        self.enforced.contains(&Input::Cost)
    }

    /// Whether a rule that can matter to the call reads this parameter.
    pub fn reads_param(&self, agent: &str, call: &Call, classes: Classes, name: &str) -> bool {
        let slice = self.slice(agent, call, classes);
        slice.all_inputs().iter().filter_map(|input| input.param_path()?.first()).any(|read| read == name)
    }

    /// The keys whose last times belong in [`Question::history`]. Ask once the facts are gathered.
    pub fn history_keys(&self, question: &Question) -> Vec<String> {
        if !self.reads_history {
            return Vec::new();
        }
        history_keys::keys(self.slice(question.agent, question.call, question.classes).all_inputs(), question)
    }

    pub fn decide(&self, question: &Question) -> Arc<Decision> {
        let slice = self.slice(question.agent, question.call, question.classes);
        let decide = || Arc::new(combine::decide(&self.enforced, &slice, question, Completeness::Clear).decision);
        match &slice.constant {
            Some(kept) => Arc::clone(kept.get_or_init(decide)),
            None => decide(),
        }
    }

    /// Decides a call rebuilt from a record, which lacks some of its values.
    pub(super) fn redecide(&self, question: &Question, completeness: Completeness) -> Result<Decision, CannotEvaluate> {
        let slice = self.slice(question.agent, question.call, question.classes);
        let decided = combine::decide(&self.enforced, &slice, question, completeness);
        decided.unread.map_or(Ok(decided.decision), |rule| Err(CannotEvaluate { rule }))
    }

    pub(super) fn new(mut rules: Vec<Rule>, digest: String) -> Self {
        let read: BTreeSet<_> = rules.iter().flat_map(|rule| rule.inputs.clone()).collect();
        for rule in &mut rules {
            rule.remembers_targets = read.contains(&Input::TargetHistory(rule.id.clone()));
        }
        Self::of(rules.into_iter().map(Arc::new).collect(), digest)
    }

    pub(super) fn of(rules: Vec<Arc<Rule>>, digest: String) -> Self {
        let read = || rules.iter().flat_map(|rule| &rule.inputs);
        Self {
            text: String::new(),
            enforced: rules.iter().filter(|rule| !rule.shadow).flat_map(|rule| rule.inputs.clone()).collect(),
            reads_history: read().any(Input::is_history),
            reads_reversible: read().any(|input| *input == Input::Reversible),
            slices: Slices::new(&rules),
            rules,
            digest,
        }
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref).filter(|rule| rule.id != PROTECTION)
    }

    pub(super) fn slice(&self, agent: &str, call: &Call, classes: Classes) -> Arc<Slice> {
        self.slices.get(&self.rules, agent, call.op, classes)
    }
}
