//! The rows that an approved plan has beside its action, kept in step with that action's state.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::rows::unless_bad;
use crate::action::{Action, ActionId, Note, State};
use crate::clock::later;
use crate::facts;
use crate::store::{Lapsing, StoreError, Table, Tx, View};
use crate::vault::Sealed;

/// By `agent/plan`.
pub const APPROVED: Lapsing<Approved> = Lapsing::new("plans");
/// By plan.
pub const PROGRESS: Table<Progress> = Table::new("plan-progress");
/// By `plan/call`: what AWS's answer said of the step's resource.
pub const LEARNT: Table<Sealed> = Table::new("plan-learnt");
/// By `agent/plan`: the plans whose resources their agent may still read back.
pub const READ_BACK: Lapsing<ReadBack> = Lapsing::new("plan-reads");

/// By undo, or by an action whose backups are being taken.
pub const RUNS: Table<Run> = Table::new("undo-runs");

/// Another replica takes over from one that has been silent for this long.
pub const LEASE: SignedDuration = SignedDuration::from_secs(15);
pub const READ_BACK_DAYS: i64 = 90;

/// All that a call needs of a plan's action, whose own row is large.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approved {
    pub id: ActionId,
    pub since: Timestamp,
    pub expires: Timestamp,
    /// Its approvers.
    #[serde(default)]
    pub by: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ReadBack {
    /// Its key in `READ_BACK`.
    pub key: String,
    pub plan: ActionId,
    #[serde(default)]
    pub account: String,
}

/// Which node is carrying out an undo, and how far it is.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub node: String,
    pub until: Timestamp,
    /// The positions of the steps that have a result.
    pub settled: Vec<usize>,
    pub restored: usize,
}

/// By the position of each planned call.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// How often it has been released, and not given back.
    pub released: Vec<u32>,
    /// How often it has succeeded.
    pub done: Vec<u32>,
}

pub fn key(agent: &str, plan: ActionId) -> String {
    format!("{agent}/{plan}")
}

/// Gives the steps that are settled, unless another replica has the run.
pub fn lease(tx: &mut Tx<'_>, id: ActionId) -> Result<Option<Vec<usize>>, StoreError> {
    let run = unless_bad(tx.view().get(&RUNS, id.as_str()))?.unwrap_or_default();
    if run.node != tx.node() && run.until > tx.now() {
        return Ok(None);
    }
    let run = Run { node: tx.node().into(), until: later(tx.now(), LEASE), ..run };
    tx.put(&RUNS, id.as_str(), &run).map(|()| Some(run.settled))
}

/// Call it before a plan's action moves to `state`. The note that ends it gains what was not done.
pub(super) fn follow<'a>(
    tx: &mut Tx<'_>,
    action: &Action,
    state: State,
    note: &'a Note,
) -> Result<Cow<'a, Note>, StoreError> {
    let (id, key) = (action.id, key(&action.case.agent, action.id));
    if let Some(expires) = note.expires.filter(|_| state == State::Authorized) {
        let since = action.approvals.last().map_or(tx.now(), |approval| approval.time);
        let by = action.approvals.iter().map(|approval| approval.operator.clone()).collect();
        tx.keep(&APPROVED, &key, Approved { id, since, expires, by }, expires.duration_since(tx.now()))?;
        if action.state != State::Authorized {
            let none = vec![0; action.case.steps().iter().map(|step| step.calls.len()).sum()];
            tx.put(&PROGRESS, id.as_str(), &Progress { released: none.clone(), done: none })?;
            if !action.case.is_by_operator() {
                tx.keep(
                    &READ_BACK,
                    &key,
                    ReadBack { key: key.clone(), plan: id, account: action.case.account.clone() },
                    SignedDuration::from_hours(READ_BACK_DAYS * 24),
                )?;
            }
        }
    }
    if !(state.is_final() && action.state == State::Authorized) {
        return Ok(Cow::Borrowed(note));
    }
    let undone = undone(&tx.view(), action)?;
    if state == State::Blocked {
        tx.forget(&READ_BACK, &key)?;
    }
    tx.forget(&APPROVED, &key)?;
    tx.remove(&PROGRESS, id.as_str())?;
    tx.remove(&RUNS, id.as_str())?;
    let learnt = tx.view().keys(&LEARNT, &format!("{id}/"), &format!("{id}0"), usize::MAX)?;
    learnt.iter().try_for_each(|key| tx.remove(&LEARNT, key))?;
    Ok(Cow::Owned(Note { undone, ..note.clone() }))
}

/// The titles of an approved plan's steps that are not done. `None` for any other action.
pub fn undone(view: &View<'_>, action: &Action) -> Result<Option<Vec<String>>, StoreError> {
    if !(action.case.is_plan() && action.state == State::Authorized) {
        return Ok(None);
    }
    let done = unless_bad(view.get(&PROGRESS, action.id.as_str()))?.unwrap_or_default().done;
    Ok(Some(facts::undone(action.case.steps(), |at| done.get(at).is_some_and(|times| *times > 0))))
}
