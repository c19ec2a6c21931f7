//! What AWS's published models say about every service, with the reviewed corrections applied.

mod class;
mod model;

pub use class::{Class, Classes};
pub use model::*;
