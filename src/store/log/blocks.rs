//! The log as it is stored: one compressed block of lines for each commit, under its number.

use std::io::{self, Read};
use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use zstd::stream::read::Decoder;
use zstd::zstd_safe::{DCtx, get_error_name, get_frame_content_size};

use super::chain::Seal;
use crate::store::backend::rows::{RowBytes, Rows, Scan, Space};
use crate::store::error::StoreError;

/// A place between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub u64);

/// The lines of some whole commits, oldest first, each ending in a newline. Empty at the end of the log.
#[derive(Debug)]
pub struct Page {
    pub lines: Vec<u8>,
    /// Where to go on from, in the direction of reading.
    pub next: Cursor,
}

/// Who wrote a line, and when.
#[derive(Deserialize)]
pub struct Stamp {
    pub node: String,
    pub time: Timestamp,
}

/// Unpacks blocks with one set of buffers.
#[derive(Default)]
pub struct Unpacker(DCtx<'static>);

pub const EVERYWHERE: Range<Cursor> = Cursor(0)..Cursor(u64::MAX);

/// More than the four fields that every line starts with.
const STAMP_BYTES: u64 = 512;

impl Cursor {
    pub(in crate::store) fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    pub(super) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    fn of(key: &[u8]) -> Result<Self, StoreError> {
        key.try_into().map(|key| Self(u64::from_be_bytes(key))).map_err(damaged)
    }
}

impl Page {
    /// Unlike [`Self::lines`], this does not search the whole page.
    pub fn first_line(&self) -> Option<&[u8]> {
        self.lines.split(|byte| *byte == b'\n').find(|line| !line.is_empty())
    }

    /// Without their newlines.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        let (mut lines, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', &self.lines).chain([self.lines.len()]) {
            lines.extend(self.lines.get(start..end).filter(|line| !line.is_empty()));
            start = end + 1;
        }
        lines.into_iter()
    }

    /// Those written at or after `time`, if one is given. A line whose time cannot be read is not hidden.
    pub fn lines_since(&self, time: Option<Timestamp>) -> impl Iterator<Item = &[u8]> {
        self.lines().filter(move |line| time.is_none_or(|time| Stamp::of(line).ok().is_none_or(|it| it.time >= time)))
    }
}

impl Stamp {
    /// Parses only the first four fields.
    pub fn of(line: &[u8]) -> Result<Self, StoreError> {
        let opening = memchr::memchr_iter(b',', line).nth(3).and_then(|end| line.get(..end));
        serde_json::from_slice(&[opening.unwrap_or_default(), b"}"].concat()).map_err(damaged)
    }
}

impl Unpacker {
    pub fn lines(&mut self, block: &[u8], into: &mut Vec<u8>) -> Result<(), StoreError> {
        let length = get_frame_content_size(block).ok().flatten().and_then(|length| usize::try_from(length).ok());
        into.try_reserve(length.ok_or_else(|| damaged("it does not say how long it is"))?).map_err(damaged)?;
        let mut end = io::Cursor::new(into);
        end.set_position(end.get_ref().len() as u64);
        self.0.decompress(&mut end, block).map(drop).map_err(|code| damaged(get_error_name(code)))
    }

    pub fn stamp(&mut self, block: &[u8]) -> Result<Stamp, StoreError> {
        let mut start = Vec::new();
        self.0.reset(zstd::zstd_safe::ResetDirective::SessionOnly).map_err(damaged)?;
        Decoder::with_context(block, &mut self.0).take(STAMP_BYTES).read_to_end(&mut start).map_err(damaged)?;
        Stamp::of(&start)
    }
}

pub fn pack(lines: &[u8]) -> Result<RowBytes, StoreError> {
    zstd::bulk::compress(lines, 1).map(RowBytes::from).map_err(StoreError::failed)
}

/// The blocks in `range`, read a few at a time. `expected` is how many of them are likely to be taken.
pub fn within(
    rows: &dyn Rows,
    range: Range<Cursor>,
    backwards: bool,
    expected: usize,
) -> impl Iterator<Item = Result<(Cursor, RowBytes), StoreError>> {
    let (start, end) = (range.start.key(), range.end.max(range.start).key());
    let blocks = Scan { backwards, ..Scan::of(&start..&end, expected) }.paged(rows, Space::Log);
    blocks.map(|block| block.and_then(|(key, block)| Ok((Cursor::of(&key)?, block))))
}

pub fn start(rows: &dyn Rows) -> Result<Cursor, StoreError> {
    let first = rows.scan(Space::Log, Scan::all(1).keys_only())?.pop();
    first.map_or(Ok(Cursor(0)), |(key, _)| Cursor::of(&key))
}

pub fn end(rows: &dyn Rows) -> Result<Cursor, StoreError> {
    let last = rows.scan(Space::Log, Scan::last_key())?.pop();
    last.map_or(Ok(Cursor(0)), |(key, _)| Cursor::of(&key).map(Cursor::next))
}

pub fn last_line_of(rows: &dyn Rows, node: &str) -> Result<Option<Vec<u8>>, StoreError> {
    let mut unpacker = Unpacker::default();
    for block in within(rows, EVERYWHERE, true, 1) {
        let ((next, block), mut lines) = (block?, Vec::new());
        unpacker.lines(&block, &mut lines)?;
        let page = Page { lines, next };
        // A block is one node's commit, unless it is the seals that an archive left.
        let seals = page.lines().rev().map(Seal::parse).enumerate().take_while(|(at, it)| *at == 0 || it.is_ok());
        for (_, seal) in seals {
            let seal = seal?;
            if seal.node == node {
                return Ok(Some(seal.line.to_vec()));
            }
        }
    }
    Ok(None)
}

fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a log block cannot be read: {error}"))
}
