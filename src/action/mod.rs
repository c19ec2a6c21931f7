//! The life of one call, from proposal to outcome. Each step is a function of one store transaction.

mod budget;
mod card;
mod case;
pub mod grant;
mod id;
mod ledger;
mod record;
mod release;
pub mod review;
pub mod settle;
mod state;
pub mod stop;
mod story;
mod submit;

#[cfg(test)]
mod tests;

pub use budget::history;
pub use card::{Card, ShownTarget, leaves};
pub use case::{Action, Approval, Case, Code, Earlier, Notice};
pub use id::{ActionId, Ids};
pub use ledger::{ending, find, live, secrets};
pub use record::{Event, Line, Note, Record};
pub use release::{Authority, Released, Sending, release_read};
pub use state::State;
pub use story::Story;
pub use submit::{Content, Step, Submission, Terms, submit};
