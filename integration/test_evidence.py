"""Anchors, new signing keys and archives, as judged by both `log verify` and the independent verifier."""

import gzip
import json
import math
import signal
from datetime import UTC, datetime, timedelta
from itertools import dropwhile

import pytest

from harness.gateway import BINARY
from harness.marks import on_localstack
from harness.processes import ROOT, TOOLS, clean_env, eventually, run
from harness.relay import answer
from harness.resources import objects
from harness.rules import EVERYTHING
from harness.sdk import client, expect

OFTEN = ("--checkpoint-every", "1s")


@pytest.fixture
def intact(tmp_path):
    """Whether lines are intact, after any `earlier` files. The two verifiers must agree."""

    def intact(key, lines, *earlier, anchors=None):
        (tmp_path / "log.jsonl").write_bytes("".join(f"{line}\n" for line in lines).encode())
        arguments = [*earlier, tmp_path / "log.jsonl", "--key", key, *(["--anchors", anchors] if anchors else [])]
        verifiers = [BINARY, "log", "verify"], [TOOLS / "outsider/bin/python", ROOT / "scripts/verify_log.py"]
        ours, theirs = (run([*verifier, *arguments], clean_env(tmp_path), check=False) for verifier in verifiers)
        assert ours.returncode == theirs.returncode, (ours, theirs)
        for done in ours, theirs:
            assert done.stdout.startswith("NOT INTACT" if done.returncode else "Intact"), done
        return ours.returncode == 0

    return intact


def exported(gateway):
    return gateway.command("log", "export").stdout.splitlines()


def key_of(gateway):
    return gateway.command("log", "key").stdout.strip()


def read(gateway):
    return expect("OK", client(gateway.env(), "sqs").list_queues).action


def test_both_verifiers_catch_any_change_to_a_log_with_a_rotation(gateway, intact):
    key = key_of(gateway)
    gateway.command("log", "rotate-key")
    read(gateway)
    lines = exported(gateway)
    assert intact(key, lines)
    assert intact(key, ["\ufeff" + lines[0], "", *(line + "\r" for line in lines[1:])])
    for at, line in enumerate(lines):
        assert not intact(key, [*lines[:at], line.replace('"time":"2', '"time":"1'), *lines[at + 1 :]])
        assert not intact(key, lines[:at] + lines[at + 1 :])
    assert not intact(key, [])


def test_the_first_key_outlives_rotations_and_crashes(gateway, intact):
    key, retired = key_of(gateway), (gateway.state / "signing.key").read_text()
    for _ in range(2):
        gateway.command("log", "rotate-key")
        gateway.restart()
    assert key_of(gateway) == key
    assert intact(key, exported(gateway))
    assert retired.strip().encode() not in gateway.stored_bytes()

    gateway.close()
    (gateway.state / "signing.key").write_text(retired)
    with pytest.raises(RuntimeError, match=r"signing\.key"):
        gateway.start()


def test_anchors_are_made_while_idle_and_catch_a_shortened_log(serve, intact, tmp_path):
    anchors = tmp_path / "anchors"
    gateway = serve(None, "--anchor", anchors, *OFTEN)
    eventually(lambda: len(list(anchors.glob("*.json"))) >= 3)
    gateway.daemon.end(signal.SIGTERM)
    key, lines = key_of(gateway), exported(gateway)
    assert intact(key, lines, anchors=anchors)
    shortened = lines[: max(at for at, line in enumerate(lines[:-1]) if '"event":"seal"' in line) + 1]
    assert intact(key, shortened)
    assert not intact(key, shortened, anchors=anchors)
    assert "removed" in gateway.command("log", "verify").stdout
    (tmp_path / "empty").mkdir()
    assert gateway.command("log", "verify", "--anchors", tmp_path / "empty", check=False).returncode == 1


@on_localstack
def test_anchors_in_a_bucket_are_locked_and_on_record(serve, direct, relay, intact, name, tmp_path):
    s3 = direct("s3")
    s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
    gateway = serve(None, "--anchor", f"s3://{name}/audit", "--anchor-lock", "2d")
    eventually(lambda: objects(direct, name))
    gateway.daemon.end(signal.SIGTERM)
    (tmp_path / "audit").mkdir()
    for key, content in objects(direct, name).items():
        (tmp_path / key).write_bytes(content)
        head = s3.head_object(Bucket=name, Key=key)
        assert abs(head["ObjectLockRetainUntilDate"] - datetime.now(UTC) - timedelta(days=2)) < timedelta(hours=1)
        expect("AccessDenied", s3.delete_object, Bucket=name, Key=key, VersionId=head["VersionId"])
    assert intact(key_of(gateway), exported(gateway), anchors=tmp_path / "audit")
    announced = [line["anchor"] for line in gateway.log() if line.get("event") == "checkpoint"]
    assert announced == [f"s3://{name}/audit/"] * len(relay.changes()) == [f"s3://{name}/audit/"] * 2


def test_a_failing_anchor_is_logged_and_counted_and_blocks_nothing(serve, relay, bucket):
    relay.on(f"PUT /{bucket}/*", answer(403, "<Error><Code>AccessDenied</Code></Error>"), math.inf)
    gateway = serve(None, "--anchor", f"s3://{bucket}", *OFTEN)
    eventually(lambda: [line for line in gateway.log() if line.get("event") == "anchor-failed"], every=0.3)
    read(gateway)
    assert gateway.metrics()['countersign_evidence_failures_total{task="anchor"}'] >= 1


def test_archiving_bounds_the_store_and_loses_nothing(serve, intact, name, tmp_path):
    old, anchors = tmp_path / "old", tmp_path / "anchors"
    gateway = serve(None, "--archive", old, "--archive-after", "2s", "--anchor", anchors, *OFTEN)
    key, first = key_of(gateway), read(gateway)
    held = expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name).action
    gateway.command("log", "rotate-key")
    eventually(lambda: len(list(old.glob("*.gz"))) >= 4 and held not in "".join(exported(gateway)), every=0.5)
    assert gateway.state_of(held) == "HELD_FOR_REVIEW"
    gateway.restart()
    gateway.daemon.end(signal.SIGTERM)

    stored, files = exported(gateway), sorted(old.glob("*.gz"))
    assert first not in "".join(stored)
    assert b"".join(gzip.decompress(file.read_bytes()) for file in files).count(first.encode()) == 1
    assert intact(key, stored, old, anchors=anchors)
    assert not intact(key, stored, anchors=anchors), "the claim that anchored lines were archived proves nothing"
    assert not intact(key, stored, files[0], *files[2:])
    # What an export is while its oldest lines are in a file and not yet deleted.
    first_two = [gzip.decompress(file.read_bytes()).decode().splitlines() for file in files[:2]]
    uncut = first_two[0] + list(dropwhile(lambda line: '"event":"seal"' in line, first_two[1]))
    assert intact(key, uncut, files[0])
    assert not intact(key, [uncut[0], uncut[1].replace('"time":"2', '"time":"1'), *uncut[2:]], files[0])
    assert not intact(key, stored[1:])
    assert "archived" in gateway.command("log", "verify").stdout
    assert "archived" not in gateway.command("log", "verify", old, "--stored").stdout

    gateway.command("backup", tmp_path / "backup")
    gateway.command("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    assert intact(key, gateway.command("log", "export", "--state", tmp_path / "restored").stdout.splitlines(), old)


def test_the_log_is_exported_as_ocsf(serve, queue):
    gateway = serve(EVERYTHING)
    listed, deleted = read(gateway), expect("OK", client(gateway.env(), "sqs").delete_queue, QueueUrl=queue).action
    denied = expect("CountersignDenied", client(gateway.env(), "sts").get_session_token).action
    text = gateway.command("log", "export", "--format", "ocsf").stdout
    events = [json.loads(line) for line in text.splitlines()]
    assert len(events) == sum(line.get("event") != "seal" for line in gateway.log())
    for event in events:
        assert event["type_uid"] == 600300 + event["activity_id"]
        assert {"actor", "api", "src_endpoint", "time", "severity_id", "metadata", "cloud"} <= event.keys()
    last = {event["metadata"].get("correlation_uid"): event for event in events}
    assert (last[listed]["activity_name"], last[denied]["status"]) == ("Read", "Failure")
    assert (last[deleted]["activity_name"], last[deleted]["status"]) == ("Delete", "Success")
    assert (last[deleted]["api"]["operation"], last[deleted]["cloud"]["region"]) == ("DeleteQueue", "us-east-1")


def test_replicas_rotate_archive_and_anchor_into_one_checkable_log(serve, postgres, intact, tmp_path):
    old, anchors, copy = tmp_path / "old", tmp_path / "anchors", tmp_path / "replica"
    flags = "--store", postgres.new_database(), "--anchor", anchors, "--archive", old, "--archive-after", "2s", *OFTEN
    one = serve(None, *flags)
    key = key_of(one)
    one.command("log", "rotate-key")
    one.command("store", "replica", copy)
    two = serve(None, *flags, state=copy)
    two.command("log", "rotate-key")
    last = read(two)
    eventually(lambda: any(last.encode() in gzip.decompress(file.read_bytes()) for file in old.glob("*.gz")))
    two.daemon.end(signal.SIGTERM)
    one.daemon.end(signal.SIGTERM)

    reader = serve(None, *flags[:2], state=copy)
    assert intact(key, exported(reader), old, anchors=anchors)
    gone = (one.state / "node").read_text().strip()
    assert not intact(key, [line for line in exported(reader) if json.loads(line)["node"] != gone], anchors=anchors)
    reader.command("backup", tmp_path / "backup")
    reader.command("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    reader.command(
        "log", "verify", old, "--stored", "--state", tmp_path / "restored", "--key", key, "--anchors", anchors
    )

    (one.state / "signing.key").write_text("11" * 32)
    (one.state / "node").write_text("0000beef")
    with pytest.raises(RuntimeError, match=r"signing\.key"):
        one.start()
