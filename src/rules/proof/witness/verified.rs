//! Runs cases through both sets of rules, and keeps the simplest that the new ones let through more easily.

use std::collections::BTreeSet;

use super::case::{self, Cases, key_for};
use super::description::{self, Earlier};
use super::params;
use crate::catalog::{self, Op};
use crate::rules::decision::{Decision, Verdict};
use crate::rules::demand::Demand;
use crate::rules::language::action_name::ActionName;
use crate::rules::language::rule::Rule;
use crate::rules::offline::examples::Example;
use crate::rules::proof::groups::{Group, Member, Operations};
use crate::rules::proof::model::unknowns::{Attribute, Flag, Place, Solution, Unknown};
use crate::rules::proof::pair::{Both, Pair, Side};
use crate::value::Value;
use crate::wire::Params;

/// How many of a group's operations are tried with one solution.
const MAX_MEMBERS: usize = 40;

/// A call that the new rules let through more easily.
pub struct Loosening {
    /// It passes with the old rules, and fails with the new.
    pub example: Example,
    pub decisions: Both<Decision>,
    /// At least one.
    pub dropped: Vec<Demand>,
    /// The ids of the deciding rules that the other side lacks.
    edited: Both<Vec<String>>,
}

pub struct Witness<'a> {
    pub pair: &'a Pair<'a>,
    pub operations: &'a Operations,
    pub group: &'a Group,
}

impl Loosening {
    /// Equal for examples of the same thing.
    pub fn cause(&self) -> (Option<&Demand>, Both<(Verdict, &[String])>) {
        let of = |side| (self.decisions.get(side).verdict, self.edited.get(side).as_slice());
        (self.dropped.first(), Both::of(of))
    }
}

impl Witness<'_> {
    pub fn of(&self, solution: &Solution) -> Option<Loosening> {
        self.members(solution).take(MAX_MEMBERS).find_map(|member| {
            let plainest = params::plainest(member.op);
            let (mut found, mut earlier) = self.real(solution, member, &plainest)?;
            // Whatever the difference does not depend on goes back to its usual value.
            let mut solution = solution.clone();
            for unknown in Vec::from_iter(solution.keys().filter(|it| is_said(it, &solution)).cloned()) {
                let mut simpler = solution.clone();
                simpler.remove(&unknown);
                if let Some(same) = self.real(&simpler, member, &plainest).filter(|it| it.0.cause() == found.cause()) {
                    (solution, (found, earlier)) = (simpler, same);
                }
            }
            let read = solution.keys().filter_map(|unknown| match unknown {
                Unknown::Has(Place::Call, Attribute::Param(path)) => path.first(),
                _ => None,
            });
            // What a rule reads of a batch is inside its list of items.
            let is_added = |name, value: &Value| plainest.get(name).is_none_or(|it| it != value && it.is_array());
            let added = found.example.params.iter().filter(|(name, it)| is_added(name, it)).map(|(name, _)| name);
            let mattering = Vec::from_iter(read.chain(added).collect::<BTreeSet<_>>());
            found.example.name = description::of(&found.example, &mattering, earlier);
            Some(self.without_cost(found))
        })
    }

    fn members<'s>(&'s self, solution: &'s Solution) -> Box<dyn Iterator<Item = Member> + 's> {
        if !self.group.is_rest {
            return Box::new(self.group.members.iter().copied());
        }
        let kind = self.cases(solution).text(Place::Subject(0), "type").unwrap_or_default().to_owned();
        let service = kind.split_once(':').and_then(|(service, _)| catalog::service(service));
        let has_classes = move |op: &Op| {
            let is_wanted = |class| self.cases(solution).has(Place::Call, Flag::Class(class));
            op.model.classes.iter().any(is_wanted) && self.operations.is_in_rest(op.id())
        };
        let is_on_kind = move |op: &Op| {
            case::target(*op, &params::plainest(*op), Place::Subject(0)).is_some_and(|target| target.kind == kind)
        };
        let of_kind = service.into_iter().flat_map(|service| service.ops()).filter(has_classes).filter(is_on_kind);
        let ops = self.operations.samples_of_rest().filter(has_classes).chain(of_kind);
        Box::new(ops.map(|op| Member { op, effect: None }))
    }

    fn cases<'s>(&'s self, solution: &'s Solution) -> Cases<'s> {
        Cases { pair: self.pair, group: self.group, solution }
    }

    /// With the calls that came before it, where it needs some.
    fn real(&self, solution: &Solution, member: Member, plainest: &Params) -> Option<(Loosening, Option<Earlier>)> {
        let cases = self.cases(solution);
        let is_spent = |rule: &&Rule| cases.has(Place::Call, Flag::Spent(rule.id.clone()));
        let budget = self.pair.sets.old.owners().find(is_spent);
        cases.of(member, plainest).into_iter().find_map(|case| {
            let Some(budget) = budget else { return Some((self.judged(case)?, None)) };
            // A budget that was split lets more through only if other calls spent it.
            let others = budget.named_calls().filter(|named| matches!(named, ActionName::Operation(_)));
            let others = others.filter_map(|named| catalog::operation(&named.name())).take(MAX_MEMBERS);
            let others =
                others.chain(self.operations.samples_of_rest().filter(|_| budget.named_calls().next().is_none()));
            let others =
                others.map(|op| (op, Example { call: op.id().into(), params: params::plainest(op), ..case.clone() }));
            let spenders = Vec::from_iter([(member.op, case.clone())].into_iter().chain(others));
            let mut pasts = [false, true].into_iter().flat_map(|when| spenders.iter().map(move |it| (when, it)));
            pasts.find_map(|(is_before_reload, (op, earlier))| {
                let found = self.judged(self.after(&case, budget, earlier, is_before_reload)?)?;
                Some((found, Some(Earlier { call: op.id(), is_before_reload })))
            })
        })
    }

    /// The case after enough of the earlier call to spend the budget, as long ago as that remembers.
    fn after(&self, case: &Example, budget: &Rule, earlier: &Example, is_before_reload: bool) -> Option<Example> {
        let (limit, window) = budget.after?;
        let decisions = self.decisions(earlier).filter(|both| both.new.verdict != Verdict::Deny)?;
        let times = limit.div_ceil(decisions.old.budgets.iter().find(|it| it.rule == budget.id)?.count.max(1));
        let mut case = case.clone();
        let new = if is_before_reload { &[][..] } else { &decisions.new.budgets };
        let spent = || decisions.old.budgets.iter().chain(new).filter(|it| !it.shadow);
        for spent in spent() {
            let used = case.used.entry(key_for(self.pair, &spent.rule)).or_default();
            *used = times.saturating_mul(spent.count).max(*used);
        }
        case.used_ago = spent().map(|it| it.window).filter(|own| *own < window).max().map(|ago| format!("{ago:#}"));
        Some(case)
    }

    fn decisions(&self, case: &Example) -> Option<Both<Decision>> {
        Some(Both { old: case.decide(self.pair.sets.old).ok()?, new: case.decide(self.pair.sets.new).ok()? })
    }

    fn judged(&self, mut example: Example) -> Option<Loosening> {
        let decisions = self.decisions(&example)?;
        let dropped = Demand::dropped(&decisions.old, &decisions.new);
        example.expect = decisions.get(Side::Old).verdict;
        example.demands = if decisions.old.verdict > decisions.new.verdict { Vec::new() } else { dropped.clone() };
        let edited = Both::of(|side| {
            let changed = self.pair.rules(side).iter().filter(|rule| self.pair.is_changed(rule));
            changed.map(|rule| &rule.id).filter(|id| decisions.get(side).rules.contains(id)).cloned().collect()
        });
        (!dropped.is_empty()).then_some(Loosening { example, decisions, dropped, edited })
    }

    fn without_cost(&self, found: Loosening) -> Loosening {
        let simpler = self.judged(Example { cost: found.example.cost.filter(|it| *it > 0), ..found.example.clone() });
        simpler.filter(|simpler| simpler.decisions == found.decisions).unwrap_or(found)
    }
}

/// Whether an example could be different without it.
fn is_said(unknown: &Unknown, solution: &Solution) -> bool {
    match unknown {
        Unknown::Flag(_, Flag::Incidental(_) | Flag::Unsaid(_)) | Unknown::Value(_, Attribute::Other(_)) => false,
        Unknown::Has(_, Attribute::Param(_)) => true,
        _ => solution.get(unknown) != Some(&false.into()),
    }
}
