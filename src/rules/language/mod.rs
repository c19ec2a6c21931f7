//! One rule, as it is written: its annotations, its condition and what that reads.
//!
//! Cedar parses and type-checks the rules and evaluates each test in them. It has no notion of a fact that is missing,
//! and skips a policy that errors, so the `&&`, `||` and `!` between tests are worked out in [`condition`].

pub mod action_name;
pub mod condition;
pub mod error;
pub mod inputs;
pub mod params;
pub mod rule;
pub mod schema;
