"""Operators other than the first."""

import subprocess

from .gateway import Gateway, Json
from .processes import run

TWO_PEOPLE = '@id("two") @hold("Two people") @approvers("2") permit (principal, action in Action::"change", resource);'
TYPE_THE_NAME = '@id("typed") @hold("Type it") @confirm permit (principal, action in Action::"destroy", resource);'


class Operator:
    def __init__(self, gateway: Gateway, name: str, roles: str) -> None:
        self.gateway = gateway
        self.token = gateway.command("operators", "add", name, "--roles", roles).stdout.strip()

    def command(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        env = {**self.gateway.operator_env, "COUNTERSIGN_TOKEN": self.token}
        return run([self.gateway.launcher[-1], *arguments], env, check=check)

    def approve(self, hold: Json, *flags: str) -> str:
        """What was printed as an error, which is nothing if the approval was taken."""
        return self.command("approve", hold["id"], "--digest", hold["digest"], *flags, check=False).stderr
