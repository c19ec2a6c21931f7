//! The store's format number, and the way up from each earlier one. `docs/log.md` says what they differ in.

use serde_json::Value;

use crate::store::backend::rows::{Rows, Space};
use crate::store::error::StoreError;
use crate::store::state::lapsing::Lapsing;
use crate::store::state::table::Table;
use crate::store::state::tx::Tx;
use crate::store::state::view::past;

/// By node, in a shared store: its last line. A commit that seemed to fail may have landed, so only the store knows.
pub const HEADS: Table<String> = Table::new("heads");

const FORMAT: u32 = 2;
const META: Table<u32> = Table::new("meta");

/// Fails for a later format, and is false for an earlier one or a new store.
pub fn is_current(rows: &dyn Rows) -> Result<bool, StoreError> {
    let found = rows.get(Space::State, META.key("format").as_bytes())?.map(|row| serde_json::from_slice(&row));
    match found.transpose().map_err(|_| StoreError::Damaged("its format number cannot be read".into()))? {
        Some(found) if found > FORMAT => Err(StoreError::Format { found, known: FORMAT }),
        found => Ok(found == Some(FORMAT)),
    }
}

pub fn upgrade(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    if is_current(&tx.rows)? {
        return Ok(());
    }
    // Format 1 kept these under their own keys. A sweep removes those.
    tx.copy_all(&Lapsing::<Value>::new("attempts"), &Lapsing::scattered("attempts"))?;
    // A replica that still runs the earlier version finds its head gone, and sends nothing more.
    tx.view().keys(&HEADS, "", &past(""), usize::MAX)?.iter().try_for_each(|node| tx.remove(&HEADS, node))?;
    tx.put(&META, "format", &FORMAT)
}
