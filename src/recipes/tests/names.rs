use super::*;
use crate::facts::{Fact, Role};
use crate::recipes::{continues, opened, opens, targets};

#[test]
fn each_way_of_writing_a_name_gives_the_same_target() {
    let arn = |rest: &str| format!("arn:aws:{}", rest.replace("HERE", "eu-west-1:111111111111"));
    for (op, member, title, spellings) in [
        (
            "lambda:DeleteFunction",
            "FunctionName",
            "lambda:function f",
            vec![
                "f".into(),
                "f:prod".into(),
                "f:$LATEST".into(),
                "111111111111:function:f".into(),
                "function:f:7".into(),
                arn("lambda:HERE:function:f"),
                arn("lambda:HERE:function:f:prod"),
            ],
        ),
        ("rds:DeleteDBInstance", "DBInstanceIdentifier", "rds:instance db", vec!["DB".into(), arn("rds:HERE:db:Db")]),
        ("rds:AddTagsToResource", "ResourceName", "rds:cluster c", vec![arn("rds:HERE:cluster:C")]),
        (
            "sqs:DeleteQueue",
            "QueueUrl",
            "sqs:queue q.fifo",
            vec![
                "https://sqs.eu-west-1.amazonaws.com/111111111111/q.fifo".into(),
                "http://x/queue/r/111111111111/q.fifo/".into(),
            ],
        ),
        ("route53:DeleteHostedZone", "Id", "route53:hosted-zone Z1", vec!["Z1".into(), "/hostedzone/Z1".into()]),
        ("logs:TagResource", "resourceArn", "logs:log-group /a/b", vec![arn("logs:HERE:log-group:/a/b:*")]),
        ("dynamodb:DeleteBackup", "BackupArn", "dynamodb:table t", vec![arn("dynamodb:HERE:table/t/backup/01")]),
        (
            "dynamodb:ExecuteStatement",
            "Statement",
            "dynamodb:table t",
            vec![
                "DELETE FROM t WHERE a = 1".into(),
                " update \"t\"\nSET a=1".into(),
                "SELECT a, b FROM \"t\".\"index\"".into(),
            ],
        ),
        ("dynamodb:ExecuteStatement", "Statement", "dynamodb:table t-1", vec!["DELETE FROM t-1 WHERE a = 1".into()]),
        (
            "stepfunctions:StartExecution",
            "stateMachineArn",
            "stepfunctions:state-machine m",
            vec![arn("states:HERE:stateMachine:m:3")],
        ),
        ("sns:Unsubscribe", "SubscriptionArn", "sns:subscription t/1", vec![arn("sns:HERE:t:1")]),
    ] {
        for spelling in spellings {
            assert_eq!(titles(&targets(&call(op, json!({member: spelling})), ACCOUNT)), [title], "{spelling}");
        }
    }
}

#[test]
fn an_id_or_an_arn_says_what_it_names() {
    let ids = json!({"Resources": ["I-0000000A", "vol-0000000b", "dopt-0000000c"]});
    let expected = ["ec2:instance i-0000000a", "ec2:volume vol-0000000b", "ec2:other dopt-0000000c"];
    assert_eq!(titles(&targets(&call("ec2:CreateTags", ids), ACCOUNT)), expected);

    let arns = json!({"ResourceARNList": [
        "arn:aws:s3:::b", "arn:aws:iam::111111111111:role/path/r", "arn:aws:sqs:eu-west-1:111111111111:q",
        "arn:aws:elasticloadbalancing:eu-west-1:111111111111:targetgroup/g/1",
        "arn:aws:s3:eu-west-1:111111111111:accesspoint/p",
    ]});
    let expected = ["s3:bucket b", "iam:role r", "sqs:queue q", "elbv2:target-group g", "s3control:access-point p"];
    assert_eq!(titles(&targets(&call("resourcegroupstaggingapi:UntagResources", arns), ACCOUNT)), expected);
}

#[test]
fn an_object_is_named_by_its_bucket_and_its_key_as_it_is() {
    let copy = json!({"Bucket": "b", "Key": "arn:aws:s3:::x/ y", "CopySource": "/from%2Fa%3Fb+c%2B?versionId=1"});
    let found = targets(&call("s3:CopyObject", copy), ACCOUNT).targets;
    assert_eq!((found[0].arn.as_str(), found[0].role), ("arn:aws:s3:::b/arn:aws:s3:::x/ y", Role::Subject));
    assert_eq!((found[1].name.as_str(), found[1].role), ("from/a?b c+", Role::Source));
}

#[test]
fn an_arn_is_built_in_the_partition_of_the_call() {
    let call = Call { region: "cn-north-1".into(), ..call("s3:DeleteBucket", json!({"Bucket": "b"})) };
    assert_eq!(targets(&call, ACCOUNT).targets[0].arn, "arn:aws-cn:s3:::b");
}

#[tokio::test]
async fn a_name_that_cannot_be_traced_is_never_absent_or_local() {
    for (op, params) in [
        ("ec2:DisassociateRouteTable", json!({"AssociationId": "rtbassoc-abcdef0"})),
        ("ssm:DeleteParameter", json!({"Name": " padded"})),
        ("iam:DeleteRole", json!({"RoleName": "padded "})),
        ("s3:DeleteObject", json!({"Bucket": "point-123-s3alias", "Key": "k"})),
        ("s3:DeleteObject", json!({"Bucket": "arn:aws:s3:eu-west-1:111111111111:accesspoint/p", "Key": "k"})),
        ("lambda:DeleteFunction", json!({"FunctionName": "eu-west-1:f"})),
        ("lambda:DeleteFunction", json!({"FunctionName": "ARN:aws:lambda:eu-west-1:111111111111:function:f"})),
        ("dynamodb:ExecuteStatement", json!({"Statement": "DELETE FROM a--b\nWHERE pin = 1234"})),
        ("dynamodb:ExecuteStatement", json!({"Statement": "DELETE /* FROM a */ FROM b WHERE pin = 1234"})),
        ("dynamodb:ExecuteStatement", json!({"Statement": "SELECT \" FROM a \" FROM b WHERE pin = 1234"})),
    ] {
        let aws = Aws::with(json!({"GetFunction": {"Configuration": {}}}));
        let facts = aws.gather(&call(op, params.clone()), Freshness::Fresh).await;
        assert!(matches!(facts.targets[..], [Target { fact: Fact::Failed(_), .. }]), "{params}: {facts:?}");
        assert!(!format!("{facts:?}").contains("1234"));
    }
}

#[tokio::test]
async fn what_cannot_be_asked_about_in_another_account_is_unchecked() {
    for (op, params) in [
        ("rds:DeleteDBInstance", json!({"DBInstanceIdentifier": "arn:aws:rds:eu-west-1:222222222222:db:d"})),
        ("dynamodb:DeleteBackup", json!({"BackupArn": "arn:aws:dynamodb:eu-west-1:222222222222:table/t/backup/1"})),
    ] {
        let facts = Aws::with(json!({})).gather(&call(op, params), Freshness::Fresh).await;
        assert!(matches!(facts.targets[0].fact, Fact::Unchecked(_)), "{facts:?}");
        assert!(facts.targets[0].why_unread().unwrap().contains("another account"));
    }
}

#[tokio::test]
async fn a_derived_type_in_another_region_is_unchecked_and_its_namesake_can_deny() {
    let delete =
        call("acm:DeleteCertificate", json!({"CertificateArn": "arn:aws:acm:us-east-2:111111111111:certificate/c"}));
    let aws =
        Aws::with(json!({"DescribeCertificate": {"Certificate": {}}, "ListTagsForCertificate": {"Tags": protect()}}));
    let facts = aws.gather(&delete, Freshness::Fresh).await;
    assert!(matches!(facts.targets[0].fact, Fact::Unchecked(_)) && is_protected(&facts.targets[0]), "{facts:?}");
}

#[tokio::test]
async fn a_subject_in_another_region_is_read_there_and_here_and_either_can_deny() {
    let delete = call("sns:DeleteTopic", json!({"TopicArn": "arn:aws:sns:us-east-2:111111111111:t"}));
    let gather = async |there: Value, here: Value| {
        let aws = Aws::new(move |op, params| match op {
            "ListTagsForResource" if params.to_string().contains("us-east-2") => there.clone(),
            "ListTagsForResource" => here.clone(),
            _ => json!({"Attributes": {}}),
        });
        let targets = aws.gather(&delete, Freshness::Fresh).await.targets;
        assert!(aws.asked.lock().iter().all(|(_, region, params)| params.to_string().contains(region)));
        assert!(targets.iter().all(|it| matches!(it.fact, Fact::Unchecked(_) | Fact::Failed(_))), "{targets:?}");
        (targets.iter().any(is_protected), targets.iter().any(|it| matches!(it.fact, Fact::Failed(_))))
    };
    let (protected, tagged) = (json!({"Tags": protect()}), json!({"Tags": [{"Key": "a", "Value": "b"}]}));
    for other in [json!({}), tagged] {
        assert_eq!(gather(other.clone(), other.clone()).await, (false, false));
        assert_eq!(gather(protected.clone(), other.clone()).await, (true, false));
        assert_eq!(gather(other.clone(), protected.clone()).await, (true, false));
        assert_eq!(gather(json!("500"), other.clone()).await, (false, true));
        assert_eq!(gather(other, json!("500")).await, (false, true));
    }
}

#[tokio::test]
async fn a_peer_in_another_region_and_a_made_up_association_are_no_failed_lookups() {
    let peering =
        json!({"TransitGatewayId": "tgw-0000000a", "PeerTransitGatewayId": "tgw-0000000b", "PeerRegion": "us-east-1"});
    for (op, params) in [
        ("ec2:CreateTransitGatewayPeeringAttachment", peering),
        ("ec2:DisassociateAddress", json!({"AssociationId": "bogus"})),
        ("ec2:DisassociateVpcCidrBlock", json!({"AssociationId": "vpc-cidr-assoc-BOGUS"})),
    ] {
        let facts = Aws::with(json!({})).gather(&call(op, params), Freshness::Fresh).await;
        assert!(!facts.targets.is_empty() && facts.targets.iter().all(|it| it.fact == Fact::Absent), "{facts:?}");
    }
}

#[tokio::test]
async fn a_name_that_another_version_of_the_api_refuses_is_absent() {
    let create = call("es:CreateElasticsearchDomain", json!({"DomainName": "no.good"}));
    let facts = Aws::with(json!({"DescribeDomain": "InvalidDomainName"})).gather(&create, Freshness::Recent).await;
    assert_eq!(facts.targets[0].fact, Fact::Absent);
}

#[tokio::test]
async fn another_account_or_region_is_asked_about_its_own_resource() {
    let aws = Aws::with(json!({}));
    let foreign = json!({"FunctionName": "222222222222:function:f"});
    aws.gather(&call("lambda:Invoke", foreign), Freshness::Recent).await;
    assert_eq!(aws.asked.lock()[0].2, json!({"FunctionName": "arn:aws:lambda:eu-west-1:222222222222:function:f"}));

    let aws = Aws::with(json!({}));
    let copy = |region| call("ec2:CopySnapshot", json!({"SourceSnapshotId": "snap-0000000a", "SourceRegion": region}));
    aws.gather(&copy("us-west-2"), Freshness::Recent).await;
    let steered = aws.gather(&copy("example.com/"), Freshness::Recent).await;
    assert_eq!(steered.targets[0].fact, Fact::Unchecked(None));
    assert_eq!(Vec::from_iter(aws.asked.lock().iter().map(|asked| asked.1.clone())), ["us-west-2"]);
}

#[tokio::test]
async fn a_role_in_another_account_is_unchecked() {
    let aws = Aws::with(json!({"GetRole": {"Role": {"RoleName": "r"}}}));
    let assume = call("sts:AssumeRole", json!({"RoleArn": "arn:aws:iam::222222222222:role/r"}));
    assert_eq!(aws.gather(&assume, Freshness::Fresh).await.targets[0].fact, Fact::Unchecked(None));
    assert_eq!(aws.count(), 0);
}

#[test]
fn a_call_that_leaves_its_subject_to_a_default_is_a_guess() {
    assert!(targets(&call("iam:CreateAccessKey", json!({})), ACCOUNT).guessed);
    assert!(!targets(&call("iam:CreateAccessKey", json!({"UserName": "u"})), ACCOUNT).guessed);
    assert_eq!(targets(&call("ec2:CreateVpc", json!({})), ACCOUNT), Facts::default());
    assert_eq!(titles(&targets(&call("ecs:RunTask", json!({})), ACCOUNT)), ["ecs:cluster default"]);
}

#[test]
fn batch_members_and_sources_are_targets() {
    let items = json!({"TransactItems": [
        {"Put": {"TableName": "a"}}, {"Put": {"TableName": "a"}}, {"Delete": {"TableName": "b"}},
        {"ConditionCheck": {"TableName": "c"}},
    ]});
    let found = targets(&call("dynamodb:TransactWriteItems", items), ACCOUNT).targets;
    let roles: Vec<_> = found.iter().map(|target| (target.name.as_str(), target.role)).collect();
    assert_eq!(roles, [("a", Role::Subject), ("b", Role::Subject), ("c", Role::Source)]);
}

#[test]
fn only_the_same_upload_is_continued() {
    let create = call("s3:CreateMultipartUpload", json!({"Bucket": "b", "Key": "k"}));
    let key = opened(&create, json!({"UploadId": "1", "Key": "other"}).as_object().unwrap());
    assert!(opens(create.op) && key.is_some());
    let claim = |op, key, id| continues(&call(op, json!({"Bucket": "b", "Key": key, "UploadId": id})));
    for op in ["s3:UploadPart", "s3:UploadPartCopy", "s3:CompleteMultipartUpload", "s3:AbortMultipartUpload"] {
        assert_eq!(claim(op, "k", "1"), key);
        assert_ne!(claim(op, "other", "1"), key);
        assert_ne!(claim(op, "k", "2"), key);
    }
    assert_eq!(claim("s3:PutObject", "k", "1"), None);
    assert_eq!(opened(&create, &Params::new()), None);
}
