//! AWS's protocols: from a request to the canonical call, and back.
//!
//! [`route`] reads a request's head, and [`decode`] the rest. A body is read in two steps: `syntax` makes a tree of
//! it, and `members` reads that tree by the operation's model. Nothing here is written for one service: what the models
//! leave out is in `quirks.toml`.

mod answer;
mod call;
mod canonical;
mod error;
mod masked;
mod members;
mod memory;
mod request;
pub mod sigv4;
mod syntax;
#[cfg(test)]
mod tests;

pub use answer::dialect::Dialect;
pub use answer::outcome::{Outcome, outcome};
pub use answer::refusal::{bucket_home, bucket_region, had_no_effect};
pub use answer::results::{amend_answer, decode_answer, fit_answer_headers};
pub use call::{AwsError, Call, Outgoing, Params, Payload};
pub use error::WireError;
pub use masked::{Masked, ParamsText};
pub use members::names::streams_answer;
pub use members::scalar::canonical;
pub use memory::{memory_to_decode, memory_to_decode_request};
pub use request::decode::{Decoded, decode};
pub use request::encode::{amend, encode, encode_in};
pub use request::head::bucket_in_host;
pub use request::index::alias_of;
pub use request::post_form::{FormAnswer, PostForm, form_boundary};
pub use request::route::{Route, route};
pub use request::signed_params::{SignedParams, may_sign_params, sign_params};
pub use request::unsupported::unsupported;
pub use request::uri::{check_no_dot_segments, has_dot_segment, is_signed_in_v2};
pub use syntax::json::read_document;
pub use syntax::multipart::{FilePart, MAX_FIELDS as MAX_FORM_FIELDS};
