//! One line of a recipe that picks resources out of a request or an answer: `object Key in Bucket`.

use serde::Deserialize;

use super::embedded::{self, COMMON, UNKNOWN};
use super::name::{Form, Named, Place};
use super::recipe::{Kind, path_of};
use crate::catalog::{self, Arn, Path};
use crate::text::{clipped, unquoted};
use crate::value::Value;
use crate::wire::Params;

/// The most resources that one call, or one round of its wholes and links, is checked for.
pub const MAX_NAMED: usize = 10_000;
/// The longest name of a whole, region or account that is repeated for each of several parts.
const MAX_SHARED: usize = 1024;

/// `TYPE [PATH] [each PATH] [in PATH] [at PATH] [owner PATH] [if GUARD] [unless GUARD] [or NAME]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Aim {
    pub kind: Selector,
    /// The names: a string, a list of them, or a map's keys.
    pub path: Option<Path>,
    /// The other paths start from each structure here.
    pub each: Option<Path>,
    /// The name of the whole.
    pub within: Option<Path>,
    pub region: Option<Path>,
    pub account: Option<Path>,
    pub only_if: Option<Guard>,
    pub unless: Option<Guard>,
    /// The name that AWS assumes when none is given.
    pub default: Option<String>,
}

/// `Path=REGEX`: a value at the path matches in full.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Guard {
    pub path: Path,
    value: Form,
}

#[derive(Clone, Debug)]
pub enum Selector {
    /// `instance`, or `ec2:instance` from another service's recipe.
    Named(String),
    /// `any`: whichever type the ARN or the id is one of.
    Any,
    /// `@Path`: the member there holds CloudFormation's name for the type.
    CloudFormation(Path),
    Guessed(&'static Kind),
}

impl Aim {
    pub fn new(kind: Selector, path: Option<Path>) -> Self {
        Self {
            kind,
            path,
            each: None,
            within: None,
            region: None,
            account: None,
            only_if: None,
            unless: None,
            default: None,
        }
    }

    /// The resources that `params` names. `home` is the service whose recipe this line is in. It stops at one more
    /// than [`MAX_NAMED`].
    pub fn pick(&self, home: &str, params: &Params, place: &Place) -> Vec<Named> {
        match &self.each {
            Some(each) => {
                let scopes = each.values(params).into_iter().filter_map(Value::as_object);
                scopes.flat_map(|scope| self.pick_in(home, scope, place)).take(MAX_NAMED + 1).collect()
            }
            None => self.pick_in(home, params, place),
        }
    }

    /// The type, where it does not depend on the call.
    pub fn fixed_kind(&self, home: &str) -> Option<&'static Kind> {
        match &self.kind {
            Selector::Named(id) => Some(embedded::kind(home, id)),
            Selector::Guessed(kind) => Some(kind),
            Selector::Any | Selector::CloudFormation(_) => None,
        }
    }

    fn pick_in(&self, home: &str, scope: &Params, place: &Place) -> Vec<Named> {
        let holds = |guard: &Guard| guard.holds(scope);
        if !self.only_if.as_ref().is_none_or(holds) || self.unless.as_ref().is_some_and(holds) {
            return Vec::new();
        }
        let mut names: Vec<&str> = self.path.iter().flat_map(|path| path.values(scope)).flat_map(names_in).collect();
        names.retain(|name| !name.is_empty());
        if names.is_empty() {
            names.extend(self.default.as_deref());
        }
        let shared = [&self.within, &self.region, &self.account].map(|path| text_at(path.as_ref(), scope));
        let is_too_long = names.len() > 1 && shared.iter().flatten().any(|text| text.len() > MAX_SHARED);
        let [within, region, account] =
            shared.map(|text| text.map(|text| if is_too_long { clipped(text, 100) } else { text.into() }));
        let place = place.moved(region.as_deref(), account.as_deref());
        let name = |given| {
            let kind = match &self.kind {
                Selector::CloudFormation(path) => text_at(Some(path), scope)
                    .and_then(|name| COMMON.cloudformation.get(name))
                    .map_or(&*UNKNOWN, |id| embedded::kind(home, id)),
                _ => self.fixed_kind(home).unwrap_or_else(|| kind_of(home, given)),
            };
            let named = Named::parse(kind, given, within.as_deref(), place.clone());
            Named { understood: named.understood && !is_too_long, ..named }
        };
        names.into_iter().take(MAX_NAMED + 1).map(name).collect()
    }
}

impl Selector {
    pub fn of(word: &str) -> Self {
        if word == "any" { Self::Any } else { Self::Named(word.into()) }
    }
}

impl Guard {
    pub fn holds(&self, scope: &Params) -> bool {
        self.path.values(scope).into_iter().any(|value| self.value.matches(&unquoted(value)))
    }
}

impl TryFrom<String> for Guard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (path, value) = text.split_once('=').ok_or_else(|| format!("`{text}` has no `=`"))?;
        Ok(Self { path: path_of(path)?, value: value.to_owned().try_into()? })
    }
}

pub fn text_at<'a>(path: Option<&Path>, scope: &'a Params) -> Option<&'a str> {
    path?.first(scope)?.as_str().filter(|text| !text.is_empty())
}

impl TryFrom<String> for Aim {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let mut words = line.split_whitespace();
        let word = words.next().unwrap_or_default();
        let kind = match word.strip_prefix('@') {
            Some(path) => Selector::CloudFormation(path_of(path)?),
            None => Selector::of(word),
        };
        let mut aim = Self::new(kind, words.next().map(path_of).transpose()?);
        while let Some(keyword) = words.next() {
            let word = words.next().ok_or_else(|| format!("nothing follows `{keyword}` in `{line}`"))?;
            match keyword {
                "each" => aim.each = Some(path_of(word)?),
                "in" => aim.within = Some(path_of(word)?),
                "at" => aim.region = Some(path_of(word)?),
                "owner" => aim.account = Some(path_of(word)?),
                "if" => aim.only_if = Some(word.to_owned().try_into()?),
                "unless" => aim.unless = Some(word.to_owned().try_into()?),
                "or" => aim.default = Some(word.into()),
                _ => return Err(format!("`{keyword}` is not a keyword, in `{line}`")),
            }
        }
        Ok(aim)
    }
}

fn names_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        Value::Object(map) => map.keys().map(String::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// The type of an ARN, or of an id in the service `home`. A type called `other` takes what the rest do not.
fn kind_of(home: &str, given: &str) -> &'static Kind {
    let arn = Arn::parse(given);
    let recipes: Vec<_> = match &arn {
        Some(arn) => {
            let signers = catalog::signed_as(arn.service).filter_map(|service| embedded::recipe(&service.name));
            embedded::recipe(arn.service).into_iter().chain(signers).collect()
        }
        None => embedded::recipe(home).into_iter().collect(),
    };
    let fits = |kind: &&Kind| match &arn {
        Some(arn) => kind.takes(arn) && kind.arn_forms.iter().flatten().any(|form| form.matches(arn.resource)),
        None => kind.exact.as_ref().is_some_and(|form| form.matches(&given.to_ascii_lowercase())),
    };
    let kinds = recipes.into_iter().flat_map(|recipe| recipe.types.values());
    let known = kinds.filter(fits).min_by_key(|kind| kind.id.ends_with(":other"));
    known.unwrap_or_else(|| if arn.is_some() { embedded::kind(home, &COMMON.any_arn) } else { &UNKNOWN })
}
