//! A plan, as the gateway keeps it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::planned::Field;
use super::unknown::Unknown;
use crate::facts::Effect;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Deletes first.
    pub steps: Vec<Step>,
    /// Those of every step, in the steps' order. Progress is counted by position here.
    pub calls: Vec<PlannedCall>,
    pub(super) unknowns: Vec<Unknown>,
    /// The values that the file marks as sensitive.
    pub sensitive: BTreeSet<String>,
    pub is_of_terraform: bool,
    /// What it leaves out of its steps.
    pub remarks: Vec<String>,
}

/// What is done to one resource, or one call of a list. A replacement is two steps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub address: String,
    pub effect: Effect,
    /// What its calls do not cover.
    pub gap: Option<String>,
    /// The role that its provider assumes.
    pub role: Option<String>,
    /// It is Terraform's own use of its state, which is never done, and changes what it acts on.
    pub is_state: bool,
    /// The first step that makes the same call. Nothing on the wire tells which of the two a call is for.
    pub(super) twin: usize,
    pub(super) naming: Naming,
}

/// How to find a step's resource in AWS's answers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Naming {
    /// What AWS may call its type, in words: `security group`.
    pub nouns: Vec<Vec<String>>,
    /// Its ids, where it exists already.
    pub ids: Vec<String>,
    /// The attributes that are not known yet. One that the provider builds has a template over the answer's members.
    pub unknown: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedCall {
    pub step: usize,
    pub operation: String,
    pub region: String,
    pub(super) params: Vec<Field>,
    /// The SHA-256 that its streamed body must have. Without one, any body will do.
    pub sha256: Option<String>,
    /// How often it may be made.
    pub times: u32,
    /// Its step is done once it is. A step with no such call is done once any is.
    pub is_main: bool,
    /// It makes its step's resource. It may then also have members that are not planned, if they are empty.
    pub(super) makes: bool,
    /// Its answer holds a secret, though its operation does not say so.
    pub reads_secret: bool,
}

/// Why a file is not a plan. It may name a part of the file, and never quotes a value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub(super) String);

pub(super) const MAX_STEPS: usize = 10_000;
const SHORT: usize = 6;
const MAX_CALLS: usize = 50_000;

impl Step {
    pub(super) fn new(address: String, effect: Effect) -> Self {
        Self { address, effect, gap: None, role: None, is_state: false, twin: 0, naming: Naming::default() }
    }
}

impl PlannedCall {
    pub(super) fn new(operation: &str, region: &str, params: Vec<Field>) -> Self {
        let (operation, region) = (operation.to_owned(), region.to_owned());
        Self {
            step: 0,
            operation,
            region,
            params,
            sha256: None,
            times: 1,
            is_main: false,
            makes: false,
            reads_secret: false,
        }
    }
}

impl Plan {
    pub(super) fn push(&mut self, mut step: Step, calls: Vec<PlannedCall>) -> Result<(), PlanError> {
        if self.calls.len() + calls.len() > MAX_CALLS {
            return Err(PlanError(format!("its steps would make more than the limit of {MAX_CALLS} calls")));
        }
        step.twin = self.steps.len();
        self.calls.extend(calls.into_iter().map(|call| PlannedCall { step: step.twin, ..call }));
        self.steps.push(step);
        Ok(())
    }

    pub(super) fn find_twins(&mut self) {
        let mut first = BTreeMap::new();
        for call in self.calls.iter().filter(|call| call.makes) {
            let key = serde_json::to_string(&(&call.operation, &call.region, &call.params)).unwrap_or_default();
            let twin = *first.entry(key).or_insert(call.step);
            self.steps.get_mut(call.step).into_iter().for_each(|step| step.twin = twin);
        }
    }

    /// `text` with `mask` in place of each sensitive value. A short one is masked only where it is the whole text.
    pub fn masked(&self, text: &str, mask: impl Fn(&str) -> String) -> String {
        if self.sensitive.contains(text) {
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

pub(super) fn check_count(count: usize, what: &str) -> Result<(), PlanError> {
    match count {
        ..=MAX_STEPS => Ok(()),
        _ => Err(PlanError(format!("it has {count} {what}, and the limit is {MAX_STEPS}"))),
    }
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
