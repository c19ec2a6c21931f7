"""Retries, throttling and lost answers never repeat an effect."""

import math
import threading
from functools import partial

import pytest
from botocore import xform_name

from harness import raw
from harness.marks import on_both, on_each_store
from harness.processes import eventually
from harness.relay import answer, delay, drop_after, drop_before, drop_during
from harness.resources import instances, launch, make_instances, messages, queues
from harness.rules import EVERYTHING
from harness.sdk import attempt, client, expect

pytestmark = on_each_store

THROTTLED = answer(400, '{"__type":"ThrottlingException","message":"Rate exceeded"}')


@pytest.fixture
def open_gateway(serve):
    return serve(EVERYTHING)


def sender(gateway, queue, **options):
    return partial(client(gateway.env(), "sqs", **options).send_message, QueueUrl=queue, MessageBody="hello")


def one_invocation(gateway, queue):
    """A request that, sent again, looks like an SDK's retry."""
    request = raw.query(gateway.env(), "sqs", "2012-11-05", "SendMessage", QueueUrl=queue, MessageBody="hello")
    return request.plus(("amz-sdk-invocation-id", "0f0e0d0c-0b0a-4908-8706-050403020100")).signed()


def test_two_deliberate_calls_have_two_effects(open_gateway, direct, queue):
    send = sender(open_gateway, queue)
    assert send()["MessageId"] != send()["MessageId"]
    assert messages(direct, queue) == 2


def test_a_retry_gets_the_first_answer(open_gateway, direct, queue):
    request = one_invocation(open_gateway, queue)
    first, second = request.send(), request.send()
    assert (first.status, second.status, second.body, messages(direct, queue)) == (200, 200, first.body, 1)


def test_a_retry_after_a_crash_is_told_that_it_is_done(open_gateway, direct, queue):
    request = one_invocation(open_gateway, queue)
    assert request.send().status == 200
    open_gateway.restart()
    assert request.send().says(403, "CountersignAlreadyDone")
    assert messages(direct, queue) == 1


@on_both
def test_an_approved_call_that_outlasts_the_sdks_timeout_is_made_once(gateway, relay, direct, name):
    params = launch(direct("ec2"), name)
    expect("CountersignHeld", client(gateway.env(), "ec2").run_instances, **params)
    gateway.approve()
    relay.on("RunInstances", delay(2.5))
    launched = client(gateway.env(), "ec2", attempts=10, read_timeout=1).run_instances(**params)
    assert launched["ResponseMetadata"]["RetryAttempts"] > 0
    assert instances(direct, name) == [launched["Instances"][0]["InstanceId"]]


def test_a_client_that_hangs_up_does_not_cancel_the_call(open_gateway, relay, queue):
    relay.on("SendMessage", delay(30, until := threading.Event()))
    request = one_invocation(open_gateway, queue)
    with request.connect() as connection:
        connection.sendall(request.head() + request.body)
        eventually(relay.changes)
    until.set()
    eventually(lambda: [line for line in open_gateway.log() if line.get("state") == "SUCCEEDED"])
    assert (request.send().status, relay.changes()) == (200, ["SendMessage"])


def test_throttling_passes_through_and_uses_up_no_approval(gateway, relay, direct, queue):
    expect("CountersignHeld", sender(gateway, queue))
    gateway.approve()
    relay.on("SendMessage", THROTTLED, 2)
    expect("ThrottlingException", sender(gateway, queue))
    expect("OK", sender(gateway, queue, attempts=3))
    assert (relay.count("SendMessage"), messages(direct, queue)) == (3, 1)


@pytest.mark.parametrize(
    ("service", "operation", "params", "code", "told"),
    [
        ("stepfunctions", "SendTaskFailure", {"taskToken": "stale"}, "InvalidToken", "InvalidToken"),
        ("stepfunctions", "ListStateMachines", {"nextToken": "stale"}, "InvalidToken", "InvalidToken"),
        ("stepfunctions", "ListStateMachines", {}, "ExpiredTokenException", "CountersignUnavailable"),
        ("kinesis", "ListStreams", {}, "InvalidToken", "CountersignUnavailable"),
    ],
)
def test_a_token_of_the_agents_is_not_blamed_on_the_gateway(serve, relay, service, operation, params, code, told):
    relay.on(operation, answer(400, f'{{"__type": "{code}"}}'), 1)
    expect(told, getattr(client(serve(EVERYTHING).env(), service), xform_name(operation)), **params)
    assert relay.count(operation) == 1


def test_expired_credentials_are_blamed_on_the_gateway_and_use_up_no_approval(gateway, relay, direct, queue):
    expect("CountersignHeld", sender(gateway, queue))
    gateway.approve()
    relay.on("SendMessage", answer(400, '{"__type": "ExpiredTokenException", "message": "token real-token"}'), 1)
    refused = expect("CountersignUnavailable", sender(gateway, queue))
    assert ("gateway's own credentials" in refused.message, "real-token" in refused.message) == (True, False)
    expect("OK", sender(gateway, queue))
    assert messages(direct, queue) == 1


def test_an_unreachable_upstream_uses_up_no_approval(gateway, relay, direct, name):
    create = partial(client(gateway.env(), "ec2").create_vpc, CidrBlock="10.0.0.0/16")
    expect("CountersignHeld", create)
    gateway.approve()
    relay.close()
    assert expect("CountersignUnavailable", create).status == 503
    relay.open()
    expect("OK", create)
    assert relay.changes() == ["CreateVpc"]


def test_a_refusal_by_aws_is_a_failure(open_gateway, name):
    failed = expect("NoSuchEntity", client(open_gateway.env(), "iam").delete_role, RoleName=name)
    assert open_gateway.state_of(failed.action) == "FAILED"


def test_an_error_inside_a_200_is_a_failure(open_gateway, relay, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="from", Body=b"x")
    relay.on("PUT */to", answer(200, "<Error><Code>AccessDenied</Code><Message>No</Message></Error>"))
    s3 = client(open_gateway.env(), "s3")
    failed = expect("AccessDenied", s3.copy_object, Bucket=bucket, Key="to", CopySource=f"{bucket}/from")
    assert open_gateway.state_of(failed.action) == "FAILED"


def test_a_read_whose_answer_is_lost_is_simply_retried(gateway, relay):
    relay.on("ListQueues", drop_after)
    expect("OK", client(gateway.env(), "sqs", attempts=3).list_queues)


@pytest.mark.parametrize(
    ("fault", "effects"),
    [(drop_before, 0), (drop_during, 1), (drop_after, 1), (answer(500), 0)],
    ids=["before", "during", "after", "500"],
)
def test_a_change_with_no_trustworthy_answer_is_unknown_and_not_repeated(
    open_gateway, relay, direct, queue, fault, effects
):
    relay.on("SendMessage", fault)
    send = sender(open_gateway, queue, attempts=3)
    unknown = expect("CountersignUnknown", send)
    assert attempt(send).status == 403
    assert (open_gateway.state_of(unknown.action), relay.changes()) == ("UNKNOWN", ["SendMessage"])
    assert messages(direct, queue) == effects


@pytest.mark.parametrize(("verdict", "code", "sent"), [("failed", "OK", 2), ("succeeded", "CountersignAlreadyDone", 1)])
def test_a_person_resolves_what_no_probe_can(open_gateway, relay, queue, verdict, code, sent):
    relay.on("SendMessage", drop_before)
    unknown = expect("CountersignUnknown", sender(open_gateway, queue))
    open_gateway.command("resolve", unknown.action, verdict)
    expect(code, sender(open_gateway, queue))
    assert (open_gateway.state_of(unknown.action), relay.count("SendMessage")) == (verdict.upper(), sent)


@on_both
@pytest.mark.parametrize("fault", [drop_during, drop_after])
def test_a_probe_finds_what_was_created_and_the_repeat_is_told(open_gateway, relay, name, fault):
    relay.on("CreateSecret", fault)
    create = partial(client(open_gateway.env(), "secretsmanager").create_secret, Name=name, SecretString="x")
    action = attempt(create).action
    open_gateway.await_state(action, "SUCCEEDED")
    assert name in expect("CountersignAlreadyDone", create).message
    assert any(name in line.get("evidence", "") for line in open_gateway.log() if line.get("action") == action)
    assert relay.changes() == ["CreateSecret"]


@on_both
def test_a_probe_sees_a_state_change(open_gateway, relay, direct, name):
    relay.on("TerminateInstances", drop_after)
    lost = attempt(client(open_gateway.env(), "ec2").terminate_instances, InstanceIds=make_instances(direct, name))
    open_gateway.await_state(lost.action, "SUCCEEDED")
    assert relay.changes() == ["TerminateInstances"]


def test_one_not_found_does_not_prove_that_a_create_failed(open_gateway, relay, direct, name):
    relay.on("CreateQueue", drop_before)
    unknown = expect("CountersignUnknown", client(open_gateway.env(), "sqs").create_queue, QueueName=name)
    direct("sqs").create_queue(QueueName=name)
    open_gateway.await_state(unknown.action, "SUCCEEDED")


def test_probing_goes_on_in_the_background(open_gateway, relay, name):
    def lose_this_and_all_that_follows(exchange):
        relay.on("*", drop_before, math.inf)
        exchange.forward()

    relay.on("CreateQueue", lose_this_and_all_that_follows)
    unknown = expect("CountersignUnknown", client(open_gateway.env(), "sqs").create_queue, QueueName=name)
    relay.heal()
    open_gateway.await_state(unknown.action, "SUCCEEDED")


def test_what_a_crash_left_executing_is_settled_after_the_restart(open_gateway, relay, direct, name, background):
    relay.on("CreateQueue", delay(30))
    background(client(open_gateway.env(), "sqs").create_queue, QueueName=name)
    eventually(lambda: queues(direct, name))
    open_gateway.restart()
    (action,) = {line["action"] for line in open_gateway.log() if line.get("operation") == "sqs:CreateQueue"}
    open_gateway.await_state(action, "SUCCEEDED")
    assert "UNKNOWN" in [line["state"] for line in open_gateway.log() if line.get("action") == action]
    assert relay.changes() == ["CreateQueue"]
