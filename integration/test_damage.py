"""A damaged store gives every acknowledged commit or a refusal, and a damaged row costs only what needs it."""

import resource
import threading
from functools import partial

import pytest

from harness.gateway import OUTLIVING_A_FULL_DISK
from harness.processes import eventually
from harness.relay import delay
from harness.resources import messages
from harness.sdk import attempt, client, expect

PAGE = 4096
# In redb's header: which of the last two commits is in force, and the numbers of the two.
HEADER_BITS = [9, 168, 296]


def after_each_flipped_bit(gateway, before, check):
    """Kills the gateway, and starts it with one bit flipped in the header or in a page that is new since `before`."""
    gateway.daemon.end()
    file = gateway.state / "store.redb"
    sound = file.read_bytes()
    changed = [
        at + 40
        for at in range(PAGE, len(sound), PAGE)
        if sound[at:][:PAGE].strip(b"\0") and sound[at:][:PAGE] != before[at:][:PAGE]
    ]
    opened = set()
    for at in HEADER_BITS + changed[:: 1 + len(changed) // 10]:
        damaged = sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]
        file.write_bytes(damaged)
        verified = gateway.command("log", "verify", check=False)
        file.write_bytes(damaged)
        opened.add(verified.returncode == 0)
        if verified.returncode == 0:
            gateway.start()
            check()
            gateway.daemon.end()
        else:
            assert "the store is damaged" in verified.stderr
            gateway.daemon.output.write_text("")
            with pytest.raises(RuntimeError, match="the store is damaged"):
                gateway.start()
    assert opened == {True, False}
    file.write_bytes(sound)


def test_no_flipped_bit_lifts_a_stop(gateway, relay):
    sqs, before = client(gateway.env(), "sqs"), (gateway.state / "store.redb").read_bytes()
    gateway.command("stop")
    after_each_flipped_bit(gateway, before, partial(expect, "CountersignStopped", sqs.list_queues))
    assert relay.count("ListQueues") == 0


def test_no_flipped_bit_revives_a_used_approval(gateway, relay, direct, queue, background):
    send = partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="pay")
    expect("CountersignHeld", send)
    gateway.approve()
    # With the answer kept back, the commit that uses the approval is the last.
    killed, before = threading.Event(), (gateway.state / "store.redb").read_bytes()
    relay.on("SendMessage", delay(60, until=killed))
    background(send)
    eventually(lambda: relay.count("SendMessage"))
    after_each_flipped_bit(gateway, before, partial(attempt, send))
    killed.set()
    eventually(lambda: messages(direct, queue))
    assert (relay.count("SendMessage"), messages(direct, queue)) == (1, 1)


def test_on_a_full_disk_a_token_is_checked_and_the_log_is_read(serve, relay):
    gateway = serve(launcher=OUTLIVING_A_FULL_DISK)
    sqs = client(gateway.env(), "sqs")
    read = expect("OK", sqs.list_queues)
    resource.prlimit(gateway.daemon.process.pid, resource.RLIMIT_FSIZE, (PAGE, PAGE))
    expect("CountersignUnavailable", sqs.create_queue, QueueName="never")
    assert (gateway.api("GET", "/api/stops"), gateway.api("GET", "/api/stops", token="0" * 64)) == (200, 401)
    assert read.action in {line.get("action") for line in gateway.log()}
    gateway.restart()
    assert read.action in {line.get("action") for line in gateway.log()}
    assert relay.changes() == []


def test_a_damaged_head_row_does_not_shut_a_replica(serve, postgres, relay):
    database = postgres.new_database()
    gateway = serve(None, "--store", database)
    sqs = client(gateway.env(), "sqs")
    postgres.run(database, "UPDATE countersign_state SET value = '{' WHERE key > 'heads/' AND key < 'heads0'")
    expect("OK", sqs.list_queues)
    (reported,) = (line for line in gateway.log() if line.get("event") == "row-damaged")
    assert (reported["key"], relay.count("ListQueues")) == (f"heads/{reported['node']}", 1)
    gateway.command("log", "verify")
