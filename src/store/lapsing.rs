//! Rows that count as absent after a time, and the sweep that then removes them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Space, StoreError, Table, Tx, View, sortable};
use crate::clock::later;

pub struct Lapsing<T> {
    table: Table<Until<T>>,
    is_scattered: bool,
}

#[derive(Serialize, Deserialize)]
struct Until<T> {
    until: Timestamp,
    row: T,
}

/// `time/table/key` for every row that is not scattered, so that a sweep reads only what is due.
const DUE: Table<()> = Table::new("due");
/// By a hash of table and key. Any run of these is a fair sample of all, so a sweep needs no index.
const SCATTERED: Table<Until<IgnoredAny>> = Table::new("x");

/// The scattered rows are swept while a quarter of such a sample has lapsed.
const SAMPLE: usize = 32;

impl<T> Lapsing<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { table: Table::new(name), is_scattered: false }
    }

    /// For a table with a row for each call: they take a third of the room, but cannot be listed.
    pub const fn scattered(name: &'static str) -> Self {
        Self { table: Table::new(name), is_scattered: true }
    }

    fn key(&self, key: &str) -> String {
        let key = self.table.key(key);
        if self.is_scattered { SCATTERED.key(&scatter(key.as_bytes())) } else { key }
    }
}

impl View<'_> {
    pub fn recall<T: DeserializeOwned>(&self, table: &Lapsing<T>, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.row::<Until<T>>(&table.key(key))?.filter(|kept| kept.until > self.now()).map(|kept| kept.row))
    }

    pub fn recall_all<T: DeserializeOwned>(&self, table: &Lapsing<T>, prefix: &str) -> Result<Vec<T>, StoreError> {
        let rows = self.scan(&table.table, prefix)?.into_iter();
        Ok(rows.filter(|(_, kept)| kept.until > self.now()).map(|(_, kept)| kept.row).collect())
    }

    /// Whether [`Tx::sweep`] has work.
    pub fn needs_sweep(&self) -> Result<bool, StoreError> {
        Ok(!self.due(1)?.is_empty() || self.lapsed_among(SAMPLE)?.len() >= SAMPLE / 4)
    }

    fn due(&self, limit: usize) -> Result<Vec<(String, ())>, StoreError> {
        self.range(&DUE, "", &sortable(self.now()), limit)
    }

    /// The keys of those that have lapsed, among `count` scattered rows from any place on.
    fn lapsed_among(&self, count: usize) -> Result<Vec<String>, StoreError> {
        let place = scatter(&self.now().as_nanosecond().to_be_bytes());
        let rows = self.range(&SCATTERED, &place, "~", count)?.into_iter();
        Ok(rows.filter(|(_, kept)| kept.until <= self.now()).map(|(key, _)| key).collect())
    }
}

impl Tx<'_> {
    pub fn keep<T: Serialize>(
        &mut self,
        table: &Lapsing<T>,
        key: &str,
        row: T,
        lifetime: SignedDuration,
    ) -> Result<(), StoreError> {
        self.keep_until(table, key, &Until { until: later(self.now, lifetime), row })
    }

    pub fn forget<T>(&mut self, table: &Lapsing<T>, key: &str) -> Result<(), StoreError> {
        self.rows.remove(Space::State, table.key(key).as_bytes())
    }

    pub fn forget_all<T: DeserializeOwned>(&mut self, table: &Lapsing<T>, prefix: &str) -> Result<(), StoreError> {
        self.view().scan(&table.table, prefix)?.iter().try_for_each(|(key, _)| self.forget(table, key))
    }

    /// Deletes up to `limit` lapsed rows of each kind.
    pub fn sweep(&mut self, limit: usize) -> Result<(), StoreError> {
        for (due, ()) in self.view().due(limit)? {
            let key = due.split_once('/').map_or("", |(_, key)| key);
            // The row may have been kept again since, for longer.
            if self.view().row::<Until<IgnoredAny>>(key)?.is_some_and(|kept| kept.until <= self.now) {
                self.rows.remove(Space::State, key.as_bytes())?;
            }
            self.remove(&DUE, &due)?;
        }
        self.view().lapsed_among(limit)?.iter().try_for_each(|key| self.remove(&SCATTERED, key))
    }

    pub(super) fn copy_all<T>(&mut self, from: &Lapsing<T>, to: &Lapsing<T>) -> Result<(), StoreError>
    where
        T: Serialize + DeserializeOwned,
    {
        let mut start = String::new();
        loop {
            let page = self.view().range(&from.table, &start, &char::MAX.to_string(), 4096)?;
            page.iter().try_for_each(|(key, kept)| self.keep_until(to, key, kept))?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            start = format!("{last}\0");
        }
    }

    fn keep_until<T: Serialize>(&mut self, table: &Lapsing<T>, key: &str, kept: &Until<T>) -> Result<(), StoreError> {
        let key = table.key(key);
        if !table.is_scattered {
            self.put(&DUE, &format!("{}/{key}", sortable(kept.until)), &())?;
        }
        self.put_row(&key, kept).map(drop)
    }
}

/// 120 bits of a hash, in characters that sort before `~`.
fn scatter(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(bytes).split_at(15).0)
}
