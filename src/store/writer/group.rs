//! Committing one group of jobs.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::job::WriteJob;
use super::upgrade::{HEADS, upgrade};
use crate::clock::Clock;
use crate::store::backend::changes::Uncommitted;
use crate::store::backend::format;
use crate::store::backend::rows::{Backend, Changes, Expected, Rows, Space};
use crate::store::error::StoreError;
use crate::store::log::chain::{HashChain, LogSigner};
use crate::store::log::{blocks, clock_steps};
use crate::store::state::bad_rows::BadRows;
use crate::store::state::tx::Tx;
use crate::store::state::view::View;

pub struct Committer {
    backend: Arc<dyn Backend>,
    chain: HashChain,
    /// In a shared store: the node's last line that is known to be stored, and the one after it that may be.
    head: Option<Vec<u8>>,
    in_doubt: Option<Vec<u8>>,
    /// Until then a store that was upgraded, or moved from redb, has no row in `HEADS`.
    has_sealed: bool,
    /// Until it is, every commit begins by raising the format.
    is_current: bool,
    /// Of the last commit that had lines, and of the one under way if it has any.
    last_time: Timestamp,
    tried_time: Option<Timestamp>,
    bad_rows: Arc<BadRows>,
    clock: Clock,
    compressor: zstd::bulk::Compressor<'static>,
}

impl Committer {
    pub fn new(
        backend: Arc<dyn Backend>,
        signer: LogSigner,
        bad_rows: Arc<BadRows>,
        clock: Clock,
    ) -> Result<Self, StoreError> {
        let rows = backend.snapshot()?;
        let is_current = format::is_current(&*rows)?;
        let head = blocks::last_line_of(&*rows, &signer.node)?;
        let last_time = clock_steps::last_time(&*rows, head.as_deref())?;
        drop(rows);
        let chain = HashChain::new(signer, head.as_deref())?;
        let compressor = zstd::bulk::Compressor::new(1).map_err(|error| StoreError::Failed(error.to_string()))?;
        Ok(Self {
            backend,
            chain,
            head,
            in_doubt: None,
            has_sealed: false,
            is_current,
            last_time,
            tried_time: None,
            bad_rows,
            clock,
            compressor,
        })
    }

    pub fn commit(&mut self, jobs: &mut [WriteJob], expected: &Expected) -> Result<(), StoreError> {
        let (mut logged, mut replaced) = (0, Vec::new());
        self.backend.clone().write(expected, &mut |rows| {
            let changes;
            (changes, logged) = self.apply(rows, jobs)?;
            replaced = self.bad_rows.keys();
            replaced.retain(|key| changes.state.contains_key(key.as_bytes()));
            Ok(changes)
        })?;
        self.bad_rows.note_commit(logged, &replaced);
        self.is_current = true;
        self.last_time = self.tried_time.take().unwrap_or(self.last_time);
        if let Some(seal) = self.in_doubt.take() {
            (self.head, self.has_sealed) = (Some(seal), true);
        }
        Ok(())
    }

    /// Going on from any line but our own would sign whatever someone had put into the database.
    fn find_head(&mut self, rows: &dyn Rows) -> Result<(), StoreError> {
        let stored = match View::new(rows, &self.bad_rows, self.clock.now()).get(&HEADS, self.chain.node()) {
            Err(StoreError::BadRow { .. }) => blocks::last_line_of(rows, self.chain.node())?,
            stored => stored?.map(String::into_bytes),
        };
        let in_doubt = self.in_doubt.take();
        if stored.is_some() && stored == in_doubt {
            self.head = stored;
        } else if stored != self.head && (stored.is_some() || self.has_sealed) {
            let why =
                "this node's chain was changed or rolled back, or another gateway uses a copy of its state folder";
            return Err(StoreError::Damaged(why.into()));
        }
        self.chain.continue_from(self.head.as_deref())
    }

    /// Also returns how many bad rows it has logged.
    fn apply(&mut self, rows: &dyn Rows, jobs: &mut [WriteJob]) -> Result<(Changes, usize), StoreError> {
        let (now, is_shared) = (self.clock.now(), self.backend.is_shared());
        // A commit that seemed to fail may have landed.
        self.last_time = self.last_time.max(self.tried_time.take().unwrap_or(Timestamp::MIN));
        if is_shared {
            self.find_head(rows)?;
        }
        self.chain.begin(now);
        let mut tx = Tx { rows: Uncommitted::on(rows), chain: &mut self.chain, bad_rows: &self.bad_rows, now };
        if !self.is_current {
            upgrade(&mut tx)?;
        }
        jobs.iter_mut().try_for_each(|job| job.run(&mut tx))?;
        let bad_rows = self.bad_rows.unlogged();
        bad_rows.iter().try_for_each(|key| tx.log(&json!({ "event": "row-damaged", "key": key })))?;
        if let Some(lines) = tx.chain.seal() {
            if is_shared {
                let seal = lines.rsplit(|byte| *byte == b'\n').nth(1).unwrap_or_default();
                self.in_doubt = Some(seal.to_vec());
                let node = tx.node().to_owned();
                tx.put(&HEADS, &node, &String::from_utf8_lossy(seal).into_owned())?;
            }
            let block = self.compressor.compress(&lines).map_err(|error| StoreError::Failed(error.to_string()))?;
            let at = blocks::end(&tx.rows)?;
            tx.rows.set(Space::Log, &at.key(), Some(block.into()));
            if now < self.last_time {
                clock_steps::note(&mut tx.rows, at);
            }
            self.tried_time = Some(now);
        }
        Ok((tx.rows.into_changes(), bad_rows.len()))
    }
}
