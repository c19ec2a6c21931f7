//! What more than one part of the gateway works with.

mod callers;
mod following;
mod gate;
mod grants;
pub mod members;
mod plans;
mod requests;
mod rules;
mod state;
mod stops;
mod waiters;

pub use callers::Caller;
pub use gate::{Stopped, Ticket};
pub use grants::GrantMatch;
pub use plans::{ApprovedPlan, SealedPlan, Seen};
pub use rules::ReloadError;
pub use state::Shared;
pub use stops::StopError;
pub use waiters::{Waiter, Wake};
