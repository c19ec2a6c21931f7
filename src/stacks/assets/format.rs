//! `catalog/assets.toml`, which explains each field.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::hashes::Hash;
use crate::catalog::Pattern;

#[expect(clippy::expect_used, reason = "the file is built in, and a test reads it")]
pub static FILE: LazyLock<File> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/assets.toml")).expect("assets.toml is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub starts: Vec<String>,
    pub ends: Vec<String>,
    pub always_sent: u64,
    pub parameters: BTreeMap<String, Pattern>,
    keys: Keys,
    pub tag: Tag,
    pub buckets: Vec<Bucket>,
    pub references: Members,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    folders: Pattern,
    names: Vec<Name>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Name {
    form: Pattern,
    hashes: Vec<Hash>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub name: Pattern,
    pub stack: String,
    pub resource: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Members {
    pub buckets: Vec<String>,
    pub keys: Vec<String>,
    pub versions: Vec<String>,
}

const SHORTEST_HASH: usize = 32;

/// The hash that an asset's key has, and the ways in which it may have been made.
pub fn hash_in(key: &str) -> Option<(&str, &'static [Hash])> {
    let (folders, name) = key.split_at(key.rfind('/').map_or(0, |at| at + 1));
    let hash = name.split('.').next().filter(|hash| hash.len() >= SHORTEST_HASH)?;
    let Name { hashes, .. } = FILE.keys.names.iter().find(|it| it.form.is_match(name))?;
    FILE.keys.folders.is_match(folders).then_some((hash, hashes))
}
