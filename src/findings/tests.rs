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
fn only_a_condition_that_really_narrows_makes_a_policy_less_than_public() {
    let paths = json!({"aws:PrincipalOrgPaths": "o-123/r-1/ou-2/*"});
    for (condition, expected) in [
        (json!({"IpAddress": {"aws:SourceIp": ["203.0.113.0/24", "2001:db8::/48"]}}), "external-trust"),
        (json!({"IpAddress": {"aws:SourceIp": ["0.0.0.0/1", "128.0.0.0/1"]}}), "public-access"),
        (json!({"NotIpAddress": {"aws:SourceIp": "203.0.113.0/24"}}), "public-access"),
        (json!({"IpAddressIfExists": {"aws:SourceIp": "203.0.113.0/24"}}), "public-access"),
        (json!({"IpAddress": {"aws:VpcSourceIp": "10.0.0.0/24"}}), "public-access"),
        (json!({"ForAnyValue:StringLike": paths}), "external-trust"),
        (json!({"ForAllValues:StringLike": paths}), "public-access"),
        (json!({"ForAllValues:StringLike": paths, "Null": {"aws:PrincipalOrgPaths": false}}), "external-trust"),
        (json!({"ForAllValues:StringLike": paths, "Null": {"aws:PrincipalOrgPaths": true}}), "public-access"),
        (json!({"StringEqualsIfExists": {"aws:SourceAccount": ACCOUNT}, "Null": {"aws:SourceAccount": "false"}}), ""),
        (json!({"Null": {"aws:PrincipalOrgID": "false"}}), "public-access"),
        (json!({"StringLike": {"aws:PrincipalOrgID": "o-*"}}), "public-access"),
        (json!({"StringEquals": {"aws:PrincipalOrgID": "${aws:ResourceOrgID}"}}), "external-trust"),
        (json!({"StringEquals": {"aws:PrincipalOrgID": "${aws:PrincipalOrgID}"}}), "public-access"),
        (json!({"StringEquals": {"aws:PrincipalAccount": "${aws:ResourceAccount}"}}), ""),
        (json!({"StringEquals": {"aws:PrincipalAccount": "anonymous"}}), "public-access"),
        (json!({"StringLike": {"aws:userid": "AROAEXAMPLE:*"}}), "external-trust"),
        (json!({"StringLike": {"aws:userid": "AROA*"}}), "public-access"),
        (json!({"StringLike": {"aws:SourceVpce": "vpce-*"}}), "public-access"),
        (json!({"ArnLike": {"aws:SourceArn": "arn:aws:sns:*:111122223333:*"}}), ""),
        (json!({"ArnLike": {"aws:SourceArn": "arn:aws:s3:*:*:bucket"}}), "external-trust"),
        (json!({"ArnLike": {"aws:SourceArn": "arn:aws:s3:::bucket-*"}}), "public-access"),
        (json!({"ArnLike": {"lambda:SourceFunctionArn": "arn:aws:lambda:*:111122223333:function:a"}}), ""),
        (json!({"ArnNotLike": {"aws:PrincipalArn": OWN}}), "public-access"),
        (json!({"Bool": {"aws:SecureTransport": true}, "StringEquals": {"sts:ExternalId": "x"}}), "public-access"),
    ] {
        assert_eq!(names(&allow(json!({"Principal": "*", "Condition": condition}))), expected, "{condition}");
    }
}

#[test]
fn a_provider_that_anybody_can_use_is_public_unless_a_tenant_is_named() {
    const GITHUB: &str = "token.actions.githubusercontent.com";
    const COGNITO: &str = "cognito-identity.amazonaws.com";
    let finding = |provider: &str, condition: Value| {
        names(&allow(json!({"Principal": {"Federated": provider}, "Condition": condition})))
    };
    for (issuer, operator, claim, values, is_public) in [
        (GITHUB, "StringEquals", "aud", "sts.amazonaws.com", true),
        (GITHUB, "StringEquals", "sub", "repo:Acme/app:ref:refs/heads/main", false),
        (GITHUB, "StringLike", "sub", "repo:acme/*", false),
        (GITHUB, "StringEquals", "repository_owner_id", "42", false),
        (GITHUB, "StringLike", "sub", "*", true),
        (GITHUB, "StringLike", "sub", "repo:acme*", true),
        (GITHUB, "StringLike", "sub", "repo:*/app:*", true),
        (GITHUB, "StringLike", "sub", "repo:acme/app:* repo:*", true),
        (GITHUB, "StringNotEquals", "sub", "repo:acme/app:pull_request", true),
        (GITHUB, "StringLikeIfExists", "sub", "repo:acme/app:*", true),
        (GITHUB, "StringEquals", "ref", "refs/heads/main", true),
        (GITHUB, "StringEquals", "enterprise_id", "42", false),
        ("vstoken.actions.githubusercontent.com", "StringEquals", "aud", "sts.amazonaws.com", true),
        ("oidc-configuration.audit-log.githubusercontent.com", "StringLike", "sub", "https://github.com/*", true),
        ("oidc-configuration.audit-log.githubusercontent.com", "StringLike", "sub", "https://github.com/acme", false),
        ("app.eu.terraform.io", "StringEquals", "aud", "aws.workload.identity", true),
        ("gitlab.com", "StringEquals", "aud", "https://gitlab.com", true),
        ("gitlab.com", "StringLike", "sub", "project_path:acme/*", false),
        ("app.terraform.io", "StringLike", "sub", "organization:*:project:p:*", true),
        (COGNITO, "ForAnyValue:StringLike", "amr", "authenticated", true),
        (COGNITO, "StringEquals", "aud", "us-east-1:1234", false),
        ("oidc.eks.us-east-1.amazonaws.com/id/1", "StringEquals", "aud", "sts.amazonaws.com", false),
    ] {
        let condition = json!({ operator: { &format!("{issuer}:{claim}"): Vec::from_iter(values.split(' ')) } });
        // The last two are how a template's own provider looks before it exists.
        let arn = |name| format!("arn:aws:iam::{ACCOUNT}:oidc-provider/{name}");
        for provider in [issuer.to_owned(), arn(issuer), arn("‹Provider›"), "*Provider»".to_owned()] {
            let expected = if is_public { "public-access" } else { "external-trust" };
            assert_eq!(finding(&provider, condition.clone()), expected, "{provider} {condition}");
        }
    }
    let guests = json!({ &format!("{COGNITO}:aud"): "us-east-1:1234", &format!("{COGNITO}:amr"): "unauthenticated" });
    assert_eq!(finding(COGNITO, json!({ "StringLike": guests })), "public-access");
    assert_eq!(finding(GITHUB, json!({"StringEquals": {"gitlab.com:sub": "project_path:a/b"}})), "public-access");
    let sentinel = "arn:aws:iam::111122223333:oidc-provider/sts.windows.net/33e01921-4d64-4f8c-a055-5bdaffd5e33d/";
    for (session, expected) in [("MicrosoftSentinel_*", "public-access"), ("MicrosoftSentinel_1", "external-trust")] {
        assert_eq!(finding(sentinel, json!({"StringLike": {"sts:RoleSessionName": session}})), expected);
    }
    assert_eq!(finding("accounts.google.com", json!({})), "public-access");
    assert_eq!(finding("arn:aws:iam::111122223333:saml-provider/okta", json!({})), "external-trust");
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
