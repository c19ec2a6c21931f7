//! What the rules are asked, and how much must be known to answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::catalog::Classes;
use crate::cost;
use crate::facts::{Estimate, Extent, Facts, Inspection, Preparation};
use crate::wire::Call;

/// One call, with what is known about it.
#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub agent: &'a str,
    pub account: &'a str,
    /// Empty where the gateway has none for it.
    pub account_name: &'a str,
    /// Everything in the account is production.
    pub production: bool,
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
    /// And who made each.
    Creators,
}

impl<'a> Question<'a> {
    pub(super) fn inspection(&self) -> Option<&'a Inspection> {
        self.facts?.inspection.as_ref()
    }

    /// Empty for a call that was not shown to prepare anything.
    pub(super) fn prepares(&self) -> &'static str {
        self.facts.and_then(|facts| facts.prepares).map_or("", Preparation::name)
    }

    /// Whether all of it can be undone. `None` where the lookup for that failed.
    pub(super) fn is_reversible(&self) -> Option<bool> {
        let Some(reversal) = self.facts.and_then(|facts| facts.reversal.as_ref()) else { return Some(false) };
        (!reversal.unread).then_some(reversal.extent == Extent::Whole)
    }

    /// `None` for a costly call that has no estimate.
    pub(super) fn dollars(&self) -> Option<i64> {
        match self.estimate() {
            Some(estimate) => Some(estimate.dollars()),
            None if cost::is_costly(self.call) => cost::without_lookups(self.call).as_ref().map(Estimate::dollars),
            None => Some(0),
        }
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
