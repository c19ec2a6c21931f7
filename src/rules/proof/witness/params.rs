//! Makes up a call's parameters, and edits them by the paths that rules use.

use crate::catalog::{Member, Op, Service, Shape};
use crate::facts::Role;
use crate::recipes;
use crate::rules::language::params::{KEYS, VALUES};
use crate::rules::offline::examples::ACCOUNT;
use crate::rules::proof::samples;
use crate::value::Value;
use crate::wire::Params;

/// Shapes can hold themselves.
const MAX_DEPTH: usize = 4;
const MAX_PATHS: usize = 400;

/// What the operation requires, and enough to name a subject.
pub fn plainest(op: Op) -> Params {
    let mut params = required(op.service, op.input(), 0);
    params.extend(samples::params(op));
    let has_subject = |params: &Params| {
        let targets = recipes::targets(&samples::call(op, params.clone()), ACCOUNT).targets;
        targets.iter().any(|target| target.role == Role::Subject)
    };
    if has_subject(&params) || !op.model.classes.is_change() {
        return params;
    }
    let with = |member: &Member| with(op, &params, std::slice::from_ref(&member.name), &Value::Null);
    op.input().iter().map(with).find(has_subject).unwrap_or_else(|| params.clone())
}

/// With the value at the path. A null asks only that there be one, and a list gives an item for each of its values.
pub fn with(op: Op, params: &Params, path: &[String], value: &Value) -> Params {
    let mut params = params.clone();
    put_member(op.service, op.input(), &mut params, path, value);
    params
}

pub fn remove(params: &mut Params, path: &[String]) {
    fn within(value: &mut Value, path: &[String]) {
        match value {
            Value::Object(members) => remove(members, path),
            Value::Array(items) => items.iter_mut().for_each(|item| within(item, path)),
            _ => {}
        }
    }
    match path {
        [] => {}
        [name] => drop(params.remove(name)),
        [name, rest @ ..] => params.get_mut(name).into_iter().for_each(|value| within(value, rest)),
    }
}

/// The first of the ways to add one of the values that does what is wanted.
pub fn provoke(op: Op, params: &Params, values: &[Value], is_wanted: impl Fn(&Params) -> bool) -> Option<Params> {
    if is_wanted(params) {
        return Some(params.clone());
    }
    let paths = leaves(op);
    let fits = |shape: &Shape, value: &Value| match value {
        Value::Bool(_) => matches!(shape, Shape::Boolean),
        _ => value.is_null() || matches!(shape, Shape::String),
    };
    let ways =
        values.iter().flat_map(|value| paths.iter().filter(move |it| fits(it.1, value)).map(move |it| (it, value)));
    ways.map(|((path, _), value)| with(op, params, path, value)).find(is_wanted)
}

/// The paths of the operation's scalars, the shortest first.
pub fn leaves(op: Op) -> Vec<(Vec<String>, &'static Shape)> {
    let mut level = Vec::from_iter(op.input().iter().map(|member| (vec![member.name.clone()], member)));
    let mut leaves = Vec::new();
    for _ in 0..2 * MAX_DEPTH {
        for (path, member) in std::mem::take(&mut level).into_iter().take(MAX_PATHS) {
            let longer = |name: &str| [path.as_slice(), &[name.to_owned()]].concat();
            match op.service.shape(member.shape) {
                Shape::List(item) => level.push((path, item)),
                Shape::Structure(inner) => level.extend(inner.members.iter().map(|it| (longer(&it.name), it))),
                Shape::Map { key, value } => level.extend([(longer(KEYS), key), (longer("Policy"), value)]),
                scalar => leaves.push((path, scalar)),
            }
        }
    }
    leaves.truncate(MAX_PATHS);
    leaves
}

/// Replaces each string that is `old`, and each URL or ARN's ending that is. False if there is none.
pub fn rename(params: &mut Params, old: &str, new: &str) -> bool {
    fn within(value: &mut Value, old: &str, new: &str) -> bool {
        match value {
            Value::Object(members) => rename(members, old, new),
            Value::Array(items) => items.iter_mut().fold(false, |found, item| within(item, old, new) | found),
            Value::String(text) => {
                let start = text.strip_suffix(old).filter(|start| start.is_empty() || start.ends_with([':', '/']));
                start.map(|start| format!("{start}{new}")).map(|renamed| *text = renamed).is_some()
            }
            _ => false,
        }
    }
    params.values_mut().fold(false, |found, value| within(value, old, new) | found)
}

fn required(service: &Service, members: &[Member], depth: usize) -> Params {
    let members = members.iter().filter(|member| member.required && depth < MAX_DEPTH);
    members.map(|member| (member.name.clone(), made_up(service, member, &member.name, depth))).collect()
}

fn made_up(service: &Service, member: &Member, name: &str, depth: usize) -> Value {
    match service.shape(member.shape) {
        Shape::Structure(structure) => required(service, &structure.members, depth + 1).into(),
        Shape::List(item) => vec![made_up(service, item, name.strip_suffix('s').unwrap_or(name), depth)].into(),
        Shape::Map { value, .. } => Value::from_iter([(samples::member(name), made_up(service, value, "", depth + 1))]),
        Shape::Boolean => true.into(),
        Shape::Integer | Shape::Float => 1.into(),
        Shape::Timestamp => "2030-01-01T00:00:00Z".into(),
        Shape::Blob => "AA==".into(),
        Shape::String | Shape::Document => samples::member(name).into(),
    }
}

fn put_member(service: &Service, members: &[Member], params: &mut Params, path: &[String], value: &Value) {
    let Some((name, rest)) = path.split_first() else { return };
    let Some(member) = members.iter().find(|member| member.name == *name) else { return };
    put(service, member, params.get_or_insert(name, made_up(service, member, name, 0)), rest, value);
}

fn put(service: &Service, member: &Member, place: &mut Value, path: &[String], value: &Value) {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    match (service.shape(member.shape), place, path.split_first()) {
        (_, _, None) if value.is_null() => {}
        (Shape::List(item), Value::Array(items), _) => {
            let more = items.first().cloned().unwrap_or_else(|| made_up(service, item, "", 0));
            items.resize(items.len().max(values.len()), more);
            for (place, value) in items.iter_mut().zip(values.iter().cycle()) {
                put(service, item, place, path, value);
            }
        }
        (Shape::Structure(structure), Value::Object(params), _) => {
            put_member(service, &structure.members, params, path, value);
        }
        (Shape::Map { value: item, .. }, Value::Object(entries), Some((name, rest))) => {
            let filler = made_up(service, item, name, 0);
            if name == KEYS && !value.is_null() {
                let kept = |key: &str| (key.to_owned(), entries.get(key).unwrap_or(&filler).clone());
                *entries = values.iter().filter_map(Value::as_str).map(kept).collect();
            } else if name == VALUES && !value.is_null() {
                entries.clear();
                for (at, value) in values.iter().enumerate() {
                    put(service, item, entries.get_or_insert(&format!("key{at}"), filler.clone()), rest, value);
                }
            } else if name != KEYS && name != VALUES {
                entries.remove(samples::ANY);
                put(service, item, entries.get_or_insert(name, filler), rest, value);
            }
        }
        (_, place, None) => *place = values.first().cloned().unwrap_or_default(),
        _ => {}
    }
}
