//! The store in bulk: a snapshot for a backup, a new store from one, and cutting off what has been archived.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::chain::Seal;
use super::{Backend, Cursor, Rows, Space, Span, StoreError, Tx, reader};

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

impl Snapshot {
    pub(super) fn of(rows: &dyn Rows) -> Result<Self, StoreError> {
        let text = |bytes| String::from_utf8(bytes).map_err(|_| StoreError::Damaged("a row is not text".into()));
        let state = rows
            .scan(Space::State, Span::onward(&[], usize::MAX))?
            .into_iter()
            .map(|(key, row)| Ok((text(key)?, text(row)?)));
        Ok(Self { rows: state.collect::<Result<_, StoreError>>()?, end: reader::end(rows)? })
    }
}

impl<'a> Loader<'a> {
    pub fn new(backend: &'a dyn Backend, state: &Snapshot) -> Result<Self, StoreError> {
        backend.write(&mut |rows| {
            state.rows.iter().try_for_each(|(key, row)| rows.put(Space::State, key.as_bytes(), row.as_bytes()))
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
            blocks.iter().zip(first..).try_for_each(|(block, at)| rows.put(Space::Log, &Cursor(at).key(), block))
        })
    }
}

impl Tx<'_> {
    /// Replaces the oldest commits with one block of `seals`. Does nothing if they are no longer the oldest.
    pub fn cut_log(&mut self, commits: Range<Cursor>, seals: &[Vec<u8>]) -> Result<bool, StoreError> {
        if commits.is_empty() || reader::start(&*self.rows)? != commits.start {
            return Ok(false);
        }
        let last = commits.end.0 - 1;
        self.rows.remove_range(Space::Log, &commits.start.key()..&Cursor(last).key())?;
        let block = pack(&[seals.join(&b'\n'), vec![b'\n']].concat())?;
        self.rows.put(Space::Log, &Cursor(last).key(), &block).map(|()| true)
    }
}

fn pack(lines: &[u8]) -> Result<Vec<u8>, StoreError> {
    zstd::bulk::compress(lines, 1).map_err(|error| StoreError::Failed(error.to_string()))
}
