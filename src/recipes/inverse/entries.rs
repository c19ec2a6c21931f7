//! A setting's entries, and when two values are the same to AWS.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::findings::document;
use crate::recipes::difference::{choice, is_empty, is_ordered};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::Params;

/// By key. A setting that is one value has it under `""`.
pub type Entries = Params;

/// AWS may answer with the same thing in another order, with other spaces, or without what is empty.
pub fn same(key: &str, one: Option<&Value>, other: Option<&Value>) -> bool {
    one == other || one.zip(other).is_some_and(|(one, other)| normal(key, one, false) == normal(key, other, false))
}

/// The keys under which the two are not the same.
pub fn differing<'a>(one: &'a Entries, other: &'a Entries) -> impl Iterator<Item = &'a String> {
    let keys = IndexSet::<_>::from_iter(one.keys().chain(other.keys()));
    keys.into_iter().filter(|key| !same(key, one.get(key), other.get(key)))
}

/// Whether the members that both have are the same, at any depth.
pub fn agree(one: &Params, other: &Params) -> bool {
    one.iter().all(|(key, value)| match (value, other.get(key)) {
        (Value::Object(one), Some(Value::Object(other))) => agree(one, other),
        (_, other) => other.is_none() || same(key, Some(value), other),
    })
}

/// In a document, a list of one is that one.
fn normal(key: &str, value: &Value, is_in_document: bool) -> String {
    match value {
        Value::Object(members) => {
            let kept =
                members.iter().filter(|(_, inner)| is_in_document || !is_empty(inner) || choice(value).is_some());
            let sorted = BTreeMap::from_iter(kept.map(|(key, inner)| (key, normal(key, inner, is_in_document))));
            format!("{{{}}}", String::from_iter(sorted.iter().map(|(key, text)| format!("{key:?}:{text},"))))
        }
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(|item| normal("", item, is_in_document)));
            if !is_ordered(key) {
                items.sort_unstable();
            }
            if is_in_document && items.len() == 1 { items.concat() } else { format!("[{}]", items.join(",")) }
        }
        plain => match plain.as_str().filter(|_| !is_in_document).and_then(document) {
            Some(policy) if policy.get("Statement").is_some() => normal("", &policy, true),
            Some(other) => other.to_string(),
            None => format!("{:?}", unquoted(plain)),
        },
    }
}
