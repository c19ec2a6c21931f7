//! What an owner does with rules away from the gateway: tests, replays and reads them.

mod example_text;
pub mod examples;
mod explain;
pub mod replay;
