//! What holds of rules for every call, proved by an SMT solver. `docs/reference/rule-tools.md#compare` says what is proved.
//!
//! [`groups`] sorts all operations by the rules that apply to them. [`model`] states `evaluate` as a formula over any
//! call of one group, and the [`solver`] looks for values that make it true. [`witness`] turns those into a real call.
//! [`compare`] and [`idle`] ask the questions.

mod budgets;
mod compare;
mod groups;
mod idle;
mod model;
mod pair;
mod report;
mod samples;
mod search;
mod solver;
#[cfg(test)]
mod tests;
mod witness;

pub use compare::compare;
pub use idle::idle_rules;
pub use pair::LateClasses;
pub use report::Conclusion;
pub use solver::{Solver, SolverError};
