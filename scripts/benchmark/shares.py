"""One agent's heaviest legal loads, each on a new gateway, while another agent reads."""

import json
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from harness import loads, raw
from harness.gateway import Gateway
from harness.loads import MIB, Crowd, open_files, send_message, wire
from harness.network import Link
from harness.postgres import Postgres
from harness.processes import Env, eventually, memory
from harness.rules import ASK_FIRST, EVERYTHING, READS

from . import workloads
from .rig import Rig, as_proxy

BUDGET = 512 * MIB
HOLD = READS + ASK_FIRST
READ = workloads.READS["json"]
TABLE = {"TableName": "orders", "TableArn": "arn:aws:dynamodb:us-east-1:000000000000:table/orders"}
TARGETS = replace(workloads.WRITE, answer=json.dumps(json.loads(workloads.WRITE.answer) | {"Table": TABLE}).encode())
PATIENT = ("user-agent", "aws-sdk-js/3.0.0")


class Trial:
    """A gateway under one load."""

    def __init__(self, rig: Rig, cleanup: ExitStack) -> None:
        self.rig, self.cleanup = rig, cleanup
        self.slowest_read = 0.0
        self.gateways: list[Gateway] = []

    def start(
        self,
        rules: str,
        *flags: str,
        answer: workloads.Workload = TARGETS,
        directives: str = "",
        state: Path | None = None,
    ) -> Gateway:
        small_reads = "if ($http_x_amz_target ~ GetItem) { return 200 '{}'; }"
        gateway = self.rig.gateway(self.rig.stub(answer, small_reads + directives), rules, *flags, state=state)
        self.cleanup.callback(gateway.close)
        self.gateways.append(gateway)
        return gateway

    @contextmanager
    def read_meanwhile(self, gateway: Gateway) -> Iterator[Crowd]:
        """The reader is a process of its own, so that it does not wait for the crowd's interpreter."""
        near, far = multiprocessing.Pipe()
        reader = multiprocessing.Process(target=_read_until_told, args=(gateway.env("other"), far), daemon=True)
        reader.start()
        near.recv()
        try:
            with closing(Crowd(gateway.env())) as crowd:
                yield crowd
        finally:
            near.send(None)
            self.slowest_read = max(self.slowest_read, near.recv())


def under_each_load(rig: Rig) -> Iterator[dict[str, str]]:
    for load in LOADS:
        with ExitStack() as cleanup:
            trial = Trial(rig, cleanup)
            found = load(trial)
            peak = max(memory(gateway.daemon.process.pid, "VmHWM") for gateway in trial.gateways)
        reads = f"another agent's slowest read {trial.slowest_read * 1e3:.0f} ms"
        yield {"after": str(load.__doc__), "found": f"{peak / MIB:.0f} MiB at most; {reads}; {found}"}
        if peak > BUDGET or trial.slowest_read == float("inf"):
            raise RuntimeError("the gateway went over its memory budget, or refused the other agent")


def part_sent(trial: Trial) -> str:
    """1,000 part-sent bodies of 4 MiB"""
    gateway = trial.start(EVERYTHING)
    with trial.read_meanwhile(gateway) as crowd:
        crowd.send([loads.part_sent(gateway.env())] * 1000)
        eventually(lambda: len(crowd.answers) >= 900, 60)
        stop = _timed(gateway, "stop", "--agent", "agent")
        eventually(lambda: len(crowd.answers) == 1000)
        return f"{crowd.saying(' 503 ')} refused; {stop}"


def one_batch(trial: Trial) -> str:
    """One `BatchWriteItem` of 3.7 MiB of number lists"""
    gateway = trial.start(EVERYTHING)
    loads.number_lists(gateway.env(), 0, 1000).signed().send()
    with trial.read_meanwhile(gateway):
        before, request = memory(gateway.daemon.process.pid, "VmHWM"), loads.number_lists(gateway.env(), 1).signed()
        _expect(200, request)
        return f"{(memory(gateway.daemon.process.pid, 'VmHWM') - before) / len(request.body):.0f} times its size"


def many_batches(trial: Trial) -> str:
    """45 of those at once"""
    gateway = trial.start(EVERYTHING)
    messages = [wire(loads.number_lists(gateway.env(), number)) for number in range(45)]
    with trial.read_meanwhile(gateway) as crowd:
        crowd.send(messages)
        eventually(lambda: len(crowd.answers) == 45, 120)
        return f"{crowd.saying(' 200 OK')} sent and {crowd.saying(' 503 ')} refused"


def held_batches(trial: Trial) -> str:
    """150 of those held"""
    gateway = trial.start(HOLD, "--hold-wait", "0s")
    with trial.read_meanwhile(gateway):
        statuses = [loads.number_lists(gateway.env(), number).signed().send().status for number in range(150)]
        backup = _timed(gateway, "backup", gateway.home / "backup")
        holds = _timed(gateway, "holds")
    size = (gateway.state / "store.redb").stat().st_blocks * 512
    return f"{statuses.count(403)} held; a store of {size / MIB:.0f} MiB; {backup}; {holds}"


def unread_answers(trial: Trial) -> str:
    """100 answers of 10 MB that are not read"""
    large = replace(workloads.LARGE_ANSWER, answer=json.dumps({"events": [{"message": "word " * 200}] * 9900}).encode())
    gateway = trial.start(READS, answer=large)
    with trial.read_meanwhile(gateway) as crowd:
        crowd.send((wire(loads.log_events(gateway.env(), number)) for number in range(100)), reads=False)
        eventually(lambda: gateway.metrics()['countersign_requests_total{result="unavailable"}'] > 50, every=0.5)
        time.sleep(2)
        before = open_files(gateway.daemon.process.pid)
        gateway.command("stop", "--agent", "agent")
        time.sleep(2)
        return f"`stop` ends the {before - open_files(gateway.daemon.process.pid)} that were waiting within 2 s"


def repeats(trial: Trial) -> str:
    """One held call on 10,000 connections"""
    gateway = trial.start(HOLD)
    with trial.read_meanwhile(gateway) as crowd:
        crowd.send([wire(send_message(gateway.env(), "hello").plus(PATIENT))] * 10_000)
        eventually(lambda: len(crowd.answers) >= 10_000 - 2048, 120)
        commands = _timed(gateway, "holds"), _timed(gateway, "stop", "--agent", "agent")
        return f"{crowd.saying(' 503 ')} refused; {'; '.join(commands)}"


def hanging_upstream(trial: Trial) -> str:
    """An upstream that hangs, and 200 clients that give up and go on"""
    gateway = trial.start(EVERYTHING, directives="if ($http_x_amz_target ~ SendMessage) { set $limit_rate 1; }")
    with trial.read_meanwhile(gateway) as crowd:
        crowd.repeat(200, partial(send_message, gateway.env()), patience=0.3, seconds=30)
        files = 0
        for _ in range(30):
            time.sleep(1)
            files = max(files, open_files(gateway.daemon.process.pid))
        return f"{files} open files at most; {_timed(gateway, 'stop', '--agent', 'agent')}"


def stop_on_postgres(trial: Trial) -> str:
    """`stop --agent` with 1,000 holds, on PostgreSQL 1 ms away; the reads go to the other replica"""
    server = trial.cleanup.enter_context(closing(Postgres(trial.rig.folder())))
    link = trial.cleanup.enter_context(closing(Link(server.port, 0.001)))
    store = ("--store", server.new_database().replace(f":{server.port}/", f":{link.port}/"))
    gateway = trial.start(HOLD, "--hold-wait", "0s", *store)
    gateway.command("store", "replica", gateway.home / "replica")
    replica, env = trial.start(HOLD, *store, state=gateway.home / "replica"), gateway.env()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: _expect(403, send_message(env, number).signed()), range(1000)))
    with trial.read_meanwhile(replica):
        return _timed(gateway, "stop", "--agent", "agent")


def failing_upstream(trial: Trial) -> str:
    """An upstream that answers 500 to 32 clients for 10 s"""
    gateway = trial.start(EVERYTHING, directives="if ($http_x_amz_target ~ SendMessage) { return 500; }")
    with trial.read_meanwhile(gateway) as crowd:
        crowd.repeat(32, partial(send_message, gateway.env()), patience=10, seconds=10)
        time.sleep(10)
        return f"{len(gateway.json('unknowns')):,} unknown; {_timed(gateway, 'holds')}"


def large_budget(trial: Trial) -> str:
    """`@after("100000/24h")` with over 9,000 spent"""
    budget = '@id("budget") @after("100000/24h") forbid (principal, action == Action::"sqs:SendMessage", resource);'
    gateway, calls = trial.start(EVERYTHING + budget), 0
    with trial.read_meanwhile(gateway):
        while calls < 9000:
            calls += replace(trial.rig, seconds=1).load(as_proxy(gateway), workloads.WRITE).calls
        return f"{replace(trial.rig, seconds=1).load(as_proxy(gateway), workloads.WRITE).cpu_us:.0f} µs of CPU a call"


def many_keys(trial: Trial) -> str:
    """`DeleteObjects` of 1,000 keys in a bucket with 19 KB of tags"""
    tags = "".join(f"<Tag><Key>{number:0128}</Key><Value>{'v' * 256}</Value></Tag>" for number in range(50))
    answer = replace(TARGETS, content_type="text/xml", answer=f"<Tagging><TagSet>{tags}</TagSet></Tagging>".encode())
    untagged = "if ($uri ~ /logs/) { return 200 '<Tagging><TagSet/></Tagging>'; }"
    gateway = trial.start(HOLD, "--hold-wait", "0s", answer=answer, directives=untagged)
    keys = "".join(f"<Object><Key>logs/{number}</Key></Object>" for number in range(1000))
    with trial.read_meanwhile(gateway):
        _expect(
            403,
            raw.Request(gateway.env(), "s3", "POST", "/b?delete", body=f"<Delete>{keys}</Delete>".encode()).signed(),
        )
        record = max(map(len, gateway.command("log", "export").stdout.splitlines()))
        offers = _timed(gateway, "grant", gateway.hold()["id"], "--offers")
        return f"a record of {record / 1000:.0f} KB; {_timed(gateway, 'log', 'tail', '-n', '1')}; {offers}"


def long_tail(trial: Trial) -> str:
    """`log tail --since 1h` over `--records` records"""
    gateway = trial.start(READS)
    trial.rig.fill(as_proxy(gateway), READ)
    with trial.read_meanwhile(gateway):
        return _timed(gateway, "log", "tail", "--since", "1h")


LOADS: list[Callable[[Trial], str]] = [
    part_sent,
    one_batch,
    many_batches,
    held_batches,
    unread_answers,
    repeats,
    hanging_upstream,
    stop_on_postgres,
    failing_upstream,
    large_budget,
    many_keys,
    long_tail,
]


def _read_until_told(env: Env, pipe: Connection) -> None:
    """Each read is on a new connection. Reports the slowest, or infinity if one failed."""
    request, slowest = READ.request(env, 0).signed(), 0.0
    pipe.send(request.send().status)
    while not pipe.poll(0.02):
        began = time.perf_counter()
        try:
            _expect(200, request)
        except (OSError, RuntimeError):
            slowest = float("inf")
        slowest = max(slowest, time.perf_counter() - began)
    pipe.send(slowest)


def _expect(status: int, request: raw.Request) -> None:
    if (answer := request.send()).status != status:
        raise RuntimeError(f"a call was answered with {answer}")


def _timed(gateway: Gateway, *arguments: str | Path) -> str:
    """An operator's command, with the time and the memory that it took."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(
        [gateway.launcher[-1], *arguments], env=gateway.operator_env, stdout=subprocess.DEVNULL
    ) as it:
        # What `wait4` reports includes this process's own memory, from before the program started.
        while not os.waitid(os.P_PID, it.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            time.sleep(0.002)
            peak = max(peak, _peak_so_far(it.pid))
    if it.returncode:
        raise RuntimeError(f"{arguments} exited with {it.returncode}")
    name = " ".join(map(str, arguments[: 2 if arguments[0] == "log" else 1]))
    return f"`{name}` {time.perf_counter() - began:.2f} s in {peak / MIB:.0f} MiB"


def _peak_so_far(pid: int) -> int:
    try:
        return memory(pid, "VmHWM")
    except KeyError:
        return 0
