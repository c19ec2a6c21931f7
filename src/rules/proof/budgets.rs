//! Which new `@after` rules are sure to apply whenever an old one does, after any calls that the new rules released.

use std::sync::Arc;

use super::groups::Group;
use super::model::formula::{FALSE, TRUE, Term, all, any, not, unless};
use super::model::outcome::{Evaluation, Outcome, Purpose};
use super::model::scene::{Scene, Stage};
use super::model::unknowns::{Flag, Place};
use super::pair::{Both, Pair, Side};
use super::solver::Solver;
use crate::rules::demand::Demand;
use crate::rules::language::rule::Rule;

/// Each old budget, with the new ones that are as tight and count all that it counts.
pub struct Budgets<'a>(Vec<(&'a Arc<Rule>, Vec<&'a Arc<Rule>>)>);

impl<'a> Budgets<'a> {
    /// A new budget that the solver cannot vouch for is taken not to count.
    pub async fn of(pair: &'a Pair<'a>, groups: &[Group], stage: &mut Stage, solver: &mut Solver) -> Self {
        // Under an id that is new, or that was another rule's, the stored count is of other calls.
        let has_counted = |new: &Rule, old: &Rule| new.id == old.id || !pair.is_changed(new);
        let heirs = |old: &'a Arc<Rule>| {
            let twin = in_force(pair, Side::New).find(|new| pair.meaning(new) == pair.meaning(old));
            let tight =
                || in_force(pair, Side::New).filter(|new| is_as_tight(new, old) && has_counted(new, old)).collect();
            (old, twin.map_or_else(tight, |twin| vec![twin]))
        };
        let mut budgets = Vec::from_iter(in_force(pair, Side::Old).map(heirs));
        for group in groups {
            // The rules around it bear on what a rule reads, so even a twin may differ, unless it reads nothing.
            let is_at_stake = |old: &Arc<Rule>| {
                let may_differ = pair.is_changed(old) || !old.inputs.is_empty();
                may_differ && group.rules_of(Side::Old).any(|rule| Arc::ptr_eq(rule, old))
            };
            for (old, heirs) in budgets.iter_mut().filter(|(old, heirs)| !heirs.is_empty() && is_at_stake(old)) {
                let mut scene = Scene::new(pair, group, stage);
                let outcomes = Both::of(|side| Outcome::of(&mut scene, side, Purpose::Proof));
                let unknowns = scene.finish();
                for new in std::mem::take(heirs) {
                    let misses = counts_less(pair, group, &outcomes, Both { old: &**old, new });
                    if solver.is_possible(&unknowns, &misses).await.is_ok_and(|misses| !misses) {
                        heirs.push(new);
                    }
                }
            }
        }
        Self(budgets)
    }

    /// Lets any of the old budgets be spent, and no more of the new ones than follows from that.
    pub fn overdraw(&self, scene: &mut Scene, outcomes: &mut Both<Outcome>) {
        let is_empty = |budget: &Rule| budget.after.is_some_and(|(limit, _)| limit == 0);
        for (old, heirs) in &self.0 {
            let matches = outcomes.old.matches(old, |_| TRUE);
            if matches != FALSE {
                let is_spent = if is_empty(old) { TRUE } else { spent(scene, old) };
                let is_over = all([matches, is_spent]);
                outcomes.old.overdraw(old, &is_over);
                heirs.iter().for_each(|new| outcomes.new.overdraw(new, &is_over));
            }
        }
        for new in in_force(scene.pair, Side::New).filter(|new| is_empty(new)) {
            let is_over = outcomes.new.matches(new, |evaluation| (!evaluation.is_implied).into());
            outcomes.new.overdraw(new, &is_over);
        }
    }
}

pub fn spent(scene: &mut Scene, budget: &Rule) -> Term {
    scene.unknowns.flag(Place::Call, Flag::Spent(budget.id.clone()))
}

pub fn in_force<'a>(pair: &Pair<'a>, side: Side) -> impl Iterator<Item = &'a Arc<Rule>> + use<'a> {
    pair.rules(side).iter().filter(|rule| rule.after.is_some() && !rule.shadow)
}

fn is_as_tight(new: &Rule, old: &Rule) -> bool {
    new.after.zip(old.after).is_some_and(|((limit, window), old)| limit <= old.0 && window >= old.1)
}

/// Whether a call that the new rules may release spends less of the new budget than of the old.
fn counts_less(pair: &Pair, group: &Group, outcomes: &Both<Outcome>, budgets: Both<&Rule>) -> Term {
    let matches = |side, counts: &dyn Fn(&Evaluation) -> Term| outcomes.get(side).matches(budgets.get(side), counts);
    let missed = outcomes.old.evaluations.iter().map(|one| {
        let on_it = |other: &Evaluation| (other.target == one.target).into();
        unless(&matches(Side::Old, &on_it), &matches(Side::New, &on_it))
    });
    // Sources count only where no subject matches, and there may be more of them than of subjects.
    let on_subject = |side| matches(side, &|evaluation| not(&evaluation.is_source));
    let by_sources = unless(&matches(Side::Old, &|evaluation| evaluation.is_source.clone()), &on_subject(Side::Old));
    let is_reaching = pair.meaning(budgets.old) != pair.meaning(budgets.new)
        && group.reaching.new.iter().any(|rule| std::ptr::eq(&**rule, budgets.new))
        && !budgets.new.named_calls().eq(budgets.old.named_calls());
    let by_subjects = any([on_subject(Side::New), is_reaching.into()]);
    unless(&any([any(missed), all([by_sources, by_subjects])]), &outcomes.new.demand(Demand::Denial))
}
