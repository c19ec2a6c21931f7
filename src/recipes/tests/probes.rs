use jiff::{SignedDuration, Timestamp};

use super::*;
use crate::recipes::{Probe, probe, targets};

const SUCCEEDED: [&str; 3] = ["succeeded", "succeeded", "none"];
const FAILED: [&str; 3] = ["wait", "failed", "none"];
const UNCLEAR: [&str; 3] = ["wait", "none", "none"];
const UNREAD: [&str; 3] = ["wait", "wait", "none"];
const UNKNOWABLE: [&str; 3] = ["none"; 3];

/// The verdicts just before five minutes, at five minutes and after an hour.
async fn verdicts_from(call: &Call, before: &Facts, after: Value) -> Vec<&'static str> {
    let (aws, sent) = (Aws::with(after), Timestamp::UNIX_EPOCH);
    let mut verdicts = Vec::new();
    for seconds in [299, 300, 3600] {
        verdicts.push(
            match probe(&aws, call, ACCOUNT, before, sent, sent + SignedDuration::from_secs(seconds)).await {
                Probe::Succeeded(_) => "succeeded",
                Probe::Failed(_) => "failed",
                Probe::NotYet => "wait",
                Probe::Unknowable => "none",
            },
        );
    }
    verdicts
}

async fn verdicts(call: &Call, before: Value, after: Value) -> Vec<&'static str> {
    verdicts_from(call, &Aws::with(before).gather(call, Freshness::Recent).await, after).await
}

fn no_table() -> Value {
    json!({"DescribeTable": "ResourceNotFoundException"})
}

#[tokio::test]
async fn a_create_is_proved_only_by_a_name_that_was_free() {
    let create = call("dynamodb:CreateTable", json!({"TableName": "t"}));
    assert_eq!(verdicts(&create, no_table(), table("1", "CREATING")).await, SUCCEEDED);
    assert_eq!(verdicts(&create, no_table(), no_table()).await, FAILED);
    assert_eq!(verdicts(&create, no_table(), table("1", "DELETING")).await, UNCLEAR);
    assert_eq!(verdicts(&create, no_table(), json!({"DescribeTable": "Throttling"})).await, UNREAD);
    assert_eq!(verdicts(&create, table("1", "ACTIVE"), table("1", "ACTIVE")).await, UNKNOWABLE);
    assert_eq!(verdicts_from(&create, &targets(&create, ACCOUNT), table("1", "ACTIVE")).await, UNKNOWABLE);
    assert_eq!(verdicts_from(&create, &Facts::default(), table("1", "ACTIVE")).await, UNKNOWABLE);
}

#[tokio::test]
async fn a_delete_has_failed_only_if_the_same_resource_is_there_as_it_was() {
    let delete = call("dynamodb:DeleteTable", json!({"TableName": "t"}));
    let active = || table("1", "ACTIVE");
    assert_eq!(verdicts(&delete, active(), no_table()).await, SUCCEEDED);
    assert_eq!(verdicts(&delete, active(), table("1", "DELETING")).await, SUCCEEDED);
    assert_eq!(verdicts(&delete, active(), active()).await, FAILED);
    assert_eq!(verdicts(&delete, active(), table("2", "ACTIVE")).await, UNCLEAR);
    assert_eq!(verdicts(&delete, no_table(), no_table()).await, UNKNOWABLE);

    let stack =
        |status| json!({"DescribeStacks": {"Stacks": [{"StackName": "s", "StackId": "arn:s", "StackStatus": status}]}});
    let delete = call("cloudformation:DeleteStack", json!({"StackName": "s"}));
    assert_eq!(verdicts(&delete, stack("CREATE_COMPLETE"), stack("DELETE_FAILED")).await, UNCLEAR);
}

#[tokio::test]
async fn a_batch_that_is_half_done_is_left_to_a_person() {
    let alarms = |names: &[&str]| json!({"DescribeAlarms": {"MetricAlarms": Vec::from_iter(names.iter().map(|name| json!({"AlarmName": name})))}});
    let delete = call("cloudwatch:DeleteAlarms", json!({"AlarmNames": ["a", "b"]}));
    assert_eq!(verdicts(&delete, alarms(&["a", "b"]), alarms(&["b"])).await, UNCLEAR);
    assert_eq!(verdicts(&delete, alarms(&["a", "b"]), alarms(&[])).await, SUCCEEDED);
}

#[tokio::test]
async fn a_change_of_state_is_judged_against_the_state_before() {
    let start = call("ec2:StartInstances", json!({"InstanceIds": ["i-0000000a"]}));
    let is = |state, launched| instance(json!({"State": {"Name": state}, "LaunchTime": launched}));
    assert_eq!(verdicts(&start, is("stopped", 1), is("pending", 2)).await, SUCCEEDED);
    assert_eq!(verdicts(&start, is("stopped", 1), is("stopped", 1)).await, FAILED);
    assert_eq!(verdicts(&start, is("stopped", 1), is("stopped", 2)).await, UNCLEAR);
    assert_eq!(verdicts(&start, is("running", 1), is("running", 1)).await, UNKNOWABLE);

    let detach = call("iam:DetachRolePolicy", json!({"RoleName": "r", "PolicyArn": "p"}));
    let role = |policies| json!({"GetRole": {"Role": {"RoleName": "r"}}, "ListAttachedRolePolicies": policies});
    let attached = || role(json!({"AttachedPolicies": [{"PolicyArn": "p"}]}));
    assert_eq!(verdicts(&detach, attached(), role(json!({}))).await, SUCCEEDED);
    assert_eq!(verdicts(&detach, attached(), attached()).await, FAILED);
    assert_eq!(verdicts(&detach, attached(), role(json!("Throttling"))).await, UNREAD);
}

#[tokio::test]
async fn a_launch_is_found_by_its_own_token() {
    let run = |params| call("ec2:RunInstances", params);
    let bearing = |token| instance(json!({"ClientToken": token}));
    let ours = run(json!({"ClientToken": "ours"}));
    assert_eq!(verdicts(&ours, json!({}), bearing("ours")).await, ["succeeded"; 3]);
    assert_eq!(verdicts(&ours, json!({}), bearing("theirs")).await, FAILED);
    assert_eq!(verdicts(&run(json!({})), json!({}), bearing("theirs")).await, UNKNOWABLE);
    assert_eq!(verdicts(&run(json!({"ClientToken": "ours", "DryRun": true})), json!({}), json!({})).await, UNKNOWABLE);
}

#[tokio::test]
async fn deleting_one_version_is_not_probed_as_deleting_the_whole() {
    let function = || json!({"GetFunction": {"Configuration": {"FunctionName": "f"}}});
    let delete = |params| call("lambda:DeleteFunction", params);
    for name in ["f", "arn:aws:lambda:eu-west-1:111111111111:function:f"] {
        assert_eq!(verdicts(&delete(json!({"FunctionName": name})), function(), function()).await, FAILED);
        for params in [json!({"FunctionName": format!("{name}:3")}), json!({"FunctionName": name, "Qualifier": "3"})] {
            assert_eq!(verdicts(&delete(params), function(), function()).await, UNKNOWABLE);
        }
    }
}
