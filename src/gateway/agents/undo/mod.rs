//! An operator's undo: its card, its calls and the backups that it restores from. All take the same path as an agent's.
//!
//! `keeping.rs` reads around each change, and `action/changes.rs` stores that with its release and its outcome. The
//! folder `src/undo` folds those records into steps, which are sent from here as the operator.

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
