//! Which resources a call made or ended, and how to know them again. `docs/reference/approvals.md#the-grant-own` gives the reasoning.
//!
//! Start at `made.rs`.

pub mod binding;
pub mod earlier;
pub mod ended;
pub mod key;
pub mod made;
pub mod making;
pub mod members;
