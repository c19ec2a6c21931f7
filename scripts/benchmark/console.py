"""The console's views, with a full queue and a long log."""

import http.client
import json
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from harness.gateway import Gateway
from harness.processes import Env

from .rig import Rig, as_proxy
from .workloads import READS, WRITE

AGENTS, HOLDS_AN_AGENT, RECORDS = 10, 1000, 1_000_000


def console(rig: Rig) -> Iterator[dict[str, str]]:
    """The console, with 10,000 holds, and with a million records.
    The queue is timed with the holds, and the chart and the search with the records.
    """
    # At the default share, the lookups for these holds' cards would take a quarter of an hour.
    gateway = rig.gateway(rig.stub(WRITE), None, "--hold-wait=0s", "--lookup-share=10000")
    with ThreadPoolExecutor(AGENTS) as pool:
        list(pool.map(_hold, [gateway.env(f"agent{number}") for number in range(AGENTS)]))
    get = sign_in(gateway)
    group = "queue/group?agent=agent0&operation=sqs:SendMessage&destroys=false"
    for view, path in {"queue, first": "queue", "queue, again": "queue", "250 of one group": group}.items():
        yield _timed(gateway, view, partial(get, path))

    gateway = rig.gateway(rig.stub(READS["json"]))
    _fill_log(rig, gateway)
    get = sign_in(gateway)
    yield _timed(gateway, "chart, first", partial(get, "activity"))
    yield _timed(gateway, "chart, again", partial(get, "activity"))
    yield _timed(gateway, "search, first rows", partial(get, "log/rows", {"words": "getitem"}))
    yield _timed(gateway, "search, whole log", partial(_search_all, get))


def _hold(env: Env) -> None:
    for number in range(HOLDS_AN_AGENT):
        if not (answer := WRITE.request(env, number).signed().send()).says(403, "CountersignHeld"):
            raise RuntimeError(f"not held: {answer}")


def _fill_log(rig: Rig, gateway: Gateway) -> None:
    records = 0
    while records < RECORDS:
        records += rig.load(as_proxy(gateway), READS["json"]).calls


def sign_in(gateway: Gateway) -> Callable[..., str]:
    def request(path: str, body: object = None, session: str = "") -> str:
        headers = {"authorization": f"Session {session}", "content-type": "application/json"}
        with closing(http.client.HTTPConnection(urlsplit(gateway.console).netloc, timeout=600)) as connection:
            connection.request("POST" if body else "GET", f"/ui/{path}", json.dumps(body) if body else None, headers)
            if (answer := connection.getresponse()).status != 200:
                raise RuntimeError(f"{path} answered {answer.status}")
            return answer.read().decode()

    code = gateway.command("console").stdout.strip().rpartition("/")[2]
    return partial(request, session=request("sign-in", {"code": code}))


def _search_all(get: Callable[..., str]) -> None:
    rows = get("log/rows", {"words": "no-such-word"})
    while more := re.search(r'data-next="(\d+)"', rows):
        rows = get("log/rows", {"words": "no-such-word", "before": int(more[1])})


def _timed(gateway: Gateway, view: str, work: Callable[[], object]) -> dict[str, str]:
    proxy = as_proxy(gateway)
    cpu, started = proxy.cpu_seconds(), time.monotonic()
    work()
    seconds = {"ms": time.monotonic() - started, "CPU ms": proxy.cpu_seconds() - cpu}
    return {"view": view} | {name: f"{value * 1000:.0f}" for name, value in seconds.items()}
