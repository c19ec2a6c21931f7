//! One piece of a resource's identity or state, taken from an answer or from the request that would set it.

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::path::path_of;
use crate::catalog::Path;
use crate::value::Value;
use crate::wire::Params;

/// `[LABEL=][keys |decoded ]PATH`. The label is by default the path without its wildcards.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Field {
    pub label: String,
    pub path: Path,
    pub reading: FieldReading,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldReading {
    AsItIs,
    /// Only a map's keys, since its values may be secrets.
    Keys,
    /// IAM percent-encodes its documents.
    Decoded,
}

/// Those of `fields` that have a value in any of `items`.
pub fn fields(fields: &[Field], items: &[&Params]) -> Params {
    fields.iter().filter_map(|field| Some((field.label.clone(), field.value(items)?))).collect()
}

impl Field {
    /// `None` for an empty list too, because AWS leaves some out and not others.
    pub fn value(&self, items: &[&Params]) -> Option<Value> {
        let mut value = self.in_order(items)?;
        sort(&mut value);
        value.as_array().is_none_or(|values| !values.is_empty()).then_some(value)
    }

    /// As AWS gave it.
    pub fn in_order(&self, items: &[&Params]) -> Option<Value> {
        let found = items.iter().flat_map(|item| self.path.values(item));
        let mut values: Vec<_> = found.map(|value| self.read(value)).collect();
        let is_list = values.len() > 1 || self.path.steps().any(|step| step == "*");
        if is_list && !values.is_empty() { Some(Value::Array(values)) } else { values.pop() }
    }

    fn read(&self, value: &Value) -> Value {
        match (self.reading, value) {
            (FieldReading::Keys, _) => value.as_object().into_iter().flat_map(Params::keys).cloned().collect(),
            (FieldReading::Decoded, Value::String(text)) => percent_decode_str(text).decode_utf8_lossy().into(),
            _ => value.clone(),
        }
    }
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (label, rest) = text.split_once('=').unwrap_or((&text, &text));
        let (reading, path) = match rest.split_once(' ') {
            Some(("keys", path)) => (FieldReading::Keys, path),
            Some(("decoded", path)) => (FieldReading::Decoded, path),
            _ => (FieldReading::AsItIs, rest),
        };
        Ok(Self { label: label.replace(".*", ""), path: path_of(path)?, reading })
    }
}

/// AWS lists attachments and rules in no fixed order, which must not look like a change.
fn sort(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(sort);
            items.sort_by_cached_key(Value::to_string);
        }
        Value::Object(members) => members.values_mut().for_each(sort),
        _ => {}
    }
}
