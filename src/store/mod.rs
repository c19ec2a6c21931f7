//! The durable state and the signed log. A transaction changes both or neither.

mod backend;
mod bulk;
mod chain;
mod embedded;
mod folder;
mod format;
mod keys;
mod lapsing;
mod postgres;
mod reader;
mod table;
mod verify;
mod writer;

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use backend::{Backend, Entry, Rows, RowsMut, Space, Span, StoreError, copy};
pub use bulk::{Loader, Snapshot};
pub use chain::{Seal, Signer};
pub use embedded::Embedded;
pub use folder::{Addresses, Folder, FolderError};
pub use lapsing::Lapsing;
pub use postgres::Postgres;
pub use reader::{Cursor, Log, Page};
pub use table::{Table, Tx, View, Written, sortable};
use tokio::sync::watch;
pub use verify::{Broken, Intact, Seqs, Verifier, public_key};
pub use writer::Commit;
use writer::Queue;

use crate::clock::Clock;

/// A handle on the store. Work from all handles is committed in groups, in the order it was handed in.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    queue: Arc<Queue>,
    clock: Clock,
    node: Arc<str>,
}

impl Store {
    /// Checks the store's format, finds the head of this node's chain, and starts the writer, whose first commit
    /// raises an earlier format.
    pub fn open(backend: Arc<dyn Backend>, signer: Signer, clock: Clock) -> Result<Self, StoreError> {
        let node = signer.node.as_str().into();
        let queue = writer::start(backend.clone(), signer, clock.clone())?;
        Ok(Self { backend, queue, clock, node })
    }

    /// Runs `work` alone against the current state. It is queued at once, whether or not the result is awaited.
    ///
    /// An error from `work` is a failure of the store, and shuts it. A refusal belongs in `T`.
    pub fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T, StoreError> + Send + 'static,
    ) -> Commit<T> {
        self.queue.transact(work)
    }

    /// Queues one record for the log.
    pub fn append(&self, record: &impl serde::Serialize) -> Result<Commit<()>, StoreError> {
        self.queue.append(record)
    }

    /// Reads the committed state.
    pub fn view<T>(&self, read: impl FnOnce(&View<'_>) -> Result<T, StoreError>) -> Result<T, StoreError> {
        read(&View::new(&*self.backend.snapshot()?, self.clock.now()))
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
