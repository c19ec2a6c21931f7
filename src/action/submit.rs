//! What happens to a judged call, given everything that came before it.
//!
//! A request that waits is judged and submitted again when its action changes. So the first verdict and the recheck
//! at release are the same code.

use std::sync::Arc;

use jiff::Timestamp;

use super::aws_backup::BackupRef;
use super::backing_up::{self, Gate};
use super::grant::Usable;
use super::ledger::{self, ATTEMPTS, Detail, OPENINGS, REPEAT_NOTICES};
use super::plan::{self, Claim};
use super::recheck::{asks_no_more, changes, compare};
use super::release::{Authority, Released, Sending, release};
use super::request::{BodyState, Request};
use super::submission::Submission;
use super::{Action, ActionId, Code, Note, Notice, PlanUse, Settings, State, budget, grant, stop};
use crate::catalog::Class;
use crate::clock::later;
use crate::facts::Comparison;
use crate::findings::Finding;
use crate::rules::{Decision, Verdict};
use crate::store::{StoreError, Tx, View};

/// The request comes back, released or not.
pub enum Step<S> {
    Send(Released<S>, Sending),
    Keep(Box<Request<S>>, Next),
}

#[derive(Debug)]
pub enum Next {
    /// Submit again when something changes. `poll` says that a change may come unannounced.
    Wait {
        notice: Notice,
        until: Option<Timestamp>,
        poll: bool,
    },
    /// Submit again with fresh facts.
    Refresh,
    /// Submit again with a connection.
    Connect,
    /// Submit again with the body's hash.
    Hash,
    /// An SDK's retry of an action that has ended.
    Replay(Notice),
    Tell(Notice),
}

/// What the stored state says of a call.
enum Ruling {
    Send(Box<Action>, Authority),
    Keep(Next),
}

/// One agent's share of the store.
const MAX_HOLDS: i64 = 1000;
const MAX_UNKNOWNS: i64 = 1000;
const MAX_STORED_MIB: i64 = 64;

/// `call` is what the rules made of `request`.
pub fn submit<S>(
    tx: &mut Tx<'_>,
    settings: &Settings,
    mut call: Submission,
    mut request: Box<Request<S>>,
) -> Result<Step<S>, StoreError> {
    let backup = if let Some(Claim::Backup(of)) = call.plan.as_deref() { Some(of.clone()) } else { None };
    let (mut action, authority) = match rule(tx, settings, &mut call, request.body())? {
        Ruling::Send(..) if !call.has_connection => return Ok(Step::Keep(request, Next::Connect)),
        Ruling::Send(action, authority) => (*action, authority),
        Ruling::Keep(next) => return Ok(Step::Keep(request, next)),
    };
    let sha256 = call.case.payload.as_ref().and_then(|payload| payload.sha256.as_deref());
    if let Some(Err(error)) = sha256.map(|sha256| request.require_sha256(sha256)) {
        return Ok(Step::Keep(request, turn_away(tx, action, Code::Refused, error.to_string())?));
    }
    call.update(tx, &mut action)?;
    backup.map_or(Ok(()), |of| backing_up::charge(tx, &of, action.id))?;
    let (released, sending) =
        release(tx, settings, action, (authority, call.step, call.draft), call.invocation, request)?;
    Ok(Step::Send(released, sending))
}

/// Opens a plan's hold or joins it. A plan itself is never sent.
pub fn submit_plan(tx: &mut Tx<'_>, settings: &Settings, mut plan: Submission) -> Result<Next, StoreError> {
    Ok(match rule(tx, settings, &mut plan, BodyState::Bound)? {
        Ruling::Keep(next) => next,
        Ruling::Send(..) => Next::Refresh,
    })
}

fn rule(tx: &mut Tx<'_>, settings: &Settings, call: &mut Submission, body: BodyState) -> Result<Ruling, StoreError> {
    if let Some(next) = resume(tx, call)? {
        return Ok(Ruling::Keep(next));
    }
    let (mut pending, mut unknown, mut attempts) = (None, None, Vec::new());
    for mut twin in ledger::with_fingerprint(&tx.view(), &call.fingerprint)? {
        match twin.state {
            State::Executing => return Ok(Ruling::Keep(in_flight(&twin))),
            State::Unknown if call.harmless_to_repeat => attempts.extend(twin.is_attempt_of(call).then_some(twin.id)),
            State::Unknown => unknown = Some(twin.id),
            _ if twin.has_expired(tx.now()) => ledger::expire(tx, &mut twin)?,
            // An approval that followed a redirect may have found a hold there.
            _ if pending.is_none() || twin.is_approved() => pending = Some(twin),
            _ => {}
        }
    }
    // If another request used the approval that this one waited for, this is a second call, with its own hold.
    if let Some((state, ending)) = call.joined.map(|id| ledger::ending(&tx.view(), id)).transpose()?.flatten()
        && !matches!(state, State::Succeeded | State::Failed)
    {
        return Ok(Ruling::Keep(Next::Tell(ending)));
    }
    let mut decision = budget::tighten(&tx.view(), call.case.decision.clone())?;
    if let Some(earlier) = unknown {
        hold_repeat(Arc::make_mut(&mut decision), earlier);
    }
    // The case is shared, so a change copies it.
    if !Arc::ptr_eq(&decision, &call.case.decision) {
        Arc::make_mut(&mut call.case).decision = decision;
    }
    let action = pending.unwrap_or_else(|| call.new_action(settings.ids.next(tx.now())));
    let mut action = Action { unknown_attempts: attempts, ..action };

    if let Some(reason) = stop::reason(&tx.view(), &call.case)? {
        return block(tx, action, call, Code::Stopped, reason.into());
    }
    if call.case.decision.verdict == Verdict::Deny {
        let reason = call.case.decision.reason.clone();
        return block(tx, action, call, Code::Denied, reason);
    }
    // The fingerprint does not cover a body that declared no hash, so that may not be the one that was stored.
    if let Some(kept) = tx.view().recall(&REPEAT_NOTICES, &call.fingerprint)?
        && (body == BodyState::Bound || kept.notice.code != Code::AlreadyDone)
    {
        let Notice { code, action: earlier, reason } = kept.notice;
        return block(tx, action, call, code, format!("it repeats action {earlier}: {reason}"));
    }
    let claim = call.plan.take();
    if let Some(Claim::Backup(of)) = claim.as_deref() {
        return take_backup(tx, action, call, body, of);
    }
    let authority = match backing_up::gate(&tx.view(), &mut action, &mut call.case)? {
        Gate::Open => standing_authority(&tx.view(), call, claim.as_deref(), body)?,
        Gate::Closed => None,
        // Only its own action's moves are announced to it.
        Gate::Wait(notice) => {
            return Ok(Ruling::Keep(Next::Wait { poll: notice.action != action.id, notice, until: None }));
        }
    };
    // Nobody would repeat it, and it must end with its undo even if a rule permits it.
    if call.case.is_by_operator() && !call.case.is_plan() && !matches!(authority, Some(Authority::Plan(_))) {
        let reason = format!("its undo does not cover it. {}", call.case.decision.reason);
        return block(tx, action, call, Code::Denied, reason);
    }
    if let Some(authority) = authority {
        return send(tx, action, body, authority);
    }
    if !call.fresh {
        return Ok(Ruling::Keep(Next::Refresh));
    }
    let place = claim.as_deref().map(|claim| plan::place(&tx.view(), &mut call.case, claim)).transpose()?.flatten();
    call.step = place.map(|(_, step)| step.address.clone());
    match action.state {
        State::Authorized if action.is_approved() => redeem(tx, settings, action, call, body, place.map(|it| it.0)),
        _ => hold(tx, settings, action, call, body, None),
    }
}

/// An SDK's retry never starts anything: it learns what became of the first attempt.
fn resume(tx: &mut Tx<'_>, call: &Submission) -> Result<Option<Next>, StoreError> {
    let Some(invocation) = &call.invocation else { return Ok(None) };
    let Some(id) = tx.view().recall(&ATTEMPTS, &ledger::attempt_key(&call.fingerprint, invocation))? else {
        return Ok(None);
    };
    Ok(match ledger::find(&tx.view(), id)? {
        Some(first) if first.state == State::Executing => Some(in_flight(&first)),
        Some(_) if call.harmless_to_repeat => None,
        Some(first) => Some(Next::Tell(first.notice(Code::Unknown, "it was sent, and no trustworthy answer came"))),
        None => {
            let kept = tx.view().recall(&REPEAT_NOTICES, &call.fingerprint)?;
            if kept.is_some_and(|kept| kept.until_collected && kept.notice.action == id) {
                tx.forget(&REPEAT_NOTICES, &call.fingerprint)?;
            }
            let done = Notice { code: Code::AlreadyDone, action: id, reason: "an earlier attempt succeeded".into() };
            Some(Next::Replay(ledger::ending(&tx.view(), id)?.map_or(done, |(_, ending)| ending)))
        }
    })
}

/// What authorizes the call with no further word from a person.
fn standing_authority(
    view: &View<'_>,
    call: &mut Submission,
    claim: Option<&Claim>,
    body: BodyState,
) -> Result<Option<Authority>, StoreError> {
    if call.case.decision.awaits_facts {
        return Ok(None);
    }
    // A plan comes first, since its later steps need what this call's answer says.
    match claim.map(|claim| plan::usable(view, &call.case, claim)).transpose()? {
        Some(plan::Usable::Yes(used, step)) => {
            call.step = step.map(|step| step.address.clone());
            // A body that declared no hash is held to the planned one as it streams.
            if let Some(sha256) = step.and_then(|step| step.sha256.as_ref()).filter(|_| body == BodyState::Unhashed) {
                Arc::make_mut(&mut call.case)
                    .payload
                    .iter_mut()
                    .for_each(|payload| payload.sha256 = Some(sha256.clone()));
            }
            return Ok(Some(Authority::Plan(used)));
        }
        Some(plan::Usable::No(Some(why))) if call.case.decision.verdict == Verdict::Hold => {
            let decision = Arc::make_mut(&mut Arc::make_mut(&mut call.case).decision);
            decision.reason = format!("{why} {}", decision.reason);
        }
        _ => {}
    }
    let grant = match grant::first_usable(view, &call.case, &call.grants, call.cap.as_deref())? {
        Usable::Yes(id) => Some(Authority::Grant(id)),
        Usable::No => None,
        Usable::OverCap { rules, reason } => {
            // It stays open to a grant: giving another is how a person allows more.
            let decision = Arc::make_mut(&mut Arc::make_mut(&mut call.case).decision);
            decision.rules.extend(rules.into_iter().filter(|rule| !decision.rules.contains(rule)).collect::<Vec<_>>());
            decision.reason = reason;
            None
        }
    };
    let decision = &call.case.decision;
    if decision.verdict == Verdict::Permit {
        return Ok(grant.or(Some(Authority::Rule)));
    }
    if let Some(claim) = &call.continues
        && !call.case.classes.contains(Class::ReadSecret)
        && let Some(opening) = view.recall(&OPENINGS, claim)?
        && asks_no_more(decision, &opening.decision)
        && opening.facts.as_ref().is_none_or(|shown| call.has_facts(shown))
    {
        return Ok(Some(Authority::Opening(opening.action)));
    }
    Ok(grant.filter(|_| decision.grantable))
}

/// Nobody would repeat it, so it is never held.
fn take_backup(
    tx: &mut Tx<'_>,
    action: Action,
    call: &Submission,
    body: BodyState,
    of: &BackupRef,
) -> Result<Ruling, StoreError> {
    if call.case.decision.awaits_facts {
        return turn_away(tx, action, Code::Unavailable, call.case.decision.reason.clone()).map(Ruling::Keep);
    }
    match backing_up::obstacle(&tx.view(), of, &call.case)? {
        Some(reason) => block(tx, action, call, Code::Denied, reason),
        None => send(tx, action, body, Authority::Backup(of.action)),
    }
}

/// The recheck: an approval holds only for the call, facts and reasons that its approver saw.
fn redeem(
    tx: &mut Tx<'_>,
    settings: &Settings,
    mut action: Action,
    call: &mut Submission,
    body: BodyState,
    place: Option<PlanUse>,
) -> Result<Ruling, StoreError> {
    match compare(call, body, &action) {
        Comparison::Replaced(what) => block(tx, action, call, Code::Denied, format!("since it was approved, {what}")),
        Comparison::Changed(what) => {
            hold(tx, settings, action, call, body, Some(format!("since it was approved, {what}")))
        }
        Comparison::Unread(why) => {
            let reason = format!("it is approved, but must wait for its facts: {why}");
            if action.stuck.is_none() {
                action.stuck = Some(reason.clone());
                ledger::advance(tx, &mut action, &[], Detail::Brief, &Note::because(&reason))?;
            }
            Ok(Ruling::Keep(Next::Wait {
                notice: action.notice(Code::Held, reason),
                until: action.expires,
                poll: true,
            }))
        }
        Comparison::Same => {
            if body == BodyState::Unhashed {
                Arc::make_mut(&mut call.case).payload.clone_from(&action.case.payload);
            }
            send(tx, action, body, Authority::Approval(place))
        }
    }
}

/// Opens a hold, joins one, or gives one a new card.
fn hold(
    tx: &mut Tx<'_>,
    settings: &Settings,
    mut action: Action,
    call: &mut Submission,
    body: BodyState,
    reason: Option<String>,
) -> Result<Ruling, StoreError> {
    if body == BodyState::Unhashed {
        return Ok(Ruling::Keep(Next::Hash));
    }
    let is_new = action.state == State::Evaluated;
    let is_held = action.state == State::HeldForReview;
    let usage = ledger::usage(&tx.view(), &call.case.agent)?;
    if !is_held && usage.holds >= MAX_HOLDS {
        let reason = format!("an agent may have {MAX_HOLDS} calls held");
        return turn_away(tx, action, Code::Refused, reason).map(Ruling::Keep);
    }
    if is_new && usage.bytes + call.case.stored_bytes()? + call.secret_bytes() > MAX_STORED_MIB << 20 {
        return turn_away(tx, action, Code::Unavailable, over_stored_bytes()).map(Ruling::Keep);
    }
    let comparison = compare(call, body, &action);
    let card_stands = match comparison {
        Comparison::Same => asks_no_more(&action.case.decision, &call.as_shown(&action).decision),
        Comparison::Unread(_) => true,
        Comparison::Changed(_) | Comparison::Replaced(_) => false,
    };
    if !(is_held && card_stands) {
        if !is_new {
            action.changed = changes(call, &action, comparison);
        }
        let shown = serde_json::to_vec(&(&call.case.facts, &call.case.payload, &call.case.decision))?;
        action.digest = hex::encode(settings.digests.hash(&[call.fingerprint.as_bytes(), &shown]));
        action.approvals.clear();
        if is_new {
            action.earlier = ledger::earlier(&tx.view(), &call.case)?;
        }
        call.update(tx, &mut action)?;
        let note = Note {
            reason: reason.or_else(|| Some(format!("since it was held, {}", action.changed.first()?))),
            digest: Some(action.digest.clone()),
            expires: action.expires.filter(|_| is_held).or(Some(later(tx.now(), settings.hold_expiry))),
            earlier: action.earlier.clone(),
            ..Note::default()
        };
        ledger::advance(tx, &mut action, if is_held { &[] } else { &[State::HeldForReview] }, Detail::Full, &note)?;
    }
    let notice = action.notice(Code::Held, &action.case.decision.reason);
    Ok(Ruling::Keep(Next::Wait { notice, until: action.expires, poll: action.case.lacks_facts() }))
}

fn send(tx: &mut Tx<'_>, action: Action, body: BodyState, authority: Authority) -> Result<Ruling, StoreError> {
    let refusal = if body == BodyState::Spent {
        Some("it is authorized, but its body was read for a hash and must be sent again".into())
    } else if action.case.classes.is_change() {
        // Any change may end as UNKNOWN, and then stays in the store.
        let usage = ledger::usage(&tx.view(), &action.case.agent)?;
        let is_full = action.state == State::Evaluated && usage.bytes > MAX_STORED_MIB << 20;
        (usage.unknowns >= MAX_UNKNOWNS).then(over_unknowns).or_else(|| is_full.then(over_stored_bytes))
    } else {
        None
    };
    match refusal {
        Some(reason) => turn_away(tx, action, Code::Unavailable, reason).map(Ruling::Keep),
        None => Ok(Ruling::Send(Box::new(action), authority)),
    }
}

fn over_stored_bytes() -> String {
    format!("this agent's holds and unknown outcomes fill its share of the store ({MAX_STORED_MIB} MiB)")
}

fn over_unknowns() -> String {
    format!("this agent has reached its limit of {MAX_UNKNOWNS} unknown outcomes, which a person can resolve")
}

/// Ends this request, and leaves alone any hold or approval that it found.
fn turn_away(tx: &mut Tx<'_>, mut action: Action, code: Code, reason: String) -> Result<Next, StoreError> {
    let notice = action.notice(code, &reason);
    if action.state == State::Evaluated {
        ledger::end(tx, &mut action, State::Blocked, &Note::because(reason), &notice)?;
    }
    Ok(Next::Tell(notice))
}

fn block(
    tx: &mut Tx<'_>,
    mut action: Action,
    call: &Submission,
    code: Code,
    reason: String,
) -> Result<Ruling, StoreError> {
    action.case = call.case.clone();
    let notice = action.notice(code, &reason);
    ledger::end(tx, &mut action, State::Blocked, &Note::because(reason), &notice)?;
    Ok(Ruling::Keep(Next::Tell(notice)))
}

fn hold_repeat(decision: &mut Decision, earlier: ActionId) {
    let detail = format!("the same call was sent as action {earlier}, and its outcome is not known yet");
    if decision.verdict != Verdict::Deny {
        (decision.verdict, decision.grantable) = (Verdict::Hold, false);
        decision.reason.clone_from(&detail);
    }
    decision.findings.push(Finding { name: "repeats-unknown".into(), detail, accepted: false });
}

fn in_flight(action: &Action) -> Next {
    let notice = action.notice(Code::Unknown, "it was sent, and AWS has not answered yet");
    Next::Wait { notice, until: None, poll: false }
}

impl Action {
    /// It was sent for the same SDK call.
    fn is_attempt_of(&self, call: &Submission) -> bool {
        call.invocation.is_some() && self.flight.as_ref().is_some_and(|flight| flight.invocation == call.invocation)
    }
}
