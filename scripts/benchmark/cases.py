"""Each case yields the rows of one table."""

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import ThreadingHTTPServer
from math import inf
from statistics import median

from harness import raw
from harness.emulators import ROOT_KEYS
from harness.processes import eventually, listening, memory
from harness.relay import Exchange, Relay, Reply, delay
from harness.rules import EVERYTHING

from . import objects
from .console import console
from .rig import Load, Proxy, Rig, as_proxy, peer
from .workloads import LARGE_ANSWER, READS, WRITE, Workload

Row = dict[str, str]
READ = READS["ec2"]
MIB = 1 << 20
AGENTS, HOLDS_AN_AGENT = 5, 1000


def reads(rig: Rig) -> Iterator[Row]:
    """Permitted reads in each protocol"""
    for protocol, workload in READS.items():
        yield from ({"protocol": protocol} | row for row in _side_by_side(rig, workload))


def writes(rig: Rig) -> Iterator[Row]:
    """Permitted writes"""
    yield from _side_by_side(rig, WRITE, EVERYTHING)


def screened(rig: Rig) -> Iterator[Row]:
    """A 5 MB answer of log events, screened"""
    yield from _side_by_side(rig, LARGE_ANSWER, connections=2)


def latency(rig: Rig) -> Iterator[Row]:
    """Latency on one connection, with an upstream that takes 10 ms"""
    for kind, workload, rules in [("read", READ, None), ("write", WRITE, EVERYTHING)]:
        slow = _relay(rig, workload)
        slow.on("*", delay(0.01), inf)
        direct = rig.load(peer("direct", slow.port, os.getpid()), workload, 1)
        for proxy in rig.proxies(slow.port, _service(workload), rules):
            load = rig.load(proxy, workload, 1)
            added = {
                "added ms, median": load.median_ms - direct.median_ms,
                "added ms, p99": load.p99_ms - direct.p99_ms,
            }
            yield {"call": kind, "proxy": proxy.name} | {name: f"{value:.2f}" for name, value in added.items()}


def transfer(rig: Rig) -> Iterator[Row]:
    """A large object up and down"""
    store, size = ThreadingHTTPServer(("127.0.0.1", 0), objects.Store), rig.object_bytes
    threading.Thread(target=store.serve_forever, daemon=True).start()
    rig.cleanup.callback(store.shutdown)
    digest = objects.sha256_of_zeros(size)
    for proxy in rig.proxies(store.server_port, "s3", EVERYTHING):
        ways = {
            "up, unsigned": partial(objects.upload, proxy.env, size, "UNSIGNED-PAYLOAD"),
            "up, hashed": partial(objects.upload, proxy.env, size, digest),
            "down": partial(objects.download, proxy.env, size),
        }
        speeds = {f"MiB/s {way}": f"{size / MIB / _seconds(move):,.0f}" for way, move in ways.items()}
        yield {"proxy": proxy.name, "MiB": f"{size // MIB:,}"} | speeds | {"peak MiB": _mebibytes(proxy, "VmHWM")}


def start(rig: Rig) -> Iterator[Row]:
    """From starting the process to the first answer"""
    gateway = rig.gateway(rig.stub(READ))
    request, times = READ.request(gateway.env(), 0).signed(), []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(9):
            gateway.daemon.end(signal.SIGTERM)
            began, starting = time.perf_counter(), pool.submit(gateway.start)
            eventually(partial(listening, int(gateway.endpoint.rpartition(":")[2])), every=0.001)
            _call(request)
            times.append(time.perf_counter() - began)
            starting.result()
    yield _spread(times)


def idle(rig: Rig) -> Iterator[Row]:
    """Resident memory at rest, after one call"""
    for proxy in rig.proxies(rig.stub(READ), "ec2"):
        _call(READ.request(proxy.env, 0).signed())
        time.sleep(1)
        yield {"proxy": proxy.name, "MiB": _mebibytes(proxy, "VmRSS")}


def approval(rig: Rig) -> Iterator[Row]:
    """From sending an approval to the waiting call's arrival upstream"""
    relay, arrivals, times = _relay(rig, WRITE), queue.Queue[float](), []

    def note_the_time(exchange: Exchange) -> Reply:
        arrivals.put(time.perf_counter())
        return exchange.forward()

    relay.on("SendMessage", note_the_time, inf)
    gateway = rig.gateway(relay.port)
    with ThreadPoolExecutor(1) as pool:
        for number in range(5 * rig.seconds):
            waiting = pool.submit(_call, WRITE.request(gateway.env(), number).signed())
            hold = gateway.hold()
            began = time.perf_counter()
            gateway.api("POST", f"/api/actions/{hold['id']}/approve", {"digest": hold["digest"]})
            times.append(arrivals.get(timeout=30) - began)
            waiting.result()
    yield _spread(times)


def holds(rig: Rig) -> Iterator[Row]:
    """Reads while held calls wait on open connections"""
    gateway = rig.gateway(rig.stub(WRITE))
    proxy, workload = as_proxy(gateway), READS["json"]
    yield {"waiting": "0"} | _throughput(rig.load(proxy, workload)) | {"MiB": _mebibytes(proxy, "VmRSS")}
    for number in range(AGENTS * HOLDS_AN_AGENT):
        # The JS SDK has no read timeout, so its calls wait until they expire.
        request = WRITE.request(gateway.env(f"agent-{number % AGENTS}"), number).signed()
        request = request.plus(("user-agent", "aws-sdk-js/3.0.0"))
        rig.cleanup.enter_context(request.connect()).sendall(request.head() + request.body)
    eventually(lambda: len(gateway.holds()) == AGENTS * HOLDS_AN_AGENT, seconds=120, every=1)
    load = rig.load(proxy, workload)
    yield {"waiting": f"{len(gateway.holds()):,}"} | _throughput(load) | {"MiB": _mebibytes(proxy, "VmRSS")}


def rules(rig: Rig) -> Iterator[Row]:
    """Reads that ten rules apply to, with those alone and among a thousand"""
    rule = '@id("r{0}") forbid (principal, action == Action::"dynamodb:{1}", resource) when {{ {2} }};\n'
    named = 'context.params.TableName == "table-{}"'
    ten = EVERYTHING + "".join(rule.format(n, "GetItem", named.format(n)) for n in range(9))
    others = "".join(rule.format(n, "DeleteTable", named.format(n)) for n in range(9, 999))
    for count, text in {"10": ten, "1,000": ten + others}.items():
        proxy = as_proxy(rig.gateway(rig.stub(READS["json"]), text))
        yield {"rules": count} | _throughput(rig.load(proxy, READS["json"]))


def log(rig: Rig) -> Iterator[Row]:
    """A log that grows to `--records` reads"""
    gateway = rig.gateway(rig.stub(READ))
    proxy, loads = as_proxy(gateway), list[Load]()
    while (calls := sum(load.calls for load in loads)) < rig.records:
        loads.append(rig.load(proxy, READ))
    resident = _mebibytes(proxy, "VmHWM")
    restarts = {how: _seconds(partial(gateway.restart, how)) for how in [signal.SIGKILL, signal.SIGTERM]}
    gateway.daemon.end(signal.SIGTERM)
    stored = sum(path.stat().st_blocks * 512 for path in gateway.state.rglob("*"))
    yield {
        "reads": f"{calls:,}",
        "calls/s at first": f"{loads[0].rate:,.0f}",
        "calls/s at last": f"{loads[-1].rate:,.0f}",
        "peak MiB": resident,
        "restart s": f"{restarts[signal.SIGTERM]:.2f}",
        "restart s after kill -9": f"{restarts[signal.SIGKILL]:.2f}",
        "stored bytes a read": f"{stored / calls:,.0f}",
        "reads verified a second": f"{calls / _seconds(partial(gateway.command, 'log', 'verify')):,.0f}",
    }


CASES = {
    case.__name__: case
    for case in [reads, writes, screened, latency, transfer, start, idle, approval, holds, rules, log, console]
}


def _side_by_side(rig: Rig, workload: Workload, rules: str | None = None, connections: int = 64) -> Iterator[Row]:
    for proxy in rig.proxies(rig.stub(workload), _service(workload), rules):
        yield {"proxy": proxy.name} | _throughput(rig.load(proxy, workload, connections))


def _relay(rig: Rig, workload: Workload) -> Relay:
    relay = Relay(rig.stub(workload))
    rig.cleanup.callback(relay.close)
    return relay


def _service(workload: Workload) -> str:
    return workload.request(ROOT_KEYS, 0).service


def _call(request: raw.Request) -> None:
    if (answer := request.send()).status != 200:
        raise RuntimeError(f"a call was answered with {answer}")


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _throughput(load: Load) -> Row:
    return {"calls/s": f"{load.rate:,.0f}", "CPU µs a call": f"{load.cpu_us:,.1f}", "p99 ms": f"{load.p99_ms:.1f}"}


def _spread(seconds: list[float]) -> Row:
    return {
        "runs": str(len(seconds)),
        "median ms": f"{median(seconds) * 1e3:.1f}",
        "slowest ms": f"{max(seconds) * 1e3:.1f}",
    }


def _mebibytes(proxy: Proxy, figure: str) -> str:
    return f"{memory(proxy.pid, figure) / MIB:.1f}"
