//! Agents' keys. A key's secret is derived from its id, so the store holds none.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::action::Event;
use crate::clock::later;
use crate::identity::AGENT_KEY_PREFIX;
use crate::store::{StoreError, Table, Tx, View};
use crate::vault::{self, Sealed, Vault, VaultError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    pub id: String,
    pub agent: String,
    /// The name of the account that it is for. Empty if the gateway had named none: see [`account_of`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account: String,
    /// For a key of `run`: the id of the account that it began in, if that was known. It works in no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account_id: Option<String>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub stands_for: Option<Session>,
    /// What the operator asked of the agent, for the assessor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}

/// The real session behind a stand-in key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub role: String,
    /// The key that the chain of `AssumeRole` calls began with. The stand-in is revoked with it.
    pub root: String,
    /// Sealed for the stand-in's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Sealed>,
}

const KEYS: Table<Key> = Table::new("keys");
/// The name of the account that the keys with none are for.
const HEIR: Table<String> = Table::new("unnamed-account");

/// An expired key is kept this long, so that its user is told so, and a `run` that slept can renew it.
const GRACE: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Key {
    pub fn new(agent: &str, account: &str, created: Timestamp, expires: Option<Timestamp>) -> Result<Self, VaultError> {
        let id = format!("{AGENT_KEY_PREFIX}{}", hex::encode_upper(vault::random::<8>()?));
        let (agent, account) = (agent.into(), account.into());
        Ok(Self { id, agent, account, account_id: None, created, expires, stands_for: None, task: None })
    }

    pub fn secret(&self, vault: &Vault) -> String {
        hex::encode(vault.hasher("agent-secret").hash(&[self.id.as_bytes()]).split_at(20).0)
    }

    /// SDKs expect an assumed role to come with a token. It proves nothing.
    pub fn session_token(&self) -> Option<String> {
        self.stands_for.as_ref().map(|_| format!("countersign-stand-in-{}", self.id))
    }

    /// Its own id, unless it is a stand-in.
    pub fn root(&self) -> &str {
        self.stands_for.as_ref().map_or(&self.id, |session| &session.root)
    }

    pub fn is_permanent(&self) -> bool {
        self.expires.is_none()
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Without the sealed session.
    pub fn listed(mut self) -> Self {
        self.stands_for.iter_mut().for_each(|session| session.keys = None);
        self
    }
}

pub fn find(view: &View<'_>, id: &str) -> Result<Option<Key>, StoreError> {
    view.get(&KEYS, id)
}

pub fn account_of(view: &View<'_>, key: &Key) -> Result<String, StoreError> {
    Ok(if key.account.is_empty() { view.get(&HEIR, "")?.unwrap_or_default() } else { key.account.clone() })
}

/// Call it at each start, with the default account's name. Keys from before there were names go to the first default,
/// and stay there when the order changes.
pub fn settle_unnamed(tx: &mut Tx<'_>, default: &str) -> Result<(), StoreError> {
    match tx.view().get(&HEIR, "") {
        _ if default.is_empty() => tx.remove(&HEIR, ""),
        Ok(None) => tx.put(&HEIR, "", &default.to_owned()),
        Err(StoreError::BadRow { .. }) => Ok(()),
        settled => settled.map(drop),
    }
}

pub fn all(view: &View<'_>) -> Result<Vec<Key>, StoreError> {
    Ok(view.scan(&KEYS, "")?.into_iter().map(|(_, key)| key).collect())
}

pub fn issue(tx: &mut Tx<'_>, key: &Key, operator: Option<&str>) -> Result<(), StoreError> {
    let role = key.stands_for.as_ref().map(|session| &session.role);
    let event = Event::new(
        "key-issued",
        json!({
            "key": key.id, "agent": key.agent, "account_name": key.account,
            "expires": key.expires, "role": role, "task": key.task,
        }),
    );
    tx.log(&match operator {
        Some(operator) => event.by(operator),
        None => event,
    })?;
    tx.put(&KEYS, &key.id, key)
}

/// Gives a short-lived key `lifetime` more. Says whether there is such a key.
pub fn renew(tx: &mut Tx<'_>, id: &str, lifetime: SignedDuration) -> Result<bool, StoreError> {
    let Some(key) = find(&tx.view(), id)?.filter(|key| !key.is_permanent() && key.stands_for.is_none()) else {
        return Ok(false);
    };
    tx.put(&KEYS, id, &Key { expires: Some(later(tx.now(), lifetime)), ..key }).map(|()| true)
}

/// Revokes the keys that `which` picks, with their stand-ins. Returns their ids.
pub fn revoke(tx: &mut Tx<'_>, operator: &str, which: impl Fn(&Key) -> bool) -> Result<Vec<String>, StoreError> {
    let keys = all(&tx.view())?;
    let picked: Vec<&str> = keys.iter().filter(|key| which(key)).map(|key| key.id.as_str()).collect();
    let revoked = keys.iter().filter(|key| picked.contains(&key.id.as_str()) || picked.contains(&key.root()));
    let revoke = |key: &Key| {
        tx.log(&Event::new("key-revoked", json!({ "key": key.id, "agent": key.agent })).by(operator))?;
        tx.remove(&KEYS, &key.id).map(|()| key.id.clone())
    };
    revoked.map(revoke).collect()
}

/// Deletes the keys that expired long ago.
pub fn sweep(tx: &mut Tx<'_>) -> Result<(), StoreError> {
    let limit = later(tx.now(), -GRACE);
    let mut stale = all(&tx.view())?.into_iter().filter(|key| key.has_expired(limit));
    stale.try_for_each(|key| tx.remove(&KEYS, &key.id))
}
