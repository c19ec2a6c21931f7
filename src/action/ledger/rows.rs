//! The tables, and reading them.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::action::{Action, ActionId, Case, Earlier, Notice, State};
use crate::facts::Facts;
use crate::rules::Decision;
use crate::store::{Expected, Lapsing, StoreError, Table, Tx, View, Written, sortable};
use crate::vault::Sealed;

pub const ACTIONS: Table<Action> = Table::new("actions");
/// By action: its parameters with their secrets, where it has any.
pub const SECRETS: Table<Sealed> = Table::new("secrets");
/// By `fingerprint/action`: the live actions that a repeat must take into account. Only the keys are read.
pub(super) const FINDABLE: Table<ActionId> = Table::new("findable");
/// By `time/action`. Only the keys are read.
pub(super) const EXPIRIES: Table<ActionId> = Table::new("expiries");
/// By agent, operation and targets.
pub(super) const LINKS: Lapsing<Vec<Earlier>> = Lapsing::new("links");
/// By action: what the requests that were waiting on it are told.
pub(super) const ENDINGS: Lapsing<(State, Notice)> = Lapsing::new("endings");
/// By fingerprint.
pub const REPEAT_NOTICES: Lapsing<RepeatNotice> = Lapsing::new("echoes");
/// By account: the fingerprints and subjects of the repeat notices that a later change to those subjects ends.
pub const UNDOABLE: Lapsing<Vec<(String, Vec<String>)>> = Lapsing::new("undoable");
/// By `fingerprint/invocation`: the action that an SDK's retry would repeat.
pub const ATTEMPTS: Lapsing<ActionId> = Lapsing::scattered("attempts");
/// By `agent/key`, where later calls claim the key, such as a multipart upload's id.
pub const OPENINGS: Lapsing<Opening> = Lapsing::new("openings");

/// How long a rejection sticks, and how long a repeat is told of a success that its agent did not see.
pub const REPEAT_NOTICE_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// Longer than any SDK keeps retrying one call.
pub const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_hours(2);

/// What a repeat of an ended call is told.
#[derive(Serialize, Deserialize)]
pub struct RepeatNotice {
    pub notice: Notice,
    /// It ends when the SDK's own retry collects the answer.
    pub until_collected: bool,
}

/// An approved call that later calls continue, such as the start of a multipart upload or a role's first session.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub action: ActionId,
    #[serde(default)]
    pub account: String,
    pub decision: Decision,
    /// Its key in `OPENINGS`.
    #[serde(default)]
    pub key: String,
    /// Where the later calls are repeats of it: what its card showed, which must still be so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub facts: Option<Facts>,
}

impl RepeatNotice {
    pub fn keep(self, tx: &mut Tx<'_>, fingerprint: &str) -> Result<(), StoreError> {
        tx.keep(&REPEAT_NOTICES, fingerprint, self, REPEAT_NOTICE_LIFETIME)
    }
}

pub fn find(view: &View<'_>, id: ActionId) -> Result<Option<Action>, StoreError> {
    view.get(&ACTIONS, id.as_str())
}

pub fn reread(view: &View<'_>, id: ActionId, written: Written<Action>) -> Result<Option<Action>, StoreError> {
    view.reread(&ACTIONS, id.as_str(), written)
}

/// Every action that has not reached a final state, oldest first, a few in memory at a time.
pub fn live<'a>(view: &View<'a>) -> impl Iterator<Item = Result<Action, StoreError>> + use<'a> {
    view.iter(&ACTIONS, "").map(|row| row.map(|(_, action)| action))
}

/// The ids of the live actions that `wanted` picks.
pub fn select(view: &View<'_>, wanted: impl Fn(&Action) -> bool) -> Result<Vec<ActionId>, StoreError> {
    live(view).filter_map(|action| action.map(|action| wanted(&action).then_some(action.id)).transpose()).collect()
}

/// What became of an action that a request was waiting on.
pub fn ending(view: &View<'_>, id: ActionId) -> Result<Option<(State, Notice)>, StoreError> {
    view.recall(&ENDINGS, id.as_str())
}

pub fn secrets(view: &View<'_>, id: ActionId) -> Result<Option<Sealed>, StoreError> {
    view.get(&SECRETS, id.as_str())
}

pub fn with_fingerprint(view: &View<'_>, fingerprint: &str) -> Result<Vec<Action>, StoreError> {
    let keys = view.keys(&FINDABLE, fingerprint, &past_findable(fingerprint), usize::MAX)?;
    keys.iter().filter_map(|key| find(view, id_in(key)?).transpose()).collect()
}

/// Sorts just after every `fingerprint/action`.
fn past_findable(fingerprint: &str) -> String {
    [fingerprint, "0"].concat()
}

/// What is read for each call that is submitted.
pub fn expect_call(expected: &mut Expected, fingerprint: &str, invocation: Option<&str>) {
    expected.none(&FINDABLE, fingerprint, &past_findable(fingerprint));
    expected.row(&REPEAT_NOTICES, fingerprint);
    invocation.into_iter().for_each(|invocation| expected.row(&ATTEMPTS, &attempt_key(fingerprint, invocation)));
}

/// The keys in `EXPIRIES` whose time is up.
pub fn due(view: &View<'_>, limit: usize) -> Result<Vec<String>, StoreError> {
    view.keys(&EXPIRIES, "", &sortable(view.now()), limit)
}

/// Forgets one of [`due`], and returns its action unless the row of that is gone or cannot be read.
pub fn take_due(tx: &mut Tx<'_>, key: &str) -> Result<Option<Action>, StoreError> {
    tx.remove(&EXPIRIES, key)?;
    id_in(key).map_or(Ok(None), |id| unless_bad(find(&tx.view(), id)))
}

pub fn earlier(view: &View<'_>, case: &Case) -> Result<Vec<Earlier>, StoreError> {
    Ok(unless_bad(view.recall(&LINKS, &link(case)))?.unwrap_or_default())
}

/// Spares a shared store a round trip for each of these actions, which are about to move.
pub fn fetch_all(tx: &Tx<'_>, ids: &[ActionId]) -> Result<Vec<Action>, StoreError> {
    tx.prefetch(&ACTIONS, ids.iter().map(ActionId::as_str))?;
    let actions = ids.iter().filter_map(|id| unless_bad(find(&tx.view(), *id)).transpose());
    let actions: Vec<Action> = actions.collect::<Result<_, _>>()?;
    tx.prefetch(&LINKS, actions.iter().map(|action| link(&action.case))).map(|()| actions)
}

/// For a row whose absence lets nothing more through.
pub fn unless_bad<T>(row: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
    if matches!(row, Err(StoreError::BadRow { .. })) { Ok(None) } else { row }
}

pub fn attempt_key(fingerprint: &str, invocation: &str) -> String {
    [fingerprint, "/", invocation].concat()
}

pub(super) fn link(case: &Case) -> String {
    let parts = [case.agent.as_str(), &case.account, &case.region, &case.operation].into_iter().chain(case.subjects());
    hex::encode(parts.fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize())
}

fn id_in(key: &str) -> Option<ActionId> {
    key.rsplit_once('/')?.1.parse().ok()
}
