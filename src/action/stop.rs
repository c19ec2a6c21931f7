//! Halting one agent, or all.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Action, Code, Event, Note, State, grant, ledger};
use crate::store::{StoreError, Table, Tx, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stops {
    pub all: bool,
    pub agents: BTreeSet<String>,
}

pub const REASON: &str = "a person has stopped this agent";

const STOPS: Table<Stops> = Table::new("stops");

impl Stops {
    pub fn read(view: &View<'_>) -> Result<Self, StoreError> {
        Ok(view.get(&STOPS, "")?.unwrap_or_default())
    }

    pub fn covers(&self, agent: &str) -> bool {
        self.all || self.agents.contains(agent)
    }

    pub fn add(&mut self, agent: Option<&str>) {
        self.all |= agent.is_none();
        self.agents.extend(agent.map(str::to_owned));
    }
}

/// Stops `agent`, or everyone, and voids their holds, unused approvals and grants. Returns how many actions ended.
pub fn stop(tx: &mut Tx<'_>, agent: Option<&str>, operator: &str) -> Result<usize, StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    stops.add(agent);
    tx.put(&STOPS, "", &stops)?;
    tx.log(&Event::new("stop", json!({ "agent": agent })).by(operator))?;
    grant::revoke(tx, operator, |grant| stops.covers(&grant.agent))?;
    tx.forget_all(&ledger::OPENINGS, &agent.map(|agent| format!("{agent}/")).unwrap_or_default())?;
    let mut pending = ledger::live(&tx.view())?;
    pending.retain(|action| action.state.is_pending() && stops.covers(&action.case.agent));
    pending.iter_mut().try_for_each(|action| void(tx, action, Note::because(REASON).by(operator)))?;
    Ok(pending.len())
}

/// Lifts one agent's own stop, or every stop. Returns those that remain.
pub fn resume(tx: &mut Tx<'_>, agent: Option<&str>, operator: &str) -> Result<Stops, StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    match agent {
        Some(agent) => drop(stops.agents.remove(agent)),
        None => stops = Stops::default(),
    }
    tx.put(&STOPS, "", &stops)?;
    tx.log(&Event::new("resume", json!({ "agent": agent })).by(operator))?;
    Ok(stops)
}

pub(super) fn applies(view: &View<'_>, agent: &str) -> Result<bool, StoreError> {
    Ok(Stops::read(view)?.covers(agent))
}

pub(super) fn void(tx: &mut Tx<'_>, action: &mut Action, note: Note) -> Result<(), StoreError> {
    ledger::end(tx, action, State::Blocked, &note, &action.notice(Code::Stopped, REASON))
}
