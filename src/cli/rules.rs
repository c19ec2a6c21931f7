//! `countersign rules`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use miette::{GraphicalReportHandler, GraphicalTheme};

use super::client::Client;
use super::say;
use crate::console::api::Loaded;
use crate::rules::RuleSet;
use crate::store::Folder;

#[derive(Subcommand)]
pub enum Rules {
    /// Validate rules without loading them
    Check {
        /// [default: the built-in set]
        #[arg(value_name = "FILE|DIR")]
        rules: Option<PathBuf>,
    },
    /// Have the running gateway read its rules again. If they do not load, the old ones stay
    Reload,
}

impl Rules {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<ExitCode> {
        match self {
            Self::Check { rules } => {
                let rules = load(rules.as_deref())?;
                say(format_args!("{} rules are valid. Digest {}.", rules.len(), rules.digest()))?;
            }
            Self::Reload => {
                let Loaded { count, digest } = Client::new(&folder()?)?.post("/rules/reload", &()).await?;
                say(format_args!("{count} rules are now in force. Digest {digest}."))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The error quotes each line at fault.
pub fn load(path: Option<&Path>) -> Result<RuleSet> {
    path.map_or_else(RuleSet::built_in, RuleSet::load).map_err(|error| {
        let mut report = String::new();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_wrap_lines(false);
        let _ = handler.render_report(&mut report, &error);
        anyhow!("the rules do not load\n{}", report.trim_end())
    })
}
