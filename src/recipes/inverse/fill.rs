//! Fills an inverse's templates. Unlike a lookup's, they leave out what is missing at any depth.
//!
//! - `{A.B.*}`, `{keys A}` and `{decoded A}` are paths, as in a recipe's fields.
//! - `{A|B|'text'}` is the first of them that is there.
//! - `{A among B}` is the members of the map `A` that `B` names.
//! - `{inverted A}` turns a map of lists around, so that each item leads to its key.
//! - `{A in B}` is the path `A` in `B`, which is a map or a JSON document.
//! - `{dns A}` is one spelling of a DNS name.
//! - `"..." = "{A}"` adds the members of the map `A` that are not given otherwise.
//! - `"Member!" = "{A}"` leaves out its whole map if `A` is missing.

use crate::findings::document;
use crate::recipes::format::field::Field;
use crate::recipes::format::template::{self, Variables};
use crate::text::unquoted;
use crate::value::Value;
use crate::wire::Params;

const SPREAD: &str = "...";
/// After the name of a member without which its map is left out.
const NEEDED: char = '!';
const ITEM: &str = "item";

/// A path is looked up in the first of `layers` that has it.
pub fn variables<'a>(layers: &'a [&'a Params]) -> impl Fn(&str) -> Option<Value> + 'a {
    move |variable| variable.split('|').find_map(|one| look_up(one, layers))
}

fn look_up(variable: &str, layers: &[&Params]) -> Option<Value> {
    if let Some(text) = variable.strip_prefix('\'') {
        return text.strip_suffix('\'').map(Value::from);
    }
    let inner = |variable: &str| look_up(variable, layers);
    match *variable.split(' ').collect::<Vec<_>>() {
        ["dns", name] => Some(dns_name(inner(name)?.as_str()?).into()),
        ["inverted", map] => {
            let map = inner(map)?;
            let pairs = map.as_object()?.iter().flat_map(|(key, values)| {
                plain_values(values).into_iter().map(move |value| (value, Value::from(key.as_str())))
            });
            Some(Params::from_iter(pairs).into())
        }
        [map, "among", keys] => {
            let (mut map, keys) = (inner(map)?, plain_values(&inner(keys)?));
            map.as_object_mut()?.retain(|key, _| keys.contains(key));
            Some(map)
        }
        [path, "in", ref whole @ ..] => {
            let whole = inner(&whole.join(" "))?;
            look_up(path, &[whole.as_str().and_then(document).as_ref().unwrap_or(&whole).as_object()?])
        }
        _ => {
            let field = Field::try_from(variable.to_owned()).ok()?;
            layers.iter().find_map(|layer| field.in_order(&[layer]))
        }
    }
}

/// One spelling for Route 53: in lower case, with its last dot, and odd characters but a wildcard as octal escapes.
fn dns_name(given: &str) -> String {
    let escaped = given.trim_end_matches('.').to_ascii_lowercase().into_bytes().into_iter().map(|byte| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b'\\' => char::from(byte).to_string(),
        other => format!("\\{other:03o}"),
    });
    let name = String::from_iter(escaped.chain([".".into()]));
    name.strip_prefix("\\052.").map_or_else(|| name.clone(), |rest| format!("*.{rest}"))
}

/// The texts of a value or of a list's, at any depth. A map stands for its keys.
pub fn plain_values(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(plain_values).collect(),
        Value::Object(members) => members.keys().cloned().collect(),
        plain => vec![unquoted(plain).into()],
    }
}

/// The items of a variable, each with its own fields and `item`.
pub fn items(each: &str, variables: Variables<'_>) -> Vec<Params> {
    match variables(each) {
        Some(Value::Array(items)) => items.iter().map(fields_of).collect(),
        other => other.iter().map(fields_of).collect(),
    }
}

pub fn fields_of(item: &Value) -> Params {
    let mut fields = item.as_object().cloned().unwrap_or_default();
    fields.get_or_insert(ITEM, item.clone());
    fields
}

/// A layer of variables. Those with no value are left out.
pub fn layer<const N: usize>(named: [(&str, Option<Value>); N]) -> Params {
    named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

pub fn params(template: &Params, variables: Variables<'_>) -> Params {
    let mut filled = Params::new();
    for (member, inner) in template {
        match value(inner, variables) {
            None if member.ends_with(NEEDED) => return Params::new(),
            Some(Value::Object(more)) if member == SPREAD => {
                more.into_iter().for_each(|(name, it)| _ = filled.get_or_insert(&name, it))
            }
            Some(value) => drop(filled.insert(member.trim_end_matches(NEEDED).into(), value)),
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
