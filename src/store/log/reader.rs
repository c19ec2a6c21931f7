//! Reading the log back.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::chain::{Link, Seal};
use crate::store::backend::rows::{Backend, Entry, Rows, Scan, Space};
use crate::store::error::StoreError;

#[derive(Clone)]
pub struct Log(pub(in crate::store) Arc<dyn Backend>);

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

impl Log {
    pub const COMMITS_A_PAGE: usize = 128;

    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend)
    }

    /// Past zero once commits have been archived.
    pub fn start(&self) -> Result<Cursor, StoreError> {
        start(&*self.0.snapshot()?)
    }

    pub fn end(&self) -> Result<Cursor, StoreError> {
        end(&*self.0.snapshot()?)
    }

    pub fn after(&self, cursor: Cursor) -> Result<Page, StoreError> {
        self.between(cursor, Cursor(u64::MAX))
    }

    pub fn between(&self, cursor: Cursor, end: Cursor) -> Result<Page, StoreError> {
        let blocks = blocks(&*self.0.snapshot()?, cursor..end.max(cursor), false, Self::COMMITS_A_PAGE)?;
        let next = blocks.last().map_or(Ok(cursor), |(key, _)| Cursor::of(key).map(Cursor::next))?;
        Ok(Page { lines: unpack(blocks.iter())?, next })
    }

    /// Where the log starts, and its commits from there until they reach `end` or fill `bytes`.
    pub fn oldest(&self, end: Cursor, bytes: usize) -> Result<(Cursor, Page), StoreError> {
        let rows = self.0.snapshot()?;
        let start = start(&*rows)?;
        let mut page = Page { lines: Vec::new(), next: start };
        loop {
            let blocks = blocks(&*rows, page.next..end.max(page.next), false, Self::COMMITS_A_PAGE)?;
            for block in &blocks {
                page.lines.extend(unpack([block].into_iter())?);
                page.next = Cursor::of(&block.0)?.next();
                // The first block may hold only seals, and is not enough by itself.
                if page.lines.len() >= bytes && page.next > start.next() {
                    return Ok((start, page));
                }
            }
            if blocks.is_empty() {
                return Ok((start, page));
            }
        }
    }

    pub fn before(&self, cursor: Cursor) -> Result<Page, StoreError> {
        self.some_before(cursor, Self::COMMITS_A_PAGE)
    }

    pub fn some_before(&self, cursor: Cursor, commits: usize) -> Result<Page, StoreError> {
        let blocks = blocks(&*self.0.snapshot()?, Cursor(0)..cursor, true, commits)?;
        let next = blocks.last().map_or(Ok(cursor), |(key, _)| Cursor::of(key))?;
        Ok(Page { lines: unpack(blocks.iter().rev())?, next })
    }

    /// The place before the first commit made at or after `time`.
    pub fn seek(&self, time: Timestamp) -> Result<Cursor, StoreError> {
        let rows = self.0.snapshot()?;
        let (mut low, mut high) = (start(&*rows)?, end(&*rows)?);
        while low < high {
            let middle = Cursor(low.0.midpoint(high.0));
            let page = Page { lines: unpack(blocks(&*rows, middle..high, false, 1)?.iter())?, next: middle.next() };
            let first = page.first_line().unwrap_or_default();
            let made = serde_json::from_slice::<Link<'_>>(first)?.time.parse::<Timestamp>().map_err(damaged)?;
            if made < time { low = middle.next() } else { high = middle }
        }
        Ok(low)
    }

    pub fn last_line_of(&self, node: &str) -> Result<Option<Vec<u8>>, StoreError> {
        last_line_of(&*self.0.snapshot()?, node)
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
}

impl Cursor {
    pub(in crate::store) fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    fn of(key: &[u8]) -> Result<Self, StoreError> {
        key.try_into().map(|key| Self(u64::from_be_bytes(key))).map_err(damaged)
    }

    fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

pub fn start(rows: &dyn Rows) -> Result<Cursor, StoreError> {
    let first = rows.scan(Space::Log, Scan::all(1).keys_only())?.pop();
    first.map_or(Ok(Cursor(0)), |(key, _)| Cursor::of(&key))
}

pub fn end(rows: &dyn Rows) -> Result<Cursor, StoreError> {
    let last = rows.scan(Space::Log, Scan::all(1).keys_only().backwards())?.pop();
    last.map_or(Ok(Cursor(0)), |(key, _)| Cursor::of(&key).map(Cursor::next))
}

pub fn last_line_of(rows: &dyn Rows, node: &str) -> Result<Option<Vec<u8>>, StoreError> {
    let mut cursor = end(rows)?;
    while let Some(block) = blocks(rows, Cursor(0)..cursor, true, 1)?.pop() {
        cursor = Cursor::of(&block.0)?;
        let page = Page { lines: unpack([&block].into_iter())?, next: cursor };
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

fn blocks(
    rows: &dyn Rows,
    range: std::ops::Range<Cursor>,
    backwards: bool,
    limit: usize,
) -> Result<Vec<Entry>, StoreError> {
    rows.scan(Space::Log, Scan { backwards, ..Scan::of(&range.start.key()..&range.end.key(), limit) })
}

fn unpack<'a>(blocks: impl Iterator<Item = &'a Entry>) -> Result<Vec<u8>, StoreError> {
    // Frames laid end to end are one zstd stream.
    let frames: Vec<&[u8]> = blocks.map(|(_, block)| &**block).collect();
    if frames.is_empty() { Ok(Vec::new()) } else { zstd::decode_all(frames.concat().as_slice()).map_err(damaged) }
}

fn damaged(error: impl std::fmt::Display) -> StoreError {
    StoreError::Damaged(format!("a log block cannot be read: {error}"))
}
