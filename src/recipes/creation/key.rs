//! One text for each resource, however a call names it.

use crate::catalog::Arn;
use crate::facts::Target;
use crate::recipes::format::embedded::{self, COMMON, TAGGED};
use crate::recipes::format::resource_type::ResourceType;

/// For a target that was looked up by a call in this account and region. `None` for one in another account, and for
/// one whose ARN is needed and is not known.
pub fn resource_key(target: &Target, account: &str, region: &str) -> Option<String> {
    let (kind, arn) = (embedded::kind("", &target.kind), Arn::parse(&target.arn));
    if arn.is_some_and(|arn| !arn.account.is_empty() && arn.account != account) {
        return None;
    }
    let region = arn.map_or(region, |arn| arn.region);
    if is_id(kind, &target.name) {
        Some(format!("{account}/{region}/{}/{}", kind.service(), target.name))
    } else if goes_by_arn(kind) {
        arn.map(|_| format!("{account}/{}", target.arn))
    } else {
        Some(format!("{account}/{region}/{}/{}", kind.id, target.name))
    }
}

/// Whether a target under the same key is of the type that was made. Two types can share an ARN.
pub fn is_same_type(made: &str, target: &Target) -> bool {
    let kind = embedded::kind("", &target.kind);
    made == target.kind || takes_any(kind) || is_id(kind, &target.name)
}

/// EC2's ids say what they are of, so calls give them under more than one type.
pub(super) fn is_id(kind: &ResourceType, name: &str) -> bool {
    let other = embedded::kind(kind.service(), "other");
    other.exact.is_some() && other.forms.iter().any(|form| form.matches(name))
}

/// Every lookup of one gives its ARN.
pub(super) fn goes_by_arn(kind: &ResourceType) -> bool {
    reads_arn(kind) || takes_any(kind) || !(kind.arn.is_empty() || kind.arn.contains('*'))
}

pub(super) fn reads_arn(kind: &ResourceType) -> bool {
    kind.reads.first().is_some_and(|read| read.arn.is_some())
}

/// Whether the type stands for whatever ARN no better one takes.
fn takes_any(kind: &ResourceType) -> bool {
    kind.id == COMMON.any_arn || kind.id.split_once(':').is_none_or(|(_, name)| name == "other" || name == TAGGED)
}
