//! What it takes to undo a change.
//!
//! A change makes resources, and edits settings. A setting is read as a map of entries before the change and after it,
//! and can give the calls that lead from one such map to another. Start at `foresee.rs`.
//!
//! Reviewed inverses are data, as `format.rs` describes. Where none covers an operation, one is derived from its recipe
//! and AWS's models: a create is undone by its type's own delete (`deleter.rs`), a change of tags by the calls that set
//! and remove them (`tags.rs`), and a setter by the same call with the old values (`fitted.rs`).

pub mod aws_backup;
mod calls;
mod condition;
mod creates;
mod deleter;
mod edit;
mod entries;
mod fill;
mod fit;
mod fitted;
mod foresee;
mod format;
mod named;
mod resource;
mod reviewed;
mod setting;
mod snapshot;
mod subject;
mod tags;
#[cfg(test)]
mod tests;
mod tokens;
mod touch;

pub use creates::may_make_undoable;
pub use edit::Edit;
pub use entries::{Entries, UNREAD as UNREAD_ENTRY, differing, same};
pub use foresee::{Edits, Source as InverseSource, foresee, inverse_source, may_leave_edits};
pub use format::COMMON as UNDO_CONVENTIONS;
pub use resource::{Presence, ResourceEdit};
pub use setting::Setting;
pub use snapshot::Snapshot;
pub use subject::{Fate, Subject, subjects};
