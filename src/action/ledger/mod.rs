//! The rows that describe actions, and the only code that can write a line about one.

pub mod backups;
mod moves;
pub mod plans;
mod record;
mod rows;
mod unstored;
mod usage;

pub use moves::{Detail, advance, end, execute, expire, make_findable, recount, save};
pub use rows::{
    ACTIONS, ATTEMPT_LIFETIME, ATTEMPTS, OPENINGS, Opening, REPEAT_NOTICE_LIFETIME, REPEAT_NOTICES, RepeatNotice,
    SECRETS, UNDOABLE, attempt_key, due, earlier, ending, expect_call, fetch_all, find, live, reread, secrets, select,
    take_due, unless_bad, with_fingerprint,
};
pub use unstored::{PlainRead, begin_read, refuse};
pub use usage::{USAGE, usage};
