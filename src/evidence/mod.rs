//! What keeps the log believable over years: checkpoints and their anchors, new signing keys, archives and backups.

mod anchor;
mod archive;
pub mod backup;
pub mod files;
pub mod ocsf;
pub mod salvage;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

pub use anchor::Destination;
use anyhow::{Context, Result, ensure};
use ed25519_dalek::SigningKey;
use jiff::SignedDuration;
use serde_json::json;

use crate::action::Event;
use crate::clock::{Clock, later};
use crate::store::{Folder, Store, StoreError, Table};
use crate::upstream::Upstream;
use crate::vault;

pub struct Settings {
    pub checkpoint_every: Duration,
    pub anchor: Option<Destination>,
    /// How long an anchor in S3 is locked.
    pub anchor_lock: SignedDuration,
    pub archive: Option<PathBuf>,
    pub archive_after: SignedDuration,
}

/// Works beside the gateway, which never waits for it.
pub struct Keeper {
    settings: Settings,
    store: Store,
    folder: Folder,
    upstream: Upstream,
    clock: Clock,
    rotating: tokio::sync::Mutex<()>,
    pub anchoring: Chore,
    pub archiving: Chore,
}

/// How a recurring job has gone since the start.
#[derive(Default)]
pub struct Chore {
    pub failures: AtomicU64,
    /// In Unix seconds.
    pub last_success: AtomicI64,
}

/// The first public key.
const LOG_KEY: Table<String> = Table::new("log-key");

/// How long a shutdown waits for its anchor.
const LAST_ANCHOR_WAIT: Duration = Duration::from_secs(5);

impl Keeper {
    /// Call it before anything is logged: one line under a stranger's key would spoil the log for good.
    pub async fn start(
        settings: Settings,
        store: Store,
        folder: Folder,
        upstream: Upstream,
        clock: Clock,
    ) -> Result<Arc<Self>> {
        let own = hex::encode(folder.log_key()?);
        let is_new = store.view(|view| view.get(&LOG_KEY, ""))?.is_none();
        ensure!(
            !(is_new && folder.has_had_store()),
            "the store is empty, and this state folder has had one: check --store, or `restore` a backup into a new folder"
        );
        let fits = store.transact(move |tx| match tx.view().get(&LOG_KEY, "")? {
            Some(stored) => Ok(stored == own),
            None => tx.put(&LOG_KEY, "", &own).map(|()| true),
        });
        ensure!(
            fits.await?,
            "the store belongs to another master.key or signing.key; `countersign store replica` makes a replica's state folder"
        );
        folder.note_store()?;
        let (rotating, anchoring, archiving) = Default::default();
        Ok(Arc::new(Self { settings, store, folder, upstream, clock, rotating, anchoring, archiving }))
    }

    /// Makes checkpoints and archives until `closing`.
    pub async fn keep(self: Arc<Self>, closing: impl Future<Output = ()>) {
        let checkpoints = async {
            // A node is anchored from its start, so that it cannot vanish whole.
            if self.settings.anchor.is_some() {
                self.checkpoint(async {}).await;
            }
            loop {
                tokio::time::sleep(self.settings.checkpoint_every).await;
                self.checkpoint(async {}).await;
            }
        };
        let archives = async {
            while let Some(folder) = &self.settings.archive {
                let archived =
                    self.archive(folder).await.with_context(|| format!("cannot archive to {}", folder.display()));
                self.report(&self.archiving, "archive-failed", archived);
                tokio::time::sleep(self.settings.checkpoint_every).await;
            }
        };
        tokio::select! { biased; () = closing => {}, _ = async { tokio::join!(checkpoints, archives) } => {} }
    }

    /// Runs the gateway's shutdown, and anchors the line that it ends with.
    pub async fn finish(&self, shut_down: impl Future<Output = ()>) {
        if self.settings.anchor.is_none() {
            return shut_down.await;
        }
        let (done, is_done) = tokio::sync::oneshot::channel();
        let checkpoint = self.checkpoint(async {
            shut_down.await;
            let _ = done.send(());
        });
        let late = async {
            let _ = is_done.await;
            tokio::time::sleep(LAST_ANCHOR_WAIT).await;
        };
        tokio::select! { () = checkpoint => {}, () = late => tracing::warn!("the last checkpoint was not anchored in time") }
    }

    /// Hands this node's chain over to a new key, and returns that in hex. A crash at any point leaves one of the two.
    ///
    /// Whoever stole an old key can still forge another past, or another node. Only anchors tell those from the log.
    pub async fn rotate_key(&self, operator: String) -> Result<String, StoreError> {
        let _alone = self.rotating.lock().await;
        self.folder.settled_signer(&self.store.log())?;
        let next = SigningKey::from_bytes(&vault::random()?);
        let public = hex::encode(next.verifying_key());
        self.folder.stage_signing_key(&next)?;
        let handover = self.store.transact(move |tx| {
            tx.hand_over(next);
            tx.log(&Event::new("signing-key-rotated", json!({})).by(&operator))
        });
        handover.await?;
        self.folder.settled_signer(&self.store.log()).map(|_| public)
    }

    /// Records that an anchor is coming, lets `meanwhile` run, and anchors the newest seal.
    async fn checkpoint(&self, meanwhile: impl Future<Output = ()>) {
        let event =
            Event::new("checkpoint", json!({ "anchor": self.settings.anchor.as_ref().map(ToString::to_string) }));
        let recorded = self.store.transact(move |tx| tx.log(&event).map(|()| tx.node().to_owned()));
        let (recorded, ()) = tokio::join!(recorded, meanwhile);
        let Some(destination) = &self.settings.anchor else { return };
        let anchored = async {
            let seal = self.store.log().last_line_of(&recorded?)?.context("the log has no seal")?;
            destination.put(&self.upstream, seal, later(self.clock.now(), self.settings.anchor_lock)).await
        };
        self.report(
            &self.anchoring,
            "anchor-failed",
            anchored.await.with_context(|| format!("cannot anchor in {destination}")),
        );
    }

    async fn archive(&self, folder: &std::path::Path) -> Result<()> {
        let (now, after) = (self.clock.now(), self.settings.archive_after);
        // Lines get a little older than they must, so that a file holds many.
        let is_due = archive::has_lines_before(&self.store.log(), later(later(now, -after), -after / 8))?;
        while is_due && archive::one_file(&self.store, folder, self.folder.log_key()?, later(now, -after)).await? {}
        Ok(())
    }

    fn report(&self, chore: &Chore, event: &'static str, outcome: Result<()>) {
        let Err(error) = outcome else {
            return chore.last_success.store(self.clock.now().as_second(), Ordering::Relaxed);
        };
        let reason = format!("{error:#}");
        tracing::warn!("{}", crate::text::visible(&reason));
        chore.failures.fetch_add(1, Ordering::Relaxed);
        drop(self.store.append(&Event::new(event, json!({ "reason": reason }))));
    }
}
