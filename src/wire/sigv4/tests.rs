use std::fs;
use std::path::PathBuf;

use aws_sigv4::http_request::{
    self, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use http::{HeaderName, HeaderValue};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::wire::syntax::form;

/// AWS's signing test suite, which the aws-sigv4 crate ships.
fn suite() -> PathBuf {
    let home = std::env::var_os("CARGO_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let registries = fs::read_dir(home.join("registry/src")).unwrap();
    let crates = registries.flat_map(|registry| fs::read_dir(registry.unwrap().path()).unwrap());
    let suites = crates.map(|entry| entry.unwrap().path().join("aws-signing-test-suite/v4"));
    suites.filter(|suite| suite.is_dir()).max().expect("the aws-sigv4 crate's sources")
}

fn parse_headers<'a>(lines: impl Iterator<Item = &'a str>) -> HeaderMap {
    let pairs = lines.map(|line| line.split_once(':').unwrap());
    pairs.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), HeaderValue::from_str(value).unwrap())).collect()
}

#[test]
fn aws_test_suite_passes_in_header_and_query_form() {
    let mut checked = 0;
    for case in fs::read_dir(suite()).unwrap().map(|entry| entry.unwrap().path()) {
        for form in ["header", "query"] {
            let read = |name: &str| fs::read_to_string(case.join(format!("{form}-{name}.txt")));
            let (Ok(request), Ok(expected)) = (read("signed-request"), read("canonical-request")) else { continue };
            let context = fs::read_to_string(case.join("context.json")).unwrap_or("{}".into());
            let context: serde_json::Value = serde_json::from_str(&context).unwrap();

            let mut request = request.replace("\n ", " ");
            if case.ends_with("double-encode-path") {
                // This case's two files disagree about the date.
                request = request.replace("20150830T123600Z", "20210511T154045Z");
            }
            let mut lines = request.lines().take_while(|line| !line.is_empty());
            let (method, target) = lines.next().unwrap().trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
            let (path, query) = target.split_once('?').unwrap_or((target, ""));
            // The suite writes S3-style paths before their one encoding, and one token that was added after signing.
            let path = match context["normalize"].as_bool() {
                Some(false) => canonical_path(&percent_encode(path.as_bytes(), PATH).to_string(), "s3").into_owned(),
                _ => canonical_path(path, "service").into_owned(),
            };
            let late_token = (context["omit_session_token"] == true).then_some("X-Amz-Security-Token");
            let query = canonical_query(&canonical_query(query, late_token), Some("X-Amz-Signature"));
            let mut tail = expected.lines().rev();
            let (payload, signed_headers) = (tail.next().unwrap(), tail.next().unwrap());
            let headers = &parse_headers(lines);
            let canonical = Canonical { method, path: &path, query: &query, headers, signed_headers, payload };
            assert_eq!(String::from_utf8(canonical.to_bytes()).unwrap(), expected, "{case:?} {form}");

            if let Ok(signature) = read("signature") {
                let text = |pointer| context.pointer(pointer).unwrap().as_str().unwrap();
                let secret = Secret::new(text("/credentials/secret_access_key"));
                let signer = secret.signer(text("/timestamp").parse().unwrap(), text("/region"), text("/service"));
                assert_eq!(signer.request(&canonical).as_str(), signature.trim(), "{case:?} {form}");
            }
            checked += 1;
        }
    }
    assert!(checked >= 78, "only {checked} cases were found");
}

#[test]
fn cached_keys_are_bounded_and_never_cross_scopes() {
    let secret = Secret::new("secret");
    let sign = |secret: &Secret, day: i64, region: &str| {
        let signer = secret.signer(Timestamp::from_second(day * 86_400).unwrap(), region, "s3");
        signer.sign(ALGORITHM, &[]).as_str().to_owned()
    };
    for index in 0..600 {
        let (day, region) = (index % 2, format!("region-{}", index / 4 * 2 + index % 3));
        assert_eq!(sign(&secret, day, &region), sign(&Secret::new("secret"), day, &region));
        assert!(secret.keys.read().len() <= MAX_CACHED_KEYS);
    }
}

#[test]
fn a_signature_matches_only_in_full() {
    let hash = Hex::sha256(b"");
    assert!(hash.is(EMPTY_SHA256));
    for wrong in ["", EMPTY_SHA256.get(..56).unwrap(), &format!("{EMPTY_SHA256}0"), &EMPTY_SHA256.replace("55", "56")] {
        assert!(!hash.is(wrong), "{wrong}");
    }
}

/// What the aws-sigv4 crate makes of a request, with the settings that the SDKs use for the service.
fn crates_authorization(request: &Outgoing, signing_name: &str, time: Timestamp) -> String {
    let mut settings = SigningSettings::default();
    if signing_name.starts_with("s3") {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let identity = aws_credential_types::Credentials::new("KEY", "secret", None, None, "test").into();
    let params = SigningParams::builder().identity(&identity).region("eu-west-1").name(signing_name);
    let params = params.time(time.try_into().unwrap()).settings(settings).build().unwrap().into();
    let uri = request.clone().into_request("https://example.com", ()).unwrap().uri().to_string();
    let headers =
        request.headers.iter().map(|(name, value)| (name.as_str(), str::from_utf8(value.as_bytes()).unwrap()));
    let body = SignableBody::Precomputed(request.headers[CONTENT_SHA256].to_str().unwrap().to_owned());
    let signable = SignableRequest::new(request.method.as_str(), uri, headers, body).unwrap();
    let (instructions, _) = http_request::sign(signable, &params).unwrap().into_parts();
    instructions.headers().find(|(name, _)| *name == "authorization").unwrap().1.to_owned()
}

/// Text with what encoders and normalizers trip on.
fn odd_text() -> impl Strategy<Value = String> {
    prop_oneof![r"\.{0,3}", "[a-cA-C]{1,2}", "(%2[EeF5]|%|[ -~]|é|日|😀){0,6}"]
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(4), ..Config::default() })]

    #[test]
    fn outgoing_requests_are_signed_as_the_aws_sigv4_crate_signs_them(
        signing_name in select(&["s3", "s3express", "lambda", "execute-api"][..]),
        method in select(&["GET", "PUT", "POST", "DELETE"][..]),
        segments in vec((odd_text(), any::<bool>()), 1..6),
        pairs in vec((odd_text(), odd_text()), 0..5),
        headers in vec(
            (
                select(&["x-amz-meta-a", "x-amz-meta-a-b", "x-amz-meta-a_", "range", "user-agent", "x-amzn-trace-id"][..]),
                "([ \t]|[!-~]|[ \t,\"]|é|\u{a0}){0,10}",
            ),
            0..6,
        ),
        payload in select(&[EMPTY_SHA256, UNSIGNED_PAYLOAD, SIGNED_CHUNKS][..]),
        second in 1_500_000_000..2_500_000_000_i64,
    ) {
        // A greedy label keeps its slashes, and any other encodes them.
        let segments = segments.iter().map(|(text, is_greedy)| {
            format!("/{}", percent_encode(text.as_bytes(), if *is_greedy { PATH } else { UNRESERVED }))
        });
        let mut path: String = segments.collect();
        // The SDKs differ on whether `/a/.` is `/a/` or, as here and in botocore, `/a`. Only S3 is sent such a path.
        if !is_s3(signing_name) && (path.ends_with("/.") || path.ends_with("/..")) {
            path.push('/');
        }
        let pairs = Vec::from_iter(pairs.iter().map(|(key, value)| (key.into(), value.into())));
        let fixed = [("host", "example.com".to_owned()), ("x-amz-content-sha256", payload.to_owned())];
        let headers = headers.into_iter().chain(fixed).map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value.as_bytes()).unwrap()));
        let mut request = Outgoing {
            method: method.parse().unwrap(),
            path,
            query: form::write(&pairs),
            headers: headers.collect::<Vec<(HeaderName, HeaderValue)>>().into_iter().collect(),
            ..Outgoing::default()
        };
        let time = Timestamp::from_second(second).unwrap();
        let expected = crates_authorization(&request, signing_name, time);
        Secret::new("secret").signer(time, "eu-west-1", signing_name).authorize("KEY", &mut request).unwrap();
        prop_assert_eq!(request.headers[AUTHORIZATION].to_str().unwrap(), expected, "{:?}", request);
    }
}
