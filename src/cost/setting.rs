//! Finding a value in a call or a template, where a part on the way to it may not be known yet.

use serde::Deserialize;

use crate::catalog::Path;
use crate::stacks;
use crate::value::Value;
use crate::wire::Params;

/// `path`, `path=a|b` or `path!=a|b`. Values are compared in any case.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Setting {
    pub path: Path,
    values: Vec<String>,
    /// Whether the value must be among `values`, or must not.
    is_among: bool,
}

impl Setting {
    /// What is not known until it is deployed may be anything, so it counts.
    pub fn is_in(&self, params: &Params) -> bool {
        let counts = |value: &&Value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(_) => true,
            scalar => {
                let text = stacks::text_of(scalar);
                stacks::is_unknown(&text)
                    || self.values.iter().any(|it| it.eq_ignore_ascii_case(&text)) == self.is_among
            }
        };
        values_at(&self.path, params).is_none_or(|found| found.iter().any(counts))
    }
}

impl TryFrom<String> for Setting {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (path, values) = text.split_once('=').unwrap_or((&text, ""));
        Ok(Self {
            is_among: !values.is_empty() && !path.ends_with('!'),
            path: path.trim_end_matches('!').parse().map_err(|error| format!("{error}"))?,
            values: values.split_terminator('|').map(str::to_owned).collect(),
        })
    }
}

/// `None` if a structure or list on the way is not known until it is deployed.
pub fn values_at<'a>(path: &Path, params: &'a Params) -> Option<Vec<&'a Value>> {
    let mut steps = path.steps();
    let mut found = Vec::from_iter(steps.next().and_then(|first| params.get(first)));
    for step in steps {
        let mut next = Vec::new();
        for value in found {
            match value {
                Value::Array(items) if step == "*" => next.extend(items.iter()),
                Value::Object(map) if step == "*" => next.extend(map.values()),
                Value::Object(map) => next.extend(map.get(step)),
                Value::String(text) if stacks::is_unknown(text) => return None,
                _ => {}
            }
        }
        found = next;
    }
    Some(found)
}
