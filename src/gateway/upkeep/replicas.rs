//! What a gateway does only when it shares its store: following the others' lines, and standing in for dead ones.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::reconcile::Reconciler;
use super::recovery;
use crate::action::{self, Action, Event, Line, settle};
use crate::clock::later;
use crate::gateway::shared::Shared;
use crate::store::{Cursor, StoreError, Table, Tx};

pub struct Replica {
    shared: Arc<Shared>,
    reconciler: Arc<Reconciler>,
}

/// By node: when it last said that it was alive.
const PULSES: Table<Timestamp> = Table::new("pulses");

/// How soon a replica hears of another's approval, stop or revocation.
pub const FOLLOW: Duration = Duration::from_millis(100);
const PULSE: Duration = Duration::from_secs(1);
/// A pulse is dated by its own node's clock, so replicas' clocks must agree to within a few seconds.
const DEAD_AFTER: SignedDuration = SignedDuration::from_secs(6);

/// Leaves the pulse to lapse only if there is something for another replica to take over.
pub fn sign_off(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    let node = tx.node().to_owned();
    let is_own = |action: &Action| action.flight.as_ref().is_some_and(|flight| flight.node == node);
    if tx.view().get(&PULSES, &node)?.is_none() || !action::select(&tx.view(), is_own)?.is_empty() {
        return Ok(());
    }
    tx.remove(&PULSES, &node)
}

impl Replica {
    /// Follows the log from `cursor`.
    pub fn start(shared: Arc<Shared>, reconciler: Arc<Reconciler>, cursor: Cursor) {
        let replica = Arc::new(Self { shared, reconciler });
        tokio::spawn(replica.clone().follow(cursor));
        tokio::spawn(replica.keep_pulse());
    }

    async fn follow(self: Arc<Self>, mut cursor: Cursor) {
        while tokio::time::timeout(FOLLOW, self.shared.closing()).await.is_err() {
            // On an error the same page is read again, a moment later.
            while let Ok(Some(next)) = self.follow_page(cursor).await {
                cursor = next;
                self.shared.store.announce_commit();
            }
        }
    }

    async fn keep_pulse(self: Arc<Self>) {
        let (mut outages, mut alive_since) = (self.shared.store.outages(), self.shared.clock.now());
        loop {
            let pulse = self.shared.store.transact(|tx| {
                let node = tx.node().to_owned();
                tx.put(&PULSES, &node, &tx.now())?;
                tx.view().scan(&PULSES, "")
            });
            let pulse = pulse.await;
            if matches!(pulse, Err(StoreError::Closed)) {
                return;
            }
            if let Ok(pulses) = pulse {
                // A commit that failed may have landed all the same, and an outcome may have been lost.
                let latest = self.shared.store.outages();
                if outages != latest && self.recover(self.shared.store.node().to_owned(), None).await.is_ok() {
                    (outages, alive_since) = (latest, self.shared.clock.now());
                }
                // Nobody could say that it was alive while the database was away.
                let limit = later(self.shared.clock.now(), -DEAD_AFTER);
                for (node, seen) in pulses.into_iter().filter(|(_, seen)| alive_since.max(*seen) < limit) {
                    drop(self.recover(node, Some(seen)).await);
                }
            }
            // It goes on through a shutdown, which may wait long for the calls that are out.
            tokio::time::sleep(PULSE).await;
        }
    }

    async fn follow_page(&self, cursor: Cursor) -> Result<Option<Cursor>, StoreError> {
        let page = self.shared.store.log().after(cursor)?;
        let others =
            page.lines().filter(|text| !Line::is_from(text, self.shared.store.node()) && !Line::is_plain_read(text));
        for line in others.map(serde_json::from_slice).collect::<Result<Vec<Line>, _>>()? {
            self.react(&line).await?;
        }
        Ok(Some(page.next).filter(|next| *next != cursor))
    }

    /// If a call that this marks UNKNOWN is in fact still out, its answer settles it.
    async fn recover(&self, node: String, dead_since: Option<Timestamp>) -> Result<(), StoreError> {
        let last_lines = if dead_since.is_some() { recovery::last_moments(&self.shared, &node)? } else { Vec::new() };
        let (shared, began) = (self.shared.clone(), self.shared.clock.now());
        let recover = self.shared.store.transact(move |tx| {
            if dead_since.is_some() {
                if tx.view().get(&PULSES, &node)? != dead_since {
                    return Ok(());
                }
                tx.remove(&PULSES, &node)?;
                tx.log(&Event::new("took-over", json!({ "from": node })))?;
            }
            shared.gate.adopt_stored(&tx.view())?;
            let out = shared.out.lock();
            settle::recover(tx, &last_lines, recovery::REASON, |id, flight| {
                flight.node == node && flight.sent < began && !out.contains(&id)
            })
        });
        recover.await?;
        self.shared.waiters.wake_all();
        self.reconciler.reconcile_all()
    }

    async fn react(&self, line: &Line) -> Result<(), StoreError> {
        match line.event.as_deref() {
            Some("stop" | "resume") => {
                let shared = self.shared.clone();
                self.shared.store.transact(move |tx| shared.gate.adopt_stored(&tx.view())).await?;
                line.agent
                    .as_deref()
                    .map_or_else(|| self.shared.waiters.wake_all(), |agent| self.shared.waiters.wake_agent(agent));
            }
            Some("key-revoked") => self.shared.callers.forget(),
            Some("grant-given" | "grant-revoked") => {
                self.shared.grants.forget();
                self.shared.waiters.wake_all();
            }
            Some("rules-loaded") if line.note.operator.is_some() => {
                let shared = self.shared.clone();
                tokio::spawn(async move {
                    match shared.rules.reload(None).await {
                        Ok(_) => shared.waiters.wake_all(),
                        Err(error) => tracing::error!("another replica reloaded its rules, and here {error}"),
                    }
                });
            }
            _ => {
                if line.operation.as_deref() == Some(action::PLAN) {
                    self.shared.plans.forget();
                    line.agent.iter().for_each(|agent| self.shared.waiters.wake_agent(agent));
                }
                line.fingerprint.iter().for_each(|fingerprint| self.shared.waiters.wake(fingerprint));
            }
        }
        Ok(())
    }
}
