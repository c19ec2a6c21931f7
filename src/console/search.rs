//! Searching the log, newest first. A page is scanned as bytes, and only the lines that match are parsed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{caption, records};
use crate::action::{ActionId, Case, Line, State, Story};
use crate::catalog;
use crate::store::{Cursor, Log, Page, StoreError};
use crate::text::clipped;

pub struct LogSearch {
    /// Each must be in a line.
    needles: Vec<Regex>,
    state: Option<State>,
    /// Actions that were found before. Their later lines match whatever they say.
    watched: HashSet<ActionId>,
}

pub struct Hits {
    pub hits: Vec<Hit>,
    /// Where to go on from, if the search stopped short.
    pub next: Option<Cursor>,
}

/// An event that matches, or the newest line of an action that has a line that does.
pub struct Hit {
    pub line: Line,
    /// What the action is on, or the event's details.
    pub about: Option<String>,
    /// Not if its state is another than the one asked for. That may yet change.
    pub is_wanted: bool,
}

/// An action's lines share a hit, and each event has its own.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Action(ActionId),
    Event(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("a search is at most {MAX_WORDS} words of {MAX_WORD} bytes")]
pub struct TooLong;

const MAX_WORDS: usize = 16;
const MAX_WORD: usize = 2048;
/// A search stops at the end of the page that brings it to this many hits, or to this much time.
const ENOUGH: usize = 50;
const TURN: Duration = Duration::from_millis(250);
/// One page of a busy gateway can have far more lines than a person reads.
const MOST: usize = 500;
const ABOUT_BYTES: usize = 200;

impl LogSearch {
    pub fn new(
        words: &str,
        state: Option<State>,
        watched: impl IntoIterator<Item = ActionId>,
    ) -> Result<Self, TooLong> {
        let mut words: Vec<String> = words.split_whitespace().map(as_stored).collect();
        if words.len() > MAX_WORDS || words.iter().any(|word| word.len() > MAX_WORD) {
            return Err(TooLong);
        }
        // The line with an action's last state may have none of the words, so only without words is it looked for.
        if words.is_empty() {
            words.extend(state.map(|state| format!(r#""state":"{state}""#)));
        }
        let needle = |word: &String| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
        let needles = words.iter().map(needle).collect::<Result<_, _>>().map_err(|_| TooLong)?;
        Ok(Self { needles, state, watched: watched.into_iter().collect() })
    }

    /// Keeps it to one account, by its id, or by its name where that is not known.
    pub fn within(mut self, account: Option<&str>) -> Result<Self, TooLong> {
        if let Some(account) = account {
            let field = if catalog::is_account_id(account) { "account" } else { "account_name" };
            let text = format!(r#""{field}":"{}""#, as_stored(account));
            self.needles.push(Regex::new(&regex::escape(&text)).map_err(|_| TooLong)?);
        }
        Ok(self)
    }

    /// Goes back from `cursor`, at least as far as `floor` unless it stops short. `open` gives an open action's state.
    pub fn run(
        &self,
        log: &Log,
        mut cursor: Cursor,
        floor: Cursor,
        open: impl Fn(ActionId) -> Result<Option<State>, StoreError>,
    ) -> Result<Hits, StoreError> {
        let (started, mut hits) = (Instant::now(), IndexMap::new());
        while cursor > floor && hits.len() < ENOUGH && started.elapsed() < TURN {
            let mut commits = Log::COMMITS_A_PAGE.min((cursor.0 - floor.0) as usize);
            let page = loop {
                let page = log.some_before(cursor, commits)?;
                if commits == 1 || self.matches(&page).nth(MOST).is_none() {
                    break page;
                }
                commits = commits.div_ceil(8);
            };
            let known = hits.len();
            self.add(&page, &mut hits)?;
            for hit in hits.values_mut().skip(known) {
                hit.catch_up(log, &open)?;
                hit.is_wanted = self.state.is_none() || hit.line.state == self.state && !hit.line.note.plain_read;
            }
            cursor = if page.lines.is_empty() { floor } else { page.next };
        }
        Ok(Hits { hits: hits.into_values().collect(), next: (cursor > floor).then_some(cursor) })
    }

    fn matches<'a>(&self, page: &'a Page) -> impl Iterator<Item = &'a [u8]> {
        let is_in = |text: &[u8]| self.needles.iter().all(|needle| needle.is_match(text));
        let is_watched = |line| records::action_of(line).is_some_and(|id| self.watched.contains(&id));
        let lines = (!self.watched.is_empty() || is_in(&page.lines)).then(|| page.lines().rev()).into_iter().flatten();
        lines.filter(move |line| is_in(records::split(line).1) && !records::is_seal(line) || is_watched(line))
    }

    /// Most actions have all their lines on one page, so those that do not match are taken from it too.
    fn add(&self, page: &Page, hits: &mut IndexMap<Key, Hit>) -> Result<(), StoreError> {
        let matched: HashSet<*const u8> = self.matches(page).map(<[u8]>::as_ptr).collect();
        let actions: HashSet<ActionId> = self.matches(page).filter_map(records::action_of).collect();
        for text in page.lines().rev().take_while(|_| !matched.is_empty()) {
            let key = match records::action_of(text) {
                Some(id) if actions.contains(&id) => Key::Action(id),
                None if matched.contains(&text.as_ptr()) => Key::Event(hits.len()),
                _ => continue,
            };
            let about = || match key {
                Key::Action(_) => serde_json::from_slice(text).ok().as_ref().map(about),
                Key::Event(_) => caption::details(text).ok(),
            };
            if let Some(newer) = hits.get_mut(&key) {
                newer.about = newer.about.take().or_else(about);
            } else {
                let hit = Hit { line: serde_json::from_slice(text)?, about: about(), is_wanted: true };
                hits.insert(key, hit);
            }
        }
        Ok(())
    }
}

impl Hit {
    /// More lines are to be expected.
    pub fn is_open(&self) -> bool {
        !self.line.note.plain_read && self.line.state.is_some_and(|state| !state.is_final())
    }

    /// Reads the action's other lines, if it has moved on since this one or this one does not say what it is on.
    fn catch_up(
        &mut self,
        log: &Log,
        open: impl Fn(ActionId) -> Result<Option<State>, StoreError>,
    ) -> Result<(), StoreError> {
        let Some(id) = self.line.action else { return Ok(()) };
        let is_behind = self.is_open() && open(id)? != self.line.state;
        // An action whose only line has no case was refused before it could be read.
        let is_first = self.line.via.contains(&State::Proposed);
        if (is_behind || self.about.is_none() && !is_first)
            && let Some(mut story) = Story::find(log, id)?
        {
            self.about = story.case.as_ref().map(about);
            story.lines.pop().into_iter().for_each(|newest| self.line = newest);
        }
        Ok(())
    }
}

/// Nothing is looked up for most reads, so their parameters stand in for their targets.
fn about(case: &Case) -> String {
    let params =
        || Some(case.params.as_str()).filter(|text| *text != "{}").map(|text| clipped(text, ABOUT_BYTES).into());
    case.subjects_in_brief().or_else(params).unwrap_or_default()
}

/// A word as it looks inside a JSON string.
fn as_stored(word: &str) -> String {
    let quoted = Value::from(word).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}
