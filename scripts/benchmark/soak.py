"""Full load beside faulty calls and a crash. The upstream's own access log is then checked against the gateway's."""

import json
import subprocess
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.client import HTTPException
from itertools import count, cycle
from pathlib import Path

from harness import raw
from harness.gateway import Gateway
from harness.loads import QUEUE
from harness.processes import Env, eventually, memory
from harness.rules import EVERYTHING

from .rig import Rig, as_proxy
from .shares import under_each_load
from .workloads import READS, WRITE

RULES = EVERYTHING + '@id("held") @hold permit (principal == Agent::"held", action in Action::"change", resource);'
# The gateway forwards the trace id, so a call can name the fault that it is to meet.
FAULTS = """
    access_log {log} calls;
    if ($http_x_amzn_trace_id ~ ^lost) {{ return 444; }}
    if ($http_x_amzn_trace_id ~ ^failed) {{ return 500; }}
    if ($http_x_amzn_trace_id ~ ^throttled) {{ return 429; }}
    if ($http_x_amzn_trace_id ~ ^garbled) {{ return 200 '{{"Mess'; }}
"""
KINDS = ["lost", "failed", "throttled", "garbled", "abandoned", "cut", "forged", "held"]
SAMPLES = 6


def soak(rig: Rig) -> Iterator[dict[str, str]]:
    """Reads and writes for `--minutes`, with faults at both ends, rule reloads and a crash; then the heaviest loads.
    Beside the full load go writes that are lost, failed, throttled, garbled, abandoned, cut short, forged or held, each
    tried twice. It fails if memory grows by a fifth, or unless each write in the stub's own log has its record and an
    outcome. Each of one agent's heaviest loads then gets a new gateway with the default limits, while another agent
    reads on a new connection each time.
    """
    if rig.minutes:
        yield from _under_faults(rig)
    yield from under_each_load(rig)


def _under_faults(rig: Rig) -> Iterator[dict[str, str]]:
    arrivals = rig.scratch / "arrivals"
    gateway = rig.gateway(rig.stub(WRITE, FAULTS.format(log=arrivals)), RULES, "--hold-wait=0s", "--hold-expiry=10s")
    proxy, stop, began = as_proxy(gateway), threading.Event(), time.monotonic()
    reads, writes, resident = 0, 0, []
    with ThreadPoolExecutor(2) as pool:
        faulty = pool.submit(_misbehave, gateway.env(), gateway.env("held"), stop)
        try:
            for sample in range(1, SAMPLES + 1):
                while (passed := time.monotonic() - began) < rig.minutes * 60 * sample / SAMPLES:
                    reads += rig.load(proxy, READS["json"]).calls
                    writes += rig.load(proxy, TRACED).calls
                    gateway.command("rules", "reload")
                    # As a person would, since an agent with too many of these may make no more changes.
                    if unknowns := [card["id"] for card in gateway.json("unknowns")[:-100]]:
                        gateway.command("resolve", *unknowns, "succeeded")
                resident.append(memory(proxy.pid, "VmRSS") / (1 << 20))
                yield {
                    "after": f"{passed:.0f} s and {reads + writes:,} calls",
                    "found": f"{resident[-1]:.1f} MiB resident",
                }
            size, interrupted = arrivals.stat().st_size, pool.submit(rig.load, proxy, TRACED)
            eventually(lambda: arrivals.stat().st_size > size + 50_000, every=0.01)
            gateway.restart()
            was_loaded = interrupted.exception() is not None
        finally:
            stop.set()
    if not was_loaded or max(resident[SAMPLES // 2 :]) > 1.2 * max(resident[: SAMPLES // 2]):
        raise RuntimeError("the kill missed the load, or memory grew")
    yield {"after": "kill -9", "found": _audit(gateway, arrivals, faulty.result(), reads, writes)}


def _traced(env: Env, number: int, kind: str = "plain") -> raw.Request:
    """The upstream's log has its trace id, and the gateway's has the same text as its message group."""
    body = json.dumps({"QueueUrl": QUEUE, "MessageBody": f"job {number}", "MessageGroupId": f"{kind}-{number}"})
    return raw.json_rpc(env, "sqs", "AmazonSQS.SendMessage", body, "1.0").plus(("x-amzn-trace-id", f"{kind}-{number}"))


TRACED = replace(WRITE, request=_traced)


def _misbehave(env: Env, held: Env, stop: threading.Event) -> set[str]:
    """Makes each faulty call twice, as an SDK that retries would. Returns the actions that AWS's answers named."""
    answered = set()
    for number, kind in zip(count(1 << 40), cycle(KINDS)):
        if stop.wait(0.01):
            break
        request = _traced(held if kind == "held" else env, number, kind).plus(
            ("amz-sdk-invocation-id", str(uuid.uuid4()))
        )
        for _ in range(2):
            with suppress(OSError, HTTPException):
                if (answer := _send(request.signed(), kind)) and answer.headers["x-countersign-untrusted"]:
                    answered.add(answer.headers["x-countersign-action"])
    return answered


def _send(request: raw.Request, kind: str) -> raw.Answer | None:
    if kind not in ("abandoned", "cut"):
        return (replace(request, body=request.body + b" ") if kind == "forged" else request).send()
    with request.connect() as connection:
        connection.sendall(request.head() + (request.body[:-5] if kind == "cut" else request.body))
        time.sleep(0.005)
    return None


def _audit(gateway: Gateway, arrivals: Path, answered: set[str], reads: int, writes: int) -> str:
    with arrivals.open() as lines:
        sent = Counter(line.split()[1] for line in lines if ".SendMessage " in line)
    released, unsettled = Counter[str](), set()
    export = [gateway.launcher[-1], "log", "export"]
    with subprocess.Popen(export, env=gateway.operator_env, stdout=subprocess.PIPE) as process:
        for text in process.stdout or ():
            reads -= b'"dynamodb:GetItem"' in text
            if b'"sqs:SendMessage"' not in text:
                continue
            if (line := json.loads(text))["state"] == "EXECUTING":
                released[line["params"]["MessageGroupId"]] += 1
                unsettled.add(line["action"])
            else:
                writes -= line["state"] == "SUCCEEDED" and "operator" not in line
                unsettled.discard(line["action"])
                answered.discard(line["action"])
    gateway.command("log", "verify")
    faulty = {trace: times for trace, times in sent.items() if not trace.startswith("plain")}
    wrong = {
        "writes upstream without their own record": (sent - released).total(),
        "answers beyond those recorded": len(answered) + max(0, reads) + max(0, writes),
        "releases without an outcome": len(unsettled),
        "retries sent twice": sum(times > 1 for trace, times in faulty.items() if not trace.startswith("throttled")),
        "bad or held calls sent": sum(trace.startswith(("cut", "forged", "held")) for trace in faulty),
    }
    if any(wrong.values()):
        raise RuntimeError(f"the soak failed: {wrong}")
    totals = f"{sent.total():,} writes upstream, {len(faulty):,} of them with a fault"
    return f"{totals}; the log verifies; no {', '.join(wrong)}"
