//! The rows as of one commit: the keyed tables, under the changes that have not been folded into them yet.

use std::sync::Arc;

use super::tables::KeyedTables;
use crate::store::backend::changes::scan_through;
use crate::store::backend::rows::{Changes, KeyValue, RowBytes, Rows, Scan, Space};
use crate::store::error::StoreError;

/// A clone is cheap, and later commits do not touch it. While one lives, the next commit copies the map of changes, and
/// redb reuses no page that it can see.
#[derive(Clone)]
pub struct Committed {
    unfolded: Arc<Changes>,
    stored: Arc<KeyedTables>,
}

impl Committed {
    pub fn new(stored: KeyedTables) -> Self {
        Self { unfolded: Arc::default(), stored: Arc::new(stored) }
    }

    pub fn unfolded(&self) -> &Changes {
        &self.unfolded
    }

    /// `stored` is the keyed tables with `folded` written into them.
    pub fn move_onto(&mut self, stored: KeyedTables, folded: &Changes) {
        self.stored = Arc::new(stored);
        for space in Space::BOTH {
            let unfolded = Arc::make_mut(&mut self.unfolded).of_mut(space);
            folded.of(space).keys().for_each(|key| drop(unfolded.remove(key)));
        }
    }

    pub fn apply(&mut self, mut changes: Changes) {
        for space in Space::BOTH {
            let unfolded = Arc::make_mut(&mut self.unfolded).of_mut(space);
            for (key, value) in std::mem::take(changes.of_mut(space)) {
                // Most actions begin and end between two passes, and so never reach the keyed tables.
                if value.is_none() && self.stored.lacks(space, &key) {
                    unfolded.remove(&key);
                } else {
                    unfolded.insert(key, value);
                }
            }
        }
    }
}

impl Rows for Committed {
    fn get(&self, space: Space, key: &[u8]) -> Result<Option<RowBytes>, StoreError> {
        self.unfolded.of(space).get(key).map_or_else(|| self.stored.get(space, key), |value| Ok(value.clone()))
    }

    fn scan(&self, space: Space, scan: Scan<'_>) -> Result<Vec<KeyValue>, StoreError> {
        scan_through(self.unfolded.of(space), &*self.stored, space, scan)
    }
}
