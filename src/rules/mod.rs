//! Permit, hold or deny: Cedar rules over one call and its facts. No I/O but reading the owner's files,
//! and the solver that `proof` runs.
//!
//! `load` turns text into a [`RuleSet`], by way of `language`. That answers a [`Question`] with a [`Decision`], by way
//! of `evaluate`. `implied` works out which other calls a call has the effect of.

mod charges;
mod decision;
mod demand;
mod evaluate;
mod grant;
mod implied;
pub mod judgment;
mod language;
mod load;
mod offline;
mod proof;
mod question;
mod rule_set;
mod suggest;
#[cfg(test)]
mod tests;

pub use charges::Charges;
pub use decision::{Budget, Decision, Verdict};
pub use grant::Grant;
pub use grant::{Offer, confined, is_confined, offers};
pub use language::error::LoadError;
pub use offline::examples::run_tests;
pub use offline::replay::{RecordedBy, Replay};
pub use proof::{Conclusion, LateClasses, Solver, SolverError, compare, idle_rules};
pub use question::{History, Needs, Question};
pub use rule_set::RuleSet;
pub use suggest::{Fate, Past, PastCall, Sample, Suggestions};
