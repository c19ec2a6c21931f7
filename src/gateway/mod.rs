//! The running gateway, in three parts over what they share. `agents/pipeline.rs` is one call from top to bottom.
//!
//! `agents` owns the shares, recent facts and prices, the screen and recent answers, each in the step that uses it.
//! `operators` owns nothing but who is asking, and `upkeep` only the probes under way. What more than one of them needs
//! is in `shared`: the store, the rules in force, the stops, the keys and grants in use, and the requests that wait.

mod agents;
mod operators;
mod settings;
mod shared;
mod start;
#[cfg(test)]
mod tests;
mod upkeep;

pub use agents::{UndoProposed, late_classes};
pub use operators::{
    Access, AccessError, AgentKey, Delivered, GrantRequest, Halted, Lease, Operators, Shown, ShownAccount,
};
pub use settings::Settings;
pub use start::Gateway;
