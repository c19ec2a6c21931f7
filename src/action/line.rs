//! What the log's lines say. `docs/reference/log.md` gives the format.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActionId, Earlier, State};
use crate::wire::Params;

/// What one line adds about its action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Earlier>,
    /// The grant that authorized it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<ActionId>,
    /// The plan that authorized it, and its step there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<ActionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// On the line that ends an approved plan: the steps that were not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<Vec<String>>,
    /// The approved action that it is a later part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<ActionId>,
    /// The preconditions that the gateway added.
    #[serde(skip_serializing_if = "Params::is_empty")]
    pub conditions: Params,
    /// The upstream's HTTP status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// What a probe found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// On the success of a change that must not be repeated by accident.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub once_only: bool,
    /// No further line follows unless it fails.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub plain_read: bool,
}

/// A line about anything but a change in an action's state.
#[derive(Serialize)]
pub struct Event<'a> {
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    operator: Option<&'a str>,
    #[serde(flatten)]
    details: Value,
}

/// Any line, as it is read back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub node: String,
    pub seq: u64,
    pub time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    pub action: Option<ActionId>,
    pub agent: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account_name: String,
    pub operation: Option<String>,
    pub state: Option<State>,
    #[serde(default)]
    pub via: Vec<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// Named so that they are skipped. What `note` does not know is first built as a tree.
    #[serde(default, skip_serializing, rename = "params")]
    _params: IgnoredAny,
    #[serde(default, skip_serializing, rename = "facts")]
    _facts: IgnoredAny,
    #[serde(flatten)]
    pub note: Note,
}

impl Line {
    /// Tells most lines from the rest without parsing them.
    pub fn is_plain_read(text: &[u8]) -> bool {
        text.ends_with(br#","plain_read":true}"#)
    }

    pub fn is_from(text: &[u8], node: &str) -> bool {
        text.strip_prefix(br#"{"node":""#).is_some_and(|rest| rest.starts_with(node.as_bytes()))
    }
}

impl Note {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    pub fn by(self, operator: &str) -> Self {
        Self { operator: Some(operator.to_owned()), ..self }
    }
}

impl<'a> Event<'a> {
    /// `details` is a JSON object.
    pub fn new(event: &'a str, details: Value) -> Self {
        Self { event, operator: None, details }
    }

    pub fn by(self, operator: &'a str) -> Self {
        Self { operator: Some(operator), ..self }
    }
}
