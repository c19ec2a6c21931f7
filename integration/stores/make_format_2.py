"""Writes this folder's stores of format 2, and its PostgreSQL rows of format 1, with a binary of that format.

export COUNTERSIGN_BIN=/path/to/countersign LIBFAKETIME=/path/to/libfaketimeMT.so.1
scripts/test integration/stores/make_format_2.py
"""

import gzip
import json
import os
import signal
import time

import pytest

from harness.gateway import BINARY
from harness.people import Operator
from harness.processes import clean_env, run
from harness.relay import drop_after
from harness.sdk import attempt, client, expect
from test_upgrade import RULES, STORES, folder_with_known_keys, format_1_folder

IN_FIFTY_YEARS = ("env", f"LD_PRELOAD={os.environ['LIBFAKETIME']}", "FAKETIME=+50y", "DONT_FAKE_MONOTONIC=1")


@pytest.fixture
def tell_the_story(serve, relay, queue, tmp_path):
    def tell(*flags, pauses=()):
        gateway = serve(RULES, "--hold-expiry=30000d", *flags, state=folder_with_known_keys(tmp_path / "state"))
        sqs = {agent: client(gateway.env(agent), "sqs") for agent in ("agent", "granted", "halted")}
        expect("CountersignHeld", sqs["granted"].create_queue, QueueName="granted")
        # A grant lasts a week at most, so it is given in the future. That also makes the clock step back in the log.
        gateway.launcher = (*IN_FIFTY_YEARS, BINARY)
        gateway.restart(signal.SIGTERM)
        gateway.grant(gateway.hold(), "--count=1", "--for=7d")
        gateway.launcher = (BINARY,)
        gateway.restart(signal.SIGTERM)
        for pause in (*pauses, 0):
            sqs["agent"].list_queues()
            time.sleep(pause)
        expect("CountersignHeld", sqs["agent"].create_queue, QueueName="approved")
        gateway.approve(next(hold for hold in gateway.holds() if hold["agent"] == "agent"))
        expect("CountersignHeld", sqs["agent"].create_queue, QueueName="held")
        for name in ("one", "two"):
            client(gateway.env(), "sns").create_topic(Name=name)
        relay.on("SendMessage", drop_after)
        attempt(sqs["agent"].send_message, QueueUrl=queue, MessageBody="lost")
        secrets = {"agent": gateway.env(), "second": Operator(gateway, "second", "approve").token}
        gateway.command("stop", "--agent=halted")
        secrets["agent"] = {name: value for name, value in secrets["agent"].items() if "ACCESS_KEY" in name}
        return gateway, secrets | {"log": gateway.command("log", "export").stdout.splitlines()[-1]}

    return tell


def keep(name, content):
    (STORES / name).write_bytes(gzip.compress(content, mtime=0))


def keep_rows(name, postgres, database, scratch):
    statements = [
        f"SELECT format('INSERT INTO {table} VALUES (decode(%L, ''hex''), decode(%L, ''hex''));', "
        f"encode(key, 'hex'), encode(value, 'hex')) FROM {table}"
        for table in ("countersign_state", "countersign_log")
    ]
    postgres.run(database, f"\\copy ({' UNION ALL '.join(statements)}) TO '{scratch / name}'")
    keep(name, (scratch / name).read_bytes())


def test_redb_and_a_backup(tell_the_story):
    # Long enough for the journal to come back to its first half, where frames of an earlier pass then remain.
    gateway, known = tell_the_story(pauses=[0] * 40 + [3] * 8)
    (STORES / "format-2.backup.gz").unlink(missing_ok=True)
    gateway.command("backup", STORES / "format-2.backup.gz")
    gateway.daemon.end()
    for name in ("redb", "journal"):
        keep(f"format-2.{name}.gz", (gateway.state / f"store.{name}").read_bytes())
    (STORES / "format-2.redb.json").write_text(json.dumps(known, indent=2) + "\n")


def test_postgres(tell_the_story, postgres, tmp_path):
    database = postgres.new_database()
    gateway, known = tell_the_story("--store", database)
    gateway.daemon.end()
    keep_rows("format-2.sql.gz", postgres, database, tmp_path)
    (STORES / "format-2.sql.json").write_text(json.dumps(known, indent=2) + "\n")


def test_postgres_of_format_1(postgres, tmp_path):
    database = postgres.new_database()
    run([BINARY, "store", "move", database, "--state", format_1_folder(tmp_path / "state")], clean_env(tmp_path))
    keep_rows("format-1.sql.gz", postgres, database, tmp_path)
