"""`countersign run` gives a command the gateway, and keeps the operator's things from it."""

import json
import signal

import pytest

from harness.gateway import BINARY
from harness.processes import Daemon, run
from harness.rules import READS
from harness.sdk import client, expect
from harness.terminal import Terminal

REAL = "the-operators-real-secret"


@pytest.fixture
def gateway(serve):
    gateway = serve(READS + '@id("ask") @hold("Ask") permit (principal, action in Action::"change", resource);')
    (gateway.home / ".aws").mkdir()
    (gateway.home / ".aws/credentials").write_text(f"[default]\naws_secret_access_key = {REAL}\n")
    return gateway


@pytest.fixture
def confined(gateway):
    def confined(script, *flags, **variables):
        command = [BINARY, "run", *flags, "--", "/bin/sh", "-c", script]
        return run(command, gateway.operator_env | variables, cwd=gateway.home, check=False)

    return confined


def test_the_command_can_call_aws_and_do_its_work(gateway, confined):
    done = confined("aws sts get-caller-identity > identity.json && mktemp && exit 7", "--agent", "builder")
    assert (done.returncode, json.loads((gateway.home / "identity.json").read_text())["Account"]) == (7, "000000000000")
    assert [line["agent"] for line in gateway.log() if "operation" in line] == ["builder"]


def test_the_operators_variables_are_gone(confined):
    ours = dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_ENDPOINT_URL_S3"], REAL)
    seen = confined("env", **ours, EDITOR="vi").stdout
    assert (REAL in seen, "EDITOR=vi" in seen, "AWS_ACCESS_KEY_ID=CSGN" in seen) == (False, True, True)


def test_its_keys_end_with_it(confined):
    env = dict(line.split("=", 1) for line in confined("env").stdout.splitlines())
    expect("InvalidClientTokenId", client(env, "iam").list_roles)


def test_the_operators_files_and_the_gateways_process_are_out_of_reach(gateway, confined):
    pid, rules = gateway.daemon.process.pid, gateway.rules
    for script in [
        "grep aws_secret ~/.aws/credentials",
        f"grep . {gateway.state}/operator.token",
        f"grep AWS_SECRET /proc/{pid}/environ",
        f"kill -0 {pid}",
        f"echo >> {rules}",
        f"mv {rules} {rules}.old && mv {rules}.old {rules}",
    ]:
        assert (confined(script).returncode != 0, confined(script, "--unconfined").returncode) == (True, 0), script


def test_it_cannot_approve_its_own_call(gateway, confined, name):
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    hold = gateway.hold()
    approve = f"env -i {BINARY} --state {gateway.state} approve {hold['id']} --digest {hold['digest']}"
    assert confined(approve).returncode != 0
    assert gateway.state_of(hold["id"]) == "HELD_FOR_REVIEW"


def test_it_has_the_terminal_and_gets_ctrl_c(gateway):
    script = 'trap "exit 9" INT; test -t 0 && read -r line < /dev/tty && echo "got $line"; while :; do sleep 0.1; done'
    terminal = Terminal([BINARY, "run", "--", "sh", "-c", script], gateway.operator_env)
    terminal.type("hello\n")
    terminal.wait_for("got hello")
    terminal.type("\x03")
    assert terminal.finish() == 9


def test_a_signal_reaches_it(gateway, tmp_path):
    script = 'trap "exit 9" TERM; echo ready; for _ in $(seq 600); do sleep 0.1; done'
    running = Daemon([BINARY, "run", "--", "sh", "-c", script], gateway.operator_env, tmp_path / "output")
    running.wait_until(lambda: "ready" in running.output.read_text())
    running.process.send_signal(signal.SIGTERM)
    assert running.process.wait(30) == 9
