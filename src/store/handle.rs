//! What the rest of the program holds.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::backend::rows::{Backend, Expected};
use super::error::StoreError;
use super::log::chain::LogSigner;
use super::log::reader::Log;
use super::state::bad_rows::BadRows;
use super::state::tx::Tx;
use super::state::view::View;
use super::writer::group::Committer;
use super::writer::job::Commit;
use super::writer::queue::WriteQueue;
use crate::clock::Clock;

/// A handle on the store. Work from all handles is committed in groups, in the order it was handed in.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    queue: Arc<WriteQueue>,
    bad_rows: Arc<BadRows>,
    clock: Clock,
    node: Arc<str>,
}

impl Store {
    /// Checks the store's format, finds the head of this node's chain, and starts the writer, whose first commit
    /// raises an earlier format.
    pub fn open(backend: Arc<dyn Backend>, signer: LogSigner, clock: Clock) -> Result<Self, StoreError> {
        let node = signer.node.as_str().into();
        let bad_rows = Arc::<BadRows>::default();
        let queue = WriteQueue::start(Committer::new(backend.clone(), signer, bad_rows.clone(), clock.clone())?);
        Ok(Self { backend, queue, bad_rows, clock, node })
    }

    /// Runs `work` alone against the current state. It is queued at once, whether or not the result is awaited.
    ///
    /// If `work` fails with [`StoreError::BadRow`], it alone is rolled back. Any other error from it is a failure of the
    /// store, and shuts it. A refusal belongs in `T`.
    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Commit<T> {
        self.queue.transact(work)
    }

    /// Says what the next transaction is likely to read, which spares a shared store a round trip for each row.
    /// Those trips are made under the lock, so name the rows of any transaction that runs for each call.
    pub fn will_read(&self, add: impl FnOnce(&mut Expected)) {
        if self.is_shared() {
            self.queue.will_read(add);
        }
    }

    /// Queues one record for the log.
    pub fn append(&self, record: &impl serde::Serialize) -> Result<Commit<()>, StoreError> {
        self.queue.append(record)
    }

    /// Reads the committed state.
    pub fn view<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let read = read(&View::new(&*self.backend.snapshot()?, &self.bad_rows, self.clock.now()));
        if self.bad_rows.is_any_unlogged() {
            self.queue.nudge();
        }
        read
    }

    /// The full keys of rows that were found not to parse, and that this node has not written or removed since.
    ///
    /// Another node may have, so read a row again in the transaction that acts on it.
    pub fn bad_rows(&self) -> Vec<String> {
        self.bad_rows.keys()
    }

    /// Whether a commit succeeds within `limit`. However many ask, they queue one empty transaction between them.
    pub async fn responds(&self, limit: Duration) -> bool {
        let mut commits = self.commits();
        self.queue.nudge();
        !self.queue.is_closed() && tokio::time::timeout(limit, commits.changed()).await.is_ok() && !self.is_shut()
    }

    pub fn log(&self) -> Log {
        Log::new(self.backend.clone())
    }

    /// Changes after every commit.
    pub fn commits(&self) -> watch::Receiver<()> {
        self.queue.commits()
    }

    /// Tells those who watch [`Self::commits`] of another gateway's.
    pub fn announce_commit(&self) {
        self.queue.announce_commit();
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn is_shared(&self) -> bool {
        self.backend.is_shared()
    }

    /// How many commits have failed because the database was out of reach.
    pub fn outages(&self) -> u64 {
        self.queue.outages()
    }

    /// The last write failed. Unless the database was merely out of reach, nothing more will be written.
    pub fn is_shut(&self) -> bool {
        self.queue.is_shut()
    }

    /// Commits what is queued, and refuses anything later.
    pub async fn close(&self) {
        self.queue.close().await;
    }
}
