//! Keeps secrets out of answers, and puts them back when an agent returns what it was given.
//!
//! An answer passes two screens. `members` replaces the values that the catalog's overlays name, and `body` replaces
//! what `patterns` finds in any other text. `restore` undoes the first for a read-modify-write.

mod answer;
mod body;
mod error;
mod marker;
mod members;
mod patterns;
mod restore;
#[cfg(test)]
mod tests;

pub use answer::{Screen, delivers_secrets};
pub use restore::{RestoreError, WITHHELD};
