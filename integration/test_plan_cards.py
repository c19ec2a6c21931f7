"""A Terraform plan's file is the agent's word: its card has the gateway's, and the wire is held to that card."""

import json
import math
import signal
from functools import partial

from harness.plans import approved, change, held, propose, terraform
from harness.processes import ROOT
from harness.relay import Reply, answer
from harness.resources import queues
from harness.rules import permit
from harness.sdk import client, expect

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()
NEW = {"id": True, "arn": True}


def topic_and_policy(name):
    topic = change("aws_sns_topic.topic", "create", after={"name": name}, after_unknown=NEW)
    policy = change("aws_sns_topic_policy.policy", "create", after={}, after_unknown={"arn": True, "policy": True})
    references = ["aws_sns_topic.topic.arn", "aws_sns_topic.topic"]
    return terraform(topic, policy, policy={"arn": references, "policy": references})


def set_policy(gateway, code, topic, principal):
    statement = {"Effect": "Allow", "Principal": principal, "Action": "sns:Publish", "Resource": topic}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    call = client(gateway.env(), "sns").set_topic_attributes
    return expect(code, call, TopicArn=topic, AttributeName="Policy", AttributeValue=policy).message


def test_what_exists_its_tags_and_its_values_come_from_aws(gateway, direct, name):
    made = direct("sqs").create_queue(QueueName=name, Attributes={"DelaySeconds": "7"}, tags={"env": "prod"})
    claimed = {"id": made["QueueUrl"], "name": "scratch", "tags": {"env": "dev"}, "delay_seconds": 1}
    plan = terraform(
        change("aws_sqs_queue.new", "create", after={"name": name}),
        change("aws_sqs_queue.slower", "update", claimed, claimed | {"delay_seconds": 9}),
        change("aws_sqs_queue.scratch", "delete", claimed),
    )
    card = held(gateway, plan)
    shown = gateway.command("show", card["id"]).stdout
    assert (card["confirm"], card["production"]) == (name, True)
    assert shown.index("DELETE aws_sqs_queue.scratch") < shown.index("change aws_sqs") < shown.index("add aws_sqs")
    assert f"acts on sqs:queue {name} (exists, in PRODUCTION)" in shown
    assert "EXISTS ALREADY" in shown
    assert "DelaySeconds from 7 to 9" in shown


def test_a_replacement_deletes_and_makes_one_of_the_same_name(gateway, direct, relay, name):
    direct("iam").create_user(UserName=name)
    before = {"id": name, "name": name, "path": "/"}
    after = {"name": name, "path": "/", "permissions_boundary": None, "tags": {"a": "b"}}
    card = approved(gateway, terraform(change("aws_iam_user.a", "delete,create", before, after)))
    assert card["summary"].endswith("1 to replace.")
    iam = client(gateway.env(), "iam")
    expect("OK", iam.delete_user, UserName=name)
    expect("OK", iam.create_user, UserName=name, Path="/", Tags=[{"Key": "a", "Value": "b"}])
    expect("CountersignHeld", iam.delete_user, UserName=name)
    assert relay.changes() == ["DeleteUser", "CreateUser"]


def test_a_document_that_is_not_known_has_no_finding_and_no_subject_beyond_the_card(gateway, direct, relay, name):
    other = direct("sns").create_topic(Name=f"{name}-other")["TopicArn"]
    card = approved(gateway, topic_and_policy(name))
    assert "AttributeValue = (built from aws_sns_topic.topic.arn)" in gateway.command("show", card["id"]).stdout
    topic = client(gateway.env(), "sns").create_topic(Name=name)["TopicArn"]
    assert "the finding `public-access`" in set_policy(gateway, "CountersignHeld", topic, "*")
    set_policy(gateway, "CountersignHeld", other, {"Service": "events.amazonaws.com"})
    assert relay.changes() == ["CreateTopic"]
    set_policy(gateway, "OK", topic, {"Service": "events.amazonaws.com"})


def test_a_step_that_a_rule_permits_still_gives_its_id_also_after_a_crash(serve, name):
    gateway = serve(DEFAULT + permit("sns:CreateTopic"))
    approved(gateway, topic_and_policy(name))
    topic = client(gateway.env(), "sns").create_topic(Name=name)["TopicArn"]
    gateway.restart()
    set_policy(gateway, "OK", topic, {"Service": "events.amazonaws.com"})


def test_a_create_that_differs_takes_its_steps_place_once_a_person_approves_that(gateway, relay, name):
    plan = approved(gateway, topic_and_policy(name))
    create = partial(client(gateway.env(), "sns").create_topic, Name=name, Attributes={"DisplayName": "Other"})
    expect("CountersignHeld", create)
    hold = gateway.hold()
    assert "will take what it makes for aws_sns_topic.topic" in gateway.command("show", hold["id"]).stdout
    gateway.approve(hold)
    set_policy(gateway, "OK", create()["TopicArn"], {"Service": "events.amazonaws.com"})
    assert "2 of 2 steps done" in gateway.command("show", plan["id"]).stdout
    expect("CountersignHeld", client(gateway.env(), "sns").create_topic, Name=name)
    assert relay.changes() == ["CreateTopic", "SetTopicAttributes"]


def test_an_approval_from_before_the_plan_gives_no_place_in_it(gateway, relay, name):
    create = partial(client(gateway.env(), "sns").create_topic, Name=f"{name}-other")
    expect("CountersignHeld", create)
    gateway.approve()
    approved(gateway, topic_and_policy(name))
    expect("CountersignHeld", create)
    assert ([each["name"] for each in gateway.hold()["findings"]], relay.changes()) == (["replaces-step"], [])


def test_a_create_of_what_exists_takes_no_steps_place(gateway, direct, name):
    other = direct("sns").create_topic(Name=f"{name}-other")["TopicArn"]
    approved(gateway, topic_and_policy(name))
    create = partial(client(gateway.env(), "sns").create_topic, Name=f"{name}-other")
    expect("CountersignHeld", create)
    assert gateway.approve()["findings"] == []
    create()
    set_policy(gateway, "CountersignHeld", other, {"Service": "events.amazonaws.com"})


def test_a_call_costs_no_more_than_its_card_said(gateway, relay):
    def price(usd):
        dimension = {"unit": "GB-Mo", "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": usd}}
        product = {"product": {"attributes": {}}, "terms": {"OnDemand": {"t": {"priceDimensions": {"d": dimension}}}}}
        relay.heal()
        relay.on(
            "GetProducts", lambda _: Reply(200, json.dumps({"PriceList": [json.dumps(product)]}).encode()), math.inf
        )

    price("0.08")
    after = {"availability_zone": "us-east-1a", "size": 1000, "type": "gp3"}
    card = approved(gateway, terraform(*[change(f"aws_ebs_volume.{each}", "create", after=after) for each in "ab"]))
    assert "about $160.00 a month" in gateway.command("show", card["id"]).stdout
    volume = {"AvailabilityZone": "us-east-1a", "Size": 1000, "VolumeType": "gp3"}
    expect("OK", client(gateway.env(), "ec2").create_volume, **volume)
    price("0.16")
    # Prices are kept in memory.
    gateway.restart(signal.SIGTERM)
    assert "it costs $160.00" in expect("CountersignHeld", client(gateway.env(), "ec2").create_volume, **volume).message
    assert relay.changes() == ["CreateVolume"]


def test_sensitive_values_are_masked_and_stored_encrypted(gateway, name):
    secret, after = "plain words nobody guesses", {"name": name, "event_bus_name": "default"}
    after |= {"description": f"It is {secret}", "schedule_expression": "rate(1 hour)"}
    rule = change("aws_cloudwatch_event_rule.a", "create", after=after)
    outside = change("random_pet.a", "create", after={"id": secret}, after_sensitive={"id": True})
    card = held(gateway, terraform(rule, outside), "--why", f"because {secret}")
    assert "Description = It is [secret " in gateway.command("show", card["id"]).stdout
    assert secret in json.dumps(gateway.api_json("POST", f"/api/actions/{card['id']}/reveal"))
    gateway.approve(card)
    sent = {"Name": name, "EventBusName": "default", "Description": after["description"]}
    put = client(gateway.env(), "events").put_rule
    expect("CountersignHeld", put, **sent, ScheduleExpression="rate(2 hours)")
    expect("OK", put, **sent, ScheduleExpression="rate(1 hour)")
    assert secret.encode() not in gateway.stored_bytes()


def test_what_a_plan_made_can_be_read_back_by_its_agent_until_that_is_withdrawn(gateway, direct, name):
    direct("ssm").put_parameter(Name=f"{name}-other", Type="SecureString", Value="theirs")
    after = {"name": name, "type": "SecureString", "value": "ours"}
    card = approved(gateway, terraform(change("aws_ssm_parameter.a", "create", after=after)))
    assert "For 90 days the agent may also read back" in card["cautions"][-1]
    ssm = client(gateway.env(), "ssm")
    ssm.put_parameter(Name=name, Type="SecureString", Value="ours")
    assert ssm.get_parameter(Name=name, WithDecryption=True)["Parameter"]["Value"] == "ours"
    expect("CountersignHeld", ssm.get_parameter, Name=f"{name}-other", WithDecryption=True)
    expect("CountersignHeld", ssm.get_parameters, Names=[name, f"{name}-other"], WithDecryption=True)
    expect("CountersignHeld", client(gateway.env("other"), "ssm").get_parameter, Name=name, WithDecryption=True)
    gateway.command("reject", card["id"])
    expect("CountersignHeld", ssm.get_parameter, Name=name, WithDecryption=True)


def test_reading_back_outlives_the_plan(serve, name):
    gateway = serve(None, "--hold-expiry", "6s")
    after = {"name": name, "type": "SecureString", "value": "ours"}
    card = approved(gateway, terraform(change("aws_ssm_parameter.a", "create", after=after)))
    ssm = client(gateway.env(), "ssm")
    ssm.put_parameter(Name=name, Type="SecureString", Value="ours")
    gateway.await_state(card["id"], "SUCCEEDED")
    expect("OK", ssm.get_parameter, Name=name, WithDecryption=True)
    gateway.command("reject", card["id"])
    expect("CountersignHeld", ssm.get_parameter, Name=name, WithDecryption=True)


def test_a_step_of_an_unknown_type_is_marked_and_its_calls_are_held(gateway, direct, name):
    known = change("aws_sqs_queue.a", "create", after={"name": name})
    card = approved(gateway, terraform(known, change("awscc_sqs_queue.b", "create", after={"name": f"{name}-b"})))
    assert 'NOT COVERED: the calls of "awscc_sqs_queue" are not known' in gateway.command("show", card["id"]).stdout
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=f"{name}-b")
    expect("OK", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert queues(direct, name) == 1


def test_the_agents_words_stay_text_on_the_card(gateway, name):
    queue = change("aws_sqs_queue.a", "create", after={"name": name}) | {"address": "a\n  why  \x1b[2J"}
    shown = gateway.command("show", held(gateway, terraform(queue), "--why", "\x1b[31m")["id"]).stdout
    assert "\x1b" not in shown
    assert r"add a\n  why  \u{1b}[2J" in shown


def test_two_thousand_resources_are_one_card(gateway, relay):
    after = {"cidr_block": "10.0.0.0/16", "tags": {"Name": "x"}}
    card = approved(gateway, terraform(*[change(f"aws_vpc.v{n}", "create", after=after) for n in range(2000)]))
    assert card["summary"].endswith("2000 to add.")
    tags = [{"ResourceType": "vpc", "Tags": [{"Key": "Name", "Value": "x"}]}]
    expect("OK", client(gateway.env(), "ec2").create_vpc, CidrBlock="10.0.0.0/16", TagSpecifications=tags)
    assert (len(gateway.json("show", card["id"])["undone"]), relay.changes()) == (1999, ["CreateVpc"])
    assert "the limit is 10000" in propose(gateway, terraform(*[change("aws_vpc.a", "create")] * 10_001)).stderr


def test_a_plan_of_only_unknown_types_is_shown_all_the_same(gateway):
    card = held(gateway, terraform(change("aws_made_up.a", "create", after={})))
    assert "NOT COVERED" in card["steps"][0]["remarks"][0]


def test_a_colleagues_topic_does_not_pass_for_the_new_one_where_a_rule_permits_the_create(serve, direct, relay):
    gateway, theirs = serve(DEFAULT + permit("sns:CreateTopic")), "terraform-20240101000000000000000001"
    topic = direct("sns").create_topic(Name=theirs)["TopicArn"]
    plan = topic_and_policy(None)
    plan["resource_changes"][0]["change"]["after_unknown"] = NEW | {"name": True}
    approved(gateway, plan)
    expect("OK", client(gateway.env(), "sns").create_topic, Name=theirs)
    set_policy(gateway, "CountersignHeld", topic, {"Service": "events.amazonaws.com"})
    assert relay.changes() == ["CreateTopic"]


def test_an_old_resource_that_aws_gives_for_a_repeated_token_is_not_the_plans(gateway, direct, relay):
    theirs = direct("ec2").create_volume(AvailabilityZone="us-east-1a", Size=1)["VolumeId"]
    volume = change(
        "aws_ebs_volume.a", "create", after={"availability_zone": "us-east-1a", "size": 1}, after_unknown=NEW
    )
    attach = {"device_name": "/dev/sdf", "instance_id": "i-0123456789abcdef0"}
    attach = change("aws_volume_attachment.attach", "create", after=attach, after_unknown={"volume_id": True})
    approved(gateway, terraform(volume, attach, attach={"volume_id": ["aws_ebs_volume.a.id"]}))
    relay.on("CreateVolume", answer(200, f"<CreateVolumeResponse><volumeId>{theirs}</volumeId></CreateVolumeResponse>"))
    ec2 = client(gateway.env(), "ec2")
    ec2.create_volume(AvailabilityZone="us-east-1a", Size=1, ClientToken="theirs")
    sent = {"Device": "/dev/sdf", "InstanceId": "i-0123456789abcdef0", "VolumeId": theirs}
    assert (
        "where VolumeId is `(from aws_ebs_volume.a.id)`" in expect("CountersignHeld", ec2.attach_volume, **sent).message
    )
