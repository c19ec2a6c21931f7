//! An operator's undo: its card, and its calls, which take the same path as an agent's.

mod propose;
mod run;
mod sealed;
mod signer;

pub use propose::{UndoProposed, propose};
pub use run::Undoer;
