//! A call's parameters. A value's place is the very string.

use crate::screen::pairs::Pairs;
use crate::value::Value;
use crate::wire::Params;

pub fn walk<'a>(key: Option<&'a [u8]>, params: &'a Params, pairs: &mut Pairs<'a, &'a str>) {
    pairs.open(key);
    params.iter().for_each(|(key, value)| walk_value(Some(key.as_bytes()), value, pairs));
    pairs.close();
}

fn walk_value<'a>(key: Option<&'a [u8]>, value: &'a Value, pairs: &mut Pairs<'a, &'a str>) {
    match value {
        Value::String(text) => pairs.value(key, text.as_bytes(), text),
        Value::Object(params) => walk(key, params, pairs),
        Value::Array(items) => {
            pairs.open(key);
            items.iter().for_each(|item| walk_value(None, item, pairs));
            pairs.close();
        }
        _ => {}
    }
}
