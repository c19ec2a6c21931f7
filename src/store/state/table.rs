//! The tables of the state, and their keys.

use std::marker::PhantomData;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::store::backend::rows::{Expected, RowBytes};

/// Rows of one type, in key order.
pub struct Table<T> {
    name: &'static str,
    row: PhantomData<fn() -> T>,
}

/// A table of either kind.
pub trait Keyed {
    /// The key that the row is stored under, and that [`StoreError::BadRow`](crate::store::StoreError::BadRow) names.
    fn full_key(&self, key: &str) -> String;
}

/// A row with the bytes that it was stored as, which spare parsing it if it is read back unchanged.
#[derive(Debug)]
pub struct Written<T> {
    pub(super) row: T,
    pub(super) bytes: RowBytes,
}

impl<T> Written<T> {
    pub fn row(&self) -> &T {
        &self.row
    }
}

impl<T> Table<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { name, row: PhantomData }
    }

    /// The key within this table, if `full_key` is one of its own.
    pub fn key_in<'k>(&self, full_key: &'k str) -> Option<&'k str> {
        full_key.strip_prefix(self.name)?.strip_prefix('/')
    }

    pub(in crate::store) fn key(&self, key: &str) -> String {
        // PostgreSQL cannot index a long key, and some hold a name that an agent chose.
        if key.len() > 512 {
            format!("{}/{}", self.name, hex::encode(Sha256::digest(key)))
        } else {
            [self.name, "/", key].concat()
        }
    }
}

impl Expected {
    pub fn row(&mut self, table: &impl Keyed, key: &str) {
        self.rows.push(table.full_key(key));
    }

    /// For a listing, from `start` to just before `end`, that is likely to find nothing.
    pub fn none<T>(&mut self, table: &Table<T>, start: &str, end: &str) {
        self.ranges.push(table.key(start)..table.key(end));
    }
}

impl<T> Keyed for Table<T> {
    fn full_key(&self, key: &str) -> String {
        self.key(key)
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Table<T> {}

/// A time as a key that sorts in time order.
pub fn sortable(time: Timestamp) -> String {
    format!("{:015}", time.as_millisecond())
}
