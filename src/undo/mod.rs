//! From the records of changes to what is different now, and to the steps that put it back.
//!
//! `net.rs` folds calls into resources, `chain.rs` a setting's edits into one, and `planner` makes the steps.
//! `listing` says what is different, for `changes`.

mod chain;
mod drift;
pub mod listing;
mod net;
mod obstacles;
mod planner;
mod recovering;
mod selector;
mod step;

pub use obstacles::Needed;
pub use planner::plan;
pub use selector::{MAX_CALLS, Recorded, Selector, sensitive};
pub use step::{Standing, Step};
