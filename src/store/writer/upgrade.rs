//! The way up from each earlier format.

use serde_json::Value;

use crate::store::backend::format;
use crate::store::backend::rows::Space;
use crate::store::error::StoreError;
use crate::store::state::lapsing::Lapsing;
use crate::store::state::table::Table;
use crate::store::state::tx::Tx;
use crate::store::state::view::past;

/// By node, in a shared store: its last line. A commit that seemed to fail may have landed, so only the store knows.
pub const HEADS: Table<String> = Table::new("heads");

pub fn upgrade(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    if format::is_current(&tx.rows)? {
        return Ok(());
    }
    // Format 1 kept these under their own keys. A sweep removes those.
    tx.copy_all(&Lapsing::<Value>::new("attempts"), &Lapsing::scattered("attempts"))?;
    tx.find_clock_steps()?;
    // A replica that still runs the earlier version finds its head gone, and sends nothing more.
    tx.view().keys(&HEADS, "", &past(""), usize::MAX)?.iter().try_for_each(|node| tx.remove(&HEADS, node))?;
    tx.rows.set(Space::State, format::KEY, Some(format::FORMAT.to_string().as_bytes().into()));
    Ok(())
}
