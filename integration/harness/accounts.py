"""Three accounts in one MiniStack, and an operator's AWS config that has a profile for each."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .emulators import Emulator, open_account
from .gateway import Gateway
from .processes import Env
from .sdk import client

IDS = {"dev": "111111111111", "staging": "222222222222", "prod": "333333333333"}
REGIONS = {"dev": "us-east-1", "staging": "eu-west-1", "prod": "us-west-2"}
ALL_PROFILES = [flag for name in IDS for flag in ("--profile", name)]


@dataclass(frozen=True)
class Accounts:
    emulators: Mapping[str, Emulator]

    @classmethod
    def open(cls, ministack: Emulator) -> "Accounts":
        return cls({name: open_account(ministack, account) for name, account in IDS.items()})

    def direct(self, account: str, service: str, region: str = "us-east-1") -> Any:
        return client(self.emulators[account].env, service, region=region)

    def with_queue(self, queue: str) -> list[tuple[str, str]]:
        """Each account and region that has a queue of this name."""
        return [
            (account, region)
            for account in IDS
            for region in REGIONS.values()
            if any(
                url.endswith(f"/{queue}")
                for url in self.direct(account, "sqs", region).list_queues(QueueNamePrefix=queue).get("QueueUrls", [])
            )
        ]

    def profile(self, account: str, name: str = "") -> str:
        keys = self.emulators[account].credentials
        return (
            f"[profile {name or account}]\nregion = {REGIONS[account]}\n"
            f"aws_access_key_id = {keys['AWS_ACCESS_KEY_ID']}\n"
            f"aws_secret_access_key = {keys['AWS_SECRET_ACCESS_KEY']}\n"
        )

    def config(self, folder: Path, more: str = "") -> Env:
        """The variables of an operator who has these profiles."""
        file = folder / f"aws-config-{uuid.uuid4().hex[:8]}"
        file.write_text("".join(self.profile(account) for account in IDS) + more)
        return {"AWS_CONFIG_FILE": str(file)}


def env_in(gateway: Gateway, account: str, agent: str = "agent") -> dict[str, str]:
    return dict(gateway.json("env", "--agent", agent, "--profile", account))


def client_in(gateway: Gateway, account: str, service: str, agent: str = "agent") -> Any:
    """In one region whatever the account, so that only the account tells two calls apart."""
    return client(env_in(gateway, account, agent), service)
