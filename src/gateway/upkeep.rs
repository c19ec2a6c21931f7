//! Starting up, keeping house, and shutting down.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::{AccessError, Gateway, replicas};
use crate::action::stop::Stops;
use crate::action::{Event, Line, review, settle};
use crate::catalog;
use crate::clock::later;
use crate::rules::RuleSet;
use crate::store::{StoreError, Table, Tx, View};
use crate::users::{keys, operators};

/// A value derived from the master key that the store was made with.
const KEY_CHECK: Table<String> = Table::new("key-check");

const TICK: Duration = Duration::from_millis(500);
/// How many rows one housekeeping transaction takes on, so that calls do not wait behind it.
const BATCH: usize = 256;
/// An answer is written within microseconds of its record. This allows for a machine that was struggling.
const LAST_MOMENTS: SignedDuration = SignedDuration::from_secs(1);
/// How long a shutdown waits for AWS's answers. A call that is still out becomes UNKNOWN at the next start.
const DRAIN: Duration = Duration::from_secs(30);

impl Gateway {
    /// Lets the calls that were sent finish, and ends the log with a line that says so.
    pub async fn shut_down(&self) {
        self.closing.send_replace(true);
        let unanswered = self.gate.settle(DRAIN).await;
        // Behind any outcome that is still being committed.
        drop(self.store.transact(move |tx| {
            replicas::sign_off(tx)?;
            tx.log(&Event::new("shutdown", json!({ "unanswered": unanswered })))
        }));
        self.store.close().await;
    }

    pub(super) async fn take_over(self: &Arc<Self>) -> anyhow::Result<()> {
        let (gateway, last_lines) = (self.clone(), self.last_moments(self.store.node())?);
        let (cursor, key_check) = (self.store.log().end()?, hex::encode(self.vault.key("check")));
        let taken_over = self.store.transact(move |tx| {
            if tx.view().get(&KEY_CHECK, "")?.is_some_and(|stored| stored != key_check) {
                return Ok(false);
            }
            tx.put(&KEY_CHECK, "", &key_check)?;
            let version = env!("CARGO_PKG_VERSION");
            tx.log(&Event::new("start", json!({ "version": version, "catalog": catalog::version() })))?;
            tx.log(&rules_loaded(&gateway.rules()))?;
            operators::add_first(tx, &gateway.settings.first_token)?;
            settle::recover(tx, &last_lines, |_, flight| flight.node == gateway.store.node())?;
            gateway.adopt_stops(&tx.view()).map(|()| true)
        });
        anyhow::ensure!(
            taken_over.await?,
            "the store belongs to another master.key; `countersign store replica` makes a replica's state folder"
        );
        self.reconcile_all()?;
        tokio::spawn(self.clone().keep_up());
        if self.store.is_shared() {
            tokio::spawn(self.clone().follow_replicas(cursor));
            tokio::spawn(self.clone().keep_pulse());
        }
        Ok(())
    }

    /// Call it inside a transaction, so that it is ordered with the stops that are being stored.
    pub(super) fn adopt_stops(&self, view: &View<'_>) -> Result<(), StoreError> {
        Stops::read(view).map(|stored| self.gate.change(|stops| *stops = stored))
    }

    /// Reads the rules again, and puts them in force in the transaction that records it.
    pub(super) async fn reload_rules(self: &Arc<Self>, operator: Option<String>) -> Result<Arc<RuleSet>, AccessError> {
        let rules = Arc::new(self.settings.rules_path.as_deref().map_or_else(RuleSet::built_in, RuleSet::load)?);
        let (gateway, loaded, old) = (self.clone(), rules.clone(), self.rules());
        let swap = self.store.transact(move |tx| {
            tx.log(&operator.iter().fold(rules_loaded(&loaded), |event, operator| event.by(operator)))?;
            *gateway.rules.write() = loaded;
            Ok(())
        });
        swap.await.inspect_err(|_| *self.rules.write() = old)?;
        self.waiters.wake_all();
        Ok(rules)
    }

    async fn keep_up(self: Arc<Self>) {
        let is_due = |view: &View<'_>| Ok(review::any_expired(view)? || view.needs_sweep()?);
        for tick in 0_u64.. {
            if tick % 7200 == 0 {
                drop(self.store.transact(keys::sweep).await);
                self.callers.forget();
                self.permits.forget();
            }
            while self.store.view(is_due).unwrap_or(false) && self.store.transact(tidy).await.is_ok() {}
            if tokio::time::timeout(TICK, self.closing()).await.is_ok() {
                return;
            }
        }
    }

    /// The lines of `node`'s final second, if that was lately and it did not shut down in good order.
    pub(super) fn last_moments(&self, node: &str) -> Result<Vec<Line>, StoreError> {
        let log = self.store.log();
        let (mut cursor, mut lines) = (log.end()?, Vec::new());
        let (oldest, mut since) = (log.seek(later(self.clock.now(), -settle::ECHO_LIFETIME))?, None);
        while cursor > oldest {
            let page = log.before(cursor)?;
            for text in page.lines().rev().filter(|text| Line::is_from(text, node) && !Line::is_plain_read(text)) {
                let line: Line = serde_json::from_slice(text)?;
                let since = *since.get_or_insert(later(line.time, -LAST_MOMENTS));
                if line.time < since || matches!(line.event.as_deref(), Some("shutdown" | "start")) {
                    return Ok(lines);
                }
                lines.push(line);
            }
            cursor = if page.lines.is_empty() { oldest } else { page.next };
        }
        Ok(lines)
    }
}

fn rules_loaded(rules: &RuleSet) -> Event<'static> {
    Event::new("rules-loaded", json!({ "rules_digest": rules.digest(), "count": rules.len() }))
}

fn tidy(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    review::expire(tx, BATCH)?;
    tx.sweep(BATCH)
}
