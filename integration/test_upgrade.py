"""A store or a backup from each released format opens whole, and a damaged journal of format 2 is refused.

`stores/format-1.redb.gz` is from version 0.1.0, killed after this: one read, a queue named `first` held, approved and
made, a queue named `held` left waiting under `--hold-expiry 30000d`, and a stop of the agent `halted`.
`stores/make_format_2.py` tells what the others hold.
"""

import gzip
import json
import random
from pathlib import Path

import pytest

from harness.gateway import BINARY
from harness.processes import clean_env, run
from harness.rules import ASK_FIRST, READS
from harness.sdk import client, expect

STORES = Path(__file__).parent / "stores"
RULES = f"""{READS}{ASK_FIRST}
@id("free") @accept("unchecked-target")
permit (principal, action in [Action::"sns:CreateTopic", Action::"sqs:SendMessage"], resource);
@id("three") @after("3/720000h") forbid (principal, action == Action::"sns:CreateTopic", resource);
"""
PAGE = 4096
SPACES = ("state", "log")


def unpacked(name):
    return gzip.decompress((STORES / name).read_bytes())


def folder_with_known_keys(state):
    state.mkdir()
    for name, length in {"master.key": 32, "signing.key": 32, "operator.token": 32, "node": 4}.items():
        (state / name).write_text("01" * length)
    return state


def format_1_folder(state):
    (folder_with_known_keys(state) / "store.redb").write_bytes(unpacked("format-1.redb.gz"))
    return state


@pytest.fixture
def serve_old(serve, direct, request, tmp_path):
    """Starts a gateway on the files, or the rows, that begin with `name`."""

    def start(name, kind, rules=None):
        # The stored cards say that these do not exist yet.
        for queue in ("held", "approved", "granted"):
            direct("sqs").delete_queue(QueueUrl=direct("sqs").create_queue(QueueName=queue)["QueueUrl"])
        state, flags = folder_with_known_keys(tmp_path / "state"), []
        if kind == "sql":
            postgres = request.getfixturevalue("postgres")
            flags = ["--store", postgres.new_database()]
            tables = (f"CREATE TABLE countersign_{it} (key bytea PRIMARY KEY, value bytea NOT NULL);" for it in SPACES)
            (tmp_path / "rows.sql").write_bytes("".join(tables).encode() + unpacked(f"{name}.sql.gz"))
            postgres.run(flags[1], f"\\i {tmp_path / 'rows.sql'}")
        else:
            for file in ("redb", "journal") if name == "format-2" else ("redb",):
                (state / f"store.{file}").write_bytes(unpacked(f"{name}.{file}.gz"))
        gateway = serve(rules, *flags, state=state)
        gateway.restart()
        assert not (state / "store.journal").exists()
        return gateway

    return start


@pytest.mark.parametrize("kind", ["redb", "sql"])
def test_format_1_keeps_its_log_holds_keys_and_stops(serve_old, relay, kind):
    gateway = serve_old("format-1", kind)
    states = [line["state"] for line in gateway.log() if line.get("operation") == "sqs:CreateQueue"]
    assert states == ["HELD_FOR_REVIEW", "AUTHORIZED", "EXECUTING", "SUCCEEDED", "HELD_FOR_REVIEW"]
    assert {key["agent"] for key in gateway.json("keys", "list")} == {"agent", "halted"}
    expect("CountersignStopped", client(gateway.env("halted"), "sqs").list_queues)
    held = gateway.approve()
    assert expect("OK", client(gateway.env(), "sqs").create_queue, QueueName="held").action == held["id"]
    assert relay.changes() == ["CreateQueue"]
    gateway.command("log", "verify")


@pytest.mark.parametrize("kind", ["redb", "sql"])
def test_format_2_keeps_all_that_it_knew(serve_old, relay, kind):
    gateway, known = serve_old("format-2", kind, RULES), json.loads((STORES / f"format-2.{kind}.json").read_text())
    assert json.loads(known["log"]) in gateway.log()
    assert [card["operation"] for card in gateway.json("unknowns")] == ["sqs:SendMessage"]
    expect("CountersignStopped", client(gateway.env("halted"), "sqs").list_queues)
    sqs, sns = (client({"AWS_ENDPOINT_URL": gateway.endpoint} | known["agent"], it) for it in ("sqs", "sns"))

    (held,) = (hold for hold in gateway.holds() if hold["agent"] == "agent")
    second = gateway.operator_env | {"COUNTERSIGN_TOKEN": known["second"]}
    run([BINARY, "approve", held["id"], "--digest", held["digest"]], second)
    for agent, name in ((sqs, "held"), (sqs, "approved"), (client(gateway.env("granted"), "sqs"), "granted")):
        expect("OK", agent.create_queue, QueueName=name)
        expect("CountersignHeld", agent.create_queue, QueueName=name)
    expect("OK", sns.create_topic, Name="three")
    expect("CountersignDenied", sns.create_topic, Name="four")
    assert relay.changes() == ["CreateQueue"] * 3 + ["CreateTopic"]
    gateway.command("log", "verify")


def test_a_backup_of_format_2_is_restored(serve, relay, tmp_path):
    state, known = tmp_path / "state", json.loads((STORES / "format-2.redb.json").read_text())
    run([BINARY, "restore", STORES / "format-2.backup.gz", "--state", state], clean_env(tmp_path))
    gateway = serve(RULES, state=state)
    assert json.loads(known["log"]) in gateway.log()
    assert (gateway.holds(), len(gateway.json("unknowns"))) == ([], 1)
    gateway.command("resume")
    sns = client(gateway.env(), "sns")
    expect("OK", sns.create_topic, Name="three")
    expect("CountersignDenied", sns.create_topic, Name="four")
    assert relay.changes() == ["CreateTopic"]
    gateway.command("log", "verify")


def flip_in_the_stop(offset):
    """The stop is the journal's last commit."""

    def damage(journal):
        journal[journal.index(b"stops/") // PAGE * PAGE + offset] ^= 2
        return journal

    return damage


DAMAGE = {
    "a bit of the last frame": flip_in_the_stop(40),
    "a bit of its epoch": flip_in_the_stop(15),
    "random bytes": lambda journal: random.Random(1).randbytes(len(journal)),
    "wiped": lambda journal: bytes(len(journal)),
    "cut short": lambda journal: journal[:PAGE],
    "missing": lambda _: None,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_refused_until_it_is_salvaged(serve, relay, tmp_path, damage):
    state = folder_with_known_keys(tmp_path / "state")
    (state / "store.redb").write_bytes(unpacked("format-2.redb.gz"))
    if journal := DAMAGE[damage](bytearray(unpacked("format-2.journal.gz"))):
        (state / "store.journal").write_bytes(journal)
    env = clean_env(tmp_path) | {"COUNTERSIGN_STATE": str(state)}
    with pytest.raises(RuntimeError, match=r"store\.journal.*`countersign store salvage`"):
        serve(RULES, state=state)
    with pytest.raises(RuntimeError, match=r"store\.journal"):
        run([BINARY, "log", "verify"], env)

    run([BINARY, "store", "salvage"], env)
    assert "no damaged store.journal" in run([BINARY, "store", "salvage"], env, check=False).stderr
    gateway = serve(RULES, state=state)
    expect("CountersignStopped", client(gateway.env("halted"), "sqs").list_queues)
    gateway.command("resume")
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName="approved")
    assert relay.changes() == []
    assert "salvaged" in [line.get("event") for line in gateway.log()]
    gateway.command("log", "verify")


@pytest.mark.parametrize("kind", ["redb", "sql", "backup"])
def test_every_line_of_a_window_is_found_in_a_log_whose_clock_stepped_back(serve, serve_old, tmp_path, kind):
    if kind == "backup":
        state = tmp_path / "restored"
        run([BINARY, "restore", STORES / "format-2.backup.gz", "--state", state], clean_env(tmp_path))
    gateway = serve(RULES, state=state) if kind == "backup" else serve_old("format-2", kind, RULES)
    log = [line for line in gateway.log() if line.get("event") != "seal"]
    times = [line["time"] for line in log]
    assert times != sorted(times)

    def lines(*command):
        printed = map(json.loads, gateway.command("log", *command).stdout.splitlines())
        return [line for line in printed if line.get("event") != "seal"]

    for time in (times[0], times[len(times) // 2], times[-1], max(times)):
        since = [line for line in log if line["time"] >= time]
        assert lines("export", "--since", time) == lines("tail", "--json", "--since", time) == since
        assert len(lines("export", "--format=ocsf", "--since", time)) == len(since)
        assert lines("tail", "--json", "-n999", "--until", time) == [line for line in log if line["time"] <= time]
    holds = [line for line in log if line.get("state") == "HELD_FOR_REVIEW"]
    for count, hold in enumerate(reversed(holds), 1):
        assert [rule["holds"] for rule in gateway.json("report", "--since", hold["time"])["rules"]] == [count]
        assert gateway.json("show", hold["action"])["history"][0]["seq"] == hold["seq"]
