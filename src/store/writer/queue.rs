//! The jobs that wait, and the task that commits them in groups.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};

use super::group::Committer;
use super::job::{Commit, WriteJob};
use crate::store::backend::rows::Expected;
use crate::store::error::StoreError;
use crate::store::state::tx::{Tx, json};

pub struct WriteQueue {
    backlog: Mutex<Backlog>,
    arrived: Notify,
    committed: watch::Sender<()>,
    stopped: watch::Sender<bool>,
}

/// How long a group may keep growing while work keeps arriving.
const MAX_GATHER: Duration = Duration::from_millis(2);
/// A call takes a few turns of the scheduler to get from its socket to the queue.
const MAX_IDLE_TURNS: u32 = 3;

#[derive(Default)]
struct Backlog {
    jobs: Vec<WriteJob>,
    expected: Expected,
    shut: Option<StoreError>,
    /// Why the last commit failed, if the next may succeed.
    outage: Option<StoreError>,
    outages: u64,
}

impl WriteQueue {
    pub fn start(committer: Committer) -> Arc<Self> {
        let queue = Arc::new(Self {
            backlog: Mutex::default(),
            arrived: Notify::new(),
            committed: watch::Sender::new(()),
            stopped: watch::Sender::new(false),
        });
        tokio::spawn(queue.clone().pump(Box::new(committer)));
        queue
    }

    pub fn append(&self, record: &impl Serialize) -> Result<Commit<()>, StoreError> {
        let (job, commit) = WriteJob::append(json(record)?);
        self.push(job).map(|()| commit)
    }

    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Commit<T> {
        let (job, commit) = WriteJob::transact(work);
        // A shut queue has already given the job its error.
        let _ = self.push(job);
        commit
    }

    pub fn will_read(&self, add: impl FnOnce(&mut Expected)) {
        add(&mut self.backlog.lock().expected);
    }

    /// Sees to it that another commit is tried.
    pub fn nudge(&self) {
        let mut backlog = self.backlog.lock();
        if backlog.jobs.is_empty() && backlog.shut.is_none() {
            backlog.jobs.push(WriteJob::transact(|_| Ok(())).0);
            self.arrived.notify_one();
        }
    }

    /// No commit will be tried again.
    pub fn is_closed(&self) -> bool {
        self.backlog.lock().shut.is_some()
    }

    pub fn commits(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    pub fn announce_commit(&self) {
        self.committed.send_replace(());
    }

    pub fn is_shut(&self) -> bool {
        let backlog = self.backlog.lock();
        backlog.shut.is_some() || backlog.outage.is_some()
    }

    pub fn outages(&self) -> u64 {
        self.backlog.lock().outages
    }

    pub async fn close(&self) {
        self.backlog.lock().shut.get_or_insert(StoreError::Closed);
        self.arrived.notify_one();
        let _ = self.stopped.subscribe().wait_for(|stopped| *stopped).await;
    }

    fn push(&self, job: WriteJob) -> Result<(), StoreError> {
        let mut backlog = self.backlog.lock();
        // A read is sent as soon as its record is queued, so during an outage only transactions get to try.
        let outage = backlog.outage.as_ref().filter(|_| matches!(job, WriteJob::Append(..)));
        if let Some(error) = backlog.shut.as_ref().or(outage) {
            job.finish(Err(error.clone()));
            return Err(error.clone());
        }
        backlog.jobs.push(job);
        if backlog.jobs.len() == 1 {
            self.arrived.notify_one();
        }
        Ok(())
    }

    async fn pump(self: Arc<Self>, committer: Box<Committer>) {
        let error = self.commit_groups(committer).await;
        if !matches!(error, StoreError::Closed) {
            tracing::error!("{error}; no call will be sent until the gateway is restarted");
        }
        let left =
            std::mem::replace(&mut *self.backlog.lock(), Backlog { shut: Some(error.clone()), ..Backlog::default() });
        left.jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
        self.stopped.send_replace(true);
    }

    /// Returns why it stopped.
    async fn commit_groups(&self, mut committer: Box<Committer>) -> StoreError {
        loop {
            let (mut jobs, expected) = match self.gather().await {
                Ok(group) => group,
                Err(error) => return error,
            };
            let committing =
                tokio::task::spawn_blocking(move || (committer.commit(&mut jobs, &expected), committer, jobs));
            let Ok((committed, returned, jobs)) = committing.await else { return StoreError::Closed };
            committer = returned;
            // Before anyone hears of a failure, so that nothing slips in behind it.
            let fatal = self.backlog.lock().note(&committed);
            jobs.into_iter().for_each(|job| job.finish(committed.clone()));
            self.announce_commit();
            if let Some(error) = fatal {
                return error;
            }
        }
    }

    /// Returns how many jobs there are.
    async fn wait_for_work(&self) -> Result<usize, StoreError> {
        loop {
            match &*self.backlog.lock() {
                Backlog { jobs, .. } if !jobs.is_empty() => return Ok(jobs.len()),
                Backlog { shut: Some(error), .. } => return Err(error.clone()),
                _ => {}
            }
            self.arrived.notified().await;
        }
    }

    /// Waits for work, then lets every task that is ready add its own, since a commit costs as much as several calls.
    async fn gather(&self) -> Result<(Vec<WriteJob>, Expected), StoreError> {
        let mut seen = self.wait_for_work().await?;
        let started = Instant::now();
        let mut idle_turns = 0;
        loop {
            tokio::task::yield_now().await;
            let mut backlog = self.backlog.lock();
            idle_turns = if backlog.jobs.len() == seen { idle_turns + 1 } else { 0 };
            if idle_turns == MAX_IDLE_TURNS || started.elapsed() > MAX_GATHER {
                return Ok((std::mem::take(&mut backlog.jobs), std::mem::take(&mut backlog.expected)));
            }
            seen = backlog.jobs.len();
        }
    }
}

impl Backlog {
    /// Returns the error if it shuts the store.
    fn note(&mut self, committed: &Result<(), StoreError>) -> Option<StoreError> {
        match committed {
            Ok(()) if self.outage.take().is_some() => tracing::info!("the database is back"),
            Ok(()) => {}
            Err(error @ StoreError::Unreachable(_)) => {
                self.outages += 1;
                if self.outage.replace(error.clone()).is_none() {
                    tracing::error!("{error}; no call will be sent until it is back");
                }
            }
            Err(error) => return Some(self.shut.insert(error.clone()).clone()),
        }
        None
    }
}
