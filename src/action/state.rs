//! The states of an action, and the moves between them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    Proposed,
    ContextReady,
    Evaluated,
    Blocked,
    HeldForReview,
    Authorized,
    Rejected,
    Expired,
    Executing,
    Succeeded,
    Failed,
    Unknown,
}

impl State {
    /// What every action passes through before its first record.
    pub const JUDGED: [Self; 3] = [Self::Proposed, Self::ContextReady, Self::Evaluated];

    pub fn successors(self) -> &'static [Self] {
        use State::*;
        match self {
            Proposed => &[ContextReady],
            ContextReady => &[Evaluated],
            Evaluated => &[Blocked, HeldForReview, Authorized],
            HeldForReview => &[Authorized, Blocked, Rejected, Expired],
            Authorized => &[Executing, Blocked, HeldForReview, Expired],
            Executing => &[Succeeded, Failed, Unknown, Authorized],
            Unknown => &[Succeeded, Failed],
            Blocked | Rejected | Expired | Succeeded | Failed => &[],
        }
    }

    pub fn is_final(self) -> bool {
        self.successors().is_empty()
    }

    /// Waiting for a person or for a live request, and so bound to expire.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::HeldForReview | Self::Authorized)
    }
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
