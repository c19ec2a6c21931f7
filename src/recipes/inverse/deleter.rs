//! Derives the call that deletes a resource from its type's recipe.

use super::format::COMMON;
use super::{fill, tokens};
use crate::catalog::{self, Arn, Member, Op, Path, Shape};
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::{ResourceType, TargetSpec};
use crate::recipes::format::template::Variables;
use crate::recipes::naming::name::ResourceName;
use crate::recipes::naming::targeting::Targeting;
use crate::value::Value;
use crate::wire::Params;

pub struct Deleter {
    pub op: Op,
    /// The member that takes the resource's own name.
    own: &'static Member,
    /// Templates for that, and for the others that are known beforehand.
    with: Params,
    /// The members that only its first read can give.
    pub current: Vec<&'static Member>,
}

const OWN_NAMES: [&str; 3] = ["{name}", "{given}", "{arn}"];

impl Deleter {
    /// The plainest operation that deletes one and needs nothing that cannot be known.
    pub fn of(kind: &'static ResourceType) -> Option<Self> {
        let (service, recipe) = (catalog::service(kind.service())?, embedded::recipe(kind.service())?);
        let probed = recipe.calls.iter().filter(|calls| calls.deletes() && calls.on.iter().any(|it| names(it, kind)));
        let listed = kind.destroyed_by.iter().chain(probed.flat_map(|calls| &calls.operations));
        let ops = listed.filter_map(|name| service.operation(name)).filter(|op| only_deletes(*op));
        ops.filter_map(|op| Self::by(op, kind)).min_by_key(|it| (it.current.len(), it.op.model.name.len()))
    }

    fn by(op: Op, kind: &'static ResourceType) -> Option<Self> {
        let member = |name: &str| op.input().iter().find(|member| member.name == name);
        let read = kind.reads.first()?;
        let asked = || read.with.iter().filter(|(_, template)| template.to_string().contains("\"{"));
        let mut specs = Targeting::of(op).specs.iter().filter(|(relation, _)| *relation == Relation::On);
        let spec = specs.find(|(_, it)| names(it, kind) && it.each.is_none() && is_plain(it)).map(|(_, spec)| spec);
        // Where the operation's entry names only the whole, it must be named for the type.
        let own = spec.and_then(|it| member(member_at(it.path.as_ref()?)?)).or_else(|| {
            let noun = kind.id.rsplit(':').next()?.replace('-', "");
            let has_own = |template: &Value| OWN_NAMES.iter().any(|it| template.to_string().contains(it));
            let by_read = asked().filter(|(_, template)| has_own(template)).find_map(|(name, _)| member(name));
            let by_answer = || member(read.name.as_ref()?.steps().last()?);
            by_read.or_else(by_answer).filter(|_| op.model.name.to_lowercase().contains(&noun))
        })?;

        let mut with = Params::new();
        let labels = if kind.scope.is_empty() { vec!["in"] } else { kind.scope.iter().map(String::as_str).collect() };
        for (path, label) in spec.iter().flat_map(|it| &it.within).zip(labels) {
            with.extend(path.as_ref().and_then(member_at).map(|name| (name.to_owned(), format!("{{{label}}}").into())));
        }
        for (name, template) in asked().filter(|(name, _)| spec.is_none() && member(name).is_some()) {
            with.insert(name.clone(), template.clone());
        }
        let is_arn = own.name.trim_end_matches('s').to_lowercase().ends_with("arn");
        let form = read.with.get(&own.name).filter(|form| **form != "{names}").cloned();
        with.insert(own.name.clone(), if is_arn { "{arn}".into() } else { form.unwrap_or_else(|| "{given}".into()) });
        for Member { name, required, .. } in op.input() {
            let is_account = *required && ["accountid", "awsaccountid"].contains(&&*name.to_lowercase());
            let known = COMMON.delete_with.get(name).cloned().or_else(|| is_account.then(|| "{account}".into()));
            with.extend(known.filter(|_| !with.contains_key(name)).map(|value| (name.clone(), value)));
        }

        let is_answered = |member: &Member| read.op.is_some_and(|read| tokens::is_answered(read, member));
        let mut current =
            Vec::from_iter(op.input().iter().filter(|it| tokens::is_needed(it) && !with.contains_key(&it.name)));
        current.retain(|member| member.required || is_answered(member));
        current.iter().all(|member| is_answered(member)).then_some(Self { op, own, with, current })
    }

    /// All but `current`.
    pub fn params(&self, named: &ResourceName, variables: Variables<'_>) -> Params {
        // A create may answer with an ARN where the type's calls take a name.
        let is_named_by_arn = Arn::parse(&named.given).is_some() && !named.kind.passes_arns;
        let variables = |name: &str| variables(if name == "given" && is_named_by_arn { "name" } else { name });
        let mut params = fill::params(&self.with, &variables);
        let is_list = matches!(self.op.service.shape(self.own.shape), Shape::List(_));
        if let Some(name) = params.get(&self.own.name).filter(|name| is_list && !name.is_array()).cloned() {
            params.insert(self.own.name.clone(), vec![name].into());
        }
        params
    }
}

/// For an operation that destroys a type: whether it deletes one, and nothing less.
pub fn only_deletes(op: Op) -> bool {
    COMMON.deleting.is_match(&op.model.name) && (Targeting::of(op).deletes() || !COMMON.deleting_less.is_match(op.id()))
}

fn names(spec: &TargetSpec, kind: &ResourceType) -> bool {
    let named = spec.fixed_kind(kind.service());
    named.is_some_and(|it| it.whole_kind().filter(|_| it.alias).unwrap_or(it).id == kind.id)
}

fn is_plain(spec: &TargetSpec) -> bool {
    spec.path.iter().chain(spec.within.iter().flatten()).all(|path| member_at(path).is_some())
}

/// `Ids`, of `Ids` or `Ids.*`.
fn member_at(path: &Path) -> Option<&str> {
    let mut steps = path.steps();
    steps.next().filter(|_| steps.all(|step| step == "*"))
}
