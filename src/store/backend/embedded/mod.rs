//! The default backend: one redb file, behind a journal.
//!
//! A redb commit rewrites a dozen scattered pages. So a commit is made durable by one write to the journal, and is read
//! from memory until a checkpoint has moved it into redb, together with hundreds of others.

mod journal;
mod recent;
mod tables;

#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use redb::{Builder, Database, DatabaseError};

use super::rows::{Backend, Changes, Rows, Space};
use crate::store::error::StoreError;
use crate::store::writer::format;
use journal::Epoch;
pub use journal::Journal;
#[cfg(test)]
pub use journal::Medium;
use recent::{Draft, Recent};

pub struct Embedded {
    committed: RwLock<Recent>,
    /// After a failure there is no telling what the files hold, short of opening them again.
    writer: Mutex<Result<Writer, StoreError>>,
    /// It stays open, and locked, when the writer has failed.
    _database: Arc<Database>,
}

struct Writer {
    database: Arc<Database>,
    journal: Journal,
    checkpoint: Option<Checkpoint>,
}

/// One half of the journal on its way into redb, while commits go on in the other.
struct Checkpoint {
    thread: JoinHandle<Result<(), StoreError>>,
    changes_since: Vec<u8>,
}

/// redb's default of 1 GiB would fill with log pages that are never read again.
const CACHE_BYTES: usize = 16 << 20;
/// The more a checkpoint takes, the more rows share each page that it writes.
const JOURNAL_BYTES: usize = 32 << 20;
/// A scan steps over each row that was lately removed, and half a journal could hold 500,000 removals.
const MAX_RECENT_ROWS: usize = 8192;
/// Bounds what is gone if the journal is ever lost.
const MAX_AGE: Duration = Duration::from_secs(10);

impl Embedded {
    /// The journal is `store.journal`, in the same folder.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let journal = Journal::new(Box::new(path.with_file_name(journal::NAME)), JOURNAL_BYTES);
        Self::new(Builder::new().set_cache_size(CACHE_BYTES).create(path), journal)
    }

    pub(in crate::store) fn new(
        opened: Result<Database, DatabaseError>,
        mut journal: Journal,
    ) -> Result<Self, StoreError> {
        let database = match opened {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Err(StoreError::InUse),
            opened => Arc::new(opened.map_err(failed)?),
        };
        tables::create(&database)?;
        let mut rows = Recent::of(&database)?;
        // This refuses a later format, whose journal could be misread.
        format::is_current(&rows)?;
        if let Some(epoch) = tables::epoch(&database)? {
            journal.replay(epoch, |changes| rows.replay(changes))?;
        }
        let writer = Writer { database: database.clone(), journal, checkpoint: None };
        Ok(Self { committed: RwLock::new(rows), writer: Mutex::new(Ok(writer)), _database: database })
    }

    fn rows(&self) -> Recent {
        self.committed.read().clone()
    }

    /// Shows readers the rows that `store` returns.
    fn publish(
        &self,
        writer: &mut Result<Writer, StoreError>,
        store: impl FnOnce(&mut Writer) -> Result<Recent, StoreError>,
    ) -> Result<(), StoreError> {
        let stored = store(writer.as_mut().map_err(|error| error.clone())?);
        let rows = stored.inspect_err(|error| *writer = Err(error.clone()))?;
        let _freed_after_the_lock = std::mem::replace(&mut *self.committed.write(), rows);
        Ok(())
    }
}

impl Backend for Embedded {
    fn write(&self, work: &mut dyn FnMut(&dyn Rows) -> Result<Changes, StoreError>) -> Result<(), StoreError> {
        let mut writer = self.writer.lock();
        let mut draft = Draft::on(self.rows());
        let changes = work(&draft.rows)?;
        for space in Space::BOTH {
            changes.of(space).iter().try_for_each(|(key, value)| draft.change((space, key, value.as_deref())))?;
        }
        self.publish(&mut writer, |writer| writer.commit(self.rows(), draft))
    }

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        Ok(Box::new(self.rows()))
    }

    fn rest(&self) -> Result<(), StoreError> {
        self.publish(&mut self.writer.lock(), |writer| {
            let rows = writer.catch_up(self.rows())?;
            writer.journal.retire(|| rows.store(&writer.database, None))?;
            Recent::of(&writer.database)
        })
    }
}

impl Writer {
    /// Makes a draft on `before` durable, and returns the rows with it.
    fn commit(&mut self, before: Recent, Draft { mut rows, changes }: Draft) -> Result<Recent, StoreError> {
        let is_due = rows.len() > MAX_RECENT_ROWS || self.journal.age() > MAX_AGE;
        let must_turn = (is_due && self.checkpoint.is_none()) || !self.journal.has_room_for(&changes);
        if must_turn || self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.thread.is_finished()) {
            let before = self.catch_up(before)?;
            rows = before.clone();
            rows.replay(&changes)?;
            if must_turn {
                let Some(epoch) = self.journal.turn_for(&changes) else { return self.store_at_once(&rows) };
                self.begin_checkpoint(before, epoch)?;
            }
        }
        self.journal.append(&changes)?;
        self.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.changes_since.extend_from_slice(&changes));
        Ok(rows)
    }

    /// For a huge commit, and the first after a start or a rest: redb must name the epoch before a frame has it.
    fn store_at_once(&mut self, rows: &Recent) -> Result<Recent, StoreError> {
        self.journal.start_over(|epoch| rows.store(&self.database, Some(epoch)))?;
        Recent::of(&self.database)
    }

    fn begin_checkpoint(&mut self, rows: Recent, next: Epoch) -> Result<(), StoreError> {
        let database = self.database.clone();
        let thread = thread::Builder::new().name("checkpoint".into()).spawn(move || rows.store(&database, Some(next)));
        self.checkpoint = Some(Checkpoint { thread: thread.map_err(failed)?, changes_since: Vec::new() });
        Ok(())
    }

    /// Waits for any checkpoint, and returns the same rows on top of what redb has now.
    fn catch_up(&mut self, rows: Recent) -> Result<Recent, StoreError> {
        let Some(Checkpoint { thread, changes_since }) = self.checkpoint.take() else { return Ok(rows) };
        thread.join().map_err(|_| failed("a checkpoint broke off"))??;
        let mut rows = Recent::of(&self.database)?;
        rows.replay(&changes_since).map(|()| rows)
    }
}

fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(error.to_string())
}
