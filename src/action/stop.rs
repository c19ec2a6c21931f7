//! Halting one agent, or all.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::review::BATCH_BYTES;
use super::{Action, ActionId, Code, Event, Note, State, grant, ledger, plan};
use crate::store::{StoreError, Table, Tx, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stops {
    pub all: bool,
    pub agents: BTreeSet<String>,
}

/// What a `resume` lifts. Lifting the stop on all agents leaves each agent's own.
#[derive(Clone, Debug)]
pub enum Lift {
    Agent(String),
    StopOnAll,
    /// The stop on all agents if there is one, and otherwise each agent's own.
    Widest,
}

pub const REASON: &str = "a person has stopped this agent";

const BATCH: usize = 64;
const STOPS: Table<Stops> = Table::new("stops");

impl Stops {
    /// If they cannot be read, everyone is stopped until `resume`.
    pub fn read(view: &View<'_>) -> Result<Self, StoreError> {
        match view.get(&STOPS, "") {
            Err(StoreError::BadRow { .. }) => Ok(Self { all: true, ..Self::default() }),
            stored => Ok(stored?.unwrap_or_default()),
        }
    }

    /// An operator's undo goes on while every agent is stopped.
    pub fn covers(&self, agent: &str) -> bool {
        self.all && !agent.starts_with(super::OPERATOR) || self.agents.contains(agent)
    }

    /// A sentence on the agents that have a stop of their own, if any has.
    pub fn still_stopped(&self) -> Option<String> {
        let names = Vec::from_iter(self.agents.iter().map(String::as_str)).join(", ");
        (!names.is_empty()).then(|| format!("Stopped by name, and still stopped: {names}."))
    }

    fn voids(&self, action: &Action) -> bool {
        action.state.is_pending() && self.covers(&action.case.agent)
    }

    pub fn add(&mut self, agent: Option<&str>) {
        self.all |= agent.is_none();
        self.agents.extend(agent.map(str::to_owned));
    }
}

/// Stops `agent`, or everyone, and revokes their grants. Their holds and approvals are left for [`void_batch`].
pub fn stop(tx: &mut Tx<'_>, agent: Option<&str>, operator: &str) -> Result<(), StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    stops.add(agent);
    tx.put(&STOPS, "", &stops)?;
    tx.log(&Event::new("stop", json!({ "agent": agent })).by(operator))?;
    grant::revoke(tx, operator, |grant| stops.covers(&grant.agent))?;
    let prefix = agent.map(|agent| format!("{agent}/")).unwrap_or_default();
    plan::withdraw_all(tx, &prefix)?;
    tx.forget_all(&ledger::OPENINGS, &prefix)
}

/// The holds and unused approvals of stopped agents, in batches that are each a short transaction.
pub fn to_void(view: &View<'_>) -> Result<Vec<Vec<ActionId>>, StoreError> {
    let (stops, mut batches, mut bytes) = (Stops::read(view)?, Vec::<Vec<ActionId>>::new(), 0);
    if stops == Stops::default() {
        return Ok(batches);
    }
    for action in ledger::live(view) {
        let action = action?;
        if !stops.voids(&action) {
            continue;
        }
        bytes += action.stored_bytes();
        match batches.last_mut().filter(|batch| batch.len() < BATCH && bytes < BATCH_BYTES) {
            Some(batch) => batch.push(action.id),
            None => {
                bytes = action.stored_bytes();
                batches.push(vec![action.id]);
            }
        }
    }
    Ok(batches)
}

/// Returns how many actions ended.
pub fn void_batch(tx: &mut Tx<'_>, batch: &[ActionId], operator: Option<&str>) -> Result<usize, StoreError> {
    let (stops, mut actions) = (Stops::read(&tx.view())?, ledger::fetch_all(tx, batch)?);
    actions.retain(|action| stops.voids(action));
    let note = Note { operator: operator.map(str::to_owned), ..Note::because(REASON) };
    actions.iter_mut().try_for_each(|action| void(tx, action, note.clone())).map(|()| actions.len())
}

/// Returns the stops that remain.
pub fn resume(tx: &mut Tx<'_>, lift: &Lift, operator: &str) -> Result<Stops, StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    let mut agent = None;
    match lift {
        Lift::Agent(name) => drop(stops.agents.remove(*agent.insert(name))),
        Lift::Widest if !stops.all => stops.agents.clear(),
        Lift::Widest | Lift::StopOnAll => stops.all = false,
    }
    tx.put(&STOPS, "", &stops)?;
    tx.log(&Event::new("resume", json!({ "agent": agent, "remaining": stops })).by(operator))?;
    Ok(stops)
}

pub(super) fn applies(view: &View<'_>, agent: &str) -> Result<bool, StoreError> {
    Ok(Stops::read(view)?.covers(agent))
}

pub(super) fn void(tx: &mut Tx<'_>, action: &mut Action, note: Note) -> Result<(), StoreError> {
    ledger::end(tx, action, State::Blocked, &note, &action.notice(Code::Stopped, REASON))
}
