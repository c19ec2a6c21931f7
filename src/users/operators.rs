//! Operators, their roles and their tokens. The store holds only each token's hash.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::action::Event;
use crate::store::{StoreError, Table, Tx, View};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operator {
    pub name: String,
    pub roles: BTreeSet<Role>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// See holds and the log. Every other role includes it.
    View,
    /// Approve, reject, grant, resolve, and see a card's secrets.
    Approve,
    /// Stop and resume agents.
    Stop,
    /// Manage keys, operators and rules.
    Admin,
    /// Start an emergency approval, with `approve --break-glass`.
    Emergency,
}

/// The operator that the first start creates, with every role.
const FIRST: &str = "operator";

/// By the token's SHA-256.
const OPERATORS: Table<Operator> = Table::new("operators");

impl Operator {
    pub fn may(&self, role: Role) -> bool {
        role == Role::View || self.roles.contains(&role)
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub fn with_token(view: &View<'_>, token: &str) -> Result<Option<Operator>, StoreError> {
    with_token_hash(view, &hash(token))
}

pub fn with_token_hash(view: &View<'_>, hash: &str) -> Result<Option<Operator>, StoreError> {
    view.get(&OPERATORS, hash)
}

pub fn all(view: &View<'_>) -> Result<Vec<Operator>, StoreError> {
    Ok(view.scan(&OPERATORS, "")?.into_iter().map(|(_, operator)| operator).collect())
}

pub fn add_first(tx: &mut Tx<'_>, token: &str) -> Result<(), StoreError> {
    if !all(&tx.view())?.is_empty() {
        return Ok(());
    }
    let roles = <Role as clap::ValueEnum>::value_variants().iter().copied().collect();
    add(tx, &Operator { name: FIRST.into(), roles }, token, FIRST)
}

/// An operator of the same name loses its old token and roles.
pub fn add(tx: &mut Tx<'_>, operator: &Operator, token: &str, by: &str) -> Result<(), StoreError> {
    remove(tx, &operator.name, by)?;
    tx.log(&Event::new("operator-added", json!(operator)).by(by))?;
    tx.put(&OPERATORS, &hash(token), operator)
}

/// Says whether there was such an operator.
pub fn remove(tx: &mut Tx<'_>, name: &str, by: &str) -> Result<bool, StoreError> {
    let Some((key, _)) = tx.view().scan(&OPERATORS, "")?.into_iter().find(|(_, operator)| operator.name == name) else {
        return Ok(false);
    };
    tx.log(&Event::new("operator-removed", json!({ "name": name })).by(by))?;
    tx.remove(&OPERATORS, &key).map(|()| true)
}

pub fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
