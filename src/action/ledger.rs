//! The rows that describe actions, and the one function that moves an action and keeps them all in step.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Action, ActionId, Case, Code, Earlier, Note, Notice, Record, State};
use crate::rules::Decision;
use crate::store::{Lapsing, StoreError, Table, Tx, View, Written, sortable};
use crate::vault::Sealed;

const ACTIONS: Table<Action> = Table::new("actions");
/// By action: its parameters with their secrets, where it has any.
pub const SECRETS: Table<Sealed> = Table::new("secrets");
/// By `fingerprint/action`: the live actions that a repeat must take into account.
const FINDABLE: Table<ActionId> = Table::new("findable");
/// By `time/action`.
const EXPIRIES: Table<ActionId> = Table::new("expiries");
/// By agent.
const HELD: Table<Load> = Table::new("held");
/// By agent, operation and targets.
const LINKS: Lapsing<Vec<Earlier>> = Lapsing::new("links");
/// By action: what the requests that were waiting on it are told.
const ENDINGS: Lapsing<(State, Notice)> = Lapsing::new("endings");
/// By fingerprint: what a repeat is told.
pub const ECHOES: Lapsing<Echo> = Lapsing::new("echoes");
/// By account: the fingerprints and subjects of the echoes that a later change to those subjects ends.
pub const UNDOABLE: Lapsing<Vec<(String, Vec<String>)>> = Lapsing::new("undoable");
/// By `fingerprint/invocation`: the action that an SDK's retry would repeat.
pub const ATTEMPTS: Lapsing<ActionId> = Lapsing::scattered("attempts");
/// By `agent/key`, where later calls claim the key, such as a multipart upload's id.
pub const OPENINGS: Lapsing<Opening> = Lapsing::new("openings");

/// How long a rejection sticks, and how long a repeat is told of a success that its agent did not see.
pub const ECHO_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// Longer than any SDK keeps retrying one call.
pub const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_hours(2);
const LINK_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const LINKS_SHOWN: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Echo {
    pub notice: Notice,
    /// The SDK's own retry collects the answer, and that ends the echo.
    pub until_collected: bool,
}

/// How many actions are held, and the size of their cards.
#[derive(Default, Serialize, Deserialize)]
pub struct Load {
    pub count: i64,
    pub bytes: i64,
}

/// An approved call that later calls continue.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub action: ActionId,
    pub decision: Decision,
}

/// How much of the case a line carries.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    Brief,
}

pub fn find(view: &View<'_>, id: ActionId) -> Result<Option<Action>, StoreError> {
    view.get(&ACTIONS, id.as_str())
}

/// Every action that has not reached a final state, oldest first.
pub fn live(view: &View<'_>) -> Result<Vec<Action>, StoreError> {
    Ok(view.scan(&ACTIONS, "")?.into_iter().map(|(_, action)| action).collect())
}

/// What became of an action that a request was waiting on.
pub fn ending(view: &View<'_>, id: ActionId) -> Result<Option<(State, Notice)>, StoreError> {
    view.recall(&ENDINGS, id.as_str())
}

pub fn secrets(view: &View<'_>, id: ActionId) -> Result<Option<Sealed>, StoreError> {
    view.get(&SECRETS, id.as_str())
}

pub fn with_fingerprint(view: &View<'_>, fingerprint: &str) -> Result<Vec<Action>, StoreError> {
    find_all(view, view.scan(&FINDABLE, fingerprint)?)
}

pub fn expired(view: &View<'_>, limit: usize) -> Result<Vec<Action>, StoreError> {
    find_all(view, view.range(&EXPIRIES, "", &sortable(view.now()), limit)?)
}

pub fn held(view: &View<'_>, agent: &str) -> Result<Load, StoreError> {
    Ok(view.get(&HELD, agent)?.unwrap_or_default())
}

pub fn earlier(view: &View<'_>, case: &Case) -> Result<Vec<Earlier>, StoreError> {
    Ok(view.recall(&LINKS, &link(case))?.unwrap_or_default())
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
    walk(tx, action, path, detail, note)?;
    if action.state.is_final() { erase(tx, action) } else { save(tx, action) }
}

/// Advances to `EXECUTING`, and keeps the row for [`reread`] when the answer comes.
pub fn execute(tx: &mut Tx<'_>, mut action: Action, note: &Note) -> Result<Written<Action>, StoreError> {
    let path: &[State] =
        if action.state == State::Authorized { &[State::Executing] } else { &[State::Authorized, State::Executing] };
    walk(tx, &mut action, path, Detail::Full, note)?;
    let id = action.id;
    tx.write(&ACTIONS, id.as_str(), action)
}

pub fn reread(view: &View<'_>, id: ActionId, written: Written<Action>) -> Result<Option<Action>, StoreError> {
    view.reread(&ACTIONS, id.as_str(), written)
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
    let via = [judged, path.split_last().map_or(&[], |(_, via)| via)].concat();
    let names = (action.case.agent.as_str(), action.case.operation.as_ref());
    let record = match detail {
        Detail::Full => Record::full(action.id, &via, action.state, &action.case, note),
        Detail::Brief => Record::brief(action.id, &via, action.state, names, note),
    };
    tx.log(&record.with_fingerprint(&action.fingerprint))?;

    renew(tx, action, note)?;
    count_holds(tx, action, from)?;
    if action.state.is_pending() || action.state == State::Unknown {
        make_findable(tx, action)?;
    }
    if action.state != from && (action.findable || action.state == State::Blocked) {
        relink(tx, action)?;
    }
    Ok(())
}

/// Moves `action` to a final state, and leaves word for the requests that wait on it.
pub fn end(tx: &mut Tx<'_>, action: &mut Action, state: State, note: &Note, notice: &Notice) -> Result<(), StoreError> {
    let rejudged = state == State::Blocked && note.operator.is_none();
    advance(tx, action, &[state], if rejudged { Detail::Full } else { Detail::Brief }, note)?;
    if action.findable {
        tx.keep(&ENDINGS, action.id.as_str(), (state, notice.clone()), ATTEMPT_LIFETIME)
    } else {
        Ok(())
    }
}

pub fn expire(tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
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

pub fn attempt_key(fingerprint: &str, invocation: &str) -> String {
    [fingerprint, "/", invocation].concat()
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

fn count_holds(tx: &mut Tx<'_>, action: &Action, from: State) -> Result<(), StoreError> {
    let change = i64::from(action.state == State::HeldForReview) - i64::from(from == State::HeldForReview);
    if change == 0 {
        return Ok(());
    }
    let Load { count, bytes } = held(&tx.view(), &action.case.agent)?;
    tx.put(&HELD, &action.case.agent, &Load { count: count + change, bytes: bytes + change * action.card_bytes })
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
    tx.remove(&SECRETS, action.id.as_str())?;
    tx.remove(&ACTIONS, action.id.as_str())
}

fn link(case: &Case) -> String {
    let parts = [case.agent.as_str(), &case.account, &case.region, &case.operation].into_iter().chain(case.subjects());
    hex::encode(parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize())
}

fn findable_key(action: &Action) -> String {
    format!("{}/{}", action.fingerprint, action.id)
}

fn find_all(view: &View<'_>, ids: Vec<(String, ActionId)>) -> Result<Vec<Action>, StoreError> {
    ids.into_iter().filter_map(|(_, id)| find(view, id).transpose()).collect()
}
