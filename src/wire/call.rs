//! The canonical call, and what goes upstream for it.

use bytes::Bytes;
use http::{HeaderMap, Method, Request};
use serde::{Deserialize, Serialize};

use crate::catalog::Op;
use crate::value::Map;

/// Parameters or results under the model's member names, whichever protocol carried them.
///
/// Blobs are standard base64 and timestamps are RFC 3339 in UTC. A null member is absent.
pub type Params = Map;

/// What a request would do. The same call from any client, in any protocol, gives an equal `Call`.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub op: Op,
    /// The region the agent signed for.
    pub region: String,
    pub params: Params,
    /// Dotted paths in `params` of the members that the catalog does not know. A header or query key that it does
    /// not know is a member named `header:NAME` or `query:NAME`.
    pub unknown: Vec<String>,
    /// A streamed body. It is not in `params`.
    pub payload: Option<Payload>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    /// Lower-case hex, where the agent declared it or the gateway has hashed the body.
    pub sha256: Option<String>,
    /// Without any chunk framing.
    pub length: Option<u64>,
}

/// A request for the upstream, before it has a host and a signature.
#[derive(Clone, Debug, Default)]
pub struct Outgoing {
    pub method: Method,
    /// Percent-encoded once. For S3 it always starts with the bucket.
    pub path: String,
    /// Percent-encoded, sorted as SigV4 sorts it, and without the `?`.
    pub query: String,
    /// Only allow-listed headers: none about the host, the framing or the agent's signature.
    pub headers: HeaderMap,
    /// Empty where the body is streamed.
    pub body: Bytes,
    /// Set where it is laid out as an earlier model of its operation has it.
    pub earlier_binding: Option<Op>,
}

impl Call {
    /// One that the gateway makes up.
    pub fn new(op: Op, region: &str, params: Params) -> Self {
        Self { op, region: region.to_owned(), params, unknown: Vec::new(), payload: None }
    }
}

impl Outgoing {
    /// With `body` in place of its own. `origin` is empty for a connection that already leads to the host.
    pub fn into_request<B>(self, origin: &str, body: B) -> http::Result<Request<B>> {
        let uri = [origin, &self.path, if self.query.is_empty() { "" } else { "?" }, &self.query].concat();
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (self.method, uri.try_into()?);
        *request.headers_mut() = self.headers;
        Ok(request)
    }
}

/// An error that AWS answered with.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{code} ({status}): {message}")]
pub struct AwsError {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl AwsError {
    /// The gateway's own code for a success whose body is whole, and has a member of another type than the model's.
    pub const MISTYPED: &str = "MistypedAnswer";
}
