//! The one function that moves a stored action, writes its line, and keeps its rows in step.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::record::{About, Record};
use super::rows::{ACTIONS, ATTEMPT_LIFETIME, ENDINGS, EXPIRIES, FINDABLE, LINKS, SECRETS, earlier, find, link, live};
use super::usage::{self, USAGE};
use super::{backups, plans};
use crate::action::case::Usage;
use crate::action::{Action, Code, Earlier, Note, Notice, State};
use crate::store::{StoreError, Tx, Written, sortable};

const LINK_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const LINKS_SHOWN: usize = 10;

/// How much of the case a line carries.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    Brief,
}

/// Moves `action` along `path` in one log line. With an empty path it stays where it is, and the line is a remark.
///
/// `note.expires` renews a pending action's time.
pub fn advance(
    tx: &mut Tx<'_>,
    action: &mut Action,
    path: &[State],
    detail: Detail,
    note: &Note,
) -> Result<(), StoreError> {
    let note = match action.case.is_plan() {
        true => plans::follow(tx, action, path.last().copied().unwrap_or(action.state), note)?,
        false => Cow::Borrowed(note),
    };
    walk(tx, action, path, detail, &note)?;
    if action.state.is_final() { erase(tx, action) } else { save(tx, action) }
}

/// Advances to `EXECUTING`, and keeps the row for [`reread`](super::reread) when the answer comes.
pub fn execute(tx: &mut Tx<'_>, mut action: Action, note: &Note) -> Result<Written<Action>, StoreError> {
    let path: &[State] =
        if action.state == State::Authorized { &[State::Executing] } else { &[State::Authorized, State::Executing] };
    walk(tx, &mut action, path, Detail::Full, note)?;
    let id = action.id;
    tx.write(&ACTIONS, id.as_str(), action)
}

/// Moves `action` to a final state, and leaves word for the requests that wait on it.
pub fn end(tx: &mut Tx<'_>, action: &mut Action, state: State, note: &Note, notice: &Notice) -> Result<(), StoreError> {
    // A call that is refused for its size must not get that into the log instead.
    let is_judged = matches!(notice.code, Code::Denied | Code::Stopped | Code::AlreadyDone);
    let rejudged = state == State::Blocked && note.operator.is_none() && is_judged;
    advance(tx, action, &[state], if rejudged { Detail::Full } else { Detail::Brief }, note)?;
    if action.findable {
        tx.keep(&ENDINGS, action.id.as_str(), (state, notice.clone()), ATTEMPT_LIFETIME)
    } else {
        Ok(())
    }
}

pub fn expire(tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
    if plans::undone(&tx.view(), action)?.is_some_and(|undone| undone.is_empty()) {
        return advance(
            tx,
            action,
            &[State::Executing, State::Succeeded],
            Detail::Brief,
            &Note::because("each step was done"),
        );
    }
    let reason = match action.state {
        State::HeldForReview => "nobody approved it in time",
        _ => "it was not used in time",
    };
    end(tx, action, State::Expired, &Note::because(reason), &action.notice(Code::Denied, reason))
}

pub fn make_findable(tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
    if std::mem::replace(&mut action.findable, true) {
        Ok(())
    } else {
        tx.put(&FINDABLE, &findable_key(action), &action.id)
    }
}

pub fn save(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    tx.put(&ACTIONS, action.id.as_str(), action)
}

/// Works out every agent's usage anew from the actions, which mends a total that is damaged or from an earlier format.
pub fn recount(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    let (mut totals, mut miscounted) = (BTreeMap::<String, Usage>::new(), Vec::new());
    for action in live(&tx.view()) {
        let action = action?;
        let (usage, total) = (action.usage()?, totals.entry(action.case.agent.clone()).or_default());
        *total = total.plus(usage, 1);
        miscounted.extend((usage != action.counted).then_some((action.id, usage)));
    }
    for (id, counted) in miscounted {
        find(&tx.view(), id)?.map_or(Ok(()), |action| save(tx, &Action { counted, ..action }))?;
    }
    tx.view().keys(&USAGE, "", "~", usize::MAX)?.iter().try_for_each(|agent| tx.remove(&USAGE, agent))?;
    totals.iter().try_for_each(|(agent, total)| tx.put(&USAGE, agent, total))
}

fn walk(tx: &mut Tx<'_>, action: &mut Action, path: &[State], detail: Detail, note: &Note) -> Result<(), StoreError> {
    let from = action.state;
    for next in path {
        if !action.state.successors().contains(next) {
            return Err(StoreError::Failed(format!("action {} may not go from {} to {next}", action.id, action.state)));
        }
        action.state = *next;
    }
    let judged: &[State] = if from == State::Evaluated { &State::JUDGED } else { &[] };
    let via = &[judged, path.split_last().map_or(&[], |(_, via)| via)].concat();
    let about = match detail {
        Detail::Full => About::Case(&action.case),
        Detail::Brief => About::Names { party: action.case.party(), operation: &action.case.operation },
    };
    tx.log(&Record {
        action: action.id,
        state: action.state,
        via,
        about,
        fingerprint: Some(&action.fingerprint),
        note,
    })?;

    renew(tx, action, note)?;
    usage::count(tx, action)?;
    if action.state.is_pending() || action.state == State::Unknown {
        make_findable(tx, action)?;
    }
    if action.state != from && (action.findable || action.state == State::Blocked) {
        relink(tx, action)?;
    }
    Ok(())
}

fn renew(tx: &mut Tx<'_>, action: &mut Action, note: &Note) -> Result<(), StoreError> {
    let expires = note.expires.or(action.expires).filter(|_| action.state.is_pending());
    let key = |time| format!("{}/{}", sortable(time), action.id);
    if expires != action.expires {
        action.expires.map_or(Ok(()), |time| tx.remove(&EXPIRIES, &key(time)))?;
        expires.map_or(Ok(()), |time| tx.put(&EXPIRIES, &key(time), &action.id))?;
    }
    action.expires = expires;
    Ok(())
}

fn relink(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let mut links = earlier(&tx.view(), &action.case)?;
    links.retain(|earlier| earlier.action != action.id);
    links.insert(0, Earlier { action: action.id, state: action.state });
    links.truncate(LINKS_SHOWN);
    tx.keep(&LINKS, &link(&action.case), links, LINK_LIFETIME)
}

fn erase(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    if action.findable {
        tx.remove(&FINDABLE, &findable_key(action))?;
    }
    backups::end(tx, action)?;
    tx.remove(&SECRETS, action.id.as_str())?;
    tx.remove(&ACTIONS, action.id.as_str())
}

fn findable_key(action: &Action) -> String {
    format!("{}/{}", action.fingerprint, action.id)
}
