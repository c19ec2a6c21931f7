//! One lookup, from the question to an answer that is not worth asking for again.

use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use http::StatusCode;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::error::LookUpError;
use super::handle::Upstream;
use super::identity::Identity;
use super::traffic::{Kept, Lane, LookupKey, Pace, ReadResult, SharedLookup};
use crate::catalog::{self, Class, Op};
use crate::recipes::{ReadError, Reader};
use crate::shares::{OverShare, Share};
use crate::vault;
use crate::wire::{self, Params};

/// The lookups for one call, made as its upstream identity.
pub struct UpstreamReader<'a> {
    upstream: &'a Upstream,
    identity: &'a Identity,
    /// Whose they count against. A probe is nobody's: few run at a time.
    share: Option<&'a Share>,
    agent: Option<&'a str>,
    kept: Option<&'a Kept>,
    lane: Lane,
    deadline: Option<Instant>,
    /// An answer from any time after this will do. Otherwise none may be older than its question.
    since: Option<Instant>,
    unfinished: OnceLock<Unfinished>,
    /// How many were given up on, and the first one's error.
    failures: (AtomicUsize, OnceLock<ReadError>),
    /// The first throttle or other fault, even if the lookup was tried again.
    first_fault: OnceLock<ReadError>,
    /// It has an answer that a repeat of the call need not ask for.
    has_progress: AtomicBool,
}

/// The gateway itself kept a lookup back. That is no reason to ask a person.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unfinished {
    #[error(transparent)]
    OverShare(#[from] OverShare),
    #[error(
        "the gateway is still reading its targets, at a pace that leaves most of the quota for {0} to the account's \
         owner; a repeat goes on from here"
    )]
    Late(String),
}

/// For all the tries of one lookup, not counting the wait for its turns.
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const PAUSE_DOUBLINGS: u32 = 4;
const WAIT_IF_STALLED: Duration = Duration::from_secs(1);
const TRIES_IF_THROTTLED: u32 = 6;
/// While AWS serves other lookups, this one needs only to outlast the seconds in which a high pace is halved.
const PATIENCE_IF_OUTPACED: Duration = Duration::from_secs(20);
const LAST_TRY_BEFORE_DEADLINE: Duration = Duration::from_millis(500);
const TRIES: u32 = 3;
/// After this many, AWS is not answering, and the rest of a call's lookups are not made.
const MAX_FAILURES: usize = 16;

impl<'a> UpstreamReader<'a> {
    pub fn new(identity: &'a Identity, share: Option<&'a Share>) -> Self {
        let upstream = identity.upstream();
        let lane = Lane { owner: share.map_or(0, |share| std::ptr::from_ref(share).addr()), is_background: false };
        let (unfinished, failures, first_fault, has_progress) = Default::default();
        Self {
            upstream,
            identity,
            share,
            agent: None,
            kept: None,
            lane,
            deadline: None,
            since: None,
            unfinished,
            failures,
            first_fault,
            has_progress,
        }
    }

    /// What the identity may not read is asked again as the gateway. That is only for facts, which no agent is shown.
    pub fn for_facts(self, agent: &'a str) -> Self {
        Self { agent: Some(agent), ..self }
    }

    pub fn keeping(self, kept: Option<&'a Kept>) -> Self {
        Self { kept, ..self }
    }

    pub fn in_background(self, is_background: bool) -> Self {
        Self { lane: Lane { is_background, ..self.lane }, ..self }
    }

    pub fn until(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// It also takes the answers to others' lookups that are still out, if they are as new as those that it keeps. That is
    /// not for facts which later calls are given.
    pub fn sharing(self) -> Self {
        Self { since: self.kept.map(Kept::began), ..self }
    }

    pub fn kept(&self) -> Option<&'a Kept> {
        self.kept
    }

    pub fn finish(self) -> Result<(), Unfinished> {
        self.unfinished.into_inner().map_or(Ok(()), Err)
    }

    /// `None` if S3 does not say.
    pub async fn bucket_region(&self, bucket: &str) -> Result<Option<String>, Unfinished> {
        let (upstream, traffic) = (self.upstream, &self.upstream.0.traffic);
        let Some(op) = catalog::operation("s3:HeadBucket") else { return Ok(None) };
        if let Some(known) = traffic.bucket_region(self.identity.account(), bucket) {
            return Ok(known);
        }
        let pace = traffic.pace(self.identity.account(), upstream.region(), op);
        timeout(PATIENCE, pace.turn(self.lane)).await.map_err(|_| Unfinished::Late(op.id().to_owned()))?;
        let _connection = match self.share {
            Some(share) => Some(share.connect_for_lookup().await?),
            None => None,
        };
        let Some(answer) = upstream.head_bucket(self.identity, op, bucket).await else { return Ok(None) };
        // S3's `SlowDown`, which has no body to say so in.
        pace.note_answer(answer.status() == StatusCode::SERVICE_UNAVAILABLE);
        let region = wire::bucket_region(&answer, upstream.region());
        if region.is_some() || answer.status().is_success() {
            traffic.note_bucket_region(self.identity.account(), bucket, region.clone());
        }
        Ok(region)
    }

    async fn read_anew(&self, key: LookupKey, op: Op, region: &str, params: &Params) -> Result<ReadResult, Unfinished> {
        let answer = match self.failures.1.get().filter(|_| self.failures.0.load(Ordering::Relaxed) >= MAX_FAILURES) {
            Some(error) => Err(error.clone()),
            None => self.ask_in_time(key, op, region, params).await?,
        };
        if let Some(error) = answer.as_ref().err().filter(|error| error.may_pass()) {
            self.failures.0.fetch_add(1, Ordering::Relaxed);
            self.failures.1.get_or_init(|| error.clone());
        } else {
            self.has_progress.store(true, Ordering::Relaxed);
        }
        if let Some(kept) = self.kept {
            kept.add(key, &answer).await;
        }
        Ok(answer)
    }

    /// Where AWS has given nothing but faults by the deadline, a repeat would get no further, so the lookup has failed.
    async fn ask_in_time(
        &self,
        key: LookupKey,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<ReadResult, Unfinished> {
        let shared = self.upstream.0.traffic.join(key, self.lane, self.since);
        let answer = shared.answer.get_or_try_init(|| self.ask_whoever_may(&shared, op, region, params));
        let Some(deadline) = self.deadline else { return answer.await.cloned() };
        if let Ok(answer) = timeout_at(deadline, answer).await {
            return answer.cloned();
        }
        let fault = self.first_fault.get().filter(|_| !self.has_progress.load(Ordering::Relaxed));
        fault.map(|fault| Err(fault.clone())).ok_or_else(|| Unfinished::Late(op.id().to_owned()))
    }

    /// An identity that was denied a moment ago is asked last, which halves the lookups of a role that reads nothing.
    async fn ask_whoever_may(
        &self,
        shared: &SharedLookup,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<ReadResult, Unfinished> {
        let traffic = &self.upstream.0.traffic;
        let mut identities = self.identities(op, params).await;
        identities.sort_by_key(|identity| traffic.was_denied(identity.principal(), op));
        let mut answer = Ok(Params::new());
        for identity in &identities {
            answer = self.ask_patiently(identity, shared, op, region, params).await?;
            if !answer.as_ref().is_err_and(ReadError::is_denied) {
                break;
            }
            traffic.note_denial(identity.principal(), op);
        }
        Ok(answer)
    }

    /// The call's, and the gateway's in the same account. In another, the same question would be about a namesake.
    async fn identities(&self, op: Op, params: &Params) -> Vec<Identity> {
        let mut identities = vec![self.identity.clone()];
        if let Some(agent) = self.agent {
            identities.extend(self.upstream.identity(agent).await);
            // `--role` bounds the data that is read on an agent's word.
            if op.classes(params).iter().all(|class| class == Class::Read) {
                identities.extend(self.upstream.own_identity().await);
            }
        }
        identities.dedup_by(|one, other| one.source == other.source);
        identities.retain(|identity| identity.account() == self.identity.account());
        identities
    }

    async fn ask_patiently(
        &self,
        identity: &Identity,
        shared: &SharedLookup,
        op: Op,
        region: &str,
        params: &Params,
    ) -> Result<ReadResult, Unfinished> {
        let pace = self.upstream.0.traffic.pace(identity.account(), region, op);
        let (mut throttles, mut faults, mut patience, began) = (0, 0, PATIENCE, Instant::now());
        if !self.has_turn(&pace).await {
            return Ok(Err(ReadError::Unanswered(format!("AWS throttles every {}", op.id()))));
        }
        loop {
            shared.note_sent();
            let sent = Instant::now();
            let asking = self.upstream.look_up(identity, self.share, op, region, params.clone());
            let answer = match timeout(patience, asking).await {
                Ok(Ok(results)) => Ok(results),
                Ok(Err(LookUpError::Aws(error))) => Err(ReadError::Aws(error)),
                Ok(Err(LookUpError::OverShare(over))) => return Err(over.into()),
                Ok(Err(LookUpError::Failed(why))) => Err(ReadError::Unanswered(why)),
                Ok(Err(LookUpError::Unfit(why))) => return Ok(Err(ReadError::Unfit(why))),
                Err(_) => return Ok(Err(ReadError::Unanswered(format!("no answer within {PATIENCE:?}")))),
            };
            let is_throttle = answer.as_ref().is_err_and(ReadError::is_throttled);
            pace.note_answer(is_throttle);
            patience = patience.saturating_sub(sent.elapsed());
            let has_tries = if is_throttle {
                throttles += 1;
                throttles < TRIES_IF_THROTTLED || pace.has_served_since(began) && began.elapsed() < PATIENCE_IF_OUTPACED
            } else {
                faults += 1;
                faults < TRIES
            };
            let Some(fault) = answer.as_ref().err().filter(|error| error.may_pass()) else { return Ok(answer) };
            self.first_fault.get_or_init(|| fault.clone());
            if !(has_tries && !pace.is_stalled() && self.has_next_turn(&pace, throttles + faults).await) {
                return Ok(answer);
            }
        }
    }

    /// A repeat of the call would begin the tries anew, so a lookup that keeps failing ends before the deadline does.
    async fn has_next_turn(&self, pace: &Pace, tries: u32) -> bool {
        let turn = async {
            sleep(jittered(FIRST_PAUSE * (1 << PAUSE_DOUBLINGS.min(tries - 1)))).await;
            self.has_turn(pace).await
        };
        match self.deadline.filter(|_| tries > 1) {
            Some(deadline) => timeout_at(deadline - LAST_TRY_BEFORE_DEADLINE, turn).await.unwrap_or(false),
            None => turn.await,
        }
    }

    /// False if the wait is long because AWS throttles, and not because there is much to read.
    async fn has_turn(&self, pace: &Pace) -> bool {
        let mut turn = pin!(pace.turn(self.lane));
        while timeout(WAIT_IF_STALLED, &mut turn).await.is_err() {
            if pace.is_stalled() {
                return false;
            }
        }
        true
    }

    fn key(&self, op: Op, region: &str, params: &Params) -> LookupKey {
        let asked = (self.identity.principal(), self.agent.is_some(), op.id(), region, params);
        Sha256::digest(serde_json::to_vec(&asked).unwrap_or_default()).into()
    }
}

impl Reader for UpstreamReader<'_> {
    async fn read(&self, op: Op, region: &str, params: Params) -> ReadResult {
        let key = self.key(op, region, &params);
        if let Some(answer) = self.kept.and_then(|kept| kept.get(&key)) {
            return answer;
        }
        let answer = match self.unfinished.get() {
            Some(unfinished) => Err(unfinished.clone()),
            None => Box::pin(self.read_anew(key, op, region, &params)).await,
        };
        answer.unwrap_or_else(|why| Err(ReadError::Unanswered(self.unfinished.get_or_init(|| why).to_string())))
    }
}

/// From half of `pause` to all of it, so that what failed together does not come back together.
pub fn jittered(pause: Duration) -> Duration {
    let [chance] = vault::random().unwrap_or_default();
    pause / 2 + pause / 2 * u32::from(chance) / u32::from(u8::MAX)
}
