//! The format of `catalog/billable.toml`, which explains it.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::setting::Setting;
use crate::wire::Params;

/// A test shows that the file parses. Were it broken, every estimate would be partial.
pub static BILLABLE: LazyLock<Option<Billable>> = LazyLock::new(|| toml::from_str(FILE).ok());

pub const FILE: &str = include_str!("../../catalog/billable.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Billable {
    free: Vec<String>,
    pub only: HashMap<String, Vec<String>>,
    pub with: HashMap<String, Vec<Setting>>,
}

impl Billable {
    /// Whether an operation or a CloudFormation type is billable whatever its settings.
    pub fn by_name(&self, id: &str) -> bool {
        let Some((family, name)) = id.rsplit_once("::").or_else(|| id.split_once(':')) else { return true };
        let is_among = |patterns: &[String]| patterns.iter().any(|pattern| matches(pattern, name));
        // A type's name is a noun, which a pattern for a verb must not match: `Index*`, `List*`.
        let is_free = |pattern: &String| matches(pattern, name) && (pattern.starts_with('*') || !id.contains("::"));
        let listed = self.only.get(family);
        listed.is_some_and(|billable| billable.iter().any(|it| it == name))
            || listed.is_none_or(|billable| is_among(billable)) && !self.free.iter().any(is_free)
    }

    /// The settings that make it billable.
    pub fn settings_in<'a>(&'a self, id: &str, params: &'a Params) -> impl Iterator<Item = &'a Setting> + use<'a> {
        self.with.get(id).into_iter().flatten().filter(|setting| setting.is_in(params))
    }
}

pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(start) else { return false };
    (0..=name.len()).filter_map(|at| name.get(at..)).any(|tail| matches(rest, tail))
}
