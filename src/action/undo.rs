//! An approved undo while the gateway carries it out. It is a plan, so each call is released once.

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use super::ledger::plans::LEASE;
use super::ledger::plans::{APPROVED, RUNS};
use super::ledger::{self, Detail, unless_bad};
use super::{ActionId, Case, Event, Note, OPERATOR, State, review};
use crate::store::{StoreError, Tx, View};

/// What became of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub step: String,
    pub restored: bool,
    /// It is the undoing of a create.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deletes: bool,
    /// Why not, or what is lost all the same.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

pub const STEP_EVENT: &str = "undo-step";
/// The parameter of an undo's case that names the agents whose changes it is of.
pub const AGENTS: &str = "Agents";

/// `None` if that cannot be read.
pub(super) fn agents(case: &Case) -> Option<Vec<String>> {
    let params = case.params.parse().ok()?;
    params.get(AGENTS)?.as_array()?.iter().map(|agent| agent.as_str().map(str::to_owned)).collect()
}

pub fn approved(view: &View<'_>) -> Result<Vec<ActionId>, StoreError> {
    Ok(view.recall_all(&APPROVED, OPERATOR)?.iter().map(|it| it.id).collect())
}

/// For a store that may have lost what became of them.
pub fn void_all(tx: &mut Tx<'_>, operator: &str) -> Result<(), StoreError> {
    let pending = ledger::select(&tx.view(), |action| action.state.is_pending() && action.case.is_by_operator())?;
    pending.into_iter().try_for_each(|id| review::reject(tx, id, operator, None).map(drop))
}

/// Takes it on, or keeps it. Gives the steps that are settled, unless it has ended or another replica has it.
pub fn claim(tx: &mut Tx<'_>, id: ActionId) -> Result<Option<Vec<usize>>, StoreError> {
    if !approved(&tx.view())?.contains(&id) {
        return Ok(None);
    }
    ledger::plans::lease(tx, id)
}

pub fn settle_step(tx: &mut Tx<'_>, id: ActionId, at: usize, result: &StepResult) -> Result<(), StoreError> {
    tx.log(&Event::new(STEP_EVENT, json!({ "about": id, "result": result })))?;
    let Some(mut run) = unless_bad(tx.view().get(&RUNS, id.as_str()))? else { return Ok(()) };
    run.settled.push(at);
    run.restored += usize::from(result.restored);
    tx.put(&RUNS, id.as_str(), &run)
}

/// It has `FAILED` if a step that its card promised was not restored.
pub fn finish(tx: &mut Tx<'_>, id: ActionId, promised: usize) -> Result<(), StoreError> {
    let Ok(mut action) = review::open(tx, id, &[State::Authorized])? else { return Ok(()) };
    let restored = unless_bad(tx.view().get(&RUNS, id.as_str()))?.unwrap_or_default().restored;
    let end = if restored >= promised { State::Succeeded } else { State::Failed };
    let note = Note::because(format!("{restored} of {} restored", crate::text::counted(promised, "step")));
    ledger::advance(tx, &mut action, &[State::Executing, end], Detail::Brief, &note)
}

impl std::fmt::Display for StepResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match (self.restored, self.deletes) {
            (true, true) => "deleted",
            (true, false) => "restored",
            (false, true) => "NOT DELETED",
            (false, false) => "NOT RESTORED",
        };
        write!(f, "{verb} {}{}{}", self.step, if self.detail.is_empty() { "" } else { ": " }, self.detail)
    }
}
