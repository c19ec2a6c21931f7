//! AWS's own backup of a resource that is to be deleted, and the calls that restore from it.

mod format;
mod recovery;
mod taking;

pub use format::{Seen, Stage};
pub use recovery::Recovery;
pub use taking::{Taking, backup_offers, deleted_backup, excuse_backups, may_follow_backup};
