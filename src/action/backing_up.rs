//! An approval that comes with backups: nothing deletes their resources until they are complete.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::aws_backup::{AwsBackup, BackupProgress, BackupRef};
use super::ledger::backups::{self, ASKED, MISSED, TAKEN, UNDER_WAY};
use super::ledger::{self, Detail};
use super::{Action, ActionId, Case, Code, Note, Notice, Settings, State};
use crate::catalog::{self, Class};
use crate::clock::later;
use crate::facts::{BackupOffer, Reversal, Target};
use crate::recipes::{self, Fate};
use crate::rules::Verdict;
use crate::store::{StoreError, Tx, View};

/// What backups make of a call that may delete their resources.
pub(super) enum Gate {
    Open,
    Wait(Notice),
    /// One has failed, or waits for another approval. Only a person can release the call.
    Closed,
}

/// A backup that takes longer has failed.
pub const LONGEST: SignedDuration = SignedDuration::from_hours(24);
/// How the reason starts, in the notice of a call that waits.
pub const AWAITED: &str = "AWS is taking a backup";

pub(super) fn offers(case: &Case) -> &[BackupOffer] {
    case.facts.as_ref().map_or(&[], |facts| &facts.backups)
}

/// Asks for all that its card offers, unless somebody has already.
pub(super) fn ask(tx: &mut Tx<'_>, settings: &Settings, action: &mut Action, operator: &str) -> Result<(), StoreError> {
    let (id, now) = (action.id, tx.now());
    let each = offers(&action.case).iter().map(|offer| {
        let pending = action.backups.iter().find(|it| it.is_pending() && it.offer == *offer);
        let secret = settings.digests.hash(&[settings.ids.next(now).as_str().as_bytes()]);
        pending.cloned().unwrap_or_else(|| AwsBackup {
            offer: offer.clone(),
            name: format!("countersign-{id}-{}", hex::encode(secret.split_at(6).0)),
            by: operator.into(),
            since: now,
            sent: None,
            id: None,
            progress: BackupProgress::Pending("not begun".into()),
        })
    });
    let asked = each.collect();
    backups::set(tx, action, asked)
}

/// For an action that is approved. Gives the time by which its backups have ended and it has been used.
pub(super) fn begin(tx: &mut Tx<'_>, settings: &Settings, action: &mut Action) -> Result<Timestamp, StoreError> {
    action.backups.iter_mut().filter(|it| it.is_pending()).for_each(|backup| backup.since = tx.now());
    tx.put(&UNDER_WAY, action.id.as_str(), &action.id)?;
    Ok(later(later(tx.now(), LONGEST), settings.hold_expiry))
}

pub fn under_way(view: &View<'_>) -> Result<Vec<ActionId>, StoreError> {
    Ok(view.scan(&UNDER_WAY, "")?.into_iter().map(|(_, id)| id).collect())
}

/// Takes an action's backups on, or keeps them, unless it no longer waits for any or another replica has them.
pub fn claim(tx: &mut Tx<'_>, id: ActionId) -> Result<Option<Vec<usize>>, StoreError> {
    match waiting(&tx.view(), id)? {
        Some(_) => ledger::plans::lease(tx, id),
        None => tx.remove(&UNDER_WAY, id.as_str()).map(|()| None),
    }
}

/// With its action. `None` once it has ended, or is no longer wanted.
pub fn pending(view: &View<'_>, of: &BackupRef) -> Result<Option<(Action, AwsBackup)>, StoreError> {
    let Some(action) = waiting(view, of.action)? else { return Ok(None) };
    let backup = action.backups.iter().find(|it| it.name == of.name && it.is_pending()).cloned();
    Ok(backup.map(|backup| (action, backup)))
}

fn waiting(view: &View<'_>, id: ActionId) -> Result<Option<Action>, StoreError> {
    Ok(ledger::find(view, id)?.filter(|it| it.state == State::Authorized && it.awaits_backups()))
}

/// Why the approval does not release the call that takes its backup, which has this case.
pub(super) fn obstacle(view: &View<'_>, of: &BackupRef, case: &Case) -> Result<Option<String>, StoreError> {
    let Some((action, backup)) = pending(view, of)? else { return Ok(Some("it is no longer wanted".into())) };
    let (own, approved) = (&case.decision, &action.case.decision);
    let asks_more = own.approvers > approved.approvers
        || own.confirm.is_some() && approved.confirm.is_none()
        || own.unchecked.iter().any(|rule| !approved.unchecked.contains(rule));
    if backup.sent.is_some() {
        return Ok(Some("it has been sent already".into()));
    }
    let is_beyond = own.verdict == Verdict::Hold && asks_more;
    Ok(is_beyond.then(|| format!("it asks more of its approvers than the delete did. {}", own.reason)))
}

/// `sent` is the action that takes it.
pub(super) fn charge(tx: &mut Tx<'_>, of: &BackupRef, sent: ActionId) -> Result<(), StoreError> {
    note_sent(tx, of.action, |backup| backup.name == of.name, Some(sent))
}

/// For a call that had no effect.
pub(super) fn refund(tx: &mut Tx<'_>, sent: &Action) -> Result<(), StoreError> {
    let approved = sent.flight.as_ref().and_then(|flight| flight.backup_for);
    approved.map_or(Ok(()), |approved| note_sent(tx, approved, |backup| backup.sent == Some(sent.id), None))
}

fn note_sent(
    tx: &mut Tx<'_>,
    approved: ActionId,
    is_it: impl Fn(&AwsBackup) -> bool,
    sent: Option<ActionId>,
) -> Result<(), StoreError> {
    let Some(mut action) = ledger::unless_bad(ledger::find(&tx.view(), approved))? else { return Ok(()) };
    action.backups.iter_mut().filter(|it| is_it(it)).for_each(|backup| backup.sent = sent);
    ledger::save(tx, &action)
}

/// The last backup to end starts the approval's time anew. One that failed makes its call a hold again.
pub fn note_progress(
    tx: &mut Tx<'_>,
    settings: &Settings,
    of: &BackupRef,
    id: Option<String>,
    progress: BackupProgress,
) -> Result<(), StoreError> {
    let Some((mut action, mut backup)) = pending(&tx.view(), of)? else { return Ok(()) };
    if let Some(id) = id.filter(|_| backup.id.is_none()) {
        tx.put(&TAKEN, &id, &backup.offer.title())?;
        backup.id = Some(id);
    }
    backup.progress = progress;
    if !backup.is_pending() {
        backup.since = tx.now();
    }
    action.backups.iter_mut().filter(|it| it.name == of.name).for_each(|it| it.clone_from(&backup));
    if backup.is_pending() {
        return ledger::save(tx, &action);
    }
    let reason = backup.shown(action.state).to_string();
    let expires = (!action.awaits_backups()).then(|| later(tx.now(), settings.hold_expiry));
    let note = Note { expires, ..Note::because(&reason) };
    // A plan's other steps go on, and this one's call will be held.
    if backup.is_complete() || action.case.is_plan() {
        return ledger::advance(tx, &mut action, &[], Detail::Brief, &note);
    }
    hold(&mut action.case, &reason);
    action.digest = hex::encode(settings.digests.hash(&[action.digest.as_bytes(), backup.name.as_bytes()]));
    (action.approvals, action.changed, action.stuck) = (Vec::new(), vec![reason], None);
    let note = Note { digest: Some(action.digest.clone()), ..note };
    ledger::advance(tx, &mut action, &[State::HeldForReview], Detail::Full, &note)
}

/// `case` is the call as it is judged now. Its action gains the complete backups of what it deletes, whoever asked.
pub(super) fn gate(view: &View<'_>, action: &mut Action, case: &mut Arc<Case>) -> Result<Gate, StoreError> {
    if case.is_plan() || action.backups.is_empty() && !case.classes.contains(Class::Destroy) {
        return Ok(Gate::Open);
    }
    if let Some(title) = deleted_backup(view, case)? {
        hold(case, &format!("it deletes the backup that a person had taken of {title}"));
        return Ok(Gate::Closed);
    }
    for backup in action.backups.iter_mut().filter(|it| it.is_complete()) {
        if case.targets().iter().any(|it| it.title() == backup.offer.title() && !is_of(&backup.offer, it)) {
            backup.progress = BackupProgress::Failed("another has been made under its name since".into());
        }
    }
    let mut all = Vec::from_iter(action.backups.iter().map(|it| (action.id, action.state, it.clone())));
    let mut missed = Vec::new();
    for (key, target) in deleted(case) {
        missed.extend(view.get(&MISSED, &key)?.filter(|it| is_of(&it.offer, target)));
        let others = view.scan(&ASKED, &format!("{key}/"))?.into_iter().filter(|(_, id)| *id != action.id);
        for other in others.filter_map(|(_, id)| ledger::find(view, id).transpose()) {
            let Action { id, state, backups, .. } = other?;
            let own = backups.into_iter().filter(|it| it.offer.key == key && is_of(&it.offer, target));
            all.extend(own.map(|backup| (id, state, backup)));
        }
    }
    if let Some((id, _, backup)) = all.iter().find(|(_, state, it)| *state == State::Authorized && it.is_pending()) {
        let reason = format!("{AWAITED} of {} first, as its approver asked", backup.offer.title());
        return Ok(Gate::Wait(Notice { code: Code::Held, action: *id, reason }));
    }
    // The action takes it over, so that its card says so, and its success ends it.
    missed.retain(|backup| all.iter().all(|(.., it)| it.offer.key != backup.offer.key));
    all.extend(missed.iter().map(|backup| (action.id, action.state, backup.clone())));
    action.backups.extend(missed);
    let (complete, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|(.., it)| it.is_complete());
    // What goes with a stack is not restored.
    let is_plain = case.facts.as_ref().is_some_and(|facts| facts.inspection.is_none());
    for (.., backup) in complete.into_iter().filter(|_| is_plain) {
        if !action.backups.iter().any(|it| it.offer.key == backup.offer.key && it.is_complete()) {
            action.backups.push(backup);
        }
    }
    let complete = || action.backups.iter().filter(|it| it.is_complete());
    if let Some(reversal) = Reversal::of_all(complete().map(|it| it.offer.reversal.clone())) {
        Arc::make_mut(case).facts.iter_mut().for_each(|facts| facts.reversal = Some(reversal.clone()));
    }
    let missing = others.iter().find(|(.., it)| complete().all(|done| done.offer.key != it.offer.key));
    let Some((_, state, backup)) = missing else { return Ok(Gate::Open) };
    hold(case, &backup.shown(*state).to_string());
    Ok(Gate::Closed)
}

/// The stores of data that a call deletes, with their keys.
fn deleted(case: &Case) -> Vec<(String, &Target)> {
    let op = catalog::operation(&case.operation);
    let is_any = op.is_some_and(|op| case.targets().iter().any(|it| recipes::may_destroy_store(op, &it.kind)));
    let Some((call, facts)) = is_any.then(|| case.call()).flatten().zip(case.facts.as_ref()) else { return Vec::new() };
    let subjects = recipes::subjects(&call, facts, &case.account).into_iter().zip(&facts.targets);
    subjects.filter(|(it, _)| it.fate == Fate::Deleted).map(|(it, target)| (it.key, target)).collect()
}

fn is_of(offer: &BackupOffer, target: &Target) -> bool {
    let now = target.fact.resource().into_iter().flat_map(|found| found.identity.iter());
    now.into_iter().all(|(label, value)| offer.identity.get(label).is_none_or(|then| then == value))
}

fn deleted_backup(view: &View<'_>, case: &Case) -> Result<Option<String>, StoreError> {
    let member = catalog::operation(&case.operation).and_then(recipes::deleted_backup);
    let id = member.and_then(|member| case.params.parse().ok()?.remove(member));
    id.as_ref().and_then(|id| id.as_str()).map_or(Ok(None), |id| view.get(&TAKEN, id))
}

fn hold(case: &mut Arc<Case>, why: &str) {
    let decision = Arc::make_mut(&mut Arc::make_mut(case).decision);
    (decision.verdict, decision.grantable) = (Verdict::Hold, false);
    let reason = format!("It needs a person, since {}. {}", why.trim_end_matches('.'), decision.reason);
    decision.reason = reason.trim_end().into();
}

impl Action {
    pub fn awaits_backups(&self) -> bool {
        self.backups.iter().any(AwsBackup::is_pending)
    }
}
