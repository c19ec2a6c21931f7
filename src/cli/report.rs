//! `countersign report`: which rules and approvers only ever say yes.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::card::BOLD;
use super::common::{say, say_json};
use super::source::LogSource;
use crate::console::report::{Counting, StampRow};
use crate::text::visible;

#[derive(Args)]
pub struct Report {
    /// Count the holds since this time, or since this long ago
    #[arg(long, value_name = "TIME", value_parser = super::tail::moment, default_value = "7d")]
    since: Timestamp,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Report {
    pub async fn run(self, source: LogSource) -> Result<()> {
        let mut counting = Counting::since(self.since);
        let count = source.each_page(Some(self.since), |page| {
            counting.add(page);
            Ok(())
        });
        count.await?;
        let report = counting.report();
        if self.json {
            return say_json(&report);
        }
        let width = report.rules.iter().chain(&report.approvers).map(|row| row.name.len()).fold(8, usize::max);
        let line = |name: &str, cells: [String; 6]| {
            format!("{:<width$}{}", visible(name), cells.map(|cell| format!("{cell:>13}")).concat())
        };
        for (title, rows) in report.tables() {
            say(format_args!("{BOLD}{}{BOLD:#}", line(title, StampRow::COLUMNS.map(String::from))))?;
            for row in rows {
                say(line(&row.name, row.cells()) + if row.rubber_stamp { "  rubber stamp" } else { "" })?;
            }
        }
        Ok(())
    }
}
