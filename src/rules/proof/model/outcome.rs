//! What each side's rules come to for a scene: `evaluations`, `indirect` and `combine` as formulas.
//!
//! The protection of a target that cannot be checked is left out. It adds the same to any rules that hold the call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use cedar_policy::pst::{BinaryOp, Expr};

use super::formula::{FALSE, TRUE, Term, all, any, implies, not, unless};
use super::scene::{Findings, Scene, Standpoint, View};
use super::truth::Truth;
use super::unknowns::{Flag, Place};
use crate::catalog::Class;
use crate::findings::Risk;
use crate::rules::demand::Demand;
use crate::rules::evaluate::risks;
use crate::rules::language::condition::Condition;
use crate::rules::language::inputs::{self, Input};
use crate::rules::language::rule::{Rule, RuleKind};
use crate::rules::proof::groups::Group;
use crate::rules::proof::pair::Side;
use crate::{recipes, stacks};

/// One for what a side demands, and one for each side's finding `unchecked-target`.
const MOST_TARGETS: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Proof,
    /// The call has one subject, which its effects are on too.
    Example,
}

pub struct Evaluation {
    pub target: Place,
    pub class: Class,
    pub is_implied: bool,
    /// Whether the call has it at all.
    pub is_made: Term,
    pub is_source: Term,
    pub truths: Vec<(Arc<Rule>, Truth)>,
}

pub struct Outcome {
    pub evaluations: Vec<Evaluation>,
    /// As the old rules make each demand, or as the new ones meet it without a denial.
    demands: BTreeMap<Demand, Term>,
}

impl Outcome {
    pub fn of(scene: &mut Scene, side: Side, purpose: Purpose) -> Self {
        let mut findings = findings(scene, side);
        let mut evaluations = evaluations(scene, side, purpose, &findings);
        let mut tally = Tally::of(&evaluations);
        // Doubt about a permit is left out of what the old rules demand of a grant, or else removing such a permit
        // could never be proved.
        let [mut unchecked, mut firmly] = [Doubter::Any, Doubter::Restricting].map(|by| tally.gap(by, false));
        let given = findings.get(&Risk::UncheckedTarget).cloned().unwrap_or(FALSE);
        if scene.group.rules_of(side).any(|rule| sees_unchecked(&rule.condition)) {
            findings.insert(Risk::UncheckedTarget, any([&given, &unchecked]));
            evaluations = self::evaluations(scene, side, purpose, &findings);
            tally = Tally::of(&evaluations);
            unchecked = any([unchecked, tally.gap(Doubter::Any, false)]);
            firmly = any([firmly, tally.gap(Doubter::Restricting, false)]);
        }
        let mut with = |gap: &Term| {
            findings.insert(Risk::UncheckedTarget, any([&given, gap]));
            findings.clone()
        };
        let (all_found, counted) = (with(&unchecked), with(if side == Side::Old { &firmly } else { &unchecked }));
        let demands = tally.demands(scene, side, &all_found, &counted);
        Self { evaluations, demands }
    }

    pub fn demand(&self, demand: Demand) -> Term {
        self.demands.get(&demand).cloned().unwrap_or(FALSE)
    }

    /// Whether the rule may match in one of the evaluations that count.
    pub fn matches(&self, rule: &Rule, counts: impl Fn(&Evaluation) -> Term) -> Term {
        any(self.evaluations.iter().flat_map(|evaluation| {
            let own = evaluation.truths.iter().filter(|(own, _)| std::ptr::eq(&**own, rule));
            Vec::from_iter(own.map(|(_, truth)| all([&evaluation.is_made, &counts(evaluation), &truth.may_match()])))
        }))
    }

    /// Adds what the `@after` rule demands where the call goes over its limit.
    pub fn overdraw(&mut self, budget: &Rule, is_over: &Term) {
        for (demand, term) in &mut self.demands {
            let is_added = match demand {
                Demand::Denial => budget.kind == RuleKind::Forbid,
                Demand::Person | Demand::NoGrant | Demand::GrantFor(_) | Demand::OwnGrant => true,
                Demand::Approvers(count) => budget.approvers >= *count,
                Demand::TypedName => budget.confirm,
                Demand::Screening | Demand::Unaccepted(_) | Demand::Wait | Demand::NoEmergency => false,
            };
            if is_added {
                *term = any([&*term, is_over]);
            }
        }
    }

    /// Whether `new` lets the call through without one of these demands that counts.
    pub fn is_dropped_by(&self, new: &Self, counts: impl Fn(Demand) -> bool) -> Term {
        let demands = self.demands.iter().filter(|(demand, _)| counts(**demand));
        let dropped = any(demands.map(|(demand, is_made)| unless(is_made, &new.demand(*demand))));
        unless(&dropped, &new.demand(Demand::Denial))
    }
}

/// Those that do not depend on which rules match. Whatever the parameters, a change may have any that come from them.
pub fn findings(scene: &mut Scene, side: Side) -> Findings {
    let Group { members, is_rest, .. } = scene.group;
    let is_stack = scene.op(Place::Call).is_some_and(stacks::inspects);
    let may_retag = scene.is_change != FALSE
        && (*is_rest || is_stack || members.iter().any(|member| recipes::may_change_tags(member.op)));
    let mints = scene.op(Place::Call).is_some_and(|op| op.id() != risks::ASSUME_ROLE);
    let mints = all([scene.has(Class::Credentials), mints.into()]);
    let reads_own_tags = may_retag && !scene.pair.own_tags.get(side).is_empty();
    let finding = |risk| {
        let mut flag = |is_possible, flag| if is_possible { scene.unknowns.flag(Place::Call, flag) } else { FALSE };
        let is_found = match risk {
            Risk::MintsCredentials => any([&mints, &flag(is_stack, Flag::Finding(risk))]),
            Risk::ChangesRuleTag => {
                any([flag(may_retag, Flag::Finding(risk)), flag(reads_own_tags, Flag::ChangesTagOf(side))])
            }
            Risk::UncheckedTarget | Risk::Uninspected | Risk::BreaksGuardRule => flag(is_stack, Flag::Finding(risk)),
            _ => flag(true, Flag::Finding(risk)),
        };
        (risk, all([&is_found, &scene.is_change]))
    };
    Risk::ALL.map(finding).into()
}

/// Each target of the call itself, with the classes that it may be judged in.
pub fn targets(scene: &mut Scene, count: u8) -> Vec<(Place, Class, Term)> {
    let subjects =
        (0..count).flat_map(|at| scene.classes.iter().map(move |it| (Place::Subject(at), *it.0, it.1.clone())));
    let mut targets = Vec::from_iter(subjects);
    let Group { members, is_rest, .. } = scene.group;
    let has_sources = |op| stacks::inspects(op) || recipes::may_have_sources(op);
    if scene.is_change != FALSE && (*is_rest || members.iter().any(|member| has_sources(member.op))) {
        let is_there = all([&scene.is_change, &scene.unknowns.flag(Place::Call, Flag::HasSource)]);
        for place in (0..count).map(Place::Source) {
            let is_data = scene.unknowns.incidental(place, "holds data");
            let is_secret = scene.has(Class::ReadSecret);
            let classes = [(Class::Read, not(&is_data)), (Class::ReadData, is_data), (Class::ReadSecret, is_secret)];
            targets.extend(classes.map(|(class, has)| (place, class, all([&is_there, &has]))));
        }
    }
    targets.retain(|(.., is_made)| *is_made != FALSE);
    targets
}

fn evaluations(scene: &mut Scene, side: Side, purpose: Purpose, findings: &Findings) -> Vec<Evaluation> {
    let group = scene.group;
    let is_coupled = |rule: &Arc<Rule>| rule.accept.contains(&Risk::UncheckedTarget) || sees_unchecked(&rule.condition);
    let count = if purpose == Purpose::Proof && group.all_rules().any(is_coupled) { MOST_TARGETS } else { 1 };
    let origin = Standpoint {
        side,
        call: Place::Call,
        class: Class::Read,
        target: Place::Call,
        view: View::Seen,
        findings: scene.number(findings),
        has_effects: scene.op(Place::Call).is_some_and(stacks::inspects),
        has_own_cost: false,
    };
    // A slice has the rules for the call's classes, and for a change's sources.
    let in_slice = |class| any([scene.has(class), all([&scene.is_change, &(class < Class::ReadSecret).into()])]);
    let sliced = Vec::from_iter(group.rules.get(side).iter().map(|(class, rules)| (in_slice(*class), rules.clone())));
    let mut evaluations = Vec::new();
    for (target, class, is_made) in targets(scene, count) {
        let at = Standpoint { class, target, ..origin.clone() };
        let believed = Standpoint { view: View::Believed(has_read_tag(scene, target, &sliced)), ..at.clone() };
        let rules = group.rules.get(side).get(&class).into_iter().flatten().filter(|rule| decides(rule));
        let truths = rules.map(|rule| (Arc::clone(rule), own_truth(scene, rule, &at, &believed))).collect();
        let is_source = matches!(target, Place::Source(_)).into();
        evaluations.push(Evaluation { target, class, is_implied: false, is_made, is_source, truths });
    }
    evaluations.extend(implied(scene, purpose, &origin));
    evaluations
}

fn own_truth(scene: &mut Scene, rule: &Rule, at: &Standpoint, believed: &Standpoint) -> Truth {
    let mut truth = scene.truth(rule, at);
    if !rule.inputs.iter().any(Input::is_about_target) {
        return truth;
    }
    if rule.restricts() {
        let applies = unless(&scene.truth(rule, believed).yes, &any([&truth.error, &truth.unread]));
        truth = truth.or_if(&applies, &Truth::YES);
    }
    truth.or_if(&scene.truth(rule, &Standpoint { view: View::Unread, ..at.clone() }).no, &Truth::NO)
}

fn implied(scene: &mut Scene, purpose: Purpose, origin: &Standpoint) -> Vec<Evaluation> {
    let (Some(via), Some(op)) = (scene.op(Place::Call), scene.op(Place::Implied)) else { return Vec::new() };
    let (group, side) = (scene.group, origin.side);
    let target = if purpose == Purpose::Proof { Place::Implied } else { Place::Subject(0) };
    // Only the parameters that its rules read are worked out, and those give an implied call its classes and its cost.
    let members = |side: Side| {
        let rules = group.implied.get(side).iter().filter(|rule| side == Side::Old || rule.restricts());
        rules.flat_map(|rule| &rule.inputs).filter_map(|it| it.param_path()?.first()).collect::<BTreeSet<_>>()
    };
    let (old, new) = (members(Side::Old), members(Side::New));
    let sure = group.implied.get(side).iter().filter(|rule| side == Side::Old || rule.restricts()).cloned().collect();
    let believed = View::Believed(has_read_tag(scene, target, &[(TRUE, sure)]));
    let is_doubted = scene.unknowns.incidental(Place::Implied, "doubted");
    let may_fail = !stacks::handlers(via).is_empty();
    let has_failed = if may_fail { scene.unknowns.unsaid(Place::Call, "listing failed") } else { FALSE };
    let is_source = scene.unknowns.incidental(Place::Implied, "on a source");
    let evaluation = |class| {
        let is_made = match op.model.classes.contains(class) {
            false if side == Side::Old || new.is_superset(&old) => {
                scene.unknowns.flag(Place::Implied, Flag::Class(class))
            }
            has => has.into(),
        };
        let at = Standpoint { call: Place::Implied, class, target, has_own_cost: old != new, ..origin.clone() };
        let truth = |rule: &Arc<Rule>| {
            let seen = scene.truth(rule, &at);
            let believed = scene.truth(rule, &Standpoint { view: believed.clone(), ..at.clone() });
            let truth = seen.or_if(&unless(&believed.yes, &seen.error), &Truth::YES);
            let doubt = Truth::unknown(any([&truth.failed, &has_failed]), truth.unread.clone());
            let truth = truth.or_if(&unless(&is_doubted, &truth.no), &doubt);
            (Arc::clone(rule), Truth { failed: unless(&truth.failed, &truth.unread), unread: FALSE, ..truth })
        };
        let rules = group.implied.get(side).iter().filter(|rule| decides(rule) && rule.selects(op, class));
        let truths = rules.map(truth).collect();
        Evaluation { target, class, is_implied: true, is_made, is_source: is_source.clone(), truths }
    };
    op.possible_classes().iter().map(evaluation).collect()
}

/// Whether the target has a tag that is read by one of the lists of rules that count.
fn has_read_tag(scene: &mut Scene, target: Place, lists: &[(Term, Vec<Arc<Rule>>)]) -> Term {
    fn keys<'a>(rules: impl Iterator<Item = &'a Arc<Rule>>) -> BTreeSet<&'a Option<String>> {
        let key = |input: &'a Input| if let Input::Tag(key) = input { Some(key) } else { None };
        rules.flat_map(|rule| &rule.inputs).filter_map(key).collect()
    }
    let group = scene.group;
    any(lists.iter().map(|(counts, rules)| {
        let read = keys(rules.iter());
        let read = if read.contains(&None) { keys(group.all_rules()) } else { read };
        let has = any(read.into_iter().map(|key| match key {
            Some(key) => scene.has_tag(target, key),
            None => scene.unknowns.incidental(target, "other tags"),
        }));
        all([counts, &has])
    }))
}

pub fn decides(rule: &Rule) -> bool {
    !rule.shadow && !matches!(rule.kind, RuleKind::Remember(_))
}

/// Whether the finding `unchecked-target`, which the rules themselves bring about, can change its answer.
fn sees_unchecked(condition: &Condition) -> bool {
    match condition {
        Condition::All(parts) | Condition::Any(parts) => parts.iter().any(sees_unchecked),
        Condition::If(parts) => parts.iter().any(sees_unchecked),
        Condition::Not(part) => sees_unchecked(part),
        Condition::Test(test) => {
            let is_other = |tree: &Expr| inputs::text(tree).is_some_and(|name| name != Risk::UncheckedTarget.name());
            let are_others = |tree: &Expr| matches!(tree, Expr::Set(items) if items.iter().all(|it| is_other(it)));
            let seeks_others = match &test.tree {
                Expr::BinaryOp {
                    op: BinaryOp::Contains | BinaryOp::ContainsAny | BinaryOp::ContainsAll,
                    left,
                    right,
                } if inputs::chain(left).is_some() => is_other(right) || are_others(right),
                Expr::BinaryOp { op: BinaryOp::ContainsAny, left, right } => {
                    inputs::chain(right).is_some() && are_others(left)
                }
                _ => false,
            };
            test.inputs.contains(&Input::Findings) && !seeks_others
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Doubter {
    Any,
    /// A forbid or a hold.
    Restricting,
}

/// Each list is of the ways in which its name can come true.
#[derive(Default)]
struct Tally {
    denied: Vec<Term>,
    /// With the holds and `@otherwise` holds that match, and whether each knows its target well enough to name it.
    holds: Vec<(Arc<Rule>, Term, Term)>,
    suspected: Vec<Term>,
    doubtful: Vec<Term>,
    /// Whether the rule restricts, whether a lookup failed rather than could not be made, and when.
    gaps: Vec<(bool, bool, Term)>,
    unchecked: Vec<Term>,
    awaits_facts: Vec<Term>,
    held: BTreeMap<Class, Vec<Term>>,
    refused: BTreeMap<Risk, Vec<Term>>,
    screened: Vec<Term>,
    /// A class of the call has no permit that matches whatever the call is.
    varies: Vec<Term>,
}

impl Tally {
    fn of(evaluations: &[Evaluation]) -> Self {
        let mut tally = Self::default();
        for evaluation in evaluations {
            let counted = evaluation.truths.iter().filter(|(rule, _)| rule.after.is_none());
            let truths =
                Vec::from_iter(counted.map(|(rule, truth)| (rule, Truth::NO.or_if(&evaluation.is_made, truth))));
            if evaluation.is_implied {
                truths.iter().for_each(|(rule, truth)| tally.tighten(rule, truth));
            } else {
                tally.add(evaluation, &truths);
            }
        }
        tally
    }

    fn tighten(&mut self, rule: &Arc<Rule>, truth: &Truth) {
        let mut truth = truth.clone();
        if rule.kind == RuleKind::Otherwise {
            truth = Truth::NO.or_if(&all([any(self.held.values().flatten()), any(&self.varies)]), &truth);
        }
        self.suspected.extend((rule.kind == RuleKind::Forbid).then(|| truth.unknown.clone()));
        self.gaps.push((rule.restricts(), true, truth.failed.clone()));
        self.restrict(rule, &truth);
    }

    fn restrict(&mut self, rule: &Arc<Rule>, truth: &Truth) {
        if rule.kind == RuleKind::Forbid {
            self.denied.push(any([&truth.yes, &truth.error]));
            self.unchecked.push(truth.unknown.clone());
            self.awaits_facts.push(truth.failed.clone());
        } else {
            self.holds.push((Arc::clone(rule), truth.may_match(), implies(&truth.unknown, &truth.failed)));
        }
    }

    fn add(&mut self, evaluation: &Evaluation, truths: &[(&Arc<Rule>, Truth)]) {
        let sure = |kind, counts: &dyn Fn(&Rule) -> bool| {
            any(truths.iter().filter(|(rule, _)| rule.kind == kind && counts(rule)).map(|(_, truth)| &truth.yes))
        };
        let permitted = sure(RuleKind::Permit, &|_| true);
        let mut allowed = vec![permitted.clone()];
        for (rule, truth) in truths {
            let mut truth = truth.clone();
            if !rule.restricts() {
                truth = truth.or_if(&any([&permitted, &truth.error]), &Truth::NO);
                self.doubtful.push(truth.unknown.clone());
            }
            if rule.kind != RuleKind::Permit {
                self.restrict(rule, &truth);
            }
            allowed.extend((rule.kind != RuleKind::Forbid).then(|| truth.may_match()));
            self.gaps.push((rule.restricts(), false, unless(&truth.unknown, &truth.failed)));
            self.gaps.push((rule.restricts(), true, truth.failed));
        }
        let Evaluation { is_made, class, .. } = evaluation;
        self.denied.push(unless(is_made, &any(allowed)));
        self.held.entry(*class).or_default().push(unless(is_made, &permitted));
        if evaluation.is_source == TRUE {
            return;
        }
        for risk in Risk::ALL.into_iter().filter(|risk| *risk != Risk::MintsCredentials || *class == Class::Credentials)
        {
            let by = |kind| sure(kind, &|rule| rule.accept.contains(&risk));
            let accepted =
                any([by(RuleKind::Permit), unless(&by(RuleKind::Otherwise), &permitted), by(RuleKind::Hold)]);
            self.refused.entry(risk).or_default().push(unless(is_made, &accepted));
        }
        self.screened.push(unless(is_made, &sure(RuleKind::Permit, &|rule| rule.unscreen)));
        let is_constant = |rule: &Rule| rule.inputs.iter().all(|input| matches!(input, Input::Action(_)));
        self.varies.push(unless(is_made, &sure(RuleKind::Permit, &is_constant)));
    }

    fn gap(&self, by: Doubter, failed: bool) -> Term {
        any(self.gaps.iter().filter(|it| (it.0 || by == Doubter::Any) && it.1 == failed).map(|it| &it.2))
    }

    /// `counted` are those of the findings that keep a grant from releasing the call.
    fn demands(&self, scene: &mut Scene, side: Side, found: &Findings, counted: &Findings) -> BTreeMap<Demand, Term> {
        let refused: BTreeMap<_, _> = self.refused.iter().map(|(risk, ways)| (*risk, any(ways))).collect();
        let of = |findings: &Findings, risk| findings.get(&risk).cloned().unwrap_or(FALSE);
        let open = |findings: &Findings, risk| all([of(findings, risk), of(&refused, risk)]);
        let holds = |counts: &dyn Fn(&Rule) -> bool| any(self.holds.iter().filter(|it| counts(&it.0)).map(|it| &it.1));
        let typed = any(self.holds.iter().filter(|it| it.0.confirm).map(|(_, holds, names)| all([holds, names])));
        let doubt = any([self.gap(Doubter::Any, true), any(&self.doubtful)]);

        let passes_role = open(counted, Risk::PassesRole);
        let others = Risk::ALL.into_iter().filter(|risk| *risk != Risk::PassesRole).map(|risk| open(counted, risk));
        let no_grant = any([
            holds(&|rule| rule.kind == RuleKind::Hold || rule.approvers > 1),
            typed.clone(),
            any(&self.suspected),
            if side == Side::Old { self.gap(Doubter::Restricting, true) } else { doubt.clone() },
            any(others),
            unless(&passes_role, &scene.unknowns.unsaid(Place::Call, "own role")),
        ]);
        let risky = any(Risk::ALL.map(|risk| open(found, risk)));
        let person = any([holds(&|_| true), any(&self.suspected), doubt, risky, scene.reads_back.clone()]);

        let approvers: BTreeSet<_> = scene.pair.rules(Side::Old).iter().map(|rule| rule.approvers).collect();
        let term = |demand| match demand {
            Demand::Denial => any([any(&self.denied), open(found, Risk::MintsCredentials)]),
            Demand::Person => person.clone(),
            Demand::Screening => any(&self.screened),
            Demand::Approvers(count) => holds(&|rule| rule.approvers >= count),
            Demand::TypedName => typed.clone(),
            Demand::NoGrant => no_grant.clone(),
            Demand::GrantFor(class) => {
                let held = unless(&any(self.held.get(&class).into_iter().flatten()), &scene.reads_back);
                any([&no_grant, &held, &all([&passes_role, &scene.has(class)])])
            }
            Demand::OwnGrant => any([&no_grant, &passes_role]),
            Demand::Unaccepted(risk) if side == Side::Old => open(counted, risk),
            Demand::Unaccepted(risk) => implies(&of(found, risk), &of(&refused, risk)),
            Demand::Wait => any(&self.awaits_facts),
            Demand::NoEmergency => any(&self.unchecked),
        };
        Demand::all(approvers).map(|demand| (demand, term(demand))).collect()
    }
}
