//! What is different now, by resource. `docs/reference/undo.md` explains it.
//!
//! `selection.rs` reads the store, `resource.rs` tells of one resource, and `format.rs` is the result.

mod cost;
mod format;
mod members;
mod resource;
mod selection;

pub use format::{Asked, Authority, Calls, Cost, Later, Length, Listing, Member, Resource, Setting};
pub use selection::Selection;
