//! A resource's tags as a setting, put back by the calls that its recipe says set and remove them.

use serde::{Deserialize, Serialize};

use super::calls::complete;
use super::entries::{Entries, differing};
use super::named::Named;
use crate::catalog::{self, Member, Op, Path, Shape};
use crate::facts::{Fact, Target};
use crate::recipes::format::relation::Relation;
use crate::recipes::format::tags::{KEY, TagEffect, VALUE};
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::gather::glance;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tagged {
    named: Named,
    /// The operation that changed them, and the members with which it named this resource.
    operation: String,
    with: Params,
}

/// A call that sets or removes tags, and the member that takes them.
#[derive(Clone, Copy)]
struct Tagger {
    op: Op,
    path: &'static Path,
    member: &'static Member,
}

pub fn effect(op: Op) -> Option<&'static TagEffect> {
    Targeting::of(op).calls?.tags.as_ref().filter(|effect| !effect.is_drafted)
}

/// Whether the operation changes tags, and its service has calls to put them back.
pub fn are_undoable(op: Op) -> bool {
    effect(op).is_some_and(TagEffect::is_plain) && tagger(op, false).is_some() && tagger(op, true).is_some()
}

/// Whether changing tags is all that it does.
pub fn is_tagger(op: Op) -> bool {
    (op.model.name.contains("Tag") || op.model.name.starts_with("Untag")) && effect(op).is_some()
}

/// The one that names resources as `like` does.
fn tagger(like: Op, removes: bool) -> Option<Tagger> {
    let fits = |op: Op| {
        let path = is_tagger(op).then(|| effect(op))??.path_for(removes)?;
        let member = path.member(op.service, op.input()).filter(|_| path.steps().all(|step| step != "*"))?;
        let is_given = |other: &Member| {
            path.steps().next() == Some(&other.name) || like.input().iter().any(|it| it.name == other.name)
        };
        let is_named = |path: &String| naming_members(op).any(|own| own == *path);
        let is_alike =
            op.input().iter().filter(|it| it.required).all(is_given) && naming_members(like).any(|it| is_named(&it));
        is_alike.then_some(Tagger { op, path, member })
    };
    fits(like).or_else(|| like.service.ops().filter_map(fits).min_by_key(|it| it.op.model.name.len()))
}

fn naming_members(op: Op) -> impl Iterator<Item = String> {
    let specs =
        Targeting::of(op).specs.iter().filter(|(relation, spec)| *relation == Relation::On && spec.each.is_none());
    specs.filter_map(|(_, spec)| spec.path.as_ref()?.steps().next().map(str::to_owned))
}

impl Tagged {
    pub fn of(call: &Call, reference: &Reference) -> Self {
        let is_tags =
            |name: &str| effect(call.op).is_some_and(|it| it.paths.iter().any(|it| it.steps().next() == Some(name)));
        let with = call.params.iter().filter(|(name, _)| !is_tags(name)).map(|(name, value)| {
            let own = Value::from(reference.named.given.as_str());
            let is_among = value.as_array().is_some_and(|items| items.contains(&own));
            (name.clone(), if is_among { vec![own].into() } else { value.clone() })
        });
        let takes = |name: &str| {
            let taggers = [false, true].into_iter().filter_map(|removes| tagger(call.op, removes));
            taggers.flat_map(|it| it.op.input()).any(|member| member.name == name)
        };
        let with = with.filter(|(name, _)| takes(name)).collect();
        Self { named: Named::of(&reference.named), operation: call.op.id().into(), with }
    }

    /// What the call leaves, unless that needs a second look. Some services ignore the case of keys.
    pub fn after(call: &Call, before: &Entries) -> Option<Entries> {
        let tags = before.iter().map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().to_owned()));
        let mut after = before.clone();
        for (key, value) in effect(call.op).map(|it| it.edits(&call.params, &tags.collect())).unwrap_or_default() {
            if before.keys().any(|other| *other != key && other.eq_ignore_ascii_case(&key)) {
                return None;
            }
            after.set(&key, value.map(Value::from));
        }
        Some(after)
    }

    pub async fn read(&self, reader: &impl Reader) -> Result<Option<Entries>, Failure> {
        let op = catalog::operation(&self.operation).ok_or_else(|| Failure::unfit("its operation is gone".into()))?;
        let call = Call::new(op, &self.named.region, self.with.clone());
        match glance(reader, &call, self.named.place(), &[self.named.reference()]).await.pop() {
            // Such a part shows the tags of its whole.
            Some(_) if self.named.parsed().real_kind().inherits() => {
                Err(Failure::unfit("no read gives its own tags".into()))
            }
            Some(Target { fact: Fact::Found(resource), .. }) => {
                let own = resource.tags.iter().filter(|(key, _)| !key.starts_with("aws:"));
                Ok(Some(own.map(|(key, value)| (key.clone(), value.as_str().into())).collect()))
            }
            Some(Target { fact: Fact::Absent, .. }) => Ok(None),
            other => Err(Failure::of_target(other.as_ref())),
        }
    }

    pub fn calls(&self, now: &Entries, wanted: &Entries) -> Result<Vec<(Op, Params)>, String> {
        let like = catalog::operation(&self.operation).ok_or("its operation is gone")?;
        let (set, removed): (Vec<_>, Vec<_>) = differing(now, wanted)
            .filter_map(|key| Some((key, wanted.get(key).or(now.get(key))?)))
            .partition(|(key, _)| wanted.contains_key(key));
        // Removals go first, to make room where a resource has as many tags as it may.
        let each = [(removed, true), (set, false)].into_iter().filter(|(tags, _)| !tags.is_empty());
        let call = |(tags, removes): (Vec<_>, bool)| {
            let Tagger { op, path, member } = tagger(like, removes).ok_or("no call puts its tags back")?;
            let mut params = self.with.clone();
            params.retain(|name, _| op.input().iter().any(|it| it.name == *name));
            let tags = written(op, member, &tags).ok_or("its tags have a form of their own")?;
            let steps = Vec::from_iter(path.steps());
            let wrapped = steps.into_iter().rev().fold(tags, |inner, step| Value::from_iter([(step, inner)]));
            params.extend(wrapped.as_object().cloned().unwrap_or_default());
            complete(op, params)
        };
        each.map(call).collect()
    }
}

/// As a map, a list of pairs or a list of keys. Some services remove a tag only by its key and value.
fn written(op: Op, member: &Member, tags: &[(&String, &Value)]) -> Option<Value> {
    let item = match op.service.shape(member.shape) {
        Shape::Map { .. } => return Some(tags.iter().map(|(key, value)| (key.as_str(), (*value).clone())).collect()),
        Shape::List(item) => op.service.shape(item.shape),
        _ => return None,
    };
    let Shape::Structure(pair) = item else { return Some(tags.iter().map(|(key, _)| key.as_str()).collect()) };
    let [key_name, value_name] = [KEY, VALUE].map(|names| pair.members.iter().find(|it| names.contains(&&*it.name)));
    let pairs = tags.iter().map(|(key, value)| {
        let value = value_name.map(|member| (member.name.as_str(), (*value).clone()));
        Some(Value::from_iter([(key_name?.name.as_str(), key.as_str().into())].into_iter().chain(value)))
    });
    pairs.collect()
}
