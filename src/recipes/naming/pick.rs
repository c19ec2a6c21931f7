//! Picks resources out of a request or an answer, as a line of a recipe says.

use super::name::{Place, ResourceName, joined};
use super::stack_types;
use crate::catalog::{self, Arn, Path};
use crate::facts::Tier;
use crate::recipes::format::embedded::{self, COMMON, UNKNOWN};
use crate::recipes::format::param_test::ParamTest;
use crate::recipes::format::resource_type::{ResourceType, TargetSpec, TypeSpec};
use crate::text::clipped;
use crate::value::Value;
use crate::wire::Params;

/// The most resources that one call, or one round of its wholes and links, is checked for.
pub const MAX_NAMED: usize = 10_000;
/// The longest name of a whole, region or account that is repeated for each of several parts.
const MAX_SHARED: usize = 1024;

impl TargetSpec {
    /// The resources that `params` names. `home` is the service whose recipe this line is in. It stops at one more
    /// than [`MAX_NAMED`].
    pub fn pick(&self, home: &str, params: &Params, place: &Place) -> Vec<ResourceName> {
        match &self.each {
            _ if self.when.as_ref().is_some_and(|guard| !guard.holds(params)) => Vec::new(),
            Some(each) => {
                let scopes = each.values(params).into_iter().filter_map(Value::as_object);
                scopes.flat_map(|scope| self.pick_in(home, scope, place)).take(MAX_NAMED + 1).collect()
            }
            None => self.pick_in(home, params, place),
        }
    }

    fn pick_in(&self, home: &str, scope: &Params, place: &Place) -> Vec<ResourceName> {
        let holds = |guard: &ParamTest| guard.holds(scope);
        if !self.only_if.as_ref().is_none_or(holds) || self.unless.as_ref().is_some_and(holds) {
            return Vec::new();
        }
        let mut names: Vec<&str> = self.path.iter().flat_map(|path| path.values(scope)).flat_map(names_in).collect();
        names.retain(|name| !name.is_empty());
        if names.is_empty() {
            names.extend(self.default.as_deref());
        }
        let within = joined(self.within.iter().map(|path| text_at(path.as_ref(), scope).unwrap_or_default()));
        let account = text_at(self.account.as_ref(), scope).filter(|account| *account != COMMON.own_account);
        let shared = [within.as_deref(), text_at(self.region.as_ref(), scope), account];
        let is_too_long = names.len() > 1 && shared.iter().flatten().any(|text| text.len() > MAX_SHARED);
        let [within, region, account] =
            shared.map(|text| text.map(|text| if is_too_long { clipped(text, 100) } else { text.into() }));
        let place = place.moved(region.as_deref(), account.as_deref());
        let name = |given| {
            let named = if let TypeSpec::CloudFormation(path) = &self.kind {
                stack_types::resource(text_at(Some(path), scope).unwrap_or_default(), given, place.clone())
            } else {
                let kind = self.fixed_kind(home).unwrap_or_else(|| self.kind_or_fallback(home, given));
                ResourceName::parse(kind, given, within.as_deref(), place.clone())
            };
            ResourceName { understood: named.understood && !is_too_long, ..named }
        };
        names.into_iter().take(MAX_NAMED + 1).map(name).collect()
    }

    fn kind_or_fallback(&self, home: &str, given: &str) -> &'static ResourceType {
        let kind = kind_of(home, given);
        let is_enough = !kind.unsure && (kind.has_tags() || kind.tier == Tier::Reviewed && kind.is_readable());
        self.fallback.as_ref().filter(|_| !is_enough).map_or(kind, |id| embedded::kind(home, id))
    }
}

pub fn text_at<'a>(path: Option<&Path>, scope: &'a Params) -> Option<&'a str> {
    path?.first(scope)?.as_str().filter(|text| !text.is_empty())
}

fn names_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        Value::Object(map) => map.keys().map(String::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// Whether a recipe knows the type of this ARN.
pub fn has_recipe(arn: &str) -> bool {
    kind_of("", arn).id != COMMON.any_arn
}

/// The type of an ARN, or of an id in the service `home`. A type called `other` takes what the rest do not.
fn kind_of(home: &str, given: &str) -> &'static ResourceType {
    let arn = Arn::parse(given);
    let recipes: Vec<_> = match &arn {
        Some(arn) => {
            let signers = catalog::signed_as(arn.service).filter_map(|service| embedded::recipe(&service.name));
            embedded::recipe(arn.service).into_iter().chain(signers).collect()
        }
        None => embedded::recipe(home).into_iter().collect(),
    };
    let fits = |kind: &&ResourceType| match &arn {
        Some(arn) => kind.takes(arn) && kind.arn_forms.iter().flatten().any(|form| form.matches(arn.resource)),
        None => kind.exact.as_ref().is_some_and(|form| form.matches(&given.to_ascii_lowercase())),
    };
    let mut kinds: Vec<_> = recipes.into_iter().flat_map(|recipe| recipe.types.values()).filter(fits).collect();
    let rank = |kind: &ResourceType| match kind.tier {
        Tier::Reviewed => (kind.tier, kind.id.ends_with(":other")),
        _ => (kind.tier, kind.service() != home),
    };
    kinds.sort_by_key(|kind| rank(kind));
    // Where two derived types have the same ARNs, the read of one may call the other's resource absent.
    let has_rival = |kind: &&ResourceType| kinds.iter().any(|other| other.id != kind.id && rank(other) == rank(kind));
    let known = kinds.first().copied().filter(|kind| kind.tier == Tier::Reviewed || !has_rival(kind));
    known.unwrap_or_else(|| if arn.is_some() { embedded::kind(home, &COMMON.any_arn) } else { &UNKNOWN })
}
