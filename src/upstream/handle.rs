//! The settings, connections and sessions that every call to one account shares.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::account::Account;
use super::error::SetupError;
use super::session::{Keys, check_role};
use super::traffic::Traffic;
use super::{chain, destination, pool, profile, session};
use crate::catalog::Arn;
use crate::clock::Clock;
use crate::http_client::{Connector, Route};
use crate::shares::Limits;
use crate::tls::Trust;

#[derive(Clone, Default)]
pub struct Settings {
    pub account: Account,
    /// Authorities to trust beside those of `AWS_CA_BUNDLE` or, without that, the system's.
    pub ca_bundle: Option<PathBuf>,
    /// The proxy for https. The default is `HTTPS_PROXY`, with `NO_PROXY`.
    pub proxy: Option<String>,
    /// The gateway's own keys. The default is AWS's standard credential chain.
    pub keys: Option<Keys>,
    pub clock: Clock,
    pub limits: Limits,
    /// The percentage of each of AWS's quotas that lookups may use.
    pub lookup_share: Option<NonZeroU32>,
}

/// The way to one account. Clones share their connections and sessions.
#[derive(Clone)]
pub struct Upstream(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub fixed: Option<destination::Fixed>,
    pub account: Account,
    /// The account's, as AWS last gave it or else as its settings say.
    pub id: RwLock<Option<Arc<str>>>,
    /// With the id that it was read for.
    pub alias: Mutex<Option<(String, String)>>,
    pub clock: Clock,
    pub chain: chain::Chain,
    pub connector: Connector,
    pub pool: Arc<pool::Pool>,
    pub own: session::Renewing,
    pub agents: RwLock<HashMap<String, Arc<session::Renewing>>>,
    pub discovered: Mutex<destination::Discovered>,
    pub traffic: Arc<Traffic>,
}

impl Upstream {
    /// Checks the settings. Credentials are fetched, and connections made, only when a call needs them.
    pub async fn new(settings: Settings) -> Result<Self, SetupError> {
        let (pool, traffic) = (pool::Pool::new(settings.limits.idle_connections), Traffic::new(settings.lookup_share));
        Self::over(settings, pool, Arc::new(traffic)).await
    }

    /// For another account, on the same connections. Two that are one at AWS also have one pace of lookups.
    pub(super) async fn beside(&self, settings: Settings) -> Result<Self, SetupError> {
        Self::over(settings, self.0.pool.clone(), self.0.traffic.clone()).await
    }

    async fn over(settings: Settings, pool: Arc<pool::Pool>, traffic: Arc<Traffic>) -> Result<Self, SetupError> {
        let mut account = settings.account;
        if let Some(role) = &account.role {
            check_role(role)?;
        }
        let mut id = account.role.as_deref().and_then(Arn::parse).map(|role| role.account.into());
        let profiles = match profile::load(account.profile.as_deref()).await {
            Ok(profiles) => Some(profiles),
            // The standard chain may not need them, and says so if it does.
            Err(_) if account.profile.is_none() => None,
            Err(error) => return Err(error),
        };
        if let Some(profiles) = profiles.as_ref().filter(|_| account.profile.is_some()) {
            id = id.or_else(|| profile::account_id(profiles).map(Into::into));
            account.upstream = account.upstream.or_else(|| profile::endpoint(profiles).map(Into::into));
            if account.region.is_none() {
                account.region = profile::region(profiles)?.map(Into::into);
            }
        }
        let instead = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let (trust, proxy) = (Trust { instead, also: settings.ca_bundle }, settings.proxy.as_deref());
        let route = proxy.map_or(Some(Route::from_environment()), Route::through);
        Ok(Self(Arc::new(Inner {
            fixed: account.upstream.as_deref().map(destination::Fixed::parse).transpose()?,
            clock: settings.clock,
            connector: Connector::new(&trust, route.ok_or(SetupError::Proxy)?)?,
            chain: chain::Chain::new(settings.keys, (&account, profiles.as_ref()), &trust, proxy).await?,
            id: RwLock::new(id),
            alias: Mutex::default(),
            own: session::Renewing::default(),
            agents: RwLock::default(),
            discovered: Mutex::default(),
            account,
            pool,
            traffic,
        })))
    }

    pub fn account(&self) -> &Account {
        &self.0.account
    }

    /// `None` until its settings or AWS have given it.
    pub fn id(&self) -> Option<Arc<str>> {
        self.0.id.read().clone()
    }

    /// The region that the variables or the profile name.
    pub fn region(&self) -> &str {
        &self.0.chain.region
    }
}
