//! A resource that a call made: how it was left, and the call that deletes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entries::differing;
use super::fill::{self, complete};
use super::format::{COMMON, resource_spec};
use super::named::Named;
use super::reviewed::Reviewed;
use super::setting::{Kind, Setting, masked_tag};
use super::subject::{Fate, Subject};
use crate::catalog::{self, Arn, Op, Path, Shape};
use crate::facts::{Difference, Fact};
use crate::recipes::creation::binding::Binding;
use crate::recipes::creation::made::Made;
use crate::recipes::difference::{Masks, is_dependent};
use crate::recipes::format::embedded;
use crate::recipes::format::relation::Relation;
use crate::recipes::format::resource_type::{ResourceType, TargetSpec};
use crate::recipes::format::tags::{given_tags, tags_at};
use crate::recipes::format::template;
use crate::recipes::lookup::existence::exists;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::gather::{glance, identify, look_again};
use crate::recipes::naming::name::ResourceName;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

/// What a call did to a resource that came through the gateway: it made it, or changed it afterwards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceEdit {
    pub subject: Subject,
    named: Named,
    /// What tells it from a later one of its name. Only its create has that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    binding: Option<Binding>,
    pub before: Option<Snapshot>,
    pub after: Option<Snapshot>,
}

/// The tags of a resource, and the state that only a call on it changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    tags: Params,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    state: Params,
    /// It is from a create and its answer, so it may lack state, and have the tags of other things.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Presence {
    There(Snapshot),
    /// AWS lists it as ended, and may still be taking it down.
    Going,
    Gone,
    /// Another has its name.
    Replaced,
}

/// Whether an undo could delete one.
pub fn is_deletable(kind: &'static ResourceType) -> bool {
    resource_spec(kind).is_some_and(|spec| spec.delete.is_some()) || deleter(kind).is_some()
}

/// The plainest operation that deletes one and needs nothing but its name, with the line that names it.
fn deleter(kind: &'static ResourceType) -> Option<(Op, &'static TargetSpec)> {
    let (service, recipe) = (catalog::service(kind.service())?, embedded::recipe(kind.service())?);
    let probed = recipe.calls.iter().filter(|calls| calls.deletes()).flat_map(|calls| &calls.operations);
    let names = kind.destroyed_by.iter().chain(probed).filter(|name| COMMON.deleting.is_match(name));
    let fitting = names.filter_map(|name| service.operation(name)).filter_map(|op| {
        let targeting = Targeting::of(op);
        let is_own = |spec: &TargetSpec| {
            let named = spec.fixed_kind(&service.name);
            named.is_some_and(|it| it.whole_kind().filter(|_| it.alias).unwrap_or(it).id == kind.id)
        };
        let acted_on = targeting.specs.iter().filter(|(relation, _)| *relation == Relation::On);
        let mut specs = acted_on.map(|(_, spec)| spec).filter(|spec| is_own(spec) && spec.each.is_none());
        let spec = specs.find(|spec| {
            let paths = Vec::from_iter(spec.path.iter().chain(spec.within.iter().flatten()).chain(&spec.account));
            let members = Vec::from_iter(paths.iter().filter_map(|path| member_at(path)));
            let is_given = |name: &str| members.contains(&name) || is_account(name);
            members.len() == paths.len()
                && op.input().iter().all(|it| !it.required || it.idempotency_token || is_given(&it.name))
        });
        spec.filter(|_| targeting.deletes() || kind.destroyed_by.contains(&op.model.name)).map(|spec| (op, spec))
    });
    fitting.min_by_key(|(op, _)| op.model.name.len())
}

/// `Ids`, of `Ids` or `Ids.*`.
fn member_at(path: &Path) -> Option<&str> {
    let mut steps = path.steps();
    steps.next().filter(|_| steps.all(|step| step == "*"))
}

fn is_account(member: &str) -> bool {
    ["AccountId", "AwsAccountId"].iter().any(|name| name.eq_ignore_ascii_case(member))
}

impl ResourceEdit {
    /// `None` where it may have been there before.
    pub(super) fn made(made: &Made, call: &Call, account: &str) -> Option<Self> {
        let named = made.named().filter(|named| !named.kind.alias);
        let stored = named.map_or_else(|| Named::of_target(&made.target, &call.region, account), Named::of);
        let subject = Subject { fate: Fate::Created, ..Subject::of(&made.target, named, account, &call.region) };
        let binding = Some(made.binding.clone().unwrap_or(Binding::Name));
        let after = Some(Snapshot::answered(stored.parsed().kind, call, made.item()));
        made.is_surely_new().then_some(Self { subject, named: stored, binding, before: None, after })
    }

    pub(super) fn changed(subject: Subject, named: &ResourceName) -> Self {
        Self { subject, named: Named::of(named), binding: None, before: None, after: None }
    }

    pub fn is_create(&self) -> bool {
        self.binding.is_some()
    }

    /// Its create's answer has none of the state that its read gives.
    pub(super) fn lacks_state(&self) -> bool {
        self.after.as_ref().is_none_or(|it| it.state.is_empty()) && steady(self.named.parsed().kind).next().is_some()
    }

    /// With the reads that the rules need anyway.
    pub(super) async fn glance(&self, reader: &impl Reader, call: &Call) -> Option<Snapshot> {
        let target = glance(reader, call, self.named.place(), &[self.named.reference()]).await.pop()?;
        let Fact::Found(found) = &target.fact else { return None };
        Some(Snapshot::of(embedded::kind("", &target.kind), found))
    }

    pub async fn presence(&self, reader: &impl Reader) -> Result<Presence, String> {
        let (call, place, references) = (self.delete()?, self.named.place(), [self.named.reference()]);
        let kind = self.named.parsed().real_kind();
        let mut targets = match kind.is_plain_part() {
            true => look_again(reader, &call, place, &references).await,
            false => identify(reader, &call, place, &references).await,
        };
        let target = targets.pop();
        match target.as_ref().map(|target| (exists(kind, target), &target.fact)) {
            Some((Some(true), Fact::Found(found))) if self.binding.as_ref().is_none_or(|it| it.fits(found)) => {
                Ok(Presence::There(Snapshot::of(kind, found)))
            }
            Some((Some(true), _)) => Ok(Presence::Replaced),
            Some((Some(false), Fact::Found(_))) if !kind.is_plain_part() => Ok(Presence::Going),
            Some((Some(false), _)) => Ok(Presence::Gone),
            _ => Err(Failure::of_target(target.as_ref()).why),
        }
    }

    pub fn delete(&self) -> Result<Call, String> {
        let (named, none) = (self.named.parsed(), "no call is known that deletes it by its name alone");
        let variables = |variable: &str| self.variable(&named, variable);
        let (op, params) = match resource_spec(named.kind).and_then(|spec| spec.delete.as_ref()) {
            Some(spec) => spec.fill(named.kind.service(), &variables).ok_or(none)??,
            None => {
                let (op, spec) = deleter(named.kind).ok_or(none)?;
                complete(op, self.naming(&named, op, spec))?
            }
        };
        Ok(Call::new(op, &self.named.region, params))
    }

    fn variable(&self, named: &ResourceName, variable: &str) -> Option<Value> {
        let arn = Some(self.subject.arn.as_str()).filter(|arn| variable == "arn" && !arn.is_empty());
        arn.map(Value::from).or_else(|| named.variable(variable))
    }

    /// Each member in the form that the type's own read gives it, or else the one that its name suggests.
    fn naming(&self, named: &ResourceName, op: Op, spec: &TargetSpec) -> Params {
        let variables = |variable: &str| self.variable(named, variable);
        let mut params = Params::new();
        if let Some(member) = spec.path.as_ref().and_then(member_at) {
            let read = named.kind.reads.first().and_then(|read| read.with.get(member)?.as_str());
            let form = match read.filter(|form| *form != "{names}") {
                _ if member.trim_end_matches('s').to_lowercase().ends_with("arn") => "{arn}",
                Some("{given}") | None if Arn::parse(&named.given).is_some() && !named.kind.passes_arns => "{name}",
                form => form.unwrap_or("{given}"),
            };
            let is_list =
                op.input().iter().any(|it| it.name == member && matches!(op.service.shape(it.shape), Shape::List(_)));
            let name = template::text(form, &variables).map(Value::from);
            params.extend(name.map(|name| (member.to_owned(), if is_list { vec![name].into() } else { name })));
        }
        let pieces = spec.within.iter().zip(named.pieces().unwrap_or_default()).filter(|(_, piece)| !piece.is_empty());
        params.extend(pieces.filter_map(|(path, piece)| Some((member_at(path.as_ref()?)?.to_owned(), piece.into()))));
        for member in op.input().iter().filter(|it| it.required && is_account(&it.name)) {
            params.get_or_insert(&member.name, self.named.account.as_str().into());
        }
        params
    }

    /// What deleting it does not take back.
    pub fn lost(&self) -> Option<&'static str> {
        resource_spec(self.named.parsed().kind)?.lost.as_deref()
    }

    /// The settings that a new one lacks.
    pub fn later_settings(&self) -> Vec<Setting> {
        self.settings(resource_spec(self.named.parsed().kind).map(|spec| &spec.has))
    }

    /// The settings whose entries are its data.
    pub fn contents(&self) -> Vec<Setting> {
        self.settings(resource_spec(self.named.parsed().kind).map(|spec| &spec.holds))
    }

    fn settings(&self, listed: Option<&BTreeMap<String, Params>>) -> Vec<Setting> {
        let named = self.named.parsed();
        let each = listed.into_iter().flatten().map(|(name, names)| {
            let names = fill::params(names, &|variable| self.variable(&named, variable));
            let kind = Kind::Reviewed(Reviewed { service: named.kind.service().into(), name: name.clone(), names });
            Setting { region: self.named.region.clone(), kind }
        });
        each.collect()
    }
}

/// The fields of its first read that only a call on it changes.
fn steady(kind: &ResourceType) -> impl Iterator<Item = &crate::recipes::format::field::Field> {
    let fields = kind.reads.iter().take(1).flat_map(|read| &read.state);
    fields.filter(|field| !(COMMON.drifting.is_match(&field.label) || is_dependent(&field.label)))
}

impl Snapshot {
    fn of(kind: &ResourceType, found: &crate::facts::Resource) -> Self {
        let state = steady(kind).filter_map(|it| Some((it.label.clone(), found.state.get(&it.label)?.clone())));
        let tags = found.tags.iter().filter(|_| !kind.inherits());
        Self { tags: own_tags(tags), state: state.collect(), is_partial: false }
    }

    /// A create's answer may describe the resource as its read does, with one wrapper fewer.
    fn answered(kind: &ResourceType, call: &Call, item: Option<&Params>) -> Self {
        let unwrapped = |path: &Path| {
            path.steps()
                .next()
                .zip(item)
                .map(|(first, item)| Params::from_iter([(first.to_owned(), item.clone().into())]))
        };
        let state = steady(kind).filter_map(|field| {
            let is_wrapped =
                kind.reads.first().is_some_and(|read| read.item.is_none()) && field.path.steps().count() > 1;
            let value =
                field.value(&[item?]).or_else(|| field.value(&[&unwrapped(&field.path).filter(|_| is_wrapped)?]));
            Some((field.label.clone(), value?))
        });
        let mut tags = given_tags(call);
        tags.extend(kind.reads.iter().filter_map(|read| Some(tags_at(read.tags.as_ref()?, item?))).flatten());
        Self { tags: own_tags(tags.iter()), state: state.collect(), is_partial: true }
    }

    /// How `now` is no longer as this.
    pub fn differences(&self, target: &str, now: &Self, masks: &dyn Masks) -> Vec<Difference> {
        let tags =
            differing(&self.tags, &now.tags).filter(|key| !self.is_partial || now.tags.contains_key(key)).map(|key| {
                let [old, new] = [self, now].map(|it| Some(masked_tag(key, it.tags.get(key)?.as_str()?, masks)));
                Difference::new(target, &format!("tag {key}"), old, new)
            });
        let state =
            differing(&self.state, &now.state).filter(|label| !self.is_partial || self.state.contains_key(label));
        let state = state
            .map(|label| Difference::new(target, label, self.state.get(label).cloned(), now.state.get(label).cloned()));
        tags.chain(state).collect()
    }
}

/// AWS sets those with its prefix itself.
fn own_tags<'a>(tags: impl Iterator<Item = (&'a String, &'a String)>) -> Params {
    tags.filter(|(key, _)| !key.starts_with("aws:")).map(|(key, value)| (key.clone(), value.as_str().into())).collect()
}
