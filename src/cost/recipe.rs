//! The format of `catalog/prices.toml`, which explains it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;

use super::setting::{Setting, values_at};
use crate::catalog::Path;
use crate::stacks;
use crate::value::Value;
use crate::wire::Params;

/// A test shows that the file parses. Were it broken, every estimate would be partial.
pub static RECIPES: LazyLock<Option<PriceRecipes>> = LazyLock::new(|| {
    let mut recipes: PriceRecipes = toml::from_str(FILE).ok()?;
    for (at, charge) in recipes.charge.iter().enumerate() {
        charge.of.iter().for_each(|name| recipes.by_name.entry(name.clone()).or_default().push(at));
    }
    Some(recipes)
});

pub const FILE: &str = include_str!("../../catalog/prices.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PriceRecipes {
    pub hourly: BTreeSet<String>,
    pub regions: BTreeMap<String, String>,
    pub markup: Markup,
    pub existing: BTreeMap<String, Existing>,
    pub reads: BTreeMap<String, Read>,
    pub names: BTreeMap<String, BTreeMap<String, String>>,
    pub charge: Vec<PricedItem>,
    /// Places in `charge`. Every change asks, so it must not search.
    #[serde(skip)]
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Markup {
    elsewhere: f64,
    regions: BTreeMap<String, f64>,
}

/// How to price a call that starts or resizes what exists.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Existing {
    #[serde(rename = "as")]
    pub priced_as: String,
    pub reads: Vec<String>,
    #[serde(default)]
    pub with: Vec<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Read {
    pub call: String,
    pub arguments: BTreeMap<String, String>,
    pub lists: BTreeMap<String, String>,
    pub found: Option<Path>,
    pub keep: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PricedItem {
    pub what: String,
    pub of: BTreeSet<String>,
    each: Vec<String>,
    when: Vec<Member>,
    pub service: String,
    pub filters: BTreeMap<String, Term>,
    pub usd: Option<f64>,
    pub unit: String,
    times: Vec<Term>,
    pub unpriced: Vec<Setting>,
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
    is: Vec<String>,
    is_not: Vec<String>,
    pub names: Option<String>,
    pub read: Option<String>,
    free: f64,
    plus: f64,
    count: bool,
}

impl PriceRecipes {
    pub fn charges<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a PricedItem> + use<'a> {
        self.by_name.get(name).into_iter().flatten().filter_map(|at| self.charge.get(*at))
    }

    pub fn covers(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || self.existing.contains_key(name)
    }

    /// How to price it, if it starts or resizes what exists.
    pub fn of_existing(&self, name: &str, params: &Params) -> Option<&Existing> {
        self.existing.get(name).filter(|it| it.with.is_empty() || it.with.iter().any(|setting| setting.is_in(params)))
    }
}

impl Markup {
    pub fn of(&self, region: &str) -> f64 {
        self.regions.get(region).copied().unwrap_or(self.elsewhere)
    }
}

impl PricedItem {
    /// The structures to charge for, or `None` if they cannot all be seen.
    pub fn parts<'a>(&self, root: &'a Params) -> Option<Vec<&'a Params>> {
        let mut parts = Vec::from_iter(self.each.is_empty().then_some(root));
        for each in &self.each {
            let Ok(path) = each.parse::<Path>() else {
                parts.push(root);
                continue;
            };
            parts.extend(values_at(&path, root)?.into_iter().map(Value::as_object).collect::<Option<Vec<_>>>()?);
        }
        Some(parts)
    }

    /// How many of its unit one part takes.
    pub fn units(&self, scopes: [&Params; 2]) -> Result<f64, String> {
        for member in &self.when {
            let value = member.value(scopes)?.to_lowercase();
            if member.is_not.contains(&value) || !(member.is.is_empty() || member.is.contains(&value)) {
                return Ok(0.0);
            }
        }
        self.times.iter().try_fold(1.0, |units, term| {
            let (text, more) = match term {
                Term::Constant(text) => (text.clone(), 0.0),
                Term::Member(member) => (member.value(scopes)?, member.plus - member.free),
            };
            let amount = text.parse().ok().filter(|it: &f64| (0.0..1e12).contains(it));
            Ok(units * (amount.ok_or("an amount is not a number")? + more).max(0.0))
        })
    }

    /// Whether these parameters may bring the charge.
    pub fn may_apply(&self, params: &Params) -> bool {
        let is_charged = |part: &&Params| self.units([part, params]) != Ok(0.0);
        self.parts(params).is_none_or(|parts| parts.iter().any(is_charged))
            || self.unpriced.iter().any(|setting| setting.is_in(params))
    }
}

impl Member {
    /// An error names the member and never its value, which may be a template's parameter.
    pub fn value(&self, scopes: [&Params; 2]) -> Result<String, String> {
        let unknown = || self.problem("not known");
        for (scope, path) in scopes.iter().flat_map(|scope| self.at.iter().map(move |path| (scope, path))) {
            let text = match values_at(path, scope).ok_or_else(unknown)?.first() {
                None => continue,
                Some(Value::Array(items)) if self.count => items.len().to_string(),
                Some(value) => stacks::text_of(value),
            };
            return if stacks::is_unknown(&text) { Err(unknown()) } else { Ok(text) };
        }
        self.or.clone().ok_or_else(unknown)
    }

    pub fn problem(&self, what: &str) -> String {
        format!("{} is {what}", self.at.first().map(Path::to_string).unwrap_or_default())
    }
}
