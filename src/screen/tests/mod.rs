mod answers;
mod files;
mod patterns;
mod round_trips;
mod structure;
mod written;

use std::sync::LazyLock;

use bytes::Bytes;
use http::Response;

use super::hiding::Markers;
use super::*;
use crate::catalog::{self, Protocol};
use crate::value::{Value, json};
use crate::vault::Vault;
use crate::wire::{self, Call, Params};

const ACCOUNT: &str = "111122223333";
const AGENT: Viewer = Viewer { agent: "agent", account: ACCOUNT };

static SCREEN: LazyLock<Screen> = LazyLock::new(|| Screen::new(&Vault::new(&[7; 32])).unwrap());

/// Built from parts, so that secret scanners pass over this file.
fn github_token() -> String {
    format!("ghp_{}", "a1".repeat(18))
}

fn call(id: &str, params: Value) -> Call {
    let (op, params) = (catalog::operation(id).expect(id), params.as_object().unwrap().clone());
    Call { op, region: "us-east-1".to_owned(), params, unknown: Vec::new(), payload: None }
}

fn screened(call: &Call, protocol: Protocol, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    SCREEN.answer(AGENT, call, protocol, &mut response).unwrap();
    response
}

/// What an SDK would make of the screened answer.
fn seen(call: &Call, protocol: Protocol, body: impl Into<Bytes>) -> Value {
    let (head, body) = screened(call, protocol, body).into_parts();
    wire::decode_answer(call.op, protocol, head.status, &head.headers, &body).unwrap().into()
}

fn seen_json(id: &str, body: Value) -> Value {
    let call = call(id, json!({}));
    let is_rest = call.op.service.protocols.contains(&Protocol::RestJson);
    seen(&call, if is_rest { Protocol::RestJson } else { Protocol::Json }, body.to_string())
}

fn is_marker(value: &Value) -> bool {
    value.as_str().is_some_and(|text| marker::is_marker(text.as_bytes()))
}
