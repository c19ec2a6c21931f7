//! The only two places where a call becomes fit to sign.

use super::case::Flight;
use super::ledger::{self, ATTEMPT_LIFETIME, ATTEMPTS, ECHOES, UNDOABLE};
use super::{Action, ActionId, Case, Code, Note, Record, State, budget, grant};
use crate::store::{Commit, Store, StoreError, Tx, View, Written};
use crate::wire::Params;

/// The proof that a call may be signed. The function that signs with real credentials takes it by value.
#[must_use]
#[derive(Debug)]
pub struct Released(());

/// What the sender needs to know about a released call.
#[derive(Debug)]
pub struct Sending {
    pub action: ActionId,
    /// The hash that a streamed body must have.
    pub sha256: Option<String>,
    pub authority: Authority,
    row: Box<Written<Action>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Rule,
    Approval,
    Grant(ActionId),
    /// The approval of an earlier call that this one continues.
    Opening(ActionId),
}

/// Queues a plain read's one record. Its answer must wait for the commit. Any other call gets `None`.
pub fn release_read(store: &Store, id: ActionId, case: &Case) -> Result<Option<(Released, Commit<()>)>, StoreError> {
    use State::*;
    if !case.is_plain_read() {
        return Ok(None);
    }
    let note = Note { plain_read: true, ..Note::default() };
    let record = Record::full(id, &[Proposed, ContextReady, Evaluated, Authorized], Executing, case, &note);
    Ok(Some((Released(()), store.append(&record)?)))
}

/// Charges everything that the call uses up, and writes `EXECUTING`. The token is dropped unless that commits.
pub fn release(
    tx: &mut Tx<'_>,
    mut action: Action,
    authority: Authority,
    invocation: Option<String>,
    conditions: Params,
) -> Result<(Released, Sending), StoreError> {
    let mut note = Note { conditions, ..Note::default() };
    match authority {
        Authority::Rule => {}
        Authority::Approval => note.digest = Some(action.digest.clone()),
        Authority::Opening(opening) => note.continues = Some(opening),
        Authority::Grant(grant) => {
            grant::charge(tx, &action.case.agent, grant, -1)?;
            note.grant = Some(grant);
        }
    }
    budget::charge(tx, &action)?;
    end_undone_echoes(tx, &action.case)?;
    let invocation = invocation.filter(|_| action.case.classes.is_change());
    if let Some(invocation) = &invocation {
        tx.keep(&ATTEMPTS, &ledger::attempt_key(&action.fingerprint, invocation), action.id, ATTEMPT_LIFETIME)?;
    }
    action.flight =
        Some(Flight { node: tx.node().into(), sent: tx.now(), invocation, grant: note.grant, abandoned: false });
    let (id, sha256) = (action.id, action.case.payload.as_ref().and_then(|payload| payload.sha256.clone()));
    let row = Box::new(ledger::execute(tx, action, &note)?);
    Ok((Released(()), Sending { action: id, sha256, authority, row }))
}

/// After "stop, start", a second "stop" has not already been done.
fn end_undone_echoes(tx: &mut Tx<'_>, case: &Case) -> Result<(), StoreError> {
    let undoable = tx.view().recall(&UNDOABLE, &case.account)?.filter(|_| case.classes.is_change());
    for (fingerprint, subjects) in undoable.unwrap_or_default() {
        if case.subjects().any(|subject| subjects.iter().any(|done| done == subject))
            && tx.view().recall(&ECHOES, &fingerprint)?.is_some_and(|echo| echo.notice.code == Code::AlreadyDone)
        {
            tx.forget(&ECHOES, &fingerprint)?;
        }
    }
    Ok(())
}

impl Sending {
    /// The action as it is stored now, unless it has ended.
    pub fn current(self, view: &View<'_>) -> Result<Option<Action>, StoreError> {
        ledger::reread(view, self.action, *self.row)
    }
}

impl Case {
    /// A `read` or `read-data` that a rule permits, with nothing to charge or remember.
    pub fn is_plain_read(&self) -> bool {
        use crate::catalog::Class::{Read, ReadData};
        self.decision.is_plain() && self.classes.iter().all(|class| matches!(class, Read | ReadData))
    }
}

#[cfg(test)]
impl Released {
    pub fn for_test() -> Self {
        Self(())
    }
}
