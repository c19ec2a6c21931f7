//! Record, hold and release: asking the store until the call may go, or cannot.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::answer::Answer;
use super::creating::{self, Before};
use super::fingerprint::Fingerprints;
use super::judge::{Judge, Judged, Look};
use super::keeping::Replaced;
use super::proposal::Proposal;
use super::refusal::Refusal;
use super::waiting::{Standing, Waiting, take_in, until};
use super::{plans, preparation};
use crate::action::{
    self, ActionId, Authority, Case, Code, Next, Notice, Released, Sending, Step, Submission, repeats,
};
use crate::facts::Facts;
use crate::gateway::shared::{Shared, Ticket};
use crate::identity::AuthError;
use crate::recipes;
use crate::shares::Reservation;
use crate::upstream::Identity;
use crate::users::keys;

pub struct Authorizer {
    shared: Arc<Shared>,
    pub fingerprints: Fingerprints,
    /// The most that a held request waits, however patient its client.
    hold_wait: Option<Duration>,
}

pub enum Authorized {
    /// With its connection's place in the agent's share.
    Released { released: Released<Identity>, connection: Reservation, release: Release },
    /// An SDK's retry of an action that has ended.
    Replay(Notice),
}

/// The terms on which a call was released.
pub struct Release {
    pub sending: Sending,
    /// A rule or its grant lets the answer keep its secrets.
    pub unscreen: bool,
    /// It acts on two things of one type, so a refusal may come between them.
    pub is_on_several: bool,
    /// What it was released with.
    pub case: Arc<Case>,
    pub before: Option<Box<Before>>,
    pub replaced: Option<Arc<Replaced>>,
    pub ticket: Ticket,
}

/// Where the answer goes. It closes when the client hangs up.
pub type AnswerSender = oneshot::Sender<Result<Answer, Refusal>>;

impl Authorizer {
    pub fn new(shared: Arc<Shared>, hold_wait: Option<Duration>) -> Self {
        Self { fingerprints: Fingerprints::new(&shared.vault), shared, hold_wait }
    }

    pub async fn authorize(
        &self,
        judge: &Judge,
        proposal: &mut Proposal,
        mut judged: Judged,
        sender: &mut AnswerSender,
    ) -> Result<Authorized, Refusal> {
        self.identify(proposal, &judged)?;
        let mut waiting = Waiting::new(&self.shared, judge, proposal);
        let (mut joined, mut before) = (None, None);
        loop {
            judge.assess(proposal, &mut judged).await?;
            let listed = judged.replaced.as_ref().map(|it| it.earlier.clone());
            if before.is_none() || listed.is_some() {
                before = creating::before(&self.shared, proposal, &judged.case, listed).await;
            }
            // Nothing executes without a live request.
            if judged.fresh && sender.is_closed() {
                return Err(Refusal::HungUp);
            }
            let (unscreen, grants) = (judged.case.decision.unscreen, judged.grants.clone());
            let (rules, kept) = (judged.rules.clone(), judged.kept.take());
            let is_on_several = judged.case.facts.as_ref().is_some_and(Facts::is_on_several);
            let (case, replaced) = (judged.case.clone(), judged.replaced.clone());
            let (step, connection) = self.submit_with_connection(judge, proposal, judged, joined, sender).await?;
            let next = match step {
                (ticket, Step::Send(released, sending)) => {
                    let connection = connection.ok_or(Refusal::CLOSING)?;
                    let unscreen = unscreen
                        || grants.iter().any(|it| it.unscreens && sending.authority == Authority::Grant(it.id));
                    return Ok(Authorized::Released {
                        released,
                        connection,
                        release: Release { sending, unscreen, is_on_several, case, before, replaced, ticket },
                    });
                }
                (_, Step::Keep(request, next)) => {
                    proposal.request = Some(request);
                    next
                }
            };
            drop(connection);
            let look = match next {
                Next::Refresh => Look { kept, ..Look::FRESH },
                // It would have been sent, if its facts were not stale.
                Next::Connect => Look::anew(proposal),
                _ => Look::FRESH,
            };
            let mut rejudged = None;
            match next {
                Next::Tell(notice) => {
                    self.shared.waiters.wake(&proposal.fingerprint);
                    return Err(Refusal::Recorded(notice));
                }
                Next::Replay(notice) => return Ok(Authorized::Replay(notice)),
                Next::Wait { notice, until, poll } => {
                    (joined, before) = (Some(notice.action), None);
                    let standing = Standing { notice, expires: until, poll, rules, grants };
                    rejudged = Box::pin(self.wait(proposal, &mut waiting, sender, standing)).await?;
                }
                Next::Hash => Box::pin(proposal.hash_upload()).await?,
                Next::Refresh | Next::Connect => {}
            }
            judged = match rejudged {
                Some(judged) => judged,
                None => tokio::select! {
                    biased;
                    () = sender.closed() => return Err(Refusal::HungUp),
                    judged = Box::pin(judge.judge(proposal, look)) => judged?,
                },
            };
            if let Some(earlier) = proposal.essence.as_ref().map(|_| proposal.fingerprint.clone()) {
                self.identify(proposal, &judged)?;
                if proposal.fingerprint != earlier {
                    waiting = Waiting::new(&self.shared, judge, proposal);
                }
            }
        }
    }

    fn identify(&self, proposal: &mut Proposal, judged: &Judged) -> Result<(), Refusal> {
        (proposal.fingerprint, proposal.essence) = match repeats::of(proposal.call.op) {
            Some(entry) => {
                let (fingerprint, essence) = self.fingerprints.essence(&self.shared.store, proposal, judged, entry)?;
                (fingerprint, Some(Box::new(essence)))
            }
            None => (self.fingerprints.of(proposal, &proposal.call), None),
        };
        Ok(())
    }

    /// Only a call that is to be sent waits for a connection to AWS, and it has used nothing up by then. So a retry
    /// learns what became of its first attempt however busy its agent is.
    async fn submit_with_connection(
        &self,
        judge: &Judge,
        proposal: &mut Proposal,
        judged: Judged,
        joined: Option<ActionId>,
        sender: &mut AnswerSender,
    ) -> Result<((Ticket, Step<Identity>), Option<Reservation>), Refusal> {
        // A person may approve a call without one fact, and the others must still be those of now.
        if judged.is_stale {
            return Ok((Box::pin(self.submit(judge, proposal, judged, joined, false)).await?, None));
        }
        let mut connection = proposal.share.try_connect_upstream();
        if connection.is_none() {
            match Box::pin(self.submit(judge, proposal, judged.clone(), joined, false)).await? {
                (_, Step::Keep(request, Next::Connect)) => proposal.request = Some(request),
                step => return Ok((step, None)),
            }
            connection = tokio::select! {
                biased;
                () = sender.closed() => return Err(Refusal::HungUp),
                connection = proposal.share.connect_upstream() => Some(connection?),
            };
        }
        Ok((self.submit(judge, proposal, judged, joined, true).await?, connection))
    }

    /// One store transaction, in which the key and the rules must still be the ones that the call was judged with.
    async fn submit(
        &self,
        judge: &Judge,
        proposal: &mut Proposal,
        mut judged: Judged,
        joined: Option<ActionId>,
        has_connection: bool,
    ) -> Result<(Ticket, Step<Identity>), Refusal> {
        let plan = plans::claim(&self.shared, judge, proposal, &mut judged)?;
        let secrets = judge.seal(proposal, &judged)?;
        let draft = judged.replaced.as_ref().map(|it| it.draft(&self.shared, proposal)).transpose()?;
        let (Judged { case, rules, fresh, grants, .. }, mut request) = (judged, proposal.take_request()?);
        let conditions = case.facts.as_ref().map(|facts| recipes::conditions(&proposal.call, facts, &case.account));
        request.set_conditions(conditions.unwrap_or_default())?;
        let essence = proposal.essence.as_deref();
        let stands = essence.and_then(|essence| essence.opens.as_ref());
        let part_of = recipes::continues(&proposal.call).filter(|_| !preparation::may_replace_asset(proposal, &case));
        let part_of = part_of.map(|claim| self.fingerprints.opening_key(proposal, &claim));
        let submission = Submission {
            fingerprint: proposal.fingerprint.clone(),
            invocation: proposal.invocation.clone(),
            key: proposal.caller.key.id.clone(),
            secrets,
            harmless_to_repeat: proposal.call.op.model.harmless_to_repeat
                || !case.classes.is_change()
                || stands.is_some(),
            continues: part_of.or_else(|| Some(stands?.key.clone())),
            is_of_draft: essence.is_some_and(|essence| essence.is_of_draft),
            cap: action::grant::CostCap::of(&case, &rules, &proposal.call),
            plan,
            step: None,
            draft,
            case,
            fresh,
            has_connection,
            joined,
            grants: grants.iter().map(|grant| grant.id).collect(),
        };
        let shared = self.shared.clone();
        let (ticket, commit) = self.shared.gate.pass(proposal.party(), || {
            let Submission { fingerprint, invocation, .. } = &submission;
            self.shared.store.will_read(|expected| action::expect_call(expected, fingerprint, invocation.as_deref()));
            self.shared.store.transact(move |tx| {
                let has_key = keys::find(&tx.view(), &submission.key)?.is_some_and(|key| !key.has_expired(tx.now()));
                match has_key || submission.case.is_by_operator() {
                    false => Ok(None),
                    true if !Arc::ptr_eq(&rules, &shared.rules.get()) => Ok(Some(Step::Keep(request, Next::Refresh))),
                    true => action::submit(tx, &shared.actions, submission, request).map(Some),
                }
            })
        })?;
        Ok((ticket, commit.await?.ok_or(AuthError::UnknownKey)?))
    }

    /// When the client can wait no longer, the standing's notice is its answer.
    async fn wait(
        &self,
        proposal: &mut Proposal,
        waiting: &mut Waiting<'_>,
        sender: &mut AnswerSender,
        standing: Standing,
    ) -> Result<Option<Judged>, Refusal> {
        let is_held = standing.notice.code == Code::Held;
        let patience = proposal.patience().into_iter().chain(self.hold_wait.filter(|_| is_held)).min();
        let mut request = proposal.take_request()?;
        let mut memory = proposal.upload_memory.take().unwrap_or_else(|| proposal.share.memory_for_held_upload());
        let refused = || Err(Refusal::Recorded(standing.notice.clone()));
        let ended = tokio::select! {
            biased;
            () = sender.closed() => refused(),
            changed = waiting.until_changed(proposal, &standing) => changed,
            () = until(patience.and_then(|wait| proposal.arrived.checked_add(wait))) => refused(),
            // An SDK retries this, and finds its hold again once the gateway is back.
            () = self.shared.closing(), if is_held => {
                let reason = "the gateway is shutting down".into();
                Err(Refusal::Recorded(Notice { code: Code::Unavailable, reason, ..standing.notice.clone() }))
            }
            () = take_in(request.upload_mut(), &mut memory, proposal.arrived) => refused(),
        };
        (proposal.request, proposal.upload_memory) = (Some(request), Some(memory));
        ended
    }
}
