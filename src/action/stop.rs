//! Halting one agent, one account, or all.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::review::BATCH_BYTES;
use super::{Action, ActionId, Case, Code, Event, Note, Party, State, grant, ledger, plan, undo};
use crate::store::{StopScope, StoreError, Table, Tx, View};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stops {
    pub all: bool,
    pub agents: BTreeSet<String>,
    /// By name, with the id if that was known. The id also stops other names for it, and roles that lead into it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub accounts: BTreeMap<String, String>,
}

/// What a `resume` lifts. Lifting the stop on all agents leaves each agent's and account's own.
#[derive(Clone, Debug)]
pub enum Lift {
    Agent(String),
    Account(String),
    StopOnAll,
    /// The stop on all agents if there is one, and otherwise each agent's and account's own.
    Widest,
}

const OF_AGENT: &str = "a person has stopped this agent";
const OF_ACCOUNT: &str = "a person has stopped all work in this account";
const OF_UNDO: &str = "a person has stopped it while it ran";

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

    /// Why the party may do nothing, if it may not. An operator can start an undo while every agent is stopped.
    pub fn reason(&self, party: Party<'_>) -> Option<&'static str> {
        let is_agent = !party.agent.starts_with(super::OPERATOR);
        if self.all && is_agent || self.agents.contains(party.agent) {
            return Some(OF_AGENT);
        }
        (is_agent && self.has_account(party)).then_some(OF_ACCOUNT)
    }

    pub fn has_account(&self, Party { account, account_name, .. }: Party<'_>) -> bool {
        self.accounts.iter().any(|(name, id)| name == account_name || !id.is_empty() && id == account)
    }

    /// A sentence on the agents and accounts that have a stop of their own, if any has.
    pub fn still_stopped(&self) -> Option<String> {
        let accounts = self.accounts.keys().map(|name| format!("the account {name}"));
        let names = Vec::from_iter(self.agents.iter().cloned().chain(accounts)).join(", ");
        (!names.is_empty()).then(|| format!("Stopped by name, and still stopped: {names}."))
    }

    fn voids(&self, action: &Action) -> Option<&'static str> {
        self.reason(action.case.party()).filter(|_| action.state.is_pending())
    }

    pub fn add(&mut self, scope: &StopScope) {
        match scope.clone() {
            StopScope::Everyone => self.all = true,
            StopScope::Agent(agent) => drop(self.agents.insert(agent)),
            StopScope::Account { name, id } => drop(self.accounts.insert(name, id)),
        }
    }
}

/// Also revokes the grants in its scope, and halts the undos. Holds and approvals are left for [`void_batch`].
pub fn stop(tx: &mut Tx<'_>, scope: &StopScope, operator: &str) -> Result<(), StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    stops.add(scope);
    tx.put(&STOPS, "", &stops)?;
    let (details, prefix) = match scope {
        StopScope::Everyone => (json!({ "agent": null }), Some(String::new())),
        StopScope::Agent(agent) => (json!({ "agent": agent }), Some(format!("{agent}/"))),
        StopScope::Account { name, id } => (json!({ "account": id, "account_name": name }), None),
    };
    tx.log(&Event::new("stop", details).by(operator))?;
    halt_undos(tx, scope, operator)?;
    let Some(prefix) = prefix else { return withdraw_in_accounts(tx, &stops, operator) };
    grant::revoke(tx, operator, |grant| stops.reason(grant.party()).is_some())?;
    plan::withdraw_all(tx, &prefix)?;
    tx.forget_all(&ledger::OPENINGS, &prefix)
}

/// Those that are running now, in its account or for its agent's changes. One that is approved later runs.
fn halt_undos(tx: &mut Tx<'_>, scope: &StopScope, operator: &str) -> Result<(), StoreError> {
    let mut this = Stops::default();
    this.add(scope);
    for mut action in ledger::fetch_all(tx, &undo::approved(&tx.view())?)? {
        let is_stopped = |agent: &String| this.reason(Party { agent, ..action.case.party() }).is_some();
        if undo::agents(&action.case).is_none_or(|agents| agents.iter().any(is_stopped)) {
            void(tx, &mut action, OF_UNDO, Some(operator))?;
        }
    }
    Ok(())
}

/// What does not say which account it is for may be for a stopped one.
fn withdraw_in_accounts(tx: &mut Tx<'_>, stops: &Stops, operator: &str) -> Result<(), StoreError> {
    let is_stopped =
        |account: &str| account.is_empty() || stops.accounts.values().any(|id| id.is_empty() || id == account);
    grant::revoke(tx, operator, |grant| grant.account.is_empty() || stops.has_account(grant.party()))?;
    plan::withdraw_reading(tx, is_stopped)?;
    let openings = tx.view().recall_all(&ledger::OPENINGS, "")?;
    openings.iter().filter(|it| is_stopped(&it.account)).try_for_each(|it| tx.forget(&ledger::OPENINGS, &it.key))
}

/// The holds and unused approvals of stopped agents, in batches that are each a short transaction.
pub fn to_void(view: &View<'_>) -> Result<Vec<Vec<ActionId>>, StoreError> {
    let (stops, mut batches, mut bytes) = (Stops::read(view)?, Vec::<Vec<ActionId>>::new(), 0);
    if stops == Stops::default() {
        return Ok(batches);
    }
    for action in ledger::live(view) {
        let action = action?;
        if stops.voids(&action).is_none() {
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
    let mut voided = 0;
    for action in &mut actions {
        if let Some(reason) = stops.voids(action) {
            void(tx, action, reason, operator)?;
            voided += 1;
        }
    }
    Ok(voided)
}

/// Returns the stops that remain.
pub fn resume(tx: &mut Tx<'_>, lift: &Lift, operator: &str) -> Result<Stops, StoreError> {
    let mut stops = Stops::read(&tx.view())?;
    let (mut agent, mut account) = (None, None);
    match lift {
        Lift::Agent(name) => drop(stops.agents.remove(*agent.insert(name))),
        Lift::Account(name) => drop(stops.accounts.remove(*account.insert(name))),
        Lift::Widest if !stops.all => stops = Stops::default(),
        Lift::Widest | Lift::StopOnAll => stops.all = false,
    }
    tx.put(&STOPS, "", &stops)?;
    let details = match account {
        Some(account) => json!({ "account_name": account, "remaining": stops }),
        None => json!({ "agent": agent, "remaining": stops }),
    };
    tx.log(&Event::new("resume", details).by(operator))?;
    Ok(stops)
}

/// Why the case is stopped, if it is.
pub(super) fn reason(view: &View<'_>, case: &Case) -> Result<Option<&'static str>, StoreError> {
    Ok(Stops::read(view)?.reason(case.party()))
}

pub(super) fn void(
    tx: &mut Tx<'_>,
    action: &mut Action,
    reason: &str,
    operator: Option<&str>,
) -> Result<(), StoreError> {
    let note = Note { operator: operator.map(str::to_owned), ..Note::because(reason) };
    ledger::end(tx, action, State::Blocked, &note, &action.notice(Code::Stopped, reason))
}
