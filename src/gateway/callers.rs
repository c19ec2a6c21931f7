//! From a key id to an agent, and from an agent to the identity that its calls are made under.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use super::Gateway;
use super::refusal::Refusal;
use crate::identity::{AuthError, Claim, Secret};
use crate::upstream::Identity;
use crate::users::keys::{self, Key};

pub struct Caller {
    pub key: Key,
    pub secret: Secret,
    /// The assumed role, for a stand-in key.
    session: Option<Identity>,
}

/// The keys in use, so that a call does not read the store.
#[derive(Default)]
pub struct Callers {
    known: RwLock<HashMap<String, Arc<Caller>>>,
    times_forgotten: AtomicU64,
}

impl Callers {
    /// Call it after any change to a key has been committed.
    pub fn forget(&self) {
        self.times_forgotten.fetch_add(1, Ordering::SeqCst);
        self.known.write().clear();
    }
}

impl Gateway {
    pub(super) fn caller(&self, claim: &Claim<'_>) -> Result<Arc<Caller>, Refusal> {
        let caller = self.holder_of(claim.key_id())?.ok_or(AuthError::UnknownKey)?;
        if caller.key.has_expired(self.clock.now()) {
            return Err(AuthError::ExpiredKey.into());
        }
        if claim.session_token() != caller.key.session_token().as_deref() {
            return Err(AuthError::WrongToken.into());
        }
        Ok(caller)
    }

    pub(super) fn still_admits(&self, Caller { key, .. }: &Caller) -> bool {
        // A stand-in may expire during a long upload, as a real session may.
        self.gate.check(&key.agent).is_ok() && matches!(self.holder_of(&key.id), Ok(Some(_)))
    }

    pub(super) async fn identity(&self, caller: &Caller) -> Result<Identity, Refusal> {
        match &caller.session {
            Some(session) => Ok(session.clone()),
            None => Ok(self.upstream.identity(&caller.key.agent).await?),
        }
    }

    pub(super) fn holder_of(&self, key_id: &str) -> Result<Option<Arc<Caller>>, Refusal> {
        // Another replica may have renewed a key that has expired here.
        if let Some(caller) =
            self.callers.known.read().get(key_id).filter(|caller| !caller.key.has_expired(self.clock.now()))
        {
            return Ok(Some(caller.clone()));
        }
        let before = self.callers.times_forgotten.load(Ordering::SeqCst);
        let Some(key) = self.store.view(|view| keys::find(view, key_id))? else { return Ok(None) };
        let session = match &key.stands_for {
            Some(keys::Session { role, keys: Some(sealed), .. }) => {
                Some(Identity::of_session(self.vault.open(&key.id, sealed)?, role)?)
            }
            Some(_) => return Ok(None),
            None => None,
        };
        let caller = Arc::new(Caller { secret: Secret::new(key.secret(&self.vault)), key, session });
        let mut known = self.callers.known.write();
        // Otherwise the key may have been revoked since it was read.
        if self.callers.times_forgotten.load(Ordering::SeqCst) == before {
            known.insert(key_id.to_owned(), caller.clone());
        }
        Ok(Some(caller))
    }
}
