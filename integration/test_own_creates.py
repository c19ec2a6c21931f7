"""A create that acts on what is already there has that as a subject, so the grant `own` stops at a colleague's."""

import json

import pytest

from harness.resources import PROTECT, archive, launch
from harness.rules import EVERYTHING, forbid
from harness.sdk import client, expect

HELD, DENIED = "CountersignHeld", "CountersignDenied"
TERMINATE, STOP = "arn:aws:automate:us-east-1:ec2:terminate", "arn:aws:automate:us-east-1:ec2:stop"
BY_WORKFLOW = "arn:aws:swf:us-east-1:000000000000:action/actions/AWS_EC2.InstanceId.Terminate/1.0"


@pytest.fixture
def granted(gateway, name):
    expect(HELD, client(gateway.env(), "sns").create_topic, Name=name)
    gateway.grant(gateway.hold(), "--scope", "own")
    return lambda service: client(gateway.env(), service)


def alarm(direct, name, tag):
    tagged = {"TagSpecifications": [{"ResourceType": "instance", "Tags": [tag]}]}
    instance = direct("ec2").run_instances(**launch(direct("ec2"), name) | tagged)["Instances"][0]["InstanceId"]
    metric = {"Namespace": "AWS/EC2", "MetricName": "CPUUtilization", "Statistic": "Average", "Period": 60}
    test = {"EvaluationPeriods": 1, "Threshold": 0, "ComparisonOperator": "GreaterThanThreshold"}
    return {"AlarmName": name, "Dimensions": [{"Name": "InstanceId", "Value": instance}]} | metric | test


def test_an_alarm_may_watch_a_protected_instance_and_not_act_on_it(granted, relay, direct, name):
    put, watching = granted("cloudwatch").put_metric_alarm, alarm(direct, name, PROTECT)
    for actions in [{"AlarmActions": [TERMINATE]}, {"OKActions": [STOP]}, {"InsufficientDataActions": [BY_WORKFLOW]}]:
        expect(DENIED, put, **watching, **actions)
    assert relay.changes() == []
    expect("OK", put, **watching)


def test_an_alarm_that_acts_on_a_colleagues_instance_is_held(granted, relay, direct, name):
    watching = alarm(direct, name, {"Key": "team", "Value": "data"})
    expect(HELD, granted("cloudwatch").put_metric_alarm, **watching, AlarmActions=[TERMINATE])
    assert relay.changes() == []


@pytest.mark.parametrize(("action", "code"), [("destroy", DENIED), ("ec2:TerminateInstances", HELD)])
def test_an_alarm_that_terminates_meets_the_rules_on_that(serve, relay, direct, name, action, code):
    put = client(serve(EVERYTHING + forbid(action)).env(), "cloudwatch").put_metric_alarm
    watching = alarm(direct, name, {"Key": "team", "Value": "data"})
    for actions in [{"AlarmActions": [TERMINATE]}, {"OKActions": [BY_WORKFLOW]}]:
        expect(code, put, **watching, **actions)
    assert relay.changes() == []
    expect("OK", put, **watching, AlarmActions=[STOP])


def test_it_adds_revisions_only_to_its_own_family(granted, relay, direct, name):
    def revision(family, image):
        return {"family": family, "containerDefinitions": [{"name": "web", "image": image, "memory": 128}]}

    ecs = granted("ecs")
    direct("ecs").register_task_definition(**revision(f"{name}-theirs", "theirs"))
    expect(HELD, ecs.register_task_definition, **revision(f"{name}-theirs", "mine"))
    assert relay.changes() == []
    for image in ["one", "two", "three"]:
        expect("OK", ecs.register_task_definition, **revision(name, image))
    # As Terraform replaces one.
    for number in [1, 2, 3]:
        expect("OK", ecs.deregister_task_definition, taskDefinition=f"{name}:{number}")
    expect("OK", ecs.register_task_definition, **revision(name, "four"))


def test_it_adds_no_version_under_a_colleagues_name(granted, relay, direct, name):
    layer = {"LayerName": name, "Content": {"ZipFile": archive(b"")}}
    direct("lambda").publish_layer_version(**layer)
    expect(HELD, granted("lambda").publish_layer_version, **layer)
    expect(HELD, granted("batch").register_job_definition, jobDefinitionName=name, type="container")
    expect(HELD, granted("imagebuilder").create_component, name=name, semanticVersion="9.0.0", platform="Linux")
    # The relay cannot tell that this is a read.
    assert set(relay.changes()) <= {"POST /v1/describejobdefinitions"}


def test_it_lets_an_api_call_its_function(granted, name):
    trust = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
    role = granted("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}))
    code = {"Runtime": "python3.12", "Handler": "main.handle", "Code": {"ZipFile": archive(b"")}}
    granted("lambda").create_function(FunctionName=name, Role=role["Role"]["Arn"], **code)
    api = {"Principal": "apigateway.amazonaws.com", "SourceArn": "arn:aws:execute-api:us-east-1:000000000000:a/*"}
    permission = {"FunctionName": name, "StatementId": "api", "Action": "lambda:InvokeFunction"}
    expect("OK", granted("lambda").add_permission, **permission, **api)


def test_it_peers_with_no_other_account(granted, relay):
    ec2 = granted("ec2")
    mine = ec2.create_vpc(CidrBlock="10.8.0.0/16")["Vpc"]["VpcId"]
    expect(HELD, ec2.create_vpc_peering_connection, VpcId=mine, PeerVpcId="vpc-12345678", PeerOwnerId="111122223333")
    assert relay.changes() == ["CreateVpc"]
