//! Reading templates, requests and answers, in which whatever is missing counts as empty.

use crate::value::Value;

pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}

pub fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// A scalar as CloudFormation would write it.
pub fn text_of(value: &Value) -> String {
    crate::text::unquoted(value).into_owned()
}
