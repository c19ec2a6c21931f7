//! The signed log: writing its chain, reading it back, and verifying it.

pub mod blocks;
pub mod chain;
pub mod clock_steps;
pub mod reader;
pub mod verify;
