//! The default backend: one redb file.
//!
//! Changing a row in a keyed table rewrites several scattered pages. So a commit only adds its changes, as one value, to
//! a sequential table. They are read from memory until a later commit has folded them into the keyed tables.
//!
//! The file reuses freed space and does not shrink, so an ended action's encrypted parameters can stay in it a while.

mod committed;
mod encoding;
mod file;
mod folding;
mod old_journal;
mod tables;

#[cfg(test)]
mod tests;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use parking_lot::{Mutex, RwLock};
use redb::backends::FileBackend;

use self::committed::Committed;
use self::file::DatabaseFile;
use self::folding::Folding;
pub use self::folding::Thresholds;
use self::old_journal::IfDamaged;
use self::tables::{GROUPS, KeyedTables};
use super::format;
use super::rows::{Backend, Changes, Expected, Rows, Space, Work};
use crate::store::error::StoreError;

pub struct Embedded {
    committed: RwLock<Committed>,
    /// After a failure there is no telling what the file holds, short of opening it again.
    folding: Mutex<Result<Folding, StoreError>>,
    file: DatabaseFile,
}

impl Embedded {
    /// Checks every page of the file, and refuses a damaged one. So a start takes longer as the log grows. Nothing
    /// checks the pages afterwards.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::open_with(path, IfDamaged::Refuse)
    }

    /// Opens a store of format 2 with as much of its damaged journal as can be read. `before` runs before the rest is lost.
    pub fn salvage(path: &Path, before: &dyn Fn() -> Result<(), StoreError>) -> Result<Self, StoreError> {
        Self::open_with(path, IfDamaged::Salvage(before))
    }

    fn open_with(path: &Path, if_damaged: IfDamaged<'_>) -> Result<Self, StoreError> {
        let open = || OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path);
        let file = DatabaseFile::open(|| open().map(FileBackend::new))?;
        old_journal::absorb(&file, &path.with_file_name(old_journal::NAME), if_damaged)?;
        Self::load(file, Thresholds::DEFAULT)
    }

    #[cfg(test)]
    pub fn on(disk: &(impl redb::StorageBackend + Clone), thresholds: Thresholds) -> Result<Self, StoreError> {
        Self::load(DatabaseFile::open(|| Ok(disk.clone()))?, thresholds)
    }

    fn load(file: DatabaseFile, thresholds: Thresholds) -> Result<Self, StoreError> {
        let stored = KeyedTables::read(&file)?;
        // This refuses a later format, whose groups could be misread.
        format::is_current(&stored)?;
        let (mut committed, mut folding) = (Committed::new(stored), Folding::new(thresholds));
        tables::each_group(&file, |number, group| {
            folding.add_group(number, group.len());
            committed.apply(encoding::decode(group)?);
            Ok(())
        })?;
        Ok(Self { committed: RwLock::new(committed), folding: Mutex::new(Ok(folding)), file })
    }

    fn committed(&self) -> Committed {
        self.committed.read().clone()
    }

    fn commit(&self, folding: &mut Folding, changes: Changes) -> Result<(), StoreError> {
        let group = encoding::encode(&changes)?;
        let slice = folding.next_slice(self.committed().unfolded(), &changes);
        let (spent, number) = (folding.take_spent(group.len()), folding.next_number());
        self.file.commit(|tx| {
            tables::write(tx, &slice)?;
            // Earlier versions know nothing of groups, so they must find the number that makes them refuse the file.
            if let Some(Some(number)) = changes.state.get(format::KEY) {
                tables::write_format(tx, number)?;
            }
            let mut groups = tx.open_table(GROUPS)?;
            if !spent.is_empty() {
                groups.retain_in(spent, |_, _| false)?;
            }
            groups.insert(number, group.as_slice())?;
            Ok(())
        })?;
        folding.add_group(number, group.len());
        let stored = KeyedTables::read(&self.file)?;
        let mut committed = self.committed.write();
        committed.move_onto(stored, &slice);
        committed.apply(changes);
        Ok(())
    }
}

impl Backend for Embedded {
    fn write(&self, _: &Expected, work: &mut Work<'_>) -> Result<(), StoreError> {
        let mut writer = self.folding.lock();
        let folding = writer.as_mut().map_err(|error| error.clone())?;
        let changes = work(&self.committed())?;
        if Space::BOTH.iter().all(|space| changes.of(*space).is_empty()) {
            return Ok(());
        }
        self.commit(folding, changes).inspect_err(|error| *writer = Err(error.clone()))
    }

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        Ok(Box::new(self.committed()))
    }
}
