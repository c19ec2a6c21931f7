//! One call, from the agent's request to the agent's answer.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use http::request::Parts;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use tokio::sync::oneshot;

use super::admission::{Admission, Admitted};
use super::answer::{self, Answer};
use super::authorize::{AnswerSender, Authorized, Authorizer, Release};
use super::exchange::Received;
use super::judge::{Judge, Judged, Look};
use super::outcome::Recorder;
use super::proposal::Proposal;
use super::refusal::{self, Known, Refusal};
use super::respond::Responder;
use super::secret_read::Spare;
use super::{creating, exchange, harmless, keeping, plans, preparation};
use crate::action::awaited::Creations;
use crate::action::{self, Party};
use crate::catalog::{Class, Classes};
use crate::gateway::settings::Settings;
use crate::gateway::shared::Shared;
use crate::gateway::upkeep::Reconciler;
use crate::listener::Connection;
use crate::recipes::Edits;
use crate::screen::Screen;
use crate::shares::may_step_aside;
use crate::upstream::{Kept, Token};

pub struct Agents {
    pub(super) shared: Arc<Shared>,
    pub(super) admission: Admission,
    pub(super) judge: Judge,
    pub(super) authorizer: Authorizer,
    responder: Responder,
    recorder: Recorder,
}

impl Agents {
    pub(in crate::gateway) fn new(
        shared: Arc<Shared>,
        reconciler: Arc<Reconciler>,
        settings: Settings,
    ) -> anyhow::Result<Self> {
        let Settings { host_names, limits, guard, assessor, hold_wait, hosts_files, is_tls, .. } = settings;
        let screen = Arc::new(Screen::new(&shared.vault)?);
        Ok(Self {
            admission: Admission::new(shared.clone(), host_names, is_tls, &limits),
            judge: Judge::new(shared.clone(), screen.clone(), guard, assessor, is_tls),
            authorizer: Authorizer::new(shared.clone(), hold_wait),
            responder: Responder::new(shared.clone(), screen, hosts_files, is_tls),
            recorder: Recorder::new(shared.clone(), reconciler),
            shared,
        })
    }

    /// Never fails: whatever goes wrong becomes an error in the protocol that the agent spoke.
    pub async fn serve(self: Arc<Self>, request: Request<Incoming>, connection: Connection) -> Answer {
        let served = may_step_aside(async move {
            let ((parts, body), mut known) = (request.into_parts(), Known::default());
            let answer = self.call(&parts, body, &connection, &mut known).await;
            self.shared.requests.count(answer.as_ref().err().map(|refusal| refusal.explain().0));
            let answer = match answer {
                Ok(answer) => answer::to_form(answer, known.form_answer.as_deref()),
                Err(refusal) => Box::pin(refusal::answer(&self.shared, refusal, &parts, &known)).await,
            };
            if known.is_last_on_connection { answer::closing(answer) } else { answer }
        });
        served.await.unwrap_or_else(|| answer::bare(StatusCode::SERVICE_UNAVAILABLE))
    }

    async fn call(
        self: &Arc<Self>,
        parts: &Parts,
        body: Incoming,
        connection: &Connection,
        known: &mut Known,
    ) -> Result<Answer, Refusal> {
        // Authenticate and decode, within the agent's share.
        let mut admitted: Admitted = self.admission.admit(parts, body, connection, known).await?;
        // A stopped agent does not get the gateway to look things up for it either.
        self.shared.gate.check(admitted.caller.party())?;
        let identity = self.shared.callers.identity(&admitted.caller).await?;
        self.shared.gate.check(Party { account: identity.account(), ..admitted.caller.party() })?;
        if admitted.decoded.call.op.is_token() {
            // Nobody is asked about one that could not be signed.
            Token::of(&admitted.decoded.call).map_err(Refusal::Malformed)?;
        } else if admitted.decoded.call.op.is_own() {
            let proposal = Proposal::new(admitted, identity, None, parts);
            return Box::pin(plans::answer(&self.shared, &self.judge, &self.authorizer.fingerprints, proposal)).await;
        }
        let restored = self.judge.restore(&mut admitted, &identity, parts).await?;
        let spare = Spare::of(&admitted, &identity, parts).filter(|_| restored.is_none());
        let mut proposal = Proposal::new(admitted, identity, restored, parts);
        if !proposal.is_ordinary_read() && proposal.identity.upstream().is_aws() && harmless::is_dry_run(&proposal.call)
        {
            proposal.classes = Classes::default().with(Class::Read);
        }
        take_turns().await;

        // A call that turns out to read a secret starts again from here, as a `read-secret`.
        match (self.decide(proposal, parts).await, spare) {
            (Err(Refusal::Exposes(exposure)), Some(spare)) => {
                Box::pin(async { self.decide(spare.propose(exposure, parts).await?, parts).await }).await
            }
            (answer, _) => answer,
        }
    }

    pub(super) async fn decide(
        self: &Arc<Self>,
        mut proposal: Box<Proposal>,
        parts: &Parts,
    ) -> Result<Answer, Refusal> {
        // Gather facts, and ask the rules.
        let look = match proposal.step {
            Some(_) => Look::FRESH,
            None if proposal.classes.is_change() && plans::is_expected(&self.shared, &proposal)? => Look::IDENTIFIED,
            None => Look::FIRST,
        };
        let mut judged = self.judge.judge(&proposal, look).await?;
        if proposal.classes.is_change() && preparation::may_be_asset(&proposal, &judged.case, &judged.rules) {
            Box::pin(preparation::check_upload(&mut proposal)).await?;
            judged = Box::pin(self.judge.judge(&proposal, Look::FRESH)).await?;
        }
        proposal.fit_memory(&judged.case);
        if judged.case.is_plain_read() && judged.grants.is_empty() {
            return self.read(proposal, &judged).await;
        }
        self.responder.foresee(&proposal, &judged.case.decision).await?;

        // From here on the call is a task of its own, which a client that hangs up does not cancel.
        let (sender, answer) = oneshot::channel();
        tokio::spawn(may_step_aside(self.clone().act(proposal.with_client(parts), judged, sender)));
        answer.await.unwrap_or(Err(Refusal::CLOSING))
    }

    /// A plain read. Its record is committed while AWS works and the answer is screened, and the agent waits for it.
    async fn read(&self, mut proposal: Box<Proposal>, Judged { case, .. }: &Judged) -> Result<Answer, Refusal> {
        let Shared { gate, store, actions, clock, .. } = &*self.shared;
        let (connection, request) = (proposal.share.connect_upstream().await?, proposal.take_request()?);
        let (_ticket, release) =
            gate.pass(proposal.party(), || action::release_read(store, (&actions.ids, clock.now()), case, request))?;
        let action::ReleasedRead { released, read, recorded } = release?.ok_or(Refusal::CLOSING)?;
        let id = read.id();
        let received = exchange::exchange(released, connection, &mut proposal).await;
        let succeeded = self.recorder.record_if_failed(read, case, &received).await?;
        let answer = self.responder.answer(id, &proposal, case.decision.unscreen, received).await;
        self.recorder.record_if_withheld(succeeded, case, &answer).await?;
        recorded.await?;
        answer.map(|answer| answer::counted(answer, proposal.answer_memory))
    }

    /// Any other call. Nothing is sent before its record is durable, and no answer is given before its outcome's is.
    async fn act(self: Arc<Self>, mut proposal: Box<Proposal>, judged: Judged, mut sender: AnswerSender) {
        proposal.memory.step_aside_if_large().await;
        // Ask the assessor, record, hold, release.
        let answer = match self.authorizer.authorize(&self.judge, &mut proposal, judged, &mut sender).await {
            Ok(Authorized::Released { released, connection, release }) => {
                // Sign and send.
                let (id, share) = (release.sending.action, proposal.share.clone());
                let received = {
                    let sending = pin!(exchange::exchange(released, connection, &mut proposal));
                    self.recorder.watch_for_hang_up(id, &share, &mut sender, sending).await
                };
                self.judge.note_sent(&proposal, &received);
                let effects = match release.before.is_some() || release.replaced.is_some() {
                    true => Box::pin(self.effects(&proposal, &release, &received)).await,
                    false => (None, None),
                };
                // Screen, and record the outcome.
                self.recorder.conclude(&self.authorizer, &self.responder, &proposal, release, received, effects).await
            }
            Ok(Authorized::Replay(notice)) => self.responder.replay(notice, &mut proposal.answer_memory).await,
            Err(refusal) => Err(Box::pin(proposal.drain(refusal)).await),
        };
        drop(sender.send(answer.map(|answer| answer::counted(answer, proposal.answer_memory))));
    }

    /// What a change made, and what it left of the settings that it replaced. The two share their lookups.
    async fn effects(
        &self,
        proposal: &Proposal,
        Release { case, before, replaced, .. }: &Release,
        received: &Received,
    ) -> (Option<Creations>, Option<Edits>) {
        let reading = (proposal, &Kept::new(&proposal.share));
        let made = match before {
            Some(before) => creating::made(&self.shared, reading, case, before, received).await,
            None => None,
        };
        let Some(replaced) = replaced.as_ref().filter(|_| received.is_success()) else { return (made, None) };
        let edits = keeping::after(reading, case, replaced, received, made.as_ref().map_or(&[], |it| &it.made)).await;
        (made, Some(edits))
    }
}

/// Lets the other calls that are ready get this far first. The code for a whole call does not fit in a core's cache, so
/// under load this saves a tenth of a change's time. Unlike tokio's `yield_now`, it does not wait for a poll of sockets.
async fn take_turns() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
