//! Cards on a terminal. Whatever an agent or AWS wrote goes through `visible`.

use std::fmt::{Display, Formatter, Result};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::action::{Card, Line, ShownTarget, State, leaves};
use crate::clock::Clock;
use crate::facts::Role;
use crate::text::visible;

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
        let classes: Vec<&str> = card.classes.iter().map(|class| class.name()).collect();
        field(f, "operation", [format!("{} ({})", card.operation, classes.join(", "))])?;
        field(f, "where", [format!("account {}, {}, as {}", card.account, card.region, card.principal)])?;
        field(f, "why", Some(&card.reason).filter(|reason| !reason.is_empty()))?;
        field(f, "rules", Some(card.rules.join(", ")).filter(|rules| !rules.is_empty()))?;
        write!(f, "{WARNING}")?;
        field(f, "findings", card.findings.iter().map(|finding| format!("{}: {}", finding.name, finding.detail)))?;
        field(f, "caution", &card.cautions)?;
        write!(f, "{WARNING:#}")?;
        field(f, "targets", card.targets.iter().flat_map(target))?;
        field(f, "parameters", leaves(&card.params).into_iter().map(|(path, value)| assignment(&path, value)))?;
        let body = card.payload.iter().map(|payload| {
            let length = payload.length.map_or("an unstated number of".into(), |length| length.to_string());
            format!("{length} bytes, SHA-256 {}", payload.sha256.as_deref().unwrap_or("not stated"))
        });
        field(f, "body", body)?;
        field(f, "earlier", card.earlier.iter().map(|earlier| format!("{} {}", earlier.action, earlier.state)))?;
        let given = card.approvals.iter().map(|approval| format!("{} at {}", approval.operator, local(approval.time)));
        field(f, "approvals", given.chain((card.approvers > 1).then(|| format!("{} are needed", card.approvers))))?;
        field(f, "digest", Some(&card.digest).filter(|digest| !digest.is_empty()))
    }
}

impl Display for Row<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let card = self.0;
        writeln!(f, "{BOLD}{}{BOLD:#}  {}  {DIM}{}{DIM:#}", card.id, visible(&card.operation), standing(card))?;
        write!(f, "    {}", visible(&card.summary))?;
        card.findings.iter().try_for_each(|finding| write!(f, " {WARNING}[{}]{WARNING:#}", visible(&finding.name)))
    }
}

impl Display for Moment<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (line, state) = (self.0, self.0.state.unwrap_or(State::Proposed));
        let style = colour(state);
        write!(f, "  {DIM}{}{DIM:#}  {style}{state}{style:#}  {}", local(line.time), visible(&remark(line)))
    }
}

/// What a line says besides the state.
pub fn remark(line: &Line) -> String {
    let note = &line.note;
    let parts = [
        note.plain_read.then(|| "a plain read: only a failure would add a line".into()),
        note.operator.as_ref().map(|operator| format!("by {operator}")),
        note.grant.map(|grant| format!("under grant {grant}")),
        note.continues.map(|action| format!("continues {action}")),
        note.reason.clone(),
        note.evidence.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn standing(card: &Card) -> String {
    let Some(expires) = card.expires else { return String::new() };
    let left = expires.duration_since(Clock::default().now()).as_secs().max(0);
    let left = if left < 120 { format!("{left} s") } else { format!("{} min", left / 60) };
    format!("{left} left; {}", if card.waiting { "the agent is waiting" } else { "the agent must repeat the call" })
}

fn field(f: &mut Formatter<'_>, label: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(lines).try_for_each(|(label, line)| writeln!(f, "  {label:<11} {}", visible(line.as_ref())))
}

fn target(target: &ShownTarget) -> Vec<String> {
    let role = if target.role == Role::Source { ", only read" } else { "" };
    let title = format!("{} {} ({}{role})", target.kind, target.name, target.status);
    let arn = Some(format!("  {}", target.arn)).filter(|_| !target.arn.is_empty());
    let tags = target.tags.iter().map(|(key, value)| format!("  tag {key} = {value}"));
    let state = leaves(&target.state).into_iter().map(|(path, value)| format!("  {}", assignment(&path, value)));
    std::iter::once(title).chain(arn).chain(tags).chain(state).collect()
}

fn assignment(path: &str, value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() && text.trim() == text => format!("{path} = {text}"),
        other => format!("{path} = {other}"),
    }
}
