"""`countersign changes`, behind a long log."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from harness import raw
from harness.gateway import Gateway
from harness.loads import MIB, QUEUE
from harness.processes import Env, memory
from harness.rules import EVERYTHING

from .rig import Rig, as_proxy
from .workloads import READS, WRITE, Workload

# It answers the reads and the sends, and the lookups of any queue.
ANSWER = json.dumps({"MessageId": "1", "Attributes": {"VisibilityTimeout": "30"}}).encode()
NO_TAGS = "if ($http_authorization ~ /s3/) { return 200 '<Tagging><TagSet/></Tagging>'; }"
UPLOAD = Workload(lambda env, number: raw.Request(env, "s3", "PUT", f"/reports/{number}.csv", body=b"1"), "", b"")


def changes(rig: Rig) -> Iterator[dict[str, str]]:
    """`changes`, with one changed queue for every 500 of `--records`, among reads, sends or uploads.
    There are `--records` reads or sends, or a tenth as many uploads. A figure is the median of three runs.
    """
    upstream = rig.stub(replace(WRITE, answer=ANSWER), NO_TAGS)
    for kind, workload, share in [("reads", READS["json"], 1), ("sends", WRITE, 1), ("uploads", UPLOAD, 10)]:
        gateway = rig.gateway(upstream, EVERYTHING, "--lookup-share", "100")
        half, calls = replace(rig, records=rig.records // share // 2), 0
        queues = rig.records // 500
        for numbers in (range(queues // 2), range(queues // 2, queues)):
            calls += half.fill(as_proxy(gateway), workload)
            _tag(gateway.env(), numbers)
        pid = gateway.daemon.process.pid
        before, row = memory(pid, "VmHWM"), {"among": f"{calls:,} {kind}"}
        row |= {"text ms": timed(gateway, "changes"), "Markdown ms": timed(gateway, "changes", "--markdown")}
        row |= {
            "JSON ms": timed(gateway, "changes", "--json"),
            "peak MiB added": f"{(memory(pid, 'VmHWM') - before) / MIB:.0f}",
        }
        listed = gateway.json("changes")["resources"]
        if sum(each["type"] == "sqs:queue" for each in listed) != queues:
            raise RuntimeError(f"{queues} queues were changed, and not as many are listed")
        yield row | {"resources": f"{len(listed):,}"}
        gateway.close()


def tag_queue(env: Env, number: int) -> raw.Answer:
    body = json.dumps({"QueueUrl": f"{QUEUE}-{number}", "Tags": {"team": "data"}})
    return raw.json_rpc(env, "sqs", "AmazonSQS.TagQueue", body, "1.0").signed().send()


def _tag(env: Env, numbers: range) -> None:
    def tag(number: int) -> None:
        if (answer := tag_queue(env, number)).status != 200:
            raise RuntimeError(f"not tagged: {answer}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(tag, numbers))


def timed(gateway: Gateway, *command: str) -> str:
    """The whole command, as the median of three runs."""

    def seconds() -> float:
        started = time.monotonic()
        gateway.command(*command)
        return time.monotonic() - started

    return f"{median(seconds() for _ in range(3)) * 1000:.0f}"
