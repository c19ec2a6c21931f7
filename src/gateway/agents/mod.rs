//! The agents' side of the gateway. `pipeline.rs` is one call from top to bottom, and the other files are its steps.

mod admission;
mod answer;
mod authorize;
mod clients;
mod creating;
mod downloads;
mod exchange;
mod fingerprint;
mod harmless;
mod inspect;
mod judge;
mod keeping;
mod late_classes;
mod listing;
mod object_urls;
mod outcome;
mod pipeline;
mod plans;
mod preparation;
mod proposal;
mod readings;
mod refusal;
mod replies;
mod respond;
mod secret_read;
mod stand_in;
mod undo;
mod waiting;

pub use late_classes::late_classes;
pub use pipeline::Agents;
pub use undo::{UndoProposed, Undoer, propose as propose_undo};
