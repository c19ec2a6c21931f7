//! The store's format number. A gateway converts an earlier store when it starts, and refuses a later one.
//!
//! 1. One redb file.
//! 2. It keeps the latest commits in a second file, `store.journal`, and SDKs' invocation ids under their hashes.
//! 3. One file, which has a table of the latest commits, and notes where a clock stepped back.
//!
//! `writer/upgrade.rs` and `embedded/old_journal.rs` do the converting. The log's lines have a number of their own.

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
