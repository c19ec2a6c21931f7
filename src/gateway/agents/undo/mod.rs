//! An operator's undo: its card, its calls and the backups that it restores from. All take the same path as an agent's.

mod backing_up;
mod propose;
mod restoring;
mod run;
mod running;
mod sealed;
mod sender;
mod signer;

pub use propose::{UndoProposed, propose};
pub use run::Undoer;
