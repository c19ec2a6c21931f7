//! What releasing a call must write down: the budgets it spends, and the history it makes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::evaluations::Evaluation;
use super::history_keys;
use crate::rules::decision::{Budget, Decision, Verdict};
use crate::rules::language::condition::Truth;
use crate::rules::language::rule::{RememberOn, Rule, RuleKind};
use crate::rules::question::Question;

pub fn add(decision: &mut Decision, evaluations: &[Evaluation], question: &Question) {
    let mut matched: BTreeMap<&str, (&Rule, Vec<&Evaluation>)> = BTreeMap::new();
    for evaluation in evaluations {
        for (rule, truth) in evaluation.matches.iter() {
            let counts = match rule.kind {
                // A success is what other rules permit on, so it has to be certain.
                RuleKind::Remember(moment) => moment == RememberOn::Released || *truth == Truth::Yes,
                _ => rule.after.is_some(),
            };
            if counts {
                matched.entry(&rule.id).or_insert((rule, Vec::new())).1.push(evaluation);
            }
        }
    }
    for (rule, evaluations) in matched.into_values() {
        match rule.kind {
            RuleKind::Remember(RememberOn::Released) => {
                decision.remember_released.extend(keys(rule, &evaluations, question))
            }
            RuleKind::Remember(RememberOn::Succeeded) => {
                decision.remember_succeeded.extend(keys(rule, &evaluations, question))
            }
            _ => decision.budgets.extend(budget(rule, &evaluations, question)),
        }
    }
}

/// What an approver types to confirm an evaluation.
pub fn name(evaluation: &Evaluation, question: &Question) -> String {
    evaluation.target.map_or(question.call.op.id(), |target| &target.name).to_owned()
}

fn budget(rule: &Rule, evaluations: &[&Evaluation], question: &Question) -> Option<Budget> {
    let (limit, window) = rule.after?;
    // A launch is one call, however many images and subnets it refers to.
    let by_subject = evaluations.iter().any(|evaluation| !evaluation.is_source);
    let counted = || evaluations.iter().filter(|evaluation| evaluation.is_source != by_subject);
    let own = counted().filter(|evaluation| evaluation.through.is_none());
    let targets: HashSet<_> = own.filter_map(|evaluation| evaluation.target).map(std::ptr::from_ref).collect();
    // Each item of a batch counts as the call that it stands for would. A rule that names both counts them once.
    let implied = || counted().filter_map(|evaluation| Some((evaluation.through?, evaluation.target)));
    let items: HashSet<_> = implied().map(|(call, target)| (call.item, target.map(|target| &target.name))).collect();
    let items = implied().map(|(call, _)| call.stands_for).fold(items.len(), usize::max);
    let through = implied().next().filter(|_| items > targets.len()).map(|(call, _)| call.sentence());
    let message = Some(rule.message.trim_end_matches('.')).filter(|it| !it.is_empty()).map(|it| format!("{it}."));
    Some(Budget {
        rule: rule.id.clone(),
        limit,
        window,
        count: targets.len().max(items).max(1) as u64,
        verdict: if rule.kind == RuleKind::Forbid { Verdict::Deny } else { Verdict::Hold },
        shadow: rule.shadow,
        message: Vec::from_iter(message.into_iter().chain(through)).join(" "),
        confirm: counted().next().filter(|_| rule.confirm).map(|evaluation| name(evaluation, question)),
        approvers: rule.approvers,
    })
}

fn keys(rule: &Rule, evaluations: &[&Evaluation], question: &Question) -> BTreeSet<String> {
    let targets = evaluations.iter().filter_map(|evaluation| evaluation.target).filter(|_| rule.remembers_targets);
    let targets = targets.filter_map(|target| history_keys::target_key(&rule.id, question, target));
    targets.chain([history_keys::agent_key(&rule.id, question)]).collect()
}
