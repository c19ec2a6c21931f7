//! What became of a released call.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::case::Flight;
pub use super::ledger::REPEAT_NOTICE_LIFETIME;
use super::ledger::{self, ATTEMPTS, Detail, OPENINGS, Opening, REPEAT_NOTICES, RepeatNotice, UNDOABLE};
use super::review::{self, Reviewed};
use super::{
    Action, ActionId, Code, Line, Note, Notice, Settings, State, backing_up, budget, changes, grant, ownership, plan,
    repeats, stop,
};
use crate::clock::later;
use crate::facts::Fact;
use crate::store::{StoreError, Tx};

#[derive(Clone, Debug, PartialEq)]
pub enum Settlement {
    Succeeded {
        status: u16,
        remark: Option<String>,
        opens: Option<Opens>,
    },
    /// AWS refused it, perhaps after part of its effect.
    Failed {
        status: u16,
        reason: String,
    },
    /// AWS refused it, and it had no effect.
    Refused {
        status: u16,
        reason: String,
        redirect: Option<Redirect>,
    },
    /// It was provably not sent, or it was throttled, or it was a read.
    NoEffect(String),
    Unknown(String),
}

/// How later calls may continue one that a person allowed.
#[derive(Clone, Debug, PartialEq)]
pub struct Opens {
    pub key: String,
    /// Set where they are repeats of it, and not its later parts.
    pub repeats_for: Option<SignedDuration>,
}

/// The region in which AWS says to repeat a call, and the fingerprint that it has there.
#[derive(Clone, Debug, PartialEq)]
pub struct Redirect {
    pub region: String,
    pub fingerprint: String,
}

/// How long a call that a rule permitted stays open for its SDK's retry.
const RETRY_WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// Past this much of the store, it is not kept open: AWS's throttling must not use up an agent's room for holds.
const RETRY_BYTES: i64 = 4 << 20;
const OPENING_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

pub fn settle(tx: &mut Tx<'_>, settings: &Settings, mut action: Action, outcome: Settlement) -> Result<(), StoreError> {
    // It is UNKNOWN if this node was taken for dead while the call was out.
    if !matches!(action.state, State::Executing | State::Unknown) {
        return Ok(());
    }
    match outcome {
        Settlement::Unknown(_) if action.state == State::Unknown => Ok(()),
        Settlement::NoEffect(reason) if action.state == State::Unknown => {
            plan::refund(tx, &action)?;
            fail(tx, &mut action, &Note::because(reason))
        }
        Settlement::Succeeded { status, remark, opens } => {
            opens.map_or(Ok(()), |opens| open(tx, &action, opens))?;
            let matters = action.case.classes.is_change() && !action.harmless_to_repeat;
            if matters && action.flight.as_ref().is_some_and(|flight| flight.abandoned) {
                let notice = action.notice(Code::AlreadyDone, "it succeeded after its client had hung up");
                RepeatNotice { notice, until_collected: true }.keep(tx, &action.fingerprint)?;
            }
            let note = Note { status: Some(status), reason: remark, once_only: matters, ..Note::default() };
            succeed(tx, &mut action, &note, "an earlier attempt succeeded")?;
            settle_attempts(tx, &action)
        }
        Settlement::Failed { status, reason } => {
            if let Some(grant) = action.flight.as_ref().and_then(|flight| flight.grant) {
                grant::refund_cost(tx, &action.case, grant)?;
            }
            if action.harmless_to_repeat {
                plan::refund(tx, &action)?;
            }
            fail(tx, &mut action, &Note { status: Some(status), ..Note::because(reason) })
        }
        Settlement::Refused { status, reason, redirect } => {
            refund(tx, &action)?;
            fail(tx, &mut action, &Note { status: Some(status), ..Note::because(reason) })?;
            pass_on_approval(tx, settings, action, redirect)
        }
        Settlement::NoEffect(reason) => give_back(tx, settings, action, reason),
        Settlement::Unknown(reason) => {
            plan::leave_for_retry(tx, &mut action)?;
            ledger::advance(tx, &mut action, &[State::Unknown], Detail::Brief, &Note::because(reason))
        }
    }
}

/// Notes that the client has hung up, so that any repeat waits for this attempt, and then learns its result.
pub fn abandon(tx: &mut Tx<'_>, id: ActionId) -> Result<(), StoreError> {
    let Ok(mut action) = review::open(tx, id, &[State::Executing])? else { return Ok(()) };
    action.flight.iter_mut().for_each(|flight| flight.abandoned = true);
    ledger::make_findable(tx, &mut action)?;
    ledger::save(tx, &action)
}

/// Settles an UNKNOWN, on a probe's evidence or on a person's word.
pub fn reconcile(tx: &mut Tx<'_>, id: ActionId, succeeded: bool, note: &Note) -> Reviewed {
    let mut action = match review::open(tx, id, &[State::Unknown])? {
        Ok(action) => action,
        declined => return Ok(declined),
    };
    if succeeded {
        let how = note.evidence.as_deref().unwrap_or("a person has confirmed that");
        let notice = succeed(tx, &mut action, note, &format!("its answer was lost, but it succeeded ({how})"))?;
        RepeatNotice { notice, until_collected: false }.keep(tx, &action.fingerprint)?;
        // A probe saw a state, which a later change may undo. A message that was sent stays sent.
        if action.harmless_to_repeat || note.evidence.is_some() {
            let mut undoable =
                ledger::unless_bad(tx.view().recall(&UNDOABLE, &action.case.account))?.unwrap_or_default();
            undoable.retain(|(fingerprint, _)| !matches!(tx.view().recall(&REPEAT_NOTICES, fingerprint), Ok(None)));
            undoable.push((action.fingerprint.clone(), action.case.subjects().map(str::to_owned).collect()));
            tx.keep(&UNDOABLE, &action.case.account, undoable, REPEAT_NOTICE_LIFETIME)?;
        }
    } else {
        plan::refund(tx, &action)?;
        fail(tx, &mut action, note)?;
    }
    Ok(Ok(action))
}

/// Takes over from a node that died: a change that it left `EXECUTING` is UNKNOWN.
///
/// `last_lines` are its last moments' lines. A success among them may never have reached its agent.
pub fn recover(
    tx: &mut Tx<'_>,
    last_lines: &[Line],
    reason: &str,
    is_lost: impl Fn(ActionId, &Flight) -> bool,
) -> Result<(), StoreError> {
    for line in last_lines {
        let (Some(action), Some(fingerprint), true) = (line.action, &line.fingerprint, line.note.once_only) else {
            continue;
        };
        let reason = "it succeeded just before the gateway went down, so its answer may have been lost".into();
        let kept = RepeatNotice { notice: Notice { code: Code::AlreadyDone, action, reason }, until_collected: true };
        tx.keep(&REPEAT_NOTICES, fingerprint, kept, later(line.time, REPEAT_NOTICE_LIFETIME).duration_since(tx.now()))?;
    }
    let was_out = |action: &Action| {
        action.state == State::Executing && action.flight.as_ref().is_some_and(|flight| is_lost(action.id, flight))
    };
    for id in ledger::select(&tx.view(), was_out)? {
        let Some(mut action) = ledger::find(&tx.view(), id)? else { continue };
        let note = Note::because(reason);
        match action.case.classes.is_change() {
            true => {
                plan::leave_for_retry(tx, &mut action)?;
                ledger::advance(tx, &mut action, &[State::Unknown], Detail::Brief, &note)?;
            }
            false => fail(tx, &mut action, &note)?,
        }
    }
    Ok(())
}

/// Whether or not they had an effect, the call's is there now, and nobody needs to look into them.
fn settle_attempts(tx: &mut Tx<'_>, retry: &Action) -> Result<(), StoreError> {
    for id in &retry.unknown_attempts {
        let found = ledger::unless_bad(ledger::find(&tx.view(), *id))?;
        if let Some(mut attempt) = found.filter(|attempt| attempt.state == State::Unknown) {
            let note = Note { evidence: Some(format!("its retry, action {}, succeeded", retry.id)), ..Note::default() };
            succeed(tx, &mut attempt, &note, "a later attempt succeeded")?;
        }
    }
    Ok(())
}

fn succeed(tx: &mut Tx<'_>, action: &mut Action, note: &Note, told: &str) -> Result<Notice, StoreError> {
    budget::remember(tx, &action.case.decision.remember_succeeded)?;
    ownership::end(tx, &action.case)?;
    changes::confirm(tx, action)?;
    plan::note_done(tx, action)?;
    let notice = action.notice(Code::AlreadyDone, told);
    ledger::end(tx, action, State::Succeeded, note, &notice)?;
    Ok(notice)
}

fn fail(tx: &mut Tx<'_>, action: &mut Action, note: &Note) -> Result<(), StoreError> {
    // A retry that is waiting gets this failure. After one that the client has seen, a retry is a new attempt.
    let awaited = action.state == State::Executing && action.flight.as_ref().is_some_and(|flight| flight.abandoned);
    changes::cancel(tx, action)?;
    if !awaited {
        forget_attempt(tx, action)?;
    }
    let why = note.reason.as_ref().or(note.evidence.as_ref()).map_or("a person has confirmed that", String::as_str);
    let notice = action.notice(Code::Denied, format!("an earlier attempt failed ({why})"));
    ledger::end(tx, action, State::Failed, note, &notice)
}

fn give_back(tx: &mut Tx<'_>, settings: &Settings, mut action: Action, reason: String) -> Result<(), StoreError> {
    forget_attempt(tx, &action)?;
    refund(tx, &action)?;
    changes::cancel(tx, &action)?;
    action.flight = None;
    let expires = approval_expiry(settings, &action).unwrap_or(later(tx.now(), RETRY_WINDOW));
    let note = Note { expires: Some(expires), ..Note::because(reason) };
    ledger::advance(tx, &mut action, &[State::Authorized], Detail::Brief, &note)?;
    if let Some(reason) = stop::reason(&tx.view(), &action.case)? {
        stop::void(tx, &mut action, reason, None)
    } else if !action.is_approved()
        && ledger::usage(&tx.view(), &action.case.agent).is_ok_and(|it| it.bytes > RETRY_BYTES)
    {
        ledger::expire(tx, &mut action)
    } else {
        Ok(())
    }
}

/// One approval is one effect. The refused action stays `FAILED`, and a new one waits for the repeat.
fn pass_on_approval(
    tx: &mut Tx<'_>,
    settings: &Settings,
    refused: Action,
    redirect: Option<Redirect>,
) -> Result<(), StoreError> {
    let expires = approval_expiry(settings, &refused).filter(|expires| *expires > tx.now());
    if expires.is_none() || stop::reason(&tx.view(), &refused.case)?.is_some() {
        return Ok(());
    }
    let Action { id, mut fingerprint, mut case, digest, key, approvals, approved_as, backups, .. } = refused;
    if let Some(redirect) = redirect {
        (Arc::make_mut(&mut case).region, fingerprint) = (redirect.region, redirect.fingerprint);
    }
    let approved_as = approved_as.or(Some(id));
    let reason = format!("AWS refused action {id} with no effect, so its approval is still unused");
    let note = Note { expires, digest: Some(digest.clone()), continues: approved_as, ..Note::because(reason) };
    let (new, harmless_to_repeat) =
        (Action::new(settings.ids.next(tx.now()), fingerprint, case), refused.harmless_to_repeat);
    let mut action = Action { digest, key, approvals, approved_as, harmless_to_repeat, ..new };
    ledger::backups::set(tx, &mut action, backups)?;
    ledger::advance(tx, &mut action, &[State::Authorized], Detail::Full, &note)
}

/// An approval keeps the time it had, which began anew when its backup ended. Attempts do not stretch it.
fn approval_expiry(settings: &Settings, action: &Action) -> Option<Timestamp> {
    let approved = action.approvals.last().filter(|_| action.is_approved())?.time;
    Some(later(action.backups.iter().map(|it| it.since).fold(approved, Ord::max), settings.hold_expiry))
}

/// Gives back what the release took from budgets, a grant, a plan and an approval's backups.
fn refund(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    budget::refund(tx, action)?;
    backing_up::refund(tx, action)?;
    plan::refund(tx, action)?;
    let grant = action.flight.as_ref().and_then(|flight| flight.grant);
    grant.map_or(Ok(()), |grant| grant::refund(tx, &action.case, grant))
}

fn open(tx: &mut Tx<'_>, action: &Action, Opens { key, repeats_for }: Opens) -> Result<(), StoreError> {
    // Breaking the glass is for one call. A budget is counted only once the call is submitted.
    if repeats_for.is_some() && (action.is_emergency() || repeats::stands(&action.case).is_none()) {
        return Ok(());
    }
    let mut facts = repeats_for.map(|_| action.case.facts.clone().unwrap_or_default());
    // The first change set of a stack makes the stack.
    let absent = facts.iter_mut().flat_map(|facts| &mut facts.targets).filter(|target| target.fact == Fact::Absent);
    absent.for_each(|target| target.fact = Fact::NotRead);
    let (decision, account) = ((*action.case.decision).clone(), action.case.account.clone());
    let opening =
        Opening { action: action.approved_as.unwrap_or(action.id), account, decision, key: key.clone(), facts };
    tx.keep(&OPENINGS, &key, opening, repeats_for.unwrap_or(OPENING_LIFETIME))
}

fn forget_attempt(tx: &mut Tx<'_>, action: &Action) -> Result<(), StoreError> {
    let Some(invocation) = action.flight.as_ref().and_then(|flight| flight.invocation.as_ref()) else { return Ok(()) };
    let key = ledger::attempt_key(&action.fingerprint, invocation);
    // The same invocation of a harmless call may have been sent again since, as another action.
    if ledger::unless_bad(tx.view().recall(&ATTEMPTS, &key))? == Some(action.id) {
        tx.forget(&ATTEMPTS, &key)
    } else {
        Ok(())
    }
}
