//! Getting a stop into force at once, and into the store whenever that can be written.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::gate::Gate;
use crate::action::stop::{self, Lift, Stops};
use crate::store::{Folder, FolderError, StopScope, Store, StoreError, UnrecordedStop};

pub struct Stopper {
    store: Store,
    gate: Arc<Gate>,
    folder: Folder,
    unrecorded: Mutex<BTreeSet<UnrecordedStop>>,
    /// So that a `resume` is not overtaken by the record of an earlier stop.
    recording: tokio::sync::Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum StopError {
    #[error("the stop is in force at this gateway, also after a restart, and will be recorded when it can be: {0}")]
    Unrecorded(StoreError),
    #[error("the stop is in force, but a restart would lift it: {0}; and in the state folder: {1}")]
    Unkept(StoreError, FolderError),
}

impl Stopper {
    /// Puts in force the stops that an earlier run could not record.
    pub fn new(store: Store, gate: Arc<Gate>, folder: Folder) -> Result<Self, FolderError> {
        let kept = folder.unrecorded_stops()?;
        let stopper = Self { store, gate, folder, unrecorded: Mutex::default(), recording: <_>::default() };
        stopper.change(|stops| stops.extend(kept));
        Ok(stopper)
    }

    /// It is in force before this first waits, whatever it returns.
    pub async fn stop(&self, scope: StopScope, operator: &str) -> Result<(), StopError> {
        let stop = UnrecordedStop { operator: operator.into(), scope };
        self.change(|stops| stops.insert(stop.clone()));
        let _alone = self.recording.lock().await;
        self.record_all().await.map_err(|error| match self.folder.keep_stop(&stop) {
            Ok(()) => StopError::Unrecorded(error),
            Err(unkept) => StopError::Unkept(error, unkept),
        })
    }

    /// Returns the stops that remain. What a stop left undone is done first, so that no approval outlives it.
    pub async fn resume(&self, lift: Lift, operator: String) -> Result<Stops, StoreError> {
        let _alone = self.recording.lock().await;
        self.record_all().await?;
        self.void(None).await?;
        let gate = self.gate.clone();
        let resume = self.store.transact(move |tx| {
            let remaining = stop::resume(tx, &lift, &operator)?;
            gate.adopt_stored(&tx.view()).map(|()| remaining)
        });
        resume.await
    }

    /// Records the stops that could not be recorded before, if there are any.
    pub async fn catch_up(&self) -> Result<bool, StoreError> {
        let Ok(_alone) = self.recording.try_lock() else { return Ok(false) };
        let is_behind = !self.unrecorded.lock().is_empty();
        self.record_all().await.map(|()| is_behind)
    }

    /// Ends the holds and unused approvals of whoever is stopped, between other agents' calls. Returns their number.
    pub async fn void(&self, operator: Option<&str>) -> Result<usize, StoreError> {
        let (store, mut voided) = (self.store.clone(), 0);
        let batches = tokio::task::spawn_blocking(move || store.view(stop::to_void));
        for batch in batches.await.map_err(|_| StoreError::Closed)?? {
            let operator = operator.map(str::to_owned);
            voided += self.store.transact(move |tx| stop::void_batch(tx, &batch, operator.as_deref())).await?;
        }
        Ok(voided)
    }

    async fn record_all(&self) -> Result<(), StoreError> {
        let unrecorded = self.unrecorded.lock().clone();
        for stop in unrecorded {
            let (gate, UnrecordedStop { operator, scope }) = (self.gate.clone(), stop.clone());
            let record = self.store.transact(move |tx| {
                stop::stop(tx, &scope, &operator)?;
                gate.adopt_stored(&tx.view())
            });
            record.await?;
            self.folder.forget_stop(&stop);
            self.change(|stops| stops.remove(&stop));
        }
        Ok(())
    }

    fn change<T>(&self, change: impl FnOnce(&mut BTreeSet<UnrecordedStop>) -> T) {
        let (mut unrecorded, mut stops) = (self.unrecorded.lock(), Stops::default());
        change(&mut unrecorded);
        unrecorded.iter().for_each(|stop| stops.add(&stop.scope));
        self.gate.set_unrecorded(stops);
    }
}
