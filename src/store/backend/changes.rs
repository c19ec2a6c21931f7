//! Changes that have not reached a database's rows yet, and reading through them.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use super::rows::{Changes, KeyValue, RowBytes, RowKey, Rows, Scan, Space};
use crate::store::error::StoreError;

/// A group's changes so far, over the rows that it began with.
pub struct Uncommitted<'a> {
    base: &'a dyn Rows,
    changes: Changes,
    /// What each change since the last savepoint replaced in `changes`.
    undo: Vec<(Space, RowKey, Option<Option<RowBytes>>)>,
}

impl<'a> Uncommitted<'a> {
    pub fn on(base: &'a dyn Rows) -> Self {
        Self { base, changes: Changes::default(), undo: Vec::new() }
    }

    /// `None` removes the row.
    pub fn set(&mut self, space: Space, key: &[u8], value: Option<RowBytes>) {
        let key = RowKey::from_slice(key);
        let before = self.changes.of_mut(space).insert(key.clone(), value);
        self.undo.push((space, key, before));
    }

    pub fn savepoint(&mut self) {
        self.undo.clear();
    }

    /// Takes back every change since the last savepoint.
    pub fn roll_back(&mut self) {
        for (space, key, before) in self.undo.drain(..).rev() {
            match before {
                Some(before) => self.changes.of_mut(space).insert(key, before),
                None => self.changes.of_mut(space).remove(&key),
            };
        }
    }

    pub fn into_changes(self) -> Changes {
        self.changes
    }
}

impl Rows for Uncommitted<'_> {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        self.changes.of(space).get(key).map_or_else(|| self.base.get(space, key), |value| Ok(value.clone()))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        scan_through(self.changes.of(space), self.base, space, scan)
    }

    fn prefetch(&self, keys: &mut dyn Iterator<Item = String>) -> Result<(), StoreError> {
        self.base.prefetch(keys)
    }
}

/// Scans `base` as it would be with `changes`.
pub fn scan_through(
    changes: &BTreeMap<RowKey, Option<RowBytes>>,
    base: &dyn Rows,
    space: Space,
    scan: Scan<'_>,
) -> Result<Vec<KeyValue>, StoreError> {
    if scan.keys.is_empty() || scan.rows == 0 {
        return Ok(Vec::new());
    }
    let within = changes.range::<[u8], _>((Included(scan.keys.start), Excluded(scan.keys.end)));
    let mut changes = scan.walk(within).peekable();
    if changes.peek().is_none() {
        return base.scan(space, scan);
    }
    let (mut found, mut bytes) = (Vec::new(), 0);
    let mut stored = scan.paged(base, space);
    let mut next_stored = stored.next().transpose()?;
    while !scan.is_filled_by(found.len(), bytes) {
        let is_next = |key: &[u8]| {
            next_stored
                .as_ref()
                .is_none_or(|(stored, _)| if scan.backwards { *key >= **stored } else { *key <= **stored })
        };
        let (row, is_stored_used) = match changes.next_if(|(key, _)| is_next(key)) {
            Some((key, change)) => {
                let shown =
                    |value: &RowBytes| (key.clone(), if scan.keys_only { RowBytes::default() } else { value.clone() });
                (change.as_ref().map(shown), next_stored.as_ref().is_some_and(|(stored, _)| stored == key))
            }
            None if next_stored.is_none() => break,
            None => (next_stored.take(), true),
        };
        bytes += row.as_ref().map_or(0, |(_, value)| value.len());
        found.extend(row);
        if is_stored_used && !scan.is_filled_by(found.len(), bytes) {
            next_stored = stored.next().transpose()?;
        }
    }
    Ok(found)
}
