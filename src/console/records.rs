//! Going through many log lines quickly. Most are plain reads or seals, which are told apart without parsing.

use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::Deserialize;

use crate::action::{ActionId, Line, State};
use crate::store::{Cursor, Log, Page, StoreError};

/// As much of a line about an action as counting needs.
#[derive(Deserialize)]
pub struct Transition {
    pub time: Timestamp,
    pub action: ActionId,
    pub state: State,
    #[serde(default)]
    pub via: Vec<State>,
    pub operator: Option<String>,
    pub grant: Option<ActionId>,
    /// Only on a line that carries the case.
    pub decision: Option<DecidedBy>,
}

#[derive(Deserialize)]
pub struct DecidedBy {
    #[serde(default)]
    pub rules: Vec<String>,
}

/// Visits the pages from `cursor` to where the log ends now, and moves it along.
pub fn follow(log: &Log, cursor: &mut Cursor, mut visit: impl FnMut(&Page)) -> Result<(), StoreError> {
    let end = log.end()?;
    while *cursor < end {
        let page = log.after(*cursor)?;
        visit(&page);
        *cursor = if page.lines.is_empty() { end } else { page.next };
    }
    Ok(())
}

/// The lines about actions other than plain reads.
pub fn transitions(page: &Page) -> impl Iterator<Item = Transition> {
    page.lines()
        .filter(|line| !Line::is_plain_read(line) && !is_seal(line))
        .filter_map(|line| serde_json::from_slice(line).ok())
}

/// The action that a line is about.
pub fn action_of(line: &[u8]) -> Option<ActionId> {
    Some(action_in(split(line).1)?.0)
}

/// The same for what follows a line's time, with what follows the id.
pub fn action_in(rest: &[u8]) -> Option<(ActionId, &[u8])> {
    let (id, rest) = rest.strip_prefix(br#""action":""#)?.split_first_chunk()?;
    Some((ActionId::try_from(*id).ok()?, rest))
}

pub fn is_seal(line: &[u8]) -> bool {
    split(line).1.starts_with(br#""event":"seal""#)
}

/// A line's time, and all that follows it. What comes before is the chain's.
pub fn split(line: &[u8]) -> (&[u8], &[u8]) {
    static FIELD: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""time":""#));
    let rest = FIELD.find(line).and_then(|at| line.get(at + FIELD.needle().len()..)).unwrap_or_default();
    let (time, rest) = rest.split_at(memchr::memchr(b'"', rest).unwrap_or(0));
    (time, rest.get(2..).unwrap_or_default())
}
