//! The settings of a resource's provider, as far as a plan gives them.

use std::collections::BTreeSet;

use super::file::{Configuration, DATA, File, Provider, Resource};
use super::references::References;
use crate::catalog::{Arn, partition};
use crate::value::Value;

#[derive(Clone, Copy)]
pub enum Setting<'a> {
    Unset,
    Is(&'a str),
    /// It is built from other values, in a way that a plan does not give.
    Unresolved,
}

/// Gives the profile of a resource's provider, which is empty if the plan names none.
pub fn profile_of<'a>(file: &'a File, configuration: &'a Configuration) -> impl Fn(&Resource) -> &'a str {
    let references = References::new(file, &configuration.root_module, |_| None);
    move |resource| {
        let block = references.block(resource);
        let provider = block.and_then(|it| configuration.provider_config.get(&it.provider_config_key));
        Setting::profile(file, provider).text().unwrap_or_default()
    }
}

/// The profiles that a plan's changes are made with. A text that is no Terraform plan has none.
pub fn profiles(text: &str) -> BTreeSet<String> {
    let file: File = serde_json::from_str(text).unwrap_or_default();
    let Some(configuration) = &file.configuration else { return BTreeSet::new() };
    let changes = |it: &&Resource| it.mode != DATA && it.is_of_aws() && it.change.actions != ["no-op"];
    file.resource_changes.iter().filter(changes).map(profile_of(&file, configuration)).map(str::to_owned).collect()
}

impl<'a> Setting<'a> {
    pub fn role(file: &'a File, provider: Option<&'a Provider>) -> Self {
        let block = provider.and_then(|it| it.expressions.get("assume_role"));
        let written = block.and_then(|it| it.item(0).unwrap_or(it).get("role_arn"));
        Self::of(file, written, |text| Arn::parse(text).is_some_and(|arn| arn.resource.starts_with("role/")))
    }

    pub fn region(file: &'a File, provider: Option<&'a Provider>) -> Self {
        Self::of(file, provider.and_then(|it| it.expressions.get("region")), |text| partition(text).is_some())
    }

    /// A name that the agent's config lacks is taken for none, so a variable's value need not be known to be whole.
    pub fn profile(file: &'a File, provider: Option<&'a Provider>) -> Self {
        Self::of(file, provider.and_then(|it| it.expressions.get("profile")), |_| true)
    }

    pub fn text(self) -> Option<&'a str> {
        if let Self::Is(text) = self { Some(text) } else { None }
    }

    /// A plan does not tell a variable from a text around it, so its value counts only if it `is_whole`.
    fn of(file: &'a File, written: Option<&'a Value>, is_whole: fn(&str) -> bool) -> Self {
        let Some(written) = written else { return Self::Unset };
        if let Some(constant) = written.get("constant_value") {
            return constant.as_str().filter(|text| !text.is_empty()).map_or(Self::Unset, Self::Is);
        }
        let variable = || match written.get("references")?.as_array()?.as_slice() {
            [only] => file.variables.get(only.as_str()?.strip_prefix("var.")?)?.value.as_str(),
            _ => None,
        };
        variable().filter(|text| is_whole(text)).map_or(Self::Unresolved, Self::Is)
    }
}
