//! What decoding takes at its peak, against the estimate that an agent is charged. `--nocapture` prints the table.
#![cfg(test)]

use std::io::Write;

use bytes::Bytes;
use countersign::catalog::{self, Protocol};
use countersign::wire;
use http::{HeaderMap, Request, StatusCode};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Just past a power of two, where a growing vector has the most room to spare.
const N: usize = (1 << 14) + 1;

type Head = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const DYNAMODB: Head = (
    "dynamodb",
    "/",
    &[("content-type", "application/x-amz-json-1.0"), ("x-amz-target", "DynamoDB_20120810.BatchWriteItem")],
);
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const EC2: Head = ("ec2", "/", &[FORM]);
const GZIPPED: Head = ("monitoring", "/", &[FORM, ("content-encoding", "gzip")]);
const S3: Head = ("s3", "/b?delete", &[]);
const CBOR: Head = (
    "monitoring",
    "/service/GraniteServiceVersion20100801/operation/PutMetricData",
    &[("content-type", "application/cbor"), ("smithy-protocol", "rpc-v2-cbor")],
);

/// One test, since threads would share the count.
#[test]
fn decoding_takes_a_small_multiple_of_the_text_and_no_more_than_the_estimate() {
    let item = |item: &str| format!(r#"{{"RequestItems":{{"t":[{{"PutRequest":{{"Item":{{{item}}}}}}}]}}}}"#);
    let numbers = |n| format!(r#"{{"L":[{}]}}"#, joined(n, ",", |_| r#"{"N":"1"}"#.into()));
    request("JSON, a list of numbers", DYNAMODB, 18, item(&format!(r#""a":{}"#, numbers(N))));
    request("JSON, lists of numbers", DYNAMODB, 12, item(&joined(50, ",", |n| format!(r#""{n}":{}"#, numbers(330)))));
    request("JSON, one string", DYNAMODB, 3, item(&format!(r#""a":{{"S":"{}"}}"#, "x".repeat(9 * N))));
    request("JSON, an escaped string", DYNAMODB, 4, item(&format!(r#""a":{{"S":"{}"}}"#, r"abcdefg\n".repeat(N))));
    request("JSON, short keys", DYNAMODB, 16, item(&joined(N, ",", |n| format!(r#""{n}":{{"N":"1"}}"#))));
    request("JSON, bare digits", DYNAMODB, 50, format!(r#"{{"New":[{}]}}"#, joined(N, ",", |_| "1".into())));

    let ids = joined(N, "&", |n| format!("InstanceId.{n}=i-1"));
    request("form, a list", EC2, 16, format!("Action=StopInstances&Version=2016-11-15&{ids}"));
    let tags = joined(N, "&", |n| format!("Tag.{n}.Key=k"));
    request("form, structures", EC2, 21, format!("Action=CreateTags&Version=2016-11-15&{tags}"));
    let values = joined(N, "&", |n| format!("MetricData.member.1.Values.member.{n}=1"));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(gzip, "Action=PutMetricData&Version=2010-08-01&{values}").unwrap();
    request("form, gzipped", GZIPPED, 200, gzip.finish().unwrap());

    let objects = joined(N, "", |n| format!("<Object><Key>{n}</Key></Object>"));
    request("XML, structures", S3, 10, format!("<Delete>{objects}</Delete>"));
    request("XML, empty elements", S3, 45, format!("<Delete>{}</Delete>", "<a/>".repeat(N)));

    let metrics = |each: &[u8]| [b"\xa1\x6aMetricData\x9f", &each.repeat(N)[..], b"\xff"].concat();
    request("CBOR, structures", CBOR, 12, metrics(b"\xa2\x6aMetricName\x61m\x65Value\x01"));
    request("CBOR, one byte a value", CBOR, 100, metrics(b"\xa0"));

    let items = joined(N, ",", |_| r#"{"a":{"N":"1"}}"#.into());
    answer("JSON answer", "dynamodb:Scan", Protocol::Json, &format!(r#"{{"Items":[{items}]}}"#));
    let keys = joined(N, "", |n| format!("<Contents><Key>{n}</Key><Size>1</Size></Contents>"));
    answer(
        "XML answer",
        "s3:ListObjectsV2",
        Protocol::RestXml,
        &format!("<ListBucketResult>{keys}</ListBucketResult>"),
    );
}

fn joined(count: usize, by: &str, each: impl Fn(usize) -> String) -> String {
    Vec::from_iter((1..=count).map(each)).join(by)
}

/// Decodes it, and makes its fingerprint's bytes and its record's text.
fn request(name: &str, (signing_name, uri, headers): Head, times: usize, body: impl Into<Bytes>) {
    let head = headers.iter().fold(Request::post(uri).header("host", "localhost"), |head, (k, v)| head.header(*k, *v));
    let (parts, body) = (head.body(()).unwrap().into_parts().0, body.into());
    let route = || wire::route(&parts, signing_name, &["localhost".to_owned()]).unwrap();
    let decode = || wire::decode(route(), &parts, "us-east-1", body.clone()).unwrap().call;
    let estimate = wire::memory_to_decode_request(&route(), &body);
    check(name, body.len(), times, estimate, || drop(decode()));
    let recorded = peak(|| {
        let call = decode();
        drop((call.masked(|_| Some(String::new()), |text| text.into()), call.canonical_bytes()));
    });
    println!("{:>62.1} with the record", recorded as f64 / body.len() as f64);
    assert!(recorded <= (times + 4) * body.len(), "{name}");
}

fn answer(name: &str, operation: &str, protocol: Protocol, body: &str) {
    let (op, body) = (catalog::operation(operation).unwrap(), body.as_bytes());
    let decode = || drop(wire::decode_answer(op, protocol, StatusCode::OK, &HeaderMap::new(), body).unwrap());
    check(name, body.len(), 16, wire::memory_to_decode(body), decode);
}

fn check(name: &str, length: usize, times: usize, estimate: usize, work: impl Fn()) {
    // The first use of a service loads its model.
    work();
    let took = peak(work);
    let [multiple, estimated] = [took, estimate].map(|bytes| bytes as f64 / length as f64);
    println!("{name:<25} {length:>7} bytes, estimated {estimated:>5.1} took {multiple:>5.1} times that");
    assert!(took <= estimate && took <= times * length, "{name}");
}

fn peak(work: impl Fn()) -> usize {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    work();
    HEAP.peak_usage() - before
}
