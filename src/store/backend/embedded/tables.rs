//! What the redb file holds.

use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, TableDefinition, TableError, WriteTransaction};

use super::file::DatabaseFile;
use crate::store::backend::format;
use crate::store::backend::rows::{Changes, KeyValue, RowBytes, Rows, Scan, Space, Spaces};
use crate::store::error::StoreError;

/// The keyed tables as of one commit. A new file has neither.
pub struct KeyedTables(Spaces<Option<ReadOnlyTable<Bytes, Bytes>>>);

type Bytes = &'static [u8];

const KEYED: Spaces<TableDefinition<'_, Bytes, Bytes>> =
    Spaces { state: TableDefinition::new("state"), log: TableDefinition::new("log") };
/// The changes of each recent commit, by its number.
pub const GROUPS: TableDefinition<'_, u64, Bytes> = TableDefinition::new("groups");

pub fn open<K: redb::Key + 'static, V: redb::Value + 'static>(
    tx: &ReadTransaction,
    table: TableDefinition<'_, K, V>,
) -> Result<Option<ReadOnlyTable<K, V>>, StoreError> {
    match tx.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => table.map(Some).map_err(StoreError::failed),
    }
}

/// Oldest first.
pub fn each_group(
    file: &DatabaseFile,
    mut visit: impl FnMut(u64, &[u8]) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let Some(groups) = open(&file.read()?, GROUPS)? else { return Ok(()) };
    groups.iter().map_err(StoreError::failed)?.try_for_each(|row| {
        let (number, group) = row.map_err(StoreError::failed)?;
        visit(number.value(), group.value())
    })
}

/// Earlier versions open both keyed tables before they read it.
pub fn write_format(tx: &WriteTransaction, number: &[u8]) -> Result<(), redb::Error> {
    tx.open_table(KEYED.log)?;
    tx.open_table(KEYED.state)?.insert(format::KEY, number)?;
    Ok(())
}

/// Into the keyed tables.
pub fn write(tx: &WriteTransaction, changes: &Changes) -> Result<(), redb::Error> {
    for space in Space::BOTH.into_iter().filter(|space| !changes.of(*space).is_empty()) {
        let mut table = tx.open_table(*KEYED.of(space))?;
        for (key, value) in changes.of(space) {
            match value {
                Some(value) => table.insert(&**key, &**value)?,
                None => table.remove(&**key)?,
            };
        }
    }
    Ok(())
}

impl KeyedTables {
    pub fn read(file: &DatabaseFile) -> Result<Self, StoreError> {
        let tx = file.read()?;
        Ok(Self(Spaces { state: open(&tx, KEYED.state)?, log: open(&tx, KEYED.log)? }))
    }

    /// False if that cannot be told.
    pub fn lacks(&self, space: Space, key: &[u8]) -> bool {
        self.0.of(space).as_ref().is_none_or(|table| matches!(table.get(key), Ok(None)))
    }
}

impl Rows for KeyedTables {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        let Some(table) = self.0.of(space) else { return Ok(None) };
        Ok(table.get(key).map_err(StoreError::failed)?.map(|value| value.value().into()))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        let (mut found, mut bytes) = (Vec::new(), 0);
        let Some(table) = self.0.of(space) else { return Ok(found) };
        let mut rows = scan.walk(table.range(scan.keys.clone()).map_err(StoreError::failed)?);
        while !scan.is_filled_by(found.len(), bytes)
            && let Some((key, value)) = rows.next().transpose().map_err(StoreError::failed)?
        {
            let value = if scan.keys_only { RowBytes::default() } else { value.value().into() };
            bytes += value.len();
            found.push((key.value().into(), value));
        }
        Ok(found)
    }
}
