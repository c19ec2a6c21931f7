//! Draft rules over past calls, with budgets and history kept as the gateway would have kept them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use crate::rules::charges::Charges;
use crate::rules::decision::{Budget, Decision, Verdict};
use crate::rules::question::{Completeness, History, Question};
use crate::rules::rule_set::{CannotEvaluate, RuleSet};

/// Takes calls in the order they were made. Its budgets start empty.
pub struct Replay<'a> {
    rules: &'a RuleSet,
    /// By rule.
    charges: HashMap<String, Charges>,
    last: HashMap<String, Timestamp>,
}

/// Who recorded a call, which decides what its record leaves out.
#[derive(Clone, Copy, Debug)]
pub enum RecordedBy {
    Gateway,
    /// It has no tags, creators or account names, and only some parameters. So nothing counts as protected, and a class
    /// or a finding that comes from a missing parameter is missed.
    CloudTrail,
}

impl<'a> Replay<'a> {
    pub fn new(rules: &'a RuleSet) -> Self {
        Self { rules, charges: HashMap::new(), last: HashMap::new() }
    }

    pub fn decide(
        &mut self,
        question: &Question,
        recorded_by: RecordedBy,
        now: Timestamp,
    ) -> Result<Decision, CannotEvaluate> {
        let recorded = |key: &String| question.history?.last.get(key);
        let time = |key: String| Some((*self.last.get(&key).max(recorded(&key))?, key));
        let times = self.rules.history_keys(question).into_iter().filter_map(time);
        let history = History { now, last: times.map(|(time, key)| (key, time)).collect::<BTreeMap<_, _>>() };
        let completeness = match recorded_by {
            RecordedBy::Gateway => Completeness::Masked,
            RecordedBy::CloudTrail => Completeness::Partial,
        };
        let decision = self.rules.redecide(&Question { history: Some(&history), ..*question }, completeness)?;
        let spent = |budget: &Budget| self.charges.get(&budget.rule).map_or(0, |it| it.spent(budget.window, now));
        let spent = Vec::from_iter(decision.budgets.iter().map(spent));
        Ok(Arc::unwrap_or_clone(Arc::new(decision).after_spending(&spent)))
    }

    /// The call was really sent. That counts for nothing if these rules would have denied it.
    pub fn released(&mut self, decision: &Decision, now: Timestamp) {
        if decision.verdict != Verdict::Deny {
            for budget in &decision.budgets {
                self.charges.entry(budget.rule.clone()).or_default().add(budget.count, budget.window, now);
            }
            self.last.extend(decision.remember_released.iter().map(|key| (key.clone(), now)));
        }
    }

    pub fn succeeded(&mut self, decision: &Decision, now: Timestamp) {
        if decision.verdict != Verdict::Deny {
            self.last.extend(decision.remember_succeeded.iter().map(|key| (key.clone(), now)));
        }
    }
}
