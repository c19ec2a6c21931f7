//! Finds the one read that gives the current values of what a call sets.

use super::conventions::{CONVENTIONS, Getter};
use super::fitting::Answered;
use crate::catalog::{self, Class, Member, Op, Path, Shape};
use crate::facts::Target;
use crate::recipes::format::template;
use crate::recipes::lookup::failure::Failure;
use crate::recipes::lookup::reads::{LookupRunner, own_items};
use crate::recipes::naming::name::ResourceName;
use crate::recipes::reader::{ReadError, Reader};
use crate::value::Value;
use crate::wire::{Call, Params};

/// An answer, or the part of one that describes the resource.
pub struct Source {
    op: Op,
    shape: &'static Shape,
    /// `None` where AWS says that nothing is set.
    value: Option<Value>,
}

impl Source {
    pub fn answered(&self) -> Answered<'_> {
        Answered { service: self.op.service, shape: self.shape, value: self.value.as_ref(), is_screened: false }
    }

    /// It is the first read of the target's recipe, whose answer the call's lookups already have.
    pub async fn of_target(reader: &impl Reader, named: &ResourceName) -> Option<Result<Self, Failure>> {
        let read = named.kind.reads.first()?;
        let (op, params) = (read.op?, named.asking(read));
        let is_enough = |items: &[Params]| !own_items(named, read, items).is_empty();
        let items = match LookupRunner::new(reader).ask_until(read, &named.place.region, params, is_enough).await {
            Ok(items) => items?,
            Err(failure) => return Some(Err(failure)),
        };
        let value = Value::from((*own_items(named, read, &items).first()?).clone());
        Self::of_item(op, read.item.as_ref(), Some(value)).map(Ok)
    }

    /// `value` is what an answer of `op` has at `item`. Without one, it tells only what such an answer can hold.
    pub fn of_item(op: Op, item: Option<&Path>, value: Option<Value>) -> Option<Self> {
        let member = item.and_then(|path| path.member(op.service, op.output()));
        let whole = op.service.shape(op.model.output?);
        let (shape, value) = match member.map(|member| (&member.name, op.service.shape(member.shape))) {
            Some((name, Shape::Map { .. })) => (whole, value.map(|value| Value::from_iter([(name.as_str(), value)]))),
            Some((_, shape)) => (shape, value),
            None => (whole, value),
        };
        Some(Self { op, shape, value })
    }

    pub async fn of_getter(reader: &impl Reader, op: Op, call: &Call) -> Result<Self, Failure> {
        let passed = passed(op, call.op).filter_map(|it| Some((it.name.clone(), call.params.get(&it.name)?.clone())));
        Self::read(reader, op, &call.region, passed.collect()).await
    }

    pub async fn of_exception(
        reader: &impl Reader,
        getter: &Getter,
        call: &Call,
        target: Option<&Target>,
    ) -> Result<Self, Failure> {
        let variable = |name: &str| call.params.get(name).cloned().or_else(|| target?.fact.resource()?.field(name));
        let params = template::params(&getter.with, &variable);
        match call.op.service.operation(&getter.call).filter(|_| params.len() == getter.with.len()) {
            Some(op) => Self::read(reader, op, &call.region, params).await,
            None => Err(Failure::unfit("its target could not be read".into())),
        }
    }

    async fn read(reader: &impl Reader, op: Op, region: &str, params: Params) -> Result<Self, Failure> {
        let value = match reader.read(op, region, params).await {
            Ok(answer) => Some(answer.into()),
            Err(ReadError::Aws(error)) if CONVENTIONS.unset.is_match(&error.code) => None,
            Err(error) => return Err(Failure::new(op, error)),
        };
        Ok(Self { op, shape: op.model.output.map_or(&Shape::Document, |id| op.service.shape(id)), value })
    }
}

/// `BucketPolicy`, of `PutBucketPolicy`.
pub fn what_is_set(op: Op) -> Option<&'static str> {
    let nouns = CONVENTIONS.setters.iter().filter_map(|verb| op.model.name.strip_prefix(verb.as_str()));
    nouns.into_iter().find(|noun| noun.starts_with(char::is_uppercase))
}

/// `PutBucketPolicy`, for `DeleteBucketPolicy`.
pub fn undone_by(delete: Op) -> Option<Op> {
    let noun = delete.model.name.strip_prefix("Delete")?;
    ["Put", "Set"].iter().find_map(|verb| delete.service.operation(&format!("{verb}{noun}")))
}

/// The read that is named after `setter`, if it reads no data and `given` has all that it needs.
pub fn getter(setter: Op, given: impl Fn(&str) -> bool) -> Option<Op> {
    let noun = what_is_set(setter)?;
    let is_fit = |op: &Op| {
        let is_given = |member: &Member| given(&member.name) && passed(*op, setter).any(|it| it.name == member.name);
        op.possible_classes().iter().all(|class| class == Class::Read)
            && op.input().iter().filter(|member| member.required).all(is_given)
    };
    CONVENTIONS.getters.iter().filter_map(|verb| setter.service.operation(&format!("{verb}{noun}"))).find(is_fit)
}

/// The members that tell `getter` which resource is meant.
pub fn passed(getter: Op, setter: Op) -> impl Iterator<Item = &'static Member> {
    let names = getter.input().iter().filter(|member| member.required || CONVENTIONS.naming.is_match(&member.name));
    names.filter(move |member| setter.input().iter().any(|own| own.name == member.name && !own.secret))
}

/// The reads that cards for this service's changes make, beside those of its recipe.
pub fn getters(service: &str) -> impl Iterator<Item = Op> {
    catalog::service(service).into_iter().flat_map(|service| service.ops()).filter_map(|op| {
        let exception = CONVENTIONS.calls.get(op.id());
        exception.map_or_else(|| getter(op, |_| true), |it| op.service.operation(&it.current.call))
    })
}
