use std::time::Duration;

use futures_util::future::join_all;
use jiff::SignedDuration;

use super::*;
use crate::facts::{Fact, Role};
use crate::recipes::Freshness::{Fresh, Recent};

fn put(key: usize) -> Call {
    call("s3:PutObject", json!({"Bucket": "b", "Key": key.to_string()}))
}

#[tokio::test]
async fn a_thousand_ids_take_five_lookups_and_a_missing_one_hides_no_other() {
    let aws = Aws::new(|_, params| {
        let ids = params["Filters"][0]["Values"].as_array().unwrap().iter().filter(|id| *id != "i-00000000");
        json!({"Reservations": [{"Instances": Vec::from_iter(ids.map(|id| json!({"InstanceId": id, "Tags": protect()})))}]})
    });
    let ids: Vec<_> = (0..1000).map(|n| format!("i-{n:08x}")).collect();
    let facts = aws.gather(&call("ec2:StopInstances", json!({"InstanceIds": ids})), Fresh).await;
    assert_eq!(aws.count(), 5);
    assert_eq!(facts.targets[0].fact, Fact::Absent);
    assert_eq!(facts.targets.iter().filter(|target| is_protected(target)).count(), 999);
    assert_eq!(facts.targets[999].arn, "arn:aws:ec2:eu-west-1:111111111111:instance/i-000003e7");
}

#[tokio::test]
async fn a_name_that_aws_refuses_does_not_make_the_rest_of_its_batch_absent() {
    let aws = Aws::new(|op, params| match (op, params["AlarmNames"].as_array()) {
        ("DescribeAlarms", Some(names)) if names.iter().any(|name| name == "bad") => json!("InvalidName"),
        ("DescribeAlarms", _) => json!({"MetricAlarms": [{"AlarmName": "kept"}]}),
        _ => json!({"Tags": protect()}),
    });
    let facts = aws.gather(&call("cloudwatch:DeleteAlarms", json!({"AlarmNames": ["bad", "kept"]})), Recent).await;
    assert_eq!(facts.targets[0].fact, Fact::Absent);
    assert!(is_protected(&facts.targets[1]), "{facts:?}");
}

#[tokio::test]
async fn a_thousand_objects_take_one_look_at_their_bucket() {
    let aws = Aws::with(json!({"GetBucketTagging": {"TagSet": protect()}}));
    let gatherer = Gatherer::new(Clock::default());
    let puts: Vec<_> = (0..1000).map(put).collect();
    let facts = join_all(puts.iter().map(|put| gatherer.gather(&aws, SCOPE, put, Recent))).await;
    assert!(facts.iter().all(|facts| is_protected(&facts.targets[0])));
    assert_eq!(aws.count(), 1);

    let keys: Vec<_> = (0..1000).map(|key| json!({"Key": key.to_string()})).collect();
    let delete = call("s3:DeleteObjects", json!({"Bucket": "b", "Delete": {"Objects": keys}}));
    let facts = gatherer.gather(&aws, SCOPE, &delete, Fresh).await;
    assert_eq!(facts.targets.iter().filter(|target| is_protected(target)).count(), 1000);
    assert_eq!(aws.count(), 3, "the bucket's tags and its date");
}

#[tokio::test]
async fn remembered_tags_last_five_seconds_for_one_identity_until_the_whole_changes() {
    let (aws, clock) = (Aws::with(json!({})), Clock::default());
    let gatherer = Gatherer::new(clock.clone());
    let looks = async |scope, call: &Call| {
        let before = aws.count_of("GetBucketTagging");
        gatherer.gather(&aws, scope, call, Recent).await;
        aws.count_of("GetBucketTagging") - before
    };
    assert_eq!([looks(SCOPE, &put(1)).await, looks(SCOPE, &put(2)).await], [1, 0]);
    assert_eq!(looks(Scope { principal: "other", ..SCOPE }, &put(1)).await, 1);

    let retag = call("s3:DeleteBucketTagging", json!({"Bucket": "b"}));
    assert_eq!([looks(SCOPE, &retag).await, looks(SCOPE, &retag).await], [1, 1]);

    gatherer.forget(&put(1));
    assert_eq!(looks(SCOPE, &put(1)).await, 0);
    for change in [retag, call("cloudcontrol:CreateResource", json!({})), call("s3control:TagResource", json!({}))] {
        gatherer.forget(&change);
        assert_eq!(looks(SCOPE, &put(1)).await, 1, "{:?}", change.op);
    }
    clock.advance(SignedDuration::from_secs(5));
    assert_eq!(looks(SCOPE, &put(1)).await, 1);
}

#[tokio::test]
async fn absence_and_failure_are_told_apart_and_neither_is_remembered() {
    for (code, is_absent) in [("NoSuchBucket", true), ("InternalError", false), ("SlowDown", false)] {
        let (aws, gatherer) = (Aws::with(json!({"GetBucketTagging": code})), Gatherer::new(Clock::default()));
        for _ in 0..2 {
            match &gatherer.gather(&aws, SCOPE, &put(1), Recent).await.targets[0].fact {
                Fact::Failed(reason) => assert!(!is_absent && reason.contains(code)),
                fact => assert!(is_absent && *fact == Fact::Absent),
            }
        }
        assert_eq!(aws.count(), 2);
    }
}

#[tokio::test]
async fn tags_are_read_to_the_last_page_or_not_at_all() {
    let delete = call("dynamodb:DeleteTable", json!({"TableName": "t"}));
    let with_last_page = |last: Value| {
        Aws::new(move |op, params| match (op, params["NextToken"].as_str()) {
            ("DescribeTable", _) => table("1", "ACTIVE")[op].clone(),
            (_, None) => json!({"Tags": [], "NextToken": "2"}),
            _ => last.clone(),
        })
    };
    assert!(is_protected(&with_last_page(json!({"Tags": protect()})).gather(&delete, Recent).await.targets[0]));
    for last in [json!("ThrottlingException"), json!("ResourceNotFoundException")] {
        let facts = with_last_page(last).gather(&delete, Recent).await;
        assert!(matches!(facts.targets[0].fact, Fact::Failed(_)), "{facts:?}");
    }
    let endless = with_last_page(json!({"NextToken": "again"})).gather(&delete, Recent).await;
    assert!(matches!(endless.targets[0].fact, Fact::Unchecked(_)), "{endless:?}");
}

#[tokio::test]
async fn a_search_by_prefix_takes_only_the_exact_name_and_stops_there() {
    let aws = Aws::new(|op, params| match (op, params["nextToken"].as_str()) {
        ("DescribeLogGroups", None) => {
            json!({"logGroups": [{"logGroupName": "g2", "creationTime": 2}], "nextToken": "1"})
        }
        ("DescribeLogGroups", _) => json!({"logGroups": [{"logGroupName": "g", "creationTime": 1}], "nextToken": "2"}),
        _ => Value::Null,
    });
    let facts = aws.gather(&call("logs:DeleteLogGroup", json!({"logGroupName": "g"})), Recent).await;
    assert_eq!(facts.targets[0].fact.resource().unwrap().identity["creationTime"], 1);
    assert_eq!(aws.count(), 3);
}

#[tokio::test]
async fn the_answer_gives_the_name_and_the_arn() {
    let arn = "arn:aws:iam::111111111111:role/team/Admin";
    let aws = Aws::with(json!({"GetRole": {"Role": {"RoleName": "Admin", "Arn": arn, "Tags": protect()}}}));
    let facts = aws.gather(&call("iam:PutRolePolicy", json!({"RoleName": "aDMIN"})), Recent).await;
    let role = &facts.targets[0];
    assert_eq!((role.name.as_str(), role.arn.as_str(), is_protected(role)), ("Admin", arn, true));
}

#[tokio::test]
async fn a_stack_takes_down_its_instance_and_the_volumes_that_end_with_it() {
    let mut answers = instance(json!({"BlockDeviceMappings": [
        {"Ebs": {"VolumeId": "vol-0000000a", "DeleteOnTermination": true}},
        {"Ebs": {"VolumeId": "vol-0000000b", "DeleteOnTermination": false}},
    ]}));
    answers["DescribeVolumes"] = json!({"Volumes": [{"VolumeId": "vol-0000000a", "Tags": protect()}]});
    answers["DescribeStacks"] = json!({"Stacks": [{"StackName": "s", "StackId": "arn:s"}]});
    answers["ListStackResources"] = json!({"StackResourceSummaries": [
        {"ResourceType": "AWS::EC2::Instance", "PhysicalResourceId": "i-0000000a"},
        {"ResourceType": "Custom::Thing", "PhysicalResourceId": "k"},
    ]});
    let aws = Aws::with(answers.clone());
    let delete = call("cloudformation:DeleteStack", json!({"StackName": "s"}));
    let facts = aws.gather(&delete, Recent).await;
    let expected = ["cloudformation:stack s", "ec2:instance i-0000000a", "ec2:volume vol-0000000a", "unknown k"];
    assert_eq!(titles(&facts), expected);
    assert!(is_protected(&facts.targets[2]) && facts.targets[2].role == Role::Subject);
    assert_eq!(facts.targets[3].fact, Fact::Unchecked(None));

    let stop = call("ec2:StopInstances", json!({"InstanceIds": ["i-0000000a"]}));
    assert_eq!(titles(&aws.gather(&stop, Recent).await), ["ec2:instance i-0000000a"]);

    answers["ListStackResources"] = json!("500");
    assert!(matches!(Aws::with(answers.clone()).gather(&delete, Recent).await.targets[0].fact, Fact::Failed(_)));
    answers["ListStackResources"] = json!("AccessDenied");
    assert!(matches!(Aws::with(answers).gather(&delete, Recent).await.targets[0].fact, Fact::Unchecked(_)));
}

#[tokio::test]
async fn a_stack_that_lists_itself_does_not_loop() {
    let aws = Aws::with(json!({
        "DescribeStacks": {"Stacks": [{"StackName": "s", "StackId": "arn:s"}]},
        "ListStackResources": {"StackResourceSummaries": [{"ResourceType": "AWS::CloudFormation::Stack", "PhysicalResourceId": "s"}]},
    }));
    let facts = aws.gather(&call("cloudformation:DeleteStack", json!({"StackName": "s"})), Recent).await;
    assert!(facts.targets.iter().any(|target| matches!(target.fact, Fact::Failed(_))));
}

#[tokio::test]
async fn a_read_that_was_begun_early_and_is_not_used_does_not_keep_its_turn() {
    struct OneAtATime(Aws, tokio::sync::Mutex<()>);
    impl Reader for OneAtATime {
        async fn read(&self, op: Op, region: &str, params: Params) -> Result<Params, ReadError> {
            let _turn = self.1.lock().await;
            self.0.read(op, region, params).await
        }
    }
    // The further reads are begun for WEB, and are needed for web.
    let aws = OneAtATime(Aws::with(json!({"GetRole": {"Role": {"RoleName": "web"}}})), tokio::sync::Mutex::new(()));
    let (gatherer, call) = (Gatherer::new(Clock::default()), call("iam:DeleteRole", json!({"RoleName": "WEB"})));
    let facts = tokio::time::timeout(Duration::from_secs(30), gatherer.gather(&aws, SCOPE, &call, Fresh)).await;
    assert_eq!(titles(&facts.unwrap()), ["iam:role web"]);
    assert_eq!(aws.0.count_of("ListRolePolicies"), 2);
}

#[tokio::test]
async fn a_part_with_tags_of_its_own_is_judged_beside_its_whole() {
    let aws = Aws::with(json!({
        "DescribeServices": {"services": [{"serviceName": "web", "clusterArn": "arn:aws:ecs:eu-west-1:111111111111:cluster/c"}]},
        "DescribeClusters": {"clusters": [{"clusterName": "c", "tags": [{"key": "countersign", "value": "protect"}]}]},
    }));
    let facts = aws.gather(&call("ecs:DeleteService", json!({"service": "web"})), Recent).await;
    assert_eq!(titles(&facts), ["ecs:service web", "ecs:cluster c"]);
    assert_eq!(Vec::from_iter(facts.targets.iter().map(is_protected)), [false, true]);
}

#[tokio::test]
async fn what_a_guess_finds_is_unchecked() {
    let aws = Aws::with(json!({
        "DescribeStackSet": {"StackSet": {"Tags": protect()}},
    }));
    let facts = aws.gather(&call("cloudformation:UpdateStackSet", json!({"StackSetName": "s"})), Recent).await;
    let target = &facts.targets[0];
    assert!(facts.guessed && is_protected(target) && matches!(target.fact, Fact::Unchecked(_)), "{facts:?}");
    assert_eq!(target.role, Role::Subject);
    let unknown = json!({"ResourceARNList": ["arn:aws:kinesis:eu-west-1:111111111111:novelty/k"]});
    let facts = aws.gather(&call("resourcegroupstaggingapi:TagResources", unknown), Recent).await;
    assert_eq!(facts.targets[0].fact, Fact::Unchecked(None));
}
