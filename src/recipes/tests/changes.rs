use super::*;
use crate::facts::{Comparison, TagChange};
use crate::recipes::Freshness::{Fresh, Recent};
use crate::recipes::{conditions, differences, lag, targets};

fn keys(keys: &[&str]) -> TagChange {
    TagChange::Keys(keys.iter().map(|key| key.to_string()).collect())
}

fn function(status: &str) -> Aws {
    Aws::with(json!({"GetFunction": {"Configuration": {
        "FunctionName": "f", "RevisionId": "7", "LastUpdateStatus": status, "MemorySize": 128, "Timeout": 3,
        "Environment": {"Variables": {"PASSWORD": "hunter2", "MODE": "a"}},
    }}}))
}

async fn compare(call: &Call, approved: Value, now: Value) -> Comparison {
    Aws::with(now).gather(call, Fresh).await.compare(&Aws::with(approved).gather(call, Fresh).await)
}

#[tokio::test]
async fn a_recheck_sees_tags_attachments_and_replacement_but_not_noise() {
    let stop = call("ec2:StopInstances", json!({"InstanceIds": ["i-0000000a"]}));
    let with = |groups: &[&str], usage: u8| {
        let groups = Vec::from_iter(groups.iter().map(|id| json!({"GroupId": id})));
        instance(json!({"SecurityGroups": groups, "UsageOperationUpdateTime": usage}))
    };
    assert_eq!(compare(&stop, with(&["a", "b"], 1), with(&["b", "a"], 2)).await, Comparison::Same);
    let changed = |what: &str| Comparison::Changed(format!("ec2:instance i-0000000a {what}"));
    assert_eq!(
        compare(&stop, with(&[], 1), with(&["a"], 1)).await,
        changed(r#"has changed: SecurityGroups from nothing to ["a"]"#)
    );
    let tagged = instance(json!({"Tags": protect()}));
    assert_eq!(
        compare(&stop, instance(json!({})), tagged.clone()).await,
        changed("has changed: tag countersign from nothing to protect")
    );
    assert_eq!(compare(&stop, tagged.clone(), json!({})).await, changed("no longer exists"));
    assert_eq!(compare(&stop, json!({}), tagged.clone()).await, changed("now exists"));
    assert!(matches!(compare(&stop, tagged, json!({"DescribeInstances": "Throttled"})).await, Comparison::Unread(_)));

    let delete = call("dynamodb:DeleteTable", json!({"TableName": "t"}));
    assert!(matches!(compare(&delete, table("1", "ACTIVE"), table("2", "ACTIVE")).await, Comparison::Replaced(_)));
}

#[tokio::test]
async fn a_new_victim_or_an_unread_attachment_stops_a_release() {
    let terminate = call("ec2:TerminateInstances", json!({"InstanceIds": ["i-0000000a"]}));
    let with = |doomed| {
        instance(json!({"BlockDeviceMappings": [{"Ebs": {"VolumeId": "vol-0000000a", "DeleteOnTermination": doomed}}]}))
    };
    let expected = Comparison::Changed("the call now reaches ec2:volume vol-0000000a".into());
    assert_eq!(compare(&terminate, with(false), with(true)).await, expected);

    let delete = call("iam:DeleteRole", json!({"RoleName": "r"}));
    let with = |policies| json!({"GetRole": {"Role": {"RoleName": "r"}}, "ListRolePolicies": policies});
    assert!(matches!(compare(&delete, with(json!({})), with(json!("Throttling"))).await, Comparison::Unread(_)));
    assert_eq!(compare(&delete, with(json!("AccessDenied")), with(json!("AccessDenied"))).await, Comparison::Same);
}

#[tokio::test]
async fn work_on_one_part_does_not_void_the_approval_of_another() {
    let open = call("ec2:AuthorizeSecurityGroupIngress", json!({"GroupId": "sg-0000000a"}));
    let with = |rules| json!({"DescribeSecurityGroups": {"SecurityGroups": [{"GroupId": "sg-0000000a", "IpPermissions": rules}]}});
    assert_eq!(compare(&open, with(json!([])), with(json!([{"FromPort": 22}]))).await, Comparison::Same);
}

#[tokio::test]
async fn tag_changes_name_the_keys_that_would_differ() {
    let tags = json!([{"Key": "env", "Value": "prod"}, {"Key": "team", "Value": "a"}]);
    let mut answers = instance(json!({"Tags": tags}));
    answers["DescribeSnapshots"] = json!({"Snapshots": [{"SnapshotId": "snap-0000000a", "Tags": tags}]});
    let aws = Aws::new(move |op, params| match params["Bucket"].as_str() {
        Some("b") => json!({"TagSet": tags}),
        _ => answers[op].clone(),
    });
    let some = json!([{"Key": "env", "Value": "prod"}, {"Key": "new", "Value": "1"}]);
    for (op, params, expected) in [
        ("ec2:CreateTags", json!({"Resources": ["i-0000000a"], "Tags": some}), keys(&["env", "new"])),
        ("ec2:DeleteTags", json!({"Resources": ["i-0000000a"], "Tags": [{"Key": "env"}]}), keys(&["env"])),
        ("ec2:DeleteTags", json!({"Resources": ["i-0000000a"]}), keys(&["env", "team"])),
        ("s3:PutBucketTagging", json!({"Bucket": "b", "Tagging": {"TagSet": some}}), keys(&["new", "team"])),
        ("s3:PutBucketTagging", json!({"Bucket": "b", "Tagging": {}}), keys(&["env", "team"])),
        ("s3:DeleteBucketTagging", json!({"Bucket": "b"}), keys(&["env", "team"])),
        ("s3:CopyObject", json!({"Bucket": "b", "Key": "k", "CopySource": "b/j"}), TagChange::None),
        ("s3:CopyObject", json!({"Bucket": "other", "Key": "k", "CopySource": "b/j"}), keys(&["env", "team"])),
        (
            "ec2:CopySnapshot",
            json!({"SourceSnapshotId": "snap-0000000a", "TagSpecifications": [{"Tags": some}]}),
            keys(&["new", "team"]),
        ),
        ("route53:ChangeTagsForResource", json!({"AddTags": some, "RemoveTagKeys": ["x"]}), keys(&["env", "new", "x"])),
        ("kms:TagResource", json!({"KeyId": "k", "Tags": [{"TagKey": "x", "TagValue": ""}]}), keys(&["x"])),
        ("cloudformation:UpdateStack", json!({"StackName": "s"}), TagChange::None),
        ("cloudcontrol:UpdateResource", json!({"TypeName": "AWS::S3::Bucket", "Identifier": "b"}), TagChange::All),
    ] {
        assert_eq!(aws.gather(&call(op, params.clone()), Recent).await.tag_change, expected, "{op} {params}");
    }
    assert_eq!(targets(&call("s3:DeleteBucketTagging", json!({"Bucket": "b"})), ACCOUNT).tag_change, TagChange::All);
}

#[tokio::test]
async fn conditions_come_only_from_fresh_facts_and_yield_to_the_agents_own() {
    let added = async |aws: &Aws, call: Call, freshness| {
        Value::from(conditions(&call, &aws.gather(&call, freshness).await, ACCOUNT))
    };
    let own = Aws::with(
        json!({"ListBuckets": {"Buckets": [{"Name": "b", "CreationDate": "1"}]}, "HeadObject": {"ETag": "e"}}),
    );
    let put = || call("s3:PutObject", json!({"Bucket": "b", "Key": "k"}));
    assert_eq!(added(&own, put(), Fresh).await, json!({"ExpectedBucketOwner": ACCOUNT, "IfMatch": "e"}));
    assert_eq!(added(&own, put(), Recent).await, json!({}));
    let careful =
        call("s3:PutObject", json!({"Bucket": "b", "Key": "k", "IfNoneMatch": "*", "ExpectedBucketOwner": "2"}));
    assert_eq!(added(&own, careful, Fresh).await, json!({}));

    let foreign =
        Aws::with(json!({"ListBuckets": {"Buckets": [{"Name": "b2", "CreationDate": "1"}]}, "HeadObject": "404"}));
    assert_eq!(added(&foreign, put(), Fresh).await, json!({"IfNoneMatch": "*"}));
    assert_eq!(added(&Aws::with(json!({"HeadObject": "403"})), put(), Fresh).await, json!({}));

    let update = || call("lambda:UpdateFunctionCode", json!({"FunctionName": "f"}));
    assert_eq!(added(&function("Successful"), update(), Recent).await, json!({"RevisionId": "7"}));
    assert_eq!(added(&function("InProgress"), update(), Recent).await, json!({}));
}

#[tokio::test]
async fn differences_put_removals_first_and_hold_no_secret() {
    let listed = async |aws: Aws, call: Call| {
        let facts = aws.gather(&call, Fresh).await;
        assert!(!format!("{facts:?}").contains("hunter2"));
        Value::from_iter(
            differences(Some(&call), &facts)
                .listed
                .into_iter()
                .map(|one| json!([one.field, one.current, one.requested])),
        )
    };
    let update = |environment| {
        call(
            "lambda:UpdateFunctionConfiguration",
            json!({"FunctionName": "f", "MemorySize": 256, "Timeout": 3, "Environment": environment}),
        )
    };
    assert_eq!(
        listed(function("Successful"), update(json!({"Variables": {"MODE": "b", "NEW": "c"}}))).await,
        json!([["Variables", "PASSWORD", null], ["MemorySize", 128, 256], ["Variables", null, "NEW"]]),
    );
    assert_eq!(
        listed(function("Successful"), update(json!({}))).await,
        json!([["Variables", "MODE", null], ["Variables", "PASSWORD", null], ["MemorySize", 128, 256]]),
    );
    let bucket =
        Aws::with(json!({"GetBucketTagging": {"TagSet": [{"Key": "a", "Value": "1"}, {"Key": "z", "Value": "1"}]}}));
    let retag =
        call("s3:PutBucketTagging", json!({"Bucket": "b", "Tagging": {"TagSet": [{"Key": "a", "Value": "2"}]}}));
    assert_eq!(listed(bucket, retag).await, json!([["tag z", "1", null], ["tag a", "1", "2"]]));
}

#[tokio::test]
async fn a_stack_is_waited_for_unless_its_change_set_is_to_make_it() {
    let aws = Aws::with(json!({"DescribeStacks": {"Stacks": []}}));
    for (kind, is_awaited) in [("CREATE", false), ("UPDATE", true), ("IMPORT", true)] {
        let call = call("cloudformation:CreateChangeSet", json!({"StackName": "s", "ChangeSetType": kind}));
        assert_eq!(lag(&call, &aws.gather(&call, Recent).await, ACCOUNT).is_some(), is_awaited, "{kind}");
    }
}
