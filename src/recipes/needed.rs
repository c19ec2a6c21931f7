//! All the IAM actions that a gateway's lookups need.

use std::collections::BTreeSet;

use super::difference::getters;
use super::format::embedded::{self, COMMON};
use super::format::recipe::ProbeSpec;
use super::format::resource_type::{Read, ResourceType};
use super::permissions::{EXCEPTIONS, permission};
use crate::catalog;

/// Every action that judging and probing these services' calls needs, and with `listings` a trial of their recipes.
/// The reads that only a card or an undo needs are left out, since some of those give secrets.
pub fn lookup_permissions<'a>(services: impl IntoIterator<Item = &'a str>, listings: bool) -> BTreeSet<String> {
    let services = Vec::from_iter(services);
    let judging = services.iter().filter_map(|name| EXCEPTIONS.judging.get(*name)).flatten();
    // The tagging API is asked about whatever no recipe reads.
    let mut reads = reads_of(embedded::kind("", &COMMON.any_arn), false);
    for recipe in services.iter().copied().filter_map(embedded::recipe) {
        reads.extend(recipe.types.values().flat_map(|kind| reads_of(kind, listings)));
        reads.extend(recipe.calls.iter().filter_map(|calls| match &calls.probe {
            Some(ProbeSpec::Finds { read, .. }) => Some(&**read),
            _ => None,
        }));
    }
    let ops = reads.into_iter().filter_map(|read| read.op).chain(judging.filter_map(|id| catalog::operation(id)));
    ops.flat_map(|op| EXCEPTIONS.also.get(op.id()).cloned().into_iter().chain([permission(op)])).collect()
}

/// Those of [`lookup_permissions`], and of the reads for cards, that the managed policy `PowerUserAccess` does not give.
pub fn beyond_power_user() -> BTreeSet<String> {
    let prefixes = || EXCEPTIONS.beyond_power_user.iter().map(String::as_str);
    let mut actions = lookup_permissions(prefixes(), true);
    actions.extend(prefixes().flat_map(getters).map(permission));
    actions.retain(|action| prefixes().any(|prefix| action.split(':').next() == Some(prefix)));
    actions
}

/// With those of its whole, which may be another service's.
fn reads_of(kind: &'static ResourceType, listings: bool) -> Vec<&'static Read> {
    let own_tags = kind.own_tags.iter().flat_map(|own| [&own.read, &own.list]);
    let of_whole = kind.whole_kind().into_iter().flat_map(|whole| reads_of(whole, listings));
    kind.reads.iter().chain(own_tags).chain(kind.list.iter().filter(|_| listings)).chain(of_whole).collect()
}
