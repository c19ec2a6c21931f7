//! What releasing a call must write down: the budgets it spends, and the history it makes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::cases::Case;
use super::condition::Truth;
use super::rule::{Effect, Moment, Rule};
use super::{Budget, Decision, Question, Verdict, history};

pub(super) fn add(decision: &mut Decision, cases: &[Case], question: &Question) {
    let mut matched: BTreeMap<&str, (&Rule, Vec<&Case>)> = BTreeMap::new();
    for case in cases {
        for (rule, truth) in case.matches.iter() {
            let counts = match rule.effect {
                // A success is what other rules permit on, so it has to be certain.
                Effect::Remember(moment) => moment == Moment::Released || *truth == Truth::Yes,
                _ => rule.after.is_some(),
            };
            if counts {
                matched.entry(&rule.id).or_insert((rule, Vec::new())).1.push(case);
            }
        }
    }
    for (rule, cases) in matched.into_values() {
        match rule.effect {
            Effect::Remember(Moment::Released) => decision.remember_released.extend(keys(rule, &cases, question)),
            Effect::Remember(Moment::Succeeded) => decision.remember_succeeded.extend(keys(rule, &cases, question)),
            _ => decision.budgets.extend(budget(rule, &cases, question)),
        }
    }
}

/// What an approver types to confirm a case.
pub(super) fn name(case: &Case, question: &Question) -> String {
    case.target.map_or(question.call.op.id(), |target| &target.name).to_owned()
}

fn budget(rule: &Rule, cases: &[&Case], question: &Question) -> Option<Budget> {
    let (limit, window) = rule.after?;
    // A launch is one call, however many images and subnets it refers to.
    let by_subject = cases.iter().any(|case| !case.is_source);
    let counted = || cases.iter().filter(|case| case.is_source != by_subject);
    let targets: HashSet<_> = counted().filter_map(|case| case.target).map(std::ptr::from_ref).collect();
    Some(Budget {
        rule: rule.id.clone(),
        limit,
        window,
        count: targets.len().max(1) as u64,
        verdict: if rule.effect == Effect::Forbid { Verdict::Deny } else { Verdict::Hold },
        shadow: rule.shadow,
        message: match rule.message.trim_end_matches('.') {
            "" => String::new(),
            message => format!("{message}."),
        },
        confirm: counted().next().filter(|_| rule.confirm).map(|case| name(case, question)),
        approvers: rule.approvers,
    })
}

fn keys(rule: &Rule, cases: &[&Case], question: &Question) -> BTreeSet<String> {
    let targets = cases.iter().filter_map(|case| case.target).filter(|_| rule.remembers_targets);
    let targets = targets.filter_map(|target| history::target_key(&rule.id, question, target));
    targets.chain([history::agent_key(&rule.id, question)]).collect()
}
