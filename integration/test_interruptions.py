"""What happens between a decision and its end: twins, slow senders, stale answers and stale addresses."""

import json
import signal
import socket
from functools import partial
from urllib.parse import urlsplit

import pytest

from harness import raw
from harness.processes import eventually
from harness.relay import answer, drop_after
from harness.resources import make_instances, messages
from harness.rules import EVERYTHING
from harness.sdk import attempt, client, expect


def test_a_parameter_that_could_not_be_stored_is_refused_and_the_gateway_goes_on(gateway, name):
    create = partial(client(gateway.env(), "sqs").create_queue, QueueName=name)
    expect("CountersignRefused", create, tags={"$serde_json::private::RawValue": "x"})
    expect("CountersignHeld", create)


def test_after_a_crash_no_token_goes_to_whoever_has_the_port(gateway):
    gateway.daemon.end(signal.SIGKILL)
    with socket.create_server(("127.0.0.1", urlsplit(gateway.console).port)) as squatter:
        squatter.setblocking(False)
        assert "no gateway is running" in gateway.command("holds", check=False).stderr
        with pytest.raises(BlockingIOError):
            squatter.accept()


@pytest.mark.parametrize("demand", ['@approvers("2")', "@confirm"])
def test_a_grant_does_not_stand_in_for_a_second_approver_or_a_typed_name(serve, relay, queue, demand):
    gateway = serve(f'@id("ask") @hold @otherwise {demand} permit (principal, action in Action::"change", resource);')
    purge = partial(client(gateway.env(), "sqs").purge_queue, QueueUrl=queue)
    expect("CountersignHeld", purge)
    hold = gateway.hold()
    assert "no grant" in gateway.command("grant", hold["id"], "--digest", hold["digest"], check=False).stderr
    expect("CountersignHeld", purge)
    assert relay.changes() == []


def test_an_upload_that_was_released_before_a_stop_is_not_completed_after_it(serve, relay, bucket):
    gateway = serve(EVERYTHING)
    upload = raw.Request(gateway.env(), "s3", "PUT", f"/{bucket}/late", (), b"hello").signed()
    with upload.connect() as connection:
        connection.sendall(upload.head())
        eventually(lambda: any(line.get("state") == "EXECUTING" for line in gateway.log()))
        gateway.command("stop")
        connection.sendall(upload.body)
        assert raw.read_answer(connection, "PUT").says(403, "CountersignStopped")
    assert relay.count("PUT */late") == 0


def test_an_agent_can_be_stopped_before_it_has_a_key(gateway):
    assert "Is the name right?" in gateway.command("stop", "--agent", "later").stdout
    expect("CountersignStopped", client(gateway.env("later"), "sqs").list_queues)


def test_identical_calls_that_wait_together_each_take_effect_under_a_grant(serve, relay, direct, queue, background):
    gateway = serve(wait=None)
    send = partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="x")
    calls = []
    # One after another, since calls that come together share their lookups.
    for _ in range(3):
        before = relay.count("ListQueueTags")
        calls.append(background(attempt, send))
        eventually(lambda before=before: relay.count("ListQueueTags") > before)
        hold = gateway.hold()
    gateway.command("grant", hold["id"], "--digest", hold["digest"], "--count", "10")
    assert [call.result(30).code for call in calls] == ["OK"] * 3
    assert messages(direct, queue) == 3


def test_a_lost_uploads_success_does_not_stand_for_other_content(serve, relay, direct, bucket):
    gateway = serve(EVERYTHING)

    def put(body):
        return (
            raw.Request(gateway.env(), "s3", "PUT", f"/{bucket}/k", (), body).signed(payload="UNSIGNED-PAYLOAD").send()
        )

    relay.on("PUT */k", drop_after)
    lost = put(b"v1").headers["x-countersign-action"]
    gateway.command("resolve", lost, "succeeded", check=False)
    assert (gateway.state_of(lost), put(b"v2").status) == ("SUCCEEDED", 200)
    assert direct("s3").get_object(Bucket=bucket, Key="k")["Body"].read() == b"v2"


def test_stopping_again_after_a_start_has_not_already_been_done(serve, relay, direct, name):
    ec2, instances = client(serve(EVERYTHING).env(), "ec2"), make_instances(direct, name)
    relay.on("StopInstances", drop_after)
    expect("CountersignAlreadyDone", ec2.stop_instances, InstanceIds=instances)
    expect("CountersignAlreadyDone", ec2.stop_instances, InstanceIds=instances)
    expect("OK", ec2.start_instances, InstanceIds=instances)
    expect("OK", ec2.stop_instances, InstanceIds=instances)
    assert relay.count("StopInstances") == 2


def test_a_retry_is_not_replayed_the_throttle_that_came_before_a_success(serve, relay, name):
    body = json.dumps({"QueueName": name})
    create = raw.json_rpc(serve(EVERYTHING).env(), "sqs", "AmazonSQS.CreateQueue", body, "1.0")
    create = create.plus(("amz-sdk-invocation-id", "one")).signed()
    relay.on("CreateQueue", answer(400, '{"__type": "ThrottlingException"}'))
    relay.on("CreateQueue", drop_after)
    assert create.send().says(400, "ThrottlingException")
    assert [create.send().says(403, "CountersignAlreadyDone") for _ in range(2)] == [True, True]
    assert relay.count("CreateQueue") == 2
