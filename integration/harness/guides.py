"""A reader who does what a guide in docs/guides says.

- A `console` block is run. `NAME$ command` is typed into the terminal of that name, which stays open.
- The lines under a command must be among those that it prints, in that order, but for ids, times and ports.
  `…` is any text.
- The command must fail if those lines speak of an error, and succeed if not. A line that asks has its answer.
- A command that ends in `# waits` goes on while others are typed, until its terminal is needed or its section ends.
- `ID` in a command is the hold whose card is shown under it.
- A block after a sentence that ends in "`PATH`:" is that file. Any other is left out, and the test names it.
"""

import json
import re
import termios
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .gateway import BINARY, Json
from .processes import ROOT, Env, eventually, run
from .terminal import Terminal

HEADING_OR_BLOCK = re.compile(r"^## ([^\n]+)|(?:`([^`\s]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(\w+)\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
QUESTION = re.compile(r"(\[y/N\]|to confirm:) (.+)$", re.MULTILINE)
VARYING = re.compile(r"\b\d[0-9a-z]{15}\b|\b\d\d:\d\d:\d\d\b|(?<=:)\d{4,5}\b")
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B")
# Bash prints this in place of its prompt, with the last command's status. So does one that `run` starts.
PROMPT = {"PROMPT_COMMAND": 'echo "␄$?␄"; PS1='}
ENDED = re.compile(r"␄(\d+)␄")
PATIENCE = 240


@dataclass(frozen=True)
class Command:
    terminal: str
    line: str
    shown: str


class Shell(Terminal):
    """It is read all the time, so that a command never waits to print."""

    def __init__(self, folder: Path, env: Env) -> None:
        super().__init__(["env", "--chdir", folder, "bash", "--norc"], {**env, **PROMPT})
        termios.tcsetwinsize(self._fd, (50, 250))
        self._seen = 0
        self._running: Command | None = Command("", "", "")
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, command: Command) -> None:
        self.settle()
        self._running, self._seen = command, len(self.screen)
        self.type(f"{command.line}\n")
        for question, answer in QUESTION.findall(command.shown):
            self._wait(question)
            self.type(f"{answer}\n")

    def settle(self) -> None:
        """Waits for the command to end, and compares what it did with the guide."""
        if not (command := self._running):
            return
        status = self._wait(None)
        self._running, printed = None, self.printed()
        print(f"{command.terminal}$ {printed}")
        assert (lacking := first_lacking(command.shown, printed)) is None, f"`{command.line}` did not print: {lacking}"
        assert (status != "0") == ("error" in command.shown.lower()), f"`{command.line}` exited with {status}"

    def printed(self) -> str:
        return CONTROL.sub("", self.screen[self._seen :]).replace("\r\n", "\n")

    def _wait(self, question: str | None) -> str:
        def status() -> str | None:
            printed = self.printed()
            if ended := ENDED.search(printed):
                return ended[1]
            return question if question and printed.rstrip().endswith(question) else None

        return eventually(status, PATIENCE)

    def _listen(self) -> None:
        while True:
            with suppress(TimeoutError):
                if not self._read():
                    return


class Reader:
    """`stand_ins` replace what cannot be used here, such as a port or a system folder, throughout the guide."""

    def __init__(self, guide: str, folder: Path, env: Env, stand_ins: dict[str, str]) -> None:
        self.folder, self.env, self.stand_ins = folder, env, stand_ins
        # What one terminal has beside `env`, and what finds the gateway.
        self.own_env: dict[str, Env] = {}
        self.operator_env = dict(env)
        # What `ID` stood for each time.
        self.decided: list[str] = []
        # The first line of each block that was not run.
        self.left_out: list[str] = []
        self._parts = HEADING_OR_BLOCK.findall((ROOT / "docs" / "guides" / f"{guide}.md").read_text())
        self._shells: dict[str, Shell] = {}

    def follow(self, until: str | None = None) -> None:
        """Goes on to this heading, or to the end."""
        while self._parts:
            heading, path, language, text = self._parts.pop(0)
            if heading:
                self._settle()
                if heading == until:
                    return
            elif language == "console":
                for command in commands(self.local(text)):
                    self._type(command)
            elif path:
                file = self.folder / self.local(path)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(self.local(text))
            else:
                self.left_out.append(text.splitlines()[0])
        self._settle()
        assert until is None, f"the guide has no heading `{until}`"

    def close(self) -> None:
        for name, shell in self._shells.items():
            print(f"Last in {name}: {shell.printed()}")
            shell.hang_up()
        run([BINARY, "shutdown"], self.operator_env, check=False)

    def _type(self, command: Command) -> None:
        line = command.line
        if line.startswith("countersign holds"):
            eventually(self._holds, PATIENCE, 0.5)
        if re.search(r"\bID\b", line):
            self.decided.append(eventually(lambda: self._hold_of(command.shown), PATIENCE, 0.5))
            line = re.sub(r"\bID\b", self.decided[-1], line)
        if command.terminal not in self._shells:
            self._shells[command.terminal] = Shell(self.folder, {**self.env, **self.own_env.get(command.terminal, {})})
        shell = self._shells[command.terminal]
        shell.start(Command(command.terminal, line, command.shown))
        if not line.endswith("# waits"):
            shell.settle()

    def _holds(self) -> list[Json]:
        return list(json.loads(run([BINARY, "holds", "--json"], self.operator_env).stdout))

    def _hold_of(self, card: str) -> str | None:
        summary = card.splitlines()[0]
        return next((hold["id"] for hold in self._holds() if first_lacking(summary, hold["summary"]) is None), None)

    def _settle(self) -> None:
        for shell in self._shells.values():
            shell.settle()

    def local(self, text: str) -> str:
        for written, used in self.stand_ins.items():
            text = text.replace(written, used)
        return text


def commands(block: str) -> Iterator[Command]:
    before, *parts = COMMAND.split(block)
    assert not before, f"this belongs to no command: {before}"
    for at in range(0, len(parts), 3):
        yield Command(*parts[at : at + 3])


def first_lacking(shown: str, printed: str) -> str | None:
    """The first line that is shown and was not printed in its turn."""
    lines = map(_plain, printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        pattern = ".*".join(map(re.escape, _plain(line).split("…")))
        if not any(re.fullmatch(pattern, each) for each in lines):
            return line
    return None


def _plain(line: str) -> str:
    return " ".join(VARYING.sub("#", line).split())
