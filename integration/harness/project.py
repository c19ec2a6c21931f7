"""Runs a deployment tool on the sample project, with a person who answers its questions late."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .approver import Approver
from .gateway import BINARY, Gateway
from .processes import TOOLS, run
from .resources import archive

SCRIPTS = Path(__file__).parent.parent / "clients"
SETTINGS = {
    "NODE_PATH": str(TOOLS / "cdk" / "node_modules"),
    "CDK_OUTDIR": "cdk.out",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "SAM_CLI_TELEMETRY": "0",
    "TF_CLI_ARGS": "-no-color",
}
# How long the approver takes to come to a command's first question.
LATE = 5


def work(
    background: Callable[..., Any], name: str, gateway: Gateway, script: str, scope: str = ""
) -> tuple[str, list[str]]:
    """Runs a script, and again after each refusal. Gives what it printed last, and the operations that were decided."""
    project, approver = gateway.home / "project", Approver(gateway, LATE, scope)
    if not project.exists():
        shutil.copytree(SCRIPTS / "project", project)
        (project / "code.zip").write_bytes(archive(b""))
    command = [BINARY, "run", "--", "sh", "-ec", f"exec 2>&1; {script}"]
    env = gateway.operator_env | SETTINGS | {"NAME": name, "TF_VAR_name": name}

    for _ in range(10):
        approver.pass_over_what_is_held()
        attempt = background(run, command, env, cwd=project, check=False, seconds=1500)
        while not attempt.done():
            time.sleep(0.3)
            if "--hold-wait" not in gateway.flags:
                approver.answer()
        printed = attempt.result().stdout
        print(printed)
        if attempt.result().returncode == 0:
            return printed, list(approver.decided.values())
        assert "--hold-wait" in gateway.flags
        assert approver.answer()
    raise AssertionError(f"it never finished: {approver.decided}")
