//! The accounts that one gateway serves, and which of them an identity or a resource is in.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Account, Identity, Settings, SetupError, Unavailable, Upstream};
use crate::catalog;
use crate::wire::Params;

/// An account, with what AWS has said of it so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownAccount {
    #[serde(flatten)]
    pub account: Account,
    pub id: Option<String>,
    pub alias: Option<String>,
    pub principal: Option<String>,
    /// Why its calls cannot be signed.
    pub problem: Option<String>,
}

/// The default is first. Clones share everything.
#[derive(Clone)]
pub struct Accounts(Arc<[Upstream]>, Upstream);

/// What CloudTrail shows as the name of the session in which the gateway reads an alias.
const OWN_SESSION: &str = "countersign";
/// How long work in one account waits to learn the id of another.
pub const ID_WAIT: Duration = Duration::from_secs(5);

impl Accounts {
    /// `settings` has the first. All share its connections.
    pub async fn new(settings: Settings, others: Vec<Account>) -> Result<Self, SetupError> {
        let first = Upstream::new(settings.clone()).await?;
        let mut all = vec![first.clone()];
        for account in others {
            all.push(first.beside(Settings { account, ..settings.clone() }).await?);
        }
        Ok(Self(all.into(), first))
    }

    pub fn first(&self) -> &Upstream {
        &self.1
    }

    pub fn all(&self) -> impl Iterator<Item = &Upstream> {
        self.0.iter()
    }

    pub fn served(&self) -> impl Iterator<Item = &Upstream> {
        self.all().filter(|it| it.account().is_served())
    }

    /// By its own name, or its profile's.
    pub fn named(&self, name: &str) -> Option<&Upstream> {
        let by_profile = || self.all().find(|it| it.account().names().any(|own| own == name));
        self.all().find(|it| it.account().name == name).or_else(by_profile)
    }

    /// The one that an agent's key is for.
    pub fn for_agent(&self, agent: &str, name: &str) -> Result<&Upstream, Unavailable> {
        let upstream = self.all().find(|it| it.account().name == name && it.account().is_served());
        let upstream = upstream.ok_or_else(|| Unavailable::NotServed(name.into()))?;
        if upstream.account().admits(agent) { Ok(upstream) } else { Err(Unavailable::NotAdmitted(name.into())) }
    }

    pub async fn identity(&self, upstream: &Upstream, agent: &str) -> Result<Identity, Unavailable> {
        let identity = upstream.identity(agent).await?;
        self.check_place(&identity).map(|()| identity)
    }

    /// An identity in the account with this id, from the one of that name if that is still it.
    pub async fn identity_in(&self, agent: &str, id: &str, name: &str) -> Result<Identity, Unavailable> {
        let mut likely = Vec::from_iter(self.served().filter(|it| it.id().is_none_or(|known| *known == *id)));
        likely.sort_by_key(|it| (it.account().name != name, it.id().is_none()));
        let mut failure = None;
        for upstream in likely {
            match self.identity(upstream, agent).await {
                Ok(identity) if identity.account() == id => return Ok(identity),
                Ok(_) => {}
                Err(error) if upstream.account().name == name || upstream.id().is_some() => {
                    failure.get_or_insert(error);
                }
                Err(_) => {}
            }
        }
        Err(failure.unwrap_or_else(|| Unavailable::OutOfReach(id.into())))
    }

    /// A role can lead into another of the accounts, where the agent is let in only if a key for it would be.
    pub async fn admit_session(&self, session: &Identity, agent: &str) -> Result<(), Unavailable> {
        let id = session.account();
        if session.upstream.has_id(id) {
            return Ok(());
        }
        if !self.all().any(|it| it.has_id(id)) {
            let mut unknown = self.learn_ids().await.into_iter();
            unknown.try_for_each(|(account, why)| if account.admits(agent) { Ok(()) } else { Err(why) })?;
        }
        let reached = || self.all().filter(|it| it.has_id(id)).map(Upstream::account);
        match reached().next().filter(|_| !reached().any(|it| it.admits(agent))) {
            Some(closed) => Err(Unavailable::NotAdmitted(closed.name.clone())),
            None => self.check_place(session),
        }
    }

    /// Asks AWS for those that are not known, served or not. Returns the accounts that still have none, and why.
    pub async fn learn_ids(&self) -> Vec<(&Account, Unavailable)> {
        let asking = Vec::from_iter(self.all().filter(|it| it.id().is_none()).map(Upstream::learn_id));
        join_all(asking).await.into_iter().flatten().collect()
    }

    /// Each name that an account has here, with its id. With no `id`, it is the account called `name`.
    pub fn names_of(&self, id: &str, name: &str) -> impl Iterator<Item = (&str, Arc<str>)> {
        let named = || self.all().find(|it| it.account().name == name)?.id();
        let id = if id.is_empty() { named() } else { Some(id.into()) };
        self.all().filter_map(move |it| Some((it.account().name.as_str(), id.clone().filter(|id| it.has_id(id))?)))
    }

    /// Empty for an account that has none here.
    pub fn name_of<'a>(&'a self, identity: &'a Identity) -> &'a str {
        let mut likeliest_first = std::iter::once(&identity.upstream).chain(self.all());
        likeliest_first.find(|it| it.has_id(identity.account())).map_or("", |it| &it.account().name)
    }

    pub fn has_production(&self) -> bool {
        self.all().any(|it| it.account().production)
    }

    /// An id that is not known to be another account's may be that of one whose id could not be learnt.
    pub fn is_production(&self, id: &str) -> bool {
        let is_stranger = || !self.all().any(|it| it.has_id(id));
        self.all().filter(|it| it.account().production).any(|it| it.id().map_or_else(is_stranger, |own| *own == *id))
    }

    /// Approvals, grants and facts go by id, so two servers must not both answer for one.
    fn check_place(&self, identity: &Identity) -> Result<(), Unavailable> {
        let own = identity.upstream.account();
        match self.all().find(|it| it.account().upstream != own.upstream && it.has_id(identity.account())) {
            Some(other) => Err(Unavailable::SameId(other.account().name.clone())),
            None => Ok(()),
        }
    }
}

impl Upstream {
    /// Asks AWS nothing.
    pub fn known(&self) -> KnownAccount {
        let (account, own) = (self.account().clone(), self.0.own.last());
        let (id, session) = (self.id(), own.as_ref().and_then(|own| own.as_ref().ok()));
        let alias = self.0.alias.lock().clone().filter(|(of, _)| id.as_deref() == Some(of)).map(|(_, alias)| alias);
        KnownAccount {
            principal: account.role.clone().or_else(|| session.map(|it| it.principal.clone())),
            problem: own.and_then(Result::err).map(|error| error.to_string()),
            id: id.as_deref().map(str::to_owned),
            alias,
            account,
        }
    }

    /// An alias that may not be read is left out.
    pub async fn describe(&self, among: &Accounts) -> KnownAccount {
        let identity = among.identity(self, OWN_SESSION).await;
        if let (Ok(identity), Some(op)) = (&identity, catalog::operation("iam:ListAccountAliases")) {
            let answer = self.look_up(identity, None, op, self.region(), Params::new()).await.unwrap_or_default();
            let alias = answer.get("AccountAliases").and_then(|all| all.item(0)?.as_str());
            *self.0.alias.lock() = alias.map(|alias| (identity.account().to_owned(), alias.to_owned()));
        }
        KnownAccount { problem: identity.err().map(|error| error.to_string()), ..self.known() }
    }

    /// As a task, so that an answer that comes late is still of use.
    async fn learn_id(&self) -> Option<(&Account, Unavailable)> {
        let upstream = self.clone();
        let why = match timeout(ID_WAIT, tokio::spawn(async move { upstream.own_identity().await })).await {
            Ok(Ok(identity)) => identity.err()?,
            _ => Unavailable::own_call("learn its account", format_args!("no answer within {ID_WAIT:?}")),
        };
        Some((self.account(), why))
    }

    fn has_id(&self, id: &str) -> bool {
        self.0.id.read().as_deref() == Some(id)
    }
}
