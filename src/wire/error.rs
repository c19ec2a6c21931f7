//! Why a message is not passed on.

use std::fmt::Display;

/// A request or answer that is malformed, ambiguous, unsupported or over a limit.
///
/// The text is fit for the agent: it may name a member, and never quotes a value.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct WireError(String);

impl WireError {
    pub(super) fn new(reason: impl Display) -> Self {
        Self(reason.to_string())
    }
}

/// Returns early with a [`WireError`].
macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err($crate::wire::WireError::new(format_args!($($reason)*)))
    };
}
pub(super) use refuse;

/// A name that the agent chose, cut short and with control characters escaped.
pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.chars().take(120).flat_map(char::escape_debug).collect::<String>())
}
