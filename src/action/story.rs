//! One action's lines, found in the log.

use std::ops::Range;

use jiff::SignedDuration;
use memchr::memmem::Finder;
use serde::Deserialize;

use super::grant::Given;
use super::undo::{STEP_EVENT, StepResult};
use super::{ActionId, Approval, Case, Line, State};
use crate::clock::later;
use crate::store::{Cursor, Log, StoreError};

#[derive(Default)]
pub struct Story {
    /// As it was last judged. A request that could not be decoded has none.
    pub case: Option<Case>,
    pub lines: Vec<Line>,
    /// The grants that were given on its card, on the terms that they began with.
    pub grants: Vec<Given>,
    /// What became of an undo's steps.
    pub results: Vec<StepResult>,
    /// The `break-glass` events about it.
    emergencies: Vec<Line>,
}

#[derive(Deserialize)]
struct GrantEvent {
    granted: Given,
}

#[derive(Deserialize)]
struct StepEvent {
    result: StepResult,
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
        let fields = ["action", "about", "from"].map(|field| Finder::new(&format!(r#""{field}":"{id}""#)).into_owned());
        let is_about = |text: &&[u8]| fields.iter().any(|field| field.find(text).is_some());
        let (mention, mut cursor, mut story) = (Finder::new(id.as_str()), commits.start, Self::default());
        while !story.state().is_some_and(State::is_final) && (cursor < commits.end || story.awaits_more()) {
            let page = log.after(cursor)?;
            if page.lines.is_empty() {
                break;
            }
            cursor = page.next;
            if mention.find(&page.lines).is_some() {
                page.lines().filter(is_about).try_for_each(|text| story.add(id, text))?;
            }
        }
        Ok(Some(story).filter(|story| !story.lines.is_empty()))
    }

    pub fn state(&self) -> Option<State> {
        self.lines.last().and_then(|line| line.state)
    }

    /// Those that its last card was given.
    pub fn approvals(&self) -> Vec<Approval> {
        let signed =
            self.lines.iter().filter(|line| line.note.digest.is_some() && line.state.is_some_and(State::is_pending));
        let approval = |line: &Line| {
            // The event comes just before the approval that it explains.
            let emergency = self.emergencies.iter().find(|event| event.node == line.node && event.seq + 1 == line.seq);
            let (operator, reason) =
                (line.note.operator.clone()?, emergency.and_then(|event| event.note.reason.as_deref()));
            Some(Approval::new(operator, line.time, reason))
        };
        let since_held =
            signed.rev().take_while(|line| line.note.operator.is_some() || line.state != Some(State::HeldForReview));
        let mut approvals: Vec<Approval> = since_held.filter_map(approval).collect();
        approvals.reverse();
        approvals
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
        } else if line.event.as_deref() == Some("break-glass") {
            self.emergencies.push(line);
        } else if line.event.as_deref() == Some("grant-given") {
            self.grants.extend(serde_json::from_slice(text).map(|GrantEvent { granted }| granted));
        } else if line.event.as_deref() == Some(STEP_EVENT) {
            self.results.extend(serde_json::from_slice(text).map(|StepEvent { result }| result));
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
