//! The embedded recipes, parsed a service at a time on first use.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use include_dir::{Dir, include_dir};

use super::plan::Plan;
use super::recipe::{Common, Kind, Recipe};
use crate::catalog::{self, Op};

pub static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/catalog/recipes");

pub static COMMON: LazyLock<Common> = LazyLock::new(|| {
    let text = include_str!("../../catalog/recipes/_common.toml");
    or_empty("_common", toml::from_str(text).map_err(|error| error.to_string()))
});

/// The type of whatever no recipe knows.
pub static UNKNOWN: LazyLock<Kind> = LazyLock::new(|| Kind { id: "unknown".into(), ..Kind::default() });

pub fn recipe(service: &str) -> Option<&'static Recipe> {
    let (service, shelf) = SHELVES.get_key_value(service)?;
    let text = shelf.text?;
    Some(shelf.recipe.get_or_init(|| or_empty(service, Recipe::parse(service, text))))
}

/// The type called `service:name`, or plain `name` in the recipe of `home`.
pub fn kind(home: &str, id: &str) -> &'static Kind {
    let (service, name) = id.split_once(':').unwrap_or((home, id));
    recipe(service).and_then(|recipe| recipe.types.get(name)).unwrap_or(&UNKNOWN)
}

pub fn plan(op: Op) -> &'static Plan {
    static UNPLANNED: LazyLock<Plan> = LazyLock::new(Plan::default);
    let plans = SHELVES
        .get(op.service.name.as_str())
        .map(|shelf| shelf.plans.get_or_init(|| op.service.ops().map(|op| (op, OnceLock::new())).collect()));
    plans.and_then(|plans| plans.get(&op)).map_or(&UNPLANNED, |plan| plan.get_or_init(|| Plan::of(op)))
}

static SHELVES: LazyLock<HashMap<&'static str, Shelf>> = LazyLock::new(|| {
    let shelf = |service| Shelf {
        text: FILES.get_file(format!("{service}.toml")).and_then(|file| file.contents_utf8()),
        recipe: OnceLock::new(),
        plans: OnceLock::new(),
    };
    catalog::names().map(|service| (service, shelf(service))).collect()
});

struct Shelf {
    text: Option<&'static str>,
    recipe: OnceLock<Recipe>,
    plans: OnceLock<HashMap<Op, OnceLock<Plan>>>,
}

/// A test parses every file. Were one broken all the same, its calls would count as guessed and so never be permitted
/// on their tags.
fn or_empty<T: Default>(file: &str, parsed: Result<T, String>) -> T {
    parsed.inspect_err(|error| tracing::error!("the recipe for {file} is broken: {error}")).unwrap_or_default()
}
