//! The format of `catalog/recipes/<service>.toml`. With `resource_type.rs`, it has every key.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::field::Field;
use super::name_form::NameForm;
use super::param_test::ParamTest;
use super::resource_type::{Read, ResourceType, TargetSpec};
use super::tags::TagEffect;
use super::template::FieldTest;
use crate::catalog::Path;
use crate::facts::Tier;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub types: BTreeMap<String, ResourceType>,
    /// Changes to derived types. `layers.rs` applies them.
    pub amend: BTreeMap<String, toml::Table>,
    /// Operations whose derived entries are set aside, because they reach more than they name.
    pub guessed: Vec<String>,
    pub members: MemberMeanings,
    pub calls: Vec<Calls>,
    pub conditions: Vec<Precondition>,
}

/// `catalog/recipes/_common.toml`: what holds for every service.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Common {
    /// An answer's member that holds a page token, and the request's member that takes it.
    pub pages: Vec<(String, String)>,
    /// The type of an ARN that no recipe knows.
    pub any_arn: String,
    /// What a call may give as a resource's owner, to mean the caller's account.
    pub own_account: String,
    pub members: MemberMeanings,
    pub creation: CreationNames,
}

/// How AWS names what shows a resource to be new.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreationNames {
    /// The operations that make something or fail, unless they have a token or are in their type's `reused_by`.
    pub operation: Option<NameForm>,
    /// The operations that make only the record of a job or the like.
    pub work: Option<NameForm>,
    /// The operations that bring back what was deleted, unless they make another `from_source`.
    pub revival: Option<NameForm>,
    pub from_source: Option<NameForm>,
    /// The members with which AWS answers a repeat with what the first call made, beside those that its models mark.
    pub token: Option<NameForm>,
    /// The members that say when a resource was made.
    pub time: Option<NameForm>,
}

/// What request members mean wherever a call's own entry does not say.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemberMeanings {
    /// For each type, the members that refer to one: `Member`, `Parent.Member`, `Operation.Member` or `*Ending`.
    pub refer: BTreeMap<String, Vec<String>>,
    /// Members that look like names, but name nothing that the call changes and no resource that has a type here.
    pub ignore: Vec<String>,
}

/// Operations that treat their targets alike.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calls {
    #[serde(skip)]
    pub tier: Tier,
    /// A name that ends in `*` covers the reads that no other entry names. It never covers a change.
    pub operations: Vec<String>,
    /// Resources that are themselves acted on.
    pub on: Vec<TargetSpec>,
    /// Resources whose contents or parts are acted on.
    pub inside: Vec<TargetSpec>,
    /// Resources that are copied, leaving their tags behind.
    pub copies: Vec<TargetSpec>,
    /// Resources that are only read from or referred to.
    pub from: Vec<TargetSpec>,
    /// The call need not name any of `on` and `inside`.
    pub optional: bool,
    /// In a derived entry, the members that may name more. A call that has one is a guess, unless `[members]` settles it.
    pub unsettled: Vec<String>,
    /// The call may act on more than the entry gives, so what is found can deny or hold, and never permits.
    pub incomplete: bool,
    /// The links to follow from `on`.
    pub also: Vec<String>,
    pub also_if: Option<ParamTest>,
    /// With these parameters AWS refuses the call if `on` is in use, so one that is not found is not waited for.
    pub new_if: Option<ParamTest>,
    /// AWS itself acts in the account that the ARN names, so a target there is unchecked instead of unreadable.
    pub abroad: bool,
    pub tags: Option<TagEffect>,
    /// The parameters that set fields of the first target's state, under those fields' labels.
    pub sets: Vec<Field>,
    pub probe: Option<ProbeSpec>,
    /// Parameters with which the probe would mislead.
    pub unprobed: Vec<ParamTest>,
    /// The members, of the request or else its answer, that identify the upload which this call opens.
    pub opens: Vec<String>,
    pub continues: Vec<String>,
    /// Where the call picks versions of its targets, each of which has tags of its own.
    pub versions: Option<Versions>,
    /// The call writes a part with no tags of its own, unless it has this member.
    pub untagged_unless: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    /// The other paths start from each structure here.
    pub each: Option<Path>,
    pub name: Path,
    pub id: Path,
}

/// How to tell afterwards that a call took effect on its first target, and on those of the same type that follow.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeSpec {
    Made,
    Gone,
    Has(FieldTest),
    Lacks(FieldTest),
    /// A read, with templates over the call's parameters, lists something that only this call could have made.
    Finds {
        read: Box<Read>,
        with: FieldTest,
    },
}

/// A member to add to a change, so that AWS itself refuses it if the first target is no longer as it was read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Precondition {
    pub member: String,
    /// A template over the target's fields.
    pub value: String,
    /// By default, every change that has the member.
    pub operations: Vec<String>,
    /// Fields that the target must have, with one of these values if any are given.
    pub when: FieldTest,
    /// Members that make the condition wrong.
    pub unless: Vec<String>,
}

impl Calls {
    /// What they act on need not exist yet.
    pub fn makes(&self) -> bool {
        matches!(self.probe, Some(ProbeSpec::Made))
    }

    pub fn deletes(&self) -> bool {
        matches!(self.probe, Some(ProbeSpec::Gone))
    }
}

impl Recipe {
    pub(super) fn link(&mut self, service: &str) -> Result<(), String> {
        for (name, kind) in &mut self.types {
            kind.link(service, name)?;
        }
        for calls in &mut self.calls {
            if let Some(ProbeSpec::Finds { read, .. }) = &mut calls.probe {
                read.link(service)?;
            }
        }
        Ok(())
    }
}
