//! What a CloudFormation or Cloud Control call would do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::target::{Fact, Resource, Role, Target, UNREAD};
use crate::findings::Finding;
use crate::wire::Params;

/// The type of a target that is a stack.
pub const STACK: &str = "cloudformation:stack";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    pub changes: Vec<Change>,
    /// The SHA-256 of each template that would be deployed, by its nested stack's path. The outermost has none.
    pub templates: BTreeMap<String, String>,
    /// For each change set, by the same path: the SHA-256 of the values that AWS took for it from Parameter Store.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub resolved: BTreeMap<String, String>,
    /// It is of a change set whose stack holds nothing yet, and is only there to have change sets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub makes_stack: bool,
    /// For a card, by `bucket/key`: what is known of each object that a new or changed resource is made from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub assets: BTreeMap<String, Params>,
    /// The call gives a role, and the stack has another.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaces_role: bool,
    /// The call gives a role, and the stack is deployed and has none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adds_role: bool,
    /// A template may name, read or take over something outside itself that is not among the call's targets.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reaches_outside: bool,
    /// The ownership key of each name that a template gives a new member, and that nothing has now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub free_names: Vec<String>,
    /// For a first deployment: what deleting the stack would not take back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<String>,
    pub findings: Vec<Finding>,
    /// Why `changes` may leave some out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted: Option<Unlisted>,
    /// Those left out may be to resources that exist.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_destroy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unlisted {
    Unknowable,
    /// A stack or change set could not be read. Another try may work.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub effect: Effect,
    /// The logical id, after those of the nested stacks that it is in: `Network/Vpc`.
    pub resource: String,
    /// Such as `AWS::EC2::VPC`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The names of the properties that differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<String>,
    #[serde(default, skip_serializing_if = "Particulars::is_empty")]
    pub particulars: Particulars,
}

/// What decides which calls AWS makes for a change, and on what. The default says that nothing is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Particulars {
    /// The name or id of the resource as it is now.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub physical_id: String,
    /// The type and identifier of each existing resource that it is attached to, or taken off.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attached: Vec<(String, String)>,
    /// A policy keeps the present resource when the stack lets go of it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub retained: bool,
    /// For [`Effect::ChangeOrReplace`], whether it is replaced, where its type's schema tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edits: Option<BTreeMap<String, PropertyEdit>>,
    #[serde(skip)]
    pub values: PropertyValues,
}

/// What becomes of a property that a resource has, before or after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PropertyEdit {
    Kept,
    /// It is set, or gets another value or more items.
    Gains,
    /// It is removed, or loses items.
    Loses,
    GainsAndLoses,
    Unknown,
}

/// The properties that give a call's parameters, as far as they are known. They may come from a template's parameters,
/// so they are never recorded, shown or compared. The template's hash stands for them.
#[derive(Clone, Default)]
pub struct PropertyValues(pub Option<Params>);

impl PartialEq for PropertyValues {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for PropertyValues {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}

impl Particulars {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Change {
    /// With nothing known but what kind of change it is.
    pub fn new(effect: Effect, resource: &str, kind: &str) -> Self {
        let (resource, kind) = (resource.to_owned(), kind.to_owned());
        Self { effect, resource, kind, properties: Vec::new(), particulars: Particulars::default() }
    }

    /// Whether it is still the change that was approved. Earlier versions recorded no particulars.
    pub(super) fn is_still(&self, other: &Self) -> bool {
        (self.effect, &self.resource, &self.kind, &self.properties)
            == (other.effect, &other.resource, &other.kind, &other.properties)
            && (other.particulars.is_empty() || self.particulars == other.particulars)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    Add,
    Import,
    Change,
    /// Only a change set can rule a replacement out.
    ChangeOrReplace,
    Replace,
    Delete,
}

impl Inspection {
    pub fn is_of_change_set(&self) -> bool {
        self.resolved.contains_key("")
    }

    /// Whether it is of a change set that was read whole, with those nested in it.
    pub fn shows_change_set(&self) -> bool {
        self.is_of_change_set()
            && self.unlisted != Some(Unlisted::Failed)
            && self.resolved.keys().all(|path| self.templates.contains_key(path))
    }

    pub fn assets_as_targets(&self) -> impl Iterator<Item = Target> {
        self.assets.iter().map(|(name, state)| {
            let resource = Resource { state: state.clone(), ..Resource::default() };
            let fact = if state.contains_key(UNREAD) { Fact::Unchecked(Some(resource)) } else { Fact::Found(resource) };
            Target {
                kind: "s3:object".into(),
                name: name.clone(),
                arn: String::new(),
                role: Role::Source,
                fact,
                tier: None,
                created: None,
                production: false,
            }
        })
    }

    /// The types of the resources whose effect is wanted.
    pub fn types(&self, wanted: fn(Effect) -> bool) -> BTreeSet<&str> {
        self.changes.iter().filter(|change| wanted(change.effect)).map(|change| change.kind.as_str()).collect()
    }
}

impl Effect {
    pub fn may_create(self) -> bool {
        matches!(self, Self::Add | Self::ChangeOrReplace | Self::Replace)
    }

    pub fn may_change(self) -> bool {
        matches!(self, Self::Import | Self::Change | Self::ChangeOrReplace | Self::Replace)
    }

    pub fn may_destroy(self) -> bool {
        matches!(self, Self::ChangeOrReplace | Self::Replace | Self::Delete)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let effect = match self.effect {
            Effect::Add => "add",
            Effect::Import => "import",
            Effect::Change => "change",
            Effect::ChangeOrReplace => "change or REPLACE",
            Effect::Replace => "REPLACE",
            Effect::Delete => "DELETE",
        };
        write!(f, "{effect} {} ({})", self.resource, self.kind)?;
        if self.properties.is_empty() { Ok(()) } else { write!(f, ": {}", self.properties.join(", ")) }
    }
}
