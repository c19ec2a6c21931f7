"""Each case yields the rows of one table.

The first line of its docstring is the table's heading, and `scripts/bench --help` prints the first paragraph.
"""

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import ThreadingHTTPServer
from math import inf
from statistics import median

from harness import raw
from harness.emulators import ROOT_KEYS
from harness.network import certify
from harness.processes import Env, eventually, listening, memory
from harness.relay import Exchange, Relay, Reply, delay
from harness.rules import EVERYTHING

from . import objects
from .changes import changes
from .commands import commands
from .console import console
from .replicas import replicas
from .rig import Load, Proxy, Rig, as_proxy, peer
from .soak import soak
from .suggest import suggest
from .tables import Row, ratio
from .work import work
from .workloads import LARGE_ANSWER, MIXED, MIXED_ANSWERS, READS, WRITE, Workload

READ = READS["ec2"]
MIB = 1 << 20
AGENTS, HOLDS_AN_AGENT = 5, 1000


def reads(rig: Rig) -> Iterator[Row]:
    """Permitted reads in each protocol.
    Each is one call with a small answer.
    """
    for protocol, workload in READS.items():
        if rig.only in ("", protocol):
            yield from ({"protocol": protocol} | row for row in _side_by_side(rig, workload))


def tls(rig: Rig) -> Iterator[Row]:
    """The same, with TLS from the client and to the upstream.
    Each round's handshakes are in its time, and set the p99 of a short one.
    """
    yield from reads(replace(rig, tls=certify(rig.folder())))


def mixed(rig: Rig) -> Iterator[Row]:
    """Permitted writes from an SDK, to 80 queues, topics, tables and buckets.
    `SendMessage`, `Publish`, `PutItem` and `PutObject` take turns, each to one of twenty targets. The pace of lookups
    has no limit.
    """
    # Otherwise the pace of lookups would set the rate.
    proxies = rig.proxies(rig.stub(MIXED, MIXED_ANSWERS), "s3", EVERYTHING, "--lookup-share=100000")
    yield from _compare(rig, "proxy", {proxy.name: proxy for proxy in proxies}, MIXED, "Envoy")


def writes(rig: Rig) -> Iterator[Row]:
    """Permitted writes to one queue.
    Each is an `sqs:SendMessage`. The queue's tags are checked, and there is a durable record before the call and after.
    """
    for client, workload in {"an SDK": WRITE, "no invocation id": replace(WRITE, headers=())}.items():
        yield from ({"client": client} | row for row in _side_by_side(rig, workload, EVERYTHING))


def sustained(rig: Rig) -> Iterator[Row]:
    """Permitted writes from an SDK, once the gateway remembers the invocation ids of `--records` others.
    They are the calls of `writes`.
    """
    proxies = {proxy.name: proxy for proxy in rig.proxies(rig.stub(WRITE), "sqs", EVERYTHING)}
    rig.fill(proxies["Countersign"], WRITE)
    for row in _compare(rig, "proxy", proxies, WRITE, "Envoy"):
        yield row | {"peak MiB": _mebibytes(proxies[row["proxy"]], "VmHWM")}


def screened(rig: Rig) -> Iterator[Row]:
    """A 5 MB answer of log events, screened.
    It answers `logs:FilterLogEvents` on two connections, and has a secret in one line of a hundred.
    """
    yield from _side_by_side(rig, LARGE_ANSWER, connections=2)


def latency(rig: Rig) -> Iterator[Row]:
    """Latency on one connection, with an upstream that takes 10 ms.
    A figure is that percentile through a proxy, less the same without one.
    """
    for kind, workload, rules in [("read", READ, None), ("write", WRITE, EVERYTHING)]:
        slow = _relay(rig, workload)
        slow.on("*", delay(0.01), inf)
        proxies = [peer("direct", slow.url, os.getpid()), *rig.proxies(slow.port, _service(workload), rules)]
        loads = rig.in_turns({proxy.name: partial(rig.load, proxy, workload, 1) for proxy in proxies})
        direct = loads.pop("direct")
        for name, rounds in loads.items():
            pairs = list(zip(rounds, direct, strict=True))
            yield {
                "call": kind,
                "proxy": name,
                "added ms, median": f"{median(load.median_ms - bare.median_ms for load, bare in pairs):.2f}",
                "added ms, p99": f"{median(load.p99_ms - bare.p99_ms for load, bare in pairs):.2f}",
            }


def transfer(rig: Rig) -> Iterator[Row]:
    """A large object up and down.
    It goes up unsigned, with a SHA-256, and with a checksum trailer. Only Countersign checks the hash or the checksum.
    """
    store, size = ThreadingHTTPServer(("127.0.0.1", 0), objects.Store), rig.object_bytes
    threading.Thread(target=store.serve_forever, daemon=True).start()
    rig.cleanup.callback(store.shutdown)
    proxies = [
        *rig.proxies(store.server_port, "s3", EVERYTHING),
        peer("none", f"http://127.0.0.1:{store.server_port}", os.getpid()),
    ]
    ways: dict[str, Callable[[Env], None]] = {
        "up, unsigned": partial(objects.upload, size=size, payload="UNSIGNED-PAYLOAD"),
        "up, hashed": partial(objects.upload, size=size, payload=objects.sha256_of_zeros(size)),
        "up, with a trailer": partial(objects.upload_with_trailer, size=size, crc32=objects.crc32_of_zeros(size)),
        "down": partial(objects.download, size=size),
    }
    for way, move in ways.items():
        times = rig.in_turns({proxy.name: partial(_seconds, partial(move, proxy.env)) for proxy in proxies})
        speeds = {name: [size / MIB / seconds for seconds in rounds] for name, rounds in times.items()}
        for proxy in proxies:
            yield {
                "MiB": f"{size // MIB:,} {way}",
                "proxy": proxy.name,
                "MiB/s": f"{median(speeds[proxy.name]):,.0f}",
                "against nginx": ratio(speeds[proxy.name], speeds["nginx"]),
                "peak MiB": "" if proxy.name == "none" else _mebibytes(proxy, "VmHWM"),
            }


def start(rig: Rig) -> Iterator[Row]:
    """From starting the process to the first answer.
    `serve` starts nine times on an existing state folder, and is sent one read.
    """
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
    """Resident memory at rest, after one call.
    It is read a second after the call.
    """
    for proxy in rig.proxies(rig.stub(READ), "ec2"):
        _call(READ.request(proxy.env, 0).signed())
        time.sleep(1)
        yield {"proxy": proxy.name, "MiB": _mebibytes(proxy, "VmRSS")}


def approval(rig: Rig) -> Iterator[Row]:
    """From sending an approval to the waiting call's arrival upstream.
    The approval goes to the operator API, three times for each round.
    """
    relay, arrivals, times = _relay(rig, WRITE), queue.Queue[float](), []

    def note_the_time(exchange: Exchange) -> Reply:
        arrivals.put(time.perf_counter())
        return exchange.forward()

    relay.on("SendMessage", note_the_time, inf)
    gateway = rig.gateway(relay.port)
    with ThreadPoolExecutor(1) as pool:
        for number in range(3 * rig.rounds):
            waiting = pool.submit(_call, WRITE.request(gateway.env(), number).signed())
            hold = gateway.hold()
            began = time.perf_counter()
            gateway.api("POST", f"/api/actions/{hold['id']}/approve", {"digest": hold["digest"]})
            times.append(arrivals.get(timeout=30) - began)
            waiting.result()
    yield _spread(times)


def holds(rig: Rig) -> Iterator[Row]:
    """Reads while held calls wait on open connections.
    Two gateways take turns. One has 5,000 held calls waiting, and the other has none.
    """
    upstream = rig.stub(WRITE)
    quiet, gateway = rig.gateway(upstream), rig.gateway(upstream)
    for number in range(AGENTS * HOLDS_AN_AGENT):
        # The JS SDK has no read timeout, so its calls wait until they expire.
        request = WRITE.request(gateway.env(f"agent-{number % AGENTS}"), number).signed()
        request = request.plus(("user-agent", "aws-sdk-js/3.0.0"))
        rig.cleanup.enter_context(request.connect()).sendall(request.head() + request.body)
    eventually(lambda: len(gateway.holds()) == AGENTS * HOLDS_AN_AGENT, seconds=120, every=1)
    proxies = {"0": as_proxy(quiet), f"{AGENTS * HOLDS_AN_AGENT:,}": as_proxy(gateway)}
    for row in _compare(rig, "waiting", proxies, READS["json"], "0"):
        yield row | {"MiB": _mebibytes(proxies[row["waiting"]], "VmRSS")}


def rules(rig: Rig) -> Iterator[Row]:
    """Reads that ten rules apply to, with those alone and among a thousand.
    The call is `dynamodb:GetItem`. Nine of the ten read a parameter, and the other 990 are for another operation. The
    gateway remembers which rules matched for the values that they read, so the last row's rules read a key that differs
    in every call.
    """
    rule = '@id("r{0}") forbid (principal, action == Action::"dynamodb:{1}", resource) when {{ {2} }};\n'
    named = 'context.params.TableName == "table-{}"'
    ten = EVERYTHING + "".join(rule.format(n, "GetItem", named.format(n)) for n in range(9))
    others = "".join(rule.format(n, "DeleteTable", named.format(n)) for n in range(9, 999))
    by_key = 'context.params.Key has id && context.params.Key.id has S && context.params.Key.id.S == "key-{}"'
    varied = EVERYTHING + "".join(rule.format(n, "GetItem", by_key.format(n)) for n in range(9))
    texts = {"1": EVERYTHING, "10": ten, "1,000": ten + others, "10 that read the key": varied}
    upstream = rig.stub(READS["json"])
    proxies = {count: as_proxy(rig.gateway(upstream, text)) for count, text in texts.items()}
    yield from _compare(rig, "rules", proxies, READS["json"], "10")


def log(rig: Rig) -> Iterator[Row]:
    """A log that grows to `--records` reads.
    Then come its call rate beside a new log's, restarts, its size on disk, and `log verify` on one core.
    """
    gateway = rig.gateway(upstream := rig.stub(READ))
    calls = rig.fill(proxy := as_proxy(gateway), READ)
    loads = rig.in_turns(
        {"new": partial(rig.load, as_proxy(rig.gateway(upstream)), READ), "long": partial(rig.load, proxy, READ)}
    )
    calls += sum(load.calls for load in loads["long"])
    resident = _mebibytes(proxy, "VmHWM")
    restarts = {how: _seconds(partial(gateway.restart, how)) for how in [signal.SIGKILL, signal.SIGTERM]}
    gateway.daemon.end(signal.SIGTERM)
    stored = sum(path.stat().st_blocks * 512 for path in gateway.state.rglob("*"))
    yield {
        "reads": f"{calls:,}",
        "calls/s against a new log": ratio(_rates(loads["long"]), _rates(loads["new"])),
        "peak MiB": resident,
        "restart s": f"{restarts[signal.SIGTERM]:.2f}",
        "restart s after kill -9": f"{restarts[signal.SIGKILL]:.2f}",
        "stored bytes a read": f"{stored / calls:,.0f}",
        "reads verified a second": f"{calls / _seconds(partial(gateway.command, 'log', 'verify')):,.0f}",
    }


CASES = {
    case.__name__: case
    for case in [
        reads,
        tls,
        writes,
        mixed,
        sustained,
        work,
        screened,
        latency,
        transfer,
        start,
        idle,
        approval,
        holds,
        rules,
        log,
        replicas,
        commands,
        console,
        changes,
        suggest,
        soak,
    ]
}


def _side_by_side(rig: Rig, workload: Workload, rules: str | None = None, connections: int = 64) -> Iterator[Row]:
    proxies = {proxy.name: proxy for proxy in rig.proxies(rig.stub(workload), _service(workload), rules)}
    return _compare(rig, "proxy", proxies, workload, "Envoy", connections)


def _compare(
    rig: Rig, column: str, proxies: dict[str, Proxy], workload: Workload, base: str, connections: int = 64
) -> Iterator[Row]:
    loads = rig.in_turns({name: partial(rig.load, proxy, workload, connections) for name, proxy in proxies.items()})
    for name, rounds in loads.items():
        yield {
            column: name,
            "calls/s": f"{median(_rates(rounds)):,.0f}",
            f"against {base}": ratio(_rates(rounds), _rates(loads[base])),
            "CPU µs a call": f"{median(load.cpu_us for load in rounds):,.1f}",
            "p99 ms": f"{median(load.p99_ms for load in rounds):.1f}",
        }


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


def _rates(loads: list[Load]) -> list[float]:
    return [load.rate for load in loads]


def _spread(seconds: list[float]) -> Row:
    return {
        "runs": str(len(seconds)),
        "median ms": f"{median(seconds) * 1e3:.1f}",
        "slowest ms": f"{max(seconds) * 1e3:.1f}",
    }


def _mebibytes(proxy: Proxy, figure: str) -> str:
    return f"{memory(proxy.pid, figure) / MIB:.1f}"
