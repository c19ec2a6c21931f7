//! How a call, as it is judged now, differs from its card.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::Action;
use super::request::BodyState;
use crate::facts::{Comparison, Facts};
use crate::recipes;
use crate::rules::Decision;
use crate::text::clipped;

use super::submission::Submission;

const MAX_CHANGES: usize = 20;
const MAX_CHANGE_BYTES: usize = 4096;

/// How the call, as judged now, differs from the card that `action` shows.
pub(super) fn compare(call: &Submission, body: BodyState, action: &Action) -> Comparison {
    let (now, shown) = (call.as_shown(action), &action.case);
    let compare = if action.is_emergency() { Facts::compare_readable } else { Facts::compare };
    let facts = match now.facts.as_ref().zip(shown.facts.as_ref()) {
        Some((now, shown)) if action.backups.is_empty() => compare(now, shown),
        Some((now, shown)) => compare(&recipes::excuse_backups(now.clone(), shown), shown),
        None => Comparison::Same,
    };
    match facts {
        Comparison::Same | Comparison::Unread(_) if body == BodyState::Spent && now.payload != shown.payload => {
            Comparison::Changed("the upload's content has changed".into())
        }
        Comparison::Same if !asks_no_more(&now.decision, &shown.decision) => {
            Comparison::Changed(format!("there is a new reason to hold it: {}", now.decision.reason))
        }
        Comparison::Same if now.classes.iter().any(|class| !shown.classes.contains(class)) => {
            Comparison::Changed("it can now do more than its card said".into())
        }
        Comparison::Same if matches!(now, Cow::Owned(_)) && !(now.shows_change_set() && shown.shows_change_set()) => {
            Comparison::Changed("it is for another change set, and the two cannot be compared".into())
        }
        facts => facts,
    }
}

/// What a new card says at its top: the latest changes first, and then any that nobody has approved since.
pub(super) fn changes(call: &Submission, action: &Action, gravest: Comparison) -> Vec<String> {
    let now = call.as_shown(action);
    let mut changes = IndexSet::new();
    if let Comparison::Changed(what) | Comparison::Replaced(what) = gravest {
        changes.insert(what);
    }
    changes.extend(now.facts.iter().zip(&action.case.facts).flat_map(|(now, shown)| now.changes_since(shown)));
    if changes.is_empty() {
        changes.insert(format!("the reason to hold it is now this: {}", now.decision.reason));
    }
    changes.extend(action.changed.iter().filter(|_| !action.is_approved()).cloned());
    let more = (changes.len() > MAX_CHANGES).then(|| "more has changed than is listed here".to_owned());
    changes.iter().take(MAX_CHANGES).map(|what| clipped(what, MAX_CHANGE_BYTES).into_owned()).chain(more).collect()
}

/// Whoever approved `seen` has seen every reason for a hold that `now` has.
pub(super) fn asks_no_more(now: &Decision, seen: &Decision) -> bool {
    now.rules.iter().all(|rule| seen.rules.contains(rule))
        && now.findings.iter().all(|finding| finding.accepted || seen.findings.contains(finding))
        && now.unchecked.iter().all(|rule| seen.unchecked.contains(rule))
        && now.approvers <= seen.approvers
        && now.awaits_facts <= seen.awaits_facts
        && (now.confirm.is_none() || now.confirm == seen.confirm)
}
