//! The agent and the account of a call, as lines, stops and grants have them.

use serde::Serialize;

/// Who makes a call, and where. What is not known is empty.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Party<'a> {
    pub agent: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub account: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub account_name: &'a str,
}

/// An account as people read it: `prod (111122223333)`, or the id alone.
pub fn account_title(id: &str, name: &str) -> String {
    if name.is_empty() { id.into() } else { format!("{name} ({id})") }
}
