//! What a gateway does only when it shares its store: following the others' lines, and standing in for dead ones.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Gateway;
use crate::action::{self, Action, Event, Line, settle};
use crate::clock::later;
use crate::store::{Cursor, StoreError, Table, Tx};

/// By node: when it last said that it was alive.
const PULSES: Table<Timestamp> = Table::new("pulses");

/// How soon a replica hears of another's approval, stop or revocation.
pub const FOLLOW: Duration = Duration::from_millis(100);
const PULSE: Duration = Duration::from_secs(1);
const DEAD_AFTER: SignedDuration = SignedDuration::from_secs(6);

/// Leaves the pulse to lapse only if there is something for another replica to take over.
pub fn sign_off(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    let node = tx.node().to_owned();
    let is_own = |action: &Action| action.flight.as_ref().is_some_and(|flight| flight.node == node);
    if tx.view().get(&PULSES, &node)?.is_none() || action::live(&tx.view())?.iter().any(is_own) {
        return Ok(());
    }
    tx.remove(&PULSES, &node)
}

impl Gateway {
    pub(super) async fn follow_replicas(self: Arc<Self>, mut cursor: Cursor) {
        while tokio::time::timeout(FOLLOW, self.closing()).await.is_err() {
            // On an error the same page is read again, a moment later.
            while let Ok(Some(next)) = self.follow_page(cursor).await {
                cursor = next;
                self.store.announce_commit();
            }
        }
    }

    pub(super) async fn keep_pulse(self: Arc<Self>) {
        let (mut outages, mut alive_since) = (self.store.outages(), self.clock.now());
        loop {
            let pulse = self.store.transact(|tx| {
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
                let latest = self.store.outages();
                if outages != latest && self.recover(self.store.node().to_owned(), None).await.is_ok() {
                    (outages, alive_since) = (latest, self.clock.now());
                }
                // Nobody could say that it was alive while the database was away.
                let limit = later(self.clock.now(), -DEAD_AFTER);
                for (node, seen) in pulses.into_iter().filter(|(_, seen)| alive_since.max(*seen) < limit) {
                    drop(self.recover(node, Some(seen)).await);
                }
            }
            // It goes on through a shutdown, which may wait long for the calls that are out.
            tokio::time::sleep(PULSE).await;
        }
    }

    async fn follow_page(self: &Arc<Self>, cursor: Cursor) -> Result<Option<Cursor>, StoreError> {
        let page = self.store.log().after(cursor)?;
        let others = page.lines().filter(|text| !Line::is_from(text, self.store.node()) && !Line::is_plain_read(text));
        for line in others.map(serde_json::from_slice).collect::<Result<Vec<Line>, _>>()? {
            self.react(&line).await?;
        }
        Ok(Some(page.next).filter(|next| *next != cursor))
    }

    /// If a call that this marks UNKNOWN is in fact still out, its answer settles it.
    async fn recover(self: &Arc<Self>, node: String, dead_since: Option<Timestamp>) -> Result<(), StoreError> {
        let last_lines = if dead_since.is_some() { self.last_moments(&node)? } else { Vec::new() };
        let (gateway, began) = (self.clone(), self.clock.now());
        let recover = self.store.transact(move |tx| {
            if dead_since.is_some() {
                if tx.view().get(&PULSES, &node)? != dead_since {
                    return Ok(());
                }
                tx.remove(&PULSES, &node)?;
                tx.log(&Event::new("took-over", json!({ "from": node })))?;
            }
            gateway.adopt_stops(&tx.view())?;
            let out = gateway.out.lock();
            settle::recover(tx, &last_lines, |id, flight| {
                flight.node == node && flight.sent < began && !out.contains(&id)
            })
        });
        recover.await?;
        self.waiters.wake_all();
        self.reconcile_all()
    }

    async fn react(self: &Arc<Self>, line: &Line) -> Result<(), StoreError> {
        match line.event.as_deref() {
            Some("stop" | "resume") => {
                let gateway = self.clone();
                self.store.transact(move |tx| gateway.adopt_stops(&tx.view())).await?;
                self.waiters.wake_all();
            }
            Some("key-revoked") => self.callers.forget(),
            Some("grant-given" | "grant-revoked") => {
                self.permits.forget();
                self.waiters.wake_all();
            }
            Some("rules-loaded") if line.note.operator.is_some() => {
                let gateway = self.clone();
                tokio::spawn(async move {
                    if let Err(error) = gateway.reload_rules(None).await {
                        tracing::error!("another replica reloaded its rules, and here {error}");
                    }
                });
            }
            _ => line.fingerprint.iter().for_each(|fingerprint| self.waiters.wake(fingerprint)),
        }
        Ok(())
    }
}
