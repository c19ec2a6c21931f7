//! What a resource costs after its calls, from the estimates that were made for them.

use indexmap::{IndexMap, IndexSet};

use super::format::{Cost, Member};
use crate::action::changes::ChangeRecord;
use crate::facts::{Estimate, STACK};
use crate::recipes::{Fate, Subject};

const MAX_UNPRICED: usize = 50;

/// An estimate is for the resource as its call leaves it, so a later one replaces an earlier one's charges of its names.
pub fn of_resource<'a>(
    (subject, fate): (&Subject, Fate),
    records: impl Iterator<Item = &'a ChangeRecord>,
    members: &[Member],
) -> Cost {
    let (mut charges, mut gaps) = (IndexMap::<&str, u64>::new(), IndexSet::<&String>::new());
    for record in records {
        // It was priced with all that its template holds.
        if subject.kind == STACK && !record.members.is_empty() {
            charges.clear();
            gaps.clear();
        }
        let Some(Estimate { lines, gaps: own, .. }) = &record.cost else { continue };
        if !record.payers().any(|it| it.key == subject.key) {
            continue;
        }
        let shares = record.priced.max(record.payers().count()).max(1) as u64;
        lines.iter().for_each(|(what, _)| _ = charges.swap_remove(&**what));
        for (what, cents) in lines {
            let sum = charges.entry(what).or_default();
            *sum = sum.saturating_add(cents.div_ceil(shares));
        }
        gaps.extend(own);
    }
    if subject.kind == STACK && fate == Fate::Changed {
        let changed = IndexSet::<&str>::from_iter(members.iter().map(|it| &*it.logical_id));
        charges.retain(|what, _| what.split_once(": ").is_none_or(|(member, _)| changed.contains(member)));
    }
    let cents = charges.into_values().fold(0, u64::saturating_add);
    Cost { known: gaps.is_empty(), cents, unpriced: gaps.into_iter().cloned().collect() }
}

impl Cost {
    pub const FREE: Self = Self { known: true, cents: 0, unpriced: Vec::new() };

    pub(super) fn add(&mut self, other: &Self) {
        self.cents = self.cents.saturating_add(other.cents);
        other.unpriced.iter().for_each(|why| self.lack(why));
    }

    pub(super) fn lack(&mut self, why: &str) {
        self.known = false;
        if self.unpriced.len() < MAX_UNPRICED && self.unpriced.iter().all(|it| it != why) {
            self.unpriced.push(why.to_owned());
        }
    }
}
