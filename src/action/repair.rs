//! What becomes of an action, a stop or a total whose row cannot be read. Until then, whatever needs it is refused.

use std::sync::Arc;

use super::case::{Flight, Keeps};
use super::ledger::{self, ACTIONS, Detail, SECRETS, USAGE};
use super::{Action, ActionId, Code, Note, State, Story, budget};
use crate::store::{StoreError, Tx};

const REASON: &str = "what the store held of it could not be read";

/// The action that the row with this key is part of.
pub fn action_of(key: &str) -> Option<ActionId> {
    ACTIONS.key_in(key).or(SECRETS.key_in(key))?.parse().ok()
}

/// Ends an action that waits, and leaves one that was sent to a person. `story` is its lines, read after its row was
/// found to be bad, since when it cannot have moved.
pub fn action(tx: &mut Tx<'_>, id: ActionId, story: Option<Story>) -> Result<(), StoreError> {
    let (mut action, was_lost) = match ledger::find(&tx.view(), id) {
        Ok(Some(action)) if is_bad(ledger::secrets(&tx.view(), id)) => (action, false),
        Err(StoreError::BadRow { .. }) => match story.and_then(|story| recall(id, story)) {
            Some(action) => (action, true),
            None => return tx.remove(&ACTIONS, id.as_str()).and_then(|()| ledger::recount(tx)),
        },
        found => return found.map(drop),
    };
    tx.remove(&SECRETS, id.as_str())?;
    // A probe needs the parameters that were sent.
    Arc::make_mut(&mut action.case).facts.take_if(|_| !action.state.is_pending());
    let note = Note::because(REASON);
    if action.state.is_pending() {
        let notice = action.notice(Code::Unavailable, REASON);
        ledger::end(tx, &mut action, State::Blocked, &note, &notice)?;
    } else if action.state == State::Executing && was_lost {
        action.findable = false;
        ledger::advance(tx, &mut action, &[State::Unknown], Detail::Brief, &note)?;
    } else {
        ledger::save(tx, &action)?;
    }
    ledger::recount(tx)
}

/// Whether [`total`] can mend the row with this key.
pub fn is_total(key: &str) -> bool {
    USAGE.key_in(key).is_some() || budget::rule_of(key).is_some()
}

/// Usage is counted anew, and a budget counts as spent for one window.
pub fn total(tx: &mut Tx<'_>, key: &str) -> Result<(), StoreError> {
    match budget::rule_of(key) {
        Some(rule) => budget::exhaust_if_bad(tx, rule),
        None => ledger::recount(tx),
    }
}

fn is_bad<T>(row: Result<T, StoreError>) -> bool {
    matches!(row, Err(StoreError::BadRow { .. }))
}

/// The action as its lines left it, without its approvals.
fn recall(id: ActionId, Story { case, lines, .. }: Story) -> Option<Action> {
    let last = lines.last()?;
    let state = last.state.filter(|state| !state.is_final())?;
    let flight = Flight {
        backup_for: None,
        node: last.node.clone(),
        sent: last.time,
        invocation: None,
        grant: None,
        plan: None,
        abandoned: true,
        keeps: Keeps::Count,
    };
    Some(Action {
        state,
        expires: lines.iter().rev().find_map(|line| line.note.expires).filter(|_| state.is_pending()),
        findable: true,
        flight: Some(flight).filter(|_| !state.is_pending()),
        ..Action::new(id, last.fingerprint.clone()?, Arc::new(case?))
    })
}
