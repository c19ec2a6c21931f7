//! Standing permission, given by a person, for a counted number of like calls.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ledger::unless_bad;
use super::{ActionId, Event};
use crate::store::{Lapsing, StoreError, Tx, View};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Given {
    pub id: ActionId,
    pub agent: String,
    pub title: String,
    /// The Cedar permit that calls are matched against.
    pub permit: String,
    pub remaining: u64,
    pub expires: Timestamp,
    /// The action on whose card it was given.
    pub from: ActionId,
    pub given_by: String,
}

/// By `agent/id`.
const GRANTS: Lapsing<Given> = Lapsing::new("grants");

pub fn give(tx: &mut Tx<'_>, grant: &Given) -> Result<(), StoreError> {
    tx.log(&Event::new("grant-given", json!({ "granted": grant })).by(&grant.given_by))?;
    save(tx, grant.clone())
}

/// Of one agent, or of all.
pub fn unexpired(view: &View<'_>, agent: Option<&str>) -> Result<Vec<Given>, StoreError> {
    view.recall_all(&GRANTS, &agent.map(|agent| format!("{agent}/")).unwrap_or_default())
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

pub(super) fn first_usable(view: &View<'_>, agent: &str, ids: &[ActionId]) -> Result<Option<ActionId>, StoreError> {
    for id in ids {
        if unless_bad(view.recall(&GRANTS, &key(agent, *id)))?.is_some_and(|grant| grant.remaining > 0) {
            return Ok(Some(*id));
        }
    }
    Ok(None)
}

/// Takes a call from a grant, or gives one back.
pub(super) fn charge(tx: &mut Tx<'_>, agent: &str, id: ActionId, calls: i64) -> Result<(), StoreError> {
    let Some(grant) = unless_bad(tx.view().recall(&GRANTS, &key(agent, id)))? else { return Ok(()) };
    save(tx, Given { remaining: grant.remaining.saturating_add_signed(calls), ..grant })
}

fn save(tx: &mut Tx<'_>, grant: Given) -> Result<(), StoreError> {
    let lifetime = grant.expires.duration_since(tx.now());
    tx.keep(&GRANTS, &key(&grant.agent, grant.id), grant, lifetime)
}

fn key(agent: &str, id: ActionId) -> String {
    format!("{agent}/{id}")
}
