//! The running gateway. `pipeline.rs` is one agent call from top to bottom, and `access.rs` is what operators can do.

mod access;
mod answer;
mod authorize;
mod callers;
mod clients;
mod exchange;
mod gate;
mod grants;
mod inspect;
mod judge;
pub mod listener;
mod observer;
mod outcome;
mod pipeline;
mod proposal;
mod reconcile;
mod refusal;
mod replicas;
mod replies;
mod staff;
mod stand_in;
#[cfg(test)]
mod tests;
mod upkeep;
mod vitals;
mod waiters;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, AccessError, Halted, Shown};
pub use grants::GrantRequest;
use jiff::SignedDuration;
pub use observer::Delivered;
use parking_lot::{Mutex, RwLock};
pub use pipeline::serve;
pub use staff::{AgentKey, Lease};
use tokio::sync::watch;

use crate::action::{ActionId, Ids, Terms};
use crate::assessor::Assessor;
use crate::clock::Clock;
use crate::cost::Prices;
use crate::prefixes::HostsFolder;
use crate::recipes::Gatherer;
use crate::rules::RuleSet;
use crate::screen::Screen;
use crate::stacks::Guard;
use crate::store::Store;
use crate::upstream::Upstream;
use crate::vault::{Hasher, Vault};

pub struct Settings {
    /// What `rules reload` reads. `None` is the built-in set.
    pub rules_path: Option<PathBuf>,
    /// The most that a held request waits, however patient its client.
    pub hold_wait: Option<Duration>,
    pub hold_expiry: SignedDuration,
    /// The names that agents reach the gateway by. A label in front of one is a bucket or a host prefix.
    pub host_names: Vec<String>,
    /// Where a confined agent learns the names of the accounts whose roles it assumes.
    pub hosts_files: Option<HostsFolder>,
    pub is_tls: bool,
    /// The token of the operator to create, if there is none yet.
    pub first_token: String,
    pub guard: Option<Guard>,
    pub assessor: Option<Assessor>,
}

pub struct Gateway {
    settings: Settings,
    clock: Clock,
    ids: Ids,
    vault: Vault,
    fingerprints: Hasher,
    masks: Hasher,
    terms: Terms,
    store: Store,
    rules: RwLock<Arc<RuleSet>>,
    gatherer: Gatherer,
    prices: Prices,
    upstream: Upstream,
    screen: Screen,
    callers: callers::Callers,
    gate: gate::Gate,
    waiters: waiters::Waiters,
    replies: replies::Replies,
    requests: vitals::Requests,
    permits: grants::Permits,
    probes: reconcile::Probes,
    /// The actions that this process is sending now.
    out: Mutex<HashSet<ActionId>>,
    closing: watch::Sender<bool>,
}

impl Gateway {
    /// Takes over whatever the last run left in the store, and starts the background work.
    pub async fn start(
        settings: Settings,
        rules: RuleSet,
        store: Store,
        vault: Vault,
        upstream: Upstream,
        clock: Clock,
    ) -> anyhow::Result<Arc<Self>> {
        let gateway = Arc::new(Self {
            ids: Ids::new()?,
            fingerprints: vault.hasher("fingerprint"),
            masks: vault.hasher("mask"),
            terms: Terms { hold_expiry: settings.hold_expiry, digests: vault.hasher("digest") },
            rules: RwLock::new(Arc::new(rules)),
            gatherer: Gatherer::new(clock.clone()),
            prices: Prices::new(clock.clone()),
            callers: callers::Callers::default(),
            gate: gate::Gate::default(),
            waiters: waiters::Waiters::default(),
            replies: replies::Replies::default(),
            requests: vitals::Requests::default(),
            permits: grants::Permits::default(),
            screen: Screen::new(&vault)?,
            probes: reconcile::Probes::default(),
            out: Mutex::default(),
            closing: watch::Sender::new(false),
            settings,
            clock,
            vault,
            store,
            upstream,
        });
        gateway.take_over().await?;
        Ok(gateway)
    }

    /// It can record calls, and so may send them.
    pub fn is_serving(&self) -> bool {
        !self.store.is_shut()
    }

    /// Resolves once a shutdown has begun.
    pub fn closing(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut closing = self.closing.subscribe();
        async move { drop(closing.wait_for(|closing| *closing).await) }
    }

    fn rules(&self) -> Arc<RuleSet> {
        self.rules.read().clone()
    }
}
