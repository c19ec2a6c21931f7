//! A live request that cannot go yet. It makes lookups only when they could change that.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::admission::CONTINUE_WAIT;
use super::judge::{Judge, Judged, Look};
use super::proposal::Proposal;
use super::refusal::Refusal;
use crate::action::{self, ActionId, Code, Notice, State, review};
use crate::gateway::shared::{GrantMatch, Shared, Stopped, Waiter, Wake};
use crate::identity::Upload;
use crate::rules::RuleSet;
use crate::shares::Memory;
use crate::upstream::jittered;

pub struct Waiting<'a> {
    shared: &'a Shared,
    judge: &'a Judge,
    waiter: Waiter<'a>,
    pause: Duration,
}

/// What the store said, and what the request was judged with.
pub struct Standing {
    pub notice: Notice,
    pub expires: Option<Timestamp>,
    /// Its facts could not be read.
    pub poll: bool,
    pub rules: Arc<RuleSet>,
    pub grants: Vec<GrantMatch>,
}

/// Clients send a larger file in parts, of which only the opening call is held.
const MAX_TAKEN_IN: usize = 32 << 20;
/// Room for the next block.
const STEP: usize = 512 << 10;

const FIRST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl<'a> Waiting<'a> {
    /// Made before the store is asked, so that no change is missed.
    pub fn new(shared: &'a Shared, judge: &'a Judge, proposal: &Proposal) -> Self {
        Self { shared, judge, waiter: shared.waiters.join(proposal.agent(), &proposal.fingerprint), pause: FIRST_PAUSE }
    }

    /// Returns when the store is worth asking again, with a new judgment unless the request's own action has moved.
    pub async fn until_changed(&mut self, proposal: &Proposal, standing: &Standing) -> Result<Option<Judged>, Refusal> {
        let Shared { clock, store, .. } = self.shared;
        let id = standing.notice.action;
        let left = standing.expires.map(|time| time.duration_since(clock.now()).try_into().unwrap_or_default());
        let expiry = left.and_then(|left| Instant::now().checked_add(left));
        let mut next_look = standing.poll.then(|| self.next_poll());
        loop {
            let judge = self.judge;
            let looked = async {
                until(next_look).await;
                judge.judge(proposal, Look::BACKGROUND).await
            };
            let wake = tokio::select! {
                biased;
                wake = self.waiter.woken() => wake,
                () = until(expiry) => store.transact(move |tx| review::open(tx, id, &[])).await.map(|_| Wake::Own)?,
                judged = looked => match judged {
                    Err(Refusal::Unavailable(_)) => {
                        next_look = Some(self.next_poll());
                        continue;
                    }
                    judged => return judged.map(Some),
                },
            };
            if let Some(notice) = self.ending(proposal, &standing.notice)? {
                return Err(Refusal::Recorded(notice));
            }
            if wake == Wake::Own || standing.notice.code != Code::Held {
                return Ok(None);
            }
            if self.may_be_judged_otherwise(proposal, standing, id)? {
                next_look = Some(Instant::now());
            }
        }
    }

    /// What to tell the agent, if its request cannot go on whatever the facts are.
    fn ending(&self, proposal: &Proposal, notice: &Notice) -> Result<Option<Notice>, Refusal> {
        let stopped = self.shared.gate.check(proposal.party()).err();
        if notice.code != Code::Held {
            return Ok(stopped.map(|_| notice.clone()));
        }
        if let Some(Stopped(reason)) = stopped {
            return Ok(Some(Notice { code: Code::Stopped, action: notice.action, reason: reason.into() }));
        }
        // If another request used its approval, it is a second call, and gets a hold of its own.
        let ending = self.shared.store.view(|view| action::ending(view, notice.action))?;
        Ok(ending.filter(|(state, _)| !matches!(state, State::Succeeded | State::Failed)).map(|(_, ending)| ending))
    }

    /// By the facts on its card, with the rules and grants that there are now.
    fn may_be_judged_otherwise(&self, proposal: &Proposal, standing: &Standing, id: ActionId) -> Result<bool, Refusal> {
        let held = self.shared.store.view(|view| action::find(view, id))?;
        let Some(held) = held.filter(|it| it.state == State::HeldForReview && proposal.exposure.is_none()) else {
            return Ok(true);
        };
        let plans = self.shared.plans.of(proposal.agent(), self.shared.clock.now())?;
        if plans.iter().any(|plan| plan.since >= id.made() && !plan.calls_of(proposal.call.op.id()).is_empty()) {
            return Ok(true);
        }
        let (rules, question) = (self.shared.rules.get(), held.case.question(&proposal.call));
        let decision = rules.decide(&question);
        // The card has only the history that the earlier rules read.
        if rules.history_keys(&question) != standing.rules.history_keys(&question)
            || decision != standing.rules.decide(&question)
        {
            return Ok(true);
        }
        let given = self.shared.grants.of(proposal.agent())?;
        let mut matches = given.iter().filter_map(|grant| grant.matches(&rules, &question, &decision));
        Ok(matches.any(|grant| standing.grants.iter().all(|known| known.id != grant.id)))
    }

    fn next_poll(&mut self) -> Instant {
        let pause = self.pause;
        self.pause = LONGEST_PAUSE.min(pause * 2);
        Instant::now() + jittered(pause)
    }
}

/// A client's hang-up comes behind the rest of its upload, so that is taken in while it waits, as far as its agent's
/// share allows. Returns only if the upload can no longer be completed.
pub async fn take_in(upload: Option<&mut Upload>, memory: &mut Memory, arrived: Instant) {
    if let Some(upload) = upload {
        // Until then, a client that asked for `100 Continue` can be turned away without having sent anything.
        sleep_until(arrived + CONTINUE_WAIT).await;
        let mut bytes = memory.bytes().saturating_sub(STEP);
        while bytes < MAX_TAKEN_IN && memory.grow_to(bytes + STEP, Duration::ZERO).await.is_ok() {
            let Some(taken) = upload.take_in_block().await else { break };
            bytes = taken.try_into().unwrap_or(MAX_TAKEN_IN);
        }
        memory.shrink_to(bytes);
        if upload.is_broken() {
            return;
        }
    }
    std::future::pending().await
}

pub async fn until(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}
