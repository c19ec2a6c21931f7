//! Record, hold and release: asking the store until the call may go, or cannot.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::Gateway;
use super::answer::{self, Answer};
use super::gate::Ticket;
use super::judge::Judged;
use super::pipeline::Reply;
use super::proposal::Proposal;
use super::refusal::Refusal;
use super::waiters::Waiter;
use crate::action::{self, ActionId, Authority, Code, Notice, Released, Sending, Step, Submission};
use crate::identity::AuthError;
use crate::recipes::{self, Freshness};
use crate::users::keys;
use crate::wire::Params;

pub enum Authorized {
    Released(Released, Release),
    /// The answer to this SDK call's first attempt.
    Replayed(Answer),
}

/// The terms on which a call was released.
pub struct Release {
    pub sending: Sending,
    /// A rule or its grant lets the answer keep its secrets.
    pub unscreen: bool,
    pub conditions: Params,
    pub ticket: Ticket,
}

/// How often a request whose facts could not be read tries again.
const POLL: Duration = Duration::from_secs(3);

impl Gateway {
    pub(super) async fn authorize(
        self: &Arc<Self>,
        proposal: &mut Proposal,
        mut judged: Judged,
        reply: &mut Reply,
    ) -> Result<Authorized, Refusal> {
        proposal.fingerprint = self.fingerprint(proposal);
        let mut waiter = self.waiters.join(proposal.agent(), &proposal.fingerprint);
        let mut joined = None;
        loop {
            self.assess(proposal, &mut judged).await?;
            // Nothing executes without a live request.
            if judged.fresh && reply.is_closed() {
                return Err(Refusal::Recorded(Refusal::CLOSING.notice(proposal.id)));
            }
            let (unscreen, grants) = (judged.case.decision.unscreen, judged.grants.clone());
            let conditions = judged
                .case
                .facts
                .as_ref()
                .map(|facts| recipes::conditions(&proposal.call, facts, &judged.case.account));
            let conditions = conditions.unwrap_or_default();
            match self.submit(proposal, judged, joined, conditions.clone()).await? {
                (ticket, Step::Send(released, sending)) => {
                    let unscreen = unscreen
                        || grants.iter().any(|it| it.unscreens && sending.authority == Authority::Grant(it.id));
                    return Ok(Authorized::Released(released, Release { sending, unscreen, conditions, ticket }));
                }
                (_, Step::Tell(notice)) => {
                    self.waiters.wake(&proposal.fingerprint);
                    return Err(Refusal::Recorded(notice));
                }
                (_, Step::Replay(notice)) => {
                    let first = self.replies.get(notice.action).map(answer::buffered);
                    return first.map(Authorized::Replayed).ok_or(Refusal::Recorded(notice));
                }
                (ticket, Step::Wait { notice, until, poll }) => {
                    drop(ticket);
                    joined = Some(notice.action);
                    Box::pin(self.wait(proposal, &mut waiter, reply, notice, until, poll)).await?;
                }
                (ticket, Step::Hash) => {
                    drop(ticket);
                    Box::pin(proposal.hash_upload()).await?;
                }
                (_, Step::Refresh) => {}
            }
            judged = Box::pin(self.judge(proposal, Freshness::Fresh)).await?;
        }
    }

    /// One store transaction, in which the key and the rules must still be the ones that the call was judged with.
    async fn submit(
        self: &Arc<Self>,
        proposal: &Proposal,
        judged: Judged,
        joined: Option<ActionId>,
        conditions: Params,
    ) -> Result<(Ticket, Step), Refusal> {
        let secrets = self.seal(proposal, &judged)?;
        let Judged { case, rules, fresh, grants, .. } = judged;
        let submission = Submission {
            // The request's own id may already be that of the action it waited on.
            id: if joined.is_none() { proposal.id } else { self.ids.next(self.clock.now()) },
            fingerprint: proposal.fingerprint.clone(),
            invocation: proposal.invocation.clone(),
            key: proposal.caller.key.id.clone(),
            secrets,
            harmless_to_repeat: proposal.call.op.model.harmless_to_repeat || !case.classes.is_change(),
            content: proposal.content,
            continues: recipes::continues(&proposal.call).map(|claim| self.opening_key(proposal, &claim)),
            case,
            fresh,
            joined,
            grants: grants.iter().map(|grant| grant.id).collect(),
            conditions,
        };
        let gateway = self.clone();
        let (ticket, commit) = self.gate.pass(proposal.agent(), || {
            self.store.transact(move |tx| {
                match keys::find(&tx.view(), &submission.key)?.filter(|key| !key.has_expired(tx.now())) {
                    None => Ok(None),
                    Some(_) if !Arc::ptr_eq(&rules, &gateway.rules()) => Ok(Some(Step::Refresh)),
                    Some(_) => action::submit(tx, &gateway.terms, submission).map(Some),
                }
            })
        })?;
        Ok((ticket, commit.await?.ok_or(AuthError::UnknownKey)?))
    }

    /// Returns when the store is worth asking again. When the client can wait no longer, `notice` is its answer.
    async fn wait(
        &self,
        proposal: &Proposal,
        waiter: &mut Waiter<'_>,
        reply: &mut Reply,
        notice: Notice,
        expires: Option<Timestamp>,
        poll: bool,
    ) -> Result<(), Refusal> {
        let cap = self.settings.hold_wait.filter(|_| notice.code == Code::Held);
        let give_up =
            proposal.patience.into_iter().chain(cap).min().and_then(|wait| proposal.arrived.checked_add(wait));
        let left = expires.map(|time| time.duration_since(self.clock.now()).try_into().unwrap_or_default());
        let ask_again =
            left.into_iter().chain(poll.then_some(POLL)).min().and_then(|wait| Instant::now().checked_add(wait));
        let (code, reason) = tokio::select! {
            biased;
            () = reply.closed() => (notice.code, notice.reason),
            () = waiter.woken() => match self.gate.check(proposal.agent()) {
                Ok(()) => return Ok(()),
                Err(_) if notice.code != Code::Held => (notice.code, notice.reason),
                Err(_) => (Code::Stopped, action::stop::REASON.into()),
            },
            () = until(give_up.map(Instant::from_std)) => (notice.code, notice.reason),
            () = until(ask_again) => return Ok(()),
            // An SDK retries this, and finds its hold again once the gateway is back.
            () = self.closing(), if notice.code == Code::Held => (Code::Unavailable, "the gateway is shutting down".into()),
        };
        Err(Refusal::Recorded(Notice { code, action: notice.action, reason }))
    }

    /// Leaves out dates, signatures, the user agent and idempotency tokens, which differ between repeats.
    fn fingerprint(&self, proposal: &Proposal) -> String {
        self.bound_hash(proposal, &proposal.call.canonical_bytes())
    }

    pub(super) fn opening_key(&self, proposal: &Proposal, claim: &str) -> String {
        format!("{}/{}", proposal.agent(), self.bound_hash(proposal, claim.as_bytes()))
    }

    fn bound_hash(&self, proposal: &Proposal, what: &[u8]) -> String {
        let Proposal { identity, call, .. } = proposal;
        let [agent, account, principal, region] =
            [proposal.agent(), identity.account(), identity.principal(), &call.region].map(str::as_bytes);
        hex::encode(self.fingerprints.hash(&[agent, account, principal, region, what]).split_at(16).0)
    }
}

async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
