//! From a key id to an agent, and from an agent to the identity that its calls are made under.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::RwLock;

use crate::clock::Clock;
use crate::identity::Secret;
use crate::store::{Store, StoreError};
use crate::upstream::{Identity, Unavailable, Upstream};
use crate::users::keys::{self, Key};
use crate::vault::Vault;

pub struct Caller {
    pub key: Key,
    pub secret: Secret,
    /// The assumed role, for a stand-in key.
    session: Option<Result<Identity, Unavailable>>,
}

/// The keys in use, so that a call does not read the store.
pub struct Callers {
    known: RwLock<HashMap<String, Arc<Caller>>>,
    times_forgotten: AtomicU64,
    store: Store,
    vault: Arc<Vault>,
    upstream: Upstream,
    clock: Clock,
}

impl Caller {
    /// For an operator's calls, which the gateway makes itself. They need no key, unless it is for a stand-in's session.
    pub fn for_operator(name: &str, stand_in: Option<&Self>, now: Timestamp) -> Self {
        let id = stand_in.map(|it| it.key.id.clone()).unwrap_or_default();
        let key = Key { id, agent: name.into(), created: now, expires: None, stands_for: None, task: None };
        Self { key, secret: Secret::new(String::new()), session: stand_in.and_then(|it| it.session.clone()) }
    }
}

impl Callers {
    pub fn new(store: Store, vault: Arc<Vault>, upstream: Upstream, clock: Clock) -> Self {
        Self { known: RwLock::default(), times_forgotten: AtomicU64::new(0), store, vault, upstream, clock }
    }

    /// Call it after any change to a key has been committed.
    pub fn forget(&self) {
        self.times_forgotten.fetch_add(1, Ordering::SeqCst);
        self.known.write().clear();
    }

    pub async fn identity(&self, caller: &Caller) -> Result<Identity, Unavailable> {
        match &caller.session {
            Some(session) => session.clone(),
            None => self.upstream.identity(&caller.key.agent).await,
        }
    }

    pub fn holder_of(&self, key_id: &str) -> Result<Option<Arc<Caller>>, StoreError> {
        // Another replica may have renewed a key that has expired here.
        if let Some(caller) = self.known.read().get(key_id).filter(|caller| !caller.key.has_expired(self.clock.now())) {
            return Ok(Some(caller.clone()));
        }
        let before = self.times_forgotten.load(Ordering::SeqCst);
        let Some(key) = self.store.view(|view| keys::find(view, key_id))? else { return Ok(None) };
        let session = match &key.stands_for {
            Some(keys::Session { role, keys: Some(sealed), .. }) => {
                Some(Identity::of_session(self.vault.open(&key.id, sealed)?, role))
            }
            Some(_) => return Ok(None),
            None => None,
        };
        let caller = Arc::new(Caller { secret: Secret::new(key.secret(&self.vault)), key, session });
        let mut known = self.known.write();
        // Otherwise the key may have been revoked since it was read.
        if self.times_forgotten.load(Ordering::SeqCst) == before {
            known.insert(key_id.to_owned(), caller.clone());
        }
        Ok(Some(caller))
    }
}
