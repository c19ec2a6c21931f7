//! One resource that a call names, and what was found out about it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::creation::{Creation, Whole};
use super::mark::Mark;
use crate::value::Value;
use crate::wire::Params;

/// The field of a plain part's state that says whether the part itself is there.
pub const EXISTS: &str = "exists";
/// The field of a resource's state that lists the reads of details that failed.
pub const UNREAD: &str = "unread";
/// The name of a target where there is no telling which resource the call means.
pub const UNTRACED: &str = "(not traced)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Such as `ec2:instance`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The canonical name once looked up, and until then the call's.
    pub name: String,
    /// Empty where it is not known.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub arn: String,
    pub role: Role,
    pub fact: Fact,
    /// The lower of the tiers of the recipe that named it and of the one that read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<Tier>,
    /// Who made it, if that is known and was looked up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<Box<Creation>>,
    /// Its account is production, whatever its tags say.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub production: bool,
}

/// Where a recipe came from, the most trusted first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    #[default]
    Reviewed,
    /// Generated from sources of AWS's that agree. It counts as checked.
    Derived,
    Guessed,
}

/// What the call does to a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It is acted on, or one of its parts is.
    Subject,
    /// It is only read from or referred to, like a copy's source or a launch's image.
    Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    /// Nothing needed it, so it was not looked up.
    NotRead,
    /// A part, such as an object, carries the tags of the whole.
    Found(Resource),
    /// Known not to exist.
    Absent,
    /// The lookup failed, for this reason, and another may not.
    Failed(String),
    /// No recipe reads it, or AWS will not let it. What was found may deny or hold, and never permits.
    Unchecked(Option<Resource>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// Shared, since each of a bucket's objects carries the bucket's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: Arc<BTreeMap<String, String>>,
    /// Read only for a part that can have them, and that the call changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_tags: Option<OwnTags>,
    /// What tells this resource from another made later under the same name.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub identity: Params,
    /// What an approver would weigh, attachments too. It holds no secret.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub state: Params,
    /// Why AWS will not say all that its recipe asks. Such a resource is unchecked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
    /// It could not be read, and is of a type that has no tags, so there are none to miss.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untaggable: bool,
    #[serde(skip)]
    pub whole: Whole<Target>,
}

/// The tags of an object itself. Whoever writes an object chooses them, so they can deny or hold, and never permit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OwnTags {
    Read(BTreeMap<String, String>),
    /// The lookup failed, for this reason.
    Unread(String),
}

impl Target {
    pub fn title(&self) -> String {
        format!("{} {}", self.kind, self.name)
    }

    /// Whether it is a part, such as an object, that its whole was found not to have.
    pub fn is_missing_part(&self) -> bool {
        matches!(&self.fact, Fact::Found(part) if part.state.get(EXISTS) == Some(&Value::Bool(false)))
    }

    pub fn is_created_by(&self, agent: &str) -> bool {
        self.created.as_ref().is_some_and(|created| created.by == agent)
    }

    /// `None` where its tags are not known. A guess can show that it has the mark, and never that it lacks it.
    pub fn has(&self, mark: Mark) -> Option<bool> {
        if mark == Mark::Production && self.production
            || self.fact.resource().is_some_and(|resource| resource.has(mark))
        {
            return Some(true);
        }
        self.fact.has_all_tags().then_some(false).filter(|_| self.why_own_tags_are_unread().is_none())
    }

    /// Why its tags are not known, where a lookup was to give them.
    pub fn why_unread(&self) -> Option<&str> {
        match &self.fact {
            Fact::Failed(why) => Some(why),
            fact => fact.resource()?.unreadable.as_deref().or(self.why_own_tags_are_unread()),
        }
    }

    pub fn why_own_tags_are_unread(&self) -> Option<&str> {
        match &self.fact.resource()?.own_tags {
            Some(OwnTags::Unread(why)) => Some(why),
            _ => None,
        }
    }
}

impl Fact {
    /// What was found, whether by a recipe or a guess.
    pub fn resource(&self) -> Option<&Resource> {
        match self {
            Self::Found(resource) | Self::Unchecked(Some(resource)) => Some(resource),
            _ => None,
        }
    }

    /// No tag can be missing from it. One that was found on a type that should have none shows the recipe to be wrong.
    pub fn has_all_tags(&self) -> bool {
        match self {
            Self::Found(_) | Self::Absent => true,
            Self::Unchecked(Some(resource)) => resource.is_untaggable && resource.tags.is_empty(),
            Self::NotRead | Self::Failed(_) | Self::Unchecked(None) => false,
        }
    }

    pub fn resource_mut(&mut self) -> Option<&mut Resource> {
        match self {
            Self::Found(resource) | Self::Unchecked(Some(resource)) => Some(resource),
            _ => None,
        }
    }
}

impl Resource {
    pub fn has(&self, mark: Mark) -> bool {
        self.tags.iter().chain(self.own_tags()).any(|(key, value)| mark.is_set_by(key, value))
    }

    pub fn own_tags(&self) -> impl Iterator<Item = (&String, &String)> {
        let read = if let Some(OwnTags::Read(tags)) = &self.own_tags { Some(tags) } else { None };
        read.into_iter().flatten()
    }

    /// The tags that a call to retag it would change, if they are known.
    pub fn editable_tags(&self) -> Option<&BTreeMap<String, String>> {
        match &self.own_tags {
            None => Some(&self.tags),
            Some(OwnTags::Read(tags)) => Some(tags),
            Some(OwnTags::Unread(_)) => None,
        }
    }

    /// Only a field that both have can tell them apart.
    pub fn is_other_than(&self, other: &Self) -> bool {
        self.identity.iter().any(|(label, value)| other.identity.get(label).is_some_and(|other| other != value))
    }

    pub fn field(&self, label: &str) -> Option<Value> {
        self.state.get(label).or(self.identity.get(label)).cloned()
    }
}
