//! `countersign rules`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::client::Client;
use super::common::{load_rules, say};
use super::compare::{Compare, name_idle_rules};
use super::replay::Replay;
use super::suggest::Suggest;
use crate::console::api::Loaded;
use crate::rules::run_tests;
use crate::store::Folder;
use crate::text::counted;

#[derive(Subcommand)]
pub enum Rules {
    /// Validate rules without loading them, and print them in plain English. With cvc5, name those that do nothing
    Check {
        /// A Cedar file, or a folder of them [default: the built-in set]
        #[arg(value_name = "FILE|DIR")]
        rules: Option<PathBuf>,
    },
    /// Run the rules on example calls, without a gateway. Exits with 1 if any verdict is not the expected one
    Test {
        /// A Cedar file, or a folder of them
        #[arg(value_name = "FILE|DIR")]
        rules: PathBuf,
        /// A TOML file of examples, or a folder of them [default: those in DIR, or FILE's name with .toml]
        #[arg(value_name = "EXAMPLES")]
        examples: Option<PathBuf>,
    },
    /// Prove that NEW lets no call through more easily than OLD. Exits with 1 and examples if it does, or 2 if undecided
    Compare(Compare),
    /// List the recorded calls that draft rules would decide differently
    Replay(Replay),
    /// Print draft rules that would permit what people have approved again and again. The rules in force do not change
    Suggest(Suggest),
    /// Have the running gateway read its rules again. If they do not load, the old ones stay
    Reload,
}

impl Rules {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<ExitCode> {
        match self {
            Self::Check { rules } => {
                let rules = load_rules(rules.as_deref())?;
                say(rules.explain())?;
                name_idle_rules(&rules).await?;
                say(format_args!("Valid: {}. Digest {}.", counted(rules.len(), "rule"), rules.digest()))?;
            }
            Self::Test { rules, examples } => {
                let beside = || if rules.is_dir() { rules.clone() } else { rules.with_extension("toml") };
                let report = run_tests(&load_rules(Some(&rules))?, &examples.unwrap_or_else(beside))?;
                say(&report)?;
                return Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            Self::Compare(compare) => return Ok(compare.run().await),
            Self::Replay(replay) => replay.run(folder).await?,
            Self::Suggest(suggest) => suggest.run(folder).await?,
            Self::Reload => {
                let Loaded { count, digest } = Client::new(&folder()?)?.post("/rules/reload", &()).await?;
                say(format_args!("Now in force: {}. Digest {digest}.", counted(count, "rule")))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
