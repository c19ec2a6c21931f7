//! The protocol and CBOR test vectors that botocore ships.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use super::{Sent, corpus, headers, installed, request, resent, unbase64, with_sorted_query};
use crate::catalog::{Op, Service};
use crate::value::{Value, json};
use crate::wire::members::scalar;
use crate::wire::request::index::Index;
use crate::wire::syntax::cbor;
use crate::wire::syntax::node::{Node, Side};
use crate::wire::{Params, Route, WireError, amend_answer, decode, decode_answer, encode, streams_answer};

/// By reason.
const REQUESTS_LEFT_OUT: &[(&str, &[&str])] = &[
    (
        "the gateway's endpoint has no path",
        &[
            "Ec2QueryHostWithPath",
            "QueryHostWithPath",
            "AwsJson10HostWithPath",
            "AwsJson11HostWithPath",
            "RestJsonHostWithPath",
        ],
    ),
    ("no AWS request changes namespace below its root", &["XmlNamespaces", "RestXmlXmlMapWithXmlNamespace"]),
    (
        "an absent payload is sent as an empty one",
        &["RestJsonHttpWithEmptyStructurePayload", "RestJsonHttpWithHeadersButNoPayload"],
    ),
    (
        "the vector's model gives the root element another name than its body does",
        &[
            "BodyWithXmlName",
            "HttpPayloadWithXmlName",
            "HttpPayloadWithXmlNamespace",
            "HttpPayloadWithXmlNamespaceAndPrefix",
            "RestXmlHttpPayloadWithUnion",
            "XmlAttributesOnPayload",
        ],
    ),
    (
        "the vector gives no compressed body",
        &[
            "SDKAppliedContentEncoding_awsJson1_0",
            "SDKAppliedContentEncoding_awsJson1_1",
            "SDKAppliedContentEncoding_awsQuery",
            "SDKAppliedContentEncoding_ec2Query",
            "SDKAppliedContentEncoding_restJson1",
            "SDKAppliedContentEncoding_restXml",
            "SDKAppendsGzipAndIgnoresHttpProvidedEncoding_awsJson1_0",
            "SDKAppendsGzipAndIgnoresHttpProvidedEncoding_awsJson1_1",
            "SDKAppendsGzipAndIgnoresHttpProvidedEncoding_awsQuery",
            "SDKAppendsGzipAndIgnoresHttpProvidedEncoding_ec2Query",
            "SDKAppendedGzipAfterProvidedEncoding_restJson1",
            "SDKAppendedGzipAfterProvidedEncoding_restXml",
        ],
    ),
];
const ANSWERS_LEFT_OUT: &[(&str, &[&str])] = &[
    (
        "the gateway uses the model's error code, not the one kept for query clients",
        &["QueryCompatibleAwsJson10CustomCodeError", "QueryCompatibleRpcV2CborCustomCodeError"],
    ),
    (
        "a query answer without its envelope is not trusted",
        &["QueryEmptyInputAndEmptyOutput", "QueryNoInputAndNoOutput", "QueryNoInputAndOutput"],
    ),
    (
        "the catalog does not say which maps may hold nulls",
        &["RestJsonDeserializesDenseSetMapAndSkipsNull", "RpcV2CborDeserializesDenseSetMapAndSkipsNull"],
    ),
    ("the vector's model gives a member another name than its body does", &["BodyWithXmlName"]),
];

#[derive(Deserialize)]
struct Vector {
    id: String,
    service: Service,
    method: String,
    uri: String,
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    body: String,
    params: Params,
    error: Option<String>,
}

#[test]
fn requests_decode_to_their_parameters_and_encode_back() {
    check_all("requests", REQUESTS_LEFT_OUT, |vector, op| {
        let mut sent = request("example", &format!("{} {}", vector.method, vector.uri)).body(unbase64(&vector.body));
        sent.parts.headers = vector.headers();
        let mut expected = vector.params.clone();
        op.input().iter().filter(|member| member.streaming).for_each(|member| drop(expected.remove(&member.name)));
        same(decode_as(op, sent)?, &expected)?;
        let again = decode_as(op, resent("example", &encode(op, &expected)?))?;
        same(with_sorted_query(op, again), &with_sorted_query(op, expected))
    });
}

#[test]
fn answers_decode_to_their_results_and_can_be_rewritten() {
    check_all("answers", ANSWERS_LEFT_OUT, |vector, op| {
        let (protocol, body, mut headers) = (op.service.protocols[0], unbase64(&vector.body), vector.headers());
        let status = StatusCode::from_u16(vector.status.unwrap()).unwrap();
        let results = match (decode_answer(op, protocol, status, &headers, &body), &vector.error) {
            (Ok(results), None) => results,
            (Err(error), Some(code)) if error.code == *code => return Ok(()),
            (other, _) => return Err(WireError::new(format!("{other:?}"))),
        };
        let mut expected = vector.params.clone();
        let streamed = op
            .output()
            .iter()
            .filter(|it| it.streaming || crate::wire::members::names::is_event_stream(op.service, it));
        streamed.for_each(|member| drop(expected.remove(&member.name)));
        same(results, &expected)?;
        if !streams_answer(op) {
            let mut changed = Value::from(expected);
            replace_strings(&mut changed);
            let changed = changed.as_object().unwrap();
            let body = amend_answer(op, protocol, &mut headers, &body, changed)?;
            same(decode_answer(op, protocol, status, &headers, &body).unwrap(), changed)?;
        }
        Ok(())
    });
}

#[test]
fn cbor_vectors_decode_and_malformed_ones_do_not() {
    let cases = |name| -> Vec<Value> {
        serde_json::from_str(&installed(&format!("botocore/tests/unit/cbor/decode-{name}-tests.json"))).unwrap()
    };
    let bytes = |case: &Value| hex::decode(case["input"].as_str().unwrap()).unwrap();
    for case in cases("error") {
        assert!(cbor::read(&bytes(&case), Side::Request).is_err(), "{}", case["description"]);
    }
    let (mut read, mut foreign) = (0, 0);
    for case in cases("success") {
        let (bytes, expected) = (bytes(&case), expected_cbor(&case["expect"]));
        let node = cbor::read(&bytes, Side::Request).ok();
        assert_eq!(node.as_ref().map(plain), expected, "{}", case["description"]);
        if let Some(node) = node {
            assert_eq!(Some(plain(&cbor::read(&cbor::write(&node).unwrap(), Side::Request).unwrap())), expected);
        }
        *if expected.is_some() { &mut read } else { &mut foreign } += 1;
    }
    println!("CBOR: {read} read, {foreign} of types that AWS does not use, {} malformed", cases("error").len());
    assert!(read > foreign);
}

impl Vector {
    fn headers(&self) -> HeaderMap {
        headers(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    }
}

/// Every vector must pass, but for those left out, which must not.
fn check_all(name: &str, left_out: &[(&str, &[&str])], check: impl Fn(&Vector, Op) -> Result<(), WireError>) {
    let vectors = corpus::<Vector>(&format!("vectors/{name}")).leak();
    let is_left_out = |vector: &&Vector| left_out.iter().any(|(_, ids)| ids.contains(&vector.id.as_str()));
    let faults = vectors.iter().filter_map(|vector| {
        match (check(vector, vector.service.ops().next().unwrap()), is_left_out(&vector)) {
            (Err(fault), false) => Some(format!("{}: {fault}", vector.id)),
            (Ok(()), true) => Some(format!("{} passes, and is left out", vector.id)),
            _ => None,
        }
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty() && !vectors.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    println!("{name}: {} vectors, {} left out", vectors.len(), vectors.iter().filter(is_left_out).count());
}

fn decode_as(op: Op, sent: Sent) -> Result<Params, WireError> {
    let index = Box::leak(Box::new(Index::new("example", [op.service].into_iter())));
    let route = Route::new(index, &sent.parts, &[])?;
    let body = if route.streams_body() { Bytes::new() } else { sent.body };
    Ok(decode(route, &sent.parts, "us-east-1", body)?.call.params)
}

fn same(got: Params, expected: &Params) -> Result<(), WireError> {
    if got == *expected { Ok(()) } else { Err(WireError::new(format!("got {}, not {}", json!(got), json!(expected)))) }
}

/// Leaves timestamps and floats alone. The new text is valid base64, so it serves for blobs too.
fn replace_strings(value: &mut Value) {
    match value {
        Value::String(text) if text.parse::<jiff::Timestamp>().is_err() && text.parse::<f64>().is_err() => {
            *text = "AB+/".to_owned();
        }
        Value::Array(items) => items.iter_mut().for_each(replace_strings),
        Value::Object(map) => map.values_mut().for_each(replace_strings),
        _ => {}
    }
}

fn plain(node: &Node) -> Value {
    match node {
        Node::Bytes(bytes) => json!(bytes),
        Node::NotFinite(float) => scalar::float(*float),
        Node::List(items) => items.iter().map(plain).collect(),
        Node::Fields(fields) => fields.iter().map(|(key, node)| (key.as_ref(), plain(node))).collect(),
        _ => json!(node),
    }
}

/// `None` for a value of a type that AWS's protocol does not use.
fn expected_cbor(expect: &Value) -> Option<Value> {
    let (kind, value) = expect.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "null" => Some(Value::Null),
        "float32" => Some(scalar::float(f32::from_bits(value.as_u64().unwrap() as u32).into())),
        "float64" => Some(scalar::float(f64::from_bits(value.as_u64().unwrap()))),
        "negint" => value.as_i64().map(Value::from),
        "tag" => expected_cbor(&value["value"]).filter(|_| value["id"] == 1),
        "list" => value.as_array().unwrap().iter().map(expected_cbor).collect(),
        "map" => value.as_object().unwrap().iter().map(|(key, it)| Some((key, expected_cbor(it)?))).collect(),
        _ => Some(value.clone()),
    }
}
