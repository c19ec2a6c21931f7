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

/// The member of a value that is kept for its calls and never compared, such as an id that is new each time.
pub const ASIDE: &str = "_aside";
/// The member of a value that holds a user's data, in which a space or an empty string counts.
const EXACT: &str = "_exact";
/// The value of an entry that was there, and was not read.
pub const UNREAD: Value = Value::Null;

/// AWS may answer with the same thing in another order, with other spaces, or without what is empty.
pub fn same(key: &str, one: Option<&Value>, other: Option<&Value>) -> bool {
    one == other || one.zip(other).is_some_and(|(one, other)| normal(key, one, false) == normal(key, other, false))
}

/// The same text for the same data. Lists of plain values are sets, and DynamoDB writes its numbers in a form of its own.
pub fn exact(key: &str, value: &Value) -> String {
    match value {
        Value::Object(members) => in_order(members.iter().map(|(key, inner)| (key, exact(key, inner)))),
        Value::Array(items) => {
            let mut texts = Vec::from_iter(items.iter().map(|item| exact(key, item)));
            if !items.iter().any(Value::is_object) {
                texts.sort_unstable();
            }
            format!("[{}]", texts.join(","))
        }
        Value::String(text) if ["N", "NS"].contains(&key) => decimal(text).unwrap_or_else(|| value.to_string()),
        plain => plain.to_string(),
    }
}

/// `15e-1`, of `1.50`.
fn decimal(text: &str) -> Option<String> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{}{fraction}", whole.trim_start_matches(['+', '-']));
    let [shift, places] = [digits.len() - digits.trim_end_matches('0').len(), fraction.len()].map(i64::try_from);
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + shift.ok()? - places.ok()?;
    Some(match digits.trim_matches('0') {
        "" => "0".into(),
        digits => format!("{}{digits}e{exponent}", if whole.starts_with('-') { "-" } else { "" }),
    })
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

/// Whether `whole` has all of `part`, at any depth.
pub fn includes(key: &str, whole: Option<&Value>, part: &Value) -> bool {
    match (whole, part) {
        (Some(Value::Object(whole)), Value::Object(part)) if !part.is_empty() => {
            part.iter().all(|(key, part)| includes(key, whole.get(key), part))
        }
        (None, part) => is_empty(part),
        _ => same(key, whole, Some(part)),
    }
}

/// Whether it has a member of this name, in maps of any depth.
pub fn has_member(params: &Params, name: &str) -> bool {
    params.contains_key(name) || params.values().filter_map(Value::as_object).any(|inner| has_member(inner, name))
}

/// In a document, a list of one is that one.
fn normal(key: &str, value: &Value, is_in_document: bool) -> String {
    match value {
        _ if key == EXACT => exact(key, value),
        Value::Object(members) => {
            let kept = members.iter().filter(|(key, _)| *key != ASIDE);
            let kept = kept.filter(|(_, inner)| is_in_document || !is_empty(inner) || choice(value).is_some());
            in_order(kept.map(|(key, inner)| (key, normal(key, inner, is_in_document))))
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

fn in_order<'a>(members: impl Iterator<Item = (&'a String, String)>) -> String {
    let sorted = BTreeMap::from_iter(members);
    format!("{{{}}}", String::from_iter(sorted.iter().map(|(key, text)| format!("{key:?}:{text},"))))
}
