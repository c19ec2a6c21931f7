use serde_json::{Value, json};

use super::*;
use crate::catalog;
use crate::rules::tests::{ACCOUNT, ALL, ask, rules};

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
fn every_check_names_real_operations_and_paths() {
    for check in &checks::CHECKS.as_ref().unwrap().all {
        let ops = Vec::from_iter(check.operations.iter().map(|id| catalog::operation(id).expect(id)));
        let has = |op: &catalog::Op, path: &catalog::Path| path.member(op.service, op.input()).is_some();
        for op in &ops {
            assert!(check.paths.iter().any(|path| has(op, path)), "{op:?} has none of the paths");
        }
        for path in &check.paths {
            assert!(ops.iter().any(|op| has(op, path)), "no operation has {path}");
        }
    }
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

#[test]
fn risks_in_parameters() {
    let public = allow(json!({"Principal": "*"}));
    let ingress = |range: &str| json!({"IpPermissions": [{"IpRanges": [{"CidrIp": "10.0.0.0/8"}, {"CidrIp": range}]}]});
    let ipv6 = json!({"IpPermissions": [{"Ipv6Ranges": [{"CidrIpv6": "0::0/0"}]}]});
    let everyone = "http://acs.amazonaws.com/groups/global/AllUsers";
    let rules = rules(&[ALL]);
    for (operation, params, expected) in [
        ("ec2:AuthorizeSecurityGroupIngress", ingress("203.0.113.0/24"), ""),
        ("ec2:AuthorizeSecurityGroupIngress", ingress("0.0.0.0/0"), "open-to-world"),
        ("ec2:AuthorizeSecurityGroupIngress", ingress("128.0.0.0/1"), "open-to-world"),
        ("ec2:AuthorizeSecurityGroupIngress", ingress("10.0.0.0/0"), "open-to-world"),
        ("ec2:AuthorizeSecurityGroupIngress", ingress("0/0"), "open-to-world"),
        ("ec2:AuthorizeSecurityGroupIngress", ipv6, "open-to-world"),
        ("ec2:AuthorizeSecurityGroupEgress", ingress("0.0.0.0/0"), ""),
        ("rds:ModifyDBInstance", json!({"PubliclyAccessible": true}), "open-to-world"),
        ("rds:ModifyDBInstance", json!({"PubliclyAccessible": false}), ""),
        ("ec2:ModifySnapshotAttribute", json!({"OperationType": "add", "GroupNames": ["all"]}), "public-access"),
        ("ec2:ModifySnapshotAttribute", json!({"OperationType": "remove", "GroupNames": ["all"]}), ""),
        ("ec2:ModifyImageAttribute", json!({"LaunchPermission": {"Add": [{"UserId": "9"}]}}), "external-trust"),
        ("rds:ModifyDBSnapshotAttribute", json!({"ValuesToAdd": [ACCOUNT, "all"]}), "public-access"),
        ("s3:PutObject", json!({"ACL": "authenticated-read"}), "public-access"),
        ("s3:PutObject", json!({"ACL": "bucket-owner-full-control"}), ""),
        ("s3:CreateBucket", json!({"GrantRead": format!("uri=\"{everyone}\"")}), "public-access"),
        (
            "s3:PutBucketAcl",
            json!({"AccessControlPolicy": {"Grants": [{"Grantee": {"URI": everyone}}]}}),
            "public-access",
        ),
        ("s3:DeletePublicAccessBlock", json!({"Bucket": "b"}), "public-access"),
        (
            "s3:PutPublicAccessBlock",
            json!({"PublicAccessBlockConfiguration": {"BlockPublicAcls": true}}),
            "public-access",
        ),
        ("s3:PutBucketPolicy", json!({"Policy": public}), "public-access"),
        ("s3:PutBucketPolicy", json!({"Policy": "?"}), "unreadable-policy"),
        ("sqs:SetQueueAttributes", json!({"Attributes": {"Policy": public}}), "public-access"),
        ("sqs:SetQueueAttributes", json!({"Attributes": {"Policy": "", "RedrivePolicy": "{}"}}), ""),
        ("sns:SetTopicAttributes", json!({"AttributeName": "Policy", "AttributeValue": public}), "public-access"),
        ("sns:SetTopicAttributes", json!({"AttributeName": "DisplayName", "AttributeValue": "x"}), ""),
        ("glacier:SetVaultAccessPolicy", json!({"policy": {"Policy": public}}), "public-access"),
        ("ecr:PutLifecyclePolicy", json!({"lifecyclePolicyText": "{\"rules\": []}"}), ""),
        ("sts:AssumeRole", json!({"RoleArn": OWN, "Policy": allow(json!({"Action": "*"}))}), ""),
        ("iam:AttachRolePolicy", json!({"PolicyArn": "arn:aws:iam::aws:policy/AdministratorAccess"}), "admin-access"),
        ("iam:AttachRolePolicy", json!({"PolicyArn": "arn:aws:iam::aws:policy/ReadOnlyAccess"}), ""),
        ("lambda:AddPermission", json!({"Principal": "s3.amazonaws.com"}), ""),
        ("lambda:AddPermission", json!({"Principal": "*"}), "public-access"),
        ("lambda:CreateFunction", json!({"Role": OWN}), "passes-role"),
        ("lambda:UpdateFunctionConfiguration", json!({"Environment": {"Variables": {"ROLE": OWN}}}), ""),
        ("events:PutTargets", json!({"Targets": [{"RoleArn": OWN}]}), "passes-role"),
        ("ec2:RunInstances", json!({"IamInstanceProfile": {"Name": "admin"}}), "passes-role"),
    ] {
        assert_eq!(ask(operation, &[Class::Write], params.clone()).findings(&rules).join(" "), expected, "{params}");
    }
}

#[test]
fn a_card_gets_a_bounded_number_of_findings() {
    let ranges = Vec::from_iter((0..200).map(|n| json!({"CidrIp": format!("{n}.0.0.0/4")})));
    let asked =
        ask("ec2:AuthorizeSecurityGroupIngress", &[Class::Write], json!({"IpPermissions": [{"IpRanges": ranges}]}));
    let decision = asked.decide(&rules(&[ALL]));
    assert_eq!(decision.findings.len(), MAX_OF_A_KIND + 1);
    assert_eq!(decision.findings[MAX_OF_A_KIND].detail, "and 190 more");
}
