//! What is known about CloudFormation's resource types, from `catalog/stacks.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use super::schemas::SCHEMAS;
use crate::catalog::Pattern;
use crate::findings::Reading;

/// A test shows that the file parses. Without it, every type would count as one that runs code.
pub static TYPES: LazyLock<Types> = LazyLock::new(|| toml::from_str(FILE).unwrap_or_default());

pub const FILE: &str = include_str!("../../catalog/stacks.toml");

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Types {
    /// For each operation whose effects cannot be inspected, why.
    pub uninspectable: BTreeMap<String, String>,
    pub aws_transforms: BTreeSet<String>,
    native: Option<Pattern>,
    runs_code: BTreeSet<String>,
    lasting: Option<Pattern>,
    snapshot_by_default: BTreeSet<String>,
    permissions: Option<Pattern>,
    named_by_arn: BTreeSet<String>,
    own_name: BTreeMap<String, String>,
    as_given: BTreeMap<String, String>,
    standalone: BTreeSet<String>,
    /// For each type, the dotted paths that name another resource which it changes, and that resource's type.
    pub attaches: BTreeMap<String, BTreeMap<String, String>>,
    pub check: Vec<PropertyCheck>,
}

impl Types {
    /// A custom resource, module or third party's type: what it does is up to code that the gateway cannot see.
    pub fn runs_code(&self, kind: &str) -> bool {
        self.runs_code.contains(kind) || !self.native.as_ref().is_some_and(|native| native.is_match(kind))
    }

    /// Something of one is left when its stack deletes it.
    pub fn lasts(&self, kind: &str) -> bool {
        self.lasting.as_ref().is_none_or(|pattern| pattern.is_match(kind))
    }

    pub fn default_deletion_policy(&self, kind: &str) -> &'static str {
        if self.snapshot_by_default.contains(kind) { "Snapshot" } else { "Delete" }
    }

    pub fn is_about_permissions(&self, kind: &str) -> bool {
        self.permissions.as_ref().is_none_or(|pattern| pattern.is_match(kind))
    }

    pub fn is_named_by_arn(&self, kind: &str) -> bool {
        self.named_by_arn.contains(kind)
    }

    pub fn names_itself(&self, kind: &str, attribute: &str) -> bool {
        self.own_name.get(kind).is_some_and(|own| own == attribute)
            || SCHEMAS.get(kind).is_some_and(|schema| schema.identifier == attribute)
    }

    pub fn is_as_given(&self, kind: &str, attribute: &str) -> bool {
        self.as_given.get(kind).is_some_and(|own| own == attribute)
    }

    /// Whether `attaches` is the whole list of the other resources that one of this type changes.
    pub fn is_reviewed(&self, kind: &str) -> bool {
        self.attaches.contains_key(kind) || self.standalone.contains(kind)
    }

    /// The paths that name the other resources which one of this type changes, with their types, if all are known.
    pub fn attached_to(&self, kind: &str) -> Option<Vec<(&str, &str)>> {
        if !self.is_reviewed(kind) {
            return Some(SCHEMAS.get(kind)?.attaches.clone().filter(|_| !self.runs_code(kind))?.into_iter().collect());
        }
        Some(self.attaches.get(kind).into_iter().flatten().map(|(path, kind)| (&**path, &**kind)).collect())
    }

    /// It has no tags, so there is nothing to check but what it is attached to.
    pub fn is_bare(&self, kind: &str) -> bool {
        let schema = SCHEMAS.get(kind);
        let is_bare = self.is_reviewed(kind) || schema.is_some_and(|schema| schema.is_bare);
        is_bare && self.attached_to(kind).is_some() && !schema.is_some_and(|schema| schema.taggable)
    }
}

pub const NESTED: &str = "AWS::CloudFormation::Stack";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct PropertyCheck {
    /// Without one, the value only has to be known.
    pub read: Option<Reading>,
    pub types: Option<Pattern>,
    pub except: Option<Pattern>,
    /// Matched against the dotted names that lead to a value, list positions left out.
    pub at: Pattern,
    /// The finding does not depend on the value, so an unknown one hides nothing.
    #[serde(default)]
    pub any_value: bool,
}
