//! What a CloudFormation or Cloud Control call would do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::findings::Finding;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    pub changes: Vec<Change>,
    /// The SHA-256 of each template that would be deployed, by its nested stack's path. The outermost has none.
    pub templates: BTreeMap<String, String>,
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
