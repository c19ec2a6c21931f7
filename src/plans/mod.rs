//! Plans: from an agent's file to the calls that it would make, and whether a call is one of those.
//!
//! Both kinds of file become the same thing, a list of [`PlannedCall`]s. A card shows those and not the file, so a file
//! that lies, or a wrong guess at what Terraform will do, can cost a hold and nothing more.

mod calls;
mod conventions;
mod file;
mod learnt;
mod matching;
mod plan;
mod planned;
mod samples;
mod secrets;
mod terraform;
#[cfg(test)]
mod tests;
mod unknown;

pub use file::{MAX_FILE_MIB, read, slim};
pub use learnt::{Learnt, defaults_among};
pub use matching::{Matcher, Mismatch, is_within};
pub use plan::{Plan, PlanError, PlannedCall, Step};
pub use terraform::{Backend, LocalFile, Surroundings, local_files, profiles};
