//! What people, and time, do to a held action.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ledger::{self, Detail, RepeatNotice};
use super::{Action, ActionId, Approval, Code, Event, Note, Settings, State, backing_up, plan};
use crate::clock::later;
use crate::store::{StoreError, Tx, View};
use crate::text::reads_as;

/// An operator's yes to one card.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consent {
    pub digest: String,
    /// The name that a `@confirm` rule has the approver type.
    pub confirm: Option<String>,
    /// The reason for breaking the glass.
    pub emergency: Option<String>,
    /// AWS is to back up what the card offers, before that is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backup: bool,
}

/// Why an operator's word had no effect.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Declined {
    #[error("action {0} is not open")]
    NotOpen(ActionId),
    #[error("action {0} is {1}, and that cannot be done to it")]
    WrongState(ActionId, State),
    #[error("that is not the digest of this action's card, which may have changed: look at it again")]
    WrongDigest,
    #[error("this call is blocked, and no approval overrides that: {0}")]
    Forbidden(String),
    #[error(
        "a forbid depends on a fact that could not be read; the card is renewed when the agent's call can read it, and \
         can be approved without it {PATIENCE_FOR_FACTS:#} after it was held"
    )]
    AwaitsFacts,
    #[error("a forbid could not be checked for this call, and breaking the glass does not override that")]
    Unchecked,
    #[error("a rule asks the approver to confirm by typing: {0}")]
    Unconfirmed(String),
    #[error("this needs another operator: {0} has already approved it")]
    SameOperator(String),
    #[error(
        "its card offers no backup, so nothing was approved: AWS backs up only tables, volumes, databases and clusters, \
         and not every kind or in every state"
    )]
    NoBackup,
    #[error("{0}")]
    Invalid(String),
}

/// How the reason starts where a person rejected a hold, or took back an approval.
pub const REJECTED: &str = "a person rejected it";

/// A lookup that still fails after this long may never work, and a person can decide without it.
pub(super) const PATIENCE_FOR_FACTS: SignedDuration = SignedDuration::from_mins(5);

/// How much of stored actions a transaction reads that has many to end, so that calls do not wait behind it.
pub(super) const BATCH_BYTES: usize = 1 << 20;

/// The inner error is a refusal, and leaves the store open.
pub type Reviewed = Result<Result<Action, Declined>, StoreError>;

/// `forbidden` is the reason, where the rules in force deny the call.
pub fn approve(
    tx: &mut Tx<'_>,
    settings: &Settings,
    id: ActionId,
    operator: &str,
    consent: &Consent,
    forbidden: Option<String>,
) -> Reviewed {
    // An approved action is stuck too while a fact that its card showed cannot be read again.
    let states: &[State] =
        if consent.emergency.is_some() { &[State::HeldForReview, State::Authorized] } else { &[State::HeldForReview] };
    let mut action = match open(tx, id, states)? {
        Ok(action) => action,
        declined => return Ok(declined),
    };
    if let Some(reason) = forbidden {
        let notice = action.notice(Code::Denied, &reason);
        ledger::end(tx, &mut action, State::Blocked, &Note::because(&reason).by(operator), &notice)?;
        return Ok(Err(Declined::Forbidden(reason)));
    }
    if let Err(declined) = check(&action, operator, consent, tx.now()) {
        return Ok(Err(declined));
    }
    if let Some(reason) = &consent.emergency {
        tx.log(&Event::new("break-glass", json!({ "about": id, "reason": reason })).by(operator))?;
    }
    action.approvals.push(Approval::new(operator.into(), tx.now(), consent.emergency.as_deref()));
    let mut note = Note { digest: Some(action.digest.clone()), ..Note::default() }.by(operator);
    let authorizes = action.state == State::HeldForReview && action.is_approved();
    if authorizes {
        note.expires = Some(later(tx.now(), settings.hold_expiry));
    } else {
        note.reason = Some("one of the approvals that it needs".into());
    }
    if consent.backup {
        backing_up::ask(tx, settings, &mut action, operator)?;
    }
    if action.awaits_backups() {
        note.reason = Some(Vec::from_iter(note.reason.into_iter().chain(["a backup comes first".into()])).join("; "));
        if authorizes || action.state == State::Authorized {
            note.expires = Some(backing_up::begin(tx, settings, &mut action)?);
        }
    }
    ledger::advance(tx, &mut action, if authorizes { &[State::Authorized] } else { &[] }, Detail::Brief, &note)?;
    Ok(Ok(action))
}

/// Rejects a hold, or takes back an approval that has not been used.
pub fn reject(tx: &mut Tx<'_>, id: ActionId, operator: &str, why: Option<&str>) -> Reviewed {
    let mut action = match open(tx, id, &[State::HeldForReview, State::Authorized])? {
        Ok(action) => action,
        declined => return Ok(declined),
    };
    let reason = why.map_or(REJECTED.into(), |why| format!("{REJECTED}: {why}"));
    let notice = action.notice(Code::Denied, &reason);
    let state = if action.state == State::Authorized { State::Blocked } else { State::Rejected };
    ledger::end(tx, &mut action, state, &Note::because(reason).by(operator), &notice)?;
    if !action.case.is_by_operator() {
        RepeatNotice { notice, until_collected: false }.keep(tx, &action.fingerprint)?;
    }
    Ok(Ok(action))
}

/// Ends what the approval of an action that has succeeded still covers. Says whether there was any such thing.
pub fn withdraw(tx: &mut Tx<'_>, id: ActionId, operator: &str) -> Result<bool, StoreError> {
    let openings = tx.view().recall_all(&ledger::OPENINGS, "")?;
    match openings.iter().find(|it| it.action == id && !it.key.is_empty()) {
        Some(opening) => tx.forget(&ledger::OPENINGS, &opening.key)?,
        None if plan::withdraw(tx, id)? => {}
        None => return Ok(false),
    }
    tx.log(&Event::new("approval-withdrawn", json!({ "about": id })).by(operator)).map(|_| true)
}

/// Expires up to `limit` holds and approvals whose time is up.
pub fn expire(tx: &mut Tx<'_>, limit: usize) -> Result<(), StoreError> {
    let mut bytes = 0;
    for key in ledger::due(&tx.view(), limit)? {
        let now = tx.now();
        let Some(mut action) = ledger::take_due(tx, &key)?.filter(|action| action.has_expired(now)) else { continue };
        bytes += action.stored_bytes();
        ledger::expire(tx, &mut action)?;
        if bytes > BATCH_BYTES {
            break;
        }
    }
    Ok(())
}

pub fn any_expired(view: &View<'_>) -> Result<bool, StoreError> {
    Ok(!ledger::due(view, 1)?.is_empty())
}

/// The action, if it is in one of `states` and has time left.
pub fn open(tx: &mut Tx<'_>, id: ActionId, states: &[State]) -> Reviewed {
    let Some(mut action) = ledger::find(&tx.view(), id)? else { return Ok(Err(Declined::NotOpen(id))) };
    if action.has_expired(tx.now()) {
        ledger::expire(tx, &mut action)?;
    }
    Ok(if states.contains(&action.state) { Ok(action) } else { Err(Declined::WrongState(id, action.state)) })
}

fn check(action: &Action, operator: &str, consent: &Consent, now: Timestamp) -> Result<(), Declined> {
    let decision = &action.case.decision;
    let emergency = consent.emergency.is_some();
    if consent.digest != action.digest {
        return Err(Declined::WrongDigest);
    }
    if consent.backup && backing_up::offers(&action.case).is_empty() {
        return Err(Declined::NoBackup);
    }
    if decision.awaits_facts && now < later(action.id.made(), PATIENCE_FOR_FACTS) {
        return Err(Declined::AwaitsFacts);
    }
    if emergency && !decision.unchecked.is_empty() {
        return Err(Declined::Unchecked);
    }
    if consent.emergency.as_ref().is_some_and(|reason| reason.trim().is_empty()) {
        return Err(Declined::Invalid("breaking the glass needs a reason".into()));
    }
    let is_typed = |name: &str| consent.confirm.as_ref().is_some_and(|typed| reads_as(typed, name));
    if let Some(name) = decision.confirm.as_ref().filter(|name| !is_typed(name)) {
        return Err(Declined::Unconfirmed(name.clone()));
    }
    if action.approvals.iter().any(|approval| approval.operator == operator && approval.emergency == emergency) {
        return Err(Declined::SameOperator(operator.into()));
    }
    Ok(())
}
