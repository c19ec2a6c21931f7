//! Which changes each commit folds into the keyed tables, and which groups it deletes.
//!
//! A pass goes through the unfolded changes in key order, a slice with each commit, since redb has one writer. When it
//! ends, every change in the groups from before it is folded, or is replaced by one in a later group. Those groups are
//! then deleted, oldest first, so that applying the rest again at a start gives each row its last value.

use std::collections::VecDeque;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;

use super::encoding::length;
use crate::store::backend::rows::{Changes, RowBytes, RowKey, Space};

/// A pass begins above any of the first three. What is unfolded stays under twice that, and one group.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub rows: usize,
    pub groups: usize,
    /// Of the groups, which hold every unfolded value.
    pub bytes: usize,
    /// The least weight of a slice.
    pub slice: usize,
}

pub struct Folding {
    thresholds: Thresholds,
    /// The lengths of the stored groups, oldest first, and the number of the oldest.
    groups: VecDeque<usize>,
    oldest: u64,
    /// The groups before this one are spent: they hold nothing that is needed.
    needed_from: u64,
    needed_bytes: usize,
    pass: Option<Pass>,
}

struct Pass {
    /// Where the next slice starts.
    space: Space,
    key: RowKey,
    /// The first group that it does not cover, and the bytes of those that it does.
    first_uncovered: u64,
    covered_bytes: usize,
}

/// What a row weighs besides its bytes, since it may have a page rewritten for itself alone.
const ROW_WEIGHT: usize = 2048;

impl Thresholds {
    /// The more a pass takes, the more rows share each page that it writes. But a scan steps over each unfolded removal.
    pub const DEFAULT: Self = Self { rows: 8192, groups: 1024, bytes: 16 << 20, slice: 256 << 10 };
}

impl Folding {
    pub fn new(thresholds: Thresholds) -> Self {
        Self { thresholds, groups: VecDeque::new(), oldest: 0, needed_from: 0, needed_bytes: 0, pass: None }
    }

    pub fn next_number(&self) -> u64 {
        self.oldest + self.groups.len() as u64
    }

    pub fn add_group(&mut self, number: u64, length: usize) {
        if self.groups.is_empty() {
            (self.oldest, self.needed_from) = (number, number);
        }
        self.groups.push_back(length);
        self.needed_bytes += length;
    }

    /// The part of `unfolded` to fold in the commit of `group`. It weighs twice as much, so a pass outpaces the writes.
    pub fn next_slice(&mut self, unfolded: &Changes, group: &Changes) -> Changes {
        let mut slice = Changes::default();
        let Some(mut pass) = self.pass.take().or_else(|| self.begin_pass(unfolded)) else { return slice };
        let mut room = self.thresholds.slice + 2 * group.iter().map(|(_, _, value)| weight(value)).sum::<usize>();
        loop {
            for (key, value) in unfolded.of(pass.space).range::<[u8], _>((Included(&*pass.key), Unbounded)) {
                if room == 0 {
                    self.pass = Some(Pass { key: key.clone(), ..pass });
                    return slice;
                }
                room = room.saturating_sub(weight(value));
                if !group.of(pass.space).contains_key(key) {
                    slice.of_mut(pass.space).insert(key.clone(), value.clone());
                }
            }
            if pass.space == Space::Log {
                (self.needed_from, self.needed_bytes) = (pass.first_uncovered, self.needed_bytes - pass.covered_bytes);
                return slice;
            }
            (pass.space, pass.key) = (Space::Log, RowKey::new());
        }
    }

    /// The groups to delete in the commit of one of `length` bytes. redb reads each, so they too go a few at a time.
    pub fn take_spent(&mut self, length: usize) -> Range<u64> {
        let (first, mut room) = (self.oldest, 4 * (self.thresholds.slice + length + ROW_WEIGHT));
        while room > 0
            && self.oldest < self.needed_from
            && let Some(length) = self.groups.pop_front()
        {
            (self.oldest, room) = (self.oldest + 1, room.saturating_sub(length + ROW_WEIGHT));
        }
        first..self.oldest
    }

    fn begin_pass(&self, unfolded: &Changes) -> Option<Pass> {
        let (first_uncovered, covered_bytes) = (self.next_number(), self.needed_bytes);
        let is_due = unfolded.state.len() + unfolded.log.len() > self.thresholds.rows
            || first_uncovered - self.needed_from > self.thresholds.groups as u64
            || covered_bytes > self.thresholds.bytes;
        is_due.then(|| Pass { space: Space::State, key: RowKey::new(), first_uncovered, covered_bytes })
    }
}

fn weight(value: &Option<RowBytes>) -> usize {
    ROW_WEIGHT + length(value)
}
