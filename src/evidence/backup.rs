//! A backup is one gzip file: a line with the keys and the state, and then the log up to that state.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files::{self, NewFile};
use crate::action::{Event, settle, stop, undo};
use crate::clock::Clock;
use crate::store::{
    Cursor, Embedded, Folder, Importer, Page, SnapshotWriter, StopScope, Store, StoreError, Tx, Verifier,
};
use crate::users::{keys, operators};

/// A backup that is being written.
pub struct BackupFile {
    file: GzEncoder<NewFile>,
    verifier: Verifier,
}

/// The first line, but for its last field.
#[derive(Serialize, Deserialize)]
struct Header {
    countersign_backup: u32,
    made: Timestamp,
    keys: BTreeMap<String, String>,
}

const FORMAT: u32 = 1;
const STATE_FIELD: &str = r#","state":"#;
const MAX_HEADER_BYTES: u64 = 4096;
/// Who the log says ended what a restore ends.
const BY: &str = "restore";

impl BackupFile {
    /// The keys are read before the state is, so that its log vouches for them even if they are being rotated.
    ///
    /// Also returns where the log ended when `write_state` took its snapshot.
    pub async fn begin(
        path: &Path,
        folder: &Folder,
        write_state: impl AsyncFnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<(Self, Cursor)> {
        ensure!(!path.exists(), "{} exists already", path.display());
        let header = Header { countersign_backup: FORMAT, made: Clock::default().now(), keys: folder.secrets()? };
        let file = NewFile::create(path, 0o600).with_context(|| path.display().to_string())?;
        let (mut file, mut header) = (GzEncoder::new(file, Compression::fast()), serde_json::to_string(&header)?);
        header.pop();
        write!(file, "{header}{STATE_FIELD}")?;
        let mut state = SnapshotWriter::new(&mut file);
        write_state(&mut state).await?;
        let end = state.end().context("the gateway broke off its copy of the state: its output says why")?;
        file.write_all(b"}\n")?;
        Ok((Self { file, verifier: Verifier::new(folder.log_key()?) }, end))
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
    let header = read_header(&mut file).filter(|header| header.countersign_backup == FORMAT);
    let header = header.with_context(|| format!("{} is not a backup that this version reads", path.display()))?;
    let made = header.made;
    let restored = fill(folder, header, file).await;
    if restored.is_err() {
        files::within(folder.path())?.iter().try_for_each(std::fs::remove_file)?;
    }
    restored.map(|()| made)
}

/// Reads up to the state. It gives no reason, since the parser's own message could quote a key.
fn read_header(file: &mut impl BufRead) -> Option<Header> {
    let (mut file, mut text) = (file.take(MAX_HEADER_BYTES), Vec::new());
    while file.read_until(b':', &mut text).ok()? > 0 {
        if let Some(fields) = text.strip_suffix(STATE_FIELD.as_bytes()) {
            return serde_json::from_slice(&[fields, b"}"].concat()).ok();
        }
    }
    None
}

/// The store gets its name last, so no gateway can start on it before `disarm` has run.
async fn fill(folder: &Folder, header: Header, mut rest: impl BufRead) -> Result<()> {
    folder.prepare()?;
    folder.adopt_secrets(&header.keys)?;
    let database = NewFile::create(&folder.database(), 0o600)?;
    let backend = Arc::new(Embedded::open(database.draft())?);
    let (mut importer, mut verifier) = (Importer::new(&*backend, &mut rest)?, Verifier::new(folder.log_key()?));
    rest.skip_until(b'\n')?;
    files::each_line(rest, |line| {
        verifier.push(line)?;
        Ok(importer.push(line)?)
    })?;
    importer.finish()?;
    let event = Event::new("restored", json!({ "made": header.made, "through": verifier.carry()?.0 }));
    verifier.finish()?;

    let store = Store::open(backend, folder.signer()?, Clock::default())?;
    store.transact(|tx| tx.find_clock_steps()).await?;
    store.transact(move |tx| tx.log(&event).and_then(|()| disarm(tx))).await?;
    store.close().await;
    drop(store);
    Ok(database.publish()?)
}

/// Nothing tells what was used, revoked or stopped after the backup, so all of it counts as such.
/// Budgets and the guard against repeats cannot be mended so, and do not count the later calls.
fn disarm(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    stop::stop(tx, &StopScope::Everyone, BY)?;
    for batch in stop::to_void(&tx.view())? {
        stop::void_batch(tx, &batch, Some(BY))?;
    }
    undo::void_all(tx, BY)?;
    settle::recover(tx, &[], "the backup was made before its answer came", |_, _| true)?;
    keys::revoke(tx, BY, |_| true)?;
    operators::all(&tx.view())?.iter().try_for_each(|operator| operators::remove(tx, &operator.name, BY).map(drop))
}
