//! What drafts would have done to the past, by a replay under them and the rules in force together.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::draft::Draft;
use super::past::{Fate, Past, PastCall};
use crate::rules::decision::Verdict;
use crate::rules::offline::replay::{RecordedBy, Replay};
use crate::rules::rule_set::RuleSet;

/// A budget is this many times the most that was seen.
const HEADROOM: u64 = 2;
const DAY: i64 = 24;

#[derive(Default)]
pub struct Evidence<'p> {
    /// The calls that only the draft permits, by what became of them.
    pub released: BTreeMap<Fate, Vec<&'p PastCall<'p>>>,
    /// Those whose record lacks something that it reads.
    pub unknown: Vec<&'p PastCall<'p>>,
    /// What its budget counts of the calls that were wanted, in order of time.
    charges: Vec<(Timestamp, u64)>,
}

/// For each draft. `together` has them all, and `rules` too.
pub fn gather<'p>(past: &'p Past<'p>, drafts: &[Draft], rules: &RuleSet, together: &RuleSet) -> Vec<Evidence<'p>> {
    let mut all = Vec::from_iter(drafts.iter().map(|draft| (draft, draft.budget_id(), Evidence::default())));
    let agents = BTreeSet::from_iter(drafts.iter().flat_map(|draft| &draft.habits).map(|habit| habit.agent));
    let mut replay = Replay::new(together);
    for call in past.calls.iter().filter(|call| agents.contains(call.question.agent)) {
        let decision = match replay.decide(&call.question, RecordedBy::Gateway, call.time) {
            Ok(decision) => decision,
            Err(error) => {
                let doubted =
                    all.iter_mut().filter(|(draft, ..)| draft.id == error.rule && call.fate != Fate::Permitted);
                doubted.for_each(|(_, _, evidence)| evidence.unknown.push(call));
                continue;
            }
        };
        let was_wanted = !matches!(call.fate, Fate::Rejected | Fate::Unanswered | Fate::Denied);
        if was_wanted {
            replay.released(&decision, call.time);
        }
        for (draft, budget_id, evidence) in &mut all {
            let charges = decision.budgets.iter().filter(|budget| was_wanted && budget.rule == *budget_id);
            evidence.charges.extend(charges.map(|budget| (call.time, budget.count.saturating_mul(call.weight))));
            let is_only_drafts = decision.rules.iter().all(|id| drafts.iter().any(|draft| draft.id == *id));
            let is_new = || call.decided_by(rules).is_none_or(|before| before.verdict != Verdict::Permit);
            if decision.verdict == Verdict::Permit
                && decision.rules.contains(&draft.id)
                && call.fate != Fate::Permitted
                && (is_only_drafts || is_new())
            {
                evidence.released.entry(call.fate).or_default().push(call);
            }
        }
    }
    all.into_iter().map(|(_, _, evidence)| evidence).collect()
}

/// The hours of a budget: as many as the history is long, up to a day. So a burst in a quiet week is no hourly rate.
pub fn window(past: &Past) -> i64 {
    let mut times = past.calls.iter().filter(|call| call.fate != Fate::Rejected).map(|call| call.time);
    let ends = times.next().zip(times.next_back());
    ends.map_or(1, |(first, last)| (last.duration_since(first).as_hours() + 1).min(DAY))
}

impl<'p> Evidence<'p> {
    pub fn saved(&self) -> &[&'p PastCall<'p>] {
        self.released.get(&Fate::Approved).map_or(&[], Vec::as_slice)
    }

    /// The most in any so many hours.
    pub fn peak(&self, hours: i64) -> u64 {
        let (mut lapsing, mut sum, mut peak) = (self.charges.iter().peekable(), 0_u64, 0);
        for (now, count) in &self.charges {
            sum = sum.saturating_add(*count);
            while let Some((_, old)) =
                lapsing.next_if(|(then, _)| now.duration_since(*then) >= SignedDuration::from_hours(hours))
            {
                sum = sum.saturating_sub(*old);
            }
            peak = peak.max(sum);
        }
        peak
    }

    /// As a round number.
    pub fn limit(&self, hours: i64) -> u64 {
        let limit = self.peak(hours).saturating_mul(HEADROOM).max(1);
        limit.next_multiple_of(10_u64.pow(limit.ilog10().saturating_sub(1)).max(5))
    }
}
