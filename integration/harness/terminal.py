"""Running a command as a person would, on a terminal."""

import os
import pty
import select
import signal
import subprocess
from contextlib import suppress

from .processes import Command, Env


class Terminal:
    def __init__(self, command: Command, env: Env) -> None:
        self._fd, theirs = pty.openpty()
        self.screen = ""
        # A test run started in the background ignores Ctrl-C, and its children would too.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "--wait", "env", "--default-signal", *command],
            env={**env, "TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)

    def wait_for(self, text: str) -> None:
        while text not in self.screen:
            if not self._read():
                raise EOFError(f"no {text!r} in:\n{self.screen}")

    def type(self, text: str) -> None:
        os.write(self._fd, text.encode())

    def finish(self) -> int:
        while self._read():
            pass
        os.close(self._fd)
        return self.process.wait(60)

    def hang_up(self) -> None:
        """As closing its window does."""
        self.process.send_signal(signal.SIGHUP)
        self.process.wait(60)

    def _read(self) -> bool:
        if not select.select([self._fd], [], [], 120)[0]:
            raise TimeoutError(f"nothing more after:\n{self.screen}")
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            data = os.read(self._fd, 65536)
            self.screen += data.decode(errors="replace")
            return bool(data)
        return False
