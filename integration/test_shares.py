"""Whatever one agent does, it stays within its share, is told which, and leaves room for the others and for `stop`."""

import base64
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from math import inf

import pytest

from harness import loads, raw
from harness.gateway import BINARY
from harness.loads import MIB, Crowd, open_files, send_message, wire
from harness.marks import on_each_store
from harness.processes import eventually, memory
from harness.relay import answer
from harness.rules import ASK_FIRST, EVERYTHING, READS, permit
from harness.sdk import client, expect

SMALL = ("--memory", "256MiB")
FEW_FILES = ("prlimit", "--nofile=256:256", BINARY)
HOLD_CHANGES = READS + ASK_FIRST
PATIENT = ("user-agent", "aws-sdk-go-v2/1.41.0")


@pytest.fixture
def crowd():
    with ExitStack() as cleanup:
        yield lambda gateway: cleanup.enter_context(closing(Crowd(gateway.env())))


@pytest.fixture(autouse=True)
def queue_and_table(relay):
    """The targets of the loads exist, and answer at once."""
    queue = {"QueueUrl": loads.QUEUE, "Attributes": {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:jobs"}}
    table = {"Table": {"TableName": "orders", "TableArn": "arn:aws:dynamodb:us-east-1:000000000000:table/orders"}}
    for lookup in ["GetQueue*", "ListQueueTags", "DescribeTable", "ListTagsOfResource"]:
        relay.on(lookup, answer(200, json.dumps(queue | table)), inf)


def others_are_served(gateway):
    expect("OK", client(gateway.env("other"), "sqs").list_queues)


def peak(gateway):
    """Without the program's own file, which is large in a debug build."""
    pid = gateway.daemon.process.pid
    return memory(pid, "VmHWM") - memory(pid, "RssFile")


def send_all(requests):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda request: request.signed().send(), requests))


def test_part_sent_bodies(serve, relay, crowd):
    gateway = serve(EVERYTHING, *SMALL)
    senders = crowd(gateway)
    senders.send([loads.part_sent(gateway.env())] * 120)
    eventually(lambda: senders.saying(" 503 ", "CountersignUnavailable", "share of the gateway's memory"))
    others_are_served(gateway)
    assert peak(gateway) < 256 * MIB
    gateway.command("stop", "--agent", "agent")
    eventually(lambda: len(senders.answers) == 120)
    assert senders.saying("CountersignStopped")
    assert relay.changes() == []


def test_a_stopped_agents_body_is_not_waited_for(gateway):
    request = send_message(gateway.env(), "x" * MIB).signed()
    gateway.command("stop")
    with request.connect() as connection:
        connection.sendall(request.head())
        assert raw.read_answer(connection, "POST").says(403, "CountersignStopped")
    assert request.send().says(403, "CountersignStopped")


def test_many_calls_of_many_values(serve, relay, crowd):
    gateway = serve(EVERYTHING, *SMALL)
    relay.on("BatchWriteItem", answer(200, "{}"), inf)
    writers = crowd(gateway)
    writers.send(wire(loads.number_lists(gateway.env(), number)) for number in range(12))
    others_are_served(gateway)
    eventually(lambda: len(writers.answers) == 12, 200)
    done, refused = writers.saying(" 200 "), writers.saying(" 503 ", "share of the gateway's memory")
    assert (done + refused, relay.count("BatchWriteItem")) == (12, done)
    assert done > 0
    assert peak(gateway) < 256 * MIB


def function_code(env, name, mebibytes):
    body = json.dumps({"ZipFile": base64.b64encode(bytes(mebibytes * MIB)).decode()}).encode()
    headers = (("content-type", "application/json"), PATIENT)
    return raw.Request(env, "lambda", "PUT", f"/2015-03-31/functions/{name}/code", headers, body)


@pytest.fixture
def functions(relay):
    """Each has a configuration too large for its lookup to be covered by a connection."""
    variables = {f"QUEUE_{number}": f"arn:aws:sqs:us-east-1:000000000000:q{number}" for number in range(700)}
    function = {
        "FunctionArn": "arn:aws:lambda:us-east-1:000000000000:function:f",
        "Environment": {"Variables": variables},
    }
    relay.on("GET /2015*", answer(200, json.dumps(function | {"FunctionName": "f"})), inf)
    relay.on("GET /2017*", answer(200, "{}"), inf)


def test_large_calls_that_wait_for_a_person_leave_room_for_other_work(serve, relay, crowd, functions):
    gateway = serve(HOLD_CHANGES + permit("sqs:ReceiveMessage"), wait=None)
    env, waiting = gateway.env(), crowd(gateway)
    waiting.send(wire(function_code(gateway.env(agent), "f", size)) for agent, size in [("agent", 14), ("agent", 13)])
    eventually(lambda: len(gateway.holds()) == 2, 120, 0.5)
    waiting.send([wire(function_code(gateway.env("other"), "f", 14))])
    eventually(lambda: len(gateway.holds()) == 3 or waiting.answers, 120, 0.5)
    relay.on("ReceiveMessage", answer(200, json.dumps({"Messages": [{"Body": "x" * 200_000}]})))
    receive = raw.json_rpc(env, "sqs", "AmazonSQS.ReceiveMessage", json.dumps({"QueueUrl": loads.QUEUE}), "1.0")
    assert (receive.signed().send().status, waiting.answers) == (200, [])


def test_five_functions_are_uploaded_at_once(serve, relay, crowd, functions):
    gateway, all_arrived = serve(EVERYTHING), threading.Event()
    relay.on("PUT /2015*", lambda exchange: all_arrived.wait(200) and answer(200, "{}")(exchange), inf)
    uploaders = crowd(gateway)
    uploaders.send(wire(function_code(gateway.env(), "f", size)) for size in range(4, 9))
    eventually(lambda: relay.count("PUT *") == 5 or uploaders.answers, 200)
    all_arrived.set()
    eventually(lambda: len(uploaders.answers) == 5)
    assert uploaders.saying(" 200 ") == 5


def test_whoever_has_only_a_keys_id_takes_no_share_of_connections_or_of_calls(serve, relay, crowd):
    gateway = serve(EVERYTHING, *SMALL, launcher=FEW_FILES)
    relay.on("SendMessage", answer(200, "{}"), inf)
    request, strangers = send_message(gateway.env(), "x" * MIB).signed(), crowd(gateway)
    with request.connect() as connection:
        connection.sendall(request.head() + request.body)
        assert raw.read_answer(connection, "POST").status == 200
        strangers.send([loads.part_sent(gateway.env() | {"AWS_SECRET_ACCESS_KEY": "wrong"})[:2000]] * 100)
        eventually(lambda: strangers.saying(" 503 "))
        connection.sendall(request.head() + request.body)
        assert raw.read_answer(connection, "POST").status == 200
    assert send_message(gateway.env(), "small").signed().send().status == 200


def test_large_holds_count_with_their_secrets(serve, relay):
    gateway = serve(HOLD_CHANGES)

    def put(number, agent="agent"):
        # Each blob is masked on the card, and kept encrypted beside it.
        items = [{"PutRequest": {"Item": {"id": {"S": f"{number}"}, "b": {"B": "QUFB" * 60_000}}}}] * 25
        body = json.dumps({"RequestItems": {"orders": items}})
        return raw.json_rpc(gateway.env(agent), "dynamodb", "DynamoDB_20120810.BatchWriteItem", body, "1.0").signed()

    assert all(put(number).send().says(403, "CountersignHeld") for number in range(8))
    assert put(8).send().says(503, "share of the store (64 MiB)")
    assert put(0).send().says(403, "CountersignHeld")
    assert put(8, "other").send().says(403, "CountersignHeld")
    gateway.command("reject", gateway.holds()[0]["id"])
    assert put(8).send().says(403, "CountersignHeld")
    assert relay.changes() == []


def test_answers_that_nobody_reads(serve, relay, crowd):
    gateway = serve(None, *SMALL)
    relay.on("FilterLogEvents", answer(200, json.dumps({"events": [{"message": "x" * 10_000_000}]})), inf)
    idlers = crowd(gateway)
    idlers.send((wire(loads.log_events(gateway.env(), number)) for number in range(40)), reads=False)

    def refused():
        return [line for line in gateway.log() if "share of the gateway's memory" in line.get("reason", "")]

    eventually(lambda: len(refused()) >= 20, 120, 0.5)
    others_are_served(gateway)
    assert peak(gateway) < 256 * MIB

    # On a slow machine most give up waiting while the first is screened, and leave room. So it is filled one by one.
    with ExitStack() as connections:

        def is_full():
            request = loads.log_events(gateway.env(), 0).signed()
            connection = connections.enter_context(request.connect())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
            connection.sendall(request.head() + request.body)
            is_refused = b" 503 " in connection.recv(20, socket.MSG_PEEK)
            return is_refused and raw.read_answer(connection, "POST").says(503, "see --memory")

        assert any(is_full() for _ in range(6))
        files = open_files(gateway.daemon.process.pid)
        gateway.command("stop", "--agent", "agent")
        eventually(lambda: open_files(gateway.daemon.process.pid) <= files - 3, 20)
    gateway.command("resume")
    eventually(lambda: loads.log_events(gateway.env(), 0).signed().send().status == 200)


def test_one_held_call_on_every_connection(serve, relay, crowd):
    gateway = serve(HOLD_CHANGES, wait=None, launcher=FEW_FILES)
    repeaters = crowd(gateway)
    held = send_message(gateway.env(), "hello").plus(PATIENT)
    repeaters.send([wire(held)] * 600)
    eventually(lambda: len(repeaters.answers) >= 600 - 54)
    assert repeaters.saying(" 503 ", "share of connections to the gateway (at most 54)")
    others_are_served(gateway)
    gateway.hold()
    assert "voided: 1." in gateway.command("stop", "--agent", "agent").stdout
    eventually(lambda: len(repeaters.answers) == 600)
    assert relay.changes() == []


@pytest.mark.parametrize("listener", ["endpoint", "console"])
def test_silent_connections_give_way(serve, listener):
    gateway = serve(launcher=FEW_FILES)
    with closing(Crowd({"AWS_ENDPOINT_URL": getattr(gateway, listener)})) as silent:
        silent.send([b""] * 600)
        eventually(lambda: len(silent.answers) >= 600 - 108, 20)
        others_are_served(gateway)
        gateway.command("stop")


def test_an_upstream_that_hangs(serve, relay, crowd):
    gateway = serve(EVERYTHING, launcher=FEW_FILES)
    relay.on("SendMessage", answer(200, "{}"))
    relay.on("SendMessage", lambda _: ended.wait(280) and None, inf)
    ended, env, retriers = threading.Event(), gateway.env(), crowd(gateway)
    try:
        first = send_message(env, "first").plus(("amz-sdk-invocation-id", "1")).signed()
        assert first.send().status == 200
        retriers.repeat(20, lambda number: send_message(env, number), patience=1, seconds=5)
        eventually(lambda: relay.count("SendMessage") == 31)
        assert send_message(env, "more").signed().send().says(503, "share of connections to AWS (at most 30)")
        others_are_served(gateway)
        assert (first.send().status, relay.count("SendMessage")) == (200, 31)
        # The calls that nobody waits for give up their connections, and their outcomes are not known.
        eventually(lambda: gateway.json("unknowns"), 60, 1)
        expect("OK", client(env, "sqs").list_queues)
        assert "not answered yet" in gateway.command("stop").stdout
    finally:
        ended.set()


def test_an_upstream_that_fails_every_call(serve, relay):
    gateway = serve(EVERYTHING)
    env = gateway.env()
    relay.on("SendMessage", answer(500), 1000)
    relay.on("SendMessage", answer(200, "{}"), inf)
    assert all(it.says(403, "CountersignUnknown") for it in send_all(send_message(env, n) for n in range(1000)))
    gateway.restart()
    assert send_message(env, "more").signed().send().says(503, "limit of 1000 unknown outcomes")
    expect("OK", client(env, "sqs").list_queues)
    assert send_message(gateway.env("other"), "more").signed().send().status == 200
    gateway.command("resolve", *(card["id"] for card in gateway.json("unknowns")[:2]), "failed")
    assert send_message(env, "more").signed().send().status == 200
    assert (relay.count("SendMessage"), len(gateway.json("unknowns"))) == (1002, 998)


def test_a_retry_that_succeeds_leaves_no_unknown_behind(serve, relay, bucket):
    gateway = serve(EVERYTHING)
    relay.on(f"PUT /{bucket}/*", answer(500), 2)
    expect("OK", client(gateway.env(), "s3", attempts=3).put_object, Bucket=bucket, Key="k", Body=b"v")
    assert (relay.count(f"PUT /{bucket}/*"), gateway.json("unknowns")) == (3, [])


def test_throttled_calls_do_not_fill_the_store(serve, relay):
    gateway = serve(EVERYTHING)
    relay.on("SendMessage", answer(429), inf)
    answers = send_all(send_message(gateway.env(), f"{number} {'x' * 200_000}") for number in range(60))
    assert {it.status for it in answers} == {429}
    assert 0 < gateway.metrics()['countersign_open_actions{state="authorized"}'] < 30


@on_each_store
def test_a_stop_voids_many_holds_in_short_commits(serve, relay):
    gateway = serve(HOLD_CHANGES)
    send_all(send_message(gateway.env(), number) for number in range(200))
    send_message(gateway.env("other"), "kept").signed().send()
    assert "voided: 200." in gateway.command("stop", "--agent", "agent").stdout
    assert [hold["agent"] for hold in gateway.holds()] == ["other"]
    lines = "".join("x" if line.get("state") == "BLOCKED" else " " for line in gateway.log())
    assert sorted(map(len, lines.split())) == [8, 64, 64, 64]
    assert relay.changes() == []


@pytest.mark.parametrize(("size", "why"), [("100MiB", "at least 256MiB"), ("512", "such as 512MiB")])
def test_a_budget_that_cannot_work_is_refused(gateway, size, why):
    assert why in gateway.command("serve", "--memory", size, check=False).stderr
