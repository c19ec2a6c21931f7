"""A held call waits for a person, and nothing happens meanwhile."""

import json
import time
from functools import partial

from harness import raw
from harness.marks import on_both, on_each_store
from harness.resources import messages, queues
from harness.sdk import attempt, client, expect

pytestmark = on_each_store


def test_holds_says_what_would_be_done(gateway, queue, name):
    held = expect("CountersignHeld", client(gateway.env("builder"), "sqs").delete_queue, QueueUrl=queue)
    hold = gateway.hold()
    described = [hold[field] for field in ["id", "agent", "operation", "region", "params", "findings"]]
    assert described == [held.action, "builder", "sqs:DeleteQueue", "us-east-1", {"QueueUrl": queue}, []]
    assert [target["arn"] for target in hold["targets"]] == [f"arn:aws:sqs:us-east-1:000000000000:{name}"]
    assert "sqs:DeleteQueue" in gateway.command("holds").stdout
    assert name in gateway.command("show", held.action).stdout


@on_both
def test_the_cli_waits_and_simply_succeeds_when_approved(serve, direct, name, background):
    gateway = serve(wait=None)
    command = background(gateway.agent_shell, "aws", "sqs", "create-queue", "--queue-name", name)
    hold = gateway.hold()
    assert queues(direct, name) == 0
    gateway.approve(hold)
    assert name in json.loads(command.result().stdout)["QueueUrl"]
    assert queues(direct, name) == 1


def test_hold_wait_caps_the_wait(serve, name):
    sqs = client(serve(wait="1s").env(), "sqs")
    started = time.monotonic()
    expect("CountersignHeld", sqs.create_queue, QueueName=name)
    assert 1 <= time.monotonic() - started < 30


def test_repeats_join_one_hold(gateway, name):
    sqs = client(gateway.env(), "sqs")
    actions = {expect("CountersignHeld", sqs.create_queue, QueueName=name).action for _ in range(3)}
    assert actions == {gateway.hold()["id"]}


def test_the_same_call_from_another_client_joins_it(gateway, name):
    held = expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    as_query = raw.query(gateway.env(), "sqs", "2012-11-05", "CreateQueue", QueueName=name).signed().send()
    assert as_query.headers["x-countersign-action"] == held.action == gateway.hold()["id"]


def test_an_sdk_that_times_out_keeps_its_place(serve, direct, queue, background):
    gateway = serve(wait=None)
    sqs = client(gateway.env(), "sqs", attempts=10, read_timeout=0.5)
    call = background(sqs.send_message, QueueUrl=queue, MessageBody="hello")
    gateway.hold()
    time.sleep(2)
    gateway.approve()
    assert call.result()["ResponseMetadata"]["RetryAttempts"] > 0
    assert messages(direct, queue) == 1


def test_nothing_is_sent_for_a_client_that_has_gone(serve, relay, name):
    gateway = serve(wait=None)
    request = raw.query(gateway.env(), "sns", "2010-03-31", "CreateTopic", Name=name).signed()
    with request.connect() as connection:
        connection.sendall(request.head() + request.body)
        hold = gateway.hold()
    gateway.approve(hold)
    time.sleep(0.5)
    assert (relay.changes(), gateway.state_of(hold["id"])) == ([], "AUTHORIZED")


def test_a_hold_expires_into_a_denial(serve, relay, name):
    gateway = serve(None, "--hold-expiry", "1s", wait=None)
    denied = expect("CountersignDenied", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert (relay.changes(), gateway.holds(), gateway.state_of(denied.action)) == ([], [], "EXPIRED")


def test_an_expired_hold_cannot_be_approved(serve, name):
    gateway = serve(None, "--hold-expiry", "2s")
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    hold = gateway.hold()
    gateway.await_state(hold["id"], "EXPIRED")
    assert gateway.command("approve", hold["id"], "--digest", hold["digest"], check=False).returncode != 0


def test_a_hold_survives_a_crash(gateway, direct, name):
    create = partial(client(gateway.env(), "sqs").create_queue, QueueName=name)
    expect("CountersignHeld", create)
    before = gateway.hold()
    gateway.restart()
    assert gateway.hold()["params"] == before["params"]
    gateway.approve(before)
    assert (expect("OK", create).action, queues(direct, name)) == (before["id"], 1)


def test_a_rejection_tells_the_agent_why_and_sticks(serve, relay, name, background):
    gateway = serve(wait=None)
    create = partial(client(gateway.env(), "sns").create_topic, Name=name)
    waiting = background(attempt, create)
    action = gateway.hold()["id"]
    gateway.command("reject", action, "--reason", "use <the old> topic & retry")
    for denied in [waiting.result(), attempt(create)]:
        assert denied.code == "CountersignDenied"
        assert "use <the old> topic & retry" in denied.message
    assert (relay.changes(), gateway.holds(), gateway.state_of(action)) == ([], [], "REJECTED")


def test_a_card_names_the_earlier_try_at_the_same_thing(gateway, queue):
    send = partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue)
    first = expect("CountersignHeld", send, MessageBody="one way").action
    assert gateway.hold()["earlier"] == []
    gateway.command("reject", first, "--reason", "no")
    expect("CountersignHeld", send, MessageBody="another way")
    assert gateway.hold()["earlier"] == [{"action": first, "state": "REJECTED"}]
