//! Decisions by the minute, for the last day. Each log line is counted once, however often the chart is drawn.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::records::{self, Transition};
use crate::action::{Line, State};
use crate::clock::later;
use crate::store::{Cursor, Log, Page, StoreError};

#[derive(Default)]
pub struct MinuteCounts {
    cursor: Cursor,
    /// What is older has been dropped, or was never counted.
    oldest: Timestamp,
    minutes: BTreeMap<(DecisionKind, i64), u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DecisionKind {
    Permitted,
    Held,
    Approved,
    Refused,
}

const KEPT: SignedDuration = SignedDuration::from_hours(24);

impl MinuteCounts {
    pub fn catch_up(&mut self, log: &Log, now: Timestamp) -> Result<(), StoreError> {
        let oldest = later(now, -KEPT);
        if minute(oldest) < minute(self.oldest) {
            // The clock has stepped back.
            *self = Self::default();
        }
        self.oldest = oldest;
        self.minutes.retain(|(_, at), _| *at >= minute(oldest));
        self.cursor = self.cursor.max(log.seek(oldest)?);
        records::follow(log, &mut self.cursor, |page| count(page, &mut self.minutes))
    }

    /// `bars` spans of `width` minutes each, oldest first, with their starts. The last one holds `now`.
    pub fn series(&self, decided: DecisionKind, now: Timestamp, bars: i64, width: i64) -> Vec<(Timestamp, u64)> {
        let last = minute(now) / width;
        let bar = |from: i64| {
            let count = self.minutes.range((decided, from)..(decided, from + width)).map(|(_, count)| count).sum();
            (Timestamp::from_second(from * 60).unwrap_or(now), count)
        };
        (last + 1 - bars..=last).map(|at| bar(at * width)).collect()
    }
}

impl DecisionKind {
    fn by(transition: &Transition) -> Option<Self> {
        match transition.state {
            State::HeldForReview if !transition.via.is_empty() => Some(Self::Held),
            State::Authorized if transition.operator.is_some() => Some(Self::Approved),
            State::Executing if transition.grant.is_some() => Some(Self::Approved),
            State::Executing if transition.via.contains(&State::Authorized) => Some(Self::Permitted),
            State::Blocked | State::Rejected | State::Expired => Some(Self::Refused),
            _ => None,
        }
    }
}

fn count(page: &Page, minutes: &mut BTreeMap<(DecisionKind, i64), u64>) {
    let reads = page.lines().filter(|line| Line::is_plain_read(line));
    let reads = reads
        .filter_map(|line| Some((DecisionKind::Permitted, str::from_utf8(records::split(line).0).ok()?.parse().ok()?)));
    let others =
        records::transitions(page).filter_map(|transition| Some((DecisionKind::by(&transition)?, transition.time)));
    for (decided, time) in reads.chain(others) {
        *minutes.entry((decided, minute(time))).or_default() += 1;
    }
}

fn minute(time: Timestamp) -> i64 {
    time.as_second() / 60
}
