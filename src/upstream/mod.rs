//! Signing with real credentials, and sending.

mod account;
mod accounts;
mod anchor;
mod chain;
mod destination;
mod error;
mod expect;
mod framing;
mod handle;
mod identity;
mod locate;
mod look_up;
mod payload;
mod pool;
mod prepare;
mod presign;
mod profile;
mod reader;
mod renewal;
mod send;
mod session;
mod token;
mod traffic;

pub use account::Account;
pub use accounts::{Accounts, ID_WAIT, KnownAccount};
pub use chain::variables_leading_back;
pub use error::{LookUpError, SendError, SetupError, Unavailable};
pub use handle::{Settings, Upstream};
pub use identity::{Identity, protect_policy};
pub use pool::UpstreamBody;
pub use presign::{Presigned, presign};
pub use reader::{UpstreamReader, jittered};
pub use send::send;
pub use session::Keys;
pub use token::Token;
pub use traffic::Kept;

#[cfg(test)]
mod tests;
