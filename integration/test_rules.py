"""What the rules decide is what happens at the upstream."""

import pytest

from harness.marks import on_both
from harness.resources import instances, launch
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import client, expect

MALFORMED = READS + '\n@id("typo") permit (principal, action == Action::"ec2:RunInstance", resource);\n'

ONE_CALL_A_PROTOCOL = [
    ("sns", "create_topic", {"Name": "a"}, "sns:CreateTopic"),
    ("ec2", "create_vpc", {"CidrBlock": "10.0.0.0/16"}, "ec2:CreateVpc"),
    ("sqs", "create_queue", {"QueueName": "a"}, "sqs:CreateQueue"),
    ("lambda", "delete_function", {"FunctionName": "a"}, "lambda:DeleteFunction"),
    ("route53", "delete_hosted_zone", {"Id": "Z1"}, "route53:DeleteHostedZone"),
    ("s3", "create_bucket", {"Bucket": "abc"}, "s3:CreateBucket"),
    ("cloudwatch", "delete_alarms", {"AlarmNames": ["a"]}, "cloudwatch:DeleteAlarms"),
]


@on_both
def test_by_default_reads_pass_and_give_the_upstreams_answer(gateway, direct, bucket, queue):
    for service, method, key in [
        ("s3", "list_buckets", "Buckets"),
        ("sqs", "list_queues", "QueueUrls"),
        ("ec2", "describe_vpcs", "Vpcs"),
        ("iam", "list_users", "Users"),
        ("route53", "list_hosted_zones", "HostedZones"),
        ("ssm", "describe_parameters", "Parameters"),
    ]:
        through = getattr(client(gateway.env(), service), method)()
        assert len(through[key]) == len(getattr(direct(service), method)()[key])
        assert through["ResponseMetadata"]["HTTPHeaders"]["x-countersign-action"]


def test_by_default_changes_are_held_with_an_error_in_each_protocol(gateway, relay):
    for service, method, params, operation in ONE_CALL_A_PROTOCOL:
        held = expect("CountersignHeld", getattr(client(gateway.env(), service), method), **params)
        assert held.status == 403
        assert operation in held.message
        assert held.action in held.message
        assert "countersign approve" not in held.message
    assert relay.changes() == []


@pytest.mark.parametrize(
    ("service", "method", "params"),
    [
        ("cloudtrail", "stop_logging", {"Name": "main"}),
        ("config", "stop_configuration_recorder", {"ConfigurationRecorderName": "main"}),
        ("guardduty", "delete_detector", {"DetectorId": "main"}),
    ],
)
def test_by_default_auditing_cannot_be_switched_off(gateway, relay, service, method, params):
    expect("CountersignDenied", getattr(client(gateway.env(), service), method), **params)
    assert relay.changes() == []


def test_by_default_objects_that_hold_secrets_are_held(gateway, relay, bucket):
    for key in ["prod/main.tfstate", "app/.env", "server.pem"]:
        expect("CountersignHeld", client(gateway.env(), "s3").get_object, Bucket=bucket, Key=key)
        assert relay.count(f"GET *{key}") == 0


def test_what_no_rule_permits_is_denied(serve, relay, name):
    gateway = serve(READS)
    denied = expect("CountersignDenied", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert (relay.changes(), gateway.holds(), gateway.state_of(denied.action)) == ([], [], "BLOCKED")


def test_minting_credentials_is_denied_though_everything_is_permitted(serve, relay):
    env = serve(EVERYTHING).env()
    expect("CountersignDenied", client(env, "iam").create_access_key, UserName="administrator")
    expect("CountersignDenied", client(env, "sts").get_session_token)
    assert relay.count("CreateAccessKey") + relay.count("GetSessionToken") == 0


@on_both
def test_a_rule_reads_typed_parameters(serve, direct, name):
    small = (
        'context.params has InstanceType && context.params.InstanceType == "t3.micro" && context.params.MaxCount == 1'
    )
    ec2 = client(serve(READS + permit("ec2:RunInstances", small)).env(), "ec2")
    params = launch(direct("ec2"), name)
    expect("CountersignDenied", ec2.run_instances, **params | {"MaxCount": 2})
    expect("CountersignDenied", ec2.run_instances, **params | {"InstanceType": "p5.48xlarge"})
    expect("OK", ec2.run_instances, **params)
    assert len(instances(direct, name)) == 1


def test_a_rule_names_an_agent(serve, relay, name):
    gateway = serve('@id("builder") permit (principal == Agent::"builder", action, resource);')
    expect("CountersignDenied", client(gateway.env("other"), "sqs").create_queue, QueueName=name)
    expect("OK", client(gateway.env("builder"), "sqs").create_queue, QueueName=name)
    assert relay.changes() == ["CreateQueue"]


@pytest.mark.parametrize(
    ("rules", "code"),
    [
        (EVERYTHING + ASK_FIRST, "OK"),
        (EVERYTHING + '@id("hold") @hold("Why") permit (principal, action, resource);', "CountersignHeld"),
        (EVERYTHING + ASK_FIRST + forbid("sqs:*"), "CountersignDenied"),
    ],
    ids=["permit-over-otherwise", "hold-over-permit", "forbid-over-all"],
)
def test_the_strongest_rule_wins(serve, relay, name, rules, code):
    expect(code, client(serve(rules).env(), "sqs").create_queue, QueueName=name)
    assert relay.count("CreateQueue") == (code == "OK")


def test_a_forbid_that_errors_still_forbids(serve, relay, direct, name):
    gateway = serve(EVERYTHING + forbid("ec2:RunInstances", "context.params.MaxCount * 9223372036854775807 < 0"))
    expect("CountersignDenied", client(gateway.env(), "ec2").run_instances, **launch(direct("ec2"), name, 2))
    assert relay.changes() == []


def test_check_points_at_the_line(gateway, tmp_path):
    (tmp_path / "good.cedar").write_text(READS)
    (tmp_path / "bad.cedar").write_text(MALFORMED)
    gateway.command("rules", "check", tmp_path / "good.cedar")
    checked = gateway.command("rules", "check", tmp_path / "bad.cedar", check=False)
    assert checked.returncode == 1
    assert "bad.cedar:3" in checked.stdout + checked.stderr


def test_malformed_rules_stop_the_gateway_starting(serve):
    with pytest.raises(RuntimeError, match="ec2:RunInstance"):
        serve(MALFORMED)


def test_reload_takes_good_rules_and_keeps_the_old_over_bad(serve, relay, name):
    gateway = serve(READS)
    sqs = client(gateway.env(), "sqs")
    with pytest.raises(RuntimeError, match="ec2:RunInstance"):
        gateway.reload(EVERYTHING + MALFORMED)
    expect("OK", sqs.list_queues)
    expect("CountersignDenied", sqs.create_queue, QueueName=name)
    gateway.reload(permit("write"))
    expect("CountersignDenied", sqs.list_queues)
    expect("OK", sqs.create_queue, QueueName=name)
    assert relay.changes() == ["CreateQueue"]


def test_rules_saved_on_windows(serve, relay, name):
    gateway = serve("\ufeff" + (EVERYTHING + "\n" + forbid("sns:*")).replace("\n", "\r\n"))
    expect("CountersignDenied", client(gateway.env(), "sns").create_topic, Name=name)
    expect("OK", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert relay.changes() == ["CreateQueue"]
