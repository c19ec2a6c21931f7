"""What is left if the journal is lost in a crash."""

import time

import pytest

from harness.processes import eventually
from harness.sdk import client, expect


def crash_and_go_on_without_the_journal(gateway):
    gateway.daemon.end()
    with (gateway.state / "store.journal").open("wb") as journal:
        journal.truncate(32 << 20)
    gateway.start()
    gateway.command("log", "verify")
    return {line.get("action") for line in gateway.log()}


def test_a_missing_journal_is_named_and_nothing_serves(gateway):
    sqs = client(gateway.env(), "sqs")
    for _ in range(2):
        sqs.list_queues()
    gateway.daemon.end()
    (gateway.state / "store.journal").unlink()
    with pytest.raises(RuntimeError, match=r"store\.journal is missing"):
        gateway.start()


def test_a_quiet_gateway_has_it_all_in_redb(gateway):
    read = expect("OK", client(gateway.env(), "sqs").list_queues)
    eventually(lambda: (gateway.state / "store.journal").stat().st_size == 0)
    assert read.action in crash_and_go_on_without_the_journal(gateway)


def test_a_busy_gateway_has_all_but_its_last_seconds_in_redb(gateway):
    sqs = client(gateway.env(), "sqs")
    first, until = expect("OK", sqs.list_queues), time.monotonic() + 16
    while time.monotonic() < until:
        sqs.list_queues()
        time.sleep(0.5)
    assert first.action in crash_and_go_on_without_the_journal(gateway)


def test_a_new_signing_key_does_not_outlive_the_line_that_names_it(gateway):
    read = expect("OK", client(gateway.env(), "sqs").list_queues)
    gateway.command("log", "rotate-key")
    assert read.action in crash_and_go_on_without_the_journal(gateway)
