//! What a setter changes, read by its getter and put back by the same call with the old values.

use serde::{Deserialize, Serialize};

use super::entries::{Entries, differing};
use super::fill::complete;
use super::format::COMMON;
use super::named::Named;
use crate::catalog::{self, Member, Op, Shape};
use crate::recipes::difference::{Current, getter, is_empty, is_merged, setting_members, undone_by, what_is_set};
use crate::recipes::format::relation::Relation;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::naming::references::Reference;
use crate::recipes::naming::targeting::Targeting;
use crate::recipes::reader::Reader;
use crate::value::Value;
use crate::wire::{Call, Params};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub setter: String,
    /// The members that name the resource, or say how the call is made.
    pub with: Params,
    /// Set where its recipe's first read gives the values, and no getter does.
    named: Option<Named>,
    /// The settings that the call gave.
    given: Vec<String>,
}

/// The operation that would put back what `op` changes.
pub fn setter(op: Op) -> Option<Op> {
    let setter = undone_by(op).filter(|_| !ends_resource(op)).or_else(|| what_is_set(op).map(|_| op))?;
    let (getter, targeting) = (getter(setter, |_| true), Targeting::of(op));
    let mut acted_on = targeting.specs.iter().filter(|(relation, _)| *relation == Relation::On);
    let has_read =
        acted_on.next().and_then(|(_, spec)| spec.fixed_kind(&op.service.name)).is_some_and(|it| !it.reads.is_empty());
    let members = setting_members(op, setter, getter, &Params::new());
    let is_readable = getter.is_some() || has_read && setter == op;
    let is_plain = |member: &Member| !(member.streaming || is_merged(&member.name));
    (is_readable && !members.is_empty() && setter.input().iter().all(is_plain)).then_some(setter)
}

/// A resource that is made again is not the one that was there.
fn ends_resource(op: Op) -> bool {
    let mut kinds = Targeting::of(op).specs.iter().filter_map(|(_, spec)| spec.fixed_kind(&op.service.name));
    Targeting::of(op).deletes() || kinds.any(|kind| kind.destroyed_by.contains(&op.model.name))
}

impl Fitted {
    pub fn of(call: &Call, own: Option<&Reference>) -> Option<Self> {
        let setter = setter(call.op)?;
        let getter = getter(setter, |name| call.params.contains_key(name));
        let members = setting_members(call.op, setter, getter, &call.params);
        let is_setting = |name: &str| members.iter().any(|member| member.name == name);
        let is_kept = |name: &str| setter.input().iter().any(|it| it.name == name && !it.idempotency_token);
        let mut with = call.params.clone();
        with.retain(|name, _| {
            is_kept(name) && !is_setting(name) && !COMMON.stale.is_match(name) || is_naming(call.op, name)
        });
        let named = match getter {
            Some(_) => None,
            None => Some(Named::of(&own?.named)),
        };
        let given = call.params.keys().filter(|name| is_setting(name)).cloned().collect();
        Some(Self { setter: setter.id().into(), with, named, given })
    }

    pub async fn read(&self, reader: &impl Reader, region: &str) -> Result<Option<Entries>, Failure> {
        Ok(self.read_known(reader, region).await?.map(|(entries, _)| entries))
    }

    /// With the members of which the answer says nothing.
    pub async fn read_known(
        &self,
        reader: &impl Reader,
        region: &str,
    ) -> Result<Option<(Entries, Vec<String>)>, Failure> {
        let setter = catalog::operation(&self.setter).ok_or_else(|| Failure::unfit("its operation is gone".into()))?;
        let call = Call::new(setter, region, self.with.clone());
        let current = Current::read(reader, &call, self.named.as_ref().map(Named::parsed).as_ref()).await?;
        Ok(current.map(|Current { mut values, unknown }| {
            values.retain(|_, value| !is_empty(value));
            (values, unknown)
        }))
    }

    /// What an undo could not put back of this call.
    pub fn lost(&self, call: &Call, before: &Entries, unknown: &[String]) -> Vec<String> {
        let setter = catalog::operation(&self.setter);
        let members = setter.iter().flat_map(|op| op.input()).filter(|it| self.given.contains(&it.name));
        let each = members.filter_map(|member @ Member { name, .. }| {
            let is_same = super::entries::same(name, before.get(name), call.params.get(name));
            let can_unset = setter.is_some_and(|op| replaces(op) || emptied(op, member).is_some());
            match before.get(name) {
                _ if unknown.iter().any(|path| path.split('.').next() == Some(name)) => {
                    Some(format!("the old {name} cannot be read"))
                }
                None if !can_unset => Some(format!("{name} cannot be unset")),
                Some(_) if !is_same && COMMON.one_way.is_match(name) => Some(format!("AWS may not let {name} go back")),
                _ => None,
            }
        });
        each.collect()
    }

    pub fn is_wholly_unknown(&self, unknown: &[String]) -> bool {
        !self.given.is_empty() && self.given.iter().all(|name| unknown.contains(name))
    }

    pub fn calls(&self, now: &Entries, wanted: &Entries) -> Result<Vec<(Op, Params)>, String> {
        let op = catalog::operation(&self.setter).ok_or("its operation is gone")?;
        let changed = Vec::from_iter(differing(now, wanted));
        let remover = what_is_set(op).and_then(|noun| op.service.operation(&format!("Delete{noun}")));
        if let Some(remover) = remover.filter(|it| wanted.is_empty() && undone_by(*it) == Some(op)) {
            let mut params = self.with.clone();
            params.retain(|name, _| remover.input().iter().any(|it| it.name == *name));
            return Ok(vec![complete(remover, params)?]);
        }
        let mut params = self.with.clone();
        for member @ Member { name, .. } in op.input().iter().filter(|it| !self.with.contains_key(&it.name)) {
            let is_sent = replaces(op) || member.required || changed.contains(&name) || self.given.contains(name);
            match wanted.get(name) {
                Some(value) if is_sent => drop(params.insert(name.clone(), value.clone())),
                None if changed.contains(&name) && (!replaces(op) || member.required) => {
                    params.insert(name.clone(), emptied(op, member).ok_or_else(|| format!("{name} cannot be unset"))?);
                }
                _ => {}
            }
        }
        Ok(vec![complete(op, params)?])
    }
}

fn is_naming(op: Op, name: &str) -> bool {
    let paths =
        Targeting::of(op).specs.iter().filter(|(relation, _)| matches!(relation, Relation::On | Relation::Inside));
    paths.filter_map(|(_, spec)| spec.path.as_ref()).any(|path| path.to_string() == name)
}

fn replaces(op: Op) -> bool {
    op.model.name.starts_with("Put")
}

fn emptied(op: Op, member: &Member) -> Option<Value> {
    match op.service.shape(member.shape) {
        Shape::List(_) => Some(Value::Array(Vec::new())),
        Shape::Map { .. } => Some(Params::new().into()),
        _ => None,
    }
}
