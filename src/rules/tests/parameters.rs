use super::Verdict::{Deny, Permit};
use super::*;
use crate::value::json;

fn text(effect: &str, operation: &str, condition: &str) -> String {
    let condition = condition.replace("P.", "context.params.").replace("P has", "context.params has");
    format!("@id(\"r\") {effect} (principal, action in Action::\"{operation}\", resource) when {{ {condition} }};")
}

/// Whether a permit with the condition permits, and whether a forbid with it lets the call by.
fn verdicts(operation: &str, condition: &str, params: Value) -> (Verdict, Verdict) {
    let asked = ask(operation, &[Class::Write], params);
    let permit = rules(&[&text("permit", operation, condition)]);
    (asked.verdict(&permit), asked.verdict(&rules(&[ALL, &text("forbid", operation, condition)])))
}

const TRUE: (Verdict, Verdict) = (Permit, Deny);
const FALSE: (Verdict, Verdict) = (Deny, Permit);
const ERROR: (Verdict, Verdict) = (Deny, Deny);

#[test]
fn a_list_of_structures_is_a_structure_of_sets_and_an_empty_set_is_absent() {
    let condition = r#"P has IpPermissions.IpRanges.CidrIp &&
        ["10.0.0.0/8", "10.1.0.0/16"].containsAll(P.IpPermissions.IpRanges.CidrIp)"#;
    let check = |ranges: &[&[&str]]| {
        let rule =
            |ranges: &&[&str]| json!({"IpRanges": Vec::from_iter(ranges.iter().map(|it| json!({"CidrIp": it})))});
        let params = json!({"IpPermissions": Vec::from_iter(ranges.iter().map(rule))});
        verdicts("ec2:AuthorizeSecurityGroupEgress", condition, params)
    };
    assert_eq!(check(&[&["10.0.0.0/8"], &["10.1.0.0/16", "10.0.0.0/8"]]), TRUE);
    assert_eq!(check(&[&["10.0.0.0/8"], &["10.1.0.0/16", "8.8.8.8/32"]]), FALSE);
    assert_eq!(check(&[&[]]), FALSE);
    assert_eq!(check(&[]), FALSE);
}

#[test]
fn one_item_of_a_list_cannot_earn_a_permit() {
    let loads = |effect: &str, test: &str| {
        RuleSet::parse("t", &text(effect, "ec2:StopInstances", &format!("P has InstanceIds && {test}")))
            .map_err(|error| assert!(error.to_string().contains("whatever else is in the list"), "{error}"))
            .is_ok()
    };
    for test in [
        r#"P.InstanceIds.contains("i-1")"#,
        r#"P.InstanceIds.containsAny(["i-1"])"#,
        r#"P.InstanceIds.containsAll(["i-1"])"#,
        r#"["i-1"].containsAny(P.InstanceIds)"#,
        r#"!(!P.InstanceIds.contains("i-1"))"#,
        r#"!(P.InstanceIds.contains("i-1") == false)"#,
        r#"(if P.InstanceIds.contains("i-1") then true else false)"#,
    ] {
        assert!(!loads("permit", test), "{test}");
        assert!(loads("forbid", test) && loads("@hold permit", test), "{test}");
    }
    assert!(loads("permit", r#"!P.InstanceIds.contains("i-1")"#));
    assert!(loads("permit", r#"["i-1"].containsAll(P.InstanceIds)"#));
}

#[test]
fn a_number_is_exact_or_an_error() {
    let threshold = r#"P has Threshold && P.Threshold.lessThanOrEqual(decimal("1.5"))"#;
    for (value, expected) in [
        (json!(1.5), TRUE),
        (json!(-3), TRUE),
        (json!(1.5001), FALSE),
        (json!(1.50001), ERROR),
        (json!(1e300), ERROR),
        (json!("NaN"), ERROR),
    ] {
        assert_eq!(verdicts("cloudwatch:PutMetricAlarm", threshold, json!({"Threshold": value})), expected, "{value}");
    }
    let count = |params| verdicts("ec2:RunInstances", "P.MaxCount < 5", params);
    assert_eq!(count(json!({"MaxCount": 4})), TRUE);
    assert_eq!(count(json!({"MaxCount": u64::MAX})), ERROR);
    assert_eq!(count(json!({})), ERROR);
}

#[test]
fn timestamps_are_datetimes() {
    let soon = r#"P has ObjectLockRetainUntilDate && P.ObjectLockRetainUntilDate < datetime("2030-01-01")"#;
    let check = |time: &str| verdicts("s3:PutObject", soon, json!({"ObjectLockRetainUntilDate": time}));
    assert_eq!(check("2029-12-31T23:59:59.5Z"), TRUE);
    assert_eq!(check("2030-01-01T00:00:00Z"), FALSE);
    assert_eq!(check("2029-12-31T23:59:59.9999Z"), ERROR);
}

#[test]
fn a_map_is_read_by_key_or_whole() {
    let item = json!({"Item": {"id": {"S": "a"}, "__entity": {"S": "b"}}});
    for (condition, expected) in [
        (r#"P has Item.id.S && P.Item.id.S == "a""#, TRUE),
        ("P has Item.other", FALSE),
        (r#"P has Item && P.Item has "*keys" && P.Item["*keys"] == ["id", "__entity"]"#, TRUE),
        (r#"P has Item && P.Item has "*values" && P.Item["*values"] has S && P.Item["*values"].S == ["a", "b"]"#, TRUE),
    ] {
        assert_eq!(verdicts("dynamodb:PutItem", condition, item.clone()), expected, "{condition}");
    }
}

#[test]
fn a_document_is_its_json_text() {
    let condition = r#"P has additionalModelRequestFields && P.additionalModelRequestFields == "{\"top_k\":0.5}""#;
    let params = json!({"additionalModelRequestFields": {"top_k": 0.5}});
    assert_eq!(verdicts("bedrock-runtime:Converse", condition, params), TRUE);
}

#[test]
fn a_rule_for_a_whole_service_reads_the_parameters_its_operations_have() {
    let rules = rules(&[ALL, &text("forbid", "s3:*", r#"P has Bucket && P.Bucket == "vault""#)]);
    let get = |bucket: &str| ask("s3:GetObject", &[Class::ReadData], json!({"Bucket": bucket})).verdict(&rules);
    assert_eq!((get("open"), get("vault"), get("open")), (Permit, Deny, Permit));
    assert_eq!(ask("s3:ListBuckets", &[Class::Read], json!({})).verdict(&rules), Permit);
    assert!(RuleSet::parse("t", &text("forbid", "s3:*", r#"P.Bucket == "vault""#)).is_err());
}

#[test]
fn a_replay_says_when_it_lacks_what_a_rule_reads() {
    let put = ask("secretsmanager:PutSecretValue", &[Class::Write], json!({"SecretId": "a", "SecretString": "masked"}));
    let replay = |asked: &Asked, condition: &str| {
        let rules = rules(&[ALL, &text("forbid", "secretsmanager:PutSecretValue", condition)]);
        rules
            .redecide(&asked.question(), Completeness::Masked)
            .map(|decision| decision.verdict)
            .map_err(|error| error.rule)
    };
    assert_eq!(replay(&put, r#"P has SecretString && P.SecretString == "x""#), Err("r".into()));
    assert_eq!(replay(&put, r#"P has SecretString && P.SecretString == "x" && P.SecretId == "b""#), Ok(Permit));
    assert_eq!(replay(&put, "P has SecretString"), Ok(Deny));
    assert_eq!(replay(&Asked { facts: None, ..put }, "false"), Err("countersign=protect".into()));
}
