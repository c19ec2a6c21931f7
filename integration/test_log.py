"""The record is complete, readable and checkable by an outsider."""

import hashlib
import json
import re
from itertools import pairwise

import pytest

from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.processes import Daemon, clean_env, run
from harness.rules import EVERYTHING
from harness.sdk import client, expect
from harness.terminal import Terminal

pytestmark = on_each_store


@pytest.fixture
def story(gateway, name):
    """A read, a denial and an approved change; returns their action ids."""
    sqs = client(gateway.env(), "sqs")
    read = expect("OK", client(gateway.env("reader"), "sqs").list_queues)
    denied = expect("CountersignDenied", client(gateway.env(), "sts").get_session_token)
    expect("CountersignHeld", sqs.create_queue, QueueName=name)
    gateway.approve()
    return read.action, denied.action, expect("OK", sqs.create_queue, QueueName=name).action


@pytest.fixture
def verify(gateway, tmp_path):
    """Checks lines as an outsider would, with no state folder."""

    def verify(lines, key=None):
        (tmp_path / "log.jsonl").write_text("".join(f"{line}\n" for line in lines))
        key = key or gateway.command("log", "key").stdout.strip()
        return run([BINARY, "log", "verify", tmp_path / "log.jsonl", "--key", key], clean_env(tmp_path), check=False)

    return verify


def exported(gateway):
    return gateway.command("log", "export").stdout.splitlines()


def test_every_action_is_recorded_to_its_end(gateway, story):
    last = {line["action"]: line for line in gateway.log() if "action" in line}
    assert [(last[action]["agent"], last[action]["operation"]) for action in story] == [
        ("reader", "sqs:ListQueues"),
        ("agent", "sts:GetSessionToken"),
        ("agent", "sqs:CreateQueue"),
    ]
    assert [last[action]["state"] for action in story[1:]] == ["BLOCKED", "SUCCEEDED"]
    assert sum(line.get("action") == story[0] for line in gateway.log()) == 1


def test_each_line_holds_the_hash_of_the_one_before_across_restarts(gateway, story, verify):
    gateway.restart()
    lines = exported(gateway)
    assert all(json.loads(b)["prev"] == hashlib.sha256(a.encode()).hexdigest() for a, b in pairwise(lines))
    assert verify(lines).returncode == gateway.command("log", "verify").returncode == 0


def test_editing_dropping_or_moving_any_line_fails(gateway, story, verify):
    lines = exported(gateway)
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        edited = verify([*before, line.replace('"time":"2', '"time":"1'), *after])
        assert edited.returncode == 1
        assert re.search(rf"line {at + 1}\b", edited.stdout)
        assert verify(before + after).returncode == 1
        assert not after or verify([*before, after[0], line, *after[1:]]).returncode == 1


def test_a_rewritten_chain_fails(gateway, story, verify):
    forged = exported(gateway)[:1]
    for line in exported(gateway)[1:]:
        line = line.replace(json.loads(line)["prev"], hashlib.sha256(forged[-1].encode()).hexdigest())
        forged.append(line.replace("sqs:CreateQueue", "sqs:ListQueues"))
    assert verify(forged).returncode == 1


def test_another_gateways_key_fails(gateway, serve, verify):
    assert verify(exported(gateway), serve().command("log", "key").stdout.strip()).returncode == 1


def test_an_answered_call_is_on_record_after_a_crash(serve, name):
    gateway = serve(EVERYTHING)
    sqs = client(gateway.env(), "sqs")
    actions = {expect("OK", sqs.create_queue, QueueName=name).action, expect("OK", sqs.list_queues).action}
    gateway.restart()
    assert actions <= {line.get("action") for line in gateway.log()}


def test_no_secret_parameter_is_stored_or_shown(gateway, direct, name):
    secret = "correct-horse-battery-staple"
    create = client(gateway.env(), "secretsmanager").create_secret
    held = expect("CountersignHeld", create, Name=name, SecretString=secret)
    assert secret not in json.dumps([gateway.approve(), gateway.json("show", held.action)])
    assert secret.encode() not in gateway.stored_bytes()
    create(Name=name, SecretString=secret)
    assert secret.encode() not in gateway.stored_bytes()
    assert gateway.env()["AWS_SECRET_ACCESS_KEY"].encode() not in gateway.stored_bytes()
    assert direct("secretsmanager").get_secret_value(SecretId=name)["SecretString"] == secret


def test_tail_filters(gateway, story):
    def shown(*filters):
        text = gateway.command("log", "tail", *filters).stdout
        return [action in text for action in story]

    assert shown() == shown("--since", "1h") == [True, True, True]
    assert shown("--agent", "reader") == [True, False, False]
    assert shown("--status", "BLOCKED") == [False, True, False]
    assert shown("--since", "0s") == [False, False, False]


def test_tail_is_coloured_only_on_a_terminal(gateway, story):
    terminal = Terminal([BINARY, "log", "tail"], gateway.operator_env)
    terminal.finish()
    assert "\x1b[" in terminal.screen
    assert "\x1b[" not in gateway.command("log", "tail").stdout


def test_tail_follows_across_a_restart(gateway, tmp_path):
    tail = Daemon([BINARY, "log", "tail", "-f", "--json"], gateway.operator_env, tmp_path / "tail")
    for _ in range(2):
        action = expect("OK", client(gateway.env(), "sqs").list_queues).action
        tail.wait_until(lambda action=action: action in tail.output.read_text())
        gateway.restart()
    tail.end()
    assert tail.output.read_text().count("sqs:ListQueues") == 2
