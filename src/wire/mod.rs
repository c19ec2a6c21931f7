//! AWS's protocols: from a request to the canonical call, and back.
//!
//! [`route`] reads a request's head, and [`decode`] the rest. A body is read in two steps: `syntax` makes a tree of
//! it, and `bind` reads that tree by the operation's model. `lower` goes the other way. Nothing here is written for
//! one service: what the models leave out is in `quirks.toml`.

mod answer;
mod bind;
mod body;
mod call;
mod canonical;
mod decode;
mod dialect;
mod encode;
mod error;
mod head;
mod headers;
mod index;
mod lower;
mod masked;
mod memory;
mod names;
mod outcome;
mod place;
mod quirks;
mod route;
mod scalar;
pub mod sigv4;
mod syntax;
#[cfg(test)]
mod tests;
mod unsupported;
mod uri;

pub use answer::{amend_answer, decode_answer, fit_answer_headers, streams_answer};
pub use call::{AwsError, Call, Outgoing, Params, Payload};
pub use decode::{Decoded, decode};
pub use dialect::Dialect;
pub use encode::{amend, encode};
pub use error::WireError;
pub use index::alias_of;
pub use masked::{Masked, ParamsText};
pub use memory::{memory_to_decode, memory_to_decode_request};
pub use outcome::{Outcome, outcome};
pub use route::{Route, route};
pub use syntax::json::read_document;
pub use unsupported::unsupported;
pub use uri::{check_no_dot_segments, has_dot_segment};
