//! Housekeeping: what has expired, what a failed store left undone, and rows that cannot be read.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::Instant;

use crate::action::{Story, changes, repair, review};
use crate::gateway::shared::{Shared, members};
use crate::store::{StoreError, Tx, View};
use crate::users::keys;

const TICK: Duration = Duration::from_millis(500);
const MEMBERS_TICK: Duration = Duration::from_secs(10);
const MEMBERS_PATIENCE: Duration = Duration::from_mins(1);
/// How many rows one transaction takes on, so that calls do not wait behind it.
const BATCH: usize = 256;

/// Until the shutdown. What fails is tried again at the next tick.
pub async fn keep_house(shared: Arc<Shared>) {
    let store = &shared.store;
    let lifetime = shared.actions.keep_changes;
    let is_due = |view: &View<'_>| {
        Ok(review::any_expired(view)? || view.needs_sweep()? || changes::any_outdated(view, lifetime)?)
    };
    for tick in 0_u64.. {
        if tick % 7200 == 0 {
            drop(store.transact(keys::sweep).await);
            shared.callers.forget();
            shared.grants.forget();
        }
        if shared.stopper.catch_up().await.unwrap_or(false) {
            drop(shared.stopper.void(None).await);
            shared.grants.forget();
            shared.waiters.wake_all();
        }
        for key in store.bad_rows() {
            drop(mend(&shared, key).await);
        }
        while store.view(is_due).unwrap_or(false) && store.transact(move |tx| tidy(tx, lifetime)).await.is_ok() {}
        if tokio::time::timeout(TICK, shared.closing()).await.is_ok() {
            return;
        }
    }
}

/// Until the shutdown.
pub async fn follow_members(shared: Arc<Shared>) {
    while tokio::time::timeout(MEMBERS_TICK, shared.closing()).await.is_err() {
        drop(members::find(&shared, None, Instant::now() + MEMBERS_PATIENCE).await);
    }
}

fn tidy(tx: &mut Tx<'_>, keep_changes: SignedDuration) -> Result<(), StoreError> {
    review::expire(tx, BATCH)?;
    changes::sweep(tx, keep_changes, BATCH)?;
    tx.sweep(BATCH)
}

async fn mend(shared: &Shared, key: String) -> Result<(), StoreError> {
    if let Some(id) = repair::action_of(&key) {
        let log = shared.store.log();
        let story =
            tokio::task::spawn_blocking(move || Story::find(&log, id)).await.map_err(|_| StoreError::Closed)??;
        let fingerprint = story.as_ref().and_then(|story| story.lines.first()?.fingerprint.clone());
        shared.store.transact(move |tx| repair::action(tx, id, story)).await?;
        fingerprint.iter().for_each(|fingerprint| shared.waiters.wake(fingerprint));
    } else if repair::is_total(&key) {
        shared.store.transact(move |tx| repair::total(tx, &key)).await?;
    }
    Ok(())
}
