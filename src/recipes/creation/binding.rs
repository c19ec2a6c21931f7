//! What tells a resource from another that is made later under its name.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::facts::{Resource, UNREAD};
use crate::recipes::format::embedded::COMMON;
use crate::recipes::format::resource_type::ResourceType;
use crate::value::Value;
use crate::wire::Params;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Binding {
    /// AWS gives its id out only once, or shows nothing else to know it by. One of the second kind, such as a
    /// topic, passes for the same resource if it is deleted and made again outside the gateway.
    Name,
    /// Its unique id or its creation time.
    Identity(Params),
    /// It was not looked up, or AWS did not show it yet, so its creation time must lie between these.
    Between(Timestamp, Timestamp),
    /// The identity of a stack that was made only to hold a change set. It counts until something is deployed there.
    Draft(Params),
}

impl Binding {
    /// `None` if its identity could not be read.
    pub(super) fn of(found: &Resource) -> Option<Self> {
        if found.identity.is_empty() {
            return (!found.state.contains_key(UNREAD)).then_some(Self::Name);
        }
        Some(Self::Identity(found.identity.clone()))
    }

    pub fn fits(&self, found: &Resource) -> bool {
        match self {
            Self::Name => true,
            Self::Identity(fields) | Self::Draft(fields) => {
                fields.iter().all(|(label, value)| found.identity.get(label) == Some(value))
            }
            Self::Between(first, last) => {
                creation_time(&found.identity).is_some_and(|at| (*first..=*last).contains(&at))
            }
        }
    }

    /// The same, but a draft is no longer one once something is deployed there.
    pub fn is_still(&self, found: &Resource) -> bool {
        self.fits(found) && (!matches!(self, Self::Draft(_)) || Self::is_in_review(found))
    }

    /// Whether a stack holds nothing yet but change sets.
    pub fn is_in_review(stack: &Resource) -> bool {
        stack.state.get("StackStatus").is_some_and(|status| status == "REVIEW_IN_PROGRESS")
    }

    /// Whether `other` is surely of a later resource.
    pub fn gives_way_to(&self, other: &Self) -> bool {
        matches!(self, Self::Draft(_))
            || matches!((self, other), (Self::Identity(one), Self::Identity(other)) if one != other)
    }
}

pub(super) fn has_identity(kind: &ResourceType) -> bool {
    kind.reads.iter().any(|read| !read.identity.is_empty())
}

pub(super) fn is_creation_time(member: &str) -> bool {
    COMMON.creation.time.as_ref().is_some_and(|names| names.matches(member))
}

/// Among the members of an answer's item, or the fields of an identity.
pub(super) fn creation_time(item: &Params) -> Option<Timestamp> {
    item.iter().filter(|(member, _)| is_creation_time(member)).find_map(|(_, value)| time(value))
}

/// SQS writes seconds as text, and Logs counts milliseconds.
fn time(value: &Value) -> Option<Timestamp> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
    match number {
        Some(number) => Timestamp::from_millisecond(if number < 1e11 { number * 1e3 } else { number } as i64).ok(),
        None => value.as_str()?.parse().ok(),
    }
}
