//! What AWS's published models say about every service, with the reviewed corrections applied.

mod class;
mod embedded;
mod model;
mod path;
#[cfg(test)]
mod tests;

pub use class::{Class, Classes};
pub use embedded::{names, operation, service, signed_as, version};
pub use model::*;
pub use path::{Path, PathError};
