//! Fills `{variable}` in a recipe's strings. What is filled in is never searched for variables itself.

use std::collections::BTreeMap;

use crate::text::unquoted;
use crate::value::Value;
use crate::wire::Params;

pub type Variables<'a> = &'a dyn Fn(&str) -> Option<Value>;

/// Leaves out each member that needs a missing variable.
pub fn params(template: &Params, variables: Variables<'_>) -> Params {
    template.iter().filter_map(|(member, inner)| Some((member.clone(), value(inner, variables)?))).collect()
}

pub fn text(template: &str, variables: Variables<'_>) -> Option<String> {
    let mut filled = String::with_capacity(template.len() + 64);
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('{') {
        let (variable, after) = after.split_once('}')?;
        filled.push_str(before);
        filled.push_str(&unquoted(&variables(variable)?));
        rest = after;
    }
    filled.push_str(rest);
    Some(filled)
}

/// Whether every field of `test` has one of its values, or is there at all if it lists none. `None` if the test needs
/// a missing variable.
pub fn passes(test: &FieldTest, fields: Variables<'_>, variables: Variables<'_>) -> Option<bool> {
    let mut passed = true;
    for (label, templates) in test {
        let wanted = templates.iter().map(|template| text(template, variables)).collect::<Option<Vec<_>>>()?;
        let held = match fields(label) {
            Some(Value::Array(values)) => values,
            other => other.into_iter().collect(),
        };
        passed &= held.iter().any(|value| wanted.is_empty() || wanted.iter().any(|wanted| *wanted == unquoted(value)));
    }
    Some(passed)
}

pub fn value(template: &Value, variables: Variables<'_>) -> Option<Value> {
    match template {
        Value::String(string) => match string.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(variable) if !variable.contains('{') => variables(variable),
            _ => text(string, variables).map(Value::from),
        },
        Value::Array(items) => items.iter().map(|item| value(item, variables)).collect(),
        Value::Object(members) => {
            let filled = params(members, variables);
            (filled.len() == members.len()).then_some(filled.into())
        }
        other => Some(other.clone()),
    }
}

/// For each field's label, the values that pass, as templates.
pub type FieldTest = BTreeMap<String, Vec<String>>;
