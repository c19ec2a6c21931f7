//! What most commands need: printing, a runtime, and reading a duration, services' names or the rules.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme};

use crate::catalog;
use crate::rules::RuleSet;

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Prints a line. Colours are dropped unless the output is a terminal, and a closed pipe is an error, not a panic.
pub fn say(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(anstream::stdout().lock(), "{text}")?)
}

pub fn complain(error: &anyhow::Error) {
    let lines: Vec<String> = format!("{error:#}").lines().map(|line| crate::text::visible(line).into()).collect();
    let _ = writeln!(io::stderr(), "countersign: {}", lines.join("\n"));
}

pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout().lock(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Reads `45s`, `1h 30m` or `2d`.
pub fn duration(text: &str) -> Result<jiff::SignedDuration> {
    let duration = text.parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?;
    anyhow::ensure!(!duration.is_negative(), "a duration cannot be negative");
    Ok(duration)
}

/// The services of these names, or all if there are none.
pub fn services(names: &[String]) -> Result<Vec<&'static str>> {
    if let Some(unknown) = names.iter().find(|name| !catalog::names().any(|known| known == *name)) {
        anyhow::bail!("the catalog has no service called {unknown}");
    }
    Ok(catalog::names().filter(|known| names.is_empty() || names.iter().any(|name| name == known)).collect())
}

/// The error quotes each line at fault.
pub fn load_rules(path: Option<&Path>) -> Result<RuleSet> {
    path.map_or_else(RuleSet::built_in, RuleSet::load).map_err(|error| {
        let mut report = String::new();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor()).with_wrap_lines(false);
        for problem in error.related().into_iter().flatten() {
            let _ = handler.render_report(&mut report, problem);
        }
        anyhow!("the rules do not load\n{}", report.trim_end())
    })
}
