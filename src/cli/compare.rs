//! `countersign rules compare`, and the solver's part in `rules check`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use jiff::SignedDuration;

use super::common::{complain, duration, load_rules, say};
use crate::gateway::late_classes;
use crate::rules::{self, Conclusion, RuleSet, Solver, SolverError};
use crate::text::visible;

/// `rules check` is run after each edit, so it must not keep anyone waiting.
const TIME_TO_CHECK: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Compare {
    /// The rules as they were: a file or a folder
    old: PathBuf,
    /// The rules as they would be
    new: PathBuf,
    /// Give up, and exit with 2, after this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: SignedDuration,
}

impl Compare {
    /// An error is one more way not to decide.
    pub async fn run(self) -> ExitCode {
        match self.conclusion().await.inspect_err(complain) {
            Ok(Conclusion::Proved) => ExitCode::SUCCESS,
            Ok(Conclusion::Easier) => ExitCode::FAILURE,
            Ok(Conclusion::Undecided) | Err(_) => ExitCode::from(2),
        }
    }

    async fn conclusion(self) -> Result<Conclusion> {
        let old = load_rules(Some(&self.old)).context("OLD")?;
        let new = load_rules(Some(&self.new)).context("NEW")?;
        let mut solver = Solver::start(self.timeout.unsigned_abs()).await?;
        let comparison = rules::compare(&old, &new, late_classes, &mut solver).await;
        say(&comparison)?;
        Ok(comparison.conclusion())
    }
}

/// Says nothing where there is no solver.
pub async fn name_idle_rules(rules: &RuleSet) -> Result<()> {
    let sentences = match Solver::start(TIME_TO_CHECK).await {
        Ok(mut solver) => rules::idle_rules(rules, late_classes, &mut solver).await,
        Err(SolverError::Missing(_)) => Vec::new(),
        Err(error) => vec![format!("No rule was examined: {error}.")],
    };
    sentences.iter().try_for_each(|sentence| say(visible(sentence)))
}
