//! The places where a node's clock stepped back. Between two of them the log is in order of time, and can be bisected.

use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;

use super::blocks::{self, Cursor, EVERYWHERE, Stamp, Unpacker};
use crate::store::backend::changes::Uncommitted;
use crate::store::backend::rows::{Rows, Scan, Space};
use crate::store::error::StoreError;

/// A row of the state for each. Its key has the number of the first commit after the step, so no value need parse.
const KEYS: Range<&str> = "clock-steps/".."clock-steps0";

pub fn all(rows: &dyn Rows) -> Result<Vec<Cursor>, StoreError> {
    let found =
        rows.scan(Space::State, Scan::of(KEYS.start.as_bytes()..KEYS.end.as_bytes(), usize::MAX).keys_only())?;
    let number = |key: &[u8]| str::from_utf8(key).ok()?.strip_prefix(KEYS.start)?.parse().ok();
    Ok(found.iter().filter_map(|(key, _)| number(key).map(Cursor)).collect())
}

/// The whole log, cut at each step.
pub fn runs(rows: &dyn Rows) -> Result<Vec<Range<Cursor>>, StoreError> {
    let (mut start, end) = (blocks::start(rows)?, blocks::end(rows)?);
    let mut cuts = all(rows)?;
    cuts.retain(|step| start < *step && *step < end);
    Ok(cuts.into_iter().chain([end]).map(|cut| std::mem::replace(&mut start, cut)..cut).collect())
}

pub fn note(rows: &mut Uncommitted<'_>, at: Cursor) {
    rows.set(Space::State, key(at).as_bytes(), Some(b"null".as_slice().into()));
}

pub fn forget_before(rows: &mut Uncommitted<'_>, end: Cursor) -> Result<(), StoreError> {
    all(rows)?.into_iter().filter(|at| *at < end).for_each(|at| rows.set(Space::State, key(at).as_bytes(), None));
    Ok(())
}

/// The time that a node's next commit steps back from, if it is earlier. `head` is the node's last line.
pub fn last_time(rows: &dyn Rows, head: Option<&[u8]>) -> Result<Timestamp, StoreError> {
    let last = blocks::within(rows, EVERYWHERE, true, 1).next().transpose()?;
    let stamps = last.map(|(_, block)| Unpacker::default().stamp(&block)).into_iter().chain(head.map(Stamp::of));
    Ok(stamps.flatten().map(|stamp| stamp.time).max().unwrap_or(Timestamp::MIN))
}

/// Reads the whole log, for one that was written without them or whose commits have been numbered anew.
pub fn find_again(rows: &mut Uncommitted<'_>) -> Result<(), StoreError> {
    let (mut unpacker, mut steps) = (Unpacker::default(), Vec::new());
    let (mut last_of_node, mut last) = (HashMap::new(), Timestamp::MIN);
    for block in blocks::within(rows, EVERYWHERE, false, usize::MAX) {
        let (at, block) = block?;
        // `log verify` reports such a block. It must not keep the gateway from starting.
        let Ok(Stamp { node, time }) = unpacker.stamp(&block) else { continue };
        steps.extend((time < last_of_node.insert(node, time).unwrap_or(last)).then_some(at));
        last = time;
    }
    forget_before(rows, EVERYWHERE.end)?;
    steps.into_iter().for_each(|at| note(rows, at));
    Ok(())
}

fn key(at: Cursor) -> String {
    format!("{}{:020}", KEYS.start, at.0)
}
