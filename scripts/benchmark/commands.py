"""Commands and pages of the console, at one size and at ten times that."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from subprocess import DEVNULL, check_call

from harness import raw
from harness.gateway import Gateway
from harness.loads import QUEUE
from harness.plans import change, terraform
from harness.processes import ROOT, Env, clean_env, run

from .changes import ANSWER
from .console import sign_in
from .rig import Rig, as_proxy
from .tables import Row
from .workloads import READS, WRITE

RULES = ROOT / "rules" / "default.cedar"
CHANGERS = '@id("changers") permit (principal == Agent::"changer", action in Action::"write", resource);'
COMMANDS = [
    "holds",
    "show {hold}",
    "grant {hold} --offers",
    "plans",
    "unknowns",
    "grants list",
    "keys list",
    "accounts",
    "env",
    "run -- true",
    "changes",
    "report",
    "log tail",
    "log tail --status held",
    "log export",
    "log export --format ocsf",
    "log verify",
    "rules check {rules}",
    "rules replay {rules}",
    "rules suggest",
    "rules reload",
    "backup {folder}/backup",
    "restore {folder}/backup --state {folder}/restored",
]
PAGES = ["queue", "actions/{hold}", "unknowns", "agents", "activity", "report", "changes"]


def commands(rig: Rig) -> Iterator[Row]:
    """Commands and pages. The larger size has `--records` reads, a hold for 1,000 and a change for 500.
    The smaller has a tenth of each. Each is timed once, and its output is thrown away.
    """
    # One longer load would overshoot the smaller size several times over.
    small, large = (_time_all(replace(rig, records=size, seconds=1)) for size in [rig.records // 10, rig.records])
    for name, seconds in small.items():
        yield {
            "command": name,
            "ms": f"{seconds * 1e3:,.0f}",
            "ms at ten times the size": f"{large[name] * 1e3:,.0f}",
            "growth": f"{large[name] / seconds:.1f}",
        }


def _time_all(rig: Rig) -> dict[str, float]:
    upstream = rig.stub(replace(WRITE, answer=ANSWER))
    gateway = rig.gateway(upstream, RULES.read_text() + CHANGERS, "--hold-wait=0s", "--lookup-share=10000")
    _tag(gateway.env("changer"), rig.records // 500, 200)
    _tag(gateway.env("asker"), rig.records // 1000, 403)
    rig.fill(as_proxy(gateway), READS["json"])
    names = {"hold": gateway.holds()[0]["id"], "rules": gateway.rules, "folder": rig.folder()}
    page = sign_in(gateway)

    def command(line: str) -> Callable[[], object]:
        words = [str(rig.binary), *line.format_map(names).split()]
        return partial(check_call, words, env=gateway.operator_env, cwd=gateway.home, stdout=DEVNULL)

    # In this order, since the last ones add holds and then end them all.
    work = {line.partition(" {")[0]: command(line) for line in COMMANDS}
    work |= {f"page {path.partition('/')[0]}": partial(page, path.format_map(names)) for path in PAGES}
    work["propose, a resource for each change"] = _proposal(rig, gateway, rig.records // 500)
    work |= {line: command(line) for line in ["undo --agent changer", "stop"]}
    times = {}
    for name, each in work.items():
        began = time.perf_counter()
        each()
        times[name] = time.perf_counter() - began
    gateway.close()
    return times


def _tag(env: Env, queues: int, status: int) -> None:
    def tag(number: int) -> None:
        body = json.dumps({"QueueUrl": f"{QUEUE}-{number}", "Tags": {"team": "data"}})
        if (answer := raw.json_rpc(env, "sqs", "AmazonSQS.TagQueue", body, "1.0").signed().send()).status != status:
            raise RuntimeError(f"not answered with {status}: {answer}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tag, range(queues)))


def _proposal(rig: Rig, gateway: Gateway, resources: int) -> Callable[[], object]:
    """New networks, which take no lookups."""
    ranges = (f"10.{number // 256 % 256}.{number % 256}.0/24" for number in range(resources))
    plan = terraform(*(change(f"aws_vpc.v{at}", "create", after={"cidr_block": it}) for at, it in enumerate(ranges)))
    file = gateway.home / "plan.json"
    file.write_text(json.dumps(plan))
    return partial(run, [rig.binary, "propose", file, "--no-wait"], clean_env(gateway.home) | gateway.env("planner"))
