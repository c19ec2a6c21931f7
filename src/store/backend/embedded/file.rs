//! Opening and committing to the redb file, so that damage is never taken for an older store, nor a full disk for damage.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use redb::{
    BackendError, Builder, Database, DatabaseError, ReadTransaction, ReadableDatabase, StorageBackend, StorageError,
    WriteTransaction,
};

use crate::store::error::StoreError;

pub struct DatabaseFile {
    database: Database,
    seen: Arc<FileState>,
}

/// Stands between redb and the file.
///
/// redb refuses even to read once a write has failed, and an operator's token must still be checked on a full disk. So
/// redb is not told: from then on its writes stay in memory, and [`DatabaseFile::commit`] reports the failure.
#[derive(Debug)]
struct Guarded<F> {
    file: F,
    seen: Arc<FileState>,
    prefers_newer_slot: bool,
}

#[derive(Debug, Default)]
struct FileState {
    has_newer_slot: AtomicBool,
    failure: Mutex<Option<FailedWrite>>,
}

#[derive(Debug)]
struct FailedWrite {
    cause: String,
    /// What redb believes that it has done since: the file's length, and pages by offset.
    length: Option<u64>,
    pages: BTreeMap<u64, Vec<u8>>,
}

/// redb's default of 1 GiB would fill with log pages that are never read again.
const CACHE_BYTES: usize = 16 << 20;

/// Places in the file's header, from redb's `docs/design.md`.
const FLAGS: usize = 9;
const PRIMARY_SLOT_FLAG: u8 = 1;
const TWO_PHASE_FLAG: u8 = 4;
const TRANSACTION_IDS: [usize; 2] = [64 + 104, 192 + 104];

impl DatabaseFile {
    /// The header has slots for the last two commits, and one bit, under no checksum, that names the one in force.
    ///
    /// If the other is newer, either a crash cut its commit short or that bit has flipped. redb would go back to the older
    /// in both cases. So once it has found the older slot sound, it is made to take the newer if all its pages verify.
    pub fn open<F: StorageBackend>(open: impl Fn() -> io::Result<F>) -> Result<Self, StoreError> {
        let attempt = |prefers_newer_slot: bool| {
            let seen = Arc::<FileState>::default();
            let (file, header) = (Guarded { file: open()?, seen: seen.clone(), prefers_newer_slot }, seen.clone());
            let database = Builder::new()
                .set_cache_size(CACHE_BYTES)
                .set_check_integrity_on_open(true)
                .set_repair_callback(move |repair| {
                    if !prefers_newer_slot && header.has_newer_slot.load(Ordering::Relaxed) {
                        repair.abort();
                    }
                })
                .create_with_backend(file)?;
            Ok(Self { database, seen })
        };
        let opened = attempt(false);
        let opened = if matches!(opened, Err(DatabaseError::RepairAborted)) { attempt(true) } else { opened };
        opened.map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => StoreError::InUse,
            DatabaseError::Storage(StorageError::Io(error)) if error.kind() != io::ErrorKind::InvalidData => {
                StoreError::failed(error)
            }
            error => StoreError::Damaged(format!("{error}; `countersign restore` makes a new one from a backup")),
        })
    }

    pub fn read(&self) -> Result<ReadTransaction, StoreError> {
        self.database.begin_read().map_err(StoreError::failed)
    }

    pub fn commit(&self, work: impl FnOnce(&WriteTransaction) -> Result<(), redb::Error>) -> Result<(), StoreError> {
        let commit = || -> Result<(), redb::Error> {
            let mut tx = self.database.begin_write()?;
            // With one phase, redb takes a damaged last commit for one that was cut short, and drops it.
            tx.set_two_phase_commit(true);
            work(&tx)?;
            Ok(tx.commit()?)
        };
        let committed = commit().map_err(StoreError::failed);
        self.seen.failure.lock().as_ref().map_or(committed, |failure| Err(StoreError::failed(&failure.cause)))
    }
}

impl<F: StorageBackend> Guarded<F> {
    fn change(
        &self,
        on_disk: impl FnOnce(&F) -> Result<(), BackendError>,
        in_memory: impl FnOnce(&mut FailedWrite),
    ) -> Result<(), BackendError> {
        // Readers must not wait for the disk, so the lock is not held meanwhile.
        let has_failed = self.seen.failure.lock().is_some();
        let cause = if has_failed { Some(String::new()) } else { on_disk(&self.file).err().map(|it| it.to_string()) };
        if let Some(cause) = cause {
            in_memory(self.seen.failure.lock().get_or_insert(FailedWrite {
                cause,
                length: None,
                pages: BTreeMap::new(),
            }));
        }
        Ok(())
    }

    fn check_slots(&self, header: &mut [u8]) -> Option<()> {
        let id = |at: usize| Some(u64::from_le_bytes(*header.get(at..)?.first_chunk()?));
        let [first, second] = TRANSACTION_IDS.map(id);
        let (first, second, flags) = (first?, second?, header.get_mut(FLAGS)?);
        if if *flags & PRIMARY_SLOT_FLAG == 0 { second > first } else { first > second } {
            self.seen.has_newer_slot.store(true, Ordering::Relaxed);
            // After a commit in one phase, redb tries the newer slot first.
            *flags &= if self.prefers_newer_slot { !TWO_PHASE_FLAG } else { !0 };
        }
        Some(())
    }
}

impl<F: StorageBackend> StorageBackend for Guarded<F> {
    fn len(&self) -> Result<u64, BackendError> {
        let believed = self.seen.failure.lock().as_ref().and_then(|failure| failure.length);
        believed.map_or_else(|| self.file.len(), Ok)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        if let Some(page) = self.seen.failure.lock().as_ref().and_then(|it| it.pages.get(&offset)?.get(..out.len())) {
            out.copy_from_slice(page);
            return Ok(());
        }
        self.file.read(offset, out)?;
        if offset == 0 {
            self.check_slots(out);
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.change(|file| file.set_len(length), |failure| failure.length = Some(length))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(F::sync_data, |_| ())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|file| file.write(offset, data), |failure| drop(failure.pages.insert(offset, data.to_vec())))
    }

    fn close(&self) -> Result<(), BackendError> {
        self.file.close()
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.file.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.file.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<(), BackendError> {
        self.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool, BackendError> {
        self.file.query_lock_range(start, end)
    }
}
