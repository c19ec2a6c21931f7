//! The store's format number. `docs/reference/log.md` says what the formats differ in.

use super::rows::{Rows, Space};
use crate::store::error::StoreError;

pub const FORMAT: u32 = 3;
/// The row of the state that holds it.
pub const KEY: &[u8] = b"meta/format";

/// Fails for a later format, and is false for an earlier one or a new store.
pub fn is_current(rows: &dyn Rows) -> Result<bool, StoreError> {
    let found = rows.get(Space::State, KEY)?.map(|row| serde_json::from_slice(&row));
    match found.transpose().map_err(|_| StoreError::Damaged("its format number cannot be read".into()))? {
        Some(found) if found > FORMAT => Err(StoreError::Format { found, known: FORMAT }),
        found => Ok(found == Some(FORMAT)),
    }
}
