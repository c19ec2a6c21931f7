//! Starting up and shutting down.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::reconcile::Reconciler;
use super::replicas::{self, Replica};
use super::{chores, recovery};
use crate::action::{self, Event, settle};
use crate::catalog;
use crate::gateway::shared::Shared;
use crate::store::Table;
use crate::users::{keys, operators};

pub struct Upkeep {
    shared: Arc<Shared>,
    reconciler: Arc<Reconciler>,
}

/// A value derived from the master key that the store was made with.
const KEY_CHECK: Table<String> = Table::new("key-check");

/// How long a shutdown waits for AWS's answers. A call that is still out becomes UNKNOWN at the next start.
const DRAIN: Duration = Duration::from_secs(30);

impl Upkeep {
    /// Takes over whatever the last run left in the store, and starts the background work.
    pub(in crate::gateway) async fn start(shared: Arc<Shared>, first_token: String) -> anyhow::Result<Self> {
        let Shared { store, vault, stopper, .. } = &*shared;
        let (last_lines, cursor) = (recovery::last_moments(&shared, store.node())?, store.log().end()?);
        let (within, key_check) = (shared.clone(), hex::encode(vault.key("check")));
        let taken_over = store.transact(move |tx| {
            if tx.view().get(&KEY_CHECK, "")?.is_some_and(|stored| stored != key_check) {
                return Ok(false);
            }
            tx.put(&KEY_CHECK, "", &key_check)?;
            let version = env!("CARGO_PKG_VERSION");
            tx.log(&Event::new("start", json!({ "version": version, "catalog": catalog::version() })))?;
            tx.log(&within.rules.event())?;
            operators::add_first(tx, &first_token)?;
            keys::settle_unnamed(tx, &within.accounts.first().account().name)?;
            action::recount(tx)?;
            settle::recover(tx, &last_lines, recovery::REASON, |_, flight| flight.node == within.store.node())?;
            within.gate.adopt_stored(&tx.view()).map(|()| true)
        });
        anyhow::ensure!(
            taken_over.await?,
            "the store belongs to another master.key; `countersign store replica` makes a replica's state folder"
        );
        stopper.catch_up().await?;
        stopper.void(None).await?;

        let reconciler = Arc::new(Reconciler::new(shared.clone()));
        reconciler.reconcile_all()?;
        tokio::spawn(chores::keep_house(shared.clone()));
        tokio::spawn(chores::follow_members(shared.clone()));
        if store.is_shared() {
            Replica::start(shared.clone(), reconciler.clone(), cursor);
        }
        Ok(Self { shared, reconciler })
    }

    pub(in crate::gateway) fn reconciler(&self) -> Arc<Reconciler> {
        self.reconciler.clone()
    }

    /// Resolves once a shutdown has begun.
    pub fn closing(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared.closing()
    }

    /// Lets the calls that were sent finish, and ends the log with a line that says so.
    pub async fn shut_down(&self) {
        let Shared { closing, gate, store, .. } = &*self.shared;
        closing.send_replace(true);
        let unanswered = gate.settle(DRAIN).await;
        // Behind any outcome that is still being committed.
        drop(store.transact(move |tx| {
            replicas::sign_off(tx)?;
            tx.log(&Event::new("shutdown", json!({ "unanswered": unanswered })))
        }));
        store.close().await;
    }
}
