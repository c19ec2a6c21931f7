//! The limits within which parameters can be kept as JSON.

use crate::value::Value;
use crate::wire::call::Params;
use crate::wire::error::{WireError, refuse};
use crate::wire::syntax::node::MAX_DEPTH;

/// Refuses what would not read back as it was once it had been stored or logged as JSON.
pub fn check_storable(params: &Params) -> Result<(), WireError> {
    fn check(value: &Value, depth: usize) -> Result<(), WireError> {
        match value {
            // serde_json reads 128 levels, and records add a few. One level of XML can be two here.
            _ if depth > MAX_DEPTH + 10 => refuse!("the body nests deeper than the limit of {MAX_DEPTH} levels"),
            Value::Object(map) => check_map(map, depth),
            Value::Array(items) => items.iter().try_for_each(|item| check(item, depth + 1)),
            _ => Ok(()),
        }
    }
    fn check_map(map: &Params, depth: usize) -> Result<(), WireError> {
        // serde_json takes an object with such a key for an instruction to itself.
        if map.keys().any(|key| key.starts_with("$serde_json::")) {
            refuse!("a key starts with `$serde_json::`, which is reserved");
        }
        map.values().try_for_each(|value| check(value, depth + 1))
    }
    check_map(params, 0)
}
