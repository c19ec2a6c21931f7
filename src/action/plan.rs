//! An approved plan as the authority for its steps. It is an action that stays `AUTHORIZED` until it ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::aws_backup::BackupRef;
use super::ledger::plans::{APPROVED, LEARNT, PROGRESS, READ_BACK, key};
pub use super::ledger::plans::{Approved, Progress, READ_BACK_DAYS, undone};
use super::ledger::{self, Detail, unless_bad};
use super::{Action, ActionId, Case, Note, OPERATOR, PlanUse, Settings};
use crate::catalog::{Class, Classes};
use crate::clock::later;
use crate::facts::{Extent, money};
use crate::findings::Finding;
use crate::rules::{Decision, Verdict};
use crate::store::{StoreError, Tx, View};
use crate::vault::Sealed;

/// What a plan's card showed of one step, and so what its approval met.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Demands {
    classes: Classes,
    rules: BTreeSet<String>,
    findings: BTreeSet<String>,
    unchecked: BTreeSet<String>,
    approvers: u8,
    confirm: bool,
    /// `None` where the card said that its cost is not known.
    cents: Option<u64>,
}

/// How an earlier approval would release a call.
#[derive(Clone)]
pub enum Claim {
    /// As one of these planned calls, the likeliest first.
    Step { plan: ActionId, calls: Vec<Candidate> },
    /// It does not, since its values differ. If a person approves it, it takes the place of one of these.
    Nearly { plan: ActionId, calls: Vec<Candidate> },
    /// It reads what the plan made.
    ReadBack(ActionId),
    /// It takes a backup that an approver has asked for.
    Backup(BackupRef),
}

#[derive(Clone)]
pub struct Candidate {
    pub at: usize,
    pub times: u32,
    pub address: String,
    pub sha256: Option<String>,
    /// How far its card said that it can be undone.
    pub extent: Extent,
    pub demands: Arc<Demands>,
}

/// Whether a claim releases its call.
pub(super) enum Usable<'a> {
    Yes(PlanUse, Option<&'a Candidate>),
    /// With the reason, unless the plan has ended.
    No(Option<String>),
}

/// However busy it is kept.
const LONGEST_LIFE: SignedDuration = SignedDuration::from_hours(12);

impl Demands {
    pub fn new() -> Self {
        Self { cents: Some(0), ..Self::default() }
    }

    /// Adds one of the step's calls, as it was judged for the card.
    pub fn add(&mut self, Case { classes, decision, facts, .. }: &Case) {
        self.classes = classes.iter().fold(self.classes, Classes::with);
        self.rules.extend(decision.rules.iter().cloned());
        self.findings.extend(decision.findings.iter().map(|finding| finding.name.clone()));
        self.unchecked.extend(decision.unchecked.iter().cloned());
        self.approvers = self.approvers.max(decision.approvers);
        self.confirm |= decision.confirm.is_some();
        if let Some(cost) = facts.as_ref().and_then(|facts| facts.cost.as_ref()) {
            self.cents = self.cents.filter(|_| cost.gaps.is_empty()).map(|cents| cents.saturating_add(cost.cents()));
        }
    }

    /// What the call asks for that the step's card did not show. `plan` is the decision on the whole plan.
    fn beyond(&self, case: &Case, plan: impl FnOnce() -> Option<Arc<Decision>>) -> Option<String> {
        let Case { decision, .. } = case;
        let cost = case.facts.as_ref().and_then(|facts| facts.cost.as_ref());
        if let Some(class) =
            case.classes.iter().find(|class| !(self.classes.contains(*class) || *class == Class::Write))
        {
            return Some(format!("it is now of the class `{}`", class.name()));
        }
        if let Some(found) = decision.findings.iter().find(|it| !(it.accepted || self.findings.contains(&it.name))) {
            return Some(format!("it has the finding `{}`", found.name));
        }
        match cost.zip(self.cents) {
            Some((cost, _)) if !cost.gaps.is_empty() => return Some("its cost is not known".into()),
            Some((cost, cents)) if cost.cents() > cents => {
                return Some(format!("it costs {} a month", money(cost.cents())));
            }
            _ => {}
        }
        if decision.grantable {
            return None;
        }
        // The plan's card counts all its steps against each budget.
        let is_budget = |rule: &String| decision.budgets.iter().any(|budget| budget.rule == *rule);
        let plan = decision.rules.iter().any(is_budget).then(plan).flatten();
        let over_budget =
            plan.as_ref().filter(|plan| decision.rules.iter().any(|it| is_budget(it) && plan.rules.contains(it)));
        let is_met = |rule: &String| {
            self.rules.contains(rule) || is_budget(rule) && over_budget.is_some_and(|it| it.rules.contains(rule))
        };
        if let Some(rule) = decision.rules.iter().find(|rule| !is_met(rule)) {
            return Some(format!("the rule `{rule}` now holds it"));
        }
        let is_all_met = decision.unchecked.iter().all(|rule| self.unchecked.contains(rule))
            && decision.approvers <= over_budget.map_or(self.approvers, |plan| plan.approvers)
            && (decision.confirm.is_none() || self.confirm || over_budget.is_some_and(|plan| plan.confirm.is_some()));
        (!is_all_met).then(|| "it asks more of its approver".to_owned())
    }
}

/// Oldest first.
pub fn approved(view: &View<'_>, agent: &str) -> Result<Vec<Approved>, StoreError> {
    view.recall_all(&APPROVED, &format!("{agent}/"))
}

/// A plan whose progress cannot be read releases nothing.
pub fn progress(view: &View<'_>, plan: ActionId) -> Result<Progress, StoreError> {
    Ok(unless_bad(view.get(&PROGRESS, plan.as_str()))?.unwrap_or_default())
}

pub fn learnt(view: &View<'_>, plan: ActionId, at: usize) -> Result<Option<Sealed>, StoreError> {
    unless_bad(view.get(&LEARNT, &format!("{plan}/{at}")))
}

pub fn keep_learnt(tx: &mut Tx<'_>, plan: ActionId, at: usize, learnt: &Sealed) -> Result<(), StoreError> {
    // The plan may have ended while the call was out.
    match tx.view().keys(&PROGRESS, plan.as_str(), &format!("{plan}0"), 1)?.is_empty() {
        true => Ok(()),
        false => tx.put(&LEARNT, &format!("{plan}/{at}"), learnt),
    }
}

impl Progress {
    /// How many more times the call at `at` may be released.
    pub fn left(&self, at: usize, times: u32) -> u32 {
        self.released.get(at).map_or(0, |released| times.saturating_sub(*released))
    }
}

pub(super) fn usable<'a>(view: &View<'_>, case: &Case, claim: &'a Claim) -> Result<Usable<'a>, StoreError> {
    let (plan, calls) = match claim {
        Claim::Step { plan, calls } => (*plan, calls),
        Claim::Nearly { .. } | Claim::Backup(_) => return Ok(Usable::No(None)),
        Claim::ReadBack(plan) => {
            let is_open = unless_bad(view.recall(&READ_BACK, &key(&case.agent, *plan)))?.is_some();
            let used = PlanUse { plan: *plan, call: None, is_given_back: false };
            return Ok(if is_open && case.decision.grantable { Usable::Yes(used, None) } else { Usable::No(None) });
        }
    };
    let Some(unused) = unused(view, &case.agent, plan, calls)? else { return Ok(Usable::No(None)) };
    let mut why = None;
    for call in unused {
        let whole = || Some(ledger::find(view, plan).ok()??.case.decision.clone());
        let reversal = case.facts.as_ref().and_then(|facts| facts.reversal.as_ref());
        let lesser = || reversal.filter(|now| now.extent < call.extent).map(|now| format!("it now {now}"));
        let Some(more) =
            call.demands.beyond(case, whole).or_else(lesser).filter(|_| case.decision.verdict != Verdict::Permit)
        else {
            return Ok(Usable::Yes(PlanUse { plan, call: Some(call.at), is_given_back: false }, Some(call)));
        };
        why.get_or_insert(format!("its step is {}, but {more}, which its card did not show", call.address));
    }
    let used = || calls.first().map(|call| format!("its step, {}, has been used", call.address));
    Ok(Usable::No(why.or_else(used).map(|why| not_in(plan, &why))))
}

/// The planned call that a held call stands for if a person approves it, so that later steps may use what it makes.
pub(super) fn place<'a>(
    view: &View<'_>,
    case: &mut Arc<Case>,
    claim: &'a Claim,
) -> Result<Option<(PlanUse, &'a Candidate)>, StoreError> {
    let (Claim::Step { plan, calls } | Claim::Nearly { plan, calls }) = claim else { return Ok(None) };
    let Some(&call) = unused(view, &case.agent, *plan, calls)?.unwrap_or_default().first() else { return Ok(None) };
    if matches!(claim, Claim::Nearly { .. }) {
        // As a finding, it is part of what is approved.
        let resource = resource_of(&call.address);
        let detail = format!("later steps of the plan {plan} will take what it makes for {resource}");
        let finding = Finding { name: "replaces-step".into(), detail, accepted: false };
        Arc::make_mut(&mut Arc::make_mut(case).decision).findings.push(finding);
    }
    Ok(Some((PlanUse { plan: *plan, call: Some(call.at), is_given_back: false }, call)))
}

/// Those of `calls` that may still be released. `None` if the plan is not in force.
fn unused<'a>(
    view: &View<'_>,
    agent: &str,
    plan: ActionId,
    calls: &'a [Candidate],
) -> Result<Option<Vec<&'a Candidate>>, StoreError> {
    if unless_bad(view.recall(&APPROVED, &key(agent, plan)))?.is_none() {
        return Ok(None);
    }
    let progress = progress(view, plan)?;
    Ok(Some(calls.iter().filter(|call| progress.left(call.at, call.times) > 0).collect()))
}

/// A step's address without its index. Later steps may use any instance of a resource.
pub fn resource_of(address: &str) -> &str {
    address.strip_suffix(']').and_then(|it| it.rsplit_once('[')).map_or(address, |(resource, _)| resource)
}

pub fn not_in(plan: ActionId, why: &str) -> String {
    format!("It is not in the plan {plan}: {why}.")
}

/// Uses the step up.
pub(super) fn charge(tx: &mut Tx<'_>, settings: &Settings, agent: &str, used: PlanUse) -> Result<(), StoreError> {
    update(tx, used, |released, _| *released = released.saturating_add(1))?;
    used.call.map_or(Ok(()), |_| renew(tx, settings, agent, used.plan))
}

/// A plan that is being carried out does not expire meanwhile.
pub fn renew(tx: &mut Tx<'_>, settings: &Settings, agent: &str, id: ActionId) -> Result<(), StoreError> {
    let Some(Approved { since, expires, .. }) = tx.view().recall(&APPROVED, &key(agent, id))? else { return Ok(()) };
    let renewed = later(tx.now(), settings.hold_expiry).min(later(since, LONGEST_LIFE));
    if renewed.duration_since(expires) < settings.hold_expiry / 10 {
        return Ok(());
    }
    let Some(mut plan) = ledger::find(&tx.view(), id)? else { return Ok(()) };
    let note = Note { expires: Some(renewed), ..Note::because("it is being carried out") };
    ledger::advance(tx, &mut plan, &[], Detail::Brief, &note)
}

/// For a call that had no effect, or that may be repeated whatever it had.
pub(super) fn refund(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let used = used_by(action).filter(|used| !used.is_given_back);
    used.map_or(Ok(()), |used| update(tx, used, |released, _| *released = released.saturating_sub(1)))
}

/// For a call whose outcome is not known. If it does no harm twice, its retry is the same step.
pub(super) fn leave_for_retry(tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
    if action.harmless_to_repeat {
        refund(tx, action)?;
        action.flight.iter_mut().flat_map(|flight| &mut flight.plan).for_each(|used| used.is_given_back = true);
    }
    Ok(())
}

pub(super) fn note_done(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    used_by(action).map_or(Ok(()), |used| {
        update(tx, used, |released, done| {
            *done = done.saturating_add(1);
            *released = (*released).max(u32::from(used.is_given_back));
        })
    })
}

/// Ends the reading back of what an ended plan made. Says whether there was any such thing.
pub(super) fn withdraw(tx: &mut Tx<'_>, id: ActionId) -> Result<bool, StoreError> {
    let Some(open) = tx.view().recall_all(&READ_BACK, "")?.into_iter().find(|it| it.plan == id) else {
        return Ok(false);
    };
    tx.forget(&READ_BACK, &open.key).map(|()| true)
}

/// Ends the reading back of what plans made in the accounts that `is_meant` picks.
pub(super) fn withdraw_reading(tx: &mut Tx<'_>, is_meant: impl Fn(&str) -> bool) -> Result<(), StoreError> {
    let open = tx.view().recall_all(&READ_BACK, "")?;
    open.iter().filter(|it| is_meant(&it.account)).try_for_each(|it| tx.forget(&READ_BACK, &it.key))
}

/// Ends at once all that plans allow the agents whose keys start so. Their actions are voided afterwards.
pub(super) fn withdraw_all(tx: &mut Tx<'_>, prefix: &str) -> Result<(), StoreError> {
    let keys = tx.view().keys_of(&APPROVED, prefix)?;
    keys.iter().filter(|key| !key.starts_with(OPERATOR)).try_for_each(|key| tx.forget(&APPROVED, key))?;
    tx.forget_all(&READ_BACK, prefix)
}

fn used_by(action: &Action) -> Option<PlanUse> {
    action.flight.as_ref()?.plan
}

fn update(tx: &mut Tx<'_>, used: PlanUse, change: impl FnOnce(&mut u32, &mut u32)) -> Result<(), StoreError> {
    let Some(at) = used.call else { return Ok(()) };
    let mut progress = progress(&tx.view(), used.plan)?;
    let Some((released, done)) = progress.released.get_mut(at).zip(progress.done.get_mut(at)) else { return Ok(()) };
    change(released, done);
    tx.put(&PROGRESS, used.plan.as_str(), &progress)
}
