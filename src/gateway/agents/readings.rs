//! Keeps what was read for a call that could not be read whole, so that its next attempt goes on from there.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::proposal::Proposal;
use crate::upstream::Kept;

pub struct Readings {
    unfinished: Mutex<LruCache<[u8; 32], Arc<Kept>>>,
}

/// One attempt's. Unless it is finished it is set aside, also when its client hangs up.
pub struct Reading<'a> {
    readings: &'a Readings,
    proposal: &'a Proposal,
    /// Only a change has one.
    kept: Option<Arc<Kept>>,
    pub is_resumed: bool,
    /// Every lookup has been answered or has failed.
    pub has_ended: bool,
}

/// As many as an agent may have held.
const CAPACITY: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
const MAX_AGE: Duration = Duration::from_mins(10);

impl Readings {
    pub fn new() -> Self {
        Self { unfinished: Mutex::new(LruCache::sparse(CAPACITY)) }
    }

    /// `earlier` is what the same request read a moment ago.
    pub fn start<'a>(&'a self, proposal: &'a Proposal, earlier: Option<Arc<Kept>>) -> Reading<'a> {
        let is_change = proposal.classes.is_change();
        let resumed = if is_change && earlier.is_none() { self.take(proposal) } else { None };
        let is_resumed = resumed.as_ref().inspect(|kept| kept.resume()).is_some();
        let kept = earlier.or(resumed).or_else(|| is_change.then(|| Kept::new(&proposal.share).into()));
        Reading { readings: self, proposal, kept, is_resumed, has_ended: false }
    }

    fn take(&self, proposal: &Proposal) -> Option<Arc<Kept>> {
        let is_too_old = |kept: &Arc<Kept>| kept.began().elapsed() > MAX_AGE;
        {
            let mut unfinished = self.unfinished.lock();
            while is_too_old(unfinished.peek_lru()?.1) {
                unfinished.pop_lru();
            }
        }
        let key = key(proposal);
        self.unfinished.lock().pop(&key).filter(|kept| !is_too_old(kept))
    }
}

impl Reading<'_> {
    pub fn kept(&self) -> Option<&Kept> {
        self.kept.as_deref()
    }

    pub fn finish(mut self) -> Option<Arc<Kept>> {
        self.kept.take()
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Some(kept) = self.kept.take().filter(|kept| !kept.is_empty()) {
            if !self.has_ended {
                kept.note_long();
            }
            // Its answers contradict each other, as when AWS lags, and would do so again.
            if kept.is_spent() {
                return;
            }
            let key = key(self.proposal);
            self.readings.unfinished.lock().put(key, kept);
        }
    }
}

fn key(proposal: &Proposal) -> [u8; 32] {
    let whose = [proposal.agent(), proposal.identity.principal(), &proposal.call.region, ""].join("\0");
    Sha256::new().chain_update(whose).chain_update(proposal.call.canonical_bytes()).finalize().into()
}
