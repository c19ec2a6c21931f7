//! Outcomes, rewritten answers, and the gateway's own errors.

use http::{HeaderMap, StatusCode};

use super::{Sent, cloudwatch_cbor, dynamodb, ec2, headers, op, params, request, s3};
use crate::catalog::Protocol;
use crate::value::{Value, json};
use crate::wire::{AwsError, Dialect, Outcome, amend_answer, decode_answer, outcome, streams_answer};

fn outcome_of(id: &str, status: u16, body: &str) -> Outcome {
    let status = StatusCode::from_u16(status).unwrap();
    outcome(op(id), op(id).service.protocols[0], status, &HeaderMap::new(), body.as_bytes())
}

fn s3_error(code: &str) -> String {
    format!("<?xml version=\"1.0\"?>\n   <Error><Code>{code}</Code><Message>m</Message></Error>")
}

fn error(status: u16, code: &str, message: &str) -> AwsError {
    AwsError { status, code: code.to_owned(), message: message.to_owned() }
}

#[test]
fn errors_are_refusals_or_throttles_by_their_code() {
    let ec2 =
        |code| format!("<Response><Errors><Error><Code>{code}</Code><Message>m</Message></Error></Errors></Response>");
    let id = "ec2:TerminateInstances";
    assert_eq!(outcome_of(id, 400, &ec2("Invalid.NotFound")), Outcome::Refused(error(400, "Invalid.NotFound", "m")));
    assert_eq!(
        outcome_of(id, 503, &ec2("RequestLimitExceeded")),
        Outcome::Throttled(error(503, "RequestLimitExceeded", "m"))
    );
    let throttled = outcome_of("dynamodb:PutItem", 400, r#"{"__type": "a.b#ThrottlingException"}"#);
    assert_eq!(throttled, Outcome::Throttled(error(400, "ThrottlingException", "")));
    assert_eq!(outcome_of("lambda:Invoke", 429, "<html>"), Outcome::Throttled(error(429, "TooManyRequests", "")));
    assert_eq!(outcome_of("s3:HeadObject", 404, ""), Outcome::Refused(error(404, "NotFound", "")));
    assert_eq!(outcome_of("s3:GetObject", 304, ""), Outcome::Succeeded { failed_items: 0 });
}

#[test]
fn s3_can_fail_under_a_200() {
    for id in ["s3:CopyObject", "s3:CompleteMultipartUpload", "s3:UploadPartCopy"] {
        assert_eq!(outcome_of(id, 200, &s3_error("AccessDenied")), Outcome::Refused(error(200, "AccessDenied", "m")));
        assert!(matches!(outcome_of(id, 200, &s3_error("SlowDown")), Outcome::Throttled(_)));
        assert!(matches!(outcome_of(id, 200, &s3_error("InternalError")), Outcome::Untrustworthy(_)));
        assert!(matches!(outcome_of(id, 200, "  "), Outcome::Untrustworthy(_)));
        assert_eq!(outcome_of(id, 200, " <Result><ETag>e</ETag></Result>"), Outcome::Succeeded { failed_items: 0 });
    }
}

#[test]
fn server_errors_and_garbled_answers_are_not_trusted() {
    for (id, status, body) in [
        ("s3:DeleteObject", 500, s3_error("Whatever").as_str()),
        ("s3:DeleteObject", 502, "<html>"),
        ("dynamodb:PutItem", 200, r#"{"Attributes": "#),
        ("dynamodb:ExecuteStatement", 200, r#"{"Items": "#),
        ("ec2:RunInstances", 200, "<RunInstancesResponse><reservationId>"),
        ("ec2:RunInstances", 200, ""),
        ("ec2:RunInstances", 200, "<html><body>Sign in</body></html>"),
        ("iam:CreateRole", 200, "<ErrorResponse><Error><Code>InternalError</Code></Error></ErrorResponse>"),
    ] {
        assert!(matches!(outcome_of(id, status, body), Outcome::Untrustworthy(_)), "{id} {body}");
    }
    assert_eq!(outcome_of("lambda:Invoke", 200, "not JSON"), Outcome::Succeeded { failed_items: 0 });
}

#[test]
fn a_batch_call_reports_its_failed_items() {
    let deleted = "<DeleteResult><Error><Code>c</Code></Error><Deleted/><Error><Code>c</Code></Error></DeleteResult>";
    for (id, body, failed_items) in [
        ("s3:DeleteObjects", deleted, 2),
        ("sqs:SendMessageBatch", r#"{"Successful": [{}], "Failed": [{}]}"#, 1),
        ("sqs:SendMessageBatch", r#"{"Successful": [{}]}"#, 0),
        ("dynamodb:BatchWriteItem", r#"{"UnprocessedItems": {"a": [{}, {}], "b": [{}]}}"#, 3),
        ("kinesis:PutRecords", r#"{"FailedRecordCount": 4}"#, 4),
    ] {
        assert_eq!(outcome_of(id, 200, body), Outcome::Succeeded { failed_items }, "{id}");
    }
}

#[test]
fn an_answer_that_cannot_be_read_is_not_an_empty_one() {
    let read = |id, body: &str| {
        decode_answer(op(id), op(id).service.protocols[0], StatusCode::OK, &HeaderMap::new(), body.as_bytes())
    };
    for (id, body) in [
        ("ec2:DescribeInstances", ""),
        ("ec2:DescribeInstances", "<html><body>Sign in</body></html>"),
        ("iam:ListRoleTags", r#"{"Tags": []}"#),
        ("dynamodb:ListTagsOfResource", r#"{"Tags": ["#),
    ] {
        assert_eq!(read(id, body).unwrap_err().code, "UnreadableAnswer", "{id} {body}");
    }
    assert_eq!(read("dynamodb:ListTagsOfResource", r#"{"Tags": {}}"#).unwrap_err().code, "MistypedAnswer");
    let odd = r#"{"Table": {"TableName": "t", "CreationDateTime": "soon", "ItemCount": "many"}}"#;
    assert_eq!(read("dynamodb:DescribeTable", odd).map(Value::from).ok(), serde_json::from_str(odd).ok());
    let location = r#"<LocationConstraint xmlns="http://s3.amazonaws.com/doc/2006-03-01/">EU</LocationConstraint>"#;
    assert_eq!(read("s3:GetBucketLocation", location), Ok(params(json!({"LocationConstraint": "EU"}))));
    assert_eq!(read("s3:GetBucketPolicy", "{}"), Ok(params(json!({"Policy": "{}"}))));
}

#[test]
fn downloads_and_event_streams_stream() {
    assert!(
        ["s3:GetObject", "s3:SelectObjectContent", "kinesis:SubscribeToShard"].map(op).into_iter().all(streams_answer)
    );
    assert!(!["s3:GetBucketPolicy", "lambda:Invoke"].map(op).into_iter().any(streams_answer));
}

#[test]
fn a_rewritten_answer_keeps_what_the_catalog_does_not_know() {
    let body = |credentials: &str| {
        let result =
            format!("<AssumeRoleResult><Credentials>{credentials}</Credentials><New>1</New></AssumeRoleResult>");
        format!(r#"<AssumeRoleResponse xmlns="x">{result}<ResponseMetadata>r</ResponseMetadata></AssumeRoleResponse>"#)
    };
    let real = body("<SecretAccessKey>real</SecretAccessKey><SessionToken>real</SessionToken>");
    let changed = params(json!({"Credentials": {"SecretAccessKey": "<stand-in>"}}));
    let rewritten =
        amend_answer(op("sts:AssumeRole"), Protocol::Query, &mut HeaderMap::new(), real.as_bytes(), &changed);
    assert_eq!(rewritten.unwrap(), body("<SecretAccessKey>&lt;stand-in&gt;</SecretAccessKey>"));
}

#[test]
fn a_rewritten_answer_gets_its_length_and_checksum() {
    let mut given = headers([("content-length", "1"), ("x-amz-crc32", "1")]);
    let (body, changed) =
        (br#"{"Item": {"a": {"S": "secret"}}, "New": 1}"#, params(json!({"Item": {"a": {"S": "x"}}})));
    let rewritten = amend_answer(op("dynamodb:GetItem"), Protocol::Json, &mut given, body, &changed).unwrap();
    assert_eq!(rewritten, r#"{"Item":{"a":{"S":"x"}},"New":1}"#);
    assert_eq!(given, headers([("content-length", "32"), ("x-amz-crc32", "2885377628")]));
}

#[test]
fn a_rewrite_that_cannot_be_made_is_an_error() {
    for changed in [json!({"Item": {"renamed": {"S": "secret"}}}), json!({"Item": {"a": {"S": 1}}})] {
        let body = br#"{"Item": {"a": {"S": "secret"}}}"#;
        assert!(
            amend_answer(op("dynamodb:GetItem"), Protocol::Json, &mut HeaderMap::new(), body, &params(changed))
                .is_err()
        );
    }
}

#[test]
fn errors_have_each_protocols_shape() {
    let rendered = |sent: Sent, signed: bool| {
        let dialect = Dialect::of(&sent.parts, signed.then_some(&sent.signing_name));
        let response = dialect.error(StatusCode::FORBIDDEN, "Held", "<\"\x1b>", "id");
        let read = decode_answer(
            op("s3:GetBucketAcl"),
            dialect.protocol(),
            response.status(),
            response.headers(),
            response.body(),
        );
        assert_eq!(read, Err(error(403, "Held", "<\"\u{fffd}>")));
        response
    };
    let inside = "<Code>Held</Code><Message>&lt;&quot;\u{fffd}&gt;</Message>";
    let wrapped =
        format!("<ErrorResponse><Error><Type>Sender</Type>{inside}</Error><RequestId>id</RequestId></ErrorResponse>");
    for (sent, expected) in [
        (
            ec2("Nosuch", ""),
            format!("<Response><Errors><Error>{inside}</Error></Errors><RequestID>id</RequestID></Response>"),
        ),
        (request("sns", "POST /nosuch"), wrapped.clone()),
        (request("sqs", "POST /"), wrapped.clone()),
        (request("route53", "GET /nosuch"), wrapped.clone()),
        (s3("GET /v20180820/jobs").header("x-amz-account-id", "1"), wrapped),
        (s3("GET /b/k"), format!("<Error>{inside}<RequestId>id</RequestId></Error>")),
    ] {
        assert_eq!(rendered(sent, true).body(), &expected);
    }
    let json = rendered(dynamodb("Nosuch", "").header("x-amzn-query-mode", "true"), false);
    assert_eq!(json.body(), "{\"__type\":\"Held\",\"message\":\"<\\\"\u{fffd}>\"}");
    assert_eq!(json.headers()["x-amzn-query-error"], "Held;Sender");
    assert_eq!(rendered(request("lambda", "GET /nosuch"), true).headers()["x-amzn-errortype"], "Held");
    assert_eq!(rendered(cloudwatch_cbor("Nosuch", ""), true).headers()["smithy-protocol"], "rpc-v2-cbor");
    assert!(rendered(request("nosuch", "GET /"), true).body().starts_with(b"<Error>"));
}
