//! What the model is shown, and what makes two calls the same one.

use std::collections::BTreeSet;

use crate::action::Case;
use crate::catalog::Pattern;
use crate::facts;
use crate::value::{Value, json};
use crate::wire::Params;

/// Made from the case, whose secrets are masked as they are in the log.
pub fn state(case: &Case, task: Option<&str>) -> Value {
    let targets = case.targets().iter().zip(facts::tags_of(case.targets())).map(|(target, tags_of)| {
        let (key, tags) = match tags_of {
            Some(at) => ("tags_of", at.into()),
            None => ("tags", json!(target.fact.resource().map(|resource| &resource.tags))),
        };
        json!({ "type": target.kind, "name": target.name, "role": target.role, key: tags })
    });
    let findings: BTreeSet<_> = case.decision.findings.iter().map(|finding| &finding.name).collect();
    let inspection = case.facts.as_ref().and_then(|facts| facts.inspection.as_ref());
    json!({
        "task": task,
        "operation": case.operation,
        "classes": case.classes,
        "region": case.region,
        "parameters": case.params,
        "targets": targets.collect::<Vec<_>>(),
        "findings": findings,
        "stack_changes": inspection.map(|inspection| &inspection.changes),
    })
}

/// The parameters without what an agent could change at no cost: order, letter case, spacing, empty and false
/// members, and those that are `cosmetic`.
pub fn essence(params: &Params, cosmetic: &Pattern) -> String {
    members(params, cosmetic, 0)
}

/// Above the nesting that the wire allows, so only JSON inside strings inside JSON gets here.
const MAX_DEPTH: usize = 150;

fn members(params: &Params, cosmetic: &Pattern, depth: usize) -> String {
    let kept = params.iter().filter(|(name, _)| !cosmetic.is_match(name));
    let kept = kept.map(|(name, value)| (name, plain(value, cosmetic, depth + 1))).filter(|(_, it)| !it.is_empty());
    joined(kept.map(|(name, value)| format!("{}={value}", name.to_lowercase())))
}

fn plain(value: &Value, cosmetic: &Pattern, depth: usize) -> String {
    match value {
        _ if depth > MAX_DEPTH => String::new(),
        Value::Null | Value::Bool(false) => String::new(),
        Value::Object(params) => members(params, cosmetic, depth),
        Value::Array(items) => joined(items.iter().map(|item| plain(item, cosmetic, depth + 1))),
        Value::String(text) => match serde_json::from_str(text) {
            Ok(Value::Object(document)) => members(&document, cosmetic, depth),
            _ => text.split_whitespace().collect::<String>().to_lowercase(),
        },
        other => other.to_string(),
    }
}

/// A list of one is its item, as in a policy.
fn joined(parts: impl Iterator<Item = String>) -> String {
    let parts = Vec::from_iter(parts.filter(|part| !part.is_empty()).collect::<BTreeSet<_>>());
    if parts.len() < 2 { parts.concat() } else { format!("({})", parts.join(",")) }
}
