"""Commits move from the journal into redb, so that little is gone if the journal is lost."""

import resource
import time

import pytest

from harness.gateway import OUTLIVING_A_FULL_DISK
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


def test_resting_takes_no_new_descriptor(gateway):
    sqs, pid = client(gateway.env(), "sqs"), gateway.daemon.process.pid
    sqs.list_queues()
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    eventually(lambda: (gateway.state / "store.journal").stat().st_size == 0)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    expect("OK", sqs.list_queues)


def test_a_disk_that_fails_while_the_gateway_is_quiet_shuts_it(serve, relay):
    gateway = serve(launcher=OUTLIVING_A_FULL_DISK)
    sqs = client(gateway.env(), "sqs")
    read = expect("OK", sqs.list_queues)
    resource.prlimit(gateway.daemon.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    eventually(lambda: gateway.api("GET", "/healthz") == 503)
    expect("CountersignUnavailable", sqs.list_queues)
    assert relay.count("ListQueues") == 1
    gateway.restart()
    assert read.action in {line.get("action") for line in gateway.log()}


def test_a_busy_gateway_has_all_but_its_last_seconds_in_redb(gateway):
    sqs = client(gateway.env(), "sqs")
    first, until = expect("OK", sqs.list_queues), time.monotonic() + 22
    while time.monotonic() < until:
        sqs.list_queues()
        time.sleep(0.5)
    assert first.action in crash_and_go_on_without_the_journal(gateway)


def test_a_new_signing_key_does_not_outlive_the_line_that_names_it(gateway):
    read = expect("OK", client(gateway.env(), "sqs").list_queues)
    gateway.command("log", "rotate-key")
    assert read.action in crash_and_go_on_without_the_journal(gateway)
