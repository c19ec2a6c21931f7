//! The canonical call, and what goes upstream for it.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, Method, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{WireError, refuse};
use super::syntax::MAX_DEPTH;
use crate::catalog::{Member, Op, Service, Shape};

/// Parameters or results under the model's member names, whichever protocol carried them.
///
/// Blobs are standard base64 and timestamps are RFC 3339 in UTC. A null member is absent.
pub type Params = serde_json::Map<String, Value>;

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

/// Refuses what would not read back as it was once it had been stored or logged as JSON.
pub(super) fn check_storable(params: &Params) -> Result<(), WireError> {
    fn check(value: &Value, depth: usize) -> Result<(), WireError> {
        match value {
            // serde_json reads 128 levels, and records add a few. One level of XML can be two here.
            _ if depth > MAX_DEPTH + 10 => refuse!("the body nests deeper than the limit of {MAX_DEPTH} levels"),
            Value::Object(map) => check_map(map, depth),
            Value::Array(items) => items.iter().try_for_each(|item| check(item, depth + 1)),
            _ => Ok(()),
        }
    }
    fn check_map(map: &Params, depth: usize) -> Result<(), WireError> {
        // serde_json takes an object with such a key for an instruction to itself.
        if map.keys().any(|key| key.starts_with("$serde_json::")) {
            refuse!("a key starts with `$serde_json::`, which is reserved");
        }
        map.values().try_for_each(|value| check(value, depth + 1))
    }
    check_map(params, 0)
}

/// An error that AWS answered with.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{code} ({status}): {message}")]
pub struct AwsError {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl Call {
    /// The same bytes for the same call, whatever the order of its keys and whichever idempotency tokens it has.
    pub fn canonical_bytes(&self) -> Vec<u8> {
        let params = Canonical::object(self.op.service, &self.params, self.op.input(), None);
        // Writing JSON to memory fails only for a key that is not a string.
        serde_json::to_vec(&(self.op.id(), &self.region, params, &self.payload)).unwrap_or_default()
    }

    /// The parameters, with what `mask` gives in place of each secret, blob and unknown member.
    pub fn masked(&self, mut mask: impl FnMut(&Value) -> Value) -> Params {
        masked_members(self.op.service, &self.params, self.op.input(), &mut mask)
    }
}

/// A view of a value with sorted keys and no idempotency tokens.
#[derive(Serialize)]
#[serde(untagged)]
enum Canonical<'a> {
    Object(BTreeMap<&'a str, Self>),
    List(Vec<Self>),
    Scalar(&'a Value),
}

impl<'a> Canonical<'a> {
    fn new(service: &Service, value: &'a Value, member: Option<&Member>) -> Self {
        match (value, member.map(|member| service.shape(member.shape))) {
            (Value::Object(map), Some(Shape::Structure(shape))) => Self::object(service, map, &shape.members, None),
            (Value::Object(map), Some(Shape::Map { value, .. })) => Self::object(service, map, &[], Some(value)),
            (Value::Object(map), _) => Self::object(service, map, &[], None),
            (Value::Array(items), shape) => {
                let member = if let Some(Shape::List(item)) = shape { Some(item) } else { None };
                Self::List(items.iter().map(|item| Self::new(service, item, member)).collect())
            }
            _ => Self::Scalar(value),
        }
    }

    fn object(service: &Service, map: &'a Params, members: &[Member], others: Option<&Member>) -> Self {
        let fields = map.iter().map(|(key, value)| (key.as_str(), value, named(members, key).or(others)));
        let fields = fields.filter(|(.., member)| !member.is_some_and(|member| member.idempotency_token));
        Self::Object(fields.map(|(key, value, member)| (key, Self::new(service, value, member))).collect())
    }
}

type Mask<'m> = dyn FnMut(&Value) -> Value + 'm;

fn masked_members(service: &Service, params: &Params, members: &[Member], mask: &mut Mask) -> Params {
    params.iter().map(|(key, value)| (key.clone(), masked(service, value, named(members, key), mask))).collect()
}

fn masked(service: &Service, value: &Value, member: Option<&Member>, mask: &mut Mask) -> Value {
    let Some(member) = member.filter(|member| !member.secret) else { return mask(value) };
    match (service.shape(member.shape), value) {
        (Shape::Blob, _) => mask(value),
        (Shape::Structure(shape), Value::Object(map)) => masked_members(service, map, &shape.members, mask).into(),
        (Shape::List(item), Value::Array(items)) => {
            items.iter().map(|value| masked(service, value, Some(item), mask)).collect()
        }
        (Shape::Map { value: item, .. }, Value::Object(map)) => {
            map.iter().map(|(key, value)| (key.clone(), masked(service, value, Some(item), mask))).collect()
        }
        _ => value.clone(),
    }
}

fn named<'m>(members: &'m [Member], name: &str) -> Option<&'m Member> {
    members.iter().find(|member| member.name == name)
}
