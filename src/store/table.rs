//! Typed rows, and the transaction that changes them.

use std::marker::PhantomData;

use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::chain::Chain;
use super::{Rows, RowsMut, Space, Span, StoreError};
use crate::clock::later;

/// Rows of one type, in key order.
pub struct Table<T> {
    name: &'static str,
    row: PhantomData<fn() -> T>,
}

/// Rows that count as absent after a time, and are then swept away.
pub struct Lapsing<T>(Table<Until<T>>);

/// The state as of one moment.
#[derive(Clone, Copy)]
pub struct View<'a> {
    rows: &'a dyn Rows,
    now: Timestamp,
}

/// Changes to the state and lines for the log, which become durable together.
pub struct Tx<'a> {
    pub(super) rows: &'a mut dyn RowsMut,
    pub(super) chain: &'a mut Chain,
    pub(super) now: Timestamp,
}

/// A row with the bytes that it was stored as, which spare parsing it if it is read back unchanged.
#[derive(Debug)]
pub struct Written<T> {
    row: T,
    bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Until<T> {
    until: Timestamp,
    row: T,
}

/// `time/table/key` for every lapsing row, so that a sweep reads only what is due.
const DUE: Table<()> = Table::new("due");

impl<T> Table<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, row: PhantomData }
    }

    fn key(&self, key: &str) -> String {
        // PostgreSQL cannot index a long key, and some hold a name that an agent chose.
        if key.len() > 512 {
            format!("{}/{}", self.name, hex::encode(Sha256::digest(key)))
        } else {
            [self.name, "/", key].concat()
        }
    }
}

impl<T> Lapsing<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(Table::new(name))
    }
}

impl<'a> View<'a> {
    pub(super) fn new(rows: &'a dyn Rows, now: Timestamp) -> Self {
        Self { rows, now }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn get<T: DeserializeOwned>(&self, table: &Table<T>, key: &str) -> Result<Option<T>, StoreError> {
        self.row(&table.key(key))
    }

    /// The same as [`Self::get`].
    pub fn reread<T: DeserializeOwned>(
        &self,
        table: &Table<T>,
        key: &str,
        written: Written<T>,
    ) -> Result<Option<T>, StoreError> {
        let stored = self.rows.get(Space::State, table.key(key).as_bytes())?;
        let row =
            |bytes: Vec<u8>| if bytes == written.bytes { Ok(written.row) } else { serde_json::from_slice(&bytes) };
        Ok(stored.map(row).transpose()?)
    }

    /// The keys and rows whose keys start with `prefix`.
    pub fn scan<T: DeserializeOwned>(&self, table: &Table<T>, prefix: &str) -> Result<Vec<(String, T)>, StoreError> {
        // No UTF-8 key holds a byte above this character's first.
        self.range(table, prefix, &format!("{prefix}{}", char::MAX), usize::MAX)
    }

    /// Up to `limit` keys and rows, with keys from `start` to just before `end`.
    pub fn range<T: DeserializeOwned>(
        &self,
        table: &Table<T>,
        start: &str,
        end: &str,
        limit: usize,
    ) -> Result<Vec<(String, T)>, StoreError> {
        let (start, end) = (table.key(start), table.key(end));
        let span = Span { keys: start.as_bytes()..end.as_bytes(), backwards: false, limit };
        let rows = self.rows.scan(Space::State, span)?.into_iter().map(|(key, row)| {
            let key = String::from_utf8_lossy(key.get(table.name.len() + 1..).unwrap_or_default()).into_owned();
            Ok((key, serde_json::from_slice(&row)?))
        });
        rows.collect()
    }

    pub fn recall<T: DeserializeOwned>(&self, table: &Lapsing<T>, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.get(&table.0, key)?.filter(|kept| kept.until > self.now).map(|kept| kept.row))
    }

    pub fn recall_all<T: DeserializeOwned>(&self, table: &Lapsing<T>, prefix: &str) -> Result<Vec<T>, StoreError> {
        let rows = self.scan(&table.0, prefix)?.into_iter();
        Ok(rows.filter(|(_, kept)| kept.until > self.now).map(|(_, kept)| kept.row).collect())
    }

    /// Whether [`Tx::sweep`] has work.
    pub fn needs_sweep(&self) -> Result<bool, StoreError> {
        Ok(!self.due(1)?.is_empty())
    }

    fn due(&self, limit: usize) -> Result<Vec<(String, ())>, StoreError> {
        self.range(&DUE, "", &sortable(self.now), limit)
    }

    fn row<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.rows.get(Space::State, key.as_bytes())?.map(|row| serde_json::from_slice(&row)).transpose()?)
    }
}

impl Tx<'_> {
    /// The state with this transaction's changes so far.
    pub fn view(&self) -> View<'_> {
        View::new(&*self.rows, self.now)
    }

    /// The time that this transaction's log lines carry.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn node(&self) -> &str {
        self.chain.node()
    }

    pub fn put<T: Serialize>(&mut self, table: &Table<T>, key: &str, row: &T) -> Result<(), StoreError> {
        self.rows.put(Space::State, table.key(key).as_bytes(), &json(row)?)
    }

    pub fn write<T: Serialize>(&mut self, table: &Table<T>, key: &str, row: T) -> Result<Written<T>, StoreError> {
        let bytes = json(&row)?;
        self.rows.put(Space::State, table.key(key).as_bytes(), &bytes).map(|()| Written { row, bytes })
    }

    pub fn remove<T>(&mut self, table: &Table<T>, key: &str) -> Result<(), StoreError> {
        self.rows.remove(Space::State, table.key(key).as_bytes())
    }

    pub fn keep<T: Serialize>(
        &mut self,
        table: &Lapsing<T>,
        key: &str,
        row: T,
        lifetime: SignedDuration,
    ) -> Result<(), StoreError> {
        let until = later(self.now, lifetime);
        self.put(&DUE, &format!("{}/{}", sortable(until), table.0.key(key)), &())?;
        self.put(&table.0, key, &Until { until, row })
    }

    pub fn forget<T>(&mut self, table: &Lapsing<T>, key: &str) -> Result<(), StoreError> {
        self.remove(&table.0, key)
    }

    pub fn forget_all<T: DeserializeOwned>(&mut self, table: &Lapsing<T>, prefix: &str) -> Result<(), StoreError> {
        self.view().scan(&table.0, prefix)?.iter().try_for_each(|(key, _)| self.forget(table, key))
    }

    /// Deletes up to `limit` lapsed rows.
    pub fn sweep(&mut self, limit: usize) -> Result<(), StoreError> {
        for (due, ()) in self.view().due(limit)? {
            let key = due.split_once('/').map_or("", |(_, key)| key);
            // The row may have been kept again since, for longer.
            if self.view().row::<Until<IgnoredAny>>(key)?.is_some_and(|kept| kept.until <= self.now) {
                self.rows.remove(Space::State, key.as_bytes())?;
            }
            self.remove(&DUE, &due)?;
        }
        Ok(())
    }

    /// Makes `next` the key that signs this node's later commits. The transaction must also log a line.
    pub fn hand_over(&mut self, next: ed25519_dalek::SigningKey) {
        self.chain.hand_over(next);
    }

    /// Adds a line to the log. `record` must serialize as an object with at least one field.
    pub fn log(&mut self, record: &impl Serialize) -> Result<(), StoreError> {
        self.chain.push(&json(record)?);
        Ok(())
    }
}

pub(super) fn json(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    // Enough for most rows and lines.
    let mut bytes = Vec::with_capacity(1000);
    serde_json::to_writer(&mut bytes, value)?;
    Ok(bytes)
}

/// A time as a key that sorts in time order.
pub fn sortable(time: Timestamp) -> String {
    format!("{:015}", time.as_millisecond())
}
