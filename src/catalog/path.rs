//! The one path language of overlays, recipes and findings.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::value::{Map, Value};

/// Names values inside parameters or results: `Reservations.*.Instances.0.InstanceId`.
///
/// A step is a member name, a map key, a list index, or `*` for every item of a list or value of a map.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(Vec<String>);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a path: write names, indexes or `*`, joined by dots")]
pub struct PathError(String);

pub(super) const EACH: &str = "*";

impl Path {
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Every value at this path, in order.
    pub fn values<'a>(&self, params: &'a Map) -> Vec<&'a Value> {
        let mut found = Vec::new();
        collect_in_map(&self.0, params, &mut found);
        found
    }

    /// Every value at this path below `value`, in order.
    pub fn values_in<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let mut found = Vec::new();
        collect(&self.0, value, &mut found);
        found
    }

    pub fn first<'a>(&self, params: &'a Map) -> Option<&'a Value> {
        self.values(params).first().copied()
    }

    /// Calls `visit` on every value at this path.
    pub fn visit_mut(&self, params: &mut Map, mut visit: impl FnMut(&mut Value)) {
        visit_map(&self.0, params, &mut visit);
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let valid = |step: &str| step == EACH || !(step.is_empty() || step.contains(['*', '[', ']', ' ']));
        if !text.split('.').all(valid) {
            return Err(PathError(text.to_owned()));
        }
        Ok(Self(text.split('.').map(str::to_owned).collect()))
    }
}

impl TryFrom<String> for Path {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

fn collect<'a>(steps: &[String], value: &'a Value, found: &mut Vec<&'a Value>) {
    match (steps.split_first(), value) {
        (None, _) => found.push(value),
        (_, Value::Object(map)) => collect_in_map(steps, map, found),
        (Some((step, rest)), Value::Array(items)) if step == EACH => {
            items.iter().for_each(|item| collect(rest, item, found));
        }
        (Some((step, rest)), Value::Array(items)) => {
            if let Some(item) = step.parse().ok().and_then(|at: usize| items.get(at)) {
                collect(rest, item, found);
            }
        }
        _ => {}
    }
}

fn collect_in_map<'a>(steps: &[String], map: &'a Map, found: &mut Vec<&'a Value>) {
    let Some((step, rest)) = steps.split_first() else { return };
    if step == EACH {
        map.values().for_each(|value| collect(rest, value, found));
    } else if let Some(value) = map.get(step) {
        collect(rest, value, found);
    }
}

fn visit_value(steps: &[String], value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match (steps.split_first(), value) {
        (None, value) => visit(value),
        (_, Value::Object(map)) => visit_map(steps, map, visit),
        (Some((step, rest)), Value::Array(items)) if step == EACH => {
            items.iter_mut().for_each(|item| visit_value(rest, item, visit));
        }
        (Some((step, rest)), Value::Array(items)) => {
            if let Some(item) = step.parse().ok().and_then(|at: usize| items.get_mut(at)) {
                visit_value(rest, item, visit);
            }
        }
        _ => {}
    }
}

fn visit_map(steps: &[String], map: &mut Map, visit: &mut impl FnMut(&mut Value)) {
    let Some((step, rest)) = steps.split_first() else { return };
    if step == EACH {
        map.values_mut().for_each(|value| visit_value(rest, value, visit));
    } else if let Some(value) = map.get_mut(step) {
        visit_value(rest, value, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog;
    use crate::value::json;

    fn path(text: &str) -> Path {
        text.parse().unwrap()
    }

    #[test]
    fn reading_and_changing_reach_the_same_values() {
        let value = json!({"A": [{"M": {"x": 1, "y": 2}}, {"M": {"x": 3}}, {}]});
        for (text, expected) in [
            ("A.*.M.*", vec![1, 2, 3]),
            ("A.*.M.x", vec![1, 3]),
            ("A.1.M.*", vec![3]),
            ("A.9.M", vec![]),
            ("A.M", vec![]),
            ("A.*.M.x.deeper", vec![]),
        ] {
            let mut params = value.as_object().unwrap().clone();
            assert_eq!(json!(path(text).values(&params)), json!(expected), "{text}");
            let mut visited = Vec::new();
            path(text).visit_mut(&mut params, |value| visited.push(value.take()));
            assert_eq!(json!(visited), json!(expected), "{text}");
        }
    }

    #[test]
    fn other_path_syntaxes_are_refused() {
        for text in ["", "A..B", "A[].B", "A*", "A. B"] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_path_is_checked_against_the_model() {
        let op = catalog::operation("ec2:DescribeInstances").unwrap();
        let member = |text| path(text).member(op.service, op.output()).map(|member| member.name.as_str());
        assert_eq!(member("Reservations.*.Instances.0.InstanceId"), Some("InstanceId"));
        assert_eq!(member("Reservations.Instances"), None);
        assert_eq!(member("Reservations.*.Instance"), None);
    }
}
