use super::*;
use crate::catalog;
use crate::rules::evaluate::param_checks;
use crate::rules::evaluate::risks::MAX_OF_A_KIND;
use crate::value::{Value, json};

const OWN: &str = "arn:aws:iam::111122223333:role/app";

fn allow(mut statement: Value) -> String {
    statement["Effect"] = "Allow".into();
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

#[test]
fn every_check_names_real_operations_and_paths() {
    for check in &param_checks::CHECKS.as_ref().unwrap().all {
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
        ("lambda:AddPermission", json!({"Principal": "*", "PrincipalOrgID": "o-123"}), "external-trust"),
        ("lambda:AddPermission", json!({"Principal": "*", "SourceArn": OWN}), ""),
        ("lambda:AddPermission", json!({"Principal": "*", "SourceArn": "arn:aws:s3:::*"}), "public-access"),
        ("lambda:AddPermission", json!({"Principal": "*", "PrincipalOrgID": ""}), "public-access"),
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
