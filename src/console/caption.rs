//! A line of the log in words. As with a card's, whoever draws the text passes it through `text::visible`.

use crate::action::{Line, State};
use crate::wire::Params;

/// What happened at a line, in a word.
pub fn label(line: &Line) -> &str {
    match line.state {
        Some(_) if line.note.plain_read => "read",
        Some(State::HeldForReview) if line.note.operator.is_some() => "signed",
        Some(State::Authorized) if line.note.operator.is_some() => "approved",
        Some(state) => word(state),
        None => line.event.as_deref().unwrap_or_default(),
    }
}

pub fn word(state: State) -> &'static str {
    match state {
        State::Proposed | State::ContextReady | State::Evaluated => "proposed",
        State::Blocked => "blocked",
        State::HeldForReview => "held",
        State::Authorized => "authorized",
        State::Rejected => "rejected",
        State::Expired => "expired",
        State::Executing => "sent",
        State::Succeeded => "succeeded",
        State::Failed => "failed",
        State::Unknown => "unknown",
    }
}

/// An agent or an operation, with the account if that has a name.
pub fn in_account(what: &str, account_name: &str) -> String {
    if account_name.is_empty() { what.into() } else { format!("{what} in {account_name}") }
}

pub fn caller(line: &Line) -> String {
    in_account(line.agent.as_deref().unwrap_or_default(), &line.account_name)
}

/// What a line about an action says besides the state.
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

/// What an event's line says besides its name.
pub fn details(line: &[u8]) -> serde_json::Result<String> {
    let mut details: Params = serde_json::from_slice(line)?;
    details
        .retain(|name, value| !["node", "seq", "prev", "time", "event"].contains(&name.as_str()) && !value.is_null());
    Ok(details.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}
