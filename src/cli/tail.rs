//! `countersign log tail`: the log for people, one line an action.

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use lru::LruCache;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::accounts::Filter;
use super::card::{BOLD, DIM, colour, local};
use super::common::say;
use super::source::{ARCHIVED_MEANWHILE, LogSource};
use crate::action::{ActionId, Case, Line, State};
use crate::clock::{Clock, later};
use crate::console::api::PageQuery;
use crate::console::caption::{caller, details, remark};
use crate::console::records;
use crate::store::{Cursor, Page};
use crate::text::visible;

#[derive(Args)]
pub struct Tail {
    /// Keep printing what happens
    #[arg(short, long)]
    follow: bool,
    /// Print the log's own JSON lines, of which an action has several
    #[arg(long)]
    json: bool,
    /// How many of the latest actions to print [default: 20, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// Only this agent's actions
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Only actions that reached this state, such as held, blocked or unknown. May be repeated
    #[arg(long, value_name = "STATE", value_parser = state, value_delimiter = ',')]
    status: Vec<State>,
    /// From this time, or from this long ago: 2026-01-31T09:00:00Z, 15m, 2d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = moment, conflicts_with = "follow")]
    until: Option<Timestamp>,
}

/// What each open action acts on, since only its first lines say.
struct TargetNames(LruCache<ActionId, String>);

/// As much of a line as choosing it takes. Its parameters, which may be large, are skipped.
#[derive(Deserialize)]
struct Heading {
    time: Timestamp,
    event: Option<String>,
    action: Option<ActionId>,
    agent: Option<String>,
    account: Option<String>,
    account_name: Option<String>,
    state: Option<State>,
    #[serde(default)]
    via: Vec<State>,
    #[serde(default)]
    plain_read: bool,
    /// Only on a line that carries the case.
    decision: Option<IgnoredAny>,
}

/// Some commits, and what to do with each of their lines, the last first.
struct Marked {
    commits: Range<Cursor>,
    marks: Vec<Mark>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Skip,
    /// It names the targets of an action that has a later line to print.
    Learn,
    Print,
}

const TARGET_NAMES_KEPT: NonZero<usize> = NonZero::new(100_000).unwrap();

impl Tail {
    pub async fn run(self, mut source: LogSource) -> Result<()> {
        let mut names = TargetNames(LruCache::sparse(TARGET_NAMES_KEPT));
        let mut cursor = source.end().await?;
        for marked in self.choose_backlog(&mut source, cursor).await?.into_iter().rev() {
            self.print_backlog(&mut source, marked, &mut names).await?;
        }
        if !self.follow {
            return Ok(());
        }
        loop {
            let page = source.page(PageQuery { after: Some(cursor), wait: true, ..PageQuery::default() }).await?;
            for text in page.lines() {
                let line: Heading = serde_json::from_slice(text)?;
                self.learn(&line, text, &mut names);
                // A change is printed with its outcome, a moment later.
                let in_passing = line.state == Some(State::Executing) && !line.plain_read && self.status.is_empty();
                if self.wants(&line) && (self.json || !in_passing) {
                    self.print(text, &mut names)?;
                }
            }
            if page.lines.is_empty() {
                source.idle().await;
            }
            cursor = page.next;
        }
    }

    /// Goes back from `end`, and keeps a byte for each line. For people, it chooses only the newest of each action.
    async fn choose_backlog(&self, source: &mut LogSource, mut end: Cursor) -> Result<Vec<Marked>> {
        let mut left = self.lines.unwrap_or(if self.since.is_some() { usize::MAX } else { 20 });
        let floor = if let Some(since) = self.since { source.seek(since).await? } else { Cursor(0) };
        if let Some(until) = self.until {
            end = end.min(source.seek_end(until).await?);
        }
        // The actions that have a line chosen, and whose first line is yet to come.
        let (mut pages, mut chosen) = (Vec::new(), HashSet::new());
        // Past the last line to print, one more page may name the targets of the oldest actions.
        let mut is_last = false;
        while !is_last {
            is_last = left == 0 || end <= floor;
            if is_last && chosen.is_empty() {
                break;
            }
            let page = source.page(PageQuery { before: Some(end), ..PageQuery::default() }).await?;
            let mut marks = Vec::new();
            for text in page.lines().rev() {
                let mark =
                    if left > 0 || !chosen.is_empty() { self.mark(text, left, &mut chosen)? } else { Mark::Skip };
                left -= usize::from(mark == Mark::Print);
                marks.push(mark);
            }
            if marks.iter().any(|mark| *mark != Mark::Skip) {
                marks.shrink_to_fit();
                pages.push(Marked { commits: page.next..end, marks });
            }
            (end, is_last) = (page.next, is_last || page.lines.is_empty());
        }
        Ok(pages)
    }

    fn mark(&self, text: &[u8], left: usize, chosen: &mut HashSet<ActionId>) -> Result<Mark> {
        // Most lines are these, and each is its action's first.
        let wants_reads = self.status.is_empty() || self.status.contains(&State::Executing);
        if !wants_reads && Line::is_plain_read(text) && !records::action_of(text).is_some_and(|id| chosen.contains(&id))
        {
            return Ok(Mark::Skip);
        }
        let line: Heading = serde_json::from_slice(text)?;
        let is_wanted = left > 0 && self.since.is_none_or(|since| line.time >= since) && self.wants(&line);
        let Some(id) = line.action.filter(|_| !self.json) else {
            return Ok(if is_wanted { Mark::Print } else { Mark::Skip });
        };
        let mark = match chosen.contains(&id) {
            false if is_wanted => Mark::Print,
            true if line.decision.is_some() => Mark::Learn,
            _ => Mark::Skip,
        };
        if line.via.contains(&State::Proposed) {
            chosen.remove(&id);
        } else if mark == Mark::Print {
            chosen.insert(id);
        }
        Ok(mark)
    }

    async fn print_backlog(&self, source: &mut LogSource, marked: Marked, names: &mut TargetNames) -> Result<()> {
        let Marked { commits: Range { mut start, end }, mut marks } = marked;
        let mut pages = Vec::new();
        while start < end {
            let page = source.page(PageQuery { after: Some(start), before: Some(end), ..PageQuery::default() }).await?;
            start = if page.lines.is_empty() { end } else { page.next };
            pages.push(page);
        }
        let lines: Vec<&[u8]> = pages.iter().flat_map(Page::lines).collect();
        ensure!(lines.len() == marks.len(), ARCHIVED_MEANWHILE);
        marks.reverse();
        for (text, mark) in lines.into_iter().zip(marks).filter(|(_, mark)| *mark != Mark::Skip) {
            let line: Heading = serde_json::from_slice(text)?;
            self.learn(&line, text, names);
            if mark == Mark::Print {
                self.print(text, names)?;
                if let Some(id) = line.action.filter(|_| line.plain_read || line.state.is_some_and(State::is_final)) {
                    names.0.pop(&id);
                }
            }
        }
        Ok(())
    }

    fn wants(&self, line: &Heading) -> bool {
        line.event.as_deref() != Some("seal")
            && (self.agent.is_none() || self.agent == line.agent)
            && (self.filter.account.is_none() || [&line.account, &line.account_name].contains(&&self.filter.account))
            && (self.status.is_empty() || line.state.is_some_and(|state| self.status.contains(&state)))
            && self.until.is_none_or(|until| line.time <= until)
    }

    fn learn(&self, line: &Heading, text: &[u8], names: &mut TargetNames) {
        if let Some(id) = line.action.filter(|_| !self.json && line.decision.is_some())
            && let Ok(case) = serde_json::from_slice::<Case>(text)
        {
            names.0.put(id, case.subjects_in_brief().unwrap_or_default());
        }
    }

    fn print(&self, text: &[u8], names: &mut TargetNames) -> Result<()> {
        if self.json {
            return say(String::from_utf8_lossy(text));
        }
        let line: &Line = &serde_json::from_slice(text)?;
        let time = local(line.time);
        let (Some(id), Some(state)) = (line.action, line.state) else {
            let details = details(text)?;
            let event = line.event.as_deref().unwrap_or_default();
            return say(format_args!("{DIM}{time}{DIM:#}  {BOLD}{event}{BOLD:#} {DIM}{}{DIM:#}", visible(&details)));
        };
        let (label, remark) =
            if line.note.plain_read { ("read".into(), String::new()) } else { (state.to_string(), remark(line)) };
        let [agent, operation] =
            [&caller(line), line.operation.as_deref().unwrap_or_default()].map(|it| visible(it).into_owned());
        let (style, targets) = (colour(state), names.0.get(&id).map_or("", String::as_str));
        let rest = format!("{targets}  {remark}");
        say(format_args!(
            "{DIM}{time}  {id}{DIM:#}  {style}{label:<15}{style:#}  {agent}  {BOLD}{operation}{BOLD:#}  {}",
            visible(rest.trim())
        ))
    }
}

fn state(text: &str) -> Result<State> {
    let name = text.to_uppercase().replace('-', "_");
    let name = if name == "HELD" { "HELD_FOR_REVIEW".into() } else { name };
    Ok(serde_json::from_value(Value::String(name))?)
}

pub fn moment(text: &str) -> Result<Timestamp> {
    let ago = || super::common::duration(text).map(|ago| later(Clock::default().now(), -ago));
    text.parse()
        .or_else(|_| ago())
        .ok()
        .context("it is neither a time such as 2026-01-31T09:00:00Z nor a duration such as 15m")
}
