//! What holds of rules for every call, proved by an SMT solver.
//!
//! A comparison proves that the new rules drop no `Demand` of the old, for any agent, operation and account, with
//! effects, errors and failed lookups. Both sides come after the same past calls, those that the new rules would
//! release. It says nothing of grants' own text, the assessor or what IAM allows.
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
