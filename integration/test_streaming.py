"""Reading the log, and backing up the state, take memory that does not grow with them.

The bulk is put straight into PostgreSQL, since it would take a debug build minutes to write.
"""

import json
import sys

import pytest
import zstandard

from harness.gateway import BINARY
from harness.processes import memory, run
from harness.sdk import client

MIB = 1 << 20
# From a process of its own, since a child's peak starts at its parent's.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def gateway(serve, database):
    gateway = serve(None, "--store", database)
    client(gateway.env(), "sqs").list_queues()
    return gateway


@pytest.fixture
def peak(gateway, tmp_path):
    """Runs a command. Gives the most memory that it held, and its lines."""

    def measure(*command):
        done = run([sys.executable, "-c", MEASURE, tmp_path / "out", BINARY, *command], gateway.operator_env)
        return int(done.stdout), (tmp_path / "out").read_bytes().splitlines()

    return measure


@pytest.fixture
def add_reads(gateway, postgres, database, tmp_path):
    """Adds copies of the gateway's one read, which do not verify, and returns their ids."""

    def add(commits, reads, prefix=""):
        log = gateway.log()
        read = next(line for line in log if line.get("plain_read")) | {"time": log[-1]["time"]}
        text = json.dumps(read | {"params": {"QueueNamePrefix": prefix}}, separators=(",", ":")) + "\n"
        seal, first = json.dumps(log[-1], separators=(",", ":")) + "\n", sum(it.get("event") == "seal" for it in log)
        ids = [f"{read['action'][:9]}{n:07}" for n in range(commits * reads)]
        with (tmp_path / "blocks").open("w") as rows:
            for n in range(commits):
                lines = "".join(text.replace(read["action"], it) for it in ids[n * reads : (n + 1) * reads]) + seal
                rows.write(f"\\\\x{first + n:016x}\t\\\\x{zstandard.compress(lines.encode()).hex()}\n")
        postgres.run(database, f"\\copy countersign_log FROM '{tmp_path / 'blocks'}'")
        return ids

    return add


def test_a_long_tail_is_not_held_in_memory(add_reads, peak):
    small, _ = peak("log", "tail", "--since=1h")
    ids = add_reads(600, 100)
    large, lines = peak("log", "tail", "--since=1h")
    assert [line.split()[-4].decode() for line in lines[-len(ids) :]] == ids
    assert large - small < 32 * MIB


def test_the_last_of_many_large_records_is_read_alone(gateway, add_reads, peak):
    small, _ = peak("log", "tail", "-n1")
    ids, before = add_reads(128, 1, "x" * MIB), memory(gateway.daemon.process.pid, "VmHWM")
    large, (line,) = peak("log", "tail", "-n1")
    assert ids[-1].encode() in line
    assert max(large - small, memory(gateway.daemon.process.pid, "VmHWM") - before) < 48 * MIB


def test_a_large_state_is_backed_up_as_it_is_read(gateway, postgres, database, peak, tmp_path):
    small, _ = peak("backup", tmp_path / "small")
    rows = "SELECT ('filler/' || n)::bytea, repeat('1', 1 << 17)::bytea FROM generate_series(1, 384) AS n"
    postgres.run(database, f"INSERT INTO countersign_state {rows}")
    before = memory(gateway.daemon.process.pid, "VmHWM")
    large, _ = peak("backup", tmp_path / "large")
    assert max(large - small, memory(gateway.daemon.process.pid, "VmHWM") - before) < 32 * MIB

    restored, moved = ["--state", tmp_path / "restored"], postgres.new_database()
    gateway.command("restore", tmp_path / "large", *restored)
    gateway.command("store", "move", moved, *restored)
    postgres.run(moved, "SELECT 1 / (count(*) = 384)::int FROM countersign_state WHERE length(value) = 1 << 17")
