//! `countersign store`: going from one gateway on redb to several on PostgreSQL.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use super::client::Client;
use super::say;
use crate::store::{Backend, Embedded, Folder, Postgres};

#[derive(Subcommand)]
pub enum Store {
    /// Move the store of a stopped gateway into an empty PostgreSQL database
    Move {
        #[arg(value_name = "postgres://...")]
        url: String,
    },
    /// Make a state folder for another replica: the same keys, and a name of its own
    Replica { dir: PathBuf },
}

impl Store {
    pub fn run(self, Client { folder }: Client) -> Result<()> {
        match self {
            Self::Move { url } => {
                let file = folder.database();
                ensure!(file.exists(), "there is no {} to move", file.display());
                let source = Embedded::open(&file).context("stop the gateway first")?;
                source.rest()?;
                let rows = Postgres::connect(&url)?.fill_from(&source)?;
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
        }
    }
}
