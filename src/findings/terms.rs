//! The format of `catalog/findings/policies.toml`, which explains it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Pattern;

/// Were the file broken, every policy would be unreadable.
pub static TERMS: LazyLock<Option<Terms>> =
    LazyLock::new(|| toml::from_str(include_str!("../../catalog/findings/policies.toml")).ok());

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Terms {
    pub admin_actions: Vec<String>,
    pub admin_actions_on_any_role: Vec<String>,
    pub pinning_operators: Vec<String>,
    pub account_keys: Vec<String>,
    pub own_account: String,
    pub address_keys: Vec<String>,
    pub group_keys: BTreeMap<String, Pattern>,
    pub shared_issuers: BTreeMap<String, SharedIssuer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedIssuer {
    pub tenant: BTreeMap<String, Pattern>,
    #[serde(default)]
    pub guests: BTreeMap<String, String>,
}
