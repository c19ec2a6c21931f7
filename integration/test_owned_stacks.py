"""A stack gives the grants `own` and `build` nothing that a call of its own would not."""

import json
import math
import time

import pytest

from harness.processes import eventually
from harness.resources import PROTECT
from harness.sdk import attempt, expect
from test_ownership import DENIED, HELD, MAKERS_DESTROY, agent, make_queue, make_topic, refusal

SECRET = "{{resolve:secretsmanager:theirs}}"
THEIRS = "arn:aws:sqs:us-east-1:000000000000:orders"


def member(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


def stack(name, sections=None, **members):
    return {"StackName": name, "TemplateBody": json.dumps({"Resources": members} | (sections or {}))}


def parameter(value):
    return member("SSM::Parameter", Type="String", Value=value)


def complete(direct, name):
    describe = direct("cloudformation").describe_stacks
    eventually(lambda: describe(StackName=name)["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE")


@pytest.fixture(params=["own", "build"])
def create(request, gateway, name):
    expect(HELD, agent(gateway)("sns").create_topic, Name=f"{name}-first")
    gateway.grant(gateway.hold(), "--scope", request.param)
    return agent(gateway)("cloudformation").create_stack


def test_a_template_reads_no_secret(create, relay, direct, bucket, name):
    def nested(key, value):
        direct("s3").put_object(Bucket=bucket, Key=key, Body=stack(name, It=parameter(value))["TemplateBody"])
        return member("CloudFormation::Stack", TemplateURL=f"https://{bucket}.s3.amazonaws.com/{key}")

    hidden = {"Parameters": {"P": {"Type": "String", "NoEcho": True}}}
    stored = {"Parameters": {"P": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": "/theirs"}}}
    for request in [
        stack(name, It=parameter(SECRET)),
        stack(name, It=parameter({"Fn::Join": ["", [SECRET[:1], SECRET[1:]]]})),
        stack(name, hidden, It=parameter({"Ref": "P"}))
        | {"Parameters": [{"ParameterKey": "P", "ParameterValue": SECRET}]},
        stack(name, stored, It=parameter("plain")),
        stack(name, {"Outputs": {"O": {"Value": SECRET}}}, It=parameter("plain")),
        stack(name, It=nested("secret", SECRET)),
    ]:
        expect(HELD, create, **request)
    assert relay.changes() == []
    expect("OK", create, **stack(name, It=parameter("plain"), Inner=nested("plain", "plain")))


def test_a_template_names_nothing_of_anothers(create, relay, direct, name):
    def rule(arn):
        return member("Events::Rule", ScheduleExpression="rate(1 day)", Targets=[{"Id": "a", "Arn": arn}])

    def subnet(vpc):
        return member("EC2::Subnet", VpcId=vpc, CidrBlock="10.9.2.0/24")

    vpc = direct("ec2").create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    for outside in [
        subnet(vpc),
        subnet({"Fn::ImportValue": "vpc"}),
        member("SNS::Topic", Subscription=[{"Protocol": "sqs", "Endpoint": THEIRS}]),
        member("ECS::TaskDefinition", Family="web"),
        rule(THEIRS),
    ]:
        expect(HELD, create, **stack(name, It=outside))
    assert relay.changes() == []
    network = {"Vpc": member("EC2::VPC", CidrBlock="10.9.0.0/16"), "Subnet": subnet({"Ref": "Vpc"})}
    expect("OK", create, **stack(name, **network, Q=member("SQS::Queue"), Rule=rule({"Fn::GetAtt": ["Q", "Arn"]})))


def test_a_named_member_overwrites_nothing(create, relay, direct, name):
    def disabled(rule):
        return stack(name, It=member("Events::Rule", Name=rule, ScheduleExpression="rate(9 days)", State="DISABLED"))

    direct("events").put_rule(Name=name, ScheduleExpression="rate(1 day)")
    direct("events").put_rule(Name=f"{name}-kept", ScheduleExpression="rate(1 day)", Tags=[PROTECT])
    expect(HELD, create, **disabled(name))
    expect(DENIED, create, **disabled(f"{name}-kept"))
    relay.on("DescribeRule", refusal("AccessDeniedException"), math.inf)
    expect(HELD, create, **disabled(f"{name}-unread"))
    relay.heal()
    assert relay.changes() == []
    expect("OK", create, **disabled(f"{name}-free"))


def test_a_name_that_only_looks_generated_gives_nothing(serve, direct, name):
    mine, topic = agent(serve(MAKERS_DESTROY)), f"{name}-alerts-notifications"
    theirs = make_topic(direct, topic)
    members = {"Alerts": member("SNS::Topic", TopicName=topic), "Mine": member("SNS::Topic")}
    mine("cloudformation").create_stack(**stack(name, **members))
    complete(direct, name)
    made = direct("cloudformation").describe_stack_resource(StackName=name, LogicalResourceId="Mine")
    expect("OK", mine("sns").delete_topic, TopicArn=made["StackResourceDetail"]["PhysicalResourceId"])
    expect(DENIED, mine("sns").delete_topic, **theirs)


@pytest.mark.parametrize("route", ["stack", "stack-unread", "call-unread"])
def test_a_name_that_another_agent_takes_is_no_longer_its_first_makers(serve, relay, direct, name, route):
    gateway = serve(MAKERS_DESTROY)
    first, other = agent(gateway), agent(gateway, "other")
    made = make_topic(first, name)
    direct("sns").delete_topic(**made)
    if route.endswith("unread"):
        relay.on("GetTopicAttributes", refusal("AuthorizationError", 403), math.inf)
    if route.startswith("call"):
        make_topic(other, name)
    else:
        other("cloudformation").create_stack(**stack(name, It=member("SNS::Topic", TopicName=name)))
        complete(direct, name)
    relay.heal()
    if route == "stack-unread":
        # This has the stack followed.
        expect(DENIED, other("sns").delete_topic, **make_topic(direct, f"{name}-unowned"))
    expect(DENIED, first("sns").delete_topic, **made)


def test_a_throttled_stack_is_not_followed_for_every_call(serve, relay, direct, queue, name):
    gateway = serve(MAKERS_DESTROY)
    relay.on("ListStackResources", refusal("Throttling"), math.inf)
    agent(gateway)("cloudformation").create_stack(**stack(name, It=member("SQS::Queue")))
    complete(direct, name)
    relay.arrivals.clear()
    start = time.monotonic()
    for who in ["other"] * 4 + ["agent"] * 4:
        assert attempt(agent(gateway, who)("sqs").purge_queue, QueueUrl=queue).code == DENIED
    # The maker's first call may look, and the background does every 10 seconds.
    assert relay.count("DescribeStacks") <= 2 + (time.monotonic() - start) // 10


def test_a_stack_whose_members_may_not_be_listed_is_given_up(serve, relay, direct, name):
    mine, theirs = agent(serve(MAKERS_DESTROY)), make_queue(direct, name)
    relay.on("ListStackResources", refusal("AccessDenied", 403), math.inf)
    mine("cloudformation").create_stack(**stack(name, It=member("SQS::Queue")))
    complete(direct, name)
    for _ in range(3):
        expect(DENIED, mine("sqs").purge_queue, **theirs)
    assert relay.count("ListStackResources") == 1
