"""One approval, one call."""

import time
from functools import partial

import pytest

from harness.marks import on_both, on_each_store
from harness.resources import instances, launch, messages
from harness.rules import ASK_FIRST, forbid
from harness.sdk import attempt, client, expect

pytestmark = on_each_store


def sender(gateway, queue, agent="agent"):
    return partial(client(gateway.env(agent), "sqs").send_message, QueueUrl=queue, MessageBody="hello")


@on_both
def test_an_approval_is_used_once(gateway, direct, queue):
    send = sender(gateway, queue)
    held = expect("CountersignHeld", send)
    gateway.approve()
    assert messages(direct, queue) == 0
    assert expect("OK", send).action == held.action
    assert expect("CountersignHeld", send).action != held.action
    assert (messages(direct, queue), gateway.state_of(held.action)) == (1, "SUCCEEDED")


def test_of_fifty_concurrent_uses_one_passes(gateway, relay, queue, background):
    send = sender(gateway, queue)
    expect("CountersignHeld", send)
    gateway.approve()
    codes = [use.result().code for use in [background(attempt, send) for _ in range(50)]]
    assert (codes.count("OK"), relay.changes()) == (1, ["SendMessage"])


@pytest.mark.parametrize("change", [{"MessageBody": "hellO"}, {"DelaySeconds": 1}])
def test_a_changed_argument_is_another_call(gateway, relay, queue, change):
    send = sender(gateway, queue)
    expect("CountersignHeld", send)
    gateway.approve()
    expect("CountersignHeld", send, **change)
    assert relay.changes() == []
    expect("OK", send)


def test_another_agent_cannot_use_it(gateway, relay, queue):
    expect("CountersignHeld", sender(gateway, queue))
    gateway.approve()
    expect("CountersignHeld", sender(gateway, queue, "other"))
    assert relay.changes() == []


def test_it_does_not_reach_another_region(gateway, relay, name):
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    gateway.approve()
    expect("CountersignHeld", client(gateway.env(), "sqs", region="eu-west-1").create_queue, QueueName=name)
    assert relay.changes() == []


def test_it_expires(serve, relay, queue):
    gateway = serve(None, "--hold-expiry", "3s")
    send = sender(gateway, queue)
    held = expect("CountersignHeld", send)
    gateway.approve()
    time.sleep(3)
    assert attempt(send).status == 403
    assert (relay.changes(), gateway.state_of(held.action)) == ([], "EXPIRED")


def test_a_repeat_with_a_new_client_token_redeems_it(gateway, direct, name):
    run_instances = partial(client(gateway.env(), "ec2").run_instances, **launch(direct("ec2"), name))
    expect("CountersignHeld", run_instances)
    gateway.approve()
    expect("OK", run_instances)
    assert len(instances(direct, name)) == 1


def test_a_wrong_digest_approves_nothing(gateway, relay, queue):
    send = sender(gateway, queue)
    first, second = (expect("CountersignHeld", send, MessageBody=body).action for body in ["hello", "other"])
    digest = {hold["id"]: hold["digest"] for hold in gateway.holds()}[second]
    assert gateway.api("POST", f"/api/actions/{first}/approve", {"digest": digest}) == 409
    assert gateway.command("approve", first, "--digest", digest, check=False).returncode != 0
    assert gateway.command("approve", first, check=False).returncode != 0
    expect("CountersignHeld", send)
    assert relay.changes() == []


def test_no_approval_overrides_a_forbid(serve, relay, queue):
    gateway = serve(ASK_FIRST)
    expect("CountersignHeld", sender(gateway, queue))
    hold = gateway.hold()
    gateway.reload(ASK_FIRST + forbid("sqs:SendMessage"))
    assert gateway.api("POST", f"/api/actions/{hold['id']}/approve", {"digest": hold["digest"]}) == 422
    expect("CountersignDenied", sender(gateway, queue))
    assert relay.changes() == []


def test_a_forbid_added_after_the_approval_wins(serve, relay, queue):
    gateway = serve(ASK_FIRST)
    expect("CountersignHeld", sender(gateway, queue))
    gateway.approve()
    gateway.reload(ASK_FIRST + forbid("sqs:SendMessage"))
    expect("CountersignDenied", sender(gateway, queue))
    assert relay.changes() == []


def test_it_survives_a_restart_and_stays_used_after_another(gateway, relay, queue):
    expect("CountersignHeld", sender(gateway, queue))
    gateway.approve()
    gateway.restart()
    expect("OK", sender(gateway, queue))
    gateway.restart()
    assert (attempt(sender(gateway, queue)).status, relay.changes()) == (403, ["SendMessage"])
