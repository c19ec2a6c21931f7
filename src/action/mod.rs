//! The life of one call, from proposal to outcome. Each step is a function of one store transaction.

pub mod awaited;
pub mod aws_backup;
pub mod backing_up;
mod budget;
mod card;
mod case;
pub mod changes;
pub mod grant;
mod id;
mod ledger;
mod line;
pub mod ownership;
mod party;
pub mod plan;
pub mod preparations;
mod recheck;
mod release;
pub mod repair;
pub mod repeats;
mod request;
pub mod review;
mod settings;
pub mod settle;
mod state;
pub mod stop;
mod story;
mod submission;
mod submit;
pub mod undo;

#[cfg(test)]
mod tests;

pub use budget::{history, tighten as with_budgets};
pub use card::{Card, ShownTarget, leaves};
pub use case::{Action, Approval, Case, Code, Earlier, Notice, OPERATOR, PLAN, PlanUse, REMARKS, UNDO, as_caller};
pub use id::{ActionId, Ids};
pub use ledger::{PlainRead, ending, expect_call, find, live, recount, refuse, secrets, select};
pub use line::{Event, Line, Note};
pub use party::{Party, account_title};
pub use release::{Authority, Released, ReleasedRead, Sending, release_read};
pub use request::{Finished, Request};
pub use settings::Settings;
pub use state::State;
pub use story::Story;
pub use submission::Submission;
pub use submit::{Next, Step, submit, submit_plan};
