//! For `rules check`: the rules that can never match, and the permits that forbids wholly cover.
//!
//! Such a rule may still hold calls whose lookups fail, so only a comparison shows that it is safe to remove.

use std::sync::Arc;

use super::groups::{Group, Operations};
use super::model::formula::{FALSE, Term, all, any, unless};
use super::model::outcome::{self, decides};
use super::model::scene::{Scene, Stage, Standpoint, View};
use super::model::unknowns::{Flag, Place, Unknowns};
use super::pair::{LateClasses, Pair, Side};
use super::solver::{Solver, SolverError};
use crate::catalog::{Class, Op};
use crate::findings::Risk;
use crate::rules::language::rule::{PROTECTION, Rule, RuleKind};
use crate::rules::rule_set::RuleSet;
use crate::stacks;

/// A sentence for each such rule.
pub async fn idle_rules(rules: &RuleSet, late: fn(Op) -> LateClasses, solver: &mut Solver) -> Vec<String> {
    let (pair, mut stage) = (Pair::new(rules, rules, late), Stage::default());
    let Some(operations) = Operations::of(&pair) else { return Vec::new() };
    let groups = operations.all(&pair);
    let mut sentences = Vec::new();
    for rule in rules.rules.iter().filter(|rule| rule.id != PROTECTION) {
        let id = &rule.id;
        match use_of(rule, &pair, &groups, &mut stage, solver).await {
            Ok(Use::Some) => {}
            Ok(Use::NeverMatches) => sentences.push(format!("The rule `{id}` can never match.")),
            Ok(Use::Covered(forbids)) => {
                let by = Vec::from_iter(forbids.iter().map(|id| format!("`{id}`"))).join(" or ");
                sentences.push(format!("The rule `{id}` is wholly covered: {by} forbids every call that it matches."));
            }
            Err(_) if solver.is_out_of_time() => {
                sentences.push(format!("The solver ran out of time, and did not examine the rules from `{id}` on."));
                break;
            }
            Err(error) => sentences.push(format!("The rule `{id}` was not examined: {error}.")),
        }
    }
    sentences
}

enum Use {
    Some,
    NeverMatches,
    /// By the forbids with these ids, together.
    Covered(Vec<String>),
}

/// When a rule matches a call of one group, and when each forbid denies that call.
struct Overlap<'a> {
    unknowns: Unknowns,
    matches: Term,
    forbids: Vec<(&'a str, Term)>,
}

async fn use_of(
    rule: &Arc<Rule>,
    pair: &Pair<'_>,
    groups: &[Group],
    stage: &mut Stage,
    solver: &mut Solver,
) -> Result<Use, SolverError> {
    let mut covered = Vec::new();
    for group in groups.iter().filter(|group| group.rules_of(Side::Old).any(|other| Arc::ptr_eq(other, rule))) {
        let overlap = Overlap::of(rule, pair, group, stage);
        if overlap.escapes(|_| true, solver).await? {
            return Ok(Use::Some);
        }
        if solver.is_possible(&overlap.unknowns, &overlap.matches).await? {
            covered.push(overlap);
        }
    }
    if covered.is_empty() {
        return Ok(Use::NeverMatches);
    }
    // Leaves out each forbid that the others can do without.
    let is_involved = |id: &&str| covered.iter().flat_map(|it| &it.forbids).any(|it| it.0 == *id && it.1 != FALSE);
    let mut needed = Vec::from_iter(pair.rules(Side::Old).iter().map(|rule| rule.id.as_str()).filter(is_involved));
    'forbids: for spare in needed.clone() {
        for overlap in &covered {
            if overlap.escapes(|id| id != spare && needed.contains(&id), solver).await? {
                continue 'forbids;
            }
        }
        needed.retain(|id| *id != spare);
    }
    Ok(Use::Covered(needed.into_iter().map(str::to_owned).collect()))
}

impl<'a> Overlap<'a> {
    fn of(rule: &Rule, pair: &Pair, group: &'a Group, stage: &mut Stage) -> Self {
        let mut scene = Scene::new(pair, group, stage);
        let mut findings = outcome::findings(&mut scene, Side::Old);
        // Through an effect, a rule sees the findings and the changes of another call.
        for risk in Risk::ALL.into_iter().filter(|risk| rule.follows_effects() || *risk == Risk::UncheckedTarget) {
            findings.insert(risk, scene.unknowns.flag(Place::Call, Flag::Finding(risk)));
        }
        let origin = Standpoint {
            side: Side::Old,
            call: Place::Call,
            class: Class::Read,
            target: Place::Call,
            view: View::Clear,
            findings: scene.number(&findings),
            has_effects: rule.follows_effects() || scene.op(Place::Call).is_some_and(stacks::inspects),
            has_own_cost: false,
        };
        let may_be_covered = rule.kind != RuleKind::Forbid && !matches!(rule.kind, RuleKind::Remember(_));
        // A hold also applies through effects, where a forbid does so only by the calls that it names.
        let reaches_as_far = |other: &Rule| {
            !rule.follows_effects() || rule.named_calls().all(|named| other.named_calls().any(|it| it == named))
        };
        let denies = |other: &Rule| {
            other.kind == RuleKind::Forbid && decides(other) && other.after.is_none() && reaches_as_far(other)
        };
        let (mut matches, mut forbids) = (Vec::new(), Vec::new());
        for (target, class, is_made) in outcome::targets(&mut scene, 1) {
            let at = Standpoint { class, target, ..origin.clone() };
            for other in group.rules.old.get(&class).into_iter().flatten() {
                if std::ptr::eq(&**other, rule) {
                    matches.push(all([&is_made, &scene.truth(rule, &at).yes]));
                } else if may_be_covered && denies(other) {
                    forbids.push((other.id.as_str(), all([&is_made, &scene.truth(other, &at).may_match()])));
                }
            }
        }
        Self { unknowns: scene.finish(), matches: any(matches), forbids }
    }

    /// Whether the rule matches a call that none of the forbids that count denies.
    async fn escapes(&self, counts: impl Fn(&str) -> bool, solver: &mut Solver) -> Result<bool, SolverError> {
        let denied = any(self.forbids.iter().filter(|(id, _)| counts(id)).map(|(_, denies)| denies));
        solver.is_possible(&self.unknowns, &unless(&self.matches, &denied)).await
    }
}
