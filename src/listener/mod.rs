//! Accepting connections, for agents and operators alike.

mod accept;
mod connection;
mod watched;

pub use accept::listen;
pub use connection::{Connection, Owner};
