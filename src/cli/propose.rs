//! `propose`: an agent has a plan approved once.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::common::say;
use crate::mcp::Client;
use crate::mcp::propose::{self, Away, Standing};

#[derive(clap::Args)]
pub struct Propose {
    /// What `tofu show -json PLAN` prints, or [{"call": "ec2:DeleteSnapshot", "params": {...}}, ...]. `-` is standard input
    file: PathBuf,
    /// Print the plan's id, and do not wait for a decision
    #[arg(long)]
    no_wait: bool,
    /// What the plan is for, in words for its approver
    #[arg(long, value_name = "TEXT")]
    why: Option<String>,
    /// Terraform's working folder, which has its backend's settings and the files that it uploads
    #[arg(long, value_name = "DIR", default_value = ".")]
    chdir: PathBuf,
}

/// For a gateway that is restarting.
pub const PATIENCE: Duration = Duration::from_mins(2);
pub const BETWEEN_TRIES: Duration = Duration::from_secs(1);

impl Propose {
    pub async fn run(self) -> Result<()> {
        let client = Client::from_environment().await?;
        let text = match self.file.to_str() {
            Some("-") => propose::read(io::stdin())?,
            _ => {
                propose::read(File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?)?
            }
        };
        let mut standing = propose::propose(&client, &text, &self.chdir, self.why).await?;
        if let (Standing::Held(id), false) = (&standing, self.no_wait) {
            writeln!(io::stderr(), "The plan is held for a person to review, as {id}. Waiting.")?;
        }
        let mut answered = Instant::now();
        while let (Standing::Held(id), false) = (&standing, self.no_wait) {
            match propose::wait(&client, *id).await {
                Err(error) if error.is::<Away>() && answered.elapsed() < PATIENCE => {
                    tokio::time::sleep(BETWEEN_TRIES).await
                }
                answer => (standing, answered) = (answer?, Instant::now()),
            }
        }
        match standing {
            Standing::Held(id) | Standing::Approved(id) if self.no_wait => say(id),
            Standing::Held(id) | Standing::Approved(id) => {
                say(format_args!("The plan {id} is approved. Carry it out now."))
            }
            Standing::Unneeded => Ok(writeln!(io::stderr(), "No step of the plan needs an approval.")?),
        }
    }
}
