//! Fills an inverse's templates. Unlike a lookup's, they leave out what is missing at any depth.

use super::format::CallSpec;
use crate::catalog::{Member, Op, Service, Shape};
use crate::recipes::format::field::Field;
use crate::recipes::format::template::{self, FieldTest, Variables};
use crate::value::Value;
use crate::wire::Params;

const SPREAD: &str = "...";
const ITEM: &str = "item";

/// A variable is a path in the first of `layers` that has it, as a recipe's field is written.
pub fn variables<'a>(layers: &'a [&'a Params]) -> impl Fn(&str) -> Option<Value> + 'a {
    move |variable| {
        let field = Field::try_from(variable.to_owned()).ok()?;
        layers.iter().find_map(|layer| field.in_order(&[layer]))
    }
}

/// An item's own fields, or `item` for a plain value.
pub fn fields_of(item: &Value) -> Params {
    item.as_object().cloned().unwrap_or_else(|| Params::from_iter([(ITEM.to_owned(), item.clone())]))
}

pub fn params(template: &Params, variables: Variables<'_>) -> Params {
    let mut filled = Params::new();
    for (member, inner) in template {
        match value(inner, variables) {
            Some(Value::Object(more)) if member == SPREAD => filled.extend(more),
            Some(value) => drop(filled.insert(member.clone(), value)),
            None => {}
        }
    }
    filled
}

pub fn value(template: &Value, variables: Variables<'_>) -> Option<Value> {
    match template {
        Value::Array(items) => {
            let filled = Vec::from_iter(items.iter().filter_map(|item| value(item, variables)));
            (items.is_empty() || !filled.is_empty()).then(|| filled.into())
        }
        Value::Object(members) => {
            Some(params(members, variables)).filter(|it| members.is_empty() || !it.is_empty()).map(Value::from)
        }
        plain => template::value(plain, variables),
    }
}

/// Whether the fields pass `only`, and none passes its part of `except`.
pub fn is_wanted(only: &FieldTest, except: &FieldTest, variables: Variables<'_>) -> bool {
    let passes = |test: &FieldTest| template::passes(test, variables, variables) == Some(true);
    passes(only) && !except.iter().any(|(label, values)| passes(&[(label.clone(), values.clone())].into()))
}

impl CallSpec {
    /// `None` where its tests leave it out.
    pub fn fill(&self, home: &str, variables: Variables<'_>) -> Option<Result<(Op, Params), String>> {
        let filled = || {
            let op = self.op(home).ok_or_else(|| format!("there is no operation {}", self.call))?;
            complete(op, known_members(op.service, op.input(), params(&self.with, variables)))
        };
        is_wanted(&self.only, &self.except, variables).then(filled)
    }
}

/// Fails if a required member is missing. A token is made up when the call is sent.
pub fn complete(op: Op, params: Params) -> Result<(Op, Params), String> {
    match op.input().iter().find(|it| it.required && !it.idempotency_token && !params.contains_key(&it.name)) {
        Some(member) => Err(format!("{} needs {}, which is not known", op.id(), member.name)),
        None => Ok((op, params)),
    }
}

fn known_members(service: &Service, members: &[Member], params: Params) -> Params {
    let known = params.into_iter().filter_map(|(name, value)| {
        let member = members.iter().find(|member| member.name == name)?;
        Some((name, known(service, member, value)))
    });
    known.collect()
}

fn known(service: &Service, member: &Member, value: Value) -> Value {
    match (service.shape(member.shape), value) {
        (Shape::Structure(it), Value::Object(params)) => known_members(service, &it.members, params).into(),
        (Shape::List(item), Value::Array(items)) => items.into_iter().map(|it| known(service, item, it)).collect(),
        (_, value) => value,
    }
}
