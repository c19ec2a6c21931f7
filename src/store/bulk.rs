//! The store in bulk: a snapshot for a backup, a new store from one, and cutting off what has been archived.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::backend::rows::{Backend, Changes, Key, Rows, Scan, Space};
use super::error::StoreError;
use super::log::chain::Seal;
use super::log::reader::{self, Cursor, Log};
use super::state::tx::Tx;

/// Every row of the state, and where the log ended then.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    rows: Vec<(String, String)>,
    pub end: Cursor,
}

/// Fills an empty backend from a snapshot and the lines of its log.
pub struct Loader<'a> {
    backend: &'a dyn Backend,
    /// The lines since the last block, and whether a seal ends them.
    lines: Vec<u8>,
    is_sealed: bool,
    blocks: Vec<Vec<u8>>,
}

const BLOCKS_A_WRITE: usize = 4096;

impl Log {
    /// The state that goes with the log as it is now.
    pub fn snapshot(&self) -> Result<Snapshot, StoreError> {
        if !self.0.is_shared() {
            return Snapshot::of(&*self.0.snapshot()?);
        }
        // In a shared store, two reads are of one moment only while no other node can write.
        let mut snapshot = None;
        self.0
            .write(&mut |rows| Snapshot::of(rows).map(|taken| snapshot = Some(taken)).map(|()| Changes::default()))?;
        snapshot.ok_or(StoreError::Closed)
    }
}

impl Snapshot {
    pub(super) fn of(rows: &dyn Rows) -> Result<Self, StoreError> {
        let text = |bytes: &[u8]| {
            String::from_utf8(bytes.to_vec()).map_err(|_| StoreError::Damaged("a row is not text".into()))
        };
        let state = rows
            .scan(Space::State, Scan::all(usize::MAX))?
            .into_iter()
            .map(|(key, row)| Ok((text(&key)?, text(&row)?)));
        Ok(Self { rows: state.collect::<Result<_, StoreError>>()?, end: reader::end(rows)? })
    }
}

impl<'a> Loader<'a> {
    pub fn new(backend: &'a dyn Backend, state: &Snapshot) -> Result<Self, StoreError> {
        backend.write(&mut |_| {
            let rows = state.rows.iter().map(|(key, row)| (key.as_bytes().into(), Some(row.as_bytes().into())));
            Ok(Changes { state: rows.collect(), ..Changes::default() })
        })?;
        Ok(Self { backend, lines: Vec::new(), is_sealed: false, blocks: Vec::new() })
    }

    pub fn push(&mut self, line: &[u8]) -> Result<(), StoreError> {
        let is_seal = Seal::parse(line).is_ok();
        // The seals that an archive left are one block.
        if std::mem::replace(&mut self.is_sealed, is_seal) && !is_seal {
            self.blocks.push(pack(&std::mem::take(&mut self.lines))?);
        }
        self.lines.extend([line, b"\n"].concat());
        if self.blocks.len() == BLOCKS_A_WRITE { self.write() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<(), StoreError> {
        self.blocks.push(pack(&self.lines)?);
        self.write()
    }

    fn write(&mut self) -> Result<(), StoreError> {
        let blocks = std::mem::take(&mut self.blocks);
        self.backend.write(&mut |rows| {
            let first = reader::end(rows)?.0;
            let row =
                |(block, at): (&Vec<u8>, u64)| (Key::from_slice(&Cursor(at).key()), Some(block.as_slice().into()));
            Ok(Changes { log: blocks.iter().zip(first..).map(row).collect(), ..Changes::default() })
        })
    }
}

impl Tx<'_> {
    /// Replaces the oldest commits with one block of `seals`. Does nothing if they are no longer the oldest.
    pub fn cut_log(&mut self, commits: Range<Cursor>, seals: &[Vec<u8>]) -> Result<bool, StoreError> {
        if commits.is_empty() || reader::start(&self.rows)? != commits.start {
            return Ok(false);
        }
        let last = commits.end.0 - 1;
        (commits.start.0..last).for_each(|at| self.rows.set(Space::Log, &Cursor(at).key(), None));
        let block = pack(&[seals.join(&b'\n'), vec![b'\n']].concat())?;
        self.rows.set(Space::Log, &Cursor(last).key(), Some(block.into()));
        Ok(true)
    }
}

fn pack(lines: &[u8]) -> Result<Vec<u8>, StoreError> {
    zstd::bulk::compress(lines, 1).map_err(|error| StoreError::Failed(error.to_string()))
}
