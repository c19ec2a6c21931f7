//! The only two places where a call becomes fit to sign.

use jiff::Timestamp;

use super::case::{Flight, Keeps, OPERATOR};
use super::changes::{self, Draft};
use super::ledger::{self, ATTEMPT_LIFETIME, ATTEMPTS, PlainRead, REPEAT_NOTICES, UNDOABLE};
use super::request::{Finished, Request};
use super::{Action, ActionId, Case, Code, Ids, Note, PlanUse, Settings, budget, grant, plan, preparations};
use crate::store::{Commit, Expected, Store, StoreError, Tx, View, Written};

/// A request that may be signed, with its conditions and the identity that signs it. The function that signs with real
/// credentials takes nothing else.
#[must_use]
pub struct Released<S>(Box<Request<S>>);

/// What it takes to record the outcome of a released call.
#[derive(Debug)]
pub struct Sending {
    pub action: ActionId,
    pub authority: Authority,
    row: Box<Written<Action>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Rule,
    /// With the step of a plan whose place it takes.
    Approval(Option<PlanUse>),
    Grant(ActionId),
    /// The approval of an earlier call that this one continues.
    Opening(ActionId),
    Plan(PlanUse),
    /// The approval of an action that waits for the backup which this call takes.
    Backup(ActionId),
}

/// A plain read on its way. Its answer must wait for `recorded`.
pub struct ReleasedRead<S> {
    pub released: Released<S>,
    pub read: PlainRead,
    pub recorded: Commit<()>,
}

/// Queues a plain read's one record. Any other call gets `None`.
pub fn release_read<S>(
    store: &Store,
    ids: (&Ids, Timestamp),
    case: &Case,
    request: Box<Request<S>>,
) -> Result<Option<ReleasedRead<S>>, StoreError> {
    if !case.is_plain_read() {
        return Ok(None);
    }
    let (read, recorded) = ledger::begin_read(store, ids, case)?;
    Ok(Some(ReleasedRead { released: Released(request), read, recorded }))
}

/// Charges everything that the call uses up, and writes `EXECUTING`. The token is dropped unless that commits.
pub fn release<S>(
    tx: &mut Tx<'_>,
    settings: &Settings,
    mut action: Action,
    (authority, step, draft): (Authority, Option<String>, Option<Box<Draft>>),
    invocation: Option<String>,
    request: Box<Request<S>>,
) -> Result<(Released<S>, Sending), StoreError> {
    let mut note = Note { conditions: request.conditions(), step, ..Note::default() };
    let plan = authority.step();
    if let Some(used) = plan {
        plan::charge(tx, settings, &action.case.agent, used)?;
        note.plan = Some(used.plan);
    }
    match authority {
        Authority::Rule | Authority::Plan(_) => {}
        Authority::Approval(_) => note.digest = Some(action.digest.clone()),
        Authority::Opening(approved) | Authority::Backup(approved) => note.continues = Some(approved),
        Authority::Grant(grant) => {
            grant::charge(tx, &action.case, grant)?;
            note.grant = Some(grant);
        }
    }
    budget::charge(tx, &action)?;
    end_undone_notices(tx, &action.case)?;
    preparations::keep_roles(tx, &action.case)?;
    let invocation = invocation.filter(|_| action.case.classes.is_change());
    if let Some(invocation) = &invocation {
        tx.keep(&ATTEMPTS, &ledger::attempt_key(&action.fingerprint, invocation), action.id, ATTEMPT_LIFETIME)?;
    }
    let is_counted = settings.keeps_changes() && action.case.classes.is_change() && !action.case.is_by_operator();
    let keeps = if draft.is_some() {
        Keeps::Record
    } else if is_counted {
        Keeps::Count
    } else {
        Keeps::Nothing
    };
    let (node, sent) = (tx.node().into(), tx.now());
    let backup_for = if let Authority::Backup(approved) = authority { Some(approved) } else { None };
    action.flight =
        Some(Flight { node, sent, invocation, grant: note.grant, plan, backup_for, abandoned: false, keeps });
    draft.map_or(Ok(()), |draft| changes::begin(tx, &action, *draft))?;
    note.operator = action.case.agent.strip_prefix(OPERATOR).map(str::to_owned);
    let (id, row) = (action.id, Box::new(ledger::execute(tx, action, &note)?));
    Ok((Released(request), Sending { action: id, authority, row }))
}

/// After "stop, start", a second "stop" has not already been done.
fn end_undone_notices(tx: &mut Tx<'_>, case: &Case) -> Result<(), StoreError> {
    let undoable = ledger::unless_bad(tx.view().recall(&UNDOABLE, &case.account))?.filter(|_| case.classes.is_change());
    for (fingerprint, subjects) in undoable.unwrap_or_default() {
        if case.subjects().any(|subject| subjects.iter().any(|done| done == subject))
            && tx
                .view()
                .recall(&REPEAT_NOTICES, &fingerprint)?
                .is_some_and(|kept| kept.notice.code == Code::AlreadyDone)
        {
            tx.forget(&REPEAT_NOTICES, &fingerprint)?;
        }
    }
    Ok(())
}

impl Authority {
    pub fn step(self) -> Option<PlanUse> {
        match self {
            Self::Plan(used) | Self::Approval(Some(used)) => Some(used),
            _ => None,
        }
    }
}

impl<S> Released<S> {
    pub fn finish(self) -> Finished<S> {
        self.0.finish()
    }
}

impl Sending {
    /// What recording its outcome reads.
    pub fn expect_outcome(&self, expected: &mut Expected) {
        expected.row(&ledger::ACTIONS, self.action.as_str());
        changes::expect_record(expected, self.row.row());
    }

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
impl<S> Released<S> {
    pub fn for_test(request: Box<Request<S>>) -> Self {
        Self(request)
    }
}
