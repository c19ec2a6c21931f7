//! The running gateway, in three parts over what they share. `agents/pipeline.rs` is one call from top to bottom.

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
