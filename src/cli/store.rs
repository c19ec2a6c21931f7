//! `countersign store`: going from redb to PostgreSQL, and going on from a damaged journal.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use super::client::Client;
use super::common::say;
use crate::evidence::salvage::salvage;
use crate::store::{Embedded, Folder, Postgres, PostgresAddress, StoreError};

#[derive(Subcommand)]
pub enum Store {
    /// Move the store of a stopped gateway into an empty PostgreSQL database
    Move {
        /// The database's URL
        #[arg(value_name = "postgres://...")]
        url: String,
    },
    /// Make a state folder for another replica: the same keys, and a name of its own
    Replica {
        /// The folder to make
        dir: PathBuf,
    },
    /// Recover from a damaged store.journal that an earlier version left: keep what can be read, and stop all agents
    Salvage,
}

impl Store {
    pub fn run(self, Client { folder }: Client) -> Result<()> {
        match self {
            Self::Move { url } => {
                let file = folder.database();
                ensure!(file.exists(), "there is no {} to move", file.display());
                let source = match Embedded::open(&file) {
                    Err(error @ StoreError::InUse) => Err(error).context("stop the gateway first")?,
                    opened => opened?,
                };
                let rows = Postgres::connect(&PostgresAddress::parse(&url)?)?.fill_from(&source)?;
                let kept = file.with_extension("redb.moved");
                folder.mark_shared()?;
                std::fs::rename(&file, &kept)?;
                say(format_args!(
                    "Moved {rows} rows. Serve with --store from now on. The old file is {}.",
                    kept.display()
                ))
            }
            Self::Replica { dir } => {
                ensure!(!dir.exists(), "{} exists already", dir.display());
                folder.replicate(&Folder::at(dir.clone()))?;
                say(format_args!("{} holds this gateway's keys. Give it to exactly one replica.", dir.display()))
            }
            Self::Salvage => {
                super::common::block_on(salvage(&folder))?;
                say(
                    "Kept the commits before the damage. Holds, approvals and grants are void, and all agents are stopped.",
                )?;
                say("Next: `countersign serve`, check `keys list` and `operators list`, and `countersign resume`.")
            }
        }
    }
}
