//! The embedded recipes, parsed a service at a time on first use.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};

use super::recipe::{Common, Recipe};
use super::resource_type::{ResourceType, TargetSpec, TypeSpec};
use crate::catalog;

pub static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/catalog/recipes");

pub static COMMON: LazyLock<Common> = LazyLock::new(|| {
    let text = include_str!("../../../catalog/recipes/_common.toml");
    or_empty("_common", toml::from_str(text).map_err(|error| error.to_string()))
});

/// In a derived recipe, the type that reads the tags of any of the service's ARNs.
pub const TAGGED: &str = "tagged-resource";

/// The type of whatever no recipe knows.
pub static UNKNOWN: LazyLock<ResourceType> =
    LazyLock::new(|| ResourceType { id: "unknown".into(), ..ResourceType::default() });

/// The reviewed recipe, laid over the derived one.
pub fn recipe(service: &str) -> Option<&'static Recipe> {
    let (service, recipe) = SERVICES.get_key_value(service)?;
    Some(recipe.get_or_init(|| or_empty(service, load(service))))
}

pub fn load(service: &str) -> Result<Recipe, String> {
    let reviewed = FILES.get_file(format!("{service}.toml")).and_then(|file| file.contents_utf8());
    Recipe::layered(service, reviewed.unwrap_or_default(), &catalog::derived_recipe(service).unwrap_or_default())
}

/// The type called `service:name`, or plain `name` in the recipe of `home`.
pub fn kind(home: &str, id: &str) -> &'static ResourceType {
    let (service, name) = id.split_once(':').unwrap_or((home, id));
    recipe(service).and_then(|recipe| recipe.types.get(name)).unwrap_or(&UNKNOWN)
}

static SERVICES: LazyLock<HashMap<&'static str, OnceLock<Recipe>>> =
    LazyLock::new(|| catalog::names_with_own().map(|service| (service, OnceLock::new())).collect());

/// A test parses every file. Were one broken all the same, its calls would count as guessed and so never be permitted
/// on their tags.
fn or_empty<T: Default>(file: &str, parsed: Result<T, String>) -> T {
    parsed.inspect_err(|error| tracing::error!("the recipe for {file} is broken: {error}")).unwrap_or_default()
}

impl ResourceType {
    pub fn whole_kind(&self) -> Option<&'static Self> {
        self.whole.as_ref()?.fixed_kind(self.service())
    }
}

impl TargetSpec {
    /// The type, where it does not depend on the call.
    pub fn fixed_kind(&self, home: &str) -> Option<&'static ResourceType> {
        match &self.kind {
            TypeSpec::Named(id) => Some(kind(home, id)),
            TypeSpec::Guessed(guessed) => Some(guessed),
            TypeSpec::Any | TypeSpec::CloudFormation(_) => None,
        }
    }
}
