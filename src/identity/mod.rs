//! Who is calling: the agent's signature, checked over headers and body.

mod body;
mod chunks;
mod claim;
mod error;
mod form;
mod header;
mod policy;
mod signed_params;
mod sigv2;
mod upload;
mod verify;

pub use claim::Claim;
pub use error::AuthError;
pub use form::Posted;
pub use signed_params::{MAX_SIGNED_PARAMS, read_signed_params};
pub use upload::Upload;
pub use verify::{Authenticated, Reading, RequestBody};

pub use crate::wire::sigv4::Secret;

/// Starts the id of every key that the gateway issues. No key from AWS starts this way.
pub const AGENT_KEY_PREFIX: &str = "CSGN";

#[cfg(test)]
pub(crate) mod fixtures;
#[cfg(test)]
mod tests;
