use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn masked(text: &str) -> String {
    SCREEN.mask_text(text, |_| "#".to_owned()).into_owned()
}

fn secrets() -> Vec<(String, &'static str)> {
    let (id, key) = (format!("AKIA{}", "EXAMPLE7".repeat(2)), "aB3/".repeat(10));
    let pem =
        |newline| format!("-----BEGIN RSA PRIVATE KEY-----{newline}MIIE+/={newline}-----END RSA PRIVATE KEY-----");
    vec![
        (format!("using {id} and {key}."), "using # and #."),
        (format!("{id},{key}"), "#,#"),
        (format!("AWS_SECRET_ACCESS_KEY={key} next"), "AWS_SECRET_ACCESS_KEY=# next"),
        (format!("t=IQoJb3JpZ2lu{key}"), "t=#"),
        (format!("https://h/k?X-Amz-Signature={}&b=1", "0f".repeat(32)), "https://h/k?X-Amz-Signature=#&b=1"),
        (format!("https://h/k?x-amz-security-token={key}"), "https://h/k?x-amz-security-token=#"),
        (format!("accessToken={key} Api-Key: {key} ghp_ SECRET={key}"), "accessToken=# Api-Key: # ghp_ SECRET=#"),
        (pem("\n"), "-----BEGIN RSA PRIVATE KEY-----#-----END RSA PRIVATE KEY-----"),
        (pem("\\n"), "-----BEGIN RSA PRIVATE KEY-----#-----END RSA PRIVATE KEY-----"),
        ("postgres://app:hünt@er2@db:5432/x".to_owned(), "postgres://app:#@db:5432/x"),
        (format!("eyJ{0}.eyJ{0}.{0}", "abcd".repeat(5)), "#"),
        (format!("Authorization: Bearer {key}"), "Authorization: Bearer #"),
        ("authorization: Basic YTpodW50ZXIy".to_owned(), "authorization: Basic #"),
        (format!("<{}>", github_token()), "<#>"),
        (format!("GITHUB_TOKEN={}", github_token()), "GITHUB_TOKEN=#"),
        (r#"{"dbPassword": "two words", "a": 1}"#.to_owned(), r##"{"dbPassword": "#", "a": 1}"##),
        (r#""{\"password\":\"hunter2\"}""#.to_owned(), r##""{\"password\":\"#\"}""##),
        ("password: hunter2\nuser: app".to_owned(), "password: #\nuser: app"),
    ]
}

#[test]
fn well_known_secrets_are_found() {
    for (text, expected) in secrets() {
        assert_eq!(masked(&text), expected);
    }
}

#[test]
fn a_begin_line_hides_a_key_and_nothing_else() {
    let (begin, end, line) = ("-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----", "aB3/".repeat(16));
    for headers in ["", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0F0F0F0F0F0F0F0F\n\n", "Version: GnuPG v2\n\n"] {
        for newline in ["\n", "\r\n", "\\n"] {
            let key = format!("{begin}\n{headers}{line}\n{line}\naB3=\n=aB3/\n{end}").replace('\n', newline);
            assert!(!masked(&key).contains("aB3"), "{key}");
        }
    }
    assert_eq!(masked(&format!("{begin} {line} {line} aB3= {end}")), format!("{begin}#{end}"));
    assert_eq!(masked(&format!("{begin}\n{line}\nrm -rf /data\n{end}")), format!("{begin}#\nrm -rf /data\n{end}"));
    assert!(masked(&format!("{begin}\nrm -rf /data\n{end}")).contains("rm -rf /data"));
}

#[test]
fn names_and_references_are_not_secrets() {
    for text in [
        "arn:aws:secretsmanager:us-east-1:111122223333:secret:prod/db-AbCdEf",
        r#"{"secret": "arn:aws:secretsmanager:us-east-1:111122223333:secret:db"}"#,
        r#"{"Password": {"Ref": "P"}, "password.$": "$.p", "nextToken": "abcdefghijkl"}"#,
        "MasterUserPassword: !Ref Password\nPassword: '{{resolve:ssm:p}}'\npassword=${PASSWORD}",
        "Failed password for root from 192.0.2.1",
        "https://example.org:8443/a@b",
        &format!("AKIA{}", "EXAMPLE7".repeat(2)),
    ] {
        assert_eq!(masked(text), text);
    }
}

#[test]
fn parameters_are_masked_at_any_depth() {
    let call = call("ec2:CreateTags", json!({"Tags": [{"Key": "k", "Value": github_token()}], "N": 1}));
    let masked = call.masked(|_| None, |text| SCREEN.mask_text(text, |secret| secret.len().to_string()));
    assert!(masked.hides_values);
    assert_eq!(Value::from(masked.params.parse().unwrap()), json!({"Tags": [{"Key": "k", "Value": "40"}], "N": 1}));
}

#[test]
fn every_kind_is_found_in_one_answer_whatever_its_place() {
    let call = call("logs:FilterLogEvents", json!({}));
    let texts: Vec<_> = secrets().into_iter().map(|(text, _)| text).collect();
    let texts: Vec<_> = texts.iter().chain(texts.iter().rev()).collect();
    let events: Vec<_> = texts.iter().map(|text| json!({ "message": text })).collect();
    let seen = seen(&call, Protocol::Json, json!({ "events": events }).to_string().into_bytes());
    let markers = Markers::new(&SCREEN.key, AGENT, &call, None);
    for (at, text) in texts.iter().enumerate() {
        let expected = SCREEN.mask_text(text, |secret| markers.make(&[], &["message"], secret));
        assert_eq!(seen["events"][at]["message"], json!(expected));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Whatever escapes surround a secret, each protocol gives what the patterns give for the plain text.
    #[test]
    fn every_syntax_agrees_with_plain_text(
        before in r#"[a"\\<>&'é: \n]{0,8}"#,
        (secret, _) in proptest::sample::select(secrets()),
        after in r#"[a"\\<>&'é: \n]{0,8}"#,
    ) {
        let text = format!("{before} {secret} {after}.");
        let json = json!({"MetricAlarms": [{"AlarmDescription": text}]}).to_string();
        let xml = format!(
            "<Response><DescribeAlarmsResult><MetricAlarms><member><AlarmDescription>{}</AlarmDescription></member>\
             </MetricAlarms></DescribeAlarmsResult></Response>",
            quick_xml::escape::escape(&text)
        );
        let mut cbor = minicbor::Encoder::new(Vec::new());
        cbor.map(1)?.str("MetricAlarms")?.array(1)?.begin_map()?.str("AlarmDescription")?.str(&text)?.end()?;
        let bodies = [
            (Protocol::Json, json.replace('/', "\\/").replace('=', "\\u003d").into_bytes()),
            (Protocol::Json, json.into_bytes()),
            (Protocol::Query, xml.into_bytes()),
            (Protocol::Cbor, cbor.into_writer()),
        ];
        let call = call("cloudwatch:DescribeAlarms", json!({}));
        let markers = Markers::new(&SCREEN.key, AGENT, &call, None);
        let expected = SCREEN.mask_text(&text, |secret| markers.make(&[], &["AlarmDescription"], secret));
        prop_assert_ne!(&expected, &text);
        for (protocol, body) in bodies {
            prop_assert_eq!(&seen(&call, protocol, body)["MetricAlarms"][0]["AlarmDescription"], &json!(expected));
        }
    }
}
