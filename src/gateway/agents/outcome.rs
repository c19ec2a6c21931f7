//! Recording what became of a call that was sent.

use std::sync::Arc;
use std::time::Duration;

use super::answer::Answer;
use super::authorize::{AnswerSender, Authorizer, Release};
use super::exchange::Received;
use super::fingerprint::Fingerprints;
use super::proposal::Proposal;
use super::refusal::Refusal;
use super::respond::Responder;
use super::{plans, preparation};
use crate::action::awaited::{self, Creations};
use crate::action::settle::{self, Opens, Redirect, Settlement};
use crate::action::{
    self, ActionId, Authority, Case, Code, Note, Notice, PlainRead, changes, plan, preparations, repeats,
};
use crate::gateway::shared::Shared;
use crate::gateway::upkeep::Reconciler;
use crate::recipes::{self, Edits};
use crate::shares::Share;
use crate::wire::{self, Call};

pub struct Recorder {
    shared: Arc<Shared>,
    reconciler: Arc<Reconciler>,
}

/// How long the agent is kept waiting for a probe to settle an UNKNOWN.
const INLINE_PROBE: Duration = Duration::from_secs(2);
/// How long a call that its client has given up keeps its connection, even if its agent needs that for another.
const ABANDONED_WAIT: Duration = Duration::from_secs(30);
const WITHHELD: &str = "its answer holds a secret, and was withheld";

impl Recorder {
    pub fn new(shared: Arc<Shared>, reconciler: Arc<Reconciler>) -> Self {
        Self { shared, reconciler }
    }

    /// A plain read's second line, written only if it fails. A read that succeeded is given back.
    pub async fn record_if_failed(
        &self,
        read: PlainRead,
        case: &Case,
        received: &Received,
    ) -> Result<Option<PlainRead>, Refusal> {
        let note = match outcome(false, received) {
            Settlement::Succeeded { .. } => return Ok(Some(read)),
            Settlement::Failed { status, reason } | Settlement::Refused { status, reason, .. } => {
                Note { status: Some(status), ..Note::because(reason) }
            }
            Settlement::NoEffect(reason) | Settlement::Unknown(reason) => Note::because(reason),
        };
        read.fail(&self.shared.store, case, &note)?.await?;
        Ok(None)
    }

    /// Otherwise the log would say that the agent got a secret which it did not.
    pub async fn record_if_withheld(
        &self,
        succeeded: Option<PlainRead>,
        case: &Case,
        answer: &Result<Answer, Refusal>,
    ) -> Result<(), Refusal> {
        let (Some(read), Err(Refusal::Exposes(_))) = (succeeded, answer) else { return Ok(()) };
        Ok(read.fail(&self.shared.store, case, &Note::because(WITHHELD))?.await?)
    }

    /// Runs `sending`, and records it if the client hangs up meanwhile.
    pub async fn watch_for_hang_up(
        &self,
        id: ActionId,
        share: &Share,
        sender: &mut AnswerSender,
        mut sending: impl Future<Output = Received> + Unpin,
    ) -> Received {
        let abandoned = async {
            sender.closed().await;
            drop(self.shared.store.transact(move |tx| settle::abandon(tx, id)));
            Box::pin(connection_needed(share)).await;
        };
        self.shared.out.lock().insert(id);
        let received = tokio::select! {
            biased;
            () = abandoned => Received::Lost("its client hung up, and its agent needed the connection to AWS".into()),
            received = &mut sending => received,
        };
        self.shared.out.lock().remove(&id);
        received
    }

    pub async fn conclude(
        &self,
        authorizer: &Authorizer,
        responder: &Responder,
        proposal: &Proposal,
        release: Release,
        received: Received,
        (made, edits): (Option<Creations>, Option<Edits>),
    ) -> Result<Answer, Refusal> {
        let id = release.sending.action;
        let outcome = outcome(proposal.classes.is_change(), &received);
        let mut outcome = with_sequel(outcome, &authorizer.fingerprints, proposal, &release, &received);
        let draft = drafted(proposal, &received);
        let asset = preparation::uploaded(proposal, release.sending.authority, &received).map(Box::new);
        let learnt = match (release.sending.authority.step(), &outcome) {
            // Later steps must not take it for the plan's own.
            _ if made.as_ref().is_some_and(|made| made.is_old) => None,
            (Some(used), Settlement::Succeeded { .. } | Settlement::Unknown(_)) => {
                plans::learn(&self.shared, proposal, &release.case, used, &received).map(|learnt| (used.plan, learnt))
            }
            _ => None,
        };
        let (is_unknown, had_no_effect) =
            (matches!(outcome, Settlement::Unknown(_)), matches!(outcome, Settlement::NoEffect(_)));
        // AWS's own 5xx has the SDK try again, which is right only if that does no harm.
        let received = match (received, &outcome) {
            (Received::Whole(..), Settlement::Unknown(why)) if !proposal.call.op.model.harmless_to_repeat => {
                Received::Lost(why.clone())
            }
            (received, _) => received,
        };
        let answer = responder.answer(id, proposal, release.unscreen, received).await;
        if let (Settlement::Succeeded { remark, .. }, Err(Refusal::Exposes(_))) = (&mut outcome, &answer) {
            *remark = Some(WITHHELD.into());
        }

        let (shared, Release { sending, ticket, .. }) = (self.shared.clone(), release);
        self.shared.store.will_read(|expected| sending.expect_outcome(expected));
        let recording = self.shared.store.transact(move |tx| {
            draft.map_or(Ok(()), |[agent, id, content]| repeats::keep_draft(tx, agent, &id, content))?;
            asset.map_or(Ok(()), |asset| preparations::keep_upload(tx, &asset.0, asset.1))?;
            let Some(action) = sending.current(&tx.view())? else { return Ok(()) };
            learnt.map_or(Ok(()), |(id, (at, learnt))| plan::keep_learnt(tx, id, at, &learnt))?;
            made.map_or(Ok(()), |made| awaited::note(tx, &action, &made))?;
            let edits = edits.filter(|edits| !edits.is_empty());
            edits.map_or(Ok(()), |Edits { settings, resources, .. }| {
                changes::complete(tx, &shared.vault, &action, |kept| {
                    (kept.settings, kept.resources) = (settings, resources)
                })
            })?;
            settle::settle(tx, &shared.actions, action, outcome)
        });
        let recorded = recording.await;
        drop(ticket);
        self.shared.waiters.wake(&proposal.fingerprint);
        match recorded {
            Err(error) if had_no_effect => Err(error.into()),
            Err(_) => {
                let reason = "it was sent, and the gateway cannot write its log".into();
                Err(Refusal::Recorded(Notice { code: Code::Unknown, action: id, reason }))
            }
            Ok(()) if is_unknown => Box::pin(self.probe_briefly(id, answer)).await,
            Ok(()) => answer,
        }
    }

    async fn probe_briefly(&self, id: ActionId, answer: Result<Answer, Refusal>) -> Result<Answer, Refusal> {
        let probing = tokio::spawn(self.reconciler.clone().reconcile(id));
        if answer.is_ok() {
            return answer;
        }
        drop(tokio::time::timeout(INLINE_PROBE, probing).await);
        match self.shared.store.view(|view| action::ending(view, id)) {
            Ok(Some((_, ending))) => Err(Refusal::Recorded(ending)),
            _ => answer,
        }
    }
}

async fn connection_needed(share: &Share) {
    tokio::time::sleep(ABANDONED_WAIT).await;
    while share.try_connect_upstream().is_some() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Adds what an outcome leaves to later calls: an opening, or an approval that is still unused.
fn with_sequel(
    outcome: Settlement,
    fingerprints: &Fingerprints,
    proposal: &Proposal,
    release: &Release,
    received: &Received,
) -> Settlement {
    let (call, authority) = (&*proposal.call, release.sending.authority);
    match (outcome, received) {
        (Settlement::Succeeded { status, remark, .. }, _) if authority != Authority::Rule => {
            let claim = recipes::opens(call.op).then(|| recipes::opened(call, &received.results(proposal)?)).flatten();
            let upload =
                claim.map(|claim| Opens { key: fingerprints.opening_key(proposal, &claim), repeats_for: None });
            // A repeat does not start the time anew.
            let repeats =
                || proposal.essence.as_ref()?.opens.clone().filter(|_| matches!(authority, Authority::Approval(_)));
            Settlement::Succeeded { status, remark, opens: upload.or_else(repeats) }
        }
        (Settlement::Failed { status, reason }, Received::Whole(answer, wire::Outcome::Refused(error)))
            if wire::had_no_effect(call.op, error, release.is_on_several) =>
        {
            let redirect = wire::bucket_home(answer, &call.region).map(|region| {
                let there = Call { region, ..call.clone() };
                Redirect { fingerprint: fingerprints.of(proposal, &there), region: there.region }
            });
            Settlement::Refused { status, reason, redirect }
        }
        (outcome, _) => outcome,
    }
}

/// The agent, the id and the hash of the draft that a call made.
fn drafted(proposal: &Proposal, received: &Received) -> Option<[String; 3]> {
    let (member, content) = proposal.essence.as_ref()?.drafts.as_ref()?;
    Some([proposal.agent(), received.results(proposal)?.get(member)?.as_str()?, content].map(str::to_owned))
}

/// AWS's error messages can quote the request, so only their codes are recorded.
fn outcome(is_change: bool, received: &Received) -> Settlement {
    let succeeded =
        |status: http::StatusCode, remark| Settlement::Succeeded { status: status.as_u16(), remark, opens: None };
    let lost = if is_change { Settlement::Unknown } else { Settlement::NoEffect };
    match received {
        Received::Streaming(answer, _) => succeeded(answer.status(), None),
        Received::Whole(answer, outcome) => match outcome {
            wire::Outcome::Succeeded { failed_items: 0 } => succeeded(answer.status(), None),
            wire::Outcome::Succeeded { failed_items } => {
                succeeded(answer.status(), Some(format!("{failed_items} of its items failed")))
            }
            wire::Outcome::Refused(error) => Settlement::Failed { status: error.status, reason: error.code.clone() },
            wire::Outcome::Throttled(error) => Settlement::NoEffect(format!("throttled: {}", error.code)),
            wire::Outcome::Untrustworthy(why) => lost(why.clone()),
        },
        Received::Unsent(refusal) => Settlement::NoEffect(format!("not sent: {}", refusal.explain().1)),
        Received::Lost(why) => lost(why.clone()),
    }
}
