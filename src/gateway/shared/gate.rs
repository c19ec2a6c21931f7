//! The stop, as every call sees it, and the count of calls that are on their way to AWS.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::action::Party;
use crate::action::stop::Stops;
use crate::store::{StoreError, View};
use crate::upstream::Accounts;

pub struct Gate {
    accounts: Accounts,
    inner: RwLock<Inner>,
    changed: Notify,
}

/// Held by a call from just before its release until AWS has answered.
#[derive(Clone, Default)]
pub struct Ticket(Arc<()>);

/// With the reason.
pub struct Stopped(pub &'static str);

#[derive(Default)]
struct Inner {
    stored: Stops,
    /// Those that the store does not have yet.
    unrecorded: Stops,
    ticket: Ticket,
    /// The tickets from before each earlier [`Gate::settle`].
    earlier: Vec<Weak<()>>,
}

impl Gate {
    pub fn new(accounts: Accounts) -> Self {
        Self { accounts, inner: RwLock::default(), changed: Notify::new() }
    }

    /// Runs `queue` unless the party is stopped. What it hands to the store is ahead of any later stop's record.
    pub fn pass<T>(&self, party: Party<'_>, queue: impl FnOnce() -> T) -> Result<(Ticket, T), Stopped> {
        let inner = self.inner.read();
        match self.reason(&inner.stored, party).or_else(|| self.reason(&inner.unrecorded, party)) {
            Some(reason) => Err(Stopped(reason)),
            None => Ok((inner.ticket.clone(), queue())),
        }
    }

    /// The stop and the party may each know the account only by a name, and not by the same one.
    fn reason(&self, stops: &Stops, party: Party<'_>) -> Option<&'static str> {
        let under_other_name = || {
            let mut names = self.accounts.names_of(party.account, party.account_name);
            names.find_map(|(account_name, id)| stops.reason(Party { account: &id, account_name, ..party }))
        };
        stops.reason(party).or_else(|| if stops.accounts.is_empty() { None } else { under_other_name() })
    }

    pub fn check(&self, party: Party<'_>) -> Result<(), Stopped> {
        self.pass(party, || ()).map(drop)
    }

    /// Whether a stop is in force that the store does not have yet, and that so has halted no undo.
    pub fn has_unrecorded(&self) -> bool {
        self.inner.read().unrecorded != Stops::default()
    }

    /// Resolves once the party is stopped.
    pub async fn stopped(&self, party: Party<'_>) -> Stopped {
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            match self.check(party) {
                Ok(()) => changed.await,
                Err(stopped) => return stopped,
            }
        }
    }

    /// Call it inside a transaction, so that it is ordered with the stops that are being stored.
    pub fn adopt_stored(&self, view: &View<'_>) -> Result<(), StoreError> {
        let stored = Stops::read(view)?;
        self.inner.write().stored = stored;
        self.changed.notify_waiters();
        Ok(())
    }

    pub(super) fn set_unrecorded(&self, stops: Stops) {
        self.inner.write().unrecorded = stops;
        self.changed.notify_waiters();
    }

    /// Waits for the calls that have passed so far. Returns how many are still unanswered after `limit`.
    pub async fn settle(&self, limit: Duration) -> usize {
        let passed = {
            let Inner { ticket, earlier, .. } = &mut *self.inner.write();
            earlier.push(Arc::downgrade(&std::mem::take(ticket).0));
            earlier.retain(|ticket| ticket.strong_count() > 0);
            earlier.clone()
        };
        let (unanswered, started) = (|| passed.iter().map(Weak::strong_count).sum(), Instant::now());
        while unanswered() > 0 && started.elapsed() < limit {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        unanswered()
    }
}
