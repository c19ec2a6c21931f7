//! What happens to a judged call, given everything that came before it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::ledger::{self, ATTEMPTS, Detail, ECHOES, OPENINGS, SECRETS};
use super::release::{Authority, Released, Sending, release};
use super::{Action, ActionId, Case, Code, Note, Notice, State, budget, grant, stop};
use crate::catalog::Class;
use crate::clock::later;
use crate::facts::{Comparison, Facts};
use crate::findings::Finding;
use crate::rules::{Decision, Verdict};
use crate::store::{StoreError, Tx, View};
use crate::vault::{Hasher, Sealed};
use crate::wire::Params;

/// A live request, judged a moment ago.
pub struct Submission {
    /// Used if the call is a new action.
    pub id: ActionId,
    pub fingerprint: String,
    pub invocation: Option<String>,
    pub key: String,
    pub case: Arc<Case>,
    /// The parameters, sealed for the fingerprint, where the case masks any.
    pub secrets: Option<Sealed>,
    pub harmless_to_repeat: bool,
    pub content: Content,
    /// Every target was looked up just now.
    pub fresh: bool,
    /// The action that this request has been waiting on.
    pub joined: Option<ActionId>,
    /// The grants that would release it, or let it see secrets.
    pub grants: Vec<ActionId>,
    /// The key of the opening that it claims to continue.
    pub continues: Option<String>,
    pub conditions: Params,
}

/// Whether the request's body is bound by a hash, and can still be sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Bound,
    /// A streamed body that declared no hash.
    Unhashed,
    /// Such a body, after it was read for its hash.
    Spent,
}

#[derive(Clone)]
pub struct Terms {
    /// How long a hold waits for a person, and then how long the approval waits to be used.
    pub hold_expiry: SignedDuration,
    pub digests: Hasher,
}

#[derive(Debug)]
pub enum Step {
    Send(Released, Sending),
    /// Submit again when something changes. `poll` says that a change may come unannounced.
    Wait {
        notice: Notice,
        until: Option<Timestamp>,
        poll: bool,
    },
    /// Submit again with fresh facts.
    Refresh,
    /// Submit again with the body's hash.
    Hash,
    /// An SDK's retry of an action that has ended.
    Replay(Notice),
    Tell(Notice),
}

const MAX_HOLDS: i64 = 1000;
/// Listing the holds reads them all.
const MAX_HELD_MIB: i64 = 64;

pub fn submit(tx: &mut Tx<'_>, terms: &Terms, mut call: Submission) -> Result<Step, StoreError> {
    if let Some(step) = resume(tx, &call)? {
        return Ok(step);
    }
    let (mut pending, mut unknown) = (None, None);
    for mut twin in ledger::with_fingerprint(&tx.view(), &call.fingerprint)? {
        match twin.state {
            State::Executing => return Ok(in_flight(&twin)),
            State::Unknown => unknown = Some(twin.id).filter(|_| !call.harmless_to_repeat),
            _ if !twin.has_expired(tx.now()) => pending = pending.or(Some(twin)),
            _ => ledger::expire(tx, &mut twin)?,
        }
    }
    // If another request used the approval that this one waited for, this is a second call, with its own hold.
    if let Some((state, ending)) = call.joined.map(|id| ledger::ending(&tx.view(), id)).transpose()?.flatten()
        && !matches!(state, State::Succeeded | State::Failed)
    {
        return Ok(Step::Tell(ending));
    }
    let decision = &mut Arc::make_mut(&mut call.case).decision;
    *decision = budget::tighten(&tx.view(), decision.clone())?;
    if let Some(earlier) = unknown {
        hold_repeat(Arc::make_mut(decision), earlier);
    }
    let action = pending.unwrap_or_else(|| call.new_action());

    if stop::applies(&tx.view(), &call.case.agent)? {
        return block(tx, action, call, Code::Stopped, stop::REASON.into());
    }
    if call.case.decision.verdict == Verdict::Deny {
        let reason = call.case.decision.reason.clone();
        return block(tx, action, call, Code::Denied, reason);
    }
    // The fingerprint does not cover a body that declared no hash, so that may not be the one that was stored.
    if let Some(echo) = tx.view().recall(&ECHOES, &call.fingerprint)?
        && (call.content == Content::Bound || echo.notice.code != Code::AlreadyDone)
    {
        let Notice { code, action: earlier, reason } = echo.notice;
        return block(tx, action, call, code, format!("it repeats action {earlier}: {reason}"));
    }
    if let Some(authority) = standing_authority(&tx.view(), &call)? {
        return send(tx, action, call, authority);
    }
    if !call.fresh {
        return Ok(Step::Refresh);
    }
    match action.state {
        State::Authorized if action.is_approved() => redeem(tx, terms, action, call),
        _ => hold(tx, terms, action, call, None),
    }
}

/// An SDK's retry never starts anything: it learns what became of the first attempt.
fn resume(tx: &mut Tx<'_>, call: &Submission) -> Result<Option<Step>, StoreError> {
    let Some(invocation) = &call.invocation else { return Ok(None) };
    let Some(id) = tx.view().recall(&ATTEMPTS, &ledger::attempt_key(&call.fingerprint, invocation))? else {
        return Ok(None);
    };
    Ok(match ledger::find(&tx.view(), id)? {
        Some(first) if first.state == State::Executing => Some(in_flight(&first)),
        Some(_) if call.harmless_to_repeat => None,
        Some(first) => Some(Step::Tell(first.notice(Code::Unknown, "it was sent, and no trustworthy answer came"))),
        None => {
            let echo = tx.view().recall(&ECHOES, &call.fingerprint)?;
            if echo.is_some_and(|echo| echo.until_collected && echo.notice.action == id) {
                tx.forget(&ECHOES, &call.fingerprint)?;
            }
            let done = Notice { code: Code::AlreadyDone, action: id, reason: "an earlier attempt succeeded".into() };
            Some(Step::Replay(ledger::ending(&tx.view(), id)?.map_or(done, |(_, ending)| ending)))
        }
    })
}

/// What authorizes the call with no further word from a person.
fn standing_authority(view: &View<'_>, call: &Submission) -> Result<Option<Authority>, StoreError> {
    let decision = &call.case.decision;
    if decision.awaits_facts {
        return Ok(None);
    }
    let grant = grant::first_usable(view, &call.case.agent, &call.grants)?.map(Authority::Grant);
    if decision.verdict == Verdict::Permit {
        return Ok(grant.or(Some(Authority::Rule)));
    }
    if let Some(claim) = &call.continues
        && !call.case.classes.contains(Class::ReadSecret)
        && let Some(opening) = view.recall(&OPENINGS, claim)?
        && asks_no_more(decision, &opening.decision)
    {
        return Ok(Some(Authority::Opening(opening.action)));
    }
    Ok(grant.filter(|_| decision.grantable))
}

/// The recheck: an approval holds only for the call, facts and reasons that its approver saw.
fn redeem(tx: &mut Tx<'_>, terms: &Terms, action: Action, mut call: Submission) -> Result<Step, StoreError> {
    let unread = |why: &str| {
        let notice = action.notice(Code::Held, format!("it is approved, but must wait for its facts: {why}"));
        Ok(Step::Wait { notice, until: action.expires, poll: true })
    };
    match compare(&call, &action) {
        Comparison::Replaced(what) => block(tx, action, call, Code::Denied, format!("since it was approved, {what}")),
        Comparison::Changed(what) => hold(tx, terms, action, call, Some(format!("since it was approved, {what}"))),
        Comparison::Unread(why) => unread(&why),
        Comparison::Same if call.case.decision.awaits_facts => unread(&call.case.decision.reason),
        Comparison::Same => {
            if call.content == Content::Unhashed {
                Arc::make_mut(&mut call.case).payload.clone_from(&action.case.payload);
            }
            send(tx, action, call, Authority::Approval)
        }
    }
}

/// Opens a hold, joins one, or gives one a new card.
fn hold(
    tx: &mut Tx<'_>,
    terms: &Terms,
    mut action: Action,
    mut call: Submission,
    reason: Option<String>,
) -> Result<Step, StoreError> {
    if call.content == Content::Unhashed {
        return Ok(Step::Hash);
    }
    let is_new = action.state == State::Evaluated;
    let is_held = action.state == State::HeldForReview;
    if !is_held {
        action.card_bytes = serde_json::to_vec(&call.case)?.len().try_into().unwrap_or(MAX_HELD_MIB << 20);
        let held = ledger::held(&tx.view(), &call.case.agent)?;
        if held.count >= MAX_HOLDS || held.bytes + action.card_bytes > MAX_HELD_MIB << 20 {
            let reason = format!("an agent may have {MAX_HOLDS} calls held, of {MAX_HELD_MIB} MiB in all");
            return block(tx, action, call, Code::Refused, reason);
        }
    }
    let card_stands = match compare(&call, &action) {
        Comparison::Same => asks_no_more(&action.case.decision, &call.case.decision),
        Comparison::Unread(_) => true,
        Comparison::Changed(_) | Comparison::Replaced(_) => false,
    };
    if !(is_held && card_stands) {
        let shown = serde_json::to_vec(&(&call.case.facts, &call.case.payload, &call.case.decision))?;
        action.digest = hex::encode(terms.digests.hash(&[call.fingerprint.as_bytes(), &shown]));
        action.approvals.clear();
        if is_new {
            action.earlier = ledger::earlier(&tx.view(), &call.case)?;
        }
        call.update(tx, &mut action)?;
        let note = Note {
            reason,
            digest: Some(action.digest.clone()),
            expires: action.expires.filter(|_| is_held).or(Some(later(tx.now(), terms.hold_expiry))),
            earlier: action.earlier.clone(),
            ..Note::default()
        };
        ledger::advance(tx, &mut action, if is_held { &[] } else { &[State::HeldForReview] }, Detail::Full, &note)?;
    }
    let notice = action.notice(Code::Held, &action.case.decision.reason);
    Ok(Step::Wait { notice, until: action.expires, poll: action.case.lacks_facts() })
}

fn send(tx: &mut Tx<'_>, mut action: Action, mut call: Submission, authority: Authority) -> Result<Step, StoreError> {
    if call.content == Content::Spent {
        let reason = "it is authorized, but its body was read for a hash and must be sent again";
        return Ok(Step::Tell(action.notice(Code::Unavailable, reason)));
    }
    call.update(tx, &mut action)?;
    let (released, sending) = release(tx, action, authority, call.invocation, call.conditions)?;
    Ok(Step::Send(released, sending))
}

fn block(
    tx: &mut Tx<'_>,
    mut action: Action,
    call: Submission,
    code: Code,
    reason: String,
) -> Result<Step, StoreError> {
    action.case = call.case;
    let notice = action.notice(code, &reason);
    ledger::end(tx, &mut action, State::Blocked, &Note::because(reason), &notice)?;
    Ok(Step::Tell(notice))
}

/// How the call, as judged now, differs from the card that `action` shows.
fn compare(call: &Submission, action: &Action) -> Comparison {
    let (now, shown) = (&call.case, &action.case);
    let compare = if action.is_emergency() { Facts::compare_readable } else { Facts::compare };
    let facts =
        now.facts.as_ref().zip(shown.facts.as_ref()).map_or(Comparison::Same, |(now, shown)| compare(now, shown));
    match facts {
        Comparison::Same | Comparison::Unread(_) if call.content == Content::Spent && now.payload != shown.payload => {
            Comparison::Changed("the upload's content has changed".into())
        }
        Comparison::Same if !asks_no_more(&now.decision, &shown.decision) => {
            Comparison::Changed(format!("there is a new reason to hold it: {}", now.decision.reason))
        }
        facts => facts,
    }
}

/// Whoever approved `seen` has seen every reason for a hold that `now` has.
fn asks_no_more(now: &Decision, seen: &Decision) -> bool {
    now.rules.iter().all(|rule| seen.rules.contains(rule))
        && now.findings.iter().all(|finding| finding.accepted || seen.findings.contains(finding))
        && now.unchecked.iter().all(|rule| seen.unchecked.contains(rule))
        && now.approvers <= seen.approvers
        && now.awaits_facts <= seen.awaits_facts
        && (now.confirm.is_none() || now.confirm == seen.confirm)
}

fn hold_repeat(decision: &mut Decision, earlier: ActionId) {
    let detail = format!("the same call was sent as action {earlier}, and its outcome is not known yet");
    if decision.verdict != Verdict::Deny {
        (decision.verdict, decision.grantable) = (Verdict::Hold, false);
        decision.reason.clone_from(&detail);
    }
    decision.findings.push(Finding { name: "repeats-unknown".into(), detail, accepted: false });
}

fn in_flight(action: &Action) -> Step {
    let notice = action.notice(Code::Unknown, "it was sent, and AWS has not answered yet");
    Step::Wait { notice, until: None, poll: false }
}

impl Submission {
    fn new_action(&self) -> Action {
        Action {
            id: self.id,
            state: State::Evaluated,
            fingerprint: self.fingerprint.clone(),
            digest: String::new(),
            case: self.case.clone(),
            key: self.key.clone(),
            harmless_to_repeat: self.harmless_to_repeat,
            expires: None,
            approvals: Vec::new(),
            earlier: Vec::new(),
            findable: false,
            card_bytes: 0,
            flight: None,
        }
    }

    /// Makes this request the one that `action` describes. Its idempotency token may differ from the last one's.
    fn update(&mut self, tx: &mut Tx<'_>, action: &mut Action) -> Result<(), StoreError> {
        std::mem::swap(&mut action.case, &mut self.case);
        std::mem::swap(&mut action.key, &mut self.key);
        self.secrets.as_ref().map_or(Ok(()), |secrets| tx.put(&SECRETS, action.id.as_str(), secrets))
    }
}
