//! Group commit: whatever is handed in while the gateway is busy becomes durable with one signature and one sync.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, oneshot, watch};

use super::chain::Chain;
use super::reader::{self, Log};
use super::table::json;
use super::{Backend, RowsMut, Signer, Space, StoreError, Table, Tx, View, format};
use crate::clock::Clock;

/// Resolves once the work is durable.
pub struct Commit<T>(oneshot::Receiver<Result<T, StoreError>>);

pub struct Queue {
    pending: Mutex<Pending>,
    arrived: Notify,
    committed: watch::Sender<()>,
    stopped: watch::Sender<bool>,
}

/// By node, in a shared store: its last line. A commit that seemed to fail may have landed, so only the store knows.
pub const HEADS: Table<String> = Table::new("heads");

/// How long a group may keep growing while work keeps arriving.
const MAX_GATHER: Duration = Duration::from_millis(2);

/// After this long without work, the backend is put to rest.
const QUIET: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Pending {
    jobs: Vec<Job>,
    shut: Option<StoreError>,
    /// Why the last commit failed, if the next may succeed.
    outage: Option<StoreError>,
    outages: u64,
}

enum Job {
    Append(Vec<u8>, oneshot::Sender<Result<(), StoreError>>),
    Transact(Box<dyn Transaction>),
}

trait Transaction: Send {
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<(), StoreError>;

    fn finish(self: Box<Self>, committed: Result<(), StoreError>);
}

struct Work<F, T> {
    work: Option<F>,
    result: Option<T>,
    reply: oneshot::Sender<Result<T, StoreError>>,
}

struct Writer {
    backend: Arc<dyn Backend>,
    chain: Chain,
    /// In a shared store: the node's last line that is known to be stored, and the one after it that may be.
    head: Option<Vec<u8>>,
    in_doubt: Option<Vec<u8>>,
    /// Until then a store that was upgraded, or moved from redb, has no row in `HEADS`.
    has_sealed: bool,
    /// Until it is, every commit begins by raising the format.
    is_current: bool,
    clock: Clock,
    compressor: zstd::bulk::Compressor<'static>,
}

pub fn start(backend: Arc<dyn Backend>, signer: Signer, clock: Clock) -> Result<Arc<Queue>, StoreError> {
    let is_current = format::is_current(&*backend.snapshot()?)?;
    let last_line = Log::new(backend.clone()).last_line_of(&signer.node)?;
    let chain = Chain::new(signer, last_line.as_deref())?;
    let compressor = zstd::bulk::Compressor::new(1).map_err(|error| StoreError::Failed(error.to_string()))?;
    let queue = Arc::new(Queue {
        pending: Mutex::default(),
        arrived: Notify::new(),
        committed: watch::Sender::new(()),
        stopped: watch::Sender::new(false),
    });
    tokio::spawn(queue.clone().pump(Box::new(Writer {
        backend,
        chain,
        head: last_line,
        in_doubt: None,
        has_sealed: false,
        is_current,
        clock,
        compressor,
    })));
    Ok(queue)
}

impl Queue {
    pub fn append(&self, record: &impl Serialize) -> Result<Commit<()>, StoreError> {
        let (reply, commit) = oneshot::channel();
        self.push(Job::Append(json(record)?, reply))?;
        Ok(Commit(commit))
    }

    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Commit<T> {
        let (reply, commit) = oneshot::channel();
        // A shut queue has already put its error in `reply`.
        let _ = self.push(Job::Transact(Box::new(Work { work: Some(work), result: None, reply })));
        Commit(commit)
    }

    pub fn commits(&self) -> watch::Receiver<()> {
        self.committed.subscribe()
    }

    pub fn announce_commit(&self) {
        self.committed.send_replace(());
    }

    pub fn is_shut(&self) -> bool {
        let pending = self.pending.lock();
        pending.shut.is_some() || pending.outage.is_some()
    }

    pub fn outages(&self) -> u64 {
        self.pending.lock().outages
    }

    pub async fn close(&self) {
        self.pending.lock().shut.get_or_insert(StoreError::Closed);
        self.arrived.notify_one();
        let _ = self.stopped.subscribe().wait_for(|stopped| *stopped).await;
    }

    fn push(&self, job: Job) -> Result<(), StoreError> {
        let mut pending = self.pending.lock();
        // A read is sent as soon as its record is queued, so during an outage only transactions get to try.
        let outage = pending.outage.as_ref().filter(|_| matches!(job, Job::Append(..)));
        if let Some(error) = pending.shut.as_ref().or(outage) {
            job.finish(Err(error.clone()));
            return Err(error.clone());
        }
        pending.jobs.push(job);
        if pending.jobs.len() == 1 {
            self.arrived.notify_one();
        }
        Ok(())
    }

    async fn pump(self: Arc<Self>, writer: Box<Writer>) {
        let backend = writer.backend.clone();
        let error = self.commit_groups(writer).await;
        if !matches!(error, StoreError::Closed) {
            tracing::error!("{error}; no call will be sent until the gateway is restarted");
        } else if let Err(error) = rest(backend).await {
            tracing::warn!("{error}; keep store.journal for the next start");
        }
        let left =
            std::mem::replace(&mut *self.pending.lock(), Pending { shut: Some(error.clone()), ..Pending::default() });
        left.jobs.into_iter().for_each(|job| job.finish(Err(error.clone())));
        self.stopped.send_replace(true);
    }

    /// Returns why it stopped.
    async fn commit_groups(&self, mut writer: Box<Writer>) -> StoreError {
        loop {
            let mut jobs = match self.gather(&writer.backend).await {
                Ok(jobs) => jobs,
                Err(error) => return error,
            };
            let committing = tokio::task::spawn_blocking(move || (writer.commit(&mut jobs), writer, jobs));
            let Ok((committed, returned, jobs)) = committing.await else { return StoreError::Closed };
            writer = returned;
            // Before anyone hears of a failure, so that nothing slips in behind it.
            let fatal = self.pending.lock().note(&committed);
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
            match &*self.pending.lock() {
                Pending { jobs, .. } if !jobs.is_empty() => return Ok(jobs.len()),
                Pending { shut: Some(error), .. } => return Err(error.clone()),
                _ => {}
            }
            self.arrived.notified().await;
        }
    }

    /// Waits for work, then lets every task that is ready add its own, since a commit costs as much as several calls.
    async fn gather(&self, backend: &Arc<dyn Backend>) -> Result<Vec<Job>, StoreError> {
        let mut seen = match tokio::time::timeout(QUIET, self.wait_for_work()).await {
            Ok(seen) => seen?,
            Err(_) => {
                rest(backend.clone()).await?;
                self.wait_for_work().await?
            }
        };
        let started = Instant::now();
        loop {
            tokio::task::yield_now().await;
            let mut pending = self.pending.lock();
            if pending.jobs.len() == seen || started.elapsed() > MAX_GATHER {
                return Ok(std::mem::take(&mut pending.jobs));
            }
            seen = pending.jobs.len();
        }
    }
}

async fn rest(backend: Arc<dyn Backend>) -> Result<(), StoreError> {
    tokio::task::spawn_blocking(move || backend.rest()).await.unwrap_or(Err(StoreError::Closed))
}

impl Pending {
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

impl Writer {
    fn commit(&mut self, jobs: &mut [Job]) -> Result<(), StoreError> {
        self.backend.clone().write(&mut |rows| self.apply(rows, jobs))?;
        self.is_current = true;
        if let Some(seal) = self.in_doubt.take() {
            (self.head, self.has_sealed) = (Some(seal), true);
        }
        Ok(())
    }

    /// Going on from any line but our own would sign whatever someone had put into the database.
    fn find_head(&mut self, stored: Option<String>) -> Result<(), StoreError> {
        let (stored, in_doubt) = (stored.map(String::into_bytes), self.in_doubt.take());
        if stored.is_some() && stored == in_doubt {
            self.head = stored;
        } else if stored != self.head && (stored.is_some() || self.has_sealed) {
            let why =
                "this node's chain was changed or rolled back, or another gateway uses a copy of its state folder";
            return Err(StoreError::Damaged(why.into()));
        }
        self.chain.continue_from(self.head.as_deref())
    }

    fn apply(&mut self, rows: &mut dyn RowsMut, jobs: &mut [Job]) -> Result<(), StoreError> {
        let now = self.clock.now();
        let node = self.backend.is_shared().then(|| self.chain.node().to_owned());
        if let Some(node) = &node {
            self.find_head(View::new(rows, now).get(&HEADS, node)?)?;
        }
        self.chain.begin(now);
        if !self.is_current {
            format::upgrade(&mut Tx { rows, chain: &mut self.chain, now })?;
        }
        for job in jobs {
            match job {
                Job::Append(object, _) => self.chain.push(object),
                Job::Transact(work) => work.run(&mut Tx { rows, chain: &mut self.chain, now })?,
            }
        }
        let Some(lines) = self.chain.seal() else { return Ok(()) };
        if let Some(node) = &node {
            let seal = String::from_utf8_lossy(lines.rsplit(|byte| *byte == b'\n').nth(1).unwrap_or_default());
            self.in_doubt = Some(seal.as_bytes().to_vec());
            Tx { rows, chain: &mut self.chain, now }.put(&HEADS, node, &seal.into_owned())?;
        }
        let block = self.compressor.compress(&lines).map_err(|error| StoreError::Failed(error.to_string()))?;
        rows.put(Space::Log, &reader::end(rows)?.key(), &block)
    }
}

impl Job {
    fn finish(self, committed: Result<(), StoreError>) {
        match self {
            Self::Append(_, reply) => drop(reply.send(committed)),
            Self::Transact(work) => work.finish(committed),
        }
    }
}

impl<T: Send, F: FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send> Transaction for Work<F, T> {
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<(), StoreError> {
        self.result = self.work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    }

    fn finish(self: Box<Self>, committed: Result<(), StoreError>) {
        drop(self.reply.send(committed.and(self.result.ok_or(StoreError::Closed))));
    }
}

impl<T> Future for Commit<T> {
    type Output = Result<T, StoreError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|reply| reply.unwrap_or(Err(StoreError::Closed)))
    }
}
