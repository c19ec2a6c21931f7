//! Which resources a call made or ended, and how to know them again.
//!
//! A resource counts as made only if its call succeeded and AWS's answers show that it is new. Tags play no part, since
//! an agent could forge them. What a recipe does not say that a call makes, such as a VPC's default security group, is
//! nobody's.
//!
//! Start at `made.rs`.

pub mod binding;
pub mod earlier;
pub mod ended;
pub mod key;
pub mod made;
pub mod making;
pub mod members;
