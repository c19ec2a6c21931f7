//! Draft rules over past calls, with budgets and history kept as the gateway would have kept them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;

use super::scene::Values;
use super::{CannotEvaluate, Decision, History, Question, RuleSet, Verdict};
use crate::clock::later;

/// Takes calls in the order they were made.
pub struct Replay<'a> {
    rules: &'a RuleSet,
    /// By rule: when each release was, and how many targets it counted.
    spent: HashMap<String, (u64, VecDeque<(Timestamp, u64)>)>,
    last: HashMap<String, Timestamp>,
}

/// Who recorded a call, which decides what its record leaves out.
#[derive(Clone, Copy, Debug)]
pub enum Witness {
    Gateway,
    CloudTrail,
}

impl<'a> Replay<'a> {
    pub fn new(rules: &'a RuleSet) -> Self {
        Self { rules, spent: HashMap::new(), last: HashMap::new() }
    }

    pub fn decide(
        &mut self,
        question: &Question,
        witness: Witness,
        now: Timestamp,
    ) -> Result<Decision, CannotEvaluate> {
        let recorded = |key: &String| question.history?.last.get(key);
        let time = |key: String| Some((*self.last.get(&key).max(recorded(&key))?, key));
        let times = self.rules.history_keys(question).into_iter().filter_map(time);
        let history = History { now, last: times.map(|(time, key)| (key, time)).collect::<BTreeMap<_, _>>() };
        let values = match witness {
            Witness::Gateway => Values::Masked,
            Witness::CloudTrail => Values::Partial,
        };
        let decision = self.rules.redecide(&Question { history: Some(&history), ..*question }, values)?;
        Ok(decision.budgets.iter().fold(decision.clone(), |decision, budget| {
            let (total, charges) = self.spent.entry(budget.rule.clone()).or_default();
            while let Some((_, count)) = charges.pop_front_if(|(time, _)| later(*time, budget.window) <= now) {
                *total -= count;
            }
            if *total + budget.count > budget.limit { decision.over_budget(budget) } else { decision }
        }))
    }

    /// The call was really sent. That counts for nothing if these rules would have denied it.
    pub fn released(&mut self, decision: &Decision, now: Timestamp) {
        if decision.verdict != Verdict::Deny {
            for budget in &decision.budgets {
                let (total, charges) = self.spent.entry(budget.rule.clone()).or_default();
                *total += budget.count;
                charges.push_back((now, budget.count));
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
