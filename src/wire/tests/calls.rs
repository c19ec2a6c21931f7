//! A call's digest and its masked parameters.

use super::{Sent, dynamodb, ec2, params, request, s3};
use crate::value::json;
use crate::wire::Payload;

fn bytes(sent: Sent) -> Vec<u8> {
    sent.decode().call.canonical_bytes()
}

#[test]
fn key_order_and_idempotency_tokens_do_not_count() {
    let first = r#"{"TableName": "t", "Key": {"a": {"S": "1"}, "b": {"S": "2"}}, "New": {"x": 1, "y": 2}}"#;
    let second = r#"{"New": {"y": 2, "x": 1}, "Key": {"b": {"S": "2"}, "a": {"S": "1"}}, "TableName": "t"}"#;
    assert_eq!(bytes(dynamodb("GetItem", first)), bytes(dynamodb("GetItem", second)));
    assert_eq!(bytes(ec2("RunInstances", "MaxCount=1&ClientToken=a")), bytes(ec2("RunInstances", "MaxCount=1")));
}

#[test]
fn the_bytes_are_those_that_stored_fingerprints_were_made_of() {
    let body = r#"{"TransactItems": [{"Put": {"TableName": "t", "Item": {"é": {"L": [{"N": "1"}, {"B": "QQ=="}]},
        "Z": {"NULL": true}, "a": {"S": "\n\""}}}}], "ClientRequestToken": "x", "New": {"b": [1.50, null], "a": -1}}"#;
    let expected = concat!(
        r#"["dynamodb:TransactWriteItems","us-east-1",{"New":{"a":-1,"b":[1.5,null]},"TransactItems":[{"Put":{"Item":"#,
        r#"{"Z":{"NULL":true},"a":{"S":"\n\""},"é":{"L":[{"N":"1"},{"B":"QQ=="}]}},"TableName":"t"}}]},null]"#,
    );
    assert_eq!(String::from_utf8(bytes(dynamodb("TransactWriteItems", body))).unwrap(), expected);
}

#[test]
fn everything_else_counts() {
    let upload = |sha256: &str, region: &str| {
        let mut call = s3("PUT /b/k").decode().call;
        call.payload = Some(Payload { sha256: Some(sha256.to_owned()), length: Some(1) });
        call.region = region.to_owned();
        call.canonical_bytes()
    };
    let all = [
        upload("00", "us-east-1"),
        upload("01", "us-east-1"),
        upload("00", "us-east-2"),
        bytes(s3("PUT /b/k")),
        bytes(s3("GET /b/k")),
        bytes(s3("PUT /b/k").header("x-amz-novelty", "1")),
        bytes(ec2("TerminateInstances", "InstanceId.1=a&InstanceId.2=b")),
        bytes(ec2("TerminateInstances", "InstanceId.1=b&InstanceId.2=a")),
        // Only the model's own token member is left out, not whatever has its name.
        bytes(dynamodb("TransactWriteItems", r#"{"New": {"ClientRequestToken": "a"}}"#)),
        bytes(dynamodb("TransactWriteItems", r#"{"New": {"ClientRequestToken": "b"}}"#)),
    ];
    assert_eq!(all.iter().collect::<std::collections::BTreeSet<_>>().len(), all.len());
}

#[test]
fn secrets_blobs_and_unknown_members_are_masked_at_any_depth() {
    let body = json!({
        "FunctionName": "f",
        "Code": {"ZipFile": "QQ==", "New": {"password": "p"}},
        "Environment": {"Variables": {"PASSWORD": "p"}},
        "Layers": ["l"],
    });
    let call = request("lambda", "POST /2015-03-31/functions").body(body.to_string()).decode().call;
    let expected = json!({
        "FunctionName": "f",
        "Code": {"ZipFile": "*", "New": "*"},
        "Environment": {"Variables": {"PASSWORD": "*"}},
        "Layers": ["l"],
    });
    let masked = call.masked(|_| Some("*".into()), |text| text.into());
    assert_eq!((masked.params.as_str(), masked.hides_values), (expected.to_string().as_str(), true));
    let whole = call.masked(|_| None, |text| text.into());
    assert_eq!((whole.params.parse().unwrap(), whole.hides_values), (params(body), false));
}
