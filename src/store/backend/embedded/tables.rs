//! What the redb file holds.

use redb::{Database, ReadOnlyTable, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::failed;
use super::journal::Epoch;
use crate::store::backend::rows::{Entry, Rows, Scan, Space, Spaces, Value};
use crate::store::error::StoreError;

pub type Tables = Spaces<ReadOnlyTable<Bytes, Bytes>>;

/// A row's new value, or `None` to remove it.
pub type Change<'a> = (Space, &'a [u8], Option<&'a [u8]>);

type Bytes = &'static [u8];

const STATE: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("state");
const LOG: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("log");
/// The oldest epoch of the journal whose commits this file lacks. A store at rest has none.
const EPOCH: TableDefinition<'_, (), Epoch> = TableDefinition::new("epoch");

pub fn create(database: &Database) -> Result<(), StoreError> {
    let is_new = database.begin_read().map_err(failed)?.list_tables().map_err(failed)?.next().is_none();
    // Opening the tables for writing creates them.
    if is_new { write(database, [], None) } else { Ok(()) }
}

pub fn read(database: &Database) -> Result<Tables, StoreError> {
    let tx = database.begin_read().map_err(failed)?;
    Ok(Spaces { state: tx.open_table(STATE).map_err(failed)?, log: tx.open_table(LOG).map_err(failed)? })
}

pub fn epoch(database: &Database) -> Result<Option<Epoch>, StoreError> {
    match database.begin_read().map_err(failed)?.open_table(EPOCH) {
        // Format 1 had no journal.
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(table.map_err(failed)?.get(()).map_err(failed)?.map(|epoch| epoch.value())),
    }
}

pub fn write<'a>(
    database: &Database,
    changes: impl IntoIterator<Item = Change<'a>>,
    epoch: Option<Epoch>,
) -> Result<(), StoreError> {
    let commit = || -> Result<(), redb::Error> {
        let mut tx = database.begin_write()?;
        // Without this, a start after a crash reads the whole file.
        tx.set_quick_repair(true);
        let mut tables = Spaces { state: tx.open_table(STATE)?, log: tx.open_table(LOG)? };
        for (space, key, value) in changes {
            match value {
                Some(value) => tables.of_mut(space).insert(key, value)?,
                None => tables.of_mut(space).remove(key)?,
            };
        }
        drop(tables);
        match epoch {
            Some(epoch) => drop(tx.open_table(EPOCH)?.insert((), epoch)?),
            None => drop(tx.open_table(EPOCH)?.remove(())?),
        }
        Ok(tx.commit()?)
    };
    commit().map_err(failed)
}

impl Rows for Tables {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Value>, StoreError> {
        Ok(self.of(space).get(key).map_err(failed)?.map(|value| value.value().into()))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<Entry>, StoreError> {
        let mut rows = scan.walk(self.of(space).range(scan.keys.clone()).map_err(failed)?);
        let (mut found, mut bytes) = (Vec::new(), 0);
        while !scan.is_filled_by(found.len(), bytes)
            && let Some((key, value)) = rows.next().transpose().map_err(failed)?
        {
            let value = if scan.keys_only { Value::default() } else { value.value().into() };
            bytes += value.len();
            found.push((key.value().into(), value));
        }
        Ok(found)
    }
}
