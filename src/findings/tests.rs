use super::policy::policy_findings;
use crate::value::{Value, json};

const ACCOUNT: &str = "111122223333";
const OTHER: &str = "arn:aws:iam::999999999999:root";
const OWN: &str = "arn:aws:iam::111122223333:role/app";

fn names(text: &str) -> String {
    policy_findings(text, ACCOUNT).into_iter().map(|finding| finding.name).collect::<Vec<_>>().join(" ")
}

fn allow(mut statement: Value) -> String {
    statement["Effect"] = "Allow".into();
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

#[test]
fn who_a_policy_lets_in() {
    let anyone = |condition: Value| json!({"Principal": "*", "Condition": condition});
    for (statement, expected) in [
        (json!({"Principal": {"AWS": [OWN, ACCOUNT]}}), ""),
        (json!({"Principal": {"Service": "lambda.amazonaws.com"}}), ""),
        (json!({"Principal": {"AWS": [OWN, OTHER]}}), "external-trust"),
        (json!({"Principal": {"AWS": 999999999999_u64}}), "external-trust"),
        (json!({"Principal": {"AWS": "arn:aws:iam::999999999999:role/111122223333"}}), "external-trust"),
        (json!({"Principal": {"Federated": "arn:aws:iam::111122223333:oidc-provider/x"}}), "external-trust"),
        (json!({"Principal": {"CanonicalUser": "79a5"}}), "external-trust"),
        (json!({"Principal": "*"}), "public-access"),
        (json!({"PRINCIPAL": {"aws": [OWN, "*"]}}), "public-access"),
        (json!({"Principal": {"AWS": "arn:aws:iam::*:root"}}), "public-access"),
        (json!({"NotPrincipal": {"AWS": OWN}}), "public-access"),
        (json!({"NotPrincipal": []}), "public-access"),
        (json!({"Principal": {"AWS": []}}), "unreadable-policy"),
        (anyone(json!({"StringEquals": {"AWS:SourceOwner": ACCOUNT}})), ""),
        (anyone(json!({"ArnLike": {"aws:SourceArn": "arn:aws:sns:us-east-1:111122223333:*"}})), ""),
        (anyone(json!({"StringEquals": {"aws:PrincipalAccount": [ACCOUNT, "999999999999"]}})), "external-trust"),
        (anyone(json!({"StringEquals": {"aws:PrincipalOrgID": "o-123"}})), "external-trust"),
        (anyone(json!({"StringLike": {"aws:PrincipalAccount": [ACCOUNT, "*"]}})), "public-access"),
        (anyone(json!({"StringLike": {"aws:PrincipalArn": "arn:*:*:*:111122223333:*"}})), "public-access"),
        (anyone(json!({"StringEquals": {"aws:PrincipalAccount": []}})), "public-access"),
        (anyone(json!({"StringEqualsIfExists": {"aws:SourceAccount": ACCOUNT}})), "public-access"),
        (anyone(json!({"ForAllValues:StringEquals": {"aws:SourceAccount": ACCOUNT}})), "public-access"),
        (anyone(json!({"StringNotEquals": {"aws:PrincipalAccount": ACCOUNT}})), "public-access"),
        (anyone(json!({"StringEquals": {"aws:Referer": ACCOUNT}})), "public-access"),
        (
            json!({"Principal": {"Service": "s3.amazonaws.com"},
                   "Condition": {"StringEquals": {"aws:SourceAccount": "999999999999"}}}),
            "external-trust",
        ),
    ] {
        assert_eq!(names(&allow(statement.clone())), expected, "{statement}");
    }
    assert_eq!(names(r#"{"Statement": {"Effect": "Deny", "Principal": "*"}}"#), "");
    assert_eq!(names(r#"{"\u0073tatement": {"effect": "ALLOW", "Principal": "\u002a"}}"#), "public-access");
}

#[test]
fn what_makes_an_administrator() {
    for (statement, is_admin) in [
        (json!({"Action": "*", "Resource": "*"}), true),
        (json!({"Action": ["s3:GetObject", "IAM:put*POLICY"], "Resource": OWN}), true),
        (json!({"Action": "i?m:*", "Resource": "arn:aws:*:*:*:*"}), true),
        (json!({"Action": "*:*", "NotResource": "arn:aws:s3:::b"}), true),
        (json!({"NotAction": "s3:*", "Resource": "*"}), true),
        (json!({"NotAction": [], "Resource": "*"}), true),
        (json!({"Action": "iam:PassRole", "Resource": "*"}), true),
        (json!({"Action": "iam:PassRole", "Resource": OWN}), false),
        (json!({"NotAction": ["iam:*", "sts:*"], "Resource": "*"}), false),
        (json!({"Action": "*", "Resource": "arn:aws:s3:::b/*"}), false),
        (json!({"Action": ["iam:Get*", "iam:List*", "s3:*"], "Resource": "*"}), false),
        (json!({"Action": [], "Resource": "*"}), false),
    ] {
        assert_eq!(names(&allow(statement.clone())), if is_admin { "admin-access" } else { "" }, "{statement}");
    }
}

#[test]
fn a_policy_that_cannot_be_read_one_way_is_a_finding() {
    let deep = format!("{{\"Statement\": {}", "[".repeat(100_000));
    for text in [
        "not json",
        "%7B%7D",
        "{}",
        r#"{"Statement": []} {}"#,
        r#"{"Statement": [{"Effect": "Allow", "Effect": "Deny", "Principal": "*"}]}"#,
        r#"{"Statement": [], "statement": []}"#,
        r#"{"Statement": [{"Principal": "*"}]}"#,
        r#"{"Statement": [{"Effect": "Allow", "Action": {"a": "*"}}]}"#,
        &deep,
    ] {
        assert_eq!(names(text), "unreadable-policy");
    }
}
