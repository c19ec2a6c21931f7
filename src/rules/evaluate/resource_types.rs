//! What the rules need to know about types of resource, from `catalog/findings/resources.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::catalog::Class;

/// Empty lists are the strict reading, and a test shows that the file parses.
static KINDS: LazyLock<Kinds> =
    LazyLock::new(|| toml::from_str(include_str!("../../../catalog/findings/resources.toml")).unwrap_or_default());

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Kinds {
    exact_names: Vec<String>,
    only_referred_to: Vec<String>,
    taken_when_used: Vec<String>,
}

/// Whether a call can name this service's resources in one way only, so that the name needs no lookup.
pub fn has_exact_names(service: &str) -> bool {
    KINDS.exact_names.iter().any(|listed| listed == service)
}

/// Whether a change can refer to one of this type with no effect on it or on its other users.
pub fn is_shared(kind: &str) -> bool {
    source_class(kind) == Class::Read && !KINDS.taken_when_used.iter().any(|listed| listed == kind)
}

/// The class under which a change's source of this type is judged.
pub fn source_class(kind: &str) -> Class {
    if KINDS.only_referred_to.iter().any(|listed| listed == kind) { Class::Read } else { Class::ReadData }
}
