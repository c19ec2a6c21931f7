//! Cards on a terminal. Whatever an agent or AWS wrote goes through `visible`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::action::{Card, Line, State};
use crate::clock::Clock;
use crate::console::caption::remark;
use crate::console::sections::{self, Tone};
use crate::text::{counted, visible};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default();

/// The whole card.
pub struct Full<'a>(pub &'a Card);

/// A card as two lines of a list.
pub struct Row<'a>(pub &'a Card);

/// One line of an action's history.
pub struct Moment<'a>(pub &'a Line);

pub fn colour(state: State) -> Style {
    match state {
        State::Succeeded | State::Authorized => AnsiColor::Green.on_default(),
        State::HeldForReview => AnsiColor::Yellow.on_default().bold(),
        State::Blocked | State::Rejected | State::Failed => AnsiColor::Red.on_default(),
        State::Unknown => AnsiColor::Magenta.on_default().bold(),
        _ => DIM,
    }
}

pub fn local(time: Timestamp) -> impl Display {
    time.to_zoned_datetime(TimeZone::system()).strftime("%m-%d %H:%M:%S").to_string()
}

impl Display for Full<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let card = self.0;
        let state = colour(card.state);
        writeln!(f, "{BOLD}{}{BOLD:#}\n", visible(&card.summary))?;
        writeln!(f, "  {DIM}action{DIM:#}      {}  {state}{}{state:#}  {}", card.id, card.state, standing(card))?;
        for section in sections::sections(card) {
            let style = if section.tone == Tone::Warning { WARNING } else { Style::new() };
            let labels = std::iter::once(section.label).chain(std::iter::repeat(""));
            for (label, row) in labels.zip(&section.rows) {
                writeln!(f, "  {style}{label:<11} {}{style:#}", visible(&row.to_string()))?;
            }
        }
        Ok(())
    }
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let card = self.0;
        writeln!(f, "{BOLD}{}{BOLD:#}  {}  {DIM}{}{DIM:#}", card.id, visible(&card.operation), standing(card))?;
        write!(f, "    {}", visible(&card.summary))?;
        card.findings.iter().try_for_each(|finding| write!(f, " {WARNING}[{}]{WARNING:#}", visible(&finding.name)))?;
        card.undone.iter().try_for_each(|undone| write!(f, " {} to do.", counted(undone.len(), "step")))?;
        card.backups.iter().try_for_each(|backup| write!(f, "\n    Backup: {}", visible(&backup.to_string())))?;
        card.stuck.iter().try_for_each(|why| write!(f, "\n    {WARNING}Stuck: {}{WARNING:#}", visible(why)))
    }
}

impl Display for Moment<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (line, state) = (self.0, self.0.state.unwrap_or(State::Proposed));
        let style = colour(state);
        write!(f, "  {DIM}{}{DIM:#}  {style}{state}{style:#}  {}", local(line.time), visible(&remark(line)))
    }
}

fn standing(card: &Card) -> String {
    let Some(expires) = card.expires else { return String::new() };
    let left = expires.duration_since(Clock::default().now()).as_secs().max(0);
    let left = if left < 120 { format!("{left} s") } else { format!("{} min", left / 60) };
    format!("{left} left; {}", card.standing())
}
