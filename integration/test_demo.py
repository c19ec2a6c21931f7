"""The demo tells its story, alone or with a person."""

import pytest

from harness.gateway import BINARY
from harness.processes import ROOT, clean_env, run
from harness.terminal import Terminal

DEMO = [ROOT / "scripts" / "demo"]


@pytest.fixture
def env(tmp_path):
    return clean_env(tmp_path) | {"COUNTERSIGN_BIN": str(BINARY)}


def test_unattended(env):
    story = run(DEMO, env)
    assert "remove_bucket: old-reports" in story.stdout
    assert "CountersignDenied" in story.stderr
    assert ("remove_bucket: draft-3" in story.stdout, "It is not in the plan" in story.stdout) == (True, True)
    account = story.stdout.rpartition("get-bucket-tagging")[2]
    assert ("finance" in account, "scratch-work" in account) == (True, False)


def test_a_person_may_say_no(env):
    terminal = Terminal(DEMO, env)
    terminal.wait_for("[y/N]")
    terminal.type("n\n")
    terminal.wait_for("The agent's command returns")
    before, terminal.screen = terminal.screen, ""
    terminal.wait_for("[y/N]")
    terminal.type("n\n")
    terminal.wait_for("Undo? [y/N]")
    terminal.type("n\n")
    assert terminal.finish() == 0
    assert "nobody" in terminal.screen.rpartition("get-bucket-tagging")[2]
    assert "CountersignDenied" in (before + terminal.screen).partition("The agent's command returns")[2]
