//! Who made a resource, as the gateway recorded it.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    /// The agent.
    pub by: String,
    pub at: Timestamp,
    /// The ids of the action that made it, and of the grant or the plan that released that.
    pub action: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// It is the whole that was made. A part with no tags of its own, such as an object, goes with that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub of_whole: bool,
}

/// What a part was found in, for as long as it takes to find out who made that. It is never recorded or compared.
pub struct Whole<T>(pub Option<Arc<T>>);

impl<T> Clone for Whole<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Whole<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> PartialEq for Whole<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> fmt::Debug for Whole<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("..")
    }
}
