//! Recording what became of a call that was sent.

use std::sync::Arc;
use std::time::Duration;

use super::Gateway;
use super::answer::Answer;
use super::authorize::Release;
use super::exchange::Received;
use super::pipeline::Reply;
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::settle::{self, Outcome};
use crate::action::{self, ActionId, Authority, Code, Note, Notice, Record, State};
use crate::{recipes, wire};

/// How long the agent is kept waiting for a probe to settle an UNKNOWN.
const INLINE_PROBE: Duration = Duration::from_secs(2);

impl Gateway {
    /// A plain read's second line, written only if it fails.
    pub(super) async fn record_failed_read(&self, proposal: &Proposal, received: &Received) -> Result<(), Refusal> {
        let note = match outcome(proposal, received) {
            Outcome::Succeeded { .. } => return Ok(()),
            Outcome::Failed { status, reason } => Note { status: Some(status), ..Note::because(reason) },
            Outcome::NoEffect(reason) | Outcome::Unknown(reason) => Note::because(reason),
        };
        let names = (proposal.agent(), proposal.call.op.id());
        Ok(self.store.append(&Record::brief(proposal.id, &[], State::Failed, names, &note))?.await?)
    }

    /// Runs `sending` to its end, and records it if the client hangs up meanwhile.
    pub(super) async fn note_hang_up<T>(
        &self,
        id: ActionId,
        reply: &mut Reply,
        mut sending: impl Future<Output = T> + Unpin,
    ) -> T {
        self.out.lock().insert(id);
        let received = tokio::select! {
            biased;
            () = reply.closed() => {
                drop(self.store.transact(move |tx| settle::abandon(tx, id)));
                sending.await
            }
            received = &mut sending => received,
        };
        self.out.lock().remove(&id);
        received
    }

    pub(super) async fn conclude(
        self: &Arc<Self>,
        proposal: &Proposal,
        release: Release,
        received: Received,
    ) -> Result<Answer, Refusal> {
        let id = proposal.id;
        let mut outcome = outcome(proposal, &received);
        if let Outcome::Succeeded { opens, .. } = &mut outcome
            && release.sending.authority != Authority::Rule
        {
            *opens = self.opened(proposal, &received);
        }
        let (is_unknown, had_no_effect) =
            (matches!(outcome, Outcome::Unknown(_)), matches!(outcome, Outcome::NoEffect(_)));
        if proposal.classes.is_change() {
            self.gatherer.forget(&proposal.call);
        }
        // AWS's own 5xx has the SDK try again, which is right only if that does no harm.
        let received = match (received, &outcome) {
            (Received::Whole(..), Outcome::Unknown(why)) if !proposal.call.op.model.harmless_to_repeat => {
                Received::Lost(why.clone())
            }
            (received, _) => received,
        };
        let answer = self.answer(proposal, release.unscreen, received).await;

        let (gateway, Release { sending, ticket, .. }) = (self.clone(), release);
        let recording = self.store.transact(move |tx| {
            sending.current(&tx.view())?.map_or(Ok(()), |action| settle::settle(tx, &gateway.terms, action, outcome))
        });
        let recorded = recording.await;
        drop(ticket);
        self.waiters.wake(&proposal.fingerprint);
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

    async fn probe_briefly(self: &Arc<Self>, id: ActionId, answer: Result<Answer, Refusal>) -> Result<Answer, Refusal> {
        let probing = tokio::spawn(self.clone().reconcile(id));
        if answer.is_ok() {
            return answer;
        }
        drop(tokio::time::timeout(INLINE_PROBE, probing).await);
        match self.store.view(|view| action::ending(view, id)) {
            Ok(Some((_, ending))) => Err(Refusal::Recorded(ending)),
            _ => answer,
        }
    }

    fn opened(&self, proposal: &Proposal, received: &Received) -> Option<String> {
        let Received::Whole(answer, _) = received else { return None };
        let op = Some(proposal.call.op).filter(|op| recipes::opens(*op))?;
        let results =
            wire::decode_answer(op, proposal.protocol, answer.status(), answer.headers(), answer.body()).ok()?;
        Some(self.opening_key(proposal, &recipes::opened(&proposal.call, &results)?))
    }
}

/// AWS's error messages can quote the request, so only their codes are recorded.
fn outcome(proposal: &Proposal, received: &Received) -> Outcome {
    let succeeded =
        |status: http::StatusCode, remark| Outcome::Succeeded { status: status.as_u16(), remark, opens: None };
    let lost = if proposal.classes.is_change() { Outcome::Unknown } else { Outcome::NoEffect };
    match received {
        Received::Streaming(answer) => succeeded(answer.status(), None),
        Received::Whole(answer, outcome) => match outcome {
            wire::Outcome::Succeeded { failed_items: 0 } => succeeded(answer.status(), None),
            wire::Outcome::Succeeded { failed_items } => {
                succeeded(answer.status(), Some(format!("{failed_items} of its items failed")))
            }
            wire::Outcome::Refused(error) => Outcome::Failed { status: error.status, reason: error.code.clone() },
            wire::Outcome::Throttled(error) => Outcome::NoEffect(format!("throttled: {}", error.code)),
            wire::Outcome::Untrustworthy(why) => lost(why.clone()),
        },
        Received::Unsent(refusal) => Outcome::NoEffect(format!("not sent: {}", refusal.notice(proposal.id).reason)),
        Received::Lost(why) => lost(why.clone()),
    }
}
