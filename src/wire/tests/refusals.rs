//! Requests that could be read two ways, are malformed, or are over a limit.

use bytes::Bytes;

use super::{Sent, cloudwatch_cbor, dynamodb, ec2, request, s3};
use crate::wire::syntax::node::{MAX_DEPTH, MAX_VALUES};
use crate::wire::{check_no_dot_segments, decode, route};

const REPEAT: &str = "more than once";

fn delete_objects(inside: &str) -> Sent {
    s3("POST /b?delete").body(format!("<Delete>{inside}</Delete>"))
}

fn terminate(pairs: &str) -> Sent {
    ec2("TerminateInstances", pairs)
}

fn list_metrics(cbor: &'static [u8]) -> Sent {
    cloudwatch_cbor("ListMetrics", cbor)
}

#[test]
fn repeated_keys_at_any_depth() {
    for body in [
        r#"{"TableName": "a", "TableName": "b"}"#,
        r#"{"TableName": null, "Table\u004eame": "b"}"#,
        r#"{"Key": {"id": {"S": "1"}, "id": {"S": "2"}}}"#,
        r#"{"Key": {"id": {"L": [{"S": "1", "S": "2"}]}}}"#,
        r#"{"New": 1, "New": 2}"#,
        r#"{"New": [{"a": 1, "a": 2}]}"#,
    ] {
        dynamodb("GetItem", body).is_refused(REPEAT);
    }
    let document = r#"{"additionalModelRequestFields": {"a": 1, "a": 2}}"#;
    request("bedrock", "POST /model/m/converse").body(document).is_refused(REPEAT);
    terminate("DryRun=true&DryRun=false").is_refused(REPEAT);
    terminate("InstanceId=&InstanceId.1=i").is_refused(REPEAT);
    delete_objects("<Object><Key>a</Key><Key>b</Key></Object>").is_refused(REPEAT);
    list_metrics(b"\xa2\x69Namespace\x61a\x69Namespace\x61b").is_refused(REPEAT);
    let entries = "Attribute.1.Name=a&Attribute.1.Value=1&Attribute.2.Name=a&Attribute.2.Value=2";
    request("sqs", "POST /").body(format!("Action=CreateQueue&Version=2012-11-05&{entries}")).is_refused(REPEAT);
    let grantee = r#"<Grantee xsi:type="Group" xsi:type="CanonicalUser"/>"#;
    let acl = format!(
        "<AccessControlPolicy><AccessControlList><Grant>{grantee}</Grant></AccessControlList></AccessControlPolicy>"
    );
    s3("PUT /b?acl").body(acl).is_refused(REPEAT);
}

#[test]
fn repeated_headers_and_query_keys() {
    s3("GET /b/k?versionId=1&versionId=2").is_refused(REPEAT);
    s3("GET /b/k?tagging&tagging").is_refused(REPEAT);
    s3("GET /b?list-type=2&list-type=1").is_refused(REPEAT);
    s3("PUT /b/k").header("x-amz-acl", "private").header("x-amz-acl", "public-read").is_refused(REPEAT);
    s3("PUT /b/k").header("x-amz-meta-a", "1").header("x-amz-meta-A", "2").is_refused(REPEAT);
    s3("PUT /b/k?X-Amz-Acl=public-read").header("x-amz-acl", "private").is_refused(REPEAT);
    s3("PUT /b/k?X-Amz-Acl=public-read&x-amz-acl=private").is_refused(REPEAT);
    s3("PUT /k").header("host", "a.localhost").header("host", "b.localhost").is_refused(REPEAT);
}

#[test]
fn two_operation_selectors() {
    ec2("DescribeInstances", "Action=TerminateInstances").is_refused(REPEAT);
    ec2("DescribeInstances", "Version=2014-10-01").is_refused(REPEAT);
    for key in ["action", "Operation", "Action.1", "X-Amz-Target", "AWSAccessKeyId"] {
        ec2("DescribeInstances", &format!("{key}=TerminateInstances")).is_refused("could select another operation");
    }
    let body = "Action=DescribeInstances&Version=2016-11-15";
    request("ec2", "POST /?Action=TerminateInstances").body(body).is_refused("either in the query or");
    request("ec2", "GET /").body(body).is_refused("either in the query or");
    request("ec2", "POST /other").body(body).is_refused("POST or GET of `/`");
    let target = "DynamoDB_20120810.DeleteTable";
    dynamodb("ListTables", "{}").header("x-amz-target", target).is_refused(REPEAT);
    request("dynamodb", "POST /?Action=ListTables").header("x-amz-target", target).is_refused("without a query");
    request("dynamodb", "POST /x").header("x-amz-target", target).is_refused("both by X-Amz-Target");
    list_metrics(b"\xa0").header("x-amz-target", target).is_refused("both by X-Amz-Target");
    request("ses", "GET /v2/email/account?Action=DeleteIdentity").is_refused("could select another operation");
    s3("GET /b?acl&tagging").is_refused("belongs to");
    s3("GET /b/k?acl=x").is_refused("belongs to");
    s3("PUT /b/k?uploadId=u").is_refused("belongs to");
    s3("PUT /b/k?tagging").header("x-amz-copy-source", "a/k").is_refused("belongs to");
    request("apigateway", "POST /restapis?mode=other").is_refused("belongs to");
}

#[test]
fn unknown_operations() {
    for query in ["nosuch", "Tagging", "x-id=GetObject"] {
        s3(&format!("DELETE /b/k?{query}")).is_refused("does not belong to s3:DeleteObject");
    }
    s3("POST /b/k").is_refused("no operation");
    ec2("terminateInstances", "").is_refused("no operation");
    request("ec2", "POST /").body("Action=DescribeInstances&Version=2009-04-04").is_refused("no operation");
    request("ec2", "POST /").body("Action=DescribeInstances").is_refused("no Version");
    request("dynamodb", "POST /").header("x-amz-target", "Other.ListTables").is_refused("no operation");
    request("dynamodb", "POST /").is_refused("names no operation");
    request("lambda", "PATCH /2015-03-31/functions/f").is_refused("no operation");
    request("nosuch", "GET /").is_refused("no service");
}

#[test]
fn another_spelling_of_a_known_member() {
    let spelling = "could be read as the member";
    for key in ["tablename", "tableName", "Table_Name"] {
        dynamodb("GetItem", format!(r#"{{"{key}": "t"}}"#)).is_refused(spelling);
    }
    for key in ["TableName ", "\u{212a}ey", r"Key\u0000", ""] {
        dynamodb("GetItem", format!(r#"{{"{key}": "t"}}"#)).is_refused("characters that no AWS name does");
    }
    terminate("instanceId.1=i").is_refused(spelling);
    terminate("InstanceIds.1=i").is_refused(spelling);
    delete_objects("<object><Key>k</Key></object>").is_refused(spelling);
    delete_objects(r#"<s:Object xmlns:s="x"><Key>k</Key></s:Object>"#).is_refused("characters that no AWS name does");
    request("lambda", "DELETE /2015-03-31/functions/f?qualifier=1").is_refused(spelling);
    request("lambda", "PUT /2015-03-31/functions/f/code").body(r#"{"FunctionName": "g"}"#).is_refused(spelling);
    let tags = "Action=TagRole&Version=2010-05-08&Tags.Tag.1.Key=k";
    request("iam", "POST /").body(tags).is_refused("only items named member");
    s3("PUT /b?tagging").body("<Tagging><TagSet><tag/></TagSet></Tagging>").is_refused("only items named Tag");
}

#[test]
fn list_indexes_that_are_not_1_2_3() {
    for indexes in [&["2"][..], &["0"], &["1", "3"], &["1", "1"], &["01"], &["1", "%2B2"], &["1", "x"]] {
        let pairs: String = indexes.iter().map(|index| format!("InstanceId.{index}=i&")).collect();
        terminate(&pairs).is_refused("must be numbered");
    }
    terminate("InstanceId=i").is_refused("must be a list");
}

#[test]
fn values_that_need_coercing() {
    for count in ["%2B1", "01", "0x1", "1.0", "1e0", "+1", "", "99999999999999999999"] {
        ec2("RunInstances", &format!("MaxCount={count}")).is_refused("must be an integer");
    }
    for flag in ["True", "1", ""] {
        terminate(&format!("DryRun={flag}")).is_refused("`true` or `false`");
    }
    for body in
        [r#"{"Limit": "1"}"#, r#"{"Limit": 1.5}"#, r#"{"TableName": 1}"#, r#"{"TableName": ["t"]}"#, "[]", "null"]
    {
        dynamodb("Scan", body).is_refused("must be");
    }
    for blob in ["QQ", "QR==", "Q Q=="] {
        dynamodb("GetItem", format!(r#"{{"Key": {{"id": {{"B": "{blob}"}}}}}}"#)).is_refused("must be a blob");
    }
    for time in ["2020-01-01T00:00:00", "20200101"] {
        ec2("DescribeSpotPriceHistory", &format!("StartTime={time}")).is_refused("must be a timestamp");
    }
    let both = r#"{"system": [{"text": "a", "cachePoint": {}}]}"#;
    request("bedrock", "POST /model/m/converse").body(both).is_refused("is a union");
}

#[test]
fn xml_that_parsers_read_differently() {
    let key = |text: &str| delete_objects(&format!("<Object><Key>{text}</Key></Object>"));
    for text in ["a<!-- -->b", "a<![CDATA[b]]>", "a<?x?>b"] {
        key(text).is_refused("without a DOCTYPE, comment");
    }
    for prolog in [
        r#"<!DOCTYPE Delete [<!ENTITY e "k">]>"#,
        r#"<?xml version="1.0" encoding="ISO-8859-1"?>"#,
        r#"<?xml version="1.1"?>"#,
    ] {
        s3("POST /b?delete").body(format!("{prolog}<Delete/>")).is_refused("without a DOCTYPE, comment");
    }
    key("&e;").is_refused("unreadable XML");
    key("a<b/>c").is_refused("both text and elements");
    delete_objects(r#"<Object><VersionId xmlns="other">v</VersionId></Object>"#).is_refused("namespace");
    delete_objects(r#"<Object><VersionId xsi:nil="true">v</VersionId></Object>"#).is_refused("must be a string");
    s3("POST /b?delete").body("<Other/>").is_refused("root element");
    s3("DELETE /b/k").body("<Delete/>").is_refused("root element");
    let read = key("a&amp;&#13;\r\n&#x41;").decode().call.params;
    assert_eq!(read["Delete"]["Objects"][0]["Key"], "a&\r\nA");
}

#[test]
fn trailing_or_missing_data() {
    dynamodb("Scan", "{}{}").is_refused("trailing characters");
    dynamodb("Scan", "{").is_refused("unreadable JSON");
    list_metrics(b"\xa0\xa0").is_refused("data follows");
    list_metrics(b"\xbb\xff\xff\xff\xff\xff\xff\xff\xff").is_refused("unreadable CBOR");
    list_metrics(b"\xa1\x01\x01").is_refused("a key is not a string");
    for body in ["<Delete/><Delete/>", "<Delete/>x", "<Delete>", "<Delete></delete>", "<Delete/></x>"] {
        s3("POST /b?delete").body(body).is_refused("unreadable XML");
    }
}

#[test]
fn invalid_encodings() {
    for (text, reason) in [("%", "hex digits"), ("%4", "hex digits"), ("%zz", "hex digits"), ("%c0%af", "not UTF-8")] {
        s3(&format!("GET /b/{text}")).is_refused(reason);
        s3(&format!("GET /b?prefix={text}")).is_refused(reason);
        terminate(&format!("InstanceId.1={text}")).is_refused(reason);
    }
    for text in ["a;InstanceId.2=b", "a\n", "é"] {
        terminate(&format!("InstanceId.1={text}")).is_refused("must be percent-encoded");
    }
    dynamodb("Scan", &b"{\"TableName\": \"\xff\"}"[..]).is_refused("unreadable JSON");
    dynamodb("Scan", r#"{"TableName": "\ud800"}"#).is_refused("unreadable JSON");
    list_metrics(b"\xa1\x69Namespace\x61\xff").is_refused("unreadable CBOR");
    s3("POST /b?delete").body(&b"<Delete>\xff</Delete>"[..]).is_refused("not UTF-8");
    s3("PUT /b?policy").body(&b"\xff"[..]).is_refused("not UTF-8");
    s3("PUT /b/k?x-amz-meta-a=1%0D%0Ax-amz-acl:public-read").is_refused("valid header");
    let mut sent = s3("PUT /b/k");
    sent.parts.headers.insert("x-amz-meta-a", http::HeaderValue::from_bytes(b"\xff").unwrap());
    sent.is_refused("not UTF-8");
}

#[test]
fn dot_segments_stay_in_a_key_and_are_refused_for_other_servers() {
    let elsewhere = |sent: Sent| {
        let decoded = sent.decode();
        check_no_dot_segments(&decoded.call, &decoded.outgoing)
    };
    for (path, key) in [("a/../k", "a/../k"), ("./k", "./k"), ("a/%2E%2e", "a/.."), ("a%2F..%2Fk", "a/../k")] {
        let sent = s3(&format!("GET /b/{path}"));
        let decoded = sent.decode();
        assert_eq!((decoded.call.params["Key"].as_str(), decoded.outgoing.path), (Some(key), format!("/b/{key}")));
        assert!(elsewhere(sent).is_err(), "{path}");
    }
    let copy = |source| elsewhere(s3("PUT /b/..k/.a").header("x-amz-copy-source", source));
    for source in ["b/a/../k", "/b/a%2F%2e%2E%2Fk", "b/k/.?versionId=1"] {
        assert!(copy(source).is_err(), "{source}");
    }
    assert_eq!(copy("b/.../k."), Ok(()));
}

#[test]
fn paths_that_could_take_another_shape() {
    for path in ["/b/../k", "/b/%2E%2e/k", "/b/a%2F..%2F..%2Fk", "/b/./../k", "/b/a//../../k", "/b/a/../../b/k"] {
        s3(&format!("GET {path}")).is_refused("no segment left");
    }
    for path in ["/./k", "/../k", "//k"] {
        s3(&format!("GET {path}")).is_refused("`.` or `..` segment");
    }
    s3("GET /b%2Fk").is_refused("not a bucket name");
    s3("GET /evil.example%23/k").is_refused("not a bucket name");
    s3("GET /b/a+b").is_refused("as a space");
    request("lambda", "GET /2015-03-31/functions/../configuration").is_refused("`.` or `..` segment");
    request("lambda", "GET /2015-03-31/functions//configuration").is_refused("an empty");
    request("workspaces-web", "DELETE /portals/p%2FbrowserSettings").is_refused("encoded `/`");
}

#[test]
fn a_region_that_is_not_a_plain_label() {
    let sent = s3("GET /");
    for region in ["", "us-east-1.evil.example", "a/b", "US-EAST-1", "-a", "a@b", &"a".repeat(64)] {
        let refusal = decode(route(&sent.parts, "s3", &[]).unwrap(), &sent.parts, region, Bytes::new()).unwrap_err();
        assert!(refusal.to_string().contains("not a region name"), "{region}");
    }
}

#[test]
fn what_would_not_read_back_from_the_store_is_refused() {
    dynamodb("PutItem", r#"{"Item": {"$serde_json::private::RawValue": {"S": "1"}}}"#.to_owned())
        .is_refused("reserved");
    let lists = (0..70).fold(String::new(), |inner, _| format!("<a>{inner}</a><a/>"));
    delete_objects(&lists).is_refused("nests deeper");
}

#[test]
fn nesting_and_counts_have_limits() {
    let item = |levels| {
        format!(r#"{{"Item": {{"a": {}{{"S": ""}}{}}}}}"#, r#"{"M": {"a": "#.repeat(levels), "}}".repeat(levels))
    };
    dynamodb("PutItem", item(32)).decode();
    let deep = "nests deeper";
    dynamodb("PutItem", item(MAX_DEPTH / 2)).is_refused(deep);
    terminate(&"a.".repeat(MAX_DEPTH + 1)).is_refused(deep);
    delete_objects(&"<a>".repeat(MAX_DEPTH)).is_refused(deep);
    cloudwatch_cbor("ListMetrics", vec![0x81; MAX_DEPTH + 2]).is_refused(deep);
    cloudwatch_cbor("ListMetrics", vec![0xc1; MAX_DEPTH + 2]).is_refused(deep);
    dynamodb("Scan", format!(r#"{{"New": [{}0]}}"#, "0,".repeat(MAX_VALUES))).is_refused("more than the limit");
    terminate(&(0..1001).map(|n| format!("New{n}=&")).collect::<String>()).is_refused("unknown members");
}

#[test]
fn a_refusal_quotes_no_value() {
    for sent in [
        dynamodb("Scan", r#"{"Limit": "hunter2"}"#),
        dynamodb("Scan", r#"{"TableName": hunter2}"#),
        terminate("DryRun=hunter2"),
        terminate("InstanceId.1=a&hunter2!"),
        delete_objects("<Quiet>&hunter2;</Quiet>"),
        s3("GET /b/k").header("if-modified-since", "hunter2"),
    ] {
        assert!(!sent.try_decode().unwrap_err().to_string().contains("hunter2"));
    }
}
