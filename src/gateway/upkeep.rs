//! Starting up, keeping house, and shutting down.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::Gateway;
use crate::action::stop::Stops;
use crate::action::{self, Event, Line, State, review, settle};
use crate::catalog;
use crate::clock::later;
use crate::roster::{keys, operators};
use crate::rules::RuleSet;
use crate::store::{StoreError, Tx, View};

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
        drop(self.store.transact(move |tx| tx.log(&Event::new("shutdown", json!({ "unanswered": unanswered })))).await);
        self.store.close().await;
    }

    pub(super) async fn take_over(self: &Arc<Self>) -> Result<(), StoreError> {
        let (gateway, last_lines) = (self.clone(), self.last_moments()?);
        let taken_over = self.store.transact(move |tx| {
            let version = env!("CARGO_PKG_VERSION");
            tx.log(&Event::new("start", json!({ "version": version, "catalog": catalog::version() })))?;
            tx.log(&rules_loaded(&gateway.rules()))?;
            operators::add_first(tx, &gateway.settings.first_token)?;
            let node = tx.node().to_owned();
            settle::recover(tx, &gateway.terms, &node, &last_lines)?;
            Ok((Stops::read(&tx.view())?, action::live(&tx.view())?))
        });
        let (stops, live) = taken_over.await?;
        self.gate.change(|current| *current = stops);
        for action in live.iter().filter(|action| action.state == State::Unknown) {
            tokio::spawn(self.clone().reconcile(action.id));
        }
        Ok(())
    }

    pub(super) async fn keep_up(self: Arc<Self>) {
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

    /// The lines of the last run's final second, if it did not shut down in good order.
    fn last_moments(&self) -> Result<Vec<Line>, StoreError> {
        let log = self.store.log();
        let (mut cursor, mut lines) = (log.end()?, Vec::new());
        let mut since = None;
        loop {
            let page = log.before(cursor)?;
            for text in page.lines().rev() {
                let line: Line = serde_json::from_slice(text)?;
                let since = *since.get_or_insert(later(line.time, -LAST_MOMENTS));
                if line.time < since || matches!(line.event.as_deref(), Some("shutdown" | "start")) {
                    return Ok(lines);
                }
                lines.extend(line.note.fingerprint.is_some().then_some(line));
            }
            if page.lines.is_empty() {
                return Ok(lines);
            }
            cursor = page.next;
        }
    }
}

pub fn rules_loaded(rules: &RuleSet) -> Event<'static> {
    Event::new("rules-loaded", json!({ "rules_digest": rules.digest(), "count": rules.len() }))
}

fn tidy(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    review::expire(tx, BATCH)?;
    tx.sweep(BATCH)
}
