//! Standing permission, given by a person, for a counted number of like calls.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ledger::unless_bad;
use super::review::Declined;
use super::{ActionId, Case, Event, Party};
use crate::cost;
use crate::facts::{Estimate, Facts, money};
use crate::rules::{self, Question, RuleSet, Verdict};
use crate::store::{Lapsing, StoreError, Tx, View};
use crate::wire::Call;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Given {
    pub id: ActionId,
    pub agent: String,
    /// Only to show and to find it: its permit is what keeps it to the account.
    #[serde(default)]
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub title: String,
    /// The Cedar permit that calls are matched against.
    pub permit: String,
    pub remaining: u64,
    /// The estimates of what it has released, in US cents a month.
    #[serde(default)]
    pub spent_cents: u64,
    pub expires: Timestamp,
    /// The action on whose card it was given.
    pub from: ActionId,
    pub given_by: String,
}

/// What it takes to ask the rules about a costly call again, as if it cost all that a grant has released.
pub struct CostCap {
    rules: Arc<RuleSet>,
    call: Arc<Call>,
}

/// Whether one of the grants that match a call can release it.
pub(super) enum Usable {
    Yes(ActionId),
    No,
    /// Not with what it has released already. These rules would stop one call of that total.
    OverCap {
        rules: Vec<String>,
        reason: String,
    },
}

/// By `agent/id`.
const GRANTS: Lapsing<Given> = Lapsing::new("grants");
/// For a grant over the agent's own things, where the rules have no cap. It is that of the default rules.
const OWN_CAP_CENTS: u64 = 5000;

impl Given {
    pub fn party(&self) -> Party<'_> {
        Party { agent: &self.agent, account: &self.account, account_name: &self.account_name }
    }
}

/// The operator who gave a grant that is still there.
pub(super) fn giver(view: &View<'_>, agent: &str, id: ActionId) -> Result<Option<String>, StoreError> {
    Ok(unless_bad(view.recall(&GRANTS, &format!("{agent}/{id}")))?.map(|grant| grant.given_by))
}

/// A card gives each of its offers once at a time, so a request that is repeated does not double the calls allowed.
pub fn give(tx: &mut Tx<'_>, grant: Given) -> Result<Result<Given, Declined>, StoreError> {
    let is_twin = |other: &&Given| other.from == grant.from && other.permit == grant.permit && other.remaining > 0;
    if let Some(twin) = unexpired(&tx.view(), Some(&grant.agent))?.iter().find(is_twin) {
        let why =
            format!("this card has given that grant already, as {}. Revoke it to give it on other terms", twin.id);
        return Ok(Err(Declined::Invalid(why)));
    }
    tx.log(&Event::new("grant-given", json!({ "granted": grant })).by(&grant.given_by))?;
    save(tx, grant.clone()).map(|()| Ok(grant))
}

/// Of one agent, or of all.
pub fn unexpired(view: &View<'_>, agent: Option<&str>) -> Result<Vec<Given>, StoreError> {
    let stored = view.recall_all(&GRANTS, &agent.map(|agent| format!("{agent}/")).unwrap_or_default())?;
    Ok(stored.into_iter().map(|given| Given { permit: rules::confined(&given.permit).into(), ..given }).collect())
}

/// Revokes the grants that `which` picks, and says how many those were.
pub fn revoke(tx: &mut Tx<'_>, operator: &str, which: impl Fn(&Given) -> bool) -> Result<usize, StoreError> {
    let revoked: Vec<Given> = unexpired(&tx.view(), None)?.into_iter().filter(which).collect();
    for grant in &revoked {
        tx.forget(&GRANTS, &key(&grant.agent, grant.id))?;
        tx.log(&Event::new("grant-revoked", json!({ "grant": grant.id, "agent": grant.agent })).by(operator))?;
    }
    Ok(revoked.len())
}

pub(super) fn first_usable(
    view: &View<'_>,
    case: &Case,
    ids: &[ActionId],
    cap: Option<&CostCap>,
) -> Result<Usable, StoreError> {
    let mut usable = Usable::No;
    for id in ids {
        let grant = unless_bad(view.recall(&GRANTS, &key(&case.agent, *id)))?;
        let Some(grant) = grant.filter(|grant| grant.remaining > 0) else { continue };
        let total = grant.spent_cents.saturating_add(cents(case));
        if cap.is_some_and(|cap| cap.is_over_own_cap(case, &grant, total)) {
            let cap = money(OWN_CAP_CENTS);
            let reason = format!("Grant {id} creates things for up to {cap} a month in all, and this call may go over");
            usable = Usable::OverCap { rules: Vec::new(), reason };
            continue;
        }
        let Some(rules) = cap.and_then(|cap| cap.rules_against(case, total)) else { return Ok(Usable::Yes(*id)) };
        let reason =
            format!("With this call, grant {id} would have released {} a month, which is over the cap", money(total));
        usable = Usable::OverCap { rules, reason };
    }
    Ok(usable)
}

/// Takes the call and its cost from a grant.
pub(super) fn charge(tx: &mut Tx<'_>, case: &Case, id: ActionId) -> Result<(), StoreError> {
    update(tx, case, id, |grant| {
        grant.remaining = grant.remaining.saturating_sub(1);
        grant.spent_cents = grant.spent_cents.saturating_add(cents(case));
    })
}

/// Gives both back, for a call that had no effect.
pub(super) fn refund(tx: &mut Tx<'_>, case: &Case, id: ActionId) -> Result<(), StoreError> {
    update(tx, case, id, |grant| {
        grant.remaining = grant.remaining.saturating_add(1);
        grant.spent_cents = grant.spent_cents.saturating_sub(cents(case));
    })
}

/// A call that AWS refused, perhaps midway, still counts as one, and costs nothing.
pub(super) fn refund_cost(tx: &mut Tx<'_>, case: &Case, id: ActionId) -> Result<(), StoreError> {
    match cents(case) {
        0 => Ok(()),
        cents => update(tx, case, id, |grant| grant.spent_cents = grant.spent_cents.saturating_sub(cents)),
    }
}

impl CostCap {
    /// `None` for a call that would cost a grant nothing.
    pub fn of(case: &Case, rules: &Arc<RuleSet>, call: &Arc<Call>) -> Option<Box<Self>> {
        (case.decision.grantable && (cents(case) > 0 || is_unpriced(case, call)))
            .then(|| Box::new(Self { rules: rules.clone(), call: call.clone() }))
    }

    fn is_over_own_cap(&self, case: &Case, grant: &Given, total: u64) -> bool {
        let is_confined = || rules::is_confined(&rules::confined(&grant.permit));
        (total > OWN_CAP_CENTS || is_unpriced(case, &self.call)) && !self.rules.has_cost_cap() && is_confined()
    }

    /// The cap is whatever the rules say of `context.cost`, so a grant may add up to what it could release at once.
    fn rules_against(&self, case: &Case, total: u64) -> Option<Vec<String>> {
        (cents(case) > 0).then_some(())?;
        let cost = Some(Estimate { lines: vec![(String::new(), total)], ..Estimate::default() });
        let facts = Facts { cost, ..case.facts.clone()? };
        let decision = self.rules.decide(&Question { facts: Some(&facts), ..case.question(&self.call) });
        (decision.verdict != Verdict::Permit && !decision.grantable).then(|| decision.rules.clone())
    }
}

/// A call that a rule permits uses a grant only to see secrets, so its cost is not the grant's.
fn cents(case: &Case) -> u64 {
    let estimate = case.facts.as_ref().and_then(|facts| facts.cost.as_ref());
    estimate.filter(|_| case.decision.verdict != Verdict::Permit).map_or(0, Estimate::added_cents)
}

/// A costly call that has no estimate yet gets one for its card.
fn is_unpriced(case: &Case, call: &Call) -> bool {
    let estimate = case.facts.as_ref().and_then(|facts| facts.cost.as_ref());
    estimate.map_or_else(|| cost::is_costly(call), |estimate| !estimate.gaps.is_empty())
}

fn update(tx: &mut Tx<'_>, case: &Case, id: ActionId, change: impl FnOnce(&mut Given)) -> Result<(), StoreError> {
    let Some(mut grant) = unless_bad(tx.view().recall(&GRANTS, &key(&case.agent, id)))? else { return Ok(()) };
    change(&mut grant);
    save(tx, grant)
}

fn save(tx: &mut Tx<'_>, grant: Given) -> Result<(), StoreError> {
    let lifetime = grant.expires.duration_since(tx.now());
    tx.keep(&GRANTS, &key(&grant.agent, grant.id), grant, lifetime)
}

fn key(agent: &str, id: ActionId) -> String {
    format!("{agent}/{id}")
}
