//! Findings in a resource's properties, as the checks in `catalog/stacks.toml` describe them.

use super::json::text_of;
use super::resolve::{TemplateResource, UNKNOWN, is_unknown};
use super::types::{PropertyCheck, TYPES};
use crate::catalog::Pattern;
use crate::findings::{Finding, Reading, Risk};
use crate::value::Value;

/// In these parts of a policy a wildcard is the worst case, so it can stand for an unknown value.
const WIDENABLE: [&str; 3] = ["Resource", "Condition", "Sid"];

pub fn of(resource: &TemplateResource, account: &str) -> Vec<Finding> {
    let is_among = |types: &Pattern| types.is_match(&resource.kind);
    let applies =
        |it: &&PropertyCheck| it.types.as_ref().is_none_or(is_among) && !it.except.as_ref().is_some_and(is_among);
    let mut search = Search { checks: TYPES.check.iter().filter(applies).collect(), account, findings: Vec::new() };
    search.visit("", &resource.properties.clone().into());
    if resource.vague {
        search.findings.push(Finding::new(Risk::Uninspected, "parts of it are not known until it is deployed"));
    }
    search.findings
}

struct Search<'a> {
    checks: Vec<&'static PropertyCheck>,
    account: &'a str,
    findings: Vec<Finding>,
}

impl Search<'_> {
    fn visit(&mut self, path: &str, value: &Value) {
        if let Value::Array(items) = value {
            return items.iter().for_each(|item| self.visit(path, item));
        }
        let checks = self.checks.iter().filter(|check| check.at.is_match(path));
        for finding in checks.flat_map(|check| check.findings(path, value, self.account)) {
            finding.add_to(&mut self.findings);
        }
        let path = if path.len() > 128 { "…" } else { path };
        for (name, member) in value.as_object().into_iter().flatten() {
            // No property's name is this long, and the keys of free-form maps would make paths grow without bound.
            let name = name.get(..64).unwrap_or(name);
            self.visit(&if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }, member);
        }
    }
}

impl PropertyCheck {
    fn findings(&self, path: &str, value: &Value, account: &str) -> Vec<Finding> {
        let text = match value {
            Value::Object(_) if self.read.is_none() => return Vec::new(),
            Value::Object(map) if matches!(self.read, Some(Reading::MaybePolicy)) => {
                if !map.keys().any(|key| key.eq_ignore_ascii_case("Statement")) {
                    return Vec::new();
                }
                widened(value, false).to_string()
            }
            other => text_of(other),
        };
        if is_unknown(&text) && !self.any_value {
            return vec![Finding::new(Risk::Uninspected, format!("{path:?} is not known until it is deployed"))];
        }
        self.read.iter().flat_map(|read| read.findings(&text, account)).collect()
    }
}

fn widened(policy: &Value, within: bool) -> Value {
    match policy {
        Value::String(text) if within => text.replace(UNKNOWN, "*").replace('«', "*").into(),
        Value::Array(items) => items.iter().map(|item| widened(item, within)).collect(),
        Value::Object(map) => {
            let widen = |key: &str, item| widened(item, within || WIDENABLE.contains(&key));
            map.iter().map(|(key, item)| (key.clone(), widen(key, item))).collect()
        }
        other => other.clone(),
    }
}
