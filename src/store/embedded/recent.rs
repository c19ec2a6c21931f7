//! The rows as they are now: redb's, under the changes that only the journal has yet.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::sync::Arc;

use imbl::OrdMap;
use minicbor::Decoder;
use minicbor::bytes::ByteSlice;
use redb::Database;
use smallvec::SmallVec;

use super::failed;
use super::journal::Epoch;
use super::tables::{self, Change, Spaces, Tables};
use crate::store::{Entry, Rows, RowsMut, Space, Span, StoreError};

/// A clone is cheap, and later changes do not touch it.
#[derive(Clone)]
pub struct Recent {
    /// `None` hides a row that redb has.
    changed: Spaces<OrdMap<Key, Option<Arc<[u8]>>>>,
    stored: Arc<Tables>,
}

/// A commit under way.
pub struct Draft {
    pub rows: Recent,
    /// For the journal: a sequence of CBOR arrays, each `[is in the log, key, value or null]`.
    pub changes: Vec<u8>,
}

/// The rows that every change writes have keys of up to this length.
type Key = SmallVec<[u8; 24]>;
type Encoded<'a> = (bool, &'a ByteSlice, Option<&'a ByteSlice>);

impl Recent {
    pub fn of(database: &Database) -> Result<Self, StoreError> {
        Ok(Self { changed: Spaces::default(), stored: Arc::new(tables::read(database)?) })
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
            self.changed.of_mut(space).remove(key);
        } else {
            self.changed.of_mut(space).insert(Key::from_slice(key), value.map(Arc::from));
        }
        Ok(())
    }
}

impl Rows for Recent {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        match self.changed.of(space).get(key) {
            Some(value) => Ok(value.as_deref().map(<[u8]>::to_vec)),
            None => self.stored.get(space, key),
        }
    }

    fn scan(&self, space: Space, span: Span<'_>) -> Result<Vec<Entry>, StoreError> {
        if span.keys.is_empty() {
            return Ok(Vec::new());
        }
        let changed = self.changed.of(space).range::<_, [u8]>((Included(span.keys.start), Excluded(span.keys.end)));
        let (mut nearest, mut hidden) = (Vec::new(), 0);
        for (key, value) in span.walk(changed) {
            if nearest.len() - hidden == span.limit {
                break;
            }
            hidden += usize::from(value.is_none());
            nearest.push((key, value));
        }
        let stored = self.stored.scan(space, Span { limit: span.limit.saturating_add(hidden), ..span.clone() })?;
        if nearest.is_empty() {
            return Ok(stored);
        }
        let mut rows = BTreeMap::from_iter(stored);
        for (key, value) in nearest {
            match value {
                Some(value) => rows.insert(key.to_vec(), value.to_vec()),
                None => rows.remove(&**key),
            };
        }
        Ok(span.walk(rows.into_iter()).take(span.limit).collect())
    }
}

impl Draft {
    pub fn on(rows: Recent) -> Self {
        Self { rows, changes: Vec::with_capacity(64 << 10) }
    }

    fn change(&mut self, change @ (space, key, value): Change<'_>) -> Result<(), StoreError> {
        let encoded: Encoded<'_> = (space == Space::Log, key.into(), value.map(Into::into));
        minicbor::encode(encoded, &mut self.changes).map_err(failed)?;
        self.rows.change(change)
    }
}

impl Rows for Draft {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.rows.get(space, key)
    }

    fn scan(&self, space: Space, span: Span<'_>) -> Result<Vec<Entry>, StoreError> {
        self.rows.scan(space, span)
    }
}

impl RowsMut for Draft {
    fn put(&mut self, space: Space, key: &[u8], value: &[u8]) -> Result<(), StoreError> {
        self.change((space, key, Some(value)))
    }

    fn remove(&mut self, space: Space, key: &[u8]) -> Result<(), StoreError> {
        self.change((space, key, None))
    }

    fn remove_range(&mut self, space: Space, keys: Range<&[u8]>) -> Result<(), StoreError> {
        let rows = self.scan(space, Span { keys, backwards: false, limit: usize::MAX })?;
        rows.iter().try_for_each(|(key, _)| self.remove(space, key))
    }
}
