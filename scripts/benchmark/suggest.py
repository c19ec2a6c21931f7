"""`countersign rules suggest`, behind a long log."""

from collections.abc import Iterator
from dataclasses import replace

from harness.gateway import Gateway
from harness.loads import MIB
from harness.processes import ROOT, memory

from .changes import ANSWER, tag_queue, timed
from .rig import Rig, as_proxy
from .workloads import READS, WRITE

APPROVALS = 500
SENDS = '@id("sends") permit (principal, action == Action::"sqs:SendMessage", resource);'


def suggest(rig: Rig) -> Iterator[dict[str, str]]:
    """`rules suggest`, with 500 approvals among `--records` reads or permitted sends.
    A figure is the median of three runs.
    """
    upstream = rig.stub(replace(WRITE, answer=ANSWER))
    rules = (ROOT / "rules" / "default.cedar").read_text() + SENDS
    for kind, workload in [("reads", READS["json"]), ("sends", WRITE)]:
        gateway = rig.gateway(upstream, rules, "--lookup-share", "100", "--hold-wait", "0s")
        half, calls = replace(rig, records=rig.records // 2), 0
        for numbers in (range(APPROVALS // 2), range(APPROVALS // 2, APPROVALS)):
            calls += half.fill(as_proxy(gateway), workload)
            for number in numbers:
                _approve_one(gateway, number)
        pid = gateway.daemon.process.pid
        before, row = memory(pid, "VmHWM"), {"among": f"{calls:,} {kind}", "ms": timed(gateway, "rules", "suggest")}
        row["peak MiB added"] = f"{(memory(pid, 'VmHWM') - before) / MIB:.0f}"
        if f"saved {APPROVALS} decisions" not in (drafts := gateway.command("rules", "suggest").stdout):
            raise RuntimeError(f"not all of the approvals are drafted:\n{drafts}")
        gateway.close()
        yield row | {"ms with no gateway": timed(gateway, "rules", "suggest")}


def _approve_one(gateway: Gateway, number: int) -> None:
    tag_queue(gateway.env(), number)
    (hold,) = gateway.api_json("GET", "/api/holds")
    gateway.api("POST", f"/api/actions/{hold['id']}/approve", {"digest": hold["digest"]})
    if (answer := tag_queue(gateway.env(), number)).status != 200:
        raise RuntimeError(f"not tagged: {answer}")
