//! `countersign log verify`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use ed25519_dalek::VerifyingKey;
use sha2::digest::Output;
use sha2::{Digest, Sha256};

use super::common::say;
use super::source::LogSource;
use crate::evidence::files;
use crate::store::{self, Broken, Intact, Verifier};
use crate::text::{counted, visible};

#[derive(Args)]
pub struct Verify {
    /// Archive files or folders, oldest first, and then a file from `log export` [default: the gateway's own log]
    files: Vec<PathBuf>,
    /// After the files, go on to check the gateway's own log
    #[arg(long)]
    stored: bool,
    /// The key that `log key` printed, or a file that holds it [default: this state folder's]
    #[arg(long)]
    key: Option<String>,
    /// A folder of the checkpoints that `serve --anchor` copied. The log must contain each of them
    #[arg(long, value_name = "DIR")]
    anchors: Option<PathBuf>,
}

/// An archive is written before its lines leave the store, so what follows it may begin with the same lines.
struct Feed {
    verifier: Verifier,
    /// The hashes of the previous file's lines, for as long as this file's have matched them.
    repeatable: std::vec::IntoIter<Output<Sha256>>,
}

impl Verify {
    pub async fn run(self, source: impl Fn() -> Result<LogSource>) -> Result<ExitCode> {
        let key = match &self.key {
            Some(key) => public_key(key)?,
            None => source()?.client.folder.log_key()?,
        };
        let mut verifier = Verifier::new(key);
        if let Some(folder) = &self.anchors {
            read_anchors(folder, &mut verifier).with_context(|| folder.display().to_string())?;
        }
        match self.check(verifier, source).await.map_err(anyhow::Error::downcast::<Broken>) {
            Ok(intact) => self.report(&intact).map(|()| ExitCode::SUCCESS),
            Err(broken) => {
                say(format_args!("NOT INTACT: {}", visible(&broken?.to_string()))).map(|()| ExitCode::FAILURE)
            }
        }
    }

    async fn check(&self, verifier: Verifier, source: impl Fn() -> Result<LogSource>) -> Result<Intact> {
        let list =
            || self.files.iter().map(|path| files::within(path)).collect::<Result<Vec<_>, _>>().map(|all| all.concat());
        let listed = list()?;
        let with_store = self.stored || self.files.is_empty();
        let mut feed = Feed { verifier, repeatable: Vec::new().into_iter() };
        for (at, file) in listed.iter().enumerate() {
            let (is_followed, mut hashes) = (with_store || at + 1 < listed.len(), Vec::new());
            let read = files::open(file).map_err(Into::into).and_then(|lines| {
                files::each_line(lines, |line| {
                    hashes.extend(is_followed.then(|| Sha256::digest(line)));
                    feed.push(line)
                })
            });
            read.with_context(|| file.display().to_string())?;
            feed.verifier.next_file()?;
            feed.repeatable = hashes.into_iter();
        }
        if with_store {
            let read = source()?.each_page(None, |page| page.lines().try_for_each(|line| feed.push(line))).await;
            ensure!(read.is_ok() || list()? == listed, "lines were archived meanwhile: run it again");
            read?;
        }
        Ok(feed.verifier.finish()?)
    }

    fn report(&self, intact: &Intact) -> Result<()> {
        let Intact { lines, nodes, rotations, archived, anchored, unanchored } = *intact;
        let (nodes, rotations) = (counted(nodes, "node"), counted(rotations, "later key"));
        say(format_args!("Intact: {lines} lines from {nodes}, chained and signed by this key and {rotations}."))?;
        if anchored > 0 {
            say(format_args!("It holds {}.", counted(anchored, "anchor")))?;
        }
        let gaps = [
            (anchored == 0, "that no whole commits were removed from the end, nor a whole node: give --anchors".into()),
            (anchored == 0, "that nobody with a signing key, current or retired, wrote it anew".into()),
            (
                anchored > 0,
                format!(
                    "that nothing was removed or rewritten after each node's last anchor ({unanchored} lines follow them)"
                ),
            ),
            (anchored > 0, "that these are all the anchors".into()),
            (archived > 0, format!("what {archived} archived lines say: give their files first")),
            (self.key.is_none(), "that the key is the one that auditors hold: give --key".into()),
            (true, "that every call to AWS went through the gateway".into()),
        ];
        say("Not established:")?;
        gaps.iter().filter(|(applies, _)| *applies).try_for_each(|(_, gap)| say(format_args!("  {gap}")))
    }
}

impl Feed {
    fn push(&mut self, line: &[u8]) -> Result<()> {
        if self.repeatable.next().is_none_or(|hash| hash != Sha256::digest(line)) {
            self.repeatable = <_>::default();
            self.verifier.push(line)?;
        }
        Ok(())
    }
}

fn read_anchors(folder: &Path, verifier: &mut Verifier) -> Result<()> {
    let mut count = 0;
    for file in files::within(folder)? {
        files::each_line(files::open(&file)?, |line| {
            count += 1;
            ensure!(verifier.anchor(line), "{} is no anchor, or contradicts another", file.display());
            Ok(())
        })?;
    }
    ensure!(count > 0, "it holds no anchor");
    Ok(())
}

fn public_key(key: &str) -> Result<VerifyingKey> {
    let text = if Path::new(key).exists() { std::fs::read_to_string(key)? } else { key.to_owned() };
    store::public_key(text.trim_start_matches('\u{feff}').trim())
        .context("--key is neither the 64 hex digits that `log key` prints, nor a file that holds them")
}
