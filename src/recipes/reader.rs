//! The gateway's own read calls.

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

impl ReadError {
    /// Without AWS's message, which may quote a parameter.
    pub fn code(&self) -> &str {
        match self {
            Self::Aws(error) => &error.code,
            Self::Unanswered(_) => "no answer",
        }
    }
}
