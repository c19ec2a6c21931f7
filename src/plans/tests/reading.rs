//! What the reader must not get wrong: omissions, providers, secrets and its own cost.

use super::modules::{card, only};
use super::*;

fn file_of(changes: &[Value], configuration: &Value) -> Value {
    json!({"format_version": "1.2", "resource_changes": changes, "configuration": configuration})
}

#[test]
fn a_false_that_is_spelt_out_or_that_aws_would_take_for_true_must_be_sent() {
    let after = json!({"name": "n", "s3_bucket_name": "b", "is_organization_trail": false, "include_global_service_events": false});
    let written =
        json!({"address": "aws_cloudtrail.a", "expressions": {"is_organization_trail": {"constant_value": false}}});
    let run = Run::of(terraform(vec![create("aws_cloudtrail.a", after, &[])], json!({"resources": [written]})));
    let fits_without = |name: &str| {
        let mut sent = params(
            json!({"Name": "n", "S3BucketName": "b", "IsOrganizationTrail": false, "IncludeGlobalServiceEvents": false}),
        );
        sent.remove(name);
        run.fits("cloudtrail:CreateTrail", sent.into())
    };
    assert_eq!(["", "IsOrganizationTrail", "IncludeGlobalServiceEvents"].map(fits_without), [true, false, false]);
}

#[test]
fn an_empty_structure_that_is_a_setting_passes_only_where_it_is_planned() {
    let fits = |is_planned: bool| {
        let run =
            only(create("aws_s3_bucket_notification.a", json!({"bucket": "b", "eventbridge": is_planned}), &[]), &[]);
        let sent = json!({"Bucket": "b", "NotificationConfiguration": {"EventBridgeConfiguration": {}}});
        (run.fits("s3:PutBucketNotificationConfiguration", sent), card(&run).contains("EventBridge"))
    };
    assert_eq!([true, false].map(fits), [(true, true), (false, false)]);
}

#[test]
fn a_providers_variable_counts_only_if_it_is_the_whole_role_or_region() {
    let read = |role: &str, region: &str| {
        let expressions =
            json!({"assume_role": [{"role_arn": {"references": ["var.role"]}}], "region": {"references": [region]}});
        let configuration = json!({
            "provider_config": {"aws": {"expressions": expressions}},
            "root_module": {"resources": [{"address": "aws_sqs_queue.a", "provider_config_key": "aws"}]},
        });
        let mut file = params(file_of(&[create("aws_sqs_queue.a", json!({"name": "q"}), &[])], &configuration));
        file.insert("variables".into(), json!({"role": {"value": role}, "region": {"value": "eu-west-1"}}));
        let plan = plan_of(&file.into()).unwrap();
        (plan.steps[0].role.clone(), plan.calls[0].region.clone(), plan.remarks.len())
    };
    let role = format!("arn:aws:iam::{ACCOUNT}:role/deploy");
    assert_eq!(read(&role, "var.region"), (Some(role.clone()), "eu-west-1".into(), 0));
    assert_eq!(read(ACCOUNT, "local.region"), (None, "us-east-1".into(), 2));
}

#[test]
fn a_sensitive_text_stays_so_in_the_forms_that_calls_give_it() {
    let sensitive = |address, attribute: &str, after: Value| {
        let marks = Value::from_iter([(attribute, true)]);
        let mut resource = params(create(address, after.clone(), &[]));
        resource.insert("change".into(), json!({"actions": ["create"], "after": after, "after_sensitive": marks}));
        let run = Run::of(terraform(vec![resource.into()], json!({})));
        let sample = Value::from(run.plan.calls[0].sample(ACCOUNT).unwrap().params);
        (sample, run.plan.sensitive)
    };
    let containers = json!([{"name": "web", "environment": [{"name": "KEY", "value": "hunter2"}]}]).to_string();
    let after = json!({"family": "f", "container_definitions": containers});
    let (sample, marked) = sensitive("aws_ecs_task_definition.a", "container_definitions", after);
    assert!(sample.to_string().contains("hunter2") && marked.contains("hunter2"));
    for (address, attribute, member, after) in [
        ("aws_instance.a", "user_data", "UserData", json!({"ami": "ami-1", "user_data": "echo hunter2"})),
        ("aws_iam_policy.a", "policy", "PolicyDocument", json!({"name": "p", "policy": "{ \"Id\": \"hunter2\" }"})),
    ] {
        let (sample, marked) = sensitive(address, attribute, after);
        assert!(marked.contains(sample.get(member).unwrap().as_str().unwrap()), "{address}");
    }
}

#[test]
fn lists_that_would_cost_far_more_than_their_size_are_refused() {
    let routes = |start: usize, count| {
        let each =
            (start..start + count).map(|at| json!({"cidr_block": format!("10.0.0.{at}/32"), "gateway_id": "igw-1"}));
        json!({"id": "rtb-1", "route": Vec::from_iter(each)})
    };
    let compared = |count| change("aws_route_table.a", &["update"], [routes(0, count), routes(1, count), json!({})]);
    let repeated = |count| {
        let rule =
            json!({"protocol": "tcp", "description": "d".repeat(count * 4), "cidr_blocks": vec!["10.0.0.0/8"; count]});
        create("aws_security_group.a", json!({"name": "n", "description": "d", "ingress": [rule]}), &[])
    };
    let read = |change| plan_of(&file_of(&[change], &json!({})));
    assert!([compared(500), repeated(60)].map(read).iter().all(Result::is_ok));
    for plan in [compared(20_000), repeated(2000)].map(read) {
        assert!(plan.unwrap_err().to_string().contains("too long"));
    }
}
