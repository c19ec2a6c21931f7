//! The actions that have no row: refused requests and plain reads. Each gets a new id here, so its lines can never
//! continue another action's.

use jiff::Timestamp;

use super::record::{About, Record};
use crate::action::{ActionId, Case, Ids, Note, Party, State};
use crate::store::{Commit, Store, StoreError};

/// A plain read that is `EXECUTING`. It may have one more line.
#[must_use]
pub struct PlainRead(ActionId);

/// Queues the one line of a request that ends before the store has judged it.
pub fn refuse(
    store: &Store,
    (ids, now): (&Ids, Timestamp),
    (party, operation): (Party<'_>, &str),
    reason: &str,
) -> Result<(ActionId, Commit<()>), StoreError> {
    let (action, about, note) = (ids.next(now), About::Names { party, operation }, &Note::because(reason));
    let record = Record { action, state: State::Blocked, via: &State::JUDGED, about, fingerprint: None, note };
    Ok((action, store.append(&record)?))
}

pub fn begin_read(
    store: &Store,
    (ids, now): (&Ids, Timestamp),
    case: &Case,
) -> Result<(PlainRead, Commit<()>), StoreError> {
    use State::*;
    let (action, note) = (ids.next(now), &Note { plain_read: true, ..Note::default() });
    let via = &[Proposed, ContextReady, Evaluated, Authorized];
    let record = Record { action, state: Executing, via, about: About::Case(case), fingerprint: None, note };
    Ok((PlainRead(action), store.append(&record)?))
}

impl PlainRead {
    pub fn id(&self) -> ActionId {
        self.0
    }

    pub fn fail(self, store: &Store, case: &Case, note: &Note) -> Result<Commit<()>, StoreError> {
        let about = About::Names { party: case.party(), operation: &case.operation };
        store.append(&Record { action: self.0, state: State::Failed, via: &[], about, fingerprint: None, note })
    }
}
