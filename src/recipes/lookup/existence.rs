//! Whether what a lookup found is there. AWS goes on describing some things after they have ended.

use crate::facts::{EXISTS, Fact, Target};
use crate::recipes::format::resource_type::ResourceType;
use crate::recipes::format::template;

pub fn exists(kind: &ResourceType, target: &Target) -> Option<bool> {
    let resource = match &target.fact {
        Fact::Found(resource) => resource,
        Fact::Absent => return Some(false),
        _ => return None,
    };
    if kind.is_plain_part() {
        return resource.state.get(EXISTS)?.as_bool();
    }
    Some(kind.gone.is_empty() || !template::passes(&kind.gone, &|label| resource.field(label), &|_| None)?)
}
