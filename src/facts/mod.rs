//! What a call is aimed at, and what became of it, from the gateway's own Describe calls.
//!
//! All that is known about AWS here is in `catalog/recipes`. `recipe.rs` is the format of those files, and
//! `gather.rs` is the place to start reading.

mod aim;
mod book;
mod compare;
mod conditions;
mod difference;
mod dossier;
mod field;
mod gather;
mod guess;
mod lookup;
mod members;
mod name;
mod plan;
mod probe;
mod recent;
mod recipe;
mod tags;
mod targets;
mod template;
#[cfg(test)]
mod tests;
mod upload;

pub use compare::Comparison;
pub use conditions::conditions;
pub use difference::{Difference, differences};
pub use dossier::{Dossier, Fact, Resource, Role, TagChange, Target};
pub use gather::{Facts, Freshness, Scope};
pub use plan::{Coverage, Review, coverage};
pub use probe::{Probe, probe, probe_wants_facts};
pub use targets::targets;
pub use upload::{continues, opened, opens};

use crate::catalog::Op;
use crate::wire::{AwsError, Params};

/// Makes the gateway's own read calls, under the upstream identity of the call that they are for.
pub trait Reader: Sync {
    fn read(&self, op: Op, region: &str, params: Params) -> impl Future<Output = Result<Params, ReadError>> + Send;
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Aws(#[from] AwsError),
    #[error("{0}")]
    Unanswered(String),
}
