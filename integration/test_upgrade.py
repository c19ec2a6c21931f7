"""A state folder from each released store format opens whole.

`stores/format-1.redb.gz` is from version 0.1.0, killed after this: one read, a queue named `first` held, approved and
made, a queue named `held` left waiting under `--hold-expiry 30000d`, and a stop of the agent `halted`.
"""

import gzip
import signal
from pathlib import Path

from harness.sdk import client, expect


def folder_with_known_keys(state):
    state.mkdir()
    for name, length in {"master.key": 32, "signing.key": 32, "operator.token": 32, "node": 4}.items():
        (state / name).write_text("01" * length)
    return state


def test_format_1_keeps_its_log_holds_keys_and_stops(serve, relay, tmp_path):
    state = folder_with_known_keys(tmp_path / "state")
    (state / "store.redb").write_bytes(
        gzip.decompress((Path(__file__).parent / "stores/format-1.redb.gz").read_bytes())
    )
    gateway = serve(state=state)
    gateway.restart()

    states = [line["state"] for line in gateway.log() if line.get("operation") == "sqs:CreateQueue"]
    assert states == ["HELD_FOR_REVIEW", "AUTHORIZED", "EXECUTING", "SUCCEEDED", "HELD_FOR_REVIEW"]
    assert {key["agent"] for key in gateway.json("keys", "list")} == {"agent", "halted"}
    expect("CountersignStopped", client(gateway.env("halted"), "sqs").list_queues)
    held = gateway.approve()
    assert expect("OK", client(gateway.env(), "sqs").create_queue, QueueName="held").action == held["id"]
    assert relay.changes() == ["CreateQueue"]

    gateway.daemon.end(signal.SIGTERM)
    assert (state / "store.journal").stat().st_size == 0
    gateway.command("log", "verify")
