//! The store's format number, and the way up from each earlier one. `docs/log.md` says what they differ in.

use jiff::Timestamp;
use serde_json::Value;

use super::writer::HEADS;
use super::{Lapsing, Rows, StoreError, Table, Tx, View};

const FORMAT: u32 = 2;
const META: Table<u32> = Table::new("meta");

/// Fails for a later format, and is false for an earlier one or a new store.
pub fn is_current(rows: &dyn Rows) -> Result<bool, StoreError> {
    match View::new(rows, Timestamp::UNIX_EPOCH).get(&META, "format")? {
        Some(found) if found > FORMAT => Err(StoreError::Format { found, known: FORMAT }),
        found => Ok(found == Some(FORMAT)),
    }
}

pub fn upgrade(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    if is_current(tx.rows)? {
        return Ok(());
    }
    // Format 1 kept these under their own keys. A sweep removes those.
    tx.copy_all(&Lapsing::<Value>::new("attempts"), &Lapsing::scattered("attempts"))?;
    // A replica that still runs the earlier version finds its head gone, and sends nothing more.
    tx.view().scan(&HEADS, "")?.iter().try_for_each(|(node, _)| tx.remove(&HEADS, node))?;
    tx.put(&META, "format", &FORMAT)
}
