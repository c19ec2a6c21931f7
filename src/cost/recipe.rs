//! The format of `catalog/prices.toml`, which explains it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Path;
use crate::stacks;
use crate::value::Value;
use crate::wire::Params;

/// A test shows that the file parses. Were it broken, every estimate would be partial.
pub static RECIPES: LazyLock<Option<PriceRecipes>> = LazyLock::new(|| toml::from_str(FILE).ok());

pub const FILE: &str = include_str!("../../catalog/prices.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceRecipes {
    pub hourly: BTreeSet<String>,
    pub regions: BTreeMap<String, String>,
    pub unpriced: BTreeSet<String>,
    pub resizes: BTreeMap<String, Vec<String>>,
    pub reads: BTreeMap<String, Read>,
    pub names: BTreeMap<String, BTreeMap<String, String>>,
    pub charge: Vec<PricedItem>,
}

/// A call that takes a value in its member `list`, and answers with another at `found`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub call: String,
    pub list: String,
    pub found: Path,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PricedItem {
    pub what: String,
    pub of: BTreeSet<String>,
    each: Vec<String>,
    pub when: Vec<Member>,
    pub service: String,
    pub filters: BTreeMap<String, Term>,
    pub unit: String,
    pub times: Vec<Term>,
    pub unpriced: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Term {
    Constant(String),
    Member(Member),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Member {
    at: Vec<Path>,
    or: Option<String>,
    pub is: Vec<String>,
    pub names: Option<String>,
    pub read: Option<String>,
    pub free: f64,
}

impl PriceRecipes {
    pub fn charges<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a PricedItem> {
        self.charge.iter().filter(move |charge| charge.of.contains(name))
    }

    /// It is costly, and no charge says how much.
    pub fn is_unpriced(&self, name: &str, params: &Params) -> bool {
        self.unpriced.contains(name) || self.resizes.get(name).into_iter().flatten().any(|it| params.contains_key(it))
    }
}

impl PricedItem {
    /// The structures to charge for, or `None` if they cannot all be seen.
    pub fn parts<'a>(&self, root: &'a Params) -> Option<Vec<&'a Params>> {
        let mut parts = Vec::from_iter(self.each.is_empty().then_some(root));
        for each in &self.each {
            match each.parse::<Path>() {
                Ok(path) if root.get(path.steps().next()?).is_some_and(|list| !list.is_array()) => return None,
                Ok(path) => {
                    parts.extend(path.values(root).into_iter().map(Value::as_object).collect::<Option<Vec<_>>>()?)
                }
                Err(_) => parts.push(root),
            }
        }
        Some(parts)
    }
}

impl Member {
    /// An error names the member and never its value, which may be a template's parameter.
    pub fn value(&self, scopes: [&Params; 2]) -> Result<String, String> {
        let found = scopes.iter().find_map(|scope| self.at.iter().find_map(|path| path.first(scope)));
        let text = found.map(stacks::text_of).or_else(|| self.or.clone());
        text.filter(|text| !stacks::is_unknown(text)).ok_or_else(|| self.problem("not known"))
    }

    pub fn problem(&self, what: &str) -> String {
        format!("{} is {what}", self.at.first().map(Path::to_string).unwrap_or_default())
    }
}
