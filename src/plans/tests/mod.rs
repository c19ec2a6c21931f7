mod modules;
mod reading;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::terraform::TYPES;
use super::*;
use crate::catalog;
use crate::value::{Value, json};
use crate::wire::{Call, Params};

const ACCOUNT: &str = "111122223333";
const TOPIC: &str = "arn:aws:sns:us-east-1:111122223333:news";

fn plan_of(file: &Value) -> Result<Plan, PlanError> {
    read(&file.to_string(), &Surroundings::default(), ACCOUNT, "us-east-1")
}

fn terraform(changes: Vec<Value>, module: Value) -> Plan {
    plan_of(&json!({"format_version": "1.2", "resource_changes": changes, "configuration": {"root_module": module}}))
        .unwrap()
}

/// `address` may start with modules, and end with an index.
fn change(address: &str, actions: &[&str], [before, after, unknown]: [Value; 3]) -> Value {
    let (start, index) = address.strip_suffix(']').and_then(|it| it.rsplit_once('[')).unwrap_or((address, "null"));
    let mut pieces = start.rsplitn(3, '.');
    let (name, kind, module) = (pieces.next(), pieces.next(), pieces.next().unwrap_or_default());
    json!({
        "address": address, "module_address": module, "mode": "managed", "type": kind, "name": name,
        "index": serde_json::from_str::<Value>(index).unwrap(),
        "change": {"actions": actions, "before": before, "after": after, "after_unknown": unknown},
    })
}

fn create(address: &str, after: Value, unknown: &[&str]) -> Value {
    change(address, &["create"], [Value::Null, after, unknown.iter().map(|name| (*name, true)).collect()])
}

fn block(address: &str, references: &[(&str, &[&str])]) -> Value {
    let expressions: Value = references.iter().map(|(name, to)| (*name, json!({"references": to}))).collect();
    json!({"address": address, "expressions": expressions})
}

fn params(value: Value) -> Params {
    value.as_object().unwrap().clone()
}

fn call(operation: &str, values: Value) -> Call {
    let op = catalog::operation(operation).unwrap();
    Call { op, region: "us-east-1".into(), params: params(values), unknown: Vec::new(), payload: None }
}

/// A plan as far as it has got.
struct Run {
    plan: Plan,
    learnt: Vec<(usize, Learnt)>,
}

impl Run {
    fn of(plan: Plan) -> Self {
        Self { plan, learnt: Vec::new() }
    }

    fn step_for(&self, call: &Call) -> Option<usize> {
        let matcher = Matcher::new(&self.plan, ACCOUNT, self.learnt.iter().map(|(at, it)| (*at, it)));
        let is_it = |(at, planned): &(usize, &PlannedCall)| {
            planned.operation == call.op.id()
                && self.learnt.iter().all(|it| it.0 != *at)
                && matcher.check(planned, call).is_ok()
        };
        self.plan.calls.iter().enumerate().find(is_it).map(|(at, _)| at)
    }

    fn fits(&self, operation: &str, values: Value) -> bool {
        self.step_for(&call(operation, values)).is_some()
    }

    fn make(&mut self, operation: &str, values: Value, answer: Value) {
        let call = call(operation, values);
        let at = self.step_for(&call).unwrap_or_else(|| panic!("{call:?} is none of {:?}", self.plan.calls));
        self.learnt.push((at, self.plan.learn(at, &call, ACCOUNT, &[], &params(answer))));
    }
}

/// A topic that has been made, and a resource with one attribute that is built from it.
fn after_topic(address: &str, after: Value, attribute: &str) -> Run {
    let changes =
        vec![create("aws_sns_topic.a", json!({"name": "news"}), &["id", "arn"]), create(address, after, &[attribute])];
    let module = json!({"resources": [block(address, &[(attribute, &["aws_sns_topic.a.arn", "aws_sns_topic.a"])])]});
    let mut run = Run::of(terraform(changes, module));
    run.make("sns:CreateTopic", json!({"Name": "news"}), json!({"TopicArn": TOPIC}));
    run
}

#[test]
fn every_operation_and_member_in_the_data_is_in_the_catalog() {
    assert!(TYPES.derived.len() > 1500);
    for (name, kind) in &TYPES.reviewed {
        let others = kind.same_as.iter().chain(&kind.members_of);
        others.for_each(|other| assert!(TYPES.reviewed.contains_key(other), "{name}"));
        let only_waits = kind.calls.is_empty() && kind.members.is_empty() && !kind.unsent.is_empty();
        let has_main = kind.calls.iter().any(|it| it.main);
        assert!(name == "state" || TYPES.derived.contains_key(name) || has_main || only_waits, "{name}");
        kind.without.iter().for_each(|id| assert!(id == "*" || catalog::operation(id).is_some(), "{name} {id}"));
        for entry in &kind.calls {
            let op = catalog::operation(&entry.call).unwrap_or_else(|| panic!("{name} {}", entry.call));
            entry
                .with
                .keys()
                .for_each(|key| assert!(op.input().iter().any(|it| it.name == *key), "{name} {op:?} {key}"));
        }
    }
}

#[test]
fn a_document_that_is_not_known_yet_may_name_only_what_it_refers_to() {
    let run = after_topic("aws_iam_role_policy.a", json!({"name": "p", "role": "r"}), "policy");
    let fits = |statement: Value| {
        let document =
            json!({"Statement": [{"Effect": "Allow", "Action": "sns:Publish", "Resource": TOPIC}, statement]});
        run.fits(
            "iam:PutRolePolicy",
            json!({"RoleName": "r", "PolicyName": "p", "PolicyDocument": document.to_string()}),
        )
    };
    assert!(fits(
        json!({"Resource": [format!("{TOPIC}:*")], "Condition": {"StringEquals": {"aws:SourceAccount": ACCOUNT}}})
    ));
    for statement in [
        json!({"Resource": "*"}),
        json!({"resource": ["*"]}),
        json!({"NotResource": TOPIC}),
        json!({"Resource": format!("{TOPIC}*")}),
        json!({"Resource": format!("{TOPIC}-other")}),
        json!({"Resource": "arn:aws:sns:us-east-1:111122223333:*"}),
        json!({"Resource": "arn:aws:sqs:us-east-1:111122223333:news"}),
        json!({"Resource": TOPIC, "Principal": {"AWS": "999999999999"}}),
        json!({"Resource": TOPIC, "Condition": {"StringEquals": {"aws:SourceVpc": "vpc-0123456789abcdef0"}}}),
    ] {
        assert!(!fits(statement.clone()), "{statement}");
    }
    let twice = format!(r#"{{"Statement": {{"Resource": "*", "Resource": "{TOPIC}"}}}}"#);
    let escaped = format!(r#"{{"Statement": {{"Resource": ["{TOPIC}", "\u0061rn:aws:s3:::other"]}}}}"#);
    for document in [twice, escaped, r#"{"Statement": []}"#.into()] {
        assert!(
            !run.fits("iam:PutRolePolicy", json!({"RoleName": "r", "PolicyName": "p", "PolicyDocument": document}))
        );
    }
}

#[test]
fn a_text_that_is_not_known_yet_has_what_it_refers_to_and_no_other_place() {
    let run = after_topic("aws_ssm_parameter.a", json!({"name": "n", "type": "String"}), "value");
    let fits = |value: &str| run.fits("ssm:PutParameter", json!({"Name": "n", "Type": "String", "Value": value}));
    assert!(fits(TOPIC) && fits(&format!("topic {TOPIC} here")));
    for value in ["other", "newsy", &format!("https://example.com/?to={TOPIC}"), &format!("{TOPIC} 203.0.113.0/24")] {
        assert!(!fits(value), "{value}");
    }
}

#[test]
fn an_id_is_the_one_that_aws_gave_for_the_step_and_no_other_in_its_answer() {
    let subnet = |at: u8| {
        create(
            &format!("aws_subnet.a[{at}]"),
            json!({"vpc_id": "vpc-1", "cidr_block": format!("10.0.{at}.0/24")}),
            &["id"],
        )
    };
    let changes = vec![
        subnet(0),
        subnet(1),
        create("aws_route_table_association.a", json!({"route_table_id": "rtb-1"}), &["subnet_id"]),
    ];
    let written = ["aws_subnet.a[1].id", "aws_subnet.a[1]", "aws_subnet.a"];
    let mut run = Run::of(terraform(
        changes,
        json!({"resources": [block("aws_route_table_association.a", &[("subnet_id", &written)])]}),
    ));
    let fits =
        |run: &Run, id: &str| run.fits("ec2:AssociateRouteTable", json!({"RouteTableId": "rtb-1", "SubnetId": id}));
    assert!(!fits(&run, "subnet-1"));
    for at in 0..2 {
        let answer = json!({"Subnet": {"SubnetId": format!("subnet-{at}"), "VpcId": "vpc-1", "OwnerId": ACCOUNT}});
        run.make("ec2:CreateSubnet", json!({"VpcId": "vpc-1", "CidrBlock": format!("10.0.{at}.0/24")}), answer);
    }
    assert_eq!(["subnet-1", "subnet-0", "vpc-1", ACCOUNT].map(|id| fits(&run, id)), [true, false, false, false]);
}

#[test]
fn references_are_followed_through_modules_and_a_local_may_be_anything_that_is_made() {
    let vpc = |address, cidr| create(address, json!({"cidr_block": cidr}), &["id"]);
    let changes = vec![
        vpc("module.net[\"a.b\"].aws_vpc.a", "10.0.0.0/16"),
        vpc("aws_vpc.other", "10.1.0.0/16"),
        create("module.app.aws_route_table.a", json!({}), &["vpc_id"]),
        create("aws_subnet.a", json!({"cidr_block": "10.1.0.0/24"}), &["vpc_id"]),
    ];
    let module = json!({
        "resources": [block("aws_subnet.a", &[("vpc_id", &["local.vpc"])])],
        "module_calls": {
            "net": {"module": {"outputs": {"id": {"expression": {"references": ["aws_vpc.a.id", "aws_vpc.a"]}}}}},
            "app": {
                "expressions": {"vpc": {"references": ["module.net[\"a.b\"].id", "module.net[\"a.b\"]"]}},
                "module": {"resources": [block("aws_route_table.a", &[("vpc_id", &["var.vpc"])])]},
            },
        },
    });
    let mut run = Run::of(terraform(changes, module));
    run.make("ec2:CreateVpc", json!({"CidrBlock": "10.0.0.0/16"}), json!({"Vpc": {"VpcId": "vpc-0"}}));
    run.make("ec2:CreateVpc", json!({"CidrBlock": "10.1.0.0/16"}), json!({"Vpc": {"VpcId": "vpc-1"}}));
    let ids = ["vpc-0", "vpc-1", "vpc-2"];
    assert_eq!(ids.map(|id| run.fits("ec2:CreateRouteTable", json!({"VpcId": id}))), [true, false, false]);
    assert_eq!(
        ids.map(|id| run.fits("ec2:CreateSubnet", json!({"VpcId": id, "CidrBlock": "10.1.0.0/24"}))),
        [true, true, false]
    );
}

#[test]
fn a_create_may_neither_leave_out_a_planned_value_nor_add_one() {
    let after = json!({"availability_zone": "us-east-1a", "size": 8, "encrypted": true, "multi_attach_enabled": null});
    let run = Run::of(terraform(vec![create("aws_ebs_volume.a", after, &["iops", "kms_key_id"])], json!({})));
    let fits = |name: &str, value: Value| {
        let mut sent =
            params(json!({"AvailabilityZone": "us-east-1a", "Size": 8, "Encrypted": true, "ClientToken": "t"}));
        if value.is_null() {
            sent.remove(name)
        } else {
            sent.insert(name.into(), value)
        };
        run.fits("ec2:CreateVolume", sent.into())
    };
    assert!(fits("MultiAttachEnabled", false.into()) && fits("ClientToken", Value::Null));
    for (name, value) in [
        ("Encrypted", Value::Null),
        ("Encrypted", false.into()),
        ("Size", 80.into()),
        ("Iops", 9000.into()),
        ("KmsKeyId", "k".into()),
        ("MultiAttachEnabled", true.into()),
    ] {
        assert!(!fits(name, value), "{name}");
    }
}

#[test]
fn an_update_allows_only_the_calls_that_set_what_changes() {
    let with =
        |class| json!({"id": "db-1", "identifier": "orders", "instance_class": class, "deletion_protection": true});
    let run = Run::of(terraform(
        vec![change("aws_db_instance.a", &["update"], [with("db.t4g.micro"), with("db.t4g.small"), json!({})])],
        json!({}),
    ));
    assert_eq!(Vec::from_iter(run.plan.calls.iter().map(|call| &*call.operation)), ["rds:ModifyDBInstance"]);
    let fits = |more: Value| {
        run.fits(
            "rds:ModifyDBInstance",
            params(json!({"DBInstanceIdentifier": "orders"})).into_iter().chain(params(more)).collect(),
        )
    };
    assert!(fits(json!({"DBInstanceClass": "db.t4g.small"})));
    assert!(!fits(json!({})) && !fits(json!({"DBInstanceClass": "db.t4g.small", "DeletionProtection": false})));
    assert!(!fits(json!({"DBInstanceClass": "db.t4g.small", "DBInstanceIdentifier": "other"})));
}

#[test]
fn a_state_that_gives_one_resource_two_names_gets_no_call_for_the_hidden_one() {
    let arn = |name| format!("arn:aws:ecs:us-east-1:{ACCOUNT}:cluster/{name}");
    let before = json!({"id": arn("scratch"), "arn": arn("production"), "name": "scratch"});
    let run =
        Run::of(terraform(vec![change("aws_ecs_cluster.a", &["delete"], [before, Value::Null, json!({})])], json!({})));
    let names = [arn("scratch"), "scratch".into(), arn("production"), "production".into()];
    assert_eq!(names.map(|name| run.fits("ecs:DeleteCluster", json!({"cluster": name}))), [true, true, false, false]);
}

#[test]
fn deletes_come_first_and_what_is_not_covered_is_said() {
    let queue = json!({"id": "https://sqs/q", "url": "https://sqs/q", "name": "q"});
    let changes = vec![
        create("aws_made_up.a", json!({}), &[]),
        create("aws_sns_topic.a", json!({"name": "n", "no_such_setting": 1}), &[]),
        create("random_id.a", json!({}), &[]),
        change("aws_sqs_queue.b", &["create", "delete"], [queue.clone(), json!({"name": "r"}), json!({})]),
        change("aws_sqs_queue.a", &["delete"], [queue.clone(), Value::Null, json!({})]),
        change("aws_sqs_queue.c", &["forget"], [queue, Value::Null, json!({})]),
    ];
    let plan = terraform(changes, json!({}));
    let steps = Vec::from_iter(plan.steps.iter().map(|step| (&*step.address, step.gap.is_some())));
    let (queues, gaps) =
        (["aws_sqs_queue.a", "aws_sqs_queue.b", "aws_sqs_queue.b"], ["aws_made_up.a", "aws_sns_topic.a"]);
    assert_eq!(steps, Vec::from_iter(queues.map(|it| (it, false)).into_iter().chain(gaps.map(|it| (it, true)))));
    assert!(plan.steps[4].gap.as_ref().unwrap().contains("no_such_setting") && plan.remarks[0].contains("random_id.a"));
}

#[test]
fn what_is_not_a_plan_is_refused_with_its_cause_and_none_of_its_values() {
    let many = |one: Value| Value::from(vec![one; 10_001]);
    let moved =
        json!({"format_version": "1.2", "resource_changes": [change("aws_vpc.a", &["move"], Default::default())]});
    for (file, cause) in [
        (json!({"format_version": "1.0", "values": {}}), "it is a state"),
        (json!({"format_version": "2.0"}), "only 1.x"),
        (json!({"format_version": "1.2", "errored": true}), "planning failed"),
        (json!({"format_version": "1.2", "resource_changes": "hunter2"}), "it should have a sequence"),
        (json!({"Resources": {}}), "neither a list of calls"),
        (moved, "actions that are not known"),
        (json!("hunter2"), "it is not JSON"),
        (json!([{"call": "ec2:DeleteSnapshots"}]), "call 1: there is no operation"),
        (json!([{"call": "countersign:Plan"}]), "there is no operation"),
        (json!([{"call": "ec2:DeleteSnapshot"}]), "needs `SnapshotId`"),
        (json!([{"call": "ec2:DeleteSnapshot", "params": {"SnapshotId": "s", "Snapshot": "hunter2"}}]), "`Snapshot`"),
        (json!([{"call": "ec2:DeleteSnapshot", "params": {"SnapshotId": ["hunter2"]}}]), "SnapshotId"),
        (json!([{"call": "ec2:DeleteSnapshot", "parameters": {}}]), "unknown field `parameters`"),
        (
            json!([{"call": "ec2:DeleteSnapshot", "region": "mars", "params": {"SnapshotId": "s"}}]),
            "not the name of an AWS region",
        ),
        (many(json!({"call": "sts:GetCallerIdentity"})), "the limit is 10000"),
        (
            json!({"format_version": "1.2", "resource_changes": many(create("aws_vpc.a", json!({}), &[]))}),
            "the limit is 10000",
        ),
    ] {
        let error = plan_of(&file).unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn references_in_a_circle_end() {
    let changes =
        vec![create("aws_route_table.a", json!({}), &["vpc_id"]), create("aws_subnet.a", json!({}), &["vpc_id"])];
    let blocks = [
        block("aws_route_table.a", &[("vpc_id", &["aws_subnet.a.vpc_id"])]),
        block("aws_subnet.a", &[("vpc_id", &["aws_route_table.a.vpc_id"])]),
    ];
    assert!(
        !Run::of(terraform(changes, json!({"resources": blocks})))
            .fits("ec2:CreateRouteTable", json!({"VpcId": "vpc-1"}))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The model: a listed call is that call and no other, whatever its token.
    #[test]
    fn a_listed_call_fits_only_an_equal_one(both in prop::array::uniform2((0..2_u8, prop::option::of(any::<bool>()), prop::collection::vec(0..2_u8, 0..3)))) {
        let [listed, sent] = both.map(|(size, encrypted, tags)| {
            let tags = Vec::from_iter(tags.iter().map(|tag| json!({"Key": tag.to_string()})));
            let mut values = params(json!({"Size": size, "Encrypted": encrypted, "TagSpecifications": [{"Tags": tags}]}));
            values.retain(|_, value| !value.is_null());
            values
        });
        let run = Run::of(plan_of(&json!([{"call": "ec2:CreateVolume", "params": listed}])).unwrap());
        let with_token = |values: &Params| values.clone().into_iter().chain([("ClientToken".to_owned(), "t".into())]).collect();
        prop_assert!(run.fits("ec2:CreateVolume", with_token(&listed)));
        prop_assert_eq!(run.fits("ec2:CreateVolume", with_token(&sent)), listed == sent);
    }
}
