//! A type of resource, how it is read, and the lines that name resources of a type.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::field::Field;
use super::name_form::NameForm;
use super::param_test::ParamTest;
use super::template::FieldTest;
use crate::catalog::{self, Arn, Op, Path};
use crate::facts::Tier;
use crate::wire::Params;

/// A type of resource: how it is named and how it is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceType {
    /// Such as `ec2:instance`.
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub tier: Tier,
    /// What a derived type was derived from.
    pub sources: Vec<String>,
    /// The derived types of other names that this one takes the place of.
    pub replaces: Vec<String>,
    /// CloudFormation's names for it. Where the identifier has several pieces, a name goes on to say what each is:
    /// `AWS::ApiGateway::Stage RestApiId|name`.
    pub cloudformation: Vec<String>,
    /// What the paths after `in` give, for templates and forms to refer to. It starts with the whole's scope and name.
    pub scope: Vec<String>,
    /// The ARN from its service on. A `*` stands for a piece that only AWS's answer can give.
    pub arn: String,
    /// How the last field of an ARN gives the name. By default, as `arn` says.
    pub arn_forms: Option<Vec<NameForm>>,
    /// The first read takes any ARN as it is written, so one that fits no form can still be looked up.
    pub passes_arns: bool,
    /// How anything but an ARN gives the name. By default it is the name.
    pub forms: Vec<NameForm>,
    /// The spelling that AWS answers with. Another may be accepted by a change yet missed by a filter, so it is
    /// never known to be absent.
    pub exact: Option<NameForm>,
    pub ignores_case: bool,
    pub url_encoded: bool,
    /// What this is a part of. Without a path, the call names the whole; with one, the first read does.
    pub whole: Option<TargetSpec>,
    /// This is only another way to name the whole.
    pub alias: bool,
    /// Its reads may miss tags, so what they find never permits.
    pub unsure: bool,
    /// The labels of its state that never change, which are kept for work inside it too.
    pub fixed: Vec<String>,
    /// The state in which a deleted resource is still listed.
    pub gone: FieldTest,
    /// Its loss is a loss of data, so a grant releases that only by name.
    pub holds_data: bool,
    /// The operations that make one, each with the path of the new one's name in its answer, if that has it.
    pub created_by: BTreeMap<String, String>,
    /// Those of them that are named like a plain create, and yet succeed on one that exists.
    pub reused_by: Vec<String>,
    /// The links to what AWS makes along with one. They are followed once it is past the state `starting`.
    pub made_with: Vec<String>,
    pub starting: FieldTest,
    pub changed_by: Vec<String>,
    /// The operations of its own service that can end it.
    pub destroyed_by: Vec<String>,
    /// The first read finds the resource, and the others add to it.
    pub reads: Vec<Read>,
    /// For a part that has tags beside those of its whole. They are read before it is changed.
    pub own_tags: Option<OwnTagReads>,
    /// Finds some to try the reads on. Its `name` is what a call would give, and `{in}` is each listed whole.
    pub list: Option<Read>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnTagReads {
    /// It may use `{version}`.
    pub read: Read,
    /// Lists the parts of the whole in the byte order of their names, from `{after}` or with the prefix `{name}`.
    pub list: Read,
    /// The member of a listing that is false on its last page.
    pub truncated: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Read {
    pub call: String,
    #[serde(skip)]
    pub op: Option<Op>,
    /// The parameters, as templates. They take the resource's `{name}`, its name as the call wrote it in `{given}`, its
    /// `{arn}`, its whole as `{in}`, `{region}`, `{account}` and the labels of its scope.
    pub with: Params,
    /// Ask in the partition's first region instead of the resource's.
    pub global: bool,
    /// Where the answer describes the resource. By default, at its root.
    pub item: Option<Path>,
    /// The answer may hold other resources too, so items are picked by `name` or `arn`.
    pub listed: bool,
    /// The answer leaves out what AWS failed to read, so a missing item is not known to be absent.
    pub omits: bool,
    /// A first read that only shows that the resource is there, and its state. If nobody can make it, the others do.
    pub optional: bool,
    /// How many names one call takes as `{names}`.
    pub batch: Option<usize>,
    /// The errors that mean there is no such resource, as `error_code.rs` reads them.
    pub absent: Vec<String>,
    /// Error codes that mean the resource has nothing of what was asked.
    pub empty: Vec<String>,
    pub name: Option<Path>,
    pub arn: Option<Path>,
    pub tags: Option<Path>,
    /// What tells it from a later one of its name, such as a unique id or its creation time.
    pub identity: Vec<Field>,
    /// What a card shows of it. A field that changes by itself would void an approval.
    pub state: Vec<Field>,
    /// Other resources that a call changes when its entry names the link in `also`.
    pub links: BTreeMap<String, Vec<TargetSpec>>,
}

impl ResourceType {
    /// Fills in what the file leaves unsaid.
    pub fn link(&mut self, service: &str, name: &str) -> Result<(), String> {
        self.id = format!("{service}:{name}");
        if self.arn_forms.is_none() {
            self.arn_forms =
                self.arn.splitn(4, ':').nth(3).map(NameForm::of_template).transpose()?.map(|form| vec![form]);
        }
        let own = self.own_tags.iter_mut().flat_map(|own| [&mut own.read, &mut own.list]);
        self.reads.iter_mut().chain(own).chain(&mut self.list).try_for_each(|read| read.link(service))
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
        self.whole.is_some() && !self.has_tags()
    }

    pub fn has_tags(&self) -> bool {
        self.reads.iter().any(|read| read.tags.is_some())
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
    pub fn link(&mut self, service: &str) -> Result<(), String> {
        let id = if self.call.contains(':') { self.call.clone() } else { format!("{service}:{}", self.call) };
        self.op = Some(catalog::operation(&id).ok_or_else(|| format!("there is no operation {id}"))?);
        self.listed |= self.batch.is_some();
        Ok(())
    }
}

/// `TYPE [PATH] [each PATH] [in PATH,...] [at PATH] [owner PATH] [if GUARD] [unless GUARD] [when GUARD] [or NAME]
/// [else TYPE]`.
///
/// The first path is `-` where no member names it. `at` gives its region, and `owner` its account. A guard is a
/// [`ParamTest`].
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TargetSpec {
    pub kind: TypeSpec,
    /// The names: a string, a list of them, or a map's keys.
    pub path: Option<Path>,
    /// The other paths start from each structure here.
    pub each: Option<Path>,
    /// The name of the whole, or each piece of the type's scope. `-` is a piece that the call does not have.
    pub within: Vec<Option<Path>>,
    pub region: Option<Path>,
    pub account: Option<Path>,
    pub only_if: Option<ParamTest>,
    pub unless: Option<ParamTest>,
    /// Tested on the whole call, where the other guards are tested on `each`.
    pub when: Option<ParamTest>,
    /// The name that AWS assumes when none is given.
    pub default: Option<String>,
    /// For `any`, the type of a name that no type with tags of its own takes.
    pub fallback: Option<String>,
}

#[derive(Clone, Debug)]
pub enum TypeSpec {
    /// `instance`, or `ec2:instance` from another service's recipe.
    Named(String),
    /// `any`: whichever type the ARN or the id is one of.
    Any,
    /// `@Path`: the member there holds CloudFormation's name for the type.
    CloudFormation(Path),
    Guessed(&'static ResourceType),
}

impl TypeSpec {
    pub fn of(word: &str) -> Self {
        if word == "any" { Self::Any } else { Self::Named(word.into()) }
    }
}

impl TargetSpec {
    pub fn new(kind: TypeSpec, path: Option<Path>) -> Self {
        Self {
            kind,
            path,
            each: None,
            within: Vec::new(),
            region: None,
            account: None,
            only_if: None,
            unless: None,
            when: None,
            default: None,
            fallback: None,
        }
    }
}
