//! A call that turns out to read a secret is judged again, as a `read-secret`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use http::header::USER_AGENT;
use http::request::Parts;
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::admission::Admitted;
use super::proposal::Proposal;
use super::refusal::{Exposure, Refusal};
use super::{clients, downloads};
use crate::catalog::Class;
use crate::gateway::shared::Caller;
use crate::shares::Share;
use crate::upstream::Identity;
use crate::wire::{self, Decoded};

/// What it takes to propose a call a second time.
pub struct Spare {
    caller: Arc<Caller>,
    share: Arc<Share>,
    decoded: Decoded,
    identity: Identity,
}

/// The calls that lately turned out so. Where rules hold every read, a repeat would otherwise need one approval to find
/// that out again, and never get to use the other.
pub struct Exposures(Mutex<LruCache<[u8; 32], Exposure>>);

const MAX_EXPOSURES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

impl Spare {
    /// `None` for a call that cannot turn out to read a secret.
    pub fn of(
        Admitted { caller, share, decoded, .. }: &Admitted,
        identity: &Identity,
        parts: &Parts,
    ) -> Option<Box<Self>> {
        let Decoded { call, protocol, outgoing } = decoded;
        let user_agent = || clients::text(parts.headers.get(USER_AGENT));
        let is_at_stake = if call.op.model.classes.is_change() {
            downloads::is_copy(call) || clients::stores_secret(user_agent(), call)
        } else {
            downloads::is_download(call.op) || clients::keeps_state(user_agent())
        };
        is_at_stake.then(|| {
            let decoded = Decoded { call: call.clone(), protocol: *protocol, outgoing: outgoing.clone() };
            Box::new(Self { caller: caller.clone(), share: share.clone(), decoded, identity: identity.clone() })
        })
    }

    pub async fn propose(self, exposure: Exposure, parts: &Parts) -> Result<Box<Proposal>, Refusal> {
        let Self { caller, share, decoded, identity } = self;
        let received = decoded.outgoing.body.len();
        let memory = share.memory_to_read(received + wire::memory_to_decode(&decoded.outgoing.body), true).await?;
        let mut proposal =
            Proposal::new(Admitted { caller, share, memory, received, decoded, upload: None }, identity, None, parts);
        (proposal.classes, proposal.exposure) = (proposal.classes.with(Class::ReadSecret), Some(exposure));
        Ok(proposal)
    }
}

impl Exposures {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_EXPOSURES)))
    }

    pub fn note(&self, proposal: &Proposal, exposure: Exposure) {
        let key = key(proposal);
        self.0.lock().put(key, exposure);
    }

    pub fn recall(&self, proposal: &Proposal) -> Option<Exposure> {
        let known = self.0.lock().get(&key(proposal)).copied();
        known.filter(|exposure| *exposure == Exposure::File || proposal.keeps_state())
    }
}

fn key(proposal: &Proposal) -> [u8; 32] {
    let Proposal { call, .. } = proposal;
    let whose = format!("{}\n{}\n", proposal.agent(), call.region);
    Sha256::new().chain_update(whose).chain_update(call.canonical_bytes()).finalize().into()
}
