//! Reading the log back, a page at a time.

use std::ops::Range;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::blocks::{self, Cursor, EVERYWHERE, Page, Unpacker};
use super::clock_steps;
use crate::clock::later;
use crate::store::backend::rows::{Backend, Rows, Space};
use crate::store::error::StoreError;

#[derive(Clone)]
pub struct Log(pub(in crate::store) Arc<dyn Backend>);

/// How far the clocks of the nodes of a shared store may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(60);

impl Log {
    /// A page ends with the commit that reaches either of these.
    pub const COMMITS_A_PAGE: usize = 128;
    pub const BYTES_A_PAGE: usize = 2 << 20;

    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend)
    }

    /// Past zero once commits have been archived.
    pub fn start(&self) -> Result<Cursor, StoreError> {
        blocks::start(&*self.0.snapshot()?)
    }

    pub fn end(&self) -> Result<Cursor, StoreError> {
        blocks::end(&*self.0.snapshot()?)
    }

    pub fn after(&self, cursor: Cursor) -> Result<Page, StoreError> {
        self.between(cursor, EVERYWHERE.end)
    }

    pub fn between(&self, cursor: Cursor, end: Cursor) -> Result<Page, StoreError> {
        self.page(cursor..end, false, Self::COMMITS_A_PAGE)
    }

    pub fn before(&self, cursor: Cursor) -> Result<Page, StoreError> {
        self.some_before(cursor, Self::COMMITS_A_PAGE)
    }

    pub fn some_before(&self, cursor: Cursor, commits: usize) -> Result<Page, StoreError> {
        self.page(Cursor(0)..cursor, true, commits)
    }

    /// Where the log starts, and its commits from there until they reach `end` or fill `bytes`.
    pub fn oldest(&self, end: Cursor, bytes: usize) -> Result<(Cursor, Page), StoreError> {
        let (rows, mut unpacker) = (self.0.snapshot()?, Unpacker::default());
        let start = blocks::start(&*rows)?;
        let mut page = Page { lines: Vec::new(), next: start };
        for block in blocks::within(&*rows, start..end, false, usize::MAX) {
            let (at, block) = block?;
            unpacker.lines(&block, &mut page.lines)?;
            page.next = at.next();
            // The first block may hold only seals, and is not enough by itself.
            if page.lines.len() >= bytes && at > start {
                break;
            }
        }
        Ok((start, page))
    }

    /// No commit before this place was made at or after `time`. Earlier ones may follow it, so check each line's time.
    pub fn seek(&self, time: Timestamp) -> Result<Cursor, StoreError> {
        self.end_of_older(later(time, -self.skew()))
    }

    /// No commit after this place was made at or before `time`. Later ones may precede it.
    pub fn seek_end(&self, time: Timestamp) -> Result<Cursor, StoreError> {
        let (rows, time) = (self.0.snapshot()?, later(time, self.skew()));
        let runs = clock_steps::runs(&*rows)?;
        for run in runs.iter().rev() {
            let end = partition(&*rows, run.clone(), |made| made <= time)?;
            if end > run.start {
                return Ok(end);
            }
        }
        blocks::start(&*rows)
    }

    /// The end of the oldest commits that were all made before `time`, give or take how nodes' clocks differ.
    pub fn end_of_older(&self, time: Timestamp) -> Result<Cursor, StoreError> {
        let (rows, mut end) = (self.0.snapshot()?, Cursor(0));
        for run in clock_steps::runs(&*rows)? {
            end = partition(&*rows, run.clone(), |made| made < time)?;
            if end < run.end {
                break;
            }
        }
        Ok(end)
    }

    /// The places where a node's clock stepped back.
    pub fn clock_steps(&self) -> Result<Vec<Cursor>, StoreError> {
        clock_steps::all(&*self.0.snapshot()?)
    }

    pub fn last_line_of(&self, node: &str) -> Result<Option<Vec<u8>>, StoreError> {
        blocks::last_line_of(&*self.0.snapshot()?, node)
    }

    fn skew(&self) -> SignedDuration {
        if self.0.is_shared() { CLOCK_SKEW } else { SignedDuration::ZERO }
    }

    fn page(&self, range: Range<Cursor>, backwards: bool, commits: usize) -> Result<Page, StoreError> {
        let (rows, mut unpacker) = (self.0.snapshot()?, Unpacker::default());
        let (mut page, mut starts) =
            (Page { lines: Vec::new(), next: if backwards { range.end } else { range.start } }, Vec::new());
        for block in blocks::within(&*rows, range, backwards, commits).take(commits) {
            let (at, block) = block?;
            starts.push(page.lines.len());
            unpacker.lines(&block, &mut page.lines)?;
            page.next = if backwards { at } else { at.next() };
            if page.lines.len() >= Self::BYTES_A_PAGE {
                break;
            }
        }
        if backwards && starts.len() > 1 {
            let mut newest_first = std::mem::take(&mut page.lines);
            page.lines.reserve_exact(newest_first.len());
            for start in starts.into_iter().rev() {
                page.lines.extend_from_slice(newest_first.get(start..).unwrap_or_default());
                newest_first.truncate(start);
            }
        }
        Ok(page)
    }
}

/// The end of the commits in `run` whose time `is_early`.
fn partition(rows: &dyn Rows, run: Range<Cursor>, is_early: impl Fn(Timestamp) -> bool) -> Result<Cursor, StoreError> {
    let (Range { start: mut low, end: mut high }, mut unpacker) = (run, Unpacker::default());
    // Most runs lie wholly on one side, so their ends are tried first.
    let mut ends = [high.0.saturating_sub(1), low.0].into_iter();
    while low < high {
        let middle = Cursor(ends.next().unwrap_or(low.0.midpoint(high.0)));
        // A block that is gone has just been archived.
        let made = rows.get(Space::Log, &middle.key())?.map(|block| unpacker.stamp(&block)).transpose()?;
        if made.is_none_or(|made| is_early(made.time)) { low = middle.next() } else { high = middle }
    }
    Ok(low)
}
