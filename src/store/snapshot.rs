//! The store in bulk: the state for a backup, and a new store from one. Neither holds more than a few MiB.
//!
//! A snapshot is `{"rows":[[key,row],…],"end":cursor}`: every row of the state, and where the log ended then.

use std::io::{self, BufRead, Write};

use serde::Deserialize;

use super::backend::rows::{Backend, Changes, RowBytes, Scan, Space};
use super::error::StoreError;
use super::log::blocks::{self, Cursor};
use super::log::chain::Seal;
use super::log::reader::Log;

/// Passes a snapshot on as it is written, and keeps its last bytes.
pub struct SnapshotWriter<W> {
    out: W,
    tail: Vec<u8>,
}

/// Fills an empty backend from a snapshot and the lines of its log.
pub struct Importer<'a> {
    backend: &'a dyn Backend,
    /// What has not been written yet, and about how much memory that takes.
    batch: Changes,
    bytes: usize,
    /// The lines since the last block, and whether a seal ends them.
    lines: Vec<u8>,
    is_sealed: bool,
    next_block: Cursor,
}

const OPENING: &str = r#"{"rows":["#;
/// No row holds this, since their quotes are escaped.
const BEFORE_END: &str = r#"],"end":"#;
const TAIL_BYTES: usize = 32;
const BATCH_BYTES: usize = 4 << 20;

impl Log {
    /// Writers go on meanwhile.
    pub fn write_snapshot(&self, mut out: impl Write) -> io::Result<()> {
        let rows = self.0.lasting_snapshot().map_err(io::Error::other)?;
        out.write_all(OPENING.as_bytes())?;
        for (at, row) in Scan::all(usize::MAX).paged(&*rows, Space::State).enumerate() {
            let (key, row) = row.map_err(io::Error::other)?;
            out.write_all(if at == 0 { b"" } else { b"," })?;
            // A row that is not text stays one that does not parse.
            serde_json::to_writer(
                &mut out,
                &(String::from_utf8_lossy(&key), str::from_utf8(&row).unwrap_or_default()),
            )?;
        }
        write!(out, "{BEFORE_END}{}}}", blocks::end(&*rows).map_err(io::Error::other)?.0)?;
        out.flush()
    }
}

impl<W> SnapshotWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, tail: Vec::new() }
    }

    /// Where the log ended, unless the snapshot was cut short.
    pub fn end(&self) -> Option<Cursor> {
        String::from_utf8_lossy(&self.tail).rsplit_once(BEFORE_END)?.1.strip_suffix('}')?.parse().ok().map(Cursor)
    }
}

impl<W: Write> Write for SnapshotWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write_all(bytes)?;
        self.tail.extend_from_slice(bytes.rchunks(TAIL_BYTES).next().unwrap_or_default());
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<'a> Importer<'a> {
    /// Reads `snapshot` up to the end of its rows.
    pub fn new(backend: &'a dyn Backend, snapshot: &mut impl BufRead) -> Result<Self, StoreError> {
        let (batch, lines) = (Changes::default(), Vec::new());
        let mut importer = Self { backend, batch, bytes: 0, lines, is_sealed: false, next_block: Cursor(0) };
        // The parser's own message could quote a row.
        let unreadable = || StoreError::Damaged("the backup's state cannot be read".into());
        let mut opening = [0; OPENING.len()];
        snapshot.read_exact(&mut opening).ok().filter(|()| opening == OPENING.as_bytes()).ok_or_else(unreadable)?;
        loop {
            match snapshot.fill_buf().map_err(|_| unreadable())?.first() {
                Some(b']') => return Ok(importer),
                Some(b',') => snapshot.consume(1),
                _ => {}
            }
            let row = <(String, String)>::deserialize(&mut serde_json::Deserializer::from_reader(&mut *snapshot));
            let (key, row) = row.map_err(|_| unreadable())?;
            importer.add(Space::State, key.as_bytes(), row.into_bytes().into())?;
        }
    }

    pub fn push(&mut self, line: &[u8]) -> Result<(), StoreError> {
        let is_seal = Seal::parse(line).is_ok();
        // The seals that an archive left are one block.
        if std::mem::replace(&mut self.is_sealed, is_seal) && !is_seal {
            self.end_block()?;
        }
        self.lines.extend_from_slice(line);
        self.lines.push(b'\n');
        Ok(())
    }

    /// The commits have new numbers, so [`Tx::find_clock_steps`](super::Tx::find_clock_steps) must follow.
    pub fn finish(mut self) -> Result<(), StoreError> {
        self.end_block()?;
        self.write()
    }

    fn end_block(&mut self) -> Result<(), StoreError> {
        let (key, block) = (self.next_block.key(), blocks::pack(&std::mem::take(&mut self.lines))?);
        self.next_block.0 += 1;
        self.add(Space::Log, &key, block)
    }

    fn add(&mut self, space: Space, key: &[u8], value: RowBytes) -> Result<(), StoreError> {
        self.bytes += 256 + key.len() + value.len();
        self.batch.of_mut(space).insert(key.into(), Some(value));
        if self.bytes >= BATCH_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), StoreError> {
        self.bytes = 0;
        self.backend.write(&<_>::default(), &mut |_| Ok(std::mem::take(&mut self.batch)))
    }
}
