//! One transaction.

use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;

use super::bad_rows::BadRows;
use super::table::{Keyed, Table, Written};
use super::view::View;
use crate::store::backend::changes::Uncommitted;
use crate::store::backend::rows::{RowBytes, Rows, Space};
use crate::store::error::StoreError;
use crate::store::log::blocks::{self, Cursor};
use crate::store::log::chain::HashChain;
use crate::store::log::clock_steps;

/// Changes to the state and lines for the log, which become durable together.
pub struct Tx<'a> {
    pub(in crate::store) rows: Uncommitted<'a>,
    pub(in crate::store) chain: &'a mut HashChain,
    pub(in crate::store) bad_rows: &'a BadRows,
    pub(in crate::store) now: Timestamp,
}

impl Tx<'_> {
    /// The state with this transaction's changes so far.
    pub fn view(&self) -> View<'_> {
        View::new(&self.rows, self.bad_rows, self.now)
    }

    /// The time that this transaction's log lines carry.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn node(&self) -> &str {
        self.chain.node()
    }

    /// Fetches these rows in one round trip, where reading each would take one.
    pub fn prefetch(
        &self,
        table: &impl Keyed,
        keys: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), StoreError> {
        self.rows.prefetch(&mut keys.into_iter().map(|key| table.full_key(key.as_ref())))
    }

    pub fn put<T: Serialize>(&mut self, table: &Table<T>, key: &str, row: &T) -> Result<(), StoreError> {
        self.put_row(&table.key(key), row).map(drop)
    }

    pub fn write<T: Serialize>(&mut self, table: &Table<T>, key: &str, row: T) -> Result<Written<T>, StoreError> {
        self.put_row(&table.key(key), &row).map(|bytes| Written { row, bytes })
    }

    pub fn remove<T>(&mut self, table: &Table<T>, key: &str) -> Result<(), StoreError> {
        self.remove_row(&table.key(key));
        Ok(())
    }

    pub(super) fn put_row(&mut self, key: &str, row: &impl Serialize) -> Result<RowBytes, StoreError> {
        let bytes = RowBytes::from(json(row)?);
        self.rows.set(Space::State, key.as_bytes(), Some(bytes.clone()));
        Ok(bytes)
    }

    pub(super) fn remove_row(&mut self, key: &str) {
        self.rows.set(Space::State, key.as_bytes(), None);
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

    /// Replaces the oldest commits with one block of `seals`. Does nothing if they are no longer the oldest.
    pub fn cut_log(&mut self, commits: Range<Cursor>, seals: &[Vec<u8>]) -> Result<bool, StoreError> {
        if commits.is_empty() || blocks::start(&self.rows)? != commits.start {
            return Ok(false);
        }
        let last = commits.end.0 - 1;
        (commits.start.0..last).for_each(|at| self.rows.set(Space::Log, &Cursor(at).key(), None));
        let block = blocks::pack(&[seals.join(&b'\n'), vec![b'\n']].concat())?;
        self.rows.set(Space::Log, &Cursor(last).key(), Some(block));
        clock_steps::forget_before(&mut self.rows, commits.end).map(|()| true)
    }

    /// Reads the whole log for the places where a clock stepped back.
    pub fn find_clock_steps(&mut self) -> Result<(), StoreError> {
        clock_steps::find_again(&mut self.rows)
    }

    /// Runs `work`, and takes back its changes and its lines if it fails.
    pub(in crate::store) fn all_or_nothing<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.rows.savepoint();
        let savepoint = self.chain.savepoint();
        work(self).inspect_err(|_| {
            self.rows.roll_back();
            self.chain.roll_back(savepoint);
        })
    }
}

pub fn json(value: &impl Serialize) -> Result<Vec<u8>, StoreError> {
    // Enough for most rows and lines.
    let mut bytes = Vec::with_capacity(1000);
    serde_json::to_writer(&mut bytes, value)?;
    Ok(bytes)
}
