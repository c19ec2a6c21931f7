//! The store, the ways to AWS, and what is kept in memory in step with the store.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::callers::Callers;
use super::following::Following;
use super::gate::Gate;
use super::grants::CompiledGrants;
use super::plans::Plans;
use super::requests::Requests;
use super::rules::RulesInForce;
use super::stops::Stopper;
use super::waiters::Waiters;
use crate::action::{self, Action, ActionId};
use crate::clock::Clock;
use crate::gateway::settings::Settings;
use crate::rules::RuleSet;
use crate::store::{Store, StoreError};
use crate::upstream::{Accounts, Identity};
use crate::vault::Vault;
use crate::wire::Call;

pub struct Shared {
    pub clock: Clock,
    pub store: Store,
    pub vault: Arc<Vault>,
    pub accounts: Accounts,
    pub actions: action::Settings,
    pub rules: RulesInForce,
    pub grants: CompiledGrants,
    pub plans: Plans,
    pub callers: Callers,
    pub gate: Arc<Gate>,
    pub stopper: Stopper,
    pub waiters: Waiters,
    pub requests: Requests,
    pub following: Following,
    /// The actions that this process is sending now.
    pub out: Mutex<HashSet<ActionId>>,
    pub undo_approved: Notify,
    pub closing: watch::Sender<bool>,
}

impl Shared {
    pub fn new(
        settings: &Settings,
        rules: RuleSet,
        store: Store,
        vault: Vault,
        accounts: Accounts,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let (vault, gate) = (Arc::new(vault), Arc::new(Gate::new(accounts.clone())));
        Ok(Self {
            actions: action::Settings::new(settings.hold_expiry, settings.keep_changes, &vault)?,
            rules: RulesInForce::new(rules, settings.rules_path.clone(), store.clone()),
            grants: CompiledGrants::new(store.clone()),
            plans: Plans::new(store.clone(), vault.clone()),
            callers: Callers::new(store.clone(), vault.clone(), accounts.clone(), clock.clone()),
            stopper: Stopper::new(store.clone(), gate.clone(), settings.folder.clone())?,
            waiters: Waiters::default(),
            requests: Requests::default(),
            following: Following::default(),
            out: Mutex::default(),
            undo_approved: Notify::new(),
            closing: watch::Sender::new(false),
            clock,
            store,
            vault,
            accounts,
            gate,
        })
    }

    /// Resolves once a shutdown has begun.
    pub fn closing(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut closing = self.closing.subscribe();
        async move { drop(closing.wait_for(|closing| *closing).await) }
    }

    /// The identity that an agent key sends as. If that key is gone, the agent's own will do within the same account.
    pub async fn identity_for(&self, key: &str, agent: &str, account: &str) -> Option<Identity> {
        let identity = match self.callers.holder_of(key).ok()? {
            Some(caller) if !caller.key.has_expired(self.clock.now()) => self.callers.identity(&caller).await.ok()?,
            _ => self.accounts.identity_in(agent, account, "").await.ok()?,
        };
        Some(identity).filter(|identity| identity.account() == account)
    }

    /// The call that `action` stands for, with its secrets.
    pub fn unseal(&self, action: &Action) -> Result<Call, StoreError> {
        let sealed = self.store.view(|view| action::secrets(view, action.id))?;
        let params = sealed.map(|sealed| self.vault.open(&action.fingerprint, &sealed)).transpose()?;
        let call = action.case.call().ok_or_else(|| StoreError::Damaged(format!("no {}", action.case.operation)))?;
        Ok(Call { params: params.unwrap_or(call.params), ..call })
    }
}
