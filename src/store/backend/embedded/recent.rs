//! The rows as they are now: redb's, under the changes that only the journal has yet.

use std::sync::Arc;

use minicbor::Decoder;
use minicbor::bytes::ByteSlice;
use redb::Database;
use std::collections::BTreeMap;

use super::failed;
use super::journal::Epoch;
use super::tables::{self, Change, Tables};
use crate::store::backend::changes::scan_through;
use crate::store::backend::rows::{Entry, Key, Rows, Scan, Space, Spaces, Value};
use crate::store::error::StoreError;

/// A clone is cheap, and later changes do not touch it.
#[derive(Clone)]
pub struct Recent {
    /// `None` hides a row that redb has.
    changed: Arc<Spaces<BTreeMap<Key, Option<Value>>>>,
    stored: Arc<Tables>,
}

/// A commit under way.
pub struct Draft {
    pub rows: Recent,
    /// For the journal: a sequence of CBOR arrays, each `[is in the log, key, value or null]`.
    pub changes: Vec<u8>,
}

type Encoded<'a> = (bool, &'a ByteSlice, Option<&'a ByteSlice>);

impl Recent {
    pub fn of(database: &Database) -> Result<Self, StoreError> {
        Ok(Self { changed: Arc::default(), stored: Arc::new(tables::read(database)?) })
    }

    /// How many rows differ from redb's.
    pub fn len(&self) -> usize {
        self.changed.state.len() + self.changed.log.len()
    }

    /// Writes the changes into redb, which must not have changed since [`Self::of`].
    pub fn store(&self, database: &Database, epoch: Option<Epoch>) -> Result<(), StoreError> {
        let of = |space| self.changed.of(space).iter().map(move |(key, value)| (space, &**key, value.as_deref()));
        tables::write(database, of(Space::State).chain(of(Space::Log)), epoch)
    }

    /// Makes a [`Draft`]'s changes again.
    pub fn replay(&mut self, changes: &[u8]) -> Result<(), StoreError> {
        let mut decoder = Decoder::new(changes);
        while decoder.position() < changes.len() {
            let (is_log, key, value) = decoder.decode::<Encoded<'_>>().map_err(failed)?;
            self.change((if is_log { Space::Log } else { Space::State }, key, value.map(|value| &**value)))?;
        }
        Ok(())
    }

    fn change(&mut self, (space, key, value): Change<'_>) -> Result<(), StoreError> {
        // Most actions begin and end between two checkpoints, and so never reach redb.
        if value.is_none() && self.stored.get(space, key)?.is_none() {
            Arc::make_mut(&mut self.changed).of_mut(space).remove(key);
        } else {
            Arc::make_mut(&mut self.changed).of_mut(space).insert(Key::from_slice(key), value.map(Arc::from));
        }
        Ok(())
    }
}

impl Rows for Recent {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Value>, StoreError> {
        match self.changed.of(space).get(key) {
            Some(value) => Ok(value.clone()),
            None => self.stored.get(space, key),
        }
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<Entry>, StoreError> {
        scan_through(self.changed.of(space), Option::as_ref, &*self.stored, space, scan)
    }
}

impl Draft {
    pub fn on(rows: Recent) -> Self {
        Self { rows, changes: Vec::with_capacity(64 << 10) }
    }

    pub fn change(&mut self, change @ (space, key, value): Change<'_>) -> Result<(), StoreError> {
        let encoded: Encoded<'_> = (space == Space::Log, key.into(), value.map(Into::into));
        minicbor::encode(encoded, &mut self.changes).map_err(failed)?;
        self.rows.change(change)
    }
}
