//! A call's parameters as Cedar types and values, cut down to the paths that rules read.
//!
//! Cedar has no loops, so everything below a list is gathered into sets: a list of structures is a structure of
//! sets. An empty set is absent. A map is a record of the keys that rules name, with `*keys` and `*values`.

use std::collections::BTreeMap;

use cedar_policy::RestrictedExpression;
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::condition::{Gap, Truth};
use super::inputs::Input;
use crate::catalog::{Member, Op, Service, Shape};
use crate::rules::question::Completeness;
use crate::value::Value;
use crate::wire::{Call, Params};

pub const KEYS: &str = "*keys";
pub const VALUES: &str = "*values";

/// Paths, as a tree of member names.
#[derive(Debug, Default)]
pub struct ParamPaths(BTreeMap<String, ParamPaths>);

/// A value that Cedar cannot be given.
pub struct Unreadable {
    pub path: Vec<String>,
    /// What a test that reads it comes to.
    pub truth: Truth,
    /// Whether `has` can still be answered.
    pub is_there: bool,
}

impl ParamPaths {
    pub fn of<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> Self {
        let mut root = Self::default();
        for path in inputs.into_iter().filter_map(Input::param_path) {
            path.iter().fold(&mut root, |node, name| node.0.entry(name.clone()).or_default());
        }
        root
    }

    /// The parameters that the paths start at.
    pub fn members(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The type of `context.params`, in Cedar's JSON schema format.
    pub fn schema(&self, op: Op) -> Json {
        let member = |name: &str| op.input().iter().find(|member| member.name == name);
        self.record_type(op.service, member, false)
    }

    pub fn values(&self, call: &Call, completeness: Completeness) -> (RestrictedExpression, Vec<Unreadable>) {
        let mut builder = Builder { service: call.op.service, completeness, path: Vec::new(), unreadable: Vec::new() };
        let fields = self.0.iter().filter_map(|(name, wanted)| {
            let member = call.op.input().iter().find(|member| member.name == *name)?;
            builder.field(name, member, call.params.get(name).into_iter().collect(), wanted, false)
        });
        (record(fields.collect()), builder.unreadable)
    }

    fn record_type<'a>(&self, service: &'a Service, member: impl Fn(&str) -> Option<&'a Member>, many: bool) -> Json {
        let attribute = |(name, wanted): (&String, &Self)| {
            let member = member(name)?;
            let many = many || gathers(name) || matches!(service.shape(member.shape), Shape::List(_));
            let mut attribute = wanted.member_type(service, member, many);
            attribute.as_object_mut()?.insert("required".into(), (member.required && !many).into());
            Some((name.clone(), attribute))
        };
        json!({ "type": "Record", "attributes": Json::Object(self.0.iter().filter_map(attribute).collect()) })
    }

    fn member_type(&self, service: &Service, member: &Member, many: bool) -> Json {
        let shape = item_shape(service, member);
        let scalar = match shape {
            Shape::Structure(_) | Shape::Map { .. } => {
                return self.record_type(service, |name| child(shape, name), many);
            }
            Shape::Boolean => json!({ "type": "Boolean" }),
            Shape::Integer => json!({ "type": "Long" }),
            Shape::Float => json!({ "type": "Extension", "name": "decimal" }),
            Shape::Timestamp => json!({ "type": "Extension", "name": "datetime" }),
            Shape::String | Shape::Blob | Shape::Document | Shape::List(_) => json!({ "type": "String" }),
        };
        if many { json!({ "type": "Set", "element": scalar }) } else { scalar }
    }
}

/// The shape that a path leads to, looking through lists.
pub fn shape_at(op: Op, path: &[String]) -> Option<&'static Shape> {
    let (first, rest) = path.split_first()?;
    let top = item_shape(op.service, op.input().iter().find(|member| member.name == *first)?);
    rest.iter().try_fold(top, |shape, name| Some(item_shape(op.service, child(shape, name)?)))
}

/// The first of an example's parameters that the operation does not have, or not with that type.
pub fn misfit(op: Op, params: &Params) -> Option<String> {
    let check = |(name, value): (&String, &Value)| {
        misfit_at(op.service, name, op.input().iter().find(|member| member.name == *name), value)
    };
    params.iter().find_map(check)
}

fn misfit_at(service: &Service, name: &str, member: Option<&Member>, value: &Value) -> Option<String> {
    let Some(member) = member else { return Some(format!("there is no parameter {name:?}")) };
    match (service.shape(member.shape), value) {
        (Shape::List(item), Value::Array(items)) => {
            items.iter().find_map(|it| misfit_at(service, name, Some(item), it))
        }
        (shape @ (Shape::Structure(_) | Shape::Map { .. }), Value::Object(members)) => {
            members.iter().find_map(|(name, value)| misfit_at(service, name, child(shape, name), value))
        }
        (Shape::Integer, Value::Number(number)) if number.is_i64() => None,
        (Shape::Document, _)
        | (Shape::Boolean, Value::Bool(_))
        | (Shape::Float, Value::Number(_))
        | (Shape::String | Shape::Blob | Shape::Timestamp, Value::String(_)) => None,
        _ => Some(format!("the parameter {name:?} has the wrong type")),
    }
}

fn item_shape<'a>(service: &'a Service, member: &Member) -> &'a Shape {
    match service.shape(member.shape) {
        Shape::List(item) => item_shape(service, item),
        shape => shape,
    }
}

fn child<'a>(shape: &'a Shape, name: &str) -> Option<&'a Member> {
    match shape {
        Shape::Structure(structure) => structure.members.iter().find(|member| member.name == name),
        Shape::Map { key, value } => Some(if name == KEYS { key } else { value }),
        _ => None,
    }
}

fn gathers(name: &str) -> bool {
    name == KEYS || name == VALUES
}

struct Builder {
    service: &'static Service,
    completeness: Completeness,
    path: Vec<String>,
    unreadable: Vec<Unreadable>,
}

impl Builder {
    fn field(
        &mut self,
        name: &str,
        member: &Member,
        found: Vec<&Value>,
        wanted: &ParamPaths,
        many: bool,
    ) -> Option<(String, RestrictedExpression)> {
        self.path.push(name.to_owned());
        let is_there = !found.is_empty();
        let value = self.value(member, found, wanted, many).unwrap_or_else(|truth| {
            self.unreadable.push(Unreadable { path: self.path.clone(), truth, is_there });
            // `has` still sees it. No test that reads its value is evaluated.
            Some(RestrictedExpression::new_bool(true))
        });
        self.path.pop();
        Some((name.to_owned(), value?))
    }

    fn value(
        &mut self,
        member: &Member,
        mut found: Vec<&Value>,
        wanted: &ParamPaths,
        many: bool,
    ) -> Result<Option<RestrictedExpression>, Truth> {
        found.retain(|value| !value.is_null());
        if found.is_empty() {
            return if self.completeness == Completeness::Partial {
                Err(Truth::Unknown(Gap::Unread))
            } else {
                Ok(None)
            };
        }
        let shape = self.service.shape(member.shape);
        if self.completeness != Completeness::Clear && (member.secret || matches!(shape, Shape::Blob)) {
            return Err(Truth::Unknown(Gap::Unread));
        }
        match shape {
            Shape::List(item) => {
                let lists = found.into_iter().map(Value::as_array).collect::<Option<Vec<_>>>().ok_or(Truth::Error)?;
                self.value(item, lists.into_iter().flatten().collect(), wanted, true)
            }
            Shape::Structure(_) | Shape::Map { .. } => {
                let objects =
                    found.into_iter().map(Value::as_object).collect::<Option<Vec<_>>>().ok_or(Truth::Error)?;
                let fields = wanted.0.iter().filter_map(|(name, wanted)| {
                    let objects = objects.iter();
                    let keys: Vec<Value>;
                    let found = match name.as_str() {
                        KEYS => {
                            keys = objects.flat_map(|object| object.keys()).map(|key| key.as_str().into()).collect();
                            keys.iter().collect()
                        }
                        VALUES => objects.flat_map(|object| object.values()).collect(),
                        _ => objects.filter_map(|object| object.get(name)).collect(),
                    };
                    self.field(name, child(shape, name)?, found, wanted, many || gathers(name))
                });
                Ok(Some(record(fields.collect())))
            }
            _ => {
                let items = found.into_iter().map(|value| scalar(shape, value));
                let mut items = items.collect::<Option<Vec<_>>>().ok_or(Truth::Error)?;
                Ok(if many { Some(RestrictedExpression::new_set(items)) } else { items.pop() })
            }
        }
    }
}

/// `None` unless Cedar can hold the value exactly: a rounded one could slip under a limit.
fn scalar(shape: &Shape, value: &Value) -> Option<RestrictedExpression> {
    /// Cedar's decimals are 64-bit counts of ten-thousandths.
    const DECIMAL_LIMIT: f64 = 9e14;
    /// Its datetimes are whole milliseconds, in years of four digits.
    const NANOS_IN_A_MILLI: i32 = 1_000_000;
    Some(match shape {
        Shape::Boolean => RestrictedExpression::new_bool(value.as_bool()?),
        Shape::Integer => RestrictedExpression::new_long(value.as_i64()?),
        Shape::Float => {
            let number = value.as_f64().filter(|number| number.abs() < DECIMAL_LIMIT)?;
            let text = format!("{number:.4}");
            (text.parse() == Ok(number)).then(|| RestrictedExpression::new_decimal(text))?
        }
        Shape::Timestamp => {
            let time = value.as_str()?.parse::<Timestamp>().ok()?;
            let text = format!("{time:.3}");
            let exact = time.subsec_nanosecond() % NANOS_IN_A_MILLI == 0 && !text.starts_with('-');
            exact.then(|| RestrictedExpression::new_datetime(text))?
        }
        Shape::Document => RestrictedExpression::new_string(value.to_string()),
        _ => RestrictedExpression::new_string(value.as_str()?.to_owned()),
    })
}

/// Cedar refuses only a repeated name, which a map cannot hold.
pub fn record(fields: BTreeMap<String, RestrictedExpression>) -> RestrictedExpression {
    RestrictedExpression::new_record(fields).unwrap_or_else(|_| RestrictedExpression::new_bool(false))
}
