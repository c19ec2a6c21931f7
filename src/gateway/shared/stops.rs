//! Getting a stop into force at once, and into the store whenever that can be written.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::gate::Gate;
use crate::action::stop::{self, Stops};
use crate::store::{Store, StoreError};

pub struct Stopper {
    store: Store,
    gate: Arc<Gate>,
    folder: PathBuf,
    unrecorded: Mutex<BTreeSet<Stop>>,
    /// So that a `resume` is not overtaken by the record of an earlier stop.
    recording: tokio::sync::Mutex<()>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Stop {
    operator: String,
    /// `None` is everyone.
    agent: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StopError {
    #[error("the stop is in force at this gateway, also after a restart, and will be recorded when it can be: {0}")]
    Unrecorded(StoreError),
    #[error("the stop is in force, but a restart would lift it: {0}; and in the state folder: {1}")]
    Unkept(StoreError, io::Error),
}

/// A stop that is not recorded is an empty file, `stop+OPERATOR+AGENT`, which takes no block of a full disk.
const PREFIX: &str = "stop+";

impl Stopper {
    /// Puts in force the stops that an earlier run could not record.
    pub fn new(store: Store, gate: Arc<Gate>, folder: PathBuf) -> io::Result<Self> {
        let names = fs::read_dir(&folder)?.map(|file| Ok(file?.file_name())).collect::<io::Result<Vec<_>>>()?;
        let stopper = Self { store, gate, folder, unrecorded: Mutex::default(), recording: <_>::default() };
        stopper.change(|stops| stops.extend(names.iter().filter_map(|name| Stop::named(name.to_str()?))));
        Ok(stopper)
    }

    /// It is in force before this first waits, whatever it returns.
    pub async fn stop(&self, agent: Option<&str>, operator: &str) -> Result<(), StopError> {
        let stop = Stop { operator: operator.into(), agent: agent.map(str::to_owned) };
        self.change(|stops| stops.insert(stop.clone()));
        let _alone = self.recording.lock().await;
        self.record_all().await.map_err(|error| {
            match File::create(self.folder.join(stop.name())).and_then(|_| self.sync()) {
                Ok(()) => StopError::Unrecorded(error),
                Err(unkept) => StopError::Unkept(error, unkept),
            }
        })
    }

    /// Returns the stops that remain. What a stop left undone is done first, so that no approval outlives it.
    pub async fn resume(&self, agent: Option<String>, operator: String) -> Result<Stops, StoreError> {
        let _alone = self.recording.lock().await;
        self.record_all().await?;
        self.void(None).await?;
        let gate = self.gate.clone();
        let resume = self.store.transact(move |tx| {
            let remaining = stop::resume(tx, agent.as_deref(), &operator)?;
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
            let (gate, Stop { operator, agent }) = (self.gate.clone(), stop.clone());
            let record = self.store.transact(move |tx| {
                stop::stop(tx, agent.as_deref(), &operator)?;
                gate.adopt_stored(&tx.view())
            });
            record.await?;
            // A file that stays stops the agent once more, at the next start.
            drop(fs::remove_file(self.folder.join(stop.name())).and_then(|()| self.sync()));
            self.change(|stops| stops.remove(&stop));
        }
        Ok(())
    }

    fn change<T>(&self, change: impl FnOnce(&mut BTreeSet<Stop>) -> T) {
        let (mut unrecorded, mut stops) = (self.unrecorded.lock(), Stops::default());
        change(&mut unrecorded);
        unrecorded.iter().for_each(|stop| stops.add(stop.agent.as_deref()));
        self.gate.set_unrecorded(stops);
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.folder)?.sync_all()
    }
}

impl Stop {
    fn name(&self) -> String {
        format!("{PREFIX}{}+{}", self.operator, self.agent.as_deref().unwrap_or_default())
    }

    fn named(name: &str) -> Option<Self> {
        let (operator, agent) = name.strip_prefix(PREFIX)?.split_once('+')?;
        Some(Self { operator: operator.into(), agent: Some(agent.to_owned()).filter(|agent| !agent.is_empty()) })
    }
}
