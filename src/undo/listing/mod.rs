//! What is different now, by resource. It comes from the gateway's own records, with no call to AWS.
//!
//! `format.rs` describes the JSON members of `changes --json` and `GET /api/changes`. `selection.rs` reads the store,
//! and `resource.rs` tells of one resource.

mod cost;
mod format;
mod members;
mod resource;
mod selection;

pub use format::{Asked, Authority, Calls, Cost, Later, Length, Listing, Member, Resource, Setting};
pub use selection::Selection;
