//! From a key id to an agent, and from an agent to the identity that its calls are made under.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::RwLock;

use crate::action::Party;
use crate::clock::Clock;
use crate::identity::Secret;
use crate::store::{Store, StoreError};
use crate::upstream::{Accounts, Identity, Unavailable, Upstream};
use crate::users::keys::{self, Key};
use crate::vault::Vault;

pub struct Caller {
    pub key: Key,
    pub secret: Secret,
    route: Result<Route, Unavailable>,
}

enum Route {
    Account(Upstream),
    /// The assumed role, for a stand-in key.
    Session(Identity),
    /// The gateway has chosen it, for an operator.
    Chosen(Identity),
}

/// The keys in use, so that a call does not read the store.
pub struct Callers {
    known: RwLock<HashMap<String, Arc<Caller>>>,
    times_forgotten: AtomicU64,
    store: Store,
    vault: Arc<Vault>,
    accounts: Accounts,
    clock: Clock,
}

impl Caller {
    /// For an operator's calls, which the gateway makes itself. `key` is empty, unless it is a stand-in for the identity.
    pub fn for_operator(name: &str, key: &str, identity: Identity, now: Timestamp) -> Self {
        let (id, agent, account) = (key.into(), name.into(), identity.upstream().account().name.clone());
        let key =
            Key { id, agent, account, account_id: None, created: now, expires: None, stands_for: None, task: None };
        Self { key, secret: Secret::new(String::new()), route: Ok(Route::Chosen(identity)) }
    }

    /// The account that its key is for.
    pub fn upstream(&self) -> Result<&Upstream, Unavailable> {
        match self.route.as_ref().map_err(Clone::clone)? {
            Route::Account(upstream) => Ok(upstream),
            Route::Session(identity) | Route::Chosen(identity) => Ok(identity.upstream()),
        }
    }

    /// As far as its key tells, with no word from AWS.
    pub fn party(&self) -> Party<'_> {
        let account = match &self.route {
            Ok(Route::Session(identity) | Route::Chosen(identity)) => identity.account(),
            _ => "",
        };
        Party { agent: &self.key.agent, account, account_name: self.upstream().map_or("", |it| &it.account().name) }
    }
}

impl Callers {
    pub fn new(store: Store, vault: Arc<Vault>, accounts: Accounts, clock: Clock) -> Self {
        Self { known: RwLock::default(), times_forgotten: AtomicU64::new(0), store, vault, accounts, clock }
    }

    /// Call it after any change to a key has been committed.
    pub fn forget(&self) {
        self.times_forgotten.fetch_add(1, Ordering::SeqCst);
        self.known.write().clear();
    }

    pub async fn identity(&self, caller: &Caller) -> Result<Identity, Unavailable> {
        match caller.route.as_ref().map_err(Clone::clone)? {
            Route::Account(upstream) => {
                let identity = self.accounts.identity(upstream, &caller.key.agent).await?;
                match caller.key.account_id.as_ref().filter(|began| *began != identity.account()) {
                    Some(began) => Err(Unavailable::Moved(began.clone())),
                    None => Ok(identity),
                }
            }
            Route::Session(session) => {
                Box::pin(self.accounts.admit_session(session, &caller.key.agent)).await.map(|()| session.clone())
            }
            Route::Chosen(identity) => Ok(identity.clone()),
        }
    }

    pub fn holder_of(&self, key_id: &str) -> Result<Option<Arc<Caller>>, StoreError> {
        // Another replica may have renewed a key that has expired here.
        if let Some(caller) = self.known.read().get(key_id).filter(|caller| !caller.key.has_expired(self.clock.now())) {
            return Ok(Some(caller.clone()));
        }
        let before = self.times_forgotten.load(Ordering::SeqCst);
        let Some(key) = self.store.view(|view| keys::find(view, key_id))? else { return Ok(None) };
        let account = match self.accounts.first().account().name.is_empty() {
            true => key.account.clone(),
            false => self.store.view(|view| keys::account_of(view, &key))?,
        };
        let upstream = self.accounts.for_agent(&key.agent, &account);
        let route = match &key.stands_for {
            Some(keys::Session { role, keys: Some(sealed), .. }) => {
                let keys = self.vault.open(&key.id, sealed)?;
                upstream.and_then(|upstream| Identity::of_session(upstream, keys, role)).map(Route::Session)
            }
            Some(_) => return Ok(None),
            None => upstream.cloned().map(Route::Account),
        };
        let caller = Arc::new(Caller { secret: Secret::new(key.secret(&self.vault)), key, route });
        let mut known = self.known.write();
        // Otherwise the key may have been revoked since it was read.
        if self.times_forgotten.load(Ordering::SeqCst) == before {
            known.insert(key_id.to_owned(), caller.clone());
        }
        Ok(Some(caller))
    }
}
