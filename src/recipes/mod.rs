//! What a call is aimed at, and what became of it, from the gateway's own Describe calls.
//!
//! All that is known about AWS here is in `catalog/recipes`. `recipe.rs` is the format of those files, and
//! `gather.rs` is the place to start reading.

mod aim;
mod conditions;
mod difference;
mod embedded;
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

pub use conditions::conditions;
pub use difference::{Difference, compares, differences};
pub use gather::{Freshness, Gatherer, Scope};
pub use plan::{Coverage, Review, coverage};
pub use probe::{Probe, probe};
pub use targets::targets;
pub use upload::{continues, opened, opens};

use crate::catalog::{self, Op};
use crate::value::Value;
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

/// One read, by the operation's name. Null members of `params` are left out.
pub async fn ask(reader: &impl Reader, operation: &str, region: &str, params: Value) -> Result<Value, ReadError> {
    let op = catalog::operation(operation).ok_or_else(|| ReadError::Unanswered(format!("there is no {operation}")))?;
    let mut params = if let Value::Object(params) = params { params } else { Params::new() };
    params.retain(|_, value| !value.is_null());
    reader.read(op, region, params).await.map(Value::from)
}

/// Whether a recipe reads the type that CloudFormation calls `name`.
#[cfg(test)]
pub fn reads_cloudformation_type(name: &str) -> bool {
    embedded::COMMON.cloudformation.contains_key(name)
}

impl ReadError {
    /// Without AWS's message, which may quote a parameter.
    pub fn code(&self) -> &str {
        match self {
            Self::Aws(error) => &error.code,
            Self::Unanswered(_) => "no answer",
        }
    }
}
