//! What operators can see and do, whether from the command line, the console or chat.

mod access;
mod accounts;
mod actions;
mod deliveries;
mod grants;
mod sign_in;
mod stops;
mod undo;
mod users;
mod vitals;

pub use access::{Access, AccessError};
pub use accounts::ShownAccount;
pub use actions::Shown;
pub use deliveries::Delivered;
pub use grants::GrantRequest;
pub use sign_in::Operators;
pub use stops::Halted;
pub use users::{AgentKey, Lease};
