//! One action's lines, found in the log.

use std::ops::Range;

use jiff::SignedDuration;
use memchr::memmem::Finder;

use super::{ActionId, Case, Line, State};
use crate::clock::later;
use crate::store::{Cursor, Log, StoreError};

pub struct Story {
    /// As it was last judged. A request that could not be decoded has none.
    pub case: Option<Case>,
    pub lines: Vec<Line>,
}

/// How long after its id was made an action may have its first line, and a plain read its second.
const QUIET_LIMIT: SignedDuration = SignedDuration::from_mins(30);
/// Allows for a clock that was set back a little.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(60);
const COMMITS_AFTER_A_STEP: u64 = 1024;

impl Story {
    pub fn find(log: &Log, id: ActionId) -> Result<Option<Self>, StoreError> {
        let (from, quiet) = (log.seek(later(id.made(), -CLOCK_SLACK))?, log.seek_end(later(id.made(), QUIET_LIMIT))?);
        if let Some(story) = Self::beginning_in(log, id, from..quiet)? {
            return Ok(Some(story));
        }
        // If the clock stepped back just after the id was made, its first line is dated long before it.
        let mut after_steps = log.clock_steps()?.into_iter().rev().map(|at| at..Cursor(at.0 + COMMITS_AFTER_A_STEP));
        after_steps.find_map(|commits| Self::beginning_in(log, id, commits).transpose()).transpose()
    }

    fn beginning_in(log: &Log, id: ActionId, commits: Range<Cursor>) -> Result<Option<Self>, StoreError> {
        let mention = format!(r#""action":"{id}""#);
        let (mention, mut cursor) = (Finder::new(&mention), commits.start);
        let mut story = Self { case: None, lines: Vec::new() };
        while !story.state().is_some_and(State::is_final) && (cursor < commits.end || story.awaits_more()) {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::action::Ids;
    use crate::clock::Clock;
    use crate::store::testing::Disk;

    #[tokio::test]
    async fn a_story_is_found_on_either_side_of_a_step_of_the_clock_and_across_it() {
        let (clock, ids) = (Clock::default(), Ids::new().unwrap());
        let store = Disk::default().store(&clock).unwrap();
        let mut made = Vec::new();
        for n in 0..300 {
            clock.advance(SignedDuration::from_mins(2));
            let id = ids.next(clock.now());
            clock.advance(SignedDuration::from_hours(if n == 20 { -24 } else { 0 }));
            store.append(&json!({ "action": id, "state": "BLOCKED" })).unwrap().await.unwrap();
            made.push(id);
        }
        for n in [0, 19, 20, 21, 299] {
            assert_eq!(Story::find(&store.log(), made[n]).unwrap().unwrap().lines[0].action, Some(made[n]));
        }
    }
}
