//! Keeps secrets out of answers, and puts them back when an agent returns what it was given.
//!
//! An answer passes two screens. `members` replaces the values that the catalog's overlays name. `body` and `headers`
//! replace the values that `pairs` finds a telling name for, and what `text` finds within any other. `restore` undoes
//! the first for a read-modify-write, and `request` applies the second to what is logged.
//!
//! An answer that cannot be screened is not delivered. A download is never rewritten, and an upload is not searched for
//! markers.

mod answer;
mod assignments;
mod body;
mod card;
mod digests;
mod error;
mod headers;
mod hiding;
mod hints;
mod marker;
mod members;
mod names;
mod pairs;
mod patterns;
mod request;
mod restore;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod written;

pub use answer::{Screen, Screened, delivers_secrets};
pub use card::CardMasks;
pub use restore::{RestoreError, WITHHELD};
pub use written::Viewer;
