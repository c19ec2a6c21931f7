//! Whether a habit's draft would let through anything that a person rejected.

use std::collections::BTreeSet;

use super::habit::{Habit, Purpose};
use super::past::{Fate, Past, PastCall};
use crate::rules::evaluate::{evaluations, risks};
use crate::rules::language::error::RuleText;
use crate::rules::load::Loader;
use crate::rules::question::{Completeness, Question};
use crate::rules::rule_set::RuleSet;

/// Other rules are not asked, since they may change. Where a rejected call's parameters cannot be compared with the
/// habit's, because it is of another operation or is only an outline, its targets decide.
pub fn bar(habit: &Habit, past: &Past) -> bool {
    let is_its_agents = |call: &&PastCall| call.fate == Fate::Rejected && call.question.agent == habit.agent;
    let mut rejected = past.calls.iter().filter(is_its_agents).peekable();
    if rejected.peek().is_none() {
        return false;
    }
    let load = |purpose| {
        let text = format!("@id(\"draft\") {}", Habit::rule(std::slice::from_ref(habit), purpose));
        Loader::default().load([&RuleText::new("draft", &text)])
    };
    let (Ok(permit), Ok(forbid)) = (load(Purpose::Permit), load(Purpose::Effects)) else { return true };
    let effects = BTreeSet::from_iter(habit.effects());
    rejected.any(|PastCall { question, is_outline, .. }| {
        if !is_outline && habit.uses.iter().any(|it| it.op == question.call.op) {
            may_match_a_subject(&permit, question)
        } else if effects.contains(question.call.op.id()) {
            may_match_a_subject(&forbid, question)
        } else {
            forbid.slice(question.agent, question.call, question.classes).reach.is_some()
                && forbid.redecide(question, Completeness::Masked).is_ok_and(|denial| !denial.rules.is_empty())
        }
    })
}

/// One is enough: another draft, or a rule in force, may permit the rest.
fn may_match_a_subject(rule: &RuleSet, question: &Question) -> bool {
    let slice = rule.slice(question.agent, question.call, question.classes);
    let (findings, _) = risks::of(question, &BTreeSet::new(), Completeness::Masked);
    let evaluations = evaluations::of(&slice, question, &findings, Completeness::Masked);
    evaluations.iter().any(|evaluation| !evaluation.is_source && !evaluation.matches.is_empty())
}
