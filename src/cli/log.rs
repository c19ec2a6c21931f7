//! `countersign log`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};

use super::common::say;
use super::source::LogSource;
use super::tail::Tail;
use super::verify::Verify;
use crate::assessor;
use crate::evidence::ocsf::Translator;
use crate::store::{Folder, Page};

#[derive(Subcommand)]
pub enum Log {
    /// Show the latest actions, one a line
    Tail(Tail),
    /// Print every stored line, for an auditor or a SIEM
    Export {
        /// The form of the lines
        #[arg(long, default_value = "native")]
        format: Format,
        /// Start at this time, or this long ago. `log verify` cannot check such a partial export
        #[arg(long, value_name = "TIME", value_parser = super::tail::moment)]
        since: Option<jiff::Timestamp>,
    },
    /// Compare the judgments of the assessor, an optional model, with what people decided
    Assessor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the public key that verifies the log
    Key,
    /// Replace the key with which this gateway signs the log. The key that `log key` prints still verifies it
    RotateKey,
    /// Check that the log has not been altered. Exits with 1 if it has
    Verify(Verify),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// The stored lines, which `verify` reads
    Native,
    /// OCSF API Activity events
    Ocsf,
}

impl Log {
    pub async fn run(self, folder: impl Fn() -> Result<Folder>) -> Result<ExitCode> {
        let source = || LogSource::new(&folder()?);
        match self {
            Self::Tail(tail) => tail.run(source()?).await?,
            Self::Assessor { json } => {
                let mut report = assessor::Report::default();
                source()?.each_page(None, |page| Ok(page.lines().try_for_each(|line| report.push(line))?)).await?;
                if json { super::common::say_json(&report.summary())? } else { say(report.summary())? }
            }
            Self::Export { format, since } => {
                let mut translator = Translator::default();
                let print = |page: &Page| match format {
                    Format::Native if since.is_none() => Ok(io::stdout().write_all(&page.lines)?),
                    Format::Native => {
                        let lines: Vec<&[u8]> = page.lines_since(since).flat_map(|line| [line, b"\n"]).collect();
                        Ok(io::stdout().write_all(&lines.concat())?)
                    }
                    Format::Ocsf => {
                        let mut out = BufWriter::new(io::stdout().lock());
                        for line in page.lines_since(since) {
                            if let Some(event) = translator.event(line)? {
                                serde_json::to_writer(&mut out, &event).map_err(io::Error::from)?;
                                writeln!(out)?;
                            }
                        }
                        Ok(out.flush()?)
                    }
                };
                source()?.each_page(since, print).await?;
            }
            Self::Key => say(hex::encode(source()?.client.folder.log_key()?))?,
            Self::RotateKey => {
                let key: String = source()?.client.post("/log/rotate-key", &()).await?;
                say(format_args!("This node now signs with {key}. Auditors keep the key that they have."))?;
            }
            Self::Verify(verify) => return verify.run(source).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}
