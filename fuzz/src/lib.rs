//! What each fuzz target checks. A function returns `None` where its input was refused, which is always allowed.
//!
//! An input is a line of words, lines of headers, a blank line and a body, as in `seeds/`.
//!
//! `cargo test --test fuzz_seeds` runs these checks without a fuzzer. To run a target with cargo-fuzz:
//!
//! ```text
//! mkdir -p fuzz/corpus/request
//! cargo +nightly fuzz run request fuzz/corpus/request fuzz/seeds/request -- -max_total_time=600
//! ```

use std::convert::Infallible;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use countersign::catalog;
use countersign::identity::{AuthError, Claim, Posted, Reading, RequestBody, Secret};
use countersign::wire::sigv4::{Hex, UNSIGNED_CHUNKS};
use countersign::wire::{self, Decoded, Dialect, FilePart, Outgoing, SignedParams};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use http_body::Frame;
use http_body_util::{Full, StreamBody};
use jiff::Timestamp;

const SECRET: &str = "a secret that no seed is signed with";
/// 20260101T000000Z, as in the seeds.
const NOW: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// `SIGNING-NAME METHOD URI`. What goes upstream must be the call that was read.
pub fn request(data: &[u8]) -> Option<()> {
    let ([signing_name, method, uri], headers, body) = split(data)?;
    let sent = parts(method, uri, headers)?;
    Dialect::of(&sent, Some(signing_name)).error(StatusCode::FORBIDDEN, "Refused", uri, "id");
    let Decoded { call, outgoing, .. } = decode(signing_name, &sent, body)?;
    call.masked(|_| Some(String::new()), |text| text.into()).params.parse().expect("the record does not read back");

    let upstream = parts(outgoing.method.as_str(), &format!("{}?{}", outgoing.path, outgoing.query), outgoing.headers)?;
    let again = decode(signing_name, &upstream, outgoing.body).expect("the upstream's request is refused");
    assert_eq!((again.call.op, again.outgoing.path), (call.op, outgoing.path));
    assert_eq!(again.outgoing.query, outgoing.query);
    // Sorting a query may reorder a list in it.
    if sent.uri.query().is_none_or(|query| query == outgoing.query) {
        assert_eq!(again.call.canonical_bytes(), call.canonical_bytes());
    }
    Some(())
}

/// `OPERATION STATUS`, in each of its protocols. A rewrite that changes nothing must read the same.
pub fn answer(data: &[u8]) -> Option<()> {
    let ([id, status], headers, body) = split(data)?;
    let (op, status) = (catalog::operation(id)?, status.parse().ok()?);
    let read = op.protocols().iter().filter_map(|&protocol| {
        wire::outcome(op, protocol, status, &headers, &body);
        let results = wire::decode_answer(op, protocol, status, &headers, &body).ok()?;
        let rewritten = wire::amend_answer(op, protocol, &mut headers.clone(), &body, &results).ok()?;
        assert_eq!(wire::decode_answer(op, protocol, status, &headers, &rewritten), Ok(results));
        Some(())
    });
    (read.count() > 0).then_some(())
}

/// `METHOD URI`. The fuzzer does not have the secret, so nothing may verify.
pub fn signature(data: &[u8]) -> Option<()> {
    let ([method, uri], headers, body) = split(data)?;
    let parts = parts(method, uri, headers)?;
    assert!(verify(&Claim::parse(&parts, &own_hosts()).ok()?, body).is_err());
    Some(())
}

/// `METHOD URI`, with a signature among its parameters. That does not verify, and the gateway's own is of the same call.
pub fn params(data: &[u8]) -> Option<()> {
    let ([method, uri], headers, body) = split(data)?;
    let signed = SignedParams::read(&parts(method, uri, headers)?, &body).ok()?;
    assert!(verify(&Claim::of_params(&signed).ok()?, Bytes::new()).is_err());

    let mut sent = decode(signed.signing_name?, &signed.parts, signed.body.clone())?.outgoing;
    wire::sign_params(&mut sent, ("KEY", &Secret::new(SECRET), Some("a+token")), NOW).ok()?;
    let again = SignedParams::read(&parts("POST", &sent.path, sent.headers)?, &sent.body).expect("it is refused");
    let verified = verify(&Claim::of_params(&again).expect("it is malformed"), Bytes::new());
    assert!(matches!(verified, Ok(RequestBody::Buffered(call)) if call == signed.body));
    Some(())
}

/// `LENGTH`, and an aws-chunked body, under a good signature. What comes out must have the declared length.
pub fn chunks(data: &[u8]) -> Option<()> {
    let ([length], _, body) = split(data)?;
    let signer = Secret::new(SECRET).signer(NOW, "us-east-1", "s3");
    let signed = [
        ("host", "localhost"),
        ("x-amz-content-sha256", UNSIGNED_CHUNKS),
        ("x-amz-decoded-content-length", length),
        ("x-amz-trailer", "x-amz-checksum-crc32"),
    ];
    let mut request = Outgoing { method: http::Method::PUT, path: "/b/k".into(), ..Outgoing::default() };
    for (name, value) in signed {
        request.headers.insert(name, value.parse().ok()?);
    }
    signer.authorize("KEY", &mut request).ok()?;

    let parts = parts("PUT", &request.path, request.headers)?;
    let RequestBody::Buffered(content) = verify(&Claim::parse(&parts, &[]).ok()?, body).ok()? else { return None };
    assert_eq!(Ok(content.len()), length.trim().parse());
    Some(())
}

/// `URI`, and a form. It is a PutObject or nothing, does not verify, and has the same file however it is cut up.
pub fn form(data: &[u8]) -> Option<()> {
    let ([uri], headers, body) = split(data)?;
    let posted = parts("POST", uri, headers)?;
    let boundary = wire::form_boundary(&posted)?;
    let file = |size: usize| {
        let (mut part, mut file) = (FilePart::new(boundary, b""), Vec::new());
        for piece in body.chunks(size) {
            part.feed(piece);
            file.extend(part.next_block().ok()?.unwrap_or_default());
        }
        Some((file, part.has_ended()))
    };
    assert_eq!(file(1), file(usize::MAX));

    let read = block_on(Posted::read(&posted, &mut Full::new(body.clone()), &own_hosts())).ok()?;
    assert!(verify(&Claim::of_form(&posted, &read).ok()?, Bytes::new()).is_err());
    read.form.answer(&posted, false).write(&mut HeaderMap::new());
    let call = decode("s3", &read.form.as_put(&posted).ok()?, Bytes::new())?.call;
    let named = ["Bucket", "Key"].map(|member| call.params.get(member)?.as_str());
    assert_eq!((call.op.id(), named), ("s3:PutObject", ["bucket", "key"].map(|name| read.form.field(name))));
    Some(())
}

/// `FILE`, and a policy, which is signed and posted with that file. What comes out must be the file.
pub fn policy(data: &[u8]) -> Option<()> {
    let ([file], _, policy) = split(data)?;
    let policy = BASE64_STANDARD.encode(policy);
    let signature = Secret::new(SECRET).signer(NOW, "us-east-1", "s3").policy(&policy);
    let fields = [
        ("key", "uploads/k"),
        ("x-amz-algorithm", "AWS4-HMAC-SHA256"),
        ("x-amz-credential", "KEY/20260101/us-east-1/s3/aws4_request"),
        ("x-amz-date", "20260101T000000Z"),
        ("x-amz-signature", signature.as_str()),
        ("policy", &policy),
        ("file", file),
    ];
    let body =
        fields.map(|(name, value)| format!("--B\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n"));
    let frames =
        body.into_iter().chain(["--B--".to_owned()]).map(|it| Ok::<_, Infallible>(Frame::data(Bytes::from(it))));
    let kind = HeaderValue::from_static("multipart/form-data; boundary=B");
    let posted = parts("POST", "/b", HeaderMap::from_iter([(http::header::CONTENT_TYPE, kind)]))?;
    let mut body = StreamBody::new(futures_util::stream::iter(frames));
    let read = block_on(Posted::read(&posted, &mut body, &[])).ok()?;
    let (claim, secret) = (Claim::of_form(&posted, &read).ok()?, Secret::new(SECRET));
    let verified = block_on(claim.verify(body, &secret, Reading::stream(), NOW)).ok()?;
    let (_, RequestBody::Streamed(upload)) = verified else { return None };
    assert_eq!(upload.sha256(), Some(Hex::sha256(file.as_bytes()).as_str()));
    Some(())
}

fn split<const WORDS: usize>(data: &[u8]) -> Option<([&str; WORDS], HeaderMap, Bytes)> {
    let end = data.windows(2).position(|pair| pair == b"\n\n")?;
    let mut lines = data[..end].split(|byte| *byte == b'\n');
    let words = str::from_utf8(lines.next()?).ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let mut headers = HeaderMap::new();
    for line in lines.take(100) {
        let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
        headers.append(HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?);
    }
    Some((words, headers, Bytes::copy_from_slice(&data[end + 2..])))
}

fn parts(method: &str, uri: &str, headers: HeaderMap) -> Option<Parts> {
    let (mut parts, ()) = Request::builder().method(method).uri(uri).body(()).ok()?.into_parts();
    parts.headers = headers;
    Some(parts)
}

fn decode(signing_name: &str, parts: &Parts, body: Bytes) -> Option<Decoded> {
    let route = wire::route(parts, signing_name, &own_hosts()).ok()?;
    let body = if route.streams_body() { Bytes::new() } else { body };
    wire::decode(route, parts, "us-east-1", body).ok()
}

fn verify(claim: &Claim, body: Bytes) -> Result<RequestBody, AuthError> {
    let verified = block_on(claim.verify(Full::new(body), &Secret::new(SECRET), Reading::buffer(1 << 20), NOW));
    verified.map(|(_, content)| content)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime").block_on(work)
}

fn own_hosts() -> [String; 1] {
    ["localhost".to_owned()]
}

/// A plan's file, of either kind. What is kept of it reads back the same, and a call with no open value fits itself.
pub fn plan(data: &[u8]) -> Option<()> {
    use countersign::plans::{self, Matcher, Plan, Surroundings};
    const ACCOUNT: &str = "111122223333";
    let read = |text: &str| plans::read(text, &Surroundings::default(), ACCOUNT, "us-east-1");
    let text = str::from_utf8(data).ok()?;
    let plan = read(text).ok()?;
    let kept = serde_json::to_string(&plan).unwrap();
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Plan>(&kept).unwrap()).unwrap(), kept);
    let slim = read(&plans::slim(text).unwrap()).unwrap();
    assert_eq!(serde_json::to_string(&slim.calls).unwrap(), serde_json::to_string(&plan.calls).unwrap());
    let matcher = Matcher::new(&plan, ACCOUNT, std::iter::empty());
    for planned in &plan.calls {
        let sample = planned.sample(ACCOUNT).unwrap();
        plan.show(planned, &sample.params, &str::to_owned);
        let fits = matcher.check(planned, &sample);
        assert!(plan.is_of_terraform || fits.is_ok(), "{fits:?}");
    }
    Some(())
}
