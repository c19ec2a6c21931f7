//! Moving the oldest commits from the store to files.
//!
//! Commits leave in order, so one that a wrong clock dated in the future keeps all later ones in the store.

use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use ed25519_dalek::VerifyingKey;
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde_json::json;

use super::files::{self, NewFile};
use crate::action::Event;
use crate::store::{Cursor, Log, Seal, Seqs, Store, Verifier};
use crate::wire::sigv4::Hex;

/// A file's lines are held in memory, and calls wait while its commits are deleted.
const FILE_BYTES: usize = 16 << 20;

/// Commits that are safe in a file.
struct Copied {
    commits: Range<Cursor>,
    /// What the store keeps in their place.
    seals: Vec<Vec<u8>>,
    event: Event<'static>,
}

pub fn has_lines_before(log: &Log, time: Timestamp) -> Result<bool> {
    // The first block may be what the last archive left.
    Ok(log.end_of_older(time)?.0 > log.start()?.0 + 1)
}

/// Archives the oldest commits made before `time`. Says whether there were any.
pub async fn one_file(store: &Store, folder: &Path, key: VerifyingKey, time: Timestamp) -> Result<bool> {
    let (log, folder) = (store.log(), std::path::absolute(folder)?);
    let copied = tokio::task::spawn_blocking(move || copy(&log, &folder, key, time)).await??;
    let Some(Copied { commits, seals, event }) = copied else { return Ok(false) };
    store.transact(move |tx| if tx.cut_log(commits, &seals)? { tx.log(&event) } else { Ok(()) }).await?;
    Ok(true)
}

fn copy(log: &Log, folder: &Path, key: VerifyingKey, time: Timestamp) -> Result<Option<Copied>> {
    let (start, page) = log.oldest(log.end_of_older(time)?, FILE_BYTES)?;
    if page.next.0 <= start.0 + 1 {
        return Ok(None);
    }
    let earlier: Seqs =
        page.lines().map_while(|line| Seal::parse(line).ok()).map(|it| (it.node.into(), it.seq)).collect();
    let name = format!("log-{:015}.jsonl.gz", earlier.values().fold(1, |sum: u64, seq| sum.saturating_add(*seq)));
    let path = folder.join(&name);
    // A run that crashed, or another replica, may have written it. Either way it is what the file holds that counts.
    if !path.exists() {
        std::fs::create_dir_all(folder)?;
        let mut file = GzEncoder::new(NewFile::create(&path, 0o400)?, Compression::fast());
        file.write_all(&page.lines)?;
        file.finish()?.publish()?;
    }
    files::make_durable(&path)?;
    let mut kept = Vec::new();
    files::open(&path)?.take(64 * FILE_BYTES as u64).read_to_end(&mut kept)?;
    let (start_now, page) = log.oldest(log.end()?, kept.len())?;
    if start_now != start {
        return Ok(None);
    }
    ensure!(page.lines == kept && page.next.0 > start.0 + 1, "{name} is there already, and holds other lines");

    let mut verifier = Verifier::new(key);
    page.lines().try_for_each(|line| verifier.push(line))?;
    let (through, seals) = verifier.carry()?;
    let details = json!({ "file": name, "sha256": Hex::sha256(&kept).as_str(), "through": through });
    Ok(Some(Copied { commits: start..page.next, seals, event: Event::new("archived", details) }))
}
