//! `catalog/differences.toml`, which explains each field.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::{Path, Pattern};
use crate::recipes::format::param_test::ParamTest;
use crate::wire::Params;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static CONVENTIONS: LazyLock<Conventions> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../catalog/differences.toml")).expect("differences.toml is well formed")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Conventions {
    pub setters: Vec<String>,
    pub getters: Vec<String>,
    pub unset: Pattern,
    pub naming: Pattern,
    pub manner: Pattern,
    pub policy: Pattern,
    pub merged: Pattern,
    pub replaced: Pattern,
    pub ordered: Pattern,
    pub label: Pattern,
    dependents: Pattern,
    pub attribute_values: BTreeMap<String, String>,
    secret_properties: BTreeMap<String, Vec<Path>>,
    pub calls: BTreeMap<String, Exception>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The operation whose request has the members to compare.
    pub like: Option<String>,
    pub current: Getter,
    /// Where the call only points at the new values.
    pub requested: Option<Getter>,
    pub note: Option<String>,
    pub note_unless: Option<ParamTest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Getter {
    pub call: String,
    pub with: Params,
}

/// Whether this field of a resource's state lists what depends on it.
pub fn is_dependent(label: &str) -> bool {
    CONVENTIONS.dependents.is_match(label)
}

/// Whether the order of this list's items matters.
pub fn is_ordered(member: &str) -> bool {
    CONVENTIONS.ordered.is_match(member)
}

/// Whether this member sets only some of the attributes that a read gives.
pub fn is_merged(member: &str) -> bool {
    CONVENTIONS.merged.is_match(member) || CONVENTIONS.attribute_values.contains_key(member)
}

/// Of a CloudFormation type.
pub fn secret_properties(kind: &str) -> &'static [Path] {
    CONVENTIONS.secret_properties.get(kind).map_or(&[], Vec::as_slice)
}
