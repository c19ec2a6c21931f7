//! Searching the log, newest first. A page is scanned as bytes, and only the lines that match are parsed.

use std::time::{Duration, Instant};

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::{caption, records};
use crate::action::{Case, Line, State};
use crate::store::{Cursor, Log, Page, StoreError};

pub struct LogSearch {
    /// Each must be in a line.
    needles: Vec<Regex>,
    state: Option<State>,
}

pub struct Hits {
    pub hits: Vec<Hit>,
    /// Where to go on from, if the search stopped short.
    pub next: Option<Cursor>,
}

/// An event, or the newest matching line of an action.
pub struct Hit {
    pub line: Line,
    /// The action's subjects, or the event's details.
    pub about: String,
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

impl LogSearch {
    pub fn new(words: &str, state: Option<State>) -> Result<Self, TooLong> {
        let mut words: Vec<String> = words.split_whitespace().map(as_stored).collect();
        if words.len() > MAX_WORDS || words.iter().any(|word| word.len() > MAX_WORD) {
            return Err(TooLong);
        }
        words.extend(state.map(|state| format!(r#""state":"{state}""#)));
        let needle = |word: &String| RegexBuilder::new(&regex::escape(word)).case_insensitive(true).build();
        Ok(Self { needles: words.iter().map(needle).collect::<Result<_, _>>().map_err(|_| TooLong)?, state })
    }

    /// Goes back from `cursor`, at least as far as `floor` unless it stops short.
    pub fn run(&self, log: &Log, mut cursor: Cursor, floor: Cursor) -> Result<Hits, StoreError> {
        let (started, mut hits) = (Instant::now(), Vec::new());
        while cursor > floor {
            if hits.len() >= ENOUGH || started.elapsed() > TURN {
                return Ok(Hits { hits, next: Some(cursor) });
            }
            let mut commits = Log::COMMITS_A_PAGE.min((cursor.0 - floor.0) as usize);
            let (page, count) = loop {
                let page = log.some_before(cursor, commits)?;
                match self.matches(&page).take(MOST).count() {
                    MOST if commits > 1 => commits = commits.div_ceil(8),
                    count => break (page, count),
                }
            };
            if count > 0 {
                self.matches(&page).try_for_each(|text| self.add(text, &mut hits))?;
            }
            cursor = if page.lines.is_empty() { floor } else { page.next };
        }
        Ok(Hits { hits, next: None })
    }

    fn matches<'a>(&self, page: &'a Page) -> impl Iterator<Item = &'a [u8]> {
        let is_in = |text: &[u8]| self.needles.iter().all(|needle| needle.is_match(text));
        let lines = is_in(&page.lines).then(|| page.lines().rev()).into_iter().flatten();
        lines.filter(move |line| is_in(records::split(line).1) && !records::is_seal(line))
    }

    fn add(&self, text: &[u8], hits: &mut Vec<Hit>) -> Result<(), StoreError> {
        let line: Line = serde_json::from_slice(text)?;
        if self.state.is_some() && (line.state != self.state || line.note.plain_read) {
            return Ok(());
        }
        let about = match line.action {
            Some(_) => {
                serde_json::from_slice::<Case>(text).ok().and_then(|case| case.subjects_in_brief()).unwrap_or_default()
            }
            None => caption::details(text)?,
        };
        match hits.iter_mut().rev().find(|hit| line.action.is_some() && hit.line.action == line.action) {
            Some(newer) if newer.about.is_empty() => newer.about = about,
            Some(_) => {}
            None => hits.push(Hit { line, about }),
        }
        Ok(())
    }
}

/// A word as it looks inside a JSON string.
fn as_stored(word: &str) -> String {
    let quoted = Value::from(word).to_string();
    quoted.get(1..quoted.len() - 1).unwrap_or_default().to_owned()
}
