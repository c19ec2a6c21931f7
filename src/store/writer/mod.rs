//! Group commit: whatever is handed in while the gateway is busy becomes durable together, under one signature.

pub mod group;
pub mod job;
pub mod queue;
pub mod upgrade;
