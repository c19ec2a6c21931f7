"""An agent that proposes plans."""

import json
from subprocess import CompletedProcess
from typing import Any

from .gateway import BINARY, Gateway, Json
from .processes import clean_env, run


def step(call: str, **params: Any) -> Json:
    return {"call": call, "params": params}


def propose(gateway: Gateway, plan: object, *flags: str, agent: str = "agent") -> CompletedProcess[str]:
    """Runs `countersign propose` with nothing but an agent's variables. Bytes are the file as it is."""
    file = gateway.home / f"{agent}-plan.json"
    file.write_bytes(plan if isinstance(plan, bytes) else json.dumps(plan).encode())
    env = clean_env(gateway.home) | gateway.env(agent)
    return run([BINARY, "propose", file, *flags], env, cwd=gateway.home, check=False, seconds=600)


def held(gateway: Gateway, plan: object, *flags: str) -> Json:
    """Proposes it, and gives its card."""
    proposed = propose(gateway, plan, "--no-wait", *flags)
    if proposed.returncode != 0 or not proposed.stdout:
        raise AssertionError(proposed.stderr)
    return dict(gateway.json("show", proposed.stdout.strip()))


def approved(gateway: Gateway, plan: object) -> Json:
    card = held(gateway, plan)
    typed = ["--confirm", card["confirm"]] if card["confirm"] else []
    gateway.command("approve", card["id"], "--digest", card["digest"], *typed)
    return card


def change(address: str, action: str, before: Json | None = None, after: Json | None = None, **more: Any) -> Json:
    """One resource's change, as `tofu show -json` has it."""
    kind, name = address.split(".")
    values = {"actions": action.split(","), "before": before, "after": after, **more}
    return {"address": address, "mode": "managed", "type": kind, "name": name, "change": values}


def terraform(*changes: Json, **references: dict[str, list[str]]) -> Json:
    """`references` are by a resource's name, and then by its attribute."""
    blocks = [
        {"address": each["address"], "expressions": {key: {"references": to} for key, to in written.items()}}
        for each in changes
        if (written := references.get(each["name"]))
    ]
    return {
        "format_version": "1.2",
        "resource_changes": changes,
        "configuration": {"root_module": {"resources": blocks}},
    }
