//! What an administrator can do about agents' keys and about operators.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::access::{Access, AccessError};
use super::accounts::AWS_WAIT;
use crate::action::review::Declined;
use crate::clock::later;
use crate::store::{StoreError, Tx};
use crate::upstream::ID_WAIT;
use crate::users::Name;
use crate::users::keys::{self, Key};
use crate::users::operators::{self, Operator, Role};
use crate::vault;

/// What an agent signs with.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentKey {
    pub id: String,
    pub secret: String,
    /// For a short lease: the account that its calls go to, if the gateway could find out.
    pub account: Option<String>,
    /// Why it could not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Lease {
    /// The agent's permanent key for the account, made if it has none.
    Permanent,
    /// A new permanent key. Every other key of the agent is revoked, in every account.
    Rotated,
    /// A new key that lapses unless it is renewed.
    Short,
}

const SHORT_LEASE: SignedDuration = SignedDuration::from_hours(1);

impl Access {
    /// The keys that work now.
    pub fn keys(&self) -> Result<Vec<Key>, AccessError> {
        let keys = self.shared.store.view(keys::all)?.into_iter();
        Ok(keys.filter(|key| !key.has_expired(self.shared.clock.now())).map(Key::listed).collect())
    }

    /// With no `account`, it is for the first that the agent may use.
    pub async fn issue_key(
        &self,
        (agent, account): (Name, Option<&str>),
        lease: Lease,
        task: Option<String>,
    ) -> Result<AgentKey, AccessError> {
        self.require(Role::Admin)?;
        let accounts = &self.shared.accounts;
        let upstream = match account {
            Some(given) => self.account_named(given)?,
            None => accounts.all().find(|it| it.account().admits(&agent)).unwrap_or(accounts.first()),
        };
        let account = upstream.account().name.clone();
        if !upstream.account().admits(&agent) {
            return Err(
                Declined::Invalid(format!("{agent} is not among the `agents` of the account `{account}`")).into()
            );
        }
        let (mut id, mut problem) = (None, None);
        if matches!(lease, Lease::Short) {
            // `run` takes a key for each account, and one that is silent must not keep it from the others.
            let wait = if accounts.served().count() > 1 { ID_WAIT } else { AWS_WAIT };
            problem = match timeout(wait, accounts.identity(upstream, &agent)).await {
                Ok(identity) => identity.err().map(|error| error.to_string()),
                Err(_) => Some(format!("no answer within {wait:?}")),
            };
            id = upstream.id().as_deref().map(str::to_owned);
        }
        let account_id = id.clone();
        let issue = self.change_keys(move |tx, operator| {
            let mut own = keys::all(&tx.view())?.into_iter().filter(|key| key.agent == *agent);
            let expires = match lease {
                Lease::Permanent => match own.find(|key| key.is_permanent() && key.account == account) {
                    Some(key) if task.is_none() || task == key.task => return Ok(Some(key)),
                    Some(key) => {
                        let key = Key { task, ..key };
                        return keys::issue(tx, &key, Some(operator)).map(|()| Some(key));
                    }
                    None => None,
                },
                Lease::Rotated if keys::revoke(tx, operator, |key| key.agent == *agent)?.is_empty() => return Ok(None),
                Lease::Rotated => None,
                Lease::Short => Some(later(tx.now(), SHORT_LEASE)),
            };
            let key = Key { task, account_id, ..Key::new(&agent, &account, tx.now(), expires)? };
            keys::issue(tx, &key, Some(operator)).map(|()| Some(key))
        });
        let key = issue.await?.ok_or_else(|| AccessError::Missing("agent of that name".into()))?;
        Ok(AgentKey { secret: key.secret(&self.shared.vault), id: key.id, account: id, problem })
    }

    pub async fn renew_key(&self, id: String) -> Result<(), AccessError> {
        let renewed = self.change_keys(move |tx, _| keys::renew(tx, &id, SHORT_LEASE)).await?;
        if renewed { Ok(()) } else { Err(AccessError::Missing("short-lived key with that id".into())) }
    }

    /// Returns the ids of the key and of its stand-ins.
    pub async fn revoke_key(&self, id: String) -> Result<Vec<String>, AccessError> {
        let revoked = self.change_keys(move |tx, operator| keys::revoke(tx, operator, |key| key.id == id)).await?;
        if revoked.is_empty() { Err(AccessError::Missing("key with that id".into())) } else { Ok(revoked) }
    }

    pub fn operators(&self) -> Result<Vec<Operator>, AccessError> {
        Ok(self.shared.store.view(operators::all)?)
    }

    /// Returns the new token. An operator of the same name is replaced.
    pub async fn add_operator(&self, name: Name, roles: Vec<Role>) -> Result<String, AccessError> {
        self.require_other(&name)?;
        let token = hex::encode(vault::random::<32>().map_err(StoreError::from)?);
        let operator = Operator { name: name.to_string(), roles: roles.into_iter().collect() };
        self.transact(move |tx, by| operators::add(tx, &operator, &token, by).map(|()| token)).await
    }

    pub async fn remove_operator(&self, name: Name) -> Result<(), AccessError> {
        self.require_other(&name)?;
        let removed = self.transact(move |tx, by| operators::remove(tx, &name, by)).await?;
        if removed { Ok(()) } else { Err(AccessError::Missing("operator of that name".into())) }
    }

    /// So that the last administrator cannot be locked out.
    fn require_other(&self, name: &str) -> Result<(), AccessError> {
        self.require(Role::Admin)?;
        if name == self.operator.name {
            return Err(Declined::Invalid("only another administrator can replace or remove you".into()).into());
        }
        Ok(())
    }

    async fn change_keys<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx<'_>, &str) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, AccessError> {
        self.require(Role::Admin)?;
        let changed = self.transact(work).await;
        self.shared.callers.forget();
        changed
    }
}
