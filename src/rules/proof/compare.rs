//! `rules compare`: whether new rules let any call through more easily than old ones.

use std::collections::{BTreeMap, BTreeSet};

use super::budgets::{self, Budgets};
use super::groups::{Group, Operations};
use super::model::formula::{FALSE, TRUE, Term, all, any, not};
use super::model::outcome::{Outcome, Purpose, decides};
use super::model::scene::{Scene, Stage};
use super::model::unknowns::{Flag, Place, Unknown, Unknowns};
use super::pair::{Both, LateClasses, Pair, Side, histories_read};
use super::report::{Comparison, Undecided};
use super::search::Search;
use super::solver::{Solver, SolverError};
use super::witness::{Loosening, Witness};
use crate::catalog::Op;
use crate::findings::Risk;
use crate::rules::demand::Demand;
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::rule_set::RuleSet;

/// How many examples are looked for in all, and for one edit.
const MAX_EXAMPLES: usize = 24;
const MAX_OF_AN_EDIT: usize = 3;
/// Once there is an example of anything, an edit is given up on after this many groups that gave none of it.
const MAX_MISSES: usize = 6;

pub async fn compare(old: &RuleSet, new: &RuleSet, late: fn(Op) -> LateClasses, solver: &mut Solver) -> Comparison {
    let pair = Pair::new(old, new, late);
    let mut report = Comparison::default();
    report.undecided.extend(lifted_cost_cap(&pair));
    if !pair.all_rules().any(|rule| pair.is_changed(rule)) {
        return report;
    }
    let Some(operations) = Operations::of(&pair) else {
        let why = "the rules name every operation that there is".to_owned();
        report.undecided.push(Undecided { calls: "any call".into(), rules: Vec::new(), why });
        return report;
    };
    let (groups, mut stage) = (operations.differing(&pair), Stage::default());
    let budgets = Budgets::of(&pair, &groups, &mut stage, solver).await;
    let edits = edits(&pair).into_iter().map(|edit| (edit, Progress::default())).collect();
    let mut run = Run { pair: &pair, operations: &operations, budgets, stage, solver, edits, report };
    for group in &groups {
        if let Err(error) = run.examine(group).await {
            run.leave_undecided(group, changed(&pair, group), error.to_string());
            if run.solver.is_out_of_time() {
                break;
            }
        }
    }
    run.finish()
}

/// No test case can show this, since it is the grant that lets more through.
fn lifted_cost_cap(pair: &Pair) -> Option<Undecided> {
    (pair.sets.new.has_cost_cap() && !pair.sets.old.has_cost_cap()).then(|| Undecided {
        calls: "calls under the grants `own` and `build`".to_owned(),
        rules: Vec::new(),
        why: "only the new rules read `context.cost`, which lifts those grants' own limit on cost".to_owned(),
    })
}

/// Something in the new rules that may let a call through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Edit {
    /// By id: a restriction that is gone or changed, or an allowance that is new or changed.
    Rule(String),
    /// A tag is no longer read, so changing it is no finding.
    Tags,
}

#[derive(Default)]
struct Progress {
    examples: usize,
    misses: usize,
}

struct Run<'a> {
    pair: &'a Pair<'a>,
    operations: &'a Operations,
    budgets: Budgets<'a>,
    stage: Stage,
    solver: &'a mut Solver,
    edits: BTreeMap<Edit, Progress>,
    report: Comparison,
}

/// The formulas for one group.
struct Encoded {
    unknowns: Unknowns,
    loosens: Term,
    loosens_verdict: Term,
    /// Whether each edit bears on the call.
    edits: BTreeMap<Edit, Term>,
    /// Whether each new budget counts it.
    counted: Vec<Term>,
    opaque: BTreeSet<String>,
}

impl Run<'_> {
    async fn examine(&mut self, group: &Group) -> Result<(), SolverError> {
        let has_examples = !self.report.loosenings.is_empty();
        let may_retag = group.classes.all().is_change() && !self.pair.own_tags.old.is_empty();
        let here = changed(self.pair, group).into_iter().map(Edit::Rule).chain(may_retag.then_some(Edit::Tags));
        let open = Vec::from_iter(here.filter(|edit| self.is_open(edit)));
        if has_examples && open.is_empty() {
            return Ok(());
        }
        let proof = self.encode(group, Purpose::Proof);
        let mut goal = proof.loosens.clone();
        if has_examples {
            goal = all([goal, any(open.iter().filter_map(|edit| proof.edits.get(edit)))]);
        }
        if !self.solver.is_possible(&proof.unknowns, &goal).await? {
            return Ok(());
        }
        let (encoded, mut is_shown) = (self.encode(group, Purpose::Example), false);
        let mut shown_here = BTreeSet::new();
        for edit in open.iter().map(Some).chain([None]) {
            if edit.map_or(is_shown || has_examples, |edit| !self.is_open(edit) || shown_here.contains(edit)) {
                continue;
            }
            let found = self.look_for(group, &encoded, edit).await?;
            is_shown |= found.is_some();
            shown_here.extend(found.map(|found| self.record(found)).unwrap_or_default());
            if let Some(progress) = edit.filter(|it| !shown_here.contains(it)).and_then(|it| self.edits.get_mut(it)) {
                progress.misses += 1;
            }
        }
        if !is_shown {
            self.explain(group, &proof).await?;
        }
        Ok(())
    }

    fn is_open(&self, edit: &Edit) -> bool {
        let quota = (MAX_EXAMPLES / self.edits.len().max(1)).clamp(1, MAX_OF_AN_EDIT);
        let found = self.report.loosenings.len();
        let is_wanted = |it: &Progress| it.examples < quota && (it.misses < MAX_MISSES || found == 0);
        found < MAX_EXAMPLES && self.edits.get(edit).is_some_and(is_wanted)
    }

    fn encode(&mut self, group: &Group, purpose: Purpose) -> Encoded {
        let pair = self.pair;
        let mut scene = Scene::new(pair, group, &mut self.stage);
        let mut outcomes = Both::of(|side| Outcome::of(&mut scene, side, purpose));
        self.budgets.overdraw(&mut scene, &mut outcomes);
        let mut edits = BTreeMap::<_, Term>::new();
        for (side, rule) in edited(pair) {
            let mut bears = outcomes.get(side).matches(rule, |_| TRUE);
            if rule.after.is_some() && bears != FALSE {
                bears = all([bears, budgets::spent(&mut scene, rule)]);
            }
            let known = edits.entry(Edit::Rule(rule.id.clone())).or_insert(FALSE);
            *known = any([&*known, &bears]);
        }
        let retags = scene.unknowns.variables.get(&Unknown::Flag(Place::Call, Flag::ChangesTagOf(Side::Old)));
        edits.extend(retags.map(|flag| (Edit::Tags, all([&flag.term, &scene.is_change]))));
        let Both { old, new } = outcomes;
        Encoded {
            loosens: old.is_dropped_by(&new, |_| true),
            loosens_verdict: old.is_dropped_by(&new, |demand| demand <= Demand::Person),
            edits,
            counted: budgets::in_force(pair, Side::New).map(|budget| new.matches(budget, |_| TRUE)).collect(),
            opaque: std::mem::take(&mut scene.opaque),
            unknowns: scene.finish(),
        }
    }

    /// An example that the edit bears on, or with none, any example.
    async fn look_for(
        &mut self,
        group: &Group,
        encoded: &Encoded,
        edit: Option<&Edit>,
    ) -> Result<Option<Loosening>, SolverError> {
        let bears = edit.map_or(TRUE, |edit| encoded.edits.get(edit).cloned().unwrap_or(FALSE));
        let others = any(encoded.edits.iter().filter(|(other, _)| edit.is_some_and(|it| it != *other)).map(|it| it.1));
        let oddities = [not(&encoded.loosens_verdict), others, any(&encoded.counted)];
        let witness = Witness { pair: self.pair, operations: self.operations, group };
        let search = Search::new(self.pair, &encoded.unknowns, &oddities);
        search.run(self.solver, &all([&encoded.loosens, &bears]), |solution| witness.of(solution)).await
    }

    /// Returns the edits that it is an example of.
    fn record(&mut self, found: Loosening) -> BTreeSet<Edit> {
        let Both { old, new } = &found.decisions;
        let named = old.rules.iter().chain(&old.unchecked).chain(&new.rules).cloned().map(Edit::Rule);
        let retags = Both::of(|side| found.decisions.get(side).findings.iter().any(|it| it.is(Risk::ChangesRuleTag)));
        let mut edits: BTreeSet<_> = named.chain((retags.old && !retags.new).then_some(Edit::Tags)).collect();
        edits.retain(|edit| self.edits.contains_key(edit));
        let alike = Vec::from_iter(self.report.loosenings.iter().filter(|known| known.cause() == found.cause()));
        let is_new = alike.len() < MAX_OF_AN_EDIT && alike.iter().all(|it| it.example.call != found.example.call);
        if is_new && (edits.is_empty() || edits.iter().any(|edit| self.is_open(edit))) {
            self.edits.iter_mut().filter(|(edit, _)| edits.contains(edit)).for_each(|(_, it)| it.examples += 1);
            self.report.loosenings.push(found);
        }
        edits
    }

    /// Says which edits kept the group from a proof, where no example of that could be made.
    async fn explain(&mut self, group: &Group, proof: &Encoded) -> Result<(), SolverError> {
        let terms = Vec::from_iter(proof.edits.values().cloned());
        let solved = self.solver.solve(&proof.unknowns, &proof.loosens, &terms).await?;
        let (_, bear) = solved.ok_or_else(|| SolverError::Failed("it answers one question in two ways".to_owned()))?;
        let ids = proof.edits.keys().zip(bear).filter_map(|edit| match edit {
            (Edit::Rule(id), true) => Some(id.clone()),
            _ => None,
        });
        let ids = Some(BTreeSet::from_iter(ids)).filter(|ids| !ids.is_empty());
        let ids = ids.unwrap_or_else(|| changed(self.pair, group));
        let is_meant = |rule: &Rule| ids.contains(&rule.id);
        let history = Side::BOTH.into_iter().find_map(|side| {
            let mut read = group.rules_of(side).filter(|rule| is_meant(rule)).flat_map(|rule| histories_read(rule));
            read.find(|id| self.pair.own_histories(side).any(|own| own == *id))
        });
        let why = if let Some(id) = history {
            format!(
                "the @remember rule `{id}` is renamed or notes other calls than before, and histories are not compared"
            )
        } else if let Some(id) = proof.opaque.intersection(&ids).next() {
            format!("`{id}` has a test that the solver is not given, such as a tag with a computed key")
        } else if group.all_rules().any(|rule| is_meant(rule) && rule.after.is_some()) {
            "no new budget is shown to count all that the old one does, and to be as tight".to_owned()
        } else {
            "the solver finds facts for which they are easier, and no call was found that has those facts".to_owned()
        };
        self.leave_undecided(group, ids, why);
        Ok(())
    }

    fn leave_undecided(&mut self, group: &Group, ids: BTreeSet<String>, why: String) {
        let rules = Vec::from_iter(ids);
        if !self.report.undecided.iter().any(|known| known.rules == rules && known.why == why) {
            self.report.undecided.push(Undecided { calls: calls(group), rules, why });
        }
    }

    /// Doubt about a rule is not worth a line beside an example of it.
    fn finish(mut self) -> Comparison {
        let has_examples = !self.report.loosenings.is_empty();
        let is_shown = |id: &String| self.edits.get(&Edit::Rule(id.clone())).is_none_or(|it| it.examples > 0);
        self.report.undecided.retain(|it| !has_examples || it.rules.is_empty() || !it.rules.iter().all(is_shown));
        self.report.is_cut = self.report.loosenings.len() >= MAX_EXAMPLES;
        self.report
    }
}

fn edits(pair: &Pair) -> BTreeSet<Edit> {
    let rules = edited(pair).map(|(_, rule)| Edit::Rule(rule.id.clone()));
    rules.chain((!pair.own_tags.old.is_empty()).then_some(Edit::Tags)).collect()
}

fn edited<'a>(pair: &Pair<'a>) -> impl Iterator<Item = (Side, &'a Rule)> {
    let may_loosen = |side, rule: &Rule| match side {
        Side::Old => rule.kind != RuleKind::Permit,
        Side::New => rule.kind != RuleKind::Forbid && rule.after.is_none(),
    };
    let rules = Side::BOTH.into_iter().flat_map(|side| pair.rules(side).iter().map(move |rule| (side, &**rule)));
    rules.filter(move |(side, rule)| decides(rule) && pair.is_changed(rule) && may_loosen(*side, rule))
}

fn changed(pair: &Pair, group: &Group) -> BTreeSet<String> {
    group.all_rules().filter(|rule| pair.is_changed(rule)).map(|rule| rule.id.clone()).collect()
}

fn calls(group: &Group) -> String {
    let ids: BTreeSet<_> = group.members.iter().map(|member| member.op.id()).collect();
    match group.members.first().filter(|_| !group.is_rest) {
        None => "operations that no rule names".to_owned(),
        Some(first) => {
            let effect = first.effect.map(|effect| format!(", with the effect of {}", effect.id()));
            crate::text::and_more(first.op.id(), ids.len()) + &effect.unwrap_or_default()
        }
    }
}
