//! The format of `catalog/recipes/<service>.toml`. `docs/facts.md` explains it with examples.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::aim::{Aim, Guard};
use super::field::Field;
use super::name::Form;
use super::tags::TagEffect;
use crate::catalog::{self, Arn, Op, Path};
use crate::wire::Params;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub types: BTreeMap<String, Kind>,
    pub members: Members,
    pub calls: Vec<Calls>,
    pub conditions: Vec<Condition>,
}

/// `catalog/recipes/_common.toml`: what holds for every service.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Common {
    /// An answer's member that holds a page token, and the request's member that takes it.
    pub pages: Vec<(String, String)>,
    /// The type of an ARN that no recipe knows.
    pub any_arn: String,
    pub members: Members,
    /// The type for each of CloudFormation's type names.
    pub cloudformation: BTreeMap<String, String>,
}

/// What request members mean wherever a call's own entry does not say.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Members {
    /// For each type, the members that refer to one: `Member`, `Parent.Member`, `Operation.Member` or `*Ending`.
    pub refer: BTreeMap<String, Vec<String>>,
    /// Members that look like names, but name nothing that the call changes and no resource that has a type here.
    pub ignore: Vec<String>,
}

/// A type of resource: how it is named and how it is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    /// Such as `ec2:instance`.
    #[serde(skip)]
    pub id: String,
    /// The ARN from its service on. A `*` stands for a piece that only AWS's answer can give.
    pub arn: String,
    /// How the last field of an ARN gives the name. By default, as `arn` says.
    pub arn_forms: Option<Vec<Form>>,
    /// How anything but an ARN gives the name. By default it is the name.
    pub forms: Vec<Form>,
    /// The spelling that AWS answers with. Another may be accepted by a change yet missed by a filter, so it is
    /// never known to be absent.
    pub exact: Option<Form>,
    pub ignores_case: bool,
    pub url_encoded: bool,
    /// What this is a part of. Without a path, the call names the whole; with one, the first read does.
    pub whole: Option<Aim>,
    /// This is only another way to name the whole.
    pub alias: bool,
    /// Its reads may miss tags, so what they find never permits.
    pub unsure: bool,
    /// The state in which a deleted resource is still listed.
    pub gone: Test,
    /// The first read finds the resource, and the others add to it.
    pub reads: Vec<Read>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Read {
    pub call: String,
    #[serde(skip)]
    pub op: Option<Op>,
    /// The parameters, as templates.
    pub with: Params,
    /// Ask in the partition's first region instead of the resource's.
    pub global: bool,
    /// Where the answer describes the resource. By default, at its root.
    pub item: Option<Path>,
    /// The answer may hold other resources too, so items are picked by `name` or `arn`.
    pub listed: bool,
    /// How many names one call takes as `{names}`.
    pub batch: Option<usize>,
    /// Error codes or statuses that mean there is no such resource.
    pub absent: Vec<String>,
    /// Error codes that mean the resource has nothing of what was asked.
    pub empty: Vec<String>,
    pub name: Option<Path>,
    pub arn: Option<Path>,
    pub tags: Option<Path>,
    pub identity: Vec<Field>,
    pub state: Vec<Field>,
    /// Other resources that a call changes when its entry names the link in `also`.
    pub links: BTreeMap<String, Vec<Aim>>,
}

/// For each field's label, the values that pass, as templates.
pub type Test = BTreeMap<String, Vec<String>>;

/// Operations that treat their targets alike.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calls {
    /// A name that ends in `*` covers the reads that no other entry names. It never covers a change.
    pub operations: Vec<String>,
    /// Resources that are themselves acted on.
    pub on: Vec<Aim>,
    /// Resources whose contents or parts are acted on.
    pub inside: Vec<Aim>,
    /// Resources that are copied, leaving their tags behind.
    pub copies: Vec<Aim>,
    /// Resources that are only read from or referred to.
    pub from: Vec<Aim>,
    /// The call need not name any of `on` and `inside`.
    pub optional: bool,
    /// The links to follow from `on`.
    pub also: Vec<String>,
    pub also_if: Option<Guard>,
    /// AWS itself acts in the account that the ARN names, so a target there is unchecked instead of unreadable.
    pub abroad: bool,
    pub tags: Option<TagEffect>,
    /// The parameters that set fields of the first target's state, under those fields' labels.
    pub sets: Vec<Field>,
    pub probe: Option<Check>,
    /// Parameters with which the probe would mislead.
    pub unprobed: Vec<Guard>,
    /// The members, of the request or else its answer, that identify the upload which this call opens.
    pub opens: Vec<String>,
    pub continues: Vec<String>,
}

/// How to tell afterwards that a call took effect on its first target, and on those of the same type that follow.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Made,
    Gone,
    Has(Test),
    Lacks(Test),
    /// A read, with templates over the call's parameters, lists something that only this call could have made.
    Finds {
        read: Box<Read>,
        with: Test,
    },
}

/// A member to add to a change, so that AWS itself refuses it if the first target is no longer as it was read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Condition {
    pub member: String,
    /// A template over the target's fields.
    pub value: String,
    /// By default, every change that has the member.
    pub operations: Vec<String>,
    /// Fields that the target must have, with one of these values if any are given.
    pub when: Test,
    /// Members that make the condition wrong.
    pub unless: Vec<String>,
}

impl Recipe {
    pub fn parse(service: &str, text: &str) -> Result<Self, String> {
        let mut recipe: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        for (name, kind) in &mut recipe.types {
            kind.link(service, name)?;
        }
        for calls in &mut recipe.calls {
            if let Some(Check::Finds { read, .. }) = &mut calls.probe {
                read.link(service)?;
            }
        }
        Ok(recipe)
    }
}

impl Kind {
    /// Fills in what the file leaves unsaid.
    pub fn link(&mut self, service: &str, name: &str) -> Result<(), String> {
        self.id = format!("{service}:{name}");
        if self.arn_forms.is_none() {
            self.arn_forms = self.arn.splitn(4, ':').nth(3).map(Form::of_template).transpose()?.map(|form| vec![form]);
        }
        self.reads.iter_mut().try_for_each(|read| read.link(service))
    }

    pub fn service(&self) -> &str {
        self.id.split(':').next().unwrap_or_default()
    }

    /// Whether the ARN is of this type's service, and as bare of region and account as its own are. An access point's
    /// ARN must not pass for a bucket's.
    pub fn takes(&self, arn: &Arn<'_>) -> bool {
        let mut own = self.arn.split(':');
        own.next() == Some(arn.service)
            && match (own.next(), own.next()) {
                (Some(""), Some("")) => arn.region.is_empty() && arn.account.is_empty(),
                (Some(""), _) => arn.region.is_empty(),
                _ => true,
            }
    }

    /// It has no tags of its own, and carries those of its whole.
    pub fn inherits(&self) -> bool {
        self.whole.is_some() && self.reads.iter().all(|read| read.tags.is_none())
    }

    pub fn is_readable(&self) -> bool {
        self.inherits() || !self.reads.is_empty()
    }

    /// The call names the whole, so no lookup is needed to find it.
    pub fn whole_is_named(&self) -> bool {
        self.whole.as_ref().is_some_and(|whole| whole.path.is_none())
    }

    /// Its tags can be had without reading it, as an object's can.
    pub fn is_plain_part(&self) -> bool {
        self.inherits() && self.whole_is_named()
    }
}

impl Read {
    fn link(&mut self, service: &str) -> Result<(), String> {
        let id = if self.call.contains(':') { self.call.clone() } else { format!("{service}:{}", self.call) };
        self.op = Some(catalog::operation(&id).ok_or_else(|| format!("there is no operation {id}"))?);
        self.listed |= self.batch.is_some();
        Ok(())
    }
}

pub fn path_of(text: &str) -> Result<Path, String> {
    text.parse().map_err(|error| format!("`{text}` is not a path: {error}"))
}
