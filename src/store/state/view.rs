//! Reading typed rows.

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::bad_rows::BadRows;
use super::table::{Table, Written};
use crate::store::backend::rows::{KeyValue, Rows, Scan, Space};
use crate::store::error::StoreError;

/// The state as of one moment.
///
/// A row that does not parse is reported. Asking for it by key then fails with [`StoreError::BadRow`], and lists skip it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    rows: &'a dyn Rows,
    bad_rows: &'a BadRows,
    now: Timestamp,
}

impl<'a> View<'a> {
    pub(in crate::store) fn new(rows: &'a dyn Rows, bad_rows: &'a BadRows, now: Timestamp) -> Self {
        Self { rows, bad_rows, now }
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
        let key = table.key(key);
        let stored = self.rows.get(Space::State, key.as_bytes())?;
        stored.map(|bytes| if bytes == written.bytes { Ok(written.row) } else { self.parse(&key, &bytes) }).transpose()
    }

    /// The keys and rows whose keys start with `prefix`.
    pub fn scan<T: DeserializeOwned>(&self, table: &Table<T>, prefix: &str) -> Result<Vec<(String, T)>, StoreError> {
        self.range(table, prefix, &past(prefix), usize::MAX)
    }

    /// Up to `limit` keys and rows, with keys from `start` to just before `end`.
    pub fn range<T: DeserializeOwned>(
        &self,
        table: &Table<T>,
        start: &str,
        end: &str,
        limit: usize,
    ) -> Result<Vec<(String, T)>, StoreError> {
        self.parsed(table, self.stored(table, start, end, limit)).take(limit).collect()
    }

    /// The keys and rows from the key `from` on, which is `""` for all. It holds one small page of them at a time.
    pub fn iter<T: DeserializeOwned>(
        &self,
        table: &Table<T>,
        from: &str,
    ) -> impl Iterator<Item = Result<(String, T), StoreError>> + use<'a, T> {
        self.parsed(table, self.stored(table, from, &past(""), usize::MAX))
    }

    /// Up to `limit` keys from `start` to just before `end`, whether or not their rows parse.
    pub fn keys<T>(&self, table: &Table<T>, start: &str, end: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let (start, end) = (table.key(start), table.key(end));
        let rows = self.rows.scan(Space::State, Scan::of(start.as_bytes()..end.as_bytes(), limit).keys_only())?;
        Ok(rows.iter().filter_map(|(key, _)| table.key_in(&String::from_utf8_lossy(key)).map(str::to_owned)).collect())
    }

    pub(super) fn row<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        self.rows.get(Space::State, key.as_bytes())?.map(|row| self.parse(key, &row)).transpose()
    }

    /// `expected` is how many of them are likely to be taken.
    pub(super) fn stored<T>(
        &self,
        table: &Table<T>,
        start: &str,
        end: &str,
        expected: usize,
    ) -> impl Iterator<Item = Result<KeyValue, StoreError>> + use<'a, T> {
        let (start, end) = (table.key(start), table.key(end));
        Scan::of(start.as_bytes()..end.as_bytes(), expected).paged(self.rows, Space::State)
    }

    pub(super) fn parse<T: DeserializeOwned>(&self, key: &str, row: &[u8]) -> Result<T, StoreError> {
        serde_json::from_slice(row).map_err(|_| self.bad_rows.report(key))
    }

    fn parsed<T: DeserializeOwned, I: Iterator<Item = Result<KeyValue, StoreError>>>(
        &self,
        table: &Table<T>,
        stored: I,
    ) -> impl Iterator<Item = Result<(String, T), StoreError>> + use<'a, T, I> {
        let (view, table) = (*self, *table);
        let parse = move |(key, row): KeyValue| {
            let key = String::from_utf8_lossy(&key);
            Some((table.key_in(&key)?.to_owned(), view.parse(&key, &row).ok()?))
        };
        stored.filter_map(move |entry| entry.map(parse).transpose())
    }
}

/// Sorts after every key that starts with `prefix`: no UTF-8 holds a byte above this character's first.
pub(in crate::store) fn past(prefix: &str) -> String {
    format!("{prefix}{}", char::MAX)
}
