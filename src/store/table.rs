//! Typed rows, and the transaction that changes them.

use std::marker::PhantomData;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::chain::Chain;
use super::{Rows, RowsMut, Space, Span, StoreError};

/// Rows of one type, in key order.
pub struct Table<T> {
    name: &'static str,
    row: PhantomData<fn() -> T>,
}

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

impl<T> Table<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, row: PhantomData }
    }

    pub(super) fn key(&self, key: &str) -> String {
        // PostgreSQL cannot index a long key, and some hold a name that an agent chose.
        if key.len() > 512 {
            format!("{}/{}", self.name, hex::encode(Sha256::digest(key)))
        } else {
            [self.name, "/", key].concat()
        }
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

    pub(super) fn row<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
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
        self.put_row(&table.key(key), row).map(drop)
    }

    pub fn write<T: Serialize>(&mut self, table: &Table<T>, key: &str, row: T) -> Result<Written<T>, StoreError> {
        self.put_row(&table.key(key), &row).map(|bytes| Written { row, bytes })
    }

    pub fn remove<T>(&mut self, table: &Table<T>, key: &str) -> Result<(), StoreError> {
        self.rows.remove(Space::State, table.key(key).as_bytes())
    }

    pub(super) fn put_row(&mut self, key: &str, row: &impl Serialize) -> Result<Vec<u8>, StoreError> {
        let bytes = json(row)?;
        self.rows.put(Space::State, key.as_bytes(), &bytes).map(|()| bytes)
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
