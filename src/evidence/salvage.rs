//! Going on from a store of format 2 whose journal is damaged.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::action::{Event, stop, undo};
use crate::clock::Clock;
use crate::store::{Embedded, Folder, Log, StopScope, Store, UnrecordedStop};

/// A lost commit may have been a stop, or have used an approval or a grant, so all of that counts as having happened.
pub async fn salvage(folder: &Folder) -> Result<()> {
    let file = folder.database();
    ensure!(file.exists(), "there is no {} to salvage", file.display());
    // The journal is gone before the stop can be committed, so the stop is first kept in the folder.
    let kept = UnrecordedStop { operator: "salvage".into(), scope: StopScope::Everyone };
    let backend = Arc::new(Embedded::salvage(&file, &|| Ok(folder.keep_stop(&kept)?))?);
    let store = Store::open(backend.clone(), folder.settled_signer(&Log::new(backend))?, Clock::default())?;
    let stopped = store.transact(|tx| {
        tx.log(&Event::new("salvaged", json!({})))?;
        undo::void_all(tx, "salvage")?;
        stop::stop(tx, &StopScope::Everyone, "salvage")
    });
    stopped.await?;
    folder.forget_stop(&kept);
    store.close().await;
    Ok(())
}
