//! `countersign log tail`: the log for people, one line an action.

use std::collections::HashSet;
use std::num::NonZero;

use anyhow::{Context, Result};
use clap::Args;
use jiff::Timestamp;
use lru::LruCache;
use serde_json::Value;

use super::card::{BOLD, DIM, colour, local};
use super::say;
use super::source::Source;
use crate::action::{ActionId, Case, Line, State};
use crate::clock::{Clock, later};
use crate::console::api::PageQuery;
use crate::console::caption::{details, remark};
use crate::store::Cursor;
use crate::text::visible;

#[derive(Args)]
pub struct Tail {
    /// Keep printing what happens
    #[arg(short, long)]
    follow: bool,
    /// Print the stored lines, every one of each action
    #[arg(long)]
    json: bool,
    /// How many to start with [default: 20, or all with --since]
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<usize>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only those that reached this state, such as held, blocked or unknown. May be repeated
    #[arg(long, value_name = "STATE", value_parser = state, value_delimiter = ',')]
    status: Vec<State>,
    /// From this time, or from this long ago: 2026-01-31T09:00:00Z, 15m, 2d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Timestamp>,
    /// Up to this time, or to this long ago
    #[arg(long, value_name = "TIME", value_parser = moment, conflicts_with = "follow")]
    until: Option<Timestamp>,
}

/// What each recent action is aimed at, since only its first lines say.
struct Aims(LruCache<ActionId, String>);

const AIMS_KEPT: NonZero<usize> = NonZero::new(100_000).unwrap();

impl Tail {
    pub async fn run(self, mut source: Source) -> Result<()> {
        let mut aims = Aims(LruCache::sparse(AIMS_KEPT));
        let mut cursor = source.end().await?;
        for (line, text) in self.backlog(&mut source, cursor, &mut aims).await?.iter().rev() {
            self.print(line, text, &mut aims)?;
        }
        if !self.follow {
            return Ok(());
        }
        loop {
            let page = source.page(PageQuery { after: Some(cursor), wait: true, ..PageQuery::default() }).await?;
            for text in page.lines() {
                let line: Line = serde_json::from_slice(text)?;
                aims.learn(&line, text);
                // A change is printed with its outcome, a moment later.
                let in_passing =
                    line.state == Some(State::Executing) && !line.note.plain_read && self.status.is_empty();
                if self.wants(&line) && (self.json || !in_passing) {
                    self.print(&line, text, &mut aims)?;
                }
            }
            if page.lines.is_empty() {
                source.idle().await;
            }
            cursor = page.next;
        }
    }

    /// The newest first. For people, only the newest line of each action.
    async fn backlog(&self, source: &mut Source, mut cursor: Cursor, aims: &mut Aims) -> Result<Vec<(Line, Vec<u8>)>> {
        let limit = self.lines.unwrap_or(if self.since.is_some() { usize::MAX } else { 20 });
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let page = source.page(PageQuery { before: Some(cursor), ..PageQuery::default() }).await?;
            let mut is_done = page.lines.is_empty();
            for text in page.lines().rev() {
                let line: Line = serde_json::from_slice(text)?;
                is_done |= found.len() >= limit || self.since.is_some_and(|since| line.time < since);
                let is_new =
                    !is_done && self.wants(&line) && (line.action.is_none_or(|id| seen.insert(id)) || self.json);
                if line.action.is_some_and(|id| seen.contains(&id)) {
                    aims.learn(&line, text);
                }
                found.extend(is_new.then(|| (line, text.to_vec())));
            }
            if is_done {
                return Ok(found);
            }
            cursor = page.next;
        }
    }

    fn wants(&self, line: &Line) -> bool {
        line.event.as_deref() != Some("seal")
            && (self.agent.is_none() || self.agent == line.agent)
            && (self.status.is_empty() || line.state.is_some_and(|state| self.status.contains(&state)))
            && self.until.is_none_or(|until| line.time <= until)
    }

    fn print(&self, line: &Line, text: &[u8], aims: &mut Aims) -> Result<()> {
        if self.json {
            return say(String::from_utf8_lossy(text));
        }
        let time = local(line.time);
        let (Some(id), Some(state)) = (line.action, line.state) else {
            let details = details(text)?;
            let event = line.event.as_deref().unwrap_or_default();
            return say(format_args!("{DIM}{time}{DIM:#}  {BOLD}{event}{BOLD:#} {DIM}{}{DIM:#}", visible(&details)));
        };
        let (label, remark) =
            if line.note.plain_read { ("read".into(), String::new()) } else { (state.to_string(), remark(line)) };
        let [agent, operation] =
            [&line.agent, &line.operation].map(|name| visible(name.as_deref().unwrap_or_default()));
        let (style, aim) = (colour(state), aims.0.get(&id).map_or("", String::as_str));
        let rest = format!("{aim}  {remark}");
        say(format_args!(
            "{DIM}{time}  {id}{DIM:#}  {style}{label:<15}{style:#}  {agent}  {BOLD}{operation}{BOLD:#}  {}",
            visible(rest.trim())
        ))
    }
}

impl Aims {
    fn learn(&mut self, line: &Line, text: &[u8]) {
        let (Some(id), Ok(case)) = (line.action, serde_json::from_slice::<Case>(text)) else { return };
        self.0.put(id, case.subjects_in_brief().unwrap_or_default());
    }
}

fn state(text: &str) -> Result<State> {
    let name = text.to_uppercase().replace('-', "_");
    let name = if name == "HELD" { "HELD_FOR_REVIEW".into() } else { name };
    Ok(serde_json::from_value(Value::String(name))?)
}

pub fn moment(text: &str) -> Result<Timestamp> {
    let ago = || super::duration(text).map(|ago| later(Clock::default().now(), -ago));
    text.parse()
        .or_else(|_| ago())
        .ok()
        .context("it is neither a time such as 2026-01-31T09:00:00Z nor a duration such as 15m")
}
