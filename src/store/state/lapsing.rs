//! Rows that count as absent after a time, and the sweep that then removes them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::table::{Keyed, Table, sortable};
use super::tx::Tx;
use super::view::{View, past};
use crate::clock::later;
use crate::store::backend::rows::Rows;
use crate::store::error::StoreError;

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

/// Full keys of scattered rows.
#[derive(Default)]
struct Sampled {
    lapsed: Vec<String>,
    bad: Vec<String>,
}

impl<T> Lapsing<T> {
    pub const fn new(name: &'static str) -> Self {
        Self { table: Table::new(name), is_scattered: false }
    }

    /// For a table with a row for each call: they take a third of the room, but cannot be listed.
    pub const fn scattered(name: &'static str) -> Self {
        Self { table: Table::new(name), is_scattered: true }
    }
}

impl<T> Keyed for Lapsing<T> {
    fn full_key(&self, key: &str) -> String {
        let key = self.table.key(key);
        if self.is_scattered { SCATTERED.key(&scatter(key.as_bytes())) } else { key }
    }
}

impl View<'_> {
    pub fn recall<T: DeserializeOwned>(&self, table: &Lapsing<T>, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.row::<Until<T>>(&table.full_key(key))?.filter(|kept| kept.until > self.now()).map(|kept| kept.row))
    }

    pub fn recall_all<T: DeserializeOwned>(&self, table: &Lapsing<T>, prefix: &str) -> Result<Vec<T>, StoreError> {
        let rows = self.scan(&table.table, prefix)?.into_iter();
        Ok(rows.filter(|(_, kept)| kept.until > self.now()).map(|(_, kept)| kept.row).collect())
    }

    /// Those of rows that have lapsed too.
    pub fn keys_of<T>(&self, table: &Lapsing<T>, prefix: &str) -> Result<Vec<String>, StoreError> {
        self.keys(&table.table, prefix, &past(prefix), usize::MAX)
    }

    /// Whether [`Tx::sweep`] has work.
    pub fn needs_sweep(&self) -> Result<bool, StoreError> {
        Ok(!self.due(1)?.is_empty() || self.sample(SAMPLE)?.lapsed.len() >= SAMPLE / 4)
    }

    fn due(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        self.keys(&DUE, "", &sortable(self.now()), limit)
    }

    /// What a sweep would find among `count` scattered rows from any place on.
    fn sample(&self, count: usize) -> Result<Sampled, StoreError> {
        let (place, mut found) = (scatter(&self.now().as_nanosecond().to_be_bytes()), Sampled::default());
        for stored in self.stored(&SCATTERED, &place, "~", count).take(count) {
            let (key, row) = stored?;
            let key = String::from_utf8_lossy(&key).into_owned();
            match self.parse::<Until<IgnoredAny>>(&key, &row) {
                Ok(kept) if kept.until > self.now() => {}
                Ok(_) => found.lapsed.push(key),
                Err(_) => found.bad.push(key),
            }
        }
        Ok(found)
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
        self.remove_row(&table.full_key(key));
        Ok(())
    }

    pub fn forget_all<T>(&mut self, table: &Lapsing<T>, prefix: &str) -> Result<(), StoreError> {
        self.view().keys_of(table, prefix)?.iter().try_for_each(|key| self.forget(table, key))
    }

    /// Deletes up to `limit` lapsed rows of each kind.
    pub fn sweep(&mut self, limit: usize) -> Result<(), StoreError> {
        let due = self.view().due(limit)?;
        let keys = || due.iter().map(|due| due.split_once('/').map_or("", |(_, key)| key));
        self.rows.prefetch(&mut keys().map(str::to_owned))?;
        for key in keys() {
            match self.view().row::<Until<IgnoredAny>>(key) {
                // The row may have been kept again since, for longer.
                Ok(kept) if kept.as_ref().is_none_or(|kept| kept.until > self.now) => {}
                Ok(_) | Err(StoreError::BadRow { .. }) => self.remove_row(key),
                Err(error) => return Err(error),
            }
        }
        due.iter().try_for_each(|due| self.remove(&DUE, due))?;
        let Sampled { lapsed, bad } = self.view().sample(limit)?;
        lapsed.iter().for_each(|key| self.remove_row(key));
        // Nothing tells when these lapse, so they stay for over a day. Every sweep of one day names the same time.
        let until = Timestamp::from_second((self.now.as_second() / 86_400 + 2) * 86_400).unwrap_or(Timestamp::MAX);
        bad.iter().try_for_each(|key| self.put(&DUE, &format!("{}/{key}", sortable(until)), &()))
    }

    pub(in crate::store) fn copy_all<T>(&mut self, from: &Lapsing<T>, to: &Lapsing<T>) -> Result<(), StoreError>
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
        let key = table.full_key(key);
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
