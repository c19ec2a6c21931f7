"""Starting, awaiting and ending local processes."""

import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"

Env = Mapping[str, str]
Command = Sequence[str | Path]
T = TypeVar("T")


def clean_env(home: Path) -> dict[str, str]:
    """An environment with no credentials, no proxy and no route to a metadata service."""
    return {
        "PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CHECKPOINT_DISABLE": "1",
    }


def run(
    command: Command, env: Env, *, check: bool = True, cwd: Path | None = None, seconds: int = 280
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        command,
        env=env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=seconds,
        check=False,
    )
    if check and done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done


def eventually(look: Callable[[], T | None], seconds: float = 30, every: float = 0.05) -> T:
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still {seen!r} after {seconds} s")
        time.sleep(every)
    return seen


class Port:
    """A loopback port for a server that starts later, or starts again. It stays reserved while this object lives.

    Linux gives a bound port to nobody who asks for any free one, but lets a server that names it listen there.
    """

    def __init__(self) -> None:
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.number: int = holder.getsockname()[1]
        self._holder = holder
        weakref.finalize(self, holder.close)
        if sys.platform != "linux":
            self.release()

    def release(self) -> None:
        self._holder.close()


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def memory(pid: int, figure: str) -> int:
    """In bytes: `VmRSS` is what the process holds now, and `VmHWM` the most it has held."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[figure].split()[0]) * 1024


class Daemon:
    """A background process in a group of its own, writing to `output`."""

    def __init__(self, command: Command, env: Env, output: Path) -> None:
        self.output = output
        with output.open("ab") as sink:
            self.process = subprocess.Popen(
                command,
                env=env,
                cwd=output.parent,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                process_group=0,
            )

    def wait_until(self, ready: Callable[[], T | None], every: float = 0.02) -> T:
        def alive_and_ready() -> T | None:
            if self.process.poll() is not None:
                raise RuntimeError(f"exited with {self.process.returncode}:\n{self.output.read_text()}")
            return ready()

        try:
            return eventually(alive_and_ready, 180, every)
        except BaseException:
            self.end()
            raise

    def end(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, how)
            self.process.wait(60)
