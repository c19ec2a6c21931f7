"""A grant allows calls like a held one, within its bounds."""

import time
from functools import partial

import pytest

from harness.marks import on_each_store
from harness.resources import make_table, messages
from harness.rules import ASK_FIRST, forbid
from harness.sdk import attempt, client, expect

pytestmark = on_each_store


@pytest.fixture
def granted(serve, queue):
    """Grants what a held SendMessage offers; gives the gateway, and a way to send other messages."""

    def granted(*flags, rules=None):
        gateway = serve(rules)
        send = partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue)
        expect("CountersignHeld", send, MessageBody="first")
        gateway.grant(gateway.hold(), *flags)
        return gateway, send

    return granted


def test_its_count_holds_under_concurrency_and_across_a_restart(granted, direct, queue, background):
    gateway, send = granted("--count", "5")
    expect("OK", send, MessageBody="before")
    gateway.restart()
    codes = [call.result().code for call in [background(attempt, send, MessageBody=str(n)) for n in range(20)]]
    assert (codes.count("CountersignHeld"), messages(direct, queue)) == (16, 5)


def test_it_expires(granted, relay):
    _, send = granted("--for", "1s")
    time.sleep(1)
    expect("CountersignHeld", send, MessageBody="late")
    assert relay.changes() == []


def test_each_use_names_it_and_it_can_be_revoked(granted, relay):
    gateway, send = granted()
    used = expect("OK", send, MessageBody="before")
    (grant,) = gateway.json("grants", "list")
    assert grant["id"] in [line.get("grant") for line in gateway.log() if line.get("action") == used.action]
    gateway.command("grants", "revoke", grant["id"])
    expect("CountersignHeld", send, MessageBody="after")
    assert relay.changes() == ["SendMessage"]


def test_it_is_for_one_agent_and_its_scope(granted, relay, direct, queue, name):
    gateway, send = granted("--scope", "targets")
    elsewhere = direct("sqs").create_queue(QueueName=f"{name}-other")["QueueUrl"]
    expect("CountersignHeld", send, MessageBody="x", QueueUrl=elsewhere)
    expect("CountersignHeld", client(gateway.env(), "sqs").purge_queue, QueueUrl=queue)
    expect("CountersignHeld", client(gateway.env("other"), "sqs").send_message, QueueUrl=queue, MessageBody="x")
    assert relay.changes() == []


def test_it_beats_no_forbid_and_no_hold(granted, relay):
    careful = '@id("careful") @hold("Why") permit (principal, action == Action::"sqs:SendMessage", resource)'
    careful += ' when { context.params.MessageBody == "careful" };'
    _, send = granted(rules=ASK_FIRST + careful + forbid("sqs:SendMessage", 'context.params.MessageBody == "never"'))
    expect("CountersignHeld", send, MessageBody="careful")
    expect("CountersignDenied", send, MessageBody="never")
    assert relay.changes() == []


def test_it_beats_no_finding(gateway, relay, name):
    ec2 = client(gateway.env(), "ec2")
    expect("CountersignHeld", ec2.create_security_group, GroupName=name, Description=name)
    gateway.grant(gateway.hold(), "--scope", "build")
    group = ec2.create_security_group(GroupName=name, Description=name)["GroupId"]
    ssh = partial(ec2.authorize_security_group_ingress, GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22)
    expect("CountersignHeld", ssh, CidrIp="0.0.0.0/0")
    expect("OK", ssh, CidrIp="10.0.0.0/16")
    assert relay.changes() == ["CreateSecurityGroup", "AuthorizeSecurityGroupIngress"]


def test_a_stop_voids_it(granted, relay):
    gateway, send = granted()
    gateway.command("stop")
    gateway.command("resume")
    expect("CountersignHeld", send, MessageBody="after")
    assert relay.changes() == []


@pytest.mark.parametrize("scope", ["operation", "writes"])
def test_it_changes_production_only_where_its_card_named_it(gateway, direct, queue, name, scope):
    other = direct("sqs").create_queue(QueueName=f"{name}-other", tags={"environment": "prod"})["QueueUrl"]
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"Stage": "PROD"})
    send = client(gateway.env(), "sqs").send_message
    expect("CountersignHeld", send, QueueUrl=queue, MessageBody="first")
    gateway.grant(gateway.hold(), "--scope", scope)
    expect("OK", send, QueueUrl=queue, MessageBody="second")
    expect("CountersignHeld", send, QueueUrl=other, MessageBody="third")
    assert (messages(direct, queue), messages(direct, other)) == (1, 0)


@pytest.mark.parametrize("flags", [[], ["--scope", "operation"]], ids=["default", "operation"])
def test_it_destroys_only_the_table_that_its_card_named(gateway, relay, direct, name, flags):
    make_table(direct, name)
    make_table(direct, f"{name}-other")
    delete = client(gateway.env(), "dynamodb").delete_table
    expect("CountersignHeld", delete, TableName=name)
    gateway.grant(gateway.hold(), *flags)
    expect("OK", delete, TableName=name)
    expect("CountersignHeld", delete, TableName=f"{name}-other")
    assert relay.changes() == ["DeleteTable"]
