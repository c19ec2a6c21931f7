//! The signed log: writing its chain, reading it back, and verifying it.

pub mod chain;
pub mod reader;
pub mod verify;
