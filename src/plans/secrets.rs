//! Finding a plan's sensitive values in a call, or in any text.

use std::ops::Bound;

use super::conventions::CONVENTIONS;
use super::plan::{Plan, PlannedCall};
use super::planned::{Field, Planned};
use crate::value::Value;
use crate::wire::Params;

const SHORT: usize = 6;

impl Plan {
    /// A sensitive document is one however it is written out.
    pub(super) fn add_canonical_secrets(&mut self) {
        let documents = Vec::from_iter(self.sensitive.iter().filter_map(|text| canonical(text)));
        self.sensitive.extend(documents);
    }

    /// The texts of `params` that stand where one of `calls` has a secret that was not known yet, such as a new password.
    pub fn later_secrets<'a>(&self, calls: impl Iterator<Item = &'a PlannedCall>, params: &Params) -> Vec<String> {
        let mut found = Vec::new();
        if (0..self.unknowns.len()).any(|at| self.is_secret(at)) {
            calls.for_each(|call| self.secrets_among(&call.params, params, &mut found));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn is_secret(&self, unknown: usize) -> bool {
        self.unknowns.get(unknown).is_some_and(|it| it.outside.iter().any(|from| CONVENTIONS.secret.is_match(from)))
    }

    fn secrets_among(&self, fields: &[Field], params: &Params, found: &mut Vec<String>) {
        fields.iter().filter_map(|it| Some((&it.value, params.get(&it.name)?))).for_each(|(planned, value)| {
            self.secrets_in(planned, value, found);
        });
    }

    fn secrets_in(&self, planned: &Planned, value: &Value, found: &mut Vec<String>) {
        match (planned, value) {
            _ if !self.has_secret(planned) => {}
            (Planned::Members(fields), Value::Object(params)) => self.secrets_among(fields, params, found),
            (Planned::Items { items, .. }, Value::Array(values)) => {
                let secret = items.iter().filter(|item| self.has_secret(&item.value));
                secret.for_each(|item| values.iter().for_each(|value| self.secrets_in(&item.value, value, found)));
            }
            (_, Value::Array(values)) => values.iter().for_each(|value| self.secrets_in(planned, value, found)),
            (_, Value::Object(map)) => map.values().for_each(|value| self.secrets_in(planned, value, found)),
            _ => found.extend(value.as_str().filter(|text| text.len() >= SHORT).map(str::to_owned)),
        }
    }

    fn has_secret(&self, planned: &Planned) -> bool {
        match planned {
            Planned::Unknown { at, .. } => self.is_secret(*at),
            Planned::OneOf(each) => each.iter().any(|it| self.has_secret(it)),
            Planned::Json(inner) => self.has_secret(inner),
            Planned::Members(fields) | Planned::Items { items: fields, .. } => {
                fields.iter().any(|it| self.has_secret(&it.value))
            }
            _ => false,
        }
    }

    /// `text` with `mask` in place of each sensitive value. A short one is masked only where it is the whole text.
    pub fn masked(&self, text: &str, mask: impl Fn(&str) -> String) -> String {
        if self.sensitive.contains(text) || canonical(text).is_some_and(|it| self.sensitive.contains(&it)) {
            return mask(text);
        }
        let (mut masked, mut rest) = (String::new(), text);
        loop {
            let mut letters = rest.chars();
            rest = match (self.sensitive_start(rest), letters.next()) {
                (Some(secret), _) => {
                    masked += &mask(secret);
                    rest.strip_prefix(secret).unwrap_or_default()
                }
                (_, Some(letter)) => {
                    masked.push(letter);
                    letters.as_str()
                }
                _ => return masked,
            };
        }
    }

    /// One with no steps, which only masks.
    pub fn hiding<'a>(sensitive: impl Iterator<Item = &'a String>) -> Self {
        Self { sensitive: sensitive.cloned().collect(), ..Self::default() }
    }

    /// What is masked of `text`, in each spelling that it has.
    pub fn sensitive_in(&self, text: &str) -> Vec<String> {
        let found = std::cell::RefCell::new(Vec::new());
        self.masked(text, |secret| {
            found.borrow_mut().extend(canonical(secret).into_iter().chain([secret.to_owned()]));
            String::new()
        });
        found.into_inner()
    }

    /// The longest sensitive value that `text` starts with, unless that is short.
    fn sensitive_start(&self, mut text: &str) -> Option<&str> {
        while text.len() >= SHORT {
            let before = self.sensitive.range::<str, _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
            if text.starts_with(before) {
                return Some(before.as_str()).filter(|secret| secret.len() >= SHORT);
            }
            let shared = text.bytes().zip(before.bytes()).take_while(|(one, other)| one == other).count();
            text = text.get(..text.floor_char_boundary(shared))?;
        }
        None
    }
}

/// A JSON document with its keys in order and no spaces.
fn canonical(text: &str) -> Option<String> {
    let text = Some(text).filter(|text| text.trim_start().starts_with(['{', '[']))?;
    let mut document: serde_json::Value = serde_json::from_str(text).ok()?;
    document.sort_all_objects();
    Some(document.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_sensitive_value_is_masked_wherever_it_is_and_a_short_one_only_alone() {
        let sensitive = ["sesame", "sesame street", "sesameA", "é12", "1"].map(str::to_owned).into();
        let masked = |text| {
            Plan { sensitive: Clone::clone(&sensitive), ..Plan::default() }.masked(text, |it| format!("<{}>", it.len()))
        };
        let texts = ["é sesameZ, sesame street!", "1", "1 é12 and 21", "sesam"];
        assert_eq!(texts.map(masked), ["é <6>Z, <13>!", "<1>", "1 é12 and 21", "sesam"]);
    }
}
