"""Someone who leaves it to `countersign run` to start the gateway."""

import json
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from .gateway import BINARY
from .processes import Env, clean_env, eventually, run

Done = CompletedProcess[str]
ANY_PORTS = 'listen = "127.0.0.1:0"\nconsole = "127.0.0.1:0"\n'


class Laptop:
    """A user with credentials, a config file for the emulator, and no gateway."""

    def __init__(self, folder: Path, credentials: Env, upstream: str) -> None:
        self.home, self.state, self.config = folder / "home", folder / "state", folder / "config.toml"
        self.home.mkdir()
        self.env = {**clean_env(self.home), **credentials, "COUNTERSIGN_STATE": str(self.state)}
        self.config.write_text(f'{ANY_PORTS}upstream = "{upstream}"\nhold-wait = "0s"\n')

    def command(self, *arguments: str | Path, **variables: str) -> Done:
        return run([BINARY, *arguments], self.env | variables, cwd=self.home, check=False, seconds=120)

    def run(self, script: str, *flags: str | Path, **variables: str) -> Done:
        return self.command("run", *flags, "--", "sh", "-c", script, **variables)

    def start(self, script: str = "true", *flags: str, **variables: str) -> Done:
        return self.run(script, "--config", self.config, *flags, **variables)

    def json(self, *arguments: str) -> Any:
        return json.loads(self.command(*arguments, "--json").stdout)

    def pid(self) -> int:
        return int(json.loads((self.state / "background.json").read_text())["id"])

    def is_serving(self) -> bool:
        return self.command("holds").returncode == 0

    def browser(self, name: str = "browser") -> str:
        """A stand-in for one, which notes its arguments and variables."""
        program = self.home / name
        program.write_text(f'#!/bin/sh\n(echo "$@"; env) > {self.home}/seen.new; mv {self.home}/seen.new ~/seen\n')
        program.chmod(0o755)
        return str(program)

    def seen(self) -> str:
        eventually((self.home / "seen").exists)
        return (self.home / "seen").read_text()

    def close(self) -> None:
        self.command("shutdown")
