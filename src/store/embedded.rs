//! The default backend: one redb file.

use std::ops::Range;
use std::path::Path;

use redb::{Builder, Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Backend, Entry, Rows, RowsMut, Space, Span, StoreError};

pub struct Embedded(Database);

type Bytes = &'static [u8];

const STATE: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("state");
const LOG: TableDefinition<'_, Bytes, Bytes> = TableDefinition::new("log");

/// redb's default of 1 GiB would fill with log pages that are never read again.
const CACHE_BYTES: usize = 8 << 20;

struct Tables<T> {
    state: T,
    log: T,
}

impl Embedded {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::new(Builder::new().set_cache_size(CACHE_BYTES).create(path))
    }

    pub(super) fn new(opened: Result<Database, DatabaseError>) -> Result<Self, StoreError> {
        let embedded = match opened {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Err(StoreError::InUse),
            opened => Self(opened.map_err(failed)?),
        };
        if embedded.0.begin_read().map_err(failed)?.list_tables().map_err(failed)?.next().is_none() {
            // Opening the tables for writing creates them.
            embedded.write(&mut |_| Ok(()))?;
        }
        Ok(embedded)
    }
}

impl Backend for Embedded {
    fn write(&self, work: &mut dyn FnMut(&mut dyn RowsMut) -> Result<(), StoreError>) -> Result<(), StoreError> {
        let tx = self.0.begin_write().map_err(failed)?;
        work(&mut Tables { state: tx.open_table(STATE).map_err(failed)?, log: tx.open_table(LOG).map_err(failed)? })?;
        tx.commit().map_err(failed)
    }

    fn snapshot(&self) -> Result<Box<dyn Rows + '_>, StoreError> {
        let tx = self.0.begin_read().map_err(failed)?;
        Ok(Box::new(Tables { state: tx.open_table(STATE).map_err(failed)?, log: tx.open_table(LOG).map_err(failed)? }))
    }
}

impl<T> Tables<T> {
    fn of(&self, space: Space) -> &T {
        match space {
            Space::State => &self.state,
            Space::Log => &self.log,
        }
    }

    fn of_mut(&mut self, space: Space) -> &mut T {
        match space {
            Space::State => &mut self.state,
            Space::Log => &mut self.log,
        }
    }
}

impl<T: ReadableTable<Bytes, Bytes>> Rows for Tables<T> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.of(space).get(key).map_err(failed)?.map(|value| value.value().to_vec()))
    }

    fn scan(&self, space: Space, span: Span<'_>) -> Result<Vec<Entry>, StoreError> {
        let mut rows = self.of(space).range(span.keys).map_err(failed)?;
        std::iter::from_fn(|| if span.backwards { rows.next_back() } else { rows.next() })
            .take(span.limit)
            .map(|row| row.map(|(key, value)| (key.value().to_vec(), value.value().to_vec())).map_err(failed))
            .collect()
    }
}

impl RowsMut for Tables<redb::Table<'_, Bytes, Bytes>> {
    fn put(&mut self, space: Space, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
        self.of_mut(space).insert(key, value).map(drop).map_err(failed)
    }

    fn remove(&mut self, space: Space, key: &[u8]) -> Result<(), StoreError> {
        self.of_mut(space).remove(key).map(drop).map_err(failed)
    }

    fn remove_range(&mut self, space: Space, keys: Range<&[u8]>) -> Result<(), StoreError> {
        self.of_mut(space).retain_in(keys, |_, _| false).map_err(failed)
    }
}

fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(error.to_string())
}
