//! Before and after: what a call would change, as its card shows it. Secrets are masked before anything gets here.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::text::{clipped, unquoted};
use crate::value::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The target's name, or a logical id in a stack. Where a call has many, it may go on `and 999 more`.
    pub target: String,
    /// A path in its settings, or `tag KEY`. A list has a difference for each item that is added or removed.
    pub field: String,
    /// `None` where there is none yet, or it is `unknown`.
    pub current: Option<Value>,
    /// `None` where the call removes it.
    pub requested: Option<Value>,
    /// The current value is not known, so this may be no change at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// For a statement of a policy, the access that is gained or lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Differences {
    pub listed: Vec<Difference>,
    /// Why the list may not be all that changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// A lookup failed, and another may not.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unread: bool,
}

const MAX_LISTED: usize = 500;
const MAX_GAPS: usize = 50;
const MAX_VALUE: usize = 8 << 10;
const MAX_BRIEF: usize = 300;

impl Difference {
    pub fn new(target: &str, field: &str, current: Option<Value>, requested: Option<Value>) -> Self {
        Self { target: target.to_owned(), field: field.to_owned(), current, requested, ..Self::default() }
    }

    /// For one from how a call left something to how it is now.
    pub fn since(&self) -> String {
        format!(
            "{} was left as {}, and is now {}",
            self.field,
            in_brief(self.current.as_ref()),
            in_brief(self.requested.as_ref())
        )
    }
}

impl Differences {
    /// Keeps the record within bounds, and says what that left out.
    pub fn add(&mut self, mut difference: Difference) {
        if self.listed.len() >= MAX_LISTED {
            return self.gap(format!("There are more differences than these {MAX_LISTED}."));
        }
        for value in [&mut difference.current, &mut difference.requested].into_iter().flatten() {
            if unquoted(value).len() > MAX_VALUE {
                *value = clipped(&unquoted(value), MAX_VALUE).into_owned().into();
                self.gap("A value that ends in … is too long to show whole.");
            }
        }
        difference.field = clipped(&difference.field, MAX_VALUE).into_owned();
        self.listed.push(difference);
    }

    pub fn gap(&mut self, why: impl AsRef<str>) {
        let why = match self.gaps.len() {
            ..MAX_GAPS => clipped(why.as_ref(), MAX_VALUE).into_owned(),
            _ => "There is more that could not be compared.".into(),
        };
        if !self.gaps.contains(&why) {
            self.gaps.push(why);
        }
    }

    /// Each current value that is no longer as `shown`, in words.
    pub(super) fn changes_since(&self, shown: &Self) -> Vec<String> {
        let mut fields: BTreeMap<_, [Vec<&Difference>; 2]> = BTreeMap::new();
        for it in &shown.listed {
            let [then, _] = fields.entry((&it.target, &it.field)).or_default();
            then.push(it);
        }
        for it in &self.listed {
            let [_, now] = fields.entry((&it.target, &it.field)).or_default();
            now.push(it);
        }
        fields.retain(|_, [then, now]| then.len() != now.len() || !then.iter().all(|it| now.contains(it)));
        let told = fields.into_iter().map(|((target, field), [then, now])| {
            format!("{target} has changed: {field} from {} to {}", current(&then, &now), current(&now, &then))
        });
        told.collect()
    }
}

/// A field that is not listed has the value that the call asks for, which the `other` list gives.
fn current(listed: &[&Difference], other: &[&Difference]) -> String {
    let values: Vec<_> = match listed {
        [] => other.iter().filter_map(|it| it.requested.clone()).collect(),
        _ if listed.iter().any(|it| it.unknown) => return "not known".into(),
        _ => listed.iter().filter_map(|it| it.current.clone()).collect(),
    };
    if values.len() > 1 { in_brief(Some(&values.into())) } else { in_brief(values.first()) }
}

pub(super) fn in_brief(value: Option<&Value>) -> String {
    value.map_or("nothing".into(), |value| clipped(&unquoted(value), MAX_BRIEF).into_owned())
}
