"""The cost cap. No emulator has the Price List API, so the relay answers for it, in the documented format."""

import json
import math
from functools import partial

import pytest

from harness.marks import on_each_store
from harness.processes import ROOT
from harness.relay import Reply, answer, delay
from harness.rules import EVERYTHING
from harness.sdk import attempt, client, expect

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()
PRICES = {
    "Storage": ("GB-Mo", "0.0800000000"),
    "NAT Gateway": ("Hrs", "0.0450000000"),
    "t3.nano": ("Hrs", "0.0052000000"),
    "m5.24xlarge": ("Hrs", "4.6080000000"),
}
CAP = "fifty-dollars-a-month"


def price_list(exchange):
    filters = {one["Field"]: one["Value"] for one in json.loads(exchange.arrival.body)["Filters"]}
    unit, usd = PRICES[filters.get("instanceType") or filters["productFamily"]]
    dimension = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": usd}}
    product = {
        "product": {"sku": "SKU", "attributes": filters},
        "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}},
    }
    return Reply(200, json.dumps({"FormatVersion": "aws_v1", "PriceList": [json.dumps(product)]}).encode())


def volume(size):
    return {"AvailabilityZone": "us-east-1a", "Size": size, "VolumeType": "gp3"}


def test_the_cap_holds_what_a_broad_permit_would_let_through(serve, relay):
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = client(gateway.env(), "ec2").create_volume
    expect("OK", create, **volume(625))
    held = expect("CountersignHeld", create, **volume(626))
    assert "about $50.08 a month" in gateway.command("show", held.action).stdout
    assert (relay.changes(), relay.count("GetProducts")) == (["CreateVolume"], 1)
    gateway.approve()
    expect("OK", create, **volume(626))
    assert relay.changes() == ["CreateVolume"] * 2


@pytest.mark.parametrize(
    "fault",
    [
        answer(400, '{"__type":"AccessDeniedException"}'),
        answer(400, '{"__type":"ThrottlingException"}'),
        answer(200, '{"PriceList":[]}'),
        answer(200, '{"PriceList":["{"]}'),
    ],
)
def test_a_failed_estimate_counts_as_over_and_is_not_remembered(serve, relay, fault):
    relay.on("GetProducts", fault, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = client(gateway.env(), "ec2").create_volume
    expect("CountersignHeld", create, **volume(1))
    assert (gateway.hold()["rules"], relay.changes()) == (["fifty-dollars-a-month"], [])
    relay.heal()
    relay.on("GetProducts", price_list)
    expect("OK", create, **volume(2))


def test_an_approval_is_for_the_estimate_on_its_card(serve, relay, monkeypatch):
    relay.on("GetProducts", answer(400, '{"__type":"AccessDeniedException"}'), math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    create = partial(client(gateway.env(), "ec2").create_volume, **volume(1000))
    expect("CountersignHeld", create)
    gateway.approve()
    relay.heal()
    relay.on("GetProducts", price_list, math.inf)
    expect("CountersignHeld", create)
    gateway.approve()
    # A restart forgets the prices.
    monkeypatch.setitem(PRICES, "Storage", ("GB-Mo", "0.8000000000"))
    gateway.restart()
    expect("CountersignHeld", create)
    reasons = [line["reason"] for line in gateway.log() if "estimated cost" in line.get("reason", "")]
    assert [reason.split(" from ")[1] for reason in reasons] == [
        "not known to $80.00 a month",
        "$80.00 a month to $800.00 a month",
    ]
    assert relay.changes() == []
    gateway.approve()
    expect("OK", create)
    assert relay.changes() == ["CreateVolume"]


def test_a_template_costs_the_sum_of_its_resources(serve, relay, name):
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    resources = {
        "Disk": {"Type": "AWS::EC2::Volume", "Properties": volume({"Ref": "Size"})},
        "Nat": {"Type": "AWS::EC2::NatGateway", "Properties": {"SubnetId": "subnet-1"}},
    }
    body = json.dumps({"Parameters": {"Size": {"Type": "Number", "Default": 250}}, "Resources": resources})
    expect("CountersignHeld", client(gateway.env(), "cloudformation").create_stack, StackName=name, TemplateBody=body)
    assert gateway.hold()["cost"] == {"lines": [["Disk: volume", 2000], ["Nat: NAT gateway", 3285]], "gaps": []}
    assert relay.changes() == []


def test_no_price_is_asked_for_unless_a_rule_or_a_card_needs_it(serve, relay):
    expect("OK", client(serve(EVERYTHING).env(), "ec2").create_volume, **volume(1))
    assert relay.count("GetProducts") == 0


def table(name, writes):
    return {
        "TableName": name,
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "ProvisionedThroughput": {"ReadCapacityUnits": 1, "WriteCapacityUnits": writes},
    }


@pytest.fixture
def granted(serve, relay, name):
    """A gateway with the built-in rules, whose agent has the widest grant."""
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve()
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    gateway.grant(gateway.hold(), "--scope", "build")
    return gateway


def assert_capped(gateway, call, **arguments):
    action = expect("CountersignHeld", call, **arguments).action
    assert CAP in gateway.json("show", action)["rules"]
    return action


def test_no_grant_releases_what_is_dear_or_has_no_price(granted, relay, name):
    dynamodb, kinesis, control = (client(granted.env(), it) for it in ["dynamodb", "kinesis", "cloudcontrol"])
    assert_capped(granted, client(granted.env(), "shield").create_subscription)
    assert_capped(granted, client(granted.env(), "kendra").create_index, Name=name, RoleArn="role")
    assert_capped(granted, dynamodb.create_table, **table(name, 40_000))
    assert_capped(granted, kinesis.create_stream, StreamName=name, ShardCount=500)
    for kind, properties in [("AWS::Kinesis::Stream", {"ShardCount": 500}), ("AWS::Kendra::Index", {})]:
        body = json.dumps({"Resources": {"It": {"Type": kind, "Properties": properties}}})
        assert_capped(granted, client(granted.env(), "cloudformation").create_stack, StackName=name, TemplateBody=body)
        assert_capped(granted, control.create_resource, TypeName=kind, DesiredState=json.dumps(properties))
    assert relay.changes() == []
    expect("OK", dynamodb.create_table, **table(name, 5))
    capacity = table(name, 40_000)["ProvisionedThroughput"]
    assert_capped(granted, dynamodb.update_table, TableName=name, ProvisionedThroughput=capacity)
    assert relay.changes() == ["CreateTable"]


def test_a_start_or_a_resize_costs_what_it_would_leave_running(serve, relay, direct):
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve(DEFAULT + EVERYTHING)
    ec2, launch = client(gateway.env(), "ec2"), partial(direct("ec2").run_instances, MinCount=1, MaxCount=1)
    small, large = (
        launch(ImageId="ami-1", InstanceType=it)["Instances"][0]["InstanceId"] for it in ["t3.nano", "m5.24xlarge"]
    )
    disk = direct("ec2").create_volume(**volume(1))["VolumeId"]
    direct("ec2").stop_instances(InstanceIds=[small, large])
    assert_capped(gateway, ec2.start_instances, InstanceIds=[small, large])
    assert_capped(gateway, ec2.modify_instance_attribute, InstanceId=small, InstanceType={"Value": "m5.24xlarge"})
    assert_capped(gateway, ec2.modify_volume, VolumeId=disk, Size=1000)
    expect("OK", ec2.start_instances, InstanceIds=[small])
    expect("OK", ec2.modify_volume, VolumeId=disk, Size=2)
    assert relay.changes() == ["StartInstances", "ModifyVolume"]


@on_each_store
def test_the_cap_bounds_the_sum_under_a_grant(granted, relay, name, background):
    create = client(granted.env(), "ec2").create_volume
    calls = [background(attempt, create, **volume(200 + number)) for number in range(8)]
    assert sorted(call.result().code for call in calls) == ["CountersignHeld"] * 5 + ["OK"] * 3
    granted.restart()
    create = client(granted.env(), "ec2").create_volume
    held = assert_capped(granted, create, **volume(100))
    assert "over the cap" in granted.command("show", held).stdout
    expect("OK", client(granted.env(), "sqs").create_queue, QueueName=name)
    assert relay.count("CreateVolume") == 3
    granted.grant(granted.json("show", held))
    expect("OK", create, **volume(100))
    assert relay.count("CreateVolume") == 4


@pytest.mark.parametrize(("status", "code"), [(503, "RequestLimitExceeded"), (400, "InvalidParameterValue")])
def test_a_call_that_had_no_effect_costs_its_grant_nothing(granted, relay, status, code):
    error = f"<Response><Errors><Error><Code>{code}</Code><Message>no</Message></Error></Errors></Response>"
    relay.on("CreateVolume", answer(status, error))
    create = client(granted.env(), "ec2").create_volume
    expect(code, create, **volume(600))
    expect("OK", create, **volume(601))
    assert_capped(granted, create, **volume(602))


def test_a_grant_pays_only_for_what_an_update_changes(granted, relay, direct, name):
    dear = {"Type": "AWS::DynamoDB::Table", "Properties": table(name, 80)}
    stacks = client(granted.env(), "cloudformation")
    expect("OK", stacks.create_stack, StackName=name, TemplateBody=json.dumps({"Resources": {"Table": dear}}))
    direct("cloudformation").get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    body = json.dumps({"Resources": {"Table": dear, "Queue": {"Type": "AWS::SQS::Queue"}}})
    expect("OK", stacks.update_stack, StackName=name, TemplateBody=body)
    assert [grant["spent_cents"] for grant in granted.json("grants", "list")] == [3796 + 10]


@pytest.mark.parametrize("code", ["ThrottlingException", "AccessDeniedException"])
def test_a_person_can_release_what_the_price_list_never_prices(granted, relay, code):
    relay.heal()
    relay.on("GetProducts", answer(400, json.dumps({"__type": code})), math.inf)
    create = client(granted.env(), "ec2").create_volume
    card = granted.json("show", assert_capped(granted, create, **volume(1)))
    assert (card["cost"]["gaps"], relay.changes()) == ([f"volume: the Price List failed: {code}"], [])
    granted.approve(card)
    expect("OK", create, **volume(1))
    assert relay.changes() == ["CreateVolume"]


def test_what_a_free_name_or_type_would_hide_is_capped(granted, relay, direct, name):
    direct("kinesis").create_stream(StreamName=name, ShardCount=10)
    stream = direct("kinesis").describe_stream_summary(StreamName=name)["StreamDescriptionSummary"]["StreamARN"]
    kinesis, scaling, stacks = (client(granted.env(), it) for it in ["kinesis", "autoscaling", "cloudformation"])
    held = assert_capped(granted, kinesis.register_stream_consumer, StreamARN=stream, ConsumerName=name)
    assert "about $109.50 a month" in granted.command("show", held).stdout
    actions = [{"ScheduledActionName": name, "DesiredCapacity": 500}]
    schedule = scaling.batch_put_scheduled_update_group_action
    assert_capped(granted, schedule, AutoScalingGroupName=name, ScheduledUpdateGroupActions=actions)
    body = json.dumps({"Resources": {"It": {"Type": "AWS::Route53::TrafficPolicyInstance"}}})
    assert_capped(granted, stacks.create_stack, StackName=name, TemplateBody=body)
    assert relay.changes() == []


def volumes(count):
    """Each has a price of its own."""
    kinds = [volume(1) | {"VolumeType": f"kind{number}"} for number in range(count)]
    return {f"V{at}": {"Type": "AWS::EC2::Volume", "Properties": kind} for at, kind in enumerate(kinds)}


def test_the_wait_for_the_pace_of_lookups_leaves_no_gap_in_an_estimate(serve, relay, name):
    # At a third of the Price List's quota, these take 13 seconds.
    relay.on("GetProducts", price_list, math.inf)
    gateway = serve()
    create = client(gateway.env(), "cloudformation", read_timeout=60).create_stack
    expect("CountersignHeld", create, StackName=name, TemplateBody=json.dumps({"Resources": volumes(24)}))
    assert (gateway.hold()["cost"]["gaps"], relay.count("GetProducts")) == ([], 24)


def test_a_price_list_that_hangs_is_asked_once_for_a_whole_stack(gateway, relay, name):
    relay.on("GetProducts", delay(60), math.inf)
    create = client(gateway.env(), "cloudformation", read_timeout=60).create_stack
    expect("CountersignHeld", create, StackName=name, TemplateBody=json.dumps({"Resources": volumes(5)}))
    assert (len(gateway.hold()["cost"]["gaps"]), relay.count("GetProducts"), relay.changes()) == (5, 1, [])
