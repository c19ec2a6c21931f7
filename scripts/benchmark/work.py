"""Real clients at real work, with the gateway and without it."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from io import StringIO
from statistics import median

from harness.approver import Approver
from harness.emulators import start_ministack
from harness.gateway import Gateway
from harness.processes import ROOT, TOOLS, Command, Env, clean_env, run
from harness.project import SCRIPTS, SETTINGS
from harness.relay import Exchange, Relay, Reply
from harness.resources import archive
from harness.rules import EVERYTHING
from harness.strict import LATENCY

from .rig import Rig
from .tables import Row, ratio

MOST_ROUNDS = 3
CDK = f"{TOOLS}/cdk/node_modules/.bin/cdk --no-notices"


@dataclass(frozen=True)
class Job:
    """`before` is not timed. `proposal` is, and runs only with the gateway. No `rules` means the built-in ones."""

    before: str
    script: str
    proposal: str = ":"
    rules: str | None = None
    grant_limits: tuple[str, ...] = ()


JOBS = {
    "tofu": Job(
        f"{SCRIPTS}/tofu-init.sh platform.tf; tofu plan -out p",
        "tofu apply p",
        proposal="tofu show -json p | $COUNTERSIGN propose -",
    ),
    "cdk": Job(
        f"{CDK} bootstrap aws://000000000000/us-east-1; printf x > code/Run; node {SCRIPTS}/cdk/app.cjs",
        f"{CDK} --app cdk.out deploy --require-approval never",
    ),
    "boto3": Job(":", f"{TOOLS}/python/bin/python {SCRIPTS}/changes.py $NAME", rules=EVERYTHING),
    "sync": Job(
        "aws s3 mb s3://$NAME; mkdir site; for n in $(seq 2000); do echo $n > site/$n.html; done",
        "aws s3 sync --quiet site s3://$NAME/site",
        grant_limits=("--count", "2000"),
    ),
}


@dataclass(frozen=True)
class Run:
    seconds: float
    changes: int
    lookups: int


def work(rig: Rig) -> Iterator[Row]:
    """Wall time of real clients, with 30 ms to the upstream.
    The clients and MiniStack share one core, and the gateway has the other. Each job runs with the gateway and without
    it, for at most three rounds, and each hold is decided as it comes. The boto3 loop has a rule that permits
    everything, and the others have the built-in rules.
    """
    parts = ["python", "ministack", "awscli", "opentofu", "aws-provider", "cdk"]
    subprocess.run([sys.executable, ROOT / "scripts" / "setup", *parts], check=True)
    for name, job in JOBS.items():
        if rig.only not in ("", name):
            continue
        rounds = [(_run(rig, job, False), _run(rig, job, True)) for _ in range(min(rig.rounds, MOST_ROUNDS))]
        direct, through = ([each.seconds for each in runs] for runs in zip(*rounds, strict=True))
        last = rounds[-1][1]
        yield {
            "job": name,
            "s with no gateway": f"{median(direct):.1f}",
            "s through it": f"{median(through):.1f}",
            "ratio": ratio(through, direct),
            "changes": f"{last.changes:,}",
            "lookups a change": f"{last.lookups / last.changes:.2f}",
        }


def _run(rig: Rig, job: Job, is_through: bool) -> Run:
    """In a new emulator. Each hold is approved, or granted, as soon as it comes."""
    with ExitStack() as cleanup, ThreadPoolExecutor(1) as pool:
        rig, project = replace(rig, cleanup=cleanup), rig.folder() / "project"
        shutil.copytree(SCRIPTS / "project", project)
        (project / "code.zip").write_bytes(archive(b""))
        emulator = start_ministack(rig.folder())
        cleanup.callback(emulator.daemon.end)
        relay = Relay(emulator.port)
        cleanup.callback(relay.close)
        relay.unscripted = _far_away
        settings = SETTINGS | {"NAME": "bench", "TF_VAR_name": "bench", "COUNTERSIGN": str(rig.binary)}
        # As a proxy, it also gets OpenTofu's calls to S3 Control.
        route = {"AWS_ENDPOINT_URL": relay.url, "HTTP_PROXY": relay.url, "NO_PROXY": "127.0.0.1"}
        env: Env = clean_env(project) | emulator.env | route
        run(["sh", "-ec", job.before], {**env, **settings}, cwd=project)

        command: Command = ["sh", "-ec", job.script]
        gateway: Gateway | None = None
        if is_through:
            gateway = rig.gateway(relay.port, job.rules, credentials=emulator.credentials)
            command = [rig.binary, "run", "--", "sh", "-ec", f"{job.proposal}; {job.script}"]
            env = gateway.operator_env
            gateway.command("accounts")
        approver = gateway and Approver(gateway, 0, limits=job.grant_limits)
        relay.arrivals.clear()
        began = time.perf_counter()
        running = pool.submit(run, command, {**env, **settings}, cwd=project, seconds=900)
        while wait([running], 0.1).not_done:
            if gateway and approver and gateway.api_json("GET", "/api/holds"):
                with redirect_stdout(StringIO()):
                    approver.answer()
        seconds = time.perf_counter() - began
        running.result()
        # Every client names itself, and the gateway does not.
        return Run(seconds, len(relay.changes()), sum(not each.headers["user-agent"] for each in relay.arrivals))


def _far_away(exchange: Exchange) -> Reply:
    time.sleep(LATENCY)
    # AWS is reached over TLS, which the policy of CDK's bucket insists on.
    exchange.arrival.headers["x-forwarded-proto"] = "https"
    # A request to a proxy has the whole URL, which the emulator would take for a path.
    target = re.sub(r"^http://[^/]*", "", exchange.arrival.target)
    return replace(exchange, arrival=replace(exchange.arrival, target=target)).forward()
