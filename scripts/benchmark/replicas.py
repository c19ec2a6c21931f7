"""One replica and two, on a database that is far away."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from statistics import median

from harness.network import Link
from harness.postgres import Postgres
from harness.rules import EVERYTHING

from .rig import Proxy, Rig, as_proxy
from .tables import Row, ratio
from .workloads import READS, WRITE, Workload

ROUND_TRIPS_MS = [1, 5, 25]


def replicas(rig: Rig) -> Iterator[Row]:
    """Calls with 64 connections to each replica, on PostgreSQL.
    One replica is compared with two, which share one core. The round trip to the database is 1, 5 or 25 ms.
    """
    for milliseconds in ROUND_TRIPS_MS:
        with ExitStack() as cleanup:
            yield from _at_a_distance(replace(rig, cleanup=cleanup), milliseconds)


def _at_a_distance(rig: Rig, milliseconds: int) -> Iterator[Row]:
    server = rig.cleanup.enter_context(closing(Postgres(rig.folder())))
    link = rig.cleanup.enter_context(closing(Link(server.port, milliseconds / 1000)))
    store = ("--store", server.new_database().replace(f":{server.port}/", f":{link.port}/"))
    upstream = rig.stub(WRITE)
    first = rig.gateway(upstream, EVERYTHING, *store)
    first.command("store", "replica", first.home / "replica")
    both = [as_proxy(first), as_proxy(rig.gateway(upstream, EVERYTHING, *store, state=first.home / "replica"))]
    for kind, workload in [("reads", READS["json"]), ("writes", WRITE)]:
        rates = rig.in_turns(
            {"one": partial(_rate, rig, both[:1], workload), "two": partial(_rate, rig, both, workload)}
        )
        yield {
            "round trip ms": str(milliseconds),
            "calls": kind,
            "calls/s with one": f"{median(rates['one']):,.0f}",
            "with two": f"{median(rates['two']):,.0f}",
            "ratio": ratio(rates["two"], rates["one"]),
        }


def _rate(rig: Rig, proxies: list[Proxy], workload: Workload) -> float:
    loads = [rig.prepare(proxy, workload) for proxy in proxies]
    with ThreadPoolExecutor(len(loads)) as pool:
        return sum(load.rate for load in pool.map(lambda start: start(), loads))
