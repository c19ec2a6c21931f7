//! `countersign backup` and `countersign restore`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use super::client::Client;
use super::common::say;
use super::source::LogSource;
use crate::evidence::backup;

#[derive(Subcommand)]
pub enum Backup {
    /// Copy the keys, the state and the log to a new file, whether or not the gateway is running
    Backup {
        /// The file to write, which must not exist yet
        file: PathBuf,
    },
    /// Fill an empty state folder from a backup. The approvals, grants, agent keys and operators in it no longer work
    Restore {
        /// A file that `backup` wrote
        file: PathBuf,
    },
}

impl Backup {
    pub async fn run(self, client: &Client) -> Result<()> {
        let folder = &client.folder;
        match self {
            Self::Backup { file } => {
                let mut source = LogSource::new(folder)?;
                let (mut backup, end) =
                    backup::BackupFile::begin(&file, folder, async |out| source.write_snapshot(out).await).await?;
                source.each_page_before(end, None, |page| backup.push(page)).await?;
                let lines = backup.finish()?;
                say(format_args!("Backed up {lines} lines to {}. It holds the gateway's keys.", file.display()))
            }
            Self::Restore { file } => {
                let made = backup::restore(&file, folder).await?;
                say(format_args!("Restored {} as it was at {made:.0}, as a new node.", folder.path().display()))?;
                say(
                    "Holds, approvals, grants, agent keys and operators' tokens are void, and all agents are stopped.",
                )?;
                say("Next: `countersign serve`, `countersign log rotate-key`, new keys, and `countersign resume`.")
            }
        }
    }
}
