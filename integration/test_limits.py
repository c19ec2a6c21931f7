"""Past a limit a request is refused, and the gateway goes on serving."""

import gzip
from dataclasses import replace

import pytest

from harness import raw
from harness.rules import EVERYTHING
from harness.sdk import client, expect


@pytest.fixture
def env(serve, relay):
    env = serve(EVERYTHING).env()
    yield env
    assert relay.changes() == []
    expect("OK", client(env, "sqs").list_queues)


@pytest.fixture
def create_queue(env):
    return raw.json_rpc(env, "sqs", "AmazonSQS.CreateQueue", '{"QueueName":"a"}', "1.0")


def test_a_huge_body_is_refused_before_it_is_sent(create_queue):
    request = create_queue.signed().plus(("content-length", str(1 << 30)))
    assert replace(request, body=b"").send().says(403, "CountersignRefused")


def test_deep_nesting(env):
    item = '{"M":{"a":' * 5000 + '{"S":"x"}' + "}}" * 5000
    body = f'{{"TableName":"table","Item":{{"a":{item}}}}}'
    request = raw.json_rpc(env, "dynamodb", "DynamoDB_20120810.PutItem", body, "1.0")
    assert request.signed().send().says(403, "CountersignRefused")


def test_a_body_that_inflates_without_end(env):
    request = raw.query(env, "monitoring", "2010-08-01", "PutMetricData", Namespace="n")
    inflating = replace(request, body=gzip.compress(request.body + b"n" * (200 << 20), 1))
    assert inflating.plus(("content-encoding", "gzip")).signed().send().says(403, "CountersignRefused")


@pytest.mark.parametrize(("count", "size"), [(2000, 1), (1, 1 << 20)], ids=["many", "long"])
def test_too_much_header(create_queue, count, size):
    assert create_queue.signed().plus(*[(f"x-{n}", "v" * size) for n in range(count)]).send().status == 431


def test_two_lengths(create_queue):
    assert create_queue.signed().plus(("content-length", "17"), ("content-length", "0")).send().status == 400


def test_senders_that_stall_are_cut_off(create_queue):
    request = create_queue.signed()
    with request.connect() as in_head, request.connect() as in_body:
        in_head.sendall(request.head()[:40])
        in_body.sendall(request.head() + request.body[:5])
        assert raw.read_answer(in_body, "POST").says(400, "RequestTimeout")
        assert in_head.recv(12) in (b"", b"HTTP/1.1 408")


def test_an_agent_cannot_pile_up_holds(gateway, relay):
    def create(number, agent="agent"):
        return (
            raw.query(
                gateway.env(agent), "sns", "2010-03-31", "Publish", PhoneNumber="+15555550100", Message=str(number)
            )
            .signed()
            .send()
        )

    assert all(create(number).says(403, "CountersignHeld") for number in range(1000))
    assert create(1000).says(403, "CountersignRefused")
    assert create(0).says(403, "CountersignHeld")
    assert create(1000, "other").says(403, "CountersignHeld")
