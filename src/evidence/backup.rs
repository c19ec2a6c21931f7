//! A backup is one gzip file: a line with the keys and the state, and then the log up to that state.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files::{self, NewFile};
use crate::action::settle::{self, Outcome};
use crate::action::{self, Event, State, Terms, stop};
use crate::clock::Clock;
use crate::store::{Embedded, Folder, Loader, Page, Snapshot, Store, StoreError, Tx, Verifier};
use crate::users::{keys, operators};

/// A backup that is being written.
pub struct Backup {
    file: GzEncoder<NewFile>,
    verifier: Verifier,
}

#[derive(Serialize, Deserialize)]
struct Header {
    countersign_backup: u32,
    made: Timestamp,
    keys: BTreeMap<String, String>,
    state: Snapshot,
}

const FORMAT: u32 = 1;
/// Who the log says ended what a restore ends.
const BY: &str = "restore";

impl Backup {
    /// The keys are read before `state` is, so that its log vouches for them even if they are being rotated.
    pub async fn begin(
        path: &Path,
        folder: &Folder,
        state: impl Future<Output = Result<Snapshot>>,
    ) -> Result<(Self, Snapshot)> {
        ensure!(!path.exists(), "{} exists already", path.display());
        let header = Header {
            countersign_backup: FORMAT,
            made: Clock::default().now(),
            keys: folder.secrets()?,
            state: state.await?,
        };
        let file = NewFile::create(path, 0o600).with_context(|| path.display().to_string())?;
        let mut file = GzEncoder::new(file, Compression::fast());
        writeln!(file, "{}", serde_json::to_string(&header)?)?;
        Ok((Self { file, verifier: Verifier::new(folder.log_key()?) }, header.state))
    }

    pub fn push(&mut self, page: &Page) -> Result<()> {
        page.lines().try_for_each(|line| self.verifier.push(line))?;
        Ok(self.file.write_all(&page.lines)?)
    }

    /// Returns how many lines it holds.
    pub fn finish(self) -> Result<u64> {
        let lines = self.verifier.finish()?.lines;
        self.file.finish()?.publish()?;
        Ok(lines)
    }
}

/// Makes a state folder of an empty one. It is a new node, since the old one's chain may have gone on.
pub async fn restore(path: &Path, folder: &Folder) -> Result<Timestamp> {
    let is_in_use = folder.path().exists() && !files::within(folder.path())?.is_empty();
    ensure!(!is_in_use, "{} is not empty, and a restore overwrites nothing", folder.path().display());
    let mut file = BufReader::new(GzDecoder::new(File::open(path).with_context(|| path.display().to_string())?));
    let mut first = String::new();
    // The parser's own message could quote a key.
    let header = file.read_line(&mut first).ok().and_then(|_| serde_json::from_str::<Header>(&first).ok());
    let header = header.filter(|header| header.countersign_backup == FORMAT);
    let header = header.with_context(|| format!("{} is not a backup that this version reads", path.display()))?;
    let made = header.made;
    let restored = fill(folder, header, file).await;
    if restored.is_err() {
        files::within(folder.path())?.iter().try_for_each(std::fs::remove_file)?;
    }
    restored.map(|()| made)
}

/// The store gets its name last, so no gateway can start on it before `disarm` has run.
async fn fill(folder: &Folder, header: Header, log: impl BufRead) -> Result<()> {
    folder.prepare()?;
    folder.adopt_secrets(&header.keys)?;
    let database = NewFile::create(&folder.database(), 0o600)?;
    let backend = Arc::new(Embedded::open(database.draft())?);
    let (mut loader, mut verifier) = (Loader::new(&*backend, &header.state)?, Verifier::new(folder.log_key()?));
    files::each_line(log, |line| {
        verifier.push(line)?;
        Ok(loader.push(line)?)
    })?;
    loader.finish()?;
    let event = Event::new("restored", json!({ "made": header.made, "through": verifier.carry()?.0 }));
    verifier.finish()?;

    let terms = Terms { hold_expiry: SignedDuration::ZERO, digests: folder.vault()?.hasher("digest") };
    let store = Store::open(backend, folder.signer()?, Clock::default())?;
    store.transact(move |tx| tx.log(&event).and_then(|()| disarm(tx, &terms))).await?;
    store.close().await;
    drop(store);
    Ok(database.publish()?)
}

/// Nothing tells what was used, revoked or stopped after the backup, so all of it counts as such.
fn disarm(tx: &mut Tx<'_>, terms: &Terms) -> Result<(), StoreError> {
    stop::stop(tx, None, BY)?;
    for action in action::live(&tx.view())?.into_iter().filter(|action| action.state == State::Executing) {
        settle::settle(tx, terms, action, Outcome::Unknown("the backup was made before its answer came".into()))?;
    }
    keys::revoke(tx, BY, |_| true)?;
    operators::all(&tx.view())?.iter().try_for_each(|operator| operators::remove(tx, &operator.name, BY).map(drop))
}
