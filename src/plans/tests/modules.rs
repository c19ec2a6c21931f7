//! What published modules do: conditions, merged policies, and taking over what AWS makes.

use std::collections::HashMap;

use super::*;
use crate::facts::{Fact, Resource, Role, Target};

pub(super) fn only(change: Value, references: &[(&str, &[&str])]) -> Run {
    let written = block(change.get("address").unwrap().as_str().unwrap(), references);
    Run::of(terraform(vec![change], json!({"resources": [written]})))
}

pub(super) fn card(run: &Run) -> String {
    let shown = run
        .plan
        .calls
        .iter()
        .flat_map(|call| run.plan.show(call, &call.sample(ACCOUNT).unwrap().params, &str::to_owned));
    shown.map(|params| Value::from(params).to_string()).collect()
}

#[test]
fn a_value_under_a_condition_may_be_left_out_only_where_that_weakens_nothing() {
    let endpoint = |attribute| {
        let after = json!({"vpc_id": "vpc-1", "service_name": "s3"});
        only(create("aws_vpc_endpoint.a", after, &[attribute]), &[(attribute, &["local.endpoints"])])
    };
    let fits = |run: &Run, more: Value| {
        let sent = params(json!({"VpcId": "vpc-1", "ServiceName": "s3"})).into_iter().chain(params(more));
        run.fits("ec2:CreateVpcEndpoint", sent.collect())
    };
    let [subnets, dns, policy, groups] =
        ["subnet_ids", "private_dns_enabled", "policy", "security_group_ids"].map(endpoint);
    assert!(fits(&subnets, json!({})) && !fits(&subnets, json!({"SubnetIds": ["subnet-1"]})));
    assert!(card(&subnets).contains("or left out") && !card(&policy).contains("or left out"));
    assert!(fits(&dns, json!({"PrivateDnsEnabled": false})) && !fits(&dns, json!({"PrivateDnsEnabled": true})));
    assert!(!fits(&policy, json!({})) && !fits(&groups, json!({})));
}

#[test]
fn a_local_that_is_a_test_gives_no_value() {
    let volume = |local| {
        let after = json!({"availability_zone": "a", "size": 8});
        only(create("aws_ebs_volume.a", after, &["snapshot_id"]), &[("snapshot_id", &[local, "var.snapshot"])])
    };
    let fits = |local| volume(local).fits("ec2:CreateVolume", json!({"AvailabilityZone": "a", "Size": 8}));
    assert_eq!(["local.is_restored", "local.snapshot"].map(fits), [true, false]);
}

#[test]
fn what_is_planned_private_may_not_be_left_to_aws() {
    let after = json!({"identifier": "d", "engine": "postgres", "instance_class": "c", "publicly_accessible": false});
    let run = only(create("aws_db_instance.a", after, &[]), &[]);
    let mut sent = params(json!({"DBInstanceIdentifier": "d", "Engine": "postgres", "DBInstanceClass": "c"}));
    assert!(!run.fits("rds:CreateDBInstance", sent.clone().into()));
    sent.insert("PubliclyAccessible".into(), false.into());
    assert!(run.fits("rds:CreateDBInstance", sent.into()));

    let after = json!({"ami": "ami-1", "subnet_id": "subnet-1", "associate_public_ip_address": false});
    let run = only(create("aws_instance.a", after, &[]), &[]);
    let fits = |name: &str, value: Value| {
        let mut sent = params(json!({"ImageId": "ami-1", "MinCount": 1, "MaxCount": 1}));
        sent.insert(name.into(), value);
        run.fits("ec2:RunInstances", sent.into())
    };
    let private = json!([{"DeviceIndex": 0, "SubnetId": "subnet-1", "AssociatePublicIpAddress": false}]);
    assert!(fits("NetworkInterfaces", private) && !fits("SubnetId", "subnet-1".into()));
    assert!(!fits("NetworkInterfaces", json!([{"DeviceIndex": 0, "SubnetId": "subnet-1"}])));
}

#[test]
fn a_name_beside_its_prefix_is_one_that_the_provider_makes_up() {
    let run = only(create("aws_sqs_queue.a", json!({"name_prefix": "jobs-"}), &["name"]), &[("name", &["local.name"])]);
    let names = ["jobs-20270102125452785200000003", "jobs-other", "mail-20270102125452785200000003"];
    assert_eq!(names.map(|name| run.fits("sqs:CreateQueue", json!({"QueueName": name}))), [true, false, false]);
}

#[test]
fn a_prefix_may_have_a_random_part_only_where_the_plan_says_so() {
    let role = |reference| {
        let changes = vec![
            create("random_id.a", json!({}), &["hex"]),
            create("aws_sqs_queue.a", json!({}), &["name", "name_prefix"]),
        ];
        Run::of(terraform(changes, json!({"resources": [block("aws_sqs_queue.a", &[("name_prefix", &[reference])])]})))
    };
    let (direct, local) = (role("random_id.a.hex"), role("local.suffix"));
    let sent = json!({"QueueName": "jobs-a16516d9-20270102125452785200000003"});
    assert!(direct.fits("sqs:CreateQueue", sent.clone()) && card(&direct).contains("any text, from random_id.a"));
    assert!(!direct.fits("sqs:CreateQueue", json!({"QueueName": "vpc-a16516d9-20270102125452785200000003"})));
    assert!(!local.fits("sqs:CreateQueue", sent) && local.plan.remarks.iter().any(|it| it.contains("-target")));
}

#[test]
fn a_policy_is_put_together_from_its_sources_through_a_modules_variables() {
    let later = |address: &str, after: Value, unknown: Value| {
        let mut read = params(change(address, &["read"], [Value::Null, after, unknown]));
        let module = address.split_once("data.").unwrap().0.trim_end_matches('.');
        read.extend(params(json!({"mode": "data", "module_address": module})));
        Value::from(read)
    };
    let said = |sid: &str, action: &str| json!({"Sid": sid, "Effect": "Allow", "Action": action, "Resource": "*"});
    let given = json!({"Statement": [said("Kept", "sns:ListTopics"), said("Replaced", "sns:*")]}).to_string();
    let changes = vec![
        create("aws_sns_topic.a", json!({"name": "news"}), &["id", "arn"]),
        later(
            "data.aws_iam_policy_document.publish",
            json!({"statement": [{"actions": ["sns:Publish"], "resources": [null]}]}),
            json!({"json": true, "statement": [{"resources": [true]}]}),
        ),
        later(
            "module.m.data.aws_iam_policy_document.all",
            json!({
                "source_policy_documents": [given, null],
                "statement": [{"sid": "Replaced", "actions": ["sns:Subscribe"], "resources": ["*"]}],
            }),
            json!({"json": true, "source_policy_documents": [false, true]}),
        ),
        create("module.m.aws_iam_role_policy.a", json!({"name": "p", "role": "r"}), &["policy"]),
    ];
    let inner = [
        block("data.aws_iam_policy_document.all", &[("source_policy_documents", &["var.sources"])]),
        block("aws_iam_role_policy.a", &[("policy", &["local.is_wanted", "data.aws_iam_policy_document.all.json"])]),
    ];
    let mut run = Run::of(terraform(
        changes,
        json!({
            "resources": [{
                "address": "data.aws_iam_policy_document.publish",
                "expressions": {"statement": [{"resources": {"references": ["aws_sns_topic.a.arn"]}}]},
            }],
            "module_calls": {"m": {
                "expressions": {"sources": {"references": ["data.aws_iam_policy_document.publish.json"]}},
                "module": {"resources": inner},
            }},
        }),
    ));
    run.make("sns:CreateTopic", json!({"Name": "news"}), json!({"TopicArn": TOPIC}));
    let fits = |replaced: &str, on_topic: &str| {
        let last = json!({"Effect": "Allow", "Action": on_topic, "Resource": TOPIC});
        let document = json!({"Version": "2012-10-17", "Statement": [said("Kept", "sns:ListTopics"), said("Replaced", replaced), last]});
        run.fits(
            "iam:PutRolePolicy",
            json!({"RoleName": "r", "PolicyName": "p", "PolicyDocument": document.to_string()}),
        )
    };
    assert!(fits("sns:Subscribe", "sns:Publish"));
    assert!(!fits("sns:*", "sns:Publish") && !fits("sns:Subscribe", "sns:DeleteTopic"));
    assert!(["sns:ListTopics", "sns:Subscribe", "sns:Publish"].iter().all(|action| card(&run).contains(action)));
}

#[test]
fn only_the_default_group_of_the_plans_own_vpc_is_taken_over() {
    let changes = vec![
        create("aws_vpc.a", json!({"cidr_block": "10.0.0.0/16"}), &["id", "default_security_group_id"]),
        create("aws_default_security_group.a", json!({"tags": {"Name": "n"}}), &["id", "vpc_id"]),
    ];
    let written = block("aws_default_security_group.a", &[("vpc_id", &["aws_vpc.a.id"])]);
    let mut run = Run::of(terraform(changes, json!({"resources": [written]})));
    run.make("ec2:CreateVpc", json!({"CidrBlock": "10.0.0.0/16"}), json!({"Vpc": {"VpcId": "vpc-1"}}));
    let fits = |(vpc, name): (&str, &str)| {
        let fact =
            Fact::Found(Resource { state: params(json!({"VpcId": vpc, "GroupName": name})), ..Resource::default() });
        let (kind, name, arn) = ("ec2:security-group".into(), "sg-1".into(), String::new());
        let target =
            Target { kind, name, arn, role: Role::Subject, fact, tier: None, created: None, production: false };
        let defaults = defaults_among(&[target], &HashMap::from_iter(run.learnt.clone()));
        let matcher = Matcher::new(&run.plan, ACCOUNT, run.learnt.iter().chain(&defaults).map(|(at, it)| (*at, it)));
        let sent = call("ec2:CreateTags", json!({"Resources": ["sg-1"], "Tags": [{"Key": "Name", "Value": "n"}]}));
        run.plan
            .calls
            .iter()
            .any(|planned| planned.operation == "ec2:CreateTags" && matcher.check(planned, &sent).is_ok())
    };
    assert_eq!([("vpc-1", "default"), ("vpc-1", "web"), ("vpc-2", "default")].map(fits), [true, false, false]);
}

#[test]
fn a_block_with_nothing_in_it_is_a_value_too() {
    let after = json!({
        "name": "n", "scope": "REGIONAL", "default_action": [{"allow": [], "block": [{"custom_response": []}]}],
        "visibility_config": [{"metric_name": "m"}],
    });
    let run = only(create("aws_wafv2_web_acl.a", after, &[]), &[]);
    let fits = |action: Value| {
        let sent =
            json!({"Name": "n", "Scope": "REGIONAL", "DefaultAction": action, "VisibilityConfig": {"MetricName": "m"}});
        run.fits("wafv2:CreateWebACL", sent)
    };
    assert!(fits(json!({"Block": {}})) && !fits(json!({"Allow": {}})) && !fits(json!({"Block": {}, "Allow": {}})));
    assert!(card(&run).contains(r#""Block":{}"#), "{}", card(&run));
}

#[test]
fn a_block_keeps_an_id_of_its_own() {
    let after = json!({"bucket": "b", "rule": [{"id": "old", "status": "Enabled", "expiration": [{"days": 30}]}]});
    let run = only(create("aws_s3_bucket_lifecycle_configuration.a", after, &["id"]), &[]);
    let fits = |id: &str| {
        let rules = json!({"Rules": [{"ID": id, "Status": "Enabled", "Expiration": {"Days": 30}}]});
        run.fits("s3:PutBucketLifecycleConfiguration", json!({"Bucket": "b", "LifecycleConfiguration": rules}))
    };
    assert!(fits("old") && !fits("new"));
}

#[test]
fn a_rule_of_a_network_acl_has_its_protocol_by_number() {
    let after = json!({
        "network_acl_id": "acl-1", "rule_number": 100, "egress": false, "protocol": "tcp", "rule_action": "allow",
        "cidr_block": "10.0.0.0/8", "from_port": 22, "to_port": 22,
    });
    let run = only(create("aws_network_acl_rule.a", after, &[]), &[]);
    let fits = |protocol: &str| {
        run.fits("ec2:CreateNetworkAclEntry", json!({
            "NetworkAclId": "acl-1", "RuleNumber": 100, "Egress": false, "Protocol": protocol, "RuleAction": "allow",
            "CidrBlock": "10.0.0.0/8", "PortRange": {"From": 22, "To": 22},
        }))
    };
    assert!(fits("6") && !fits("-1"));
}

#[test]
fn a_database_has_its_tags_once_and_its_window_as_it_was_written() {
    let after = json!({"identifier": "d", "engine": "mysql", "instance_class": "c", "tags": {"a": "b"}, "maintenance_window": "mon:00:00-mon:03:00"});
    let run = only(create("aws_db_instance.a", after, &[]), &[]);
    let fits = |window: &str| {
        run.fits("rds:CreateDBInstance", json!({
            "DBInstanceIdentifier": "d", "Engine": "mysql", "DBInstanceClass": "c", "Tags": [{"Key": "a", "Value": "b"}],
            "PreferredMaintenanceWindow": window,
        }))
    };
    assert_eq!(["Mon:00:00-Mon:03:00", "mon:00:00-mon:03:00", "Tue:00:00-Tue:03:00"].map(fits), [true, true, false]);
}

#[test]
fn where_neither_a_name_nor_its_prefix_may_be_given_the_provider_makes_one_up() {
    let each: &[&str] = &["local.groups"];
    let unknown = ["name", "name_prefix", "protocol_version"];
    let run = only(create("aws_lb_target_group.a", json!({}), &unknown), &unknown.map(|name| (name, each)));
    let fits = |(name, version)| run.fits("elbv2:CreateTargetGroup", json!({"Name": name, "ProtocolVersion": version}));
    let made_up = "tf-2027010213090344310000000b";
    assert_eq!([(made_up, ""), (made_up, "GRPC"), ("other", "")].map(fits), [true, false, false]);
}

#[test]
fn a_resource_goes_by_the_end_of_its_arn_too() {
    let table = create("aws_dynamodb_table.a", json!({"name": "orders", "hash_key": "k"}), &["id", "arn"]);
    let after = json!({"service_namespace": "dynamodb", "scalable_dimension": "d"});
    let written = block(
        "aws_appautoscaling_target.a",
        &[("resource_id", &["aws_dynamodb_table.a.name", "aws_dynamodb_table.a.id"])],
    );
    let changes = vec![table, create("aws_appautoscaling_target.a", after, &["resource_id"])];
    let mut run = Run::of(terraform(changes, json!({"resources": [written]})));
    let answer =
        json!({"TableDescription": {"TableArn": format!("arn:aws:dynamodb:us-east-1:{ACCOUNT}:table/orders")}});
    let sent = json!({"TableName": "orders", "KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}]});
    run.make("dynamodb:CreateTable", sent, answer);
    let fits = |id| {
        let sent = json!({"ServiceNamespace": "dynamodb", "ScalableDimension": "d", "ResourceId": id});
        run.fits("application-autoscaling:RegisterScalableTarget", sent)
    };
    assert_eq!(["table/orders", "table/users"].map(fits), [true, false]);
}

#[test]
fn a_name_that_is_built_from_a_local_is_still_that_of_one_step() {
    let role = |name: &str| {
        let after = json!({"name_prefix": format!("{name}-"), "assume_role_policy": "{}"});
        create(&format!("aws_iam_role.{name}"), after, &["name"])
    };
    let attachment = create("aws_iam_role_policy_attachment.a", json!({"policy_arn": "p"}), &["role"]);
    let blocks = [
        block("aws_iam_role.admin", &[("name", &["local.name"])]),
        block("aws_iam_role_policy_attachment.a", &[("role", &["aws_iam_role.admin.name"])]),
    ];
    let mut run = Run::of(terraform(vec![role("admin"), role("guest"), attachment], json!({"resources": blocks})));
    let names = ["admin", "guest"].map(|name| format!("{name}-20270102125452785200000003"));
    for name in &names {
        run.make("iam:CreateRole", json!({"RoleName": name, "AssumeRolePolicyDocument": "{}"}), json!({}));
    }
    assert_eq!(
        names.map(|name| run.fits("iam:AttachRolePolicy", json!({"RoleName": name, "PolicyArn": "p"}))),
        [true, false]
    );
}

#[test]
fn an_instances_volumes_get_the_providers_default_tags_and_not_its_own() {
    let after =
        json!({"ami": "ami-1", "tags": {"Name": "n"}, "tags_all": {"Name": "n", "Team": "t"}, "volume_tags": null});
    let run = only(create("aws_instance.a", after, &[]), &[]);
    let [name, team] = [("Name", "n"), ("Team", "t")].map(|(key, value)| json!({"Key": key, "Value": value}));
    let fits = |of_volume: &Value| {
        let tags = json!([{"ResourceType": "instance", "Tags": [name, team]}, {"ResourceType": "volume", "Tags": [of_volume]}]);
        run.fits(
            "ec2:RunInstances",
            json!({"ImageId": "ami-1", "MinCount": 1, "MaxCount": 1, "TagSpecifications": tags}),
        )
    };
    assert!(fits(&team) && !fits(&name));
}
