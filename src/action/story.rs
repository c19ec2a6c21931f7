//! One action's lines, found in the log.

use jiff::SignedDuration;
use memchr::memmem::Finder;

use super::{ActionId, Case, Line, State};
use crate::clock::later;
use crate::store::{Log, StoreError};

pub struct Story {
    /// As it was last judged. A request that could not be decoded has none.
    pub case: Option<Case>,
    pub lines: Vec<Line>,
}

/// How long after its id was made an action may have its first line, and a plain read its second.
const QUIET_LIMIT: SignedDuration = SignedDuration::from_mins(30);
/// Allows for a clock that was set back, and for the clocks of other nodes.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(60);

impl Story {
    pub fn find(log: &Log, id: ActionId) -> Result<Option<Self>, StoreError> {
        let mention = format!(r#""action":"{id}""#);
        let mention = Finder::new(&mention);
        let mut cursor = log.seek(later(id.made(), -CLOCK_SLACK))?;
        let quiet = log.seek(later(id.made(), QUIET_LIMIT))?;
        let mut story = Self { case: None, lines: Vec::new() };
        while !story.state().is_some_and(State::is_final) && (cursor < quiet || story.awaits_more()) {
            let page = log.after(cursor)?;
            if page.lines.is_empty() {
                break;
            }
            cursor = page.next;
            if mention.find(&page.lines).is_some() {
                page.lines().filter(|text| mention.find(text).is_some()).try_for_each(|text| story.add(id, text))?;
            }
        }
        Ok(Some(story).filter(|story| !story.lines.is_empty()))
    }

    pub fn state(&self) -> Option<State> {
        self.lines.last().and_then(|line| line.state)
    }

    fn awaits_more(&self) -> bool {
        self.lines.last().is_some_and(|line| !line.note.plain_read)
    }

    fn add(&mut self, id: ActionId, text: &[u8]) -> Result<(), StoreError> {
        let line: Line = serde_json::from_slice(text)?;
        // The id also shows up in the links and parameters of other actions.
        if line.action == Some(id) {
            self.case = serde_json::from_slice(text).ok().or(self.case.take());
            self.lines.push(line);
        }
        Ok(())
    }
}
