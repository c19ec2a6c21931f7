//! `propose`: an agent has a plan approved once.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::common::say;
use crate::mcp::propose::{self, Away, Standing};
use crate::mcp::{Client, Settings};

#[derive(clap::Args)]
pub struct Propose {
    /// A file with the output of `tofu show -json PLAN`, or with `[{"call": "ec2:DeleteSnapshot", "params": {...}}]`. Give `-` for standard input
    file: PathBuf,
    /// Print the plan's id, and do not wait for a decision. A plan for several accounts has an id for each
    #[arg(long)]
    no_wait: bool,
    /// What the plan is for, in words for its approver
    #[arg(long, value_name = "TEXT")]
    why: Option<String>,
    /// Terraform's working folder, which has its backend's settings and the files that it uploads
    #[arg(long, value_name = "DIR", default_value = ".")]
    chdir: PathBuf,
    /// The AWS profile for the steps that name none [default: the AWS_* variables]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

/// For a gateway that is restarting.
pub const PATIENCE: Duration = Duration::from_mins(2);
pub const BETWEEN_TRIES: Duration = Duration::from_secs(1);

impl Propose {
    pub async fn run(self) -> Result<()> {
        let client = Arc::new(Client::new(Settings::load(self.profile.as_deref()).await?)?);
        let text = match self.file.to_str() {
            Some("-") => propose::read(io::stdin())?,
            _ => {
                propose::read(File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?)?
            }
        };
        let mut plans = propose::propose(&client, &text, &self.chdir, self.why).await?;
        if !self.no_wait {
            for (_, standing) in &plans {
                if let Standing::Held(id) = standing {
                    writeln!(io::stderr(), "The plan is held for a person to review, as {id}. Waiting.")?;
                }
            }
            // The first that is rejected ends the wait for the others.
            try_join_all(plans.iter_mut().map(|(client, standing)| wait(client, standing))).await?;
        }
        let id = |(_, standing): &(_, Standing)| match standing {
            Standing::Held(id) | Standing::Approved(id) => Some(id.to_string()),
            Standing::Unneeded => None,
        };
        match Vec::from_iter(plans.iter().filter_map(id)).as_slice() {
            [] => Ok(writeln!(io::stderr(), "No step of the plan needs an approval.")?),
            ids if self.no_wait => ids.iter().try_for_each(say),
            [id] => say(format_args!("The plan {id} is approved. Carry it out now.")),
            ids => say(format_args!("The plans {} are approved. Carry them out now.", ids.join(", "))),
        }
    }
}

async fn wait(client: &Client, standing: &mut Standing) -> Result<()> {
    let mut answered = Instant::now();
    while let Standing::Held(id) = *standing {
        match propose::wait(client, id).await {
            Err(error) if error.is::<Away>() && answered.elapsed() < PATIENCE => {
                tokio::time::sleep(BETWEEN_TRIES).await
            }
            answer => (*standing, answered) = (answer?, Instant::now()),
        }
    }
    Ok(())
}
