//! Why an answer is withheld.

/// The answer may hold a secret, and must not reach the agent.
#[derive(Debug, thiserror::Error)]
#[error("the answer could not be screened for secrets: {0}")]
pub struct ScreenError(pub(super) String);
