//! Permit, hold or deny: Cedar rules over one call and its facts. No I/O but reading the owner's files.
//!
//! Cedar parses and type-checks the rules and evaluates each test in them. It has no notion of a fact that is
//! missing, and skips a policy that errors, so the `&&`, `||` and `!` between tests are worked out here
//! ([`condition`]). A call becomes [`cases`], one per class and target, and [`weigh`] takes the strictest.

mod cases;
mod charges;
mod condition;
mod decision;
mod error;
mod examples;
mod explain;
mod findings;
mod grant;
mod history;
mod inputs;
pub mod judgment;
mod kinds;
mod ledger;
mod load;
mod memo;
mod params;
mod replay;
mod rule;
mod scene;
mod schema;
mod slice;
#[cfg(test)]
mod tests;
mod view;
mod weigh;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use charges::Charges;
pub use decision::{Budget, Decision, Shadowed, Verdict};
pub use error::LoadError;
pub use examples::run_tests;
pub use grant::{Grant, Offer, propose};
pub use history::History;
pub use replay::{Replay, Witness};

use crate::catalog::Classes;
use crate::facts::{Estimate, Facts, Inspection};
use crate::wire::Call;
use inputs::Input;
use rule::Rule;
use scene::Values;
use slice::{Slice, Slices};

/// The owner's rules, validated, with the built-in protection.
#[derive(Debug)]
pub struct RuleSet {
    rules: Vec<Arc<Rule>>,
    digest: String,
    /// Everything that a rule in force reads.
    enforced: BTreeSet<Input>,
    reads_history: bool,
    slices: Slices,
}

/// One call, with what is known about it.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub agent: &'a str,
    pub account: &'a str,
    pub call: &'a Call,
    pub classes: Classes,
    /// `None` where it was not gathered, which is not the same as having no targets.
    pub facts: Option<&'a Facts>,
    /// The times of [`RuleSet::history_keys`], or `None` where they were not fetched.
    pub history: Option<&'a History>,
}

/// How much of the facts a decision needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    /// The targets as the call names them, with no lookup.
    Targets,
    /// The targets, looked up.
    Facts,
}

/// A recorded call lacks something that a rule reads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` reads something that the record masks or lacks")]
pub struct CannotEvaluate {
    pub rule: String,
}

impl<'a> Question<'a> {
    fn inspection(&self) -> Option<&'a Inspection> {
        self.facts?.inspection.as_ref()
    }

    fn estimate(&self) -> Option<&'a Estimate> {
        self.facts?.cost.as_ref()
    }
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

    /// Whether the facts needs a cost estimate.
    pub fn reads_cost(&self, agent: &str, call: &Call, classes: Classes) -> bool {
        self.slice(agent, call, classes).inputs.contains(&Input::Cost)
    }

    /// The keys whose last times belong in [`Question::history`]. Ask once the facts is gathered.
    pub fn history_keys(&self, question: &Question) -> Vec<String> {
        if !self.reads_history {
            return Vec::new();
        }
        history::keys(&self.slice(question.agent, question.call, question.classes).inputs, question)
    }

    pub fn decide(&self, question: &Question) -> Arc<Decision> {
        let slice = self.slice(question.agent, question.call, question.classes);
        let judge = || Arc::new(weigh::judge(self, &slice, question, Values::Clear).decision);
        match &slice.constant {
            Some(kept) => Arc::clone(kept.get_or_init(judge)),
            None => judge(),
        }
    }

    /// Decides a call rebuilt from a record, which lacks some of its values.
    fn redecide(&self, question: &Question, values: Values) -> Result<Decision, CannotEvaluate> {
        let slice = self.slice(question.agent, question.call, question.classes);
        let judged = weigh::judge(self, &slice, question, values);
        judged.unread.map_or(Ok(judged.decision), |rule| Err(CannotEvaluate { rule }))
    }

    fn new(mut rules: Vec<Rule>, digest: String) -> Self {
        let read: BTreeSet<_> = rules.iter().flat_map(|rule| rule.inputs.clone()).collect();
        for rule in &mut rules {
            rule.remembers_targets = read.contains(&Input::TargetHistory(rule.id.clone()));
        }
        let rules: Vec<_> = rules.into_iter().map(Arc::new).collect();
        Self {
            enforced: rules.iter().filter(|rule| !rule.shadow).flat_map(|rule| rule.inputs.clone()).collect(),
            reads_history: read.iter().any(Input::is_history),
            slices: Slices::new(&rules),
            rules,
            digest,
        }
    }

    fn owners(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(Arc::as_ref).filter(|rule| rule.id != load::PROTECTION)
    }

    fn slice(&self, agent: &str, call: &Call, classes: Classes) -> Arc<Slice> {
        self.slices.get(&self.rules, agent, call.op, classes)
    }
}
