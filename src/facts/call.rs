//! All the facts of one call.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::backup_offer::BackupOffer;
use super::difference::Differences;
use super::estimate::Estimate;
use super::inspection::Inspection;
use super::mark::Mark;
use super::reversal::Reversal;
use super::shared_tags;
use super::step::ShownStep;
use super::target::{Role, Target};
use crate::findings::Finding;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    /// Every existing resource that the call names, in a stable order.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "shared_tags")]
    pub targets: Vec<Target>,
    /// No reviewed recipe says that `targets` is the whole list.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guessed: bool,
    /// It was looked up who made each of `targets`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_creators: bool,
    #[serde(default, skip_serializing_if = "TagChange::is_none")]
    pub tag_change: TagChange,
    /// What a CloudFormation or Cloud Control call would do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inspection: Option<Inspection>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Estimate>,
    /// Found out only where a rule reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prepares: Option<Preparation>,
    /// The roles that were given to change sets of its stack, as a card lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drafted_roles: Vec<Finding>,
    /// What a plan would do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<ShownStep>,
    /// `None` for an operation that has no inverse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversal: Option<Reversal>,
    /// What an approver can have backed up first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backups: Vec<BackupOffer>,
    /// Only for a card.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub differences: Option<Box<Differences>>,
}

/// What a call makes ready for a deployment, where it can do nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Preparation {
    /// A new object in an asset bucket, whose name is the hash of its content.
    Asset,
    /// The same, but its name could not be shown to be that.
    UnverifiedAsset,
    /// One that does not put another role in place of its stack's.
    ChangeSet,
}

impl Preparation {
    pub const ALL: [Self; 3] = [Self::Asset, Self::UnverifiedAsset, Self::ChangeSet];

    pub fn name(self) -> &'static str {
        match self {
            Self::Asset => "asset",
            Self::UnverifiedAsset => "unverified-asset",
            Self::ChangeSet => "change-set",
        }
    }
}

/// The tag keys that a call sets or removes on an existing resource, or leaves behind when it copies one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TagChange {
    #[default]
    None,
    Keys(BTreeSet<String>),
    /// Any key may change.
    All,
}

impl Facts {
    /// Whether anything that the call acts on has the mark, or `None` if there is no telling.
    pub fn acts_on(&self, mark: Mark) -> Option<bool> {
        let each = || self.targets.iter().filter(|target| target.role == Role::Subject).map(|target| target.has(mark));
        if each().any(|has| has == Some(true)) {
            return Some(true);
        }
        (!self.guessed && each().all(|has| has.is_some())).then_some(false)
    }

    /// Whether the call acts on two things of one type. A stack call acts on its stack, whatever that holds.
    pub fn is_on_several(&self) -> bool {
        let (mut kinds, mut subjects) = (HashSet::new(), self.targets.iter().filter(|it| it.role == Role::Subject));
        self.targets.len() > 1 && self.inspection.is_none() && subjects.any(|target| !kinds.insert(&target.kind))
    }
}

impl TagChange {
    pub fn is_none(&self) -> bool {
        *self == Self::None
    }
}
