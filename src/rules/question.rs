//! What the rules are asked, and how much must be known to answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::Classes;
use crate::facts::{Estimate, Facts, Inspection};
use crate::wire::Call;

/// One call, with what is known about it.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub agent: &'a str,
    pub account: &'a str,
    pub call: &'a Call,
    pub classes: Classes,
    /// `None` where it was not gathered, which is not the same as having no targets.
    pub facts: Option<&'a Facts>,
    /// The times of `RuleSet::history_keys`, or `None` where they were not fetched.
    pub history: Option<&'a History>,
}

/// How much of the facts a decision needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    Nothing,
    /// The targets as the call names them, with no lookup.
    Targets,
    /// The targets, looked up.
    Facts,
}

impl<'a> Question<'a> {
    pub(super) fn inspection(&self) -> Option<&'a Inspection> {
        self.facts?.inspection.as_ref()
    }

    pub(super) fn estimate(&self) -> Option<&'a Estimate> {
        self.facts?.cost.as_ref()
    }
}

/// The last time of each key that has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub now: Timestamp,
    pub last: BTreeMap<String, Timestamp>,
}

impl History {
    pub(super) fn millis_since(&self, key: &str) -> Option<i64> {
        Some((self.now.as_millisecond() - self.last.get(key)?.as_millisecond()).max(0))
    }
}

/// How much of a call's parameters is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Completeness {
    Clear,
    /// From the log: secrets and blobs are hashes.
    Masked,
    /// From CloudTrail: a parameter that is absent may have been sent.
    Partial,
}
