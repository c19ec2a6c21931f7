//! The gateway's own requests, and amended ones.

use super::{Sent, cloudwatch_cbor, ec2, op, params, request, resent, s3, without_checksums};
use crate::value::{Value, json};
use crate::wire::{Decoded, Outgoing, amend, encode};

/// Sets top-level members, and checks that the upstream would read exactly that.
#[track_caller]
fn amended(sent: &Sent, changes: Value) -> Outgoing {
    let Decoded { call, protocol, outgoing } = sent.decode();
    let mut after = call.params.clone();
    after.extend(params(changes));
    let outgoing = amend(&outgoing, call.op, protocol, &call.params, &after).unwrap();
    let read = resent(&sent.signing_name, &outgoing).decode().call.params;
    assert_eq!(without_checksums(read), without_checksums(after));
    outgoing
}

#[test]
fn a_lookup_is_written_as_an_sdk_writes_it() {
    let filters = params(json!({"Filters": [{"Name": "tag:a b", "Values": ["x"]}]}));
    let outgoing = encode(op("ec2:DescribeInstances"), &filters).unwrap();
    assert_eq!(
        outgoing.body,
        "Action=DescribeInstances&Filter.1.Name=tag%3Aa%20b&Filter.1.Value.1=x&Version=2016-11-15"
    );
    let outgoing = encode(op("s3:GetObjectTagging"), &params(json!({"Bucket": "b", "Key": "a/b c?"}))).unwrap();
    assert_eq!((&*outgoing.path, &*outgoing.query, outgoing.body.len()), ("/b/a/b%20c%3F", "tagging=", 0));
}

#[test]
fn parameters_that_do_not_fit_the_model_are_not_encoded() {
    for (id, given, reason) in [
        ("ec2:DescribeInstances", json!({"Filter": []}), "`Filter` is not a member"),
        ("ec2:DescribeInstances", json!({"Filters": [{"Nome": "x"}]}), "`Filters.0.Nome` is not a member"),
        ("ec2:DescribeInstances", json!({"InstanceIds": "i"}), "must be a list"),
        ("s3:HeadObject", json!({"Bucket": "b"}), "`Key` must be a string"),
        ("s3:HeadObject", json!({"Bucket": "b", "Key": ""}), "an empty"),
        ("s3:HeadObject", json!({"Bucket": "b/c", "Key": "k"}), "not a bucket name"),
        ("s3:HeadObject", json!({"Bucket": "b", "Key": "k", "IfMatch": "a\r\nb: c"}), "cannot hold"),
        ("lambda:GetFunction", json!({"FunctionName": ".."}), "`..` segment"),
    ] {
        let refusal = encode(op(id), &params(given)).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn a_precondition_in_the_head_leaves_the_body_alone() {
    let sent = s3("POST /b?delete").header("content-md5", "x").header("x-amz-novelty", "1").body("<Delete> </Delete>");
    let outgoing = amended(&sent, json!({"ExpectedBucketOwner": "123456789012"}));
    assert_eq!((outgoing.body, outgoing.headers["content-md5"].as_bytes()), (sent.body, &b"x"[..]));
    let sent = request("lambda", "DELETE /2015-03-31/functions/f/policy/s?RevisionId=1&New=2");
    assert_eq!(amended(&sent, json!({"RevisionId": "3"})).query, "New=2&RevisionId=3");
}

#[test]
fn a_changed_body_keeps_its_unknown_members() {
    let body = r#"{"Environment": {"Variables": {"A": "marker"}}, "New": [1, {"a": null}]}"#;
    let sent = request("lambda", "PUT /2015-03-31/functions/f/configuration?Newer=1").body(body);
    amended(&sent, json!({"Environment": {"Variables": {"A": "\"secret\""}}}));
    amended(&ec2("RunInstances", "UserData=marker&New.1.A=b"), json!({"UserData": "a&b=c"}));
    amended(&request("ec2", "GET /?Action=RunInstances&Version=2016-11-15&UserData=marker"), json!({"UserData": "x"}));
    let sent = s3("POST /b?delete").body("<Delete><New>1</New><New>2</New></Delete>");
    amended(&sent, json!({"Delete": {"New": ["1", "2"], "Objects": [{"Key": "<\r>"}]}}));
}

#[test]
fn unknown_cbor_members_cannot_be_written_again() {
    let Decoded { call, protocol, outgoing } = cloudwatch_cbor("ListMetrics", &b"\xa1\x63New\x41x"[..]).decode();
    let mut after = call.params.clone();
    after.insert("Namespace".to_owned(), "n".into());
    assert!(amend(&outgoing, call.op, protocol, &call.params, &after).is_err());
}

#[test]
fn a_changed_body_gets_new_checksums() {
    // CRC-32's check value is that of "123456789", and this SHA-1 is that of "abc".
    let policy = |body: &'static str| s3("PUT /b?policy").body(body);
    let headers = amended(&policy("x").header("content-md5", "stale"), json!({"Policy": "123456789"})).headers;
    assert_eq!((headers.get("content-md5"), headers["x-amz-checksum-crc32"].as_bytes()), (None, &b"y/Q5Jg=="[..]));
    let own = encode(op("s3:PutBucketPolicy"), &params(json!({"Bucket": "b", "Policy": "123456789"}))).unwrap();
    assert_eq!(own.headers, headers);
    let sent = policy("").header("x-amz-checksum-sha1", "2jmj7l5rSw0yVb/vlWAYkK/YBwk=");
    let headers = amended(&sent, json!({"Policy": "abc"})).headers;
    assert_eq!(headers, super::headers([("x-amz-checksum-sha1", "qZk+NkcGgWq6PiVxeFDCbJzQ2J0=")]));
}
