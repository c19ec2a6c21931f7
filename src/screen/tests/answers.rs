use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, StatusCode};
use md5::{Digest, Md5};

use super::*;

fn decoded(value: &Value) -> String {
    String::from_utf8(STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn an_answer_without_secrets_keeps_its_very_bytes() {
    let body = Bytes::from(r#"{ "SecretList": [{"Name": "db/password", "Description": "a secret"}] }"#);
    let response = screened(&call("secretsmanager:ListSecrets", json!({})), Protocol::Json, body.clone());
    assert_eq!(response.body().as_ptr(), body.as_ptr());
}

#[test]
fn variables_are_screened_unless_their_names_are_ordinary() {
    let variables = json!({"DB_PASSWORD": "hunter2", "API_KEY_STAGE": "k", "DSN": "x", "LOG_LEVEL": "debug", "DB_HOST": "mysql://a:b@c"});
    for id in ["lambda:GetFunctionConfiguration", "lambda:CreateFunction"] {
        let seen = seen_json(id, json!({"FunctionName": "f", "Environment": {"Variables": variables}}));
        let variables = &seen["Environment"]["Variables"];
        assert!(
            ["DB_PASSWORD", "API_KEY_STAGE", "DSN", "DB_HOST"].iter().all(|name| is_marker(&variables[*name])),
            "{seen}"
        );
        assert_eq!((&variables["LOG_LEVEL"], &seen["FunctionName"]), (&json!("debug"), &json!("f")));
    }
}

#[test]
fn stack_outputs_are_shown_unless_their_names_are_secret() {
    let outputs = [("DbPassword", "hunter2"), ("VpcId", "vpc-1"), ("SecretName", "db"), ("ApiKey", "****")]
        .map(|(key, value)| format!("<member><OutputKey>{key}</OutputKey><OutputValue>{value}</OutputValue></member>"));
    let body = format!(
        "<Response><DescribeStacksResult><Stacks><member><Outputs>{}</Outputs></member></Stacks></DescribeStacksResult></Response>",
        outputs.concat()
    );
    let seen = seen(&call("cloudformation:DescribeStacks", json!({})), Protocol::Query, body);
    let value = |at: usize| &seen["Stacks"][0]["Outputs"][at]["OutputValue"];
    assert!(is_marker(value(0)));
    assert_eq!([value(1), value(2), value(3)], ["vpc-1", "db", "****"]);
}

#[test]
fn base64_members_stay_base64() {
    let script = STANDARD.encode(format!("boot\ntoken {}\ndone", github_token()));
    let body = format!("<Response><instanceId>i-1</instanceId><userData><value>{script}</value></userData></Response>");
    let attribute = seen(&call("ec2:DescribeInstanceAttribute", json!({})), Protocol::Ec2, body);
    assert!(is_marker(&decoded(&attribute["UserData"]["Value"]).into()));

    let console = seen(
        &call("ec2:GetConsoleOutput", json!({})),
        Protocol::Ec2,
        format!("<Response><output>{script}</output></Response>"),
    );
    let output = decoded(&console["Output"]);
    assert!(is_marker(&output.strip_prefix("boot\ntoken ").unwrap().strip_suffix("\ndone").unwrap().into()));
}

#[test]
fn a_functions_result_and_log_are_screened() {
    let mut response = Response::new(Bytes::from(json!({"ok": true, "t": github_token()}).to_string()));
    response.headers_mut().insert("x-amz-log-result", STANDARD.encode(github_token()).parse().unwrap());
    SCREEN.answer(AGENT, &call("lambda:Invoke", json!({})), Protocol::RestJson, &mut response).unwrap();
    let result: Value = serde_json::from_slice(response.body()).unwrap();
    assert!(is_marker(&result["t"]) && result["ok"] == json!(true));
    assert!(is_marker(&decoded(&response.headers()["x-amz-log-result"].to_str().unwrap().into()).into()));
}

#[test]
fn pagination_tokens_and_object_keys_survive() {
    let token = github_token();
    let logs = seen_json("logs:FilterLogEvents", json!({"events": [{"message": token}], "nextToken": token}));
    assert!(is_marker(&logs["events"][0]["message"]));
    assert_eq!(logs["nextToken"], token);

    let body = format!(
        "<Response><Contents><Key>{token}</Key></Contents><NextContinuationToken>{token}</NextContinuationToken></Response>"
    );
    assert_eq!(screened(&call("s3:ListObjectsV2", json!({})), Protocol::RestXml, body.clone()).body(), &body);
}

#[test]
fn a_secret_cannot_pose_as_a_pagination_token() {
    let message = format!(r#"","nextToken":"{}"#, github_token());
    assert!(!seen_json("logs:FilterLogEvents", json!({"events": [{"message": message}]})).to_string().contains("ghp_"));
}

#[test]
fn in_cbor_only_a_key_names_a_value() -> Result<(), Box<dyn std::error::Error>> {
    let token = github_token();
    let mut cbor = minicbor::Encoder::new(Vec::new());
    cbor.map(2)?.str("MetricAlarms")?.array(1)?.map(1)?.str("OKActions")?.array(2)?.str("NextToken")?.str(&token)?;
    cbor.str("NextToken")?.str(&token)?;
    let seen = seen(&call("cloudwatch:DescribeAlarms", json!({})), Protocol::Cbor, cbor.into_writer());
    assert!(is_marker(&seen["MetricAlarms"][0]["OKActions"][1]));
    assert_eq!(seen["NextToken"], token);
    Ok(())
}

#[test]
fn lengths_and_checksums_match_the_new_body() {
    let mut response = Response::new(Bytes::from(json!({"Item": {"t": {"S": github_token()}}}).to_string()));
    response.headers_mut().extend(
        ["content-length", "x-amz-crc32"].map(|name| (http::HeaderName::from_static(name), HeaderValue::from(1))),
    );
    SCREEN.answer(AGENT, &call("dynamodb:GetItem", json!({})), Protocol::Json, &mut response).unwrap();
    let mut crc = flate2::Crc::new();
    crc.update(response.body());
    assert_eq!(response.headers()["x-amz-crc32"], crc.sum().to_string());
    assert_eq!(response.headers()["content-length"], response.body().len().to_string());

    for text in [format!("password={}", github_token()), "hello".to_owned()] {
        let message = json!({"Body": text, "MD5OfBody": hex::encode(Md5::digest(&text))});
        let seen = seen_json("sqs:ReceiveMessage", json!({"Messages": [message]}));
        let body = seen["Messages"][0]["Body"].as_str().unwrap();
        assert!(!body.contains("ghp_"));
        assert_eq!(seen["Messages"][0]["MD5OfBody"], hex::encode(Md5::digest(body)));
    }
}

#[test]
fn errors_and_members_newer_than_the_catalog_are_screened() {
    for status in [StatusCode::OK, StatusCode::BAD_REQUEST] {
        let mut response = Response::new(Bytes::from(json!({"Novel": github_token(), "Kept": 1}).to_string()));
        *response.status_mut() = status;
        SCREEN.answer(AGENT, &call("lambda:GetFunction", json!({})), Protocol::RestJson, &mut response).unwrap();
        let body: Value = serde_json::from_slice(response.body()).unwrap();
        assert!(is_marker(&body["Novel"]) && body["Kept"] == 1);
    }
}

#[test]
fn an_answer_that_cannot_be_screened_is_an_error() {
    let fails = |body: String, coding: &'static str| {
        let mut response = Response::new(Bytes::from(body));
        response.headers_mut().insert(http::header::CONTENT_ENCODING, HeaderValue::from_static(coding));
        let call = call("lambda:GetFunctionConfiguration", json!({}));
        SCREEN.answer(AGENT, &call, Protocol::RestJson, &mut response).is_err()
    };
    assert!(fails(r#"{"Environment": {"Variables": {"A": "hunter2""#.to_owned(), "identity"));
    assert!(fails(format!(r#"{{"Description": "{}"#, github_token()), "identity"));
    assert!(fails("{}".to_owned(), "gzip"));
    assert!(!fails("{}".to_owned(), "identity"));
}

#[test]
fn only_secret_reads_and_minting_deliver_secrets() {
    let delivers = |id| delivers_secrets(catalog::operation(id).unwrap().model.classes);
    assert!(["secretsmanager:GetSecretValue", "ecr:GetAuthorizationToken"].into_iter().all(delivers));
    assert!(!["lambda:GetFunction", "lambda:CreateFunction", "logs:GetLogEvents"].into_iter().any(delivers));
}

/// The attributes and their digest are an example of the npm package `aws-md5-of-message-attributes`.
#[test]
fn the_digest_of_a_messages_attributes_is_that_of_sqs() {
    let attributes = json!({
        "customNumberTypeAttrib": {"DataType": "Number.float", "StringValue": "4563442423554324324264524243.32543234"},
        "attribName1": {"DataType": "String", "StringValue": "attribValue 1"},
        "binaryAttribute": {"DataType": "Binary", "BinaryValue": STANDARD.encode("Hello binary world!")},
    });
    let message = json!({"Body": github_token(), "MessageAttributes": attributes, "MD5OfMessageAttributes": ""});
    let seen = seen_json("sqs:ReceiveMessage", json!({"Messages": [message]}));
    assert_eq!(seen["Messages"][0]["MD5OfMessageAttributes"], "c932db14a896c663f83c260297d594ff");
}
