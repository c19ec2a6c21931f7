//! AWS's protocols: from a request to the canonical call, and back.

mod call;
pub mod sigv4;

pub use call::{AwsError, Call, Outgoing, Params, Payload};
