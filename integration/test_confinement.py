"""The guards of `countersign run`, the routes that `doctor` finds, and the role that `iam` describes."""

import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness.gateway import BINARY
from harness.processes import Daemon, clean_env, eventually, run
from harness.rules import READS
from harness.sdk import client, expect
from harness.terminal import Terminal

REAL = "the-operators-real-secret"


@pytest.fixture
def gateway(serve):
    return serve(READS)


def test_named_files_linked_files_parent_folders_and_sockets_are_guarded(gateway, shell, tmp_path_factory):
    runtime, home, parent = tmp_path_factory.mktemp("run"), gateway.home, gateway.rules.parent
    (home / ".aws").mkdir()
    (home / ".aws/credentials").symlink_to(home / "linked")
    for file in ["linked", "token"]:
        (home / file).write_text(REAL)
    variables = {"AWS_WEB_IDENTITY_TOKEN_FILE": "~/token", "AWS_CONFIG_FILE": os.devnull, "XDG_RUNTIME_DIR": runtime}
    with socket.socket(socket.AF_UNIX) as bus:
        bus.bind(str(runtime / "bus"))
        for script in [
            "grep secret linked",
            "grep secret token",
            f"test -S {runtime}/bus",
            f"mv {parent} {parent}.old && mv {parent}.old {parent}",
            f"test -w {BINARY}",
            "unshare --user true",
        ]:
            codes = shell(script, **variables).returncode, shell(script, "--unconfined", **variables).returncode
            assert (codes[0] != 0, codes[1]) == (True, 0), script


def test_the_config_file_can_be_read_and_not_changed(serve, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('hold-expiry = "1h"\n')
    script = f"cat {config}; echo changed >> {config}; rm -f {config}"
    done = run([BINARY, "run", "--", "sh", "-c", script], serve(None, "--config", config).operator_env, check=False)
    assert done.stdout == config.read_text() == 'hold-expiry = "1h"\n'


def test_a_missing_aws_folder_cannot_be_filled_for_the_gateway_to_read(gateway, shell):
    assert shell("mkdir -p ~/.aws && echo planted > ~/.aws/config").returncode == 0
    assert not (gateway.home / ".aws/config").exists()


def test_ordinary_work_is_undisturbed(gateway, shell):
    (gateway.home / ".aws").mkdir()
    (gateway.home / ".aws/ca.pem").write_text("bundle\n")
    script = 'touch a && ln a ../b && echo x > /dev/null && test -w /dev/shm && cat "$AWS_CA_BUNDLE" && pwd'
    assert shell(script, AWS_CA_BUNDLE=gateway.home / ".aws/ca.pem").stdout == f"bundle\n{gateway.home}\n"
    assert shell("kill -TERM $$").returncode == 128 + signal.SIGTERM
    assert run([BINARY, "run", "--", "no-such-command"], gateway.operator_env, check=False).returncode == 127


def test_without_bubblewrap_it_refuses_unless_told_otherwise(gateway, shell):
    refused = shell("echo ran", PATH=str(gateway.home))
    assert (refused.returncode, refused.stdout, "--unconfined" in refused.stderr) == (1, "", True)
    assert shell("echo ran", "--unconfined", PATH=str(gateway.home)).stdout == "ran\n"


def stand_in(gateway, script):
    """The variables under which `script` takes bubblewrap's place. `$real` is bubblewrap."""
    folder, search = gateway.home.parent / "stand-in", gateway.operator_env["PATH"]
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text(f"#!/bin/bash\nreal={shutil.which('bwrap', path=search)}\n{script}\n")
    (folder / "bwrap").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{search}"}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "does not hide"),
        ("exit 0", "did not run the check"),
        ("echo no such rule >&2; exit 65", "no such rule"),
    ],
)
def test_a_sandbox_that_confines_nothing_runs_nothing(gateway, shell, script, words):
    refused = shell("touch ran", **stand_in(gateway, script))
    assert (refused.returncode, words in refused.stderr, (gateway.home / "ran").exists()) == (1, True, False)


@pytest.mark.parametrize("missed", ["state", "home/.aws", "home/token"])
def test_a_sandbox_that_misses_one_secret_runs_nothing(gateway, shell, missed):
    (gateway.home / ".aws/sso/cache").mkdir(parents=True)
    for file in [".aws/sso/cache/a.json", "token"]:
        (gateway.home / file).write_text(REAL)
    path, named = gateway.home.parent / missed, {"AWS_WEB_IDENTITY_TOKEN_FILE": "~/token"}
    bind = 'while [ "$1" != -- ]; do flags+=("$1"); shift; done; exec $real "${{flags[@]}}" --bind {0} {0} "$@"'
    refused = shell("echo ran", **named, **stand_in(gateway, bind.format(path)))
    assert (refused.stdout, f'does not hide "{path}' in refused.stderr, REAL in refused.stderr) == ("", True, False)
    assert shell("echo ran", **named, **stand_in(gateway, bind.format(gateway.rules))).stdout == "ran\n"


def test_a_browsers_sessions_and_the_choice_of_browser_are_guarded(gateway, shell):
    for profile in [".mozilla/firefox/a", ".config/google-chrome/Default"]:
        (gateway.home / profile).mkdir(parents=True)
        (gateway.home / profile / "storage").write_text(REAL)
    for script in [
        "grep -r secret .mozilla .config",
        "echo '#' >> .config/mimeapps.list",
        "mkdir -p .local/share/applications && touch .local/share/applications/a.desktop",
    ]:
        assert (shell(script).returncode != 0, shell(script, "--unconfined").returncode) == (True, 0), script


def test_signalling_its_own_group_does_not_reach_the_script_that_started_it(gateway, tmp_path):
    script = f"{BINARY} run -- sh -c 'kill -TERM 0'; echo survived"
    daemon = Daemon(["sh", "-c", script], gateway.operator_env, tmp_path / "output")
    assert (daemon.process.wait(60), "survived" in daemon.output.read_text()) == (0, True)


@pytest.mark.parametrize("flags", [[], ["--unconfined"]])
def test_each_signal_arrives_once(gateway, tmp_path, flags):
    # Pending signals merge, so each signal is awaited before the next is sent.
    counter = """
import signal
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM}
print("unblocked", signal.pthread_sigmask(signal.SIG_BLOCK, wanted) == set(), flush=True)
while (got := signal.sigwait(wanted)) != signal.SIGTERM:
    print(got.name, flush=True)
"""
    command = [BINARY, "run", *flags, "--", sys.executable, "-c", counter]
    daemon = Daemon(command, gateway.operator_env, tmp_path / "output")
    daemon.wait_until(lambda: "unblocked" in daemon.output.read_text())
    for sent in [signal.SIGINT, signal.SIGHUP, signal.SIGUSR1]:
        os.killpg(daemon.process.pid, sent)
        daemon.wait_until(lambda sent=sent: sent.name in daemon.output.read_text())
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0
    assert daemon.output.read_text().split()[-5:] == ["unblocked", "True", "SIGINT", "SIGHUP", "SIGUSR1"]


def is_shell_stopped(name):
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            line = (process / "cmdline").read_bytes()
            if line.startswith(b"sh\0") and name.encode() in line:
                return "State:\tT" in (process / "status").read_text()
    return False


@pytest.mark.parametrize("pipe", ["", "| cat"])
def test_it_can_be_suspended_and_resumed(gateway, pipe, name):
    terminal = Terminal(["bash", "--norc", "-i"], gateway.operator_env)
    terminal.type(f"""{BINARY} run -- sh -c 'while read -r line; do echo "got-$line"; done' {name} {pipe}\none\n""")
    terminal.wait_for("got-one")
    terminal.type("\x1a")
    terminal.wait_for("Stopped")
    # bash waits only for its own children. Until the agent's shell has stopped too, it may take what is typed.
    eventually(lambda: is_shell_stopped(name))
    terminal.type("echo shell-$((1 + 1)); fg\ntwo\n")
    terminal.wait_for("shell-2")
    terminal.wait_for("got-two")
    terminal.type("\x04exit\n")
    assert terminal.finish() == 0


def test_it_cannot_type_into_the_terminal(gateway):
    typist = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b' ')"
    terminal = Terminal([BINARY, "run", "--", sys.executable, "-c", typist], gateway.operator_env)
    assert (terminal.finish(), "PermissionError" in terminal.screen) == (1, True)


@pytest.fixture
def statuses():
    """By method, what the stand-in below answers in place of its usual status."""
    return {}


@pytest.fixture
def metadata(statuses):
    """A loopback stand-in for the instance and container endpoints, with the paths it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            tokens = self.headers["x-aws-ec2-metadata-token"], self.headers["authorization"]
            self.send_response(statuses.get(self.command, 200 if self.command == "PUT" or REAL in tokens else 401))
            self.end_headers()
            self.wfile.write(REAL.encode())

        def do_PUT(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("disabled", ["true", "false"])
@pytest.mark.parametrize("variable", ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"])
def test_it_does_not_start_within_reach_of_a_role(shell, metadata, variable, disabled):
    url, asked = metadata
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        # With this always named, the usual addresses are never asked.
        named = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": nowhere, "AWS_EC2_METADATA_DISABLED": disabled}
        refused = shell("echo ran", **named | {variable: url})
        assert (refused.returncode, refused.stdout, "--allow-credential-endpoints" in refused.stderr) == (1, "", True)
        assert set(asked) <= {"/latest/api/token", "/latest/meta-data/iam/security-credentials/"}
        assert shell("echo ran", "--allow-credential-endpoints", **named | {variable: url}).stdout == "ran\n"
        assert shell("echo ran", **named | {variable: nowhere}).stdout == "ran\n"


@pytest.mark.parametrize(
    ("answers", "starts"),
    [
        ({"GET": 404}, True),
        ({"PUT": 403}, True),
        ({"PUT": 403, "GET": 200}, False),
        ({"PUT": 429}, False),
        ({"GET": 503}, False),
    ],
)
def test_it_starts_only_if_the_instance_is_known_to_give_no_role(shell, metadata, statuses, answers, starts):
    statuses.update(answers)
    assert (shell("echo ran", AWS_EC2_METADATA_SERVICE_ENDPOINT=metadata[0]).stdout == "ran\n") == starts


def test_it_does_not_start_on_ec2_if_it_may_not_look_for_the_role(gateway, tmp_path):
    (tmp_path / "vendor").write_text("Amazon EC2\n")
    (tmp_path / "routes").write_text("Iface\neth0\n")
    mounts = ["--tmpfs", "/sys", "--ro-bind", tmp_path / "vendor", "/sys/class/dmi/id/sys_vendor"]
    mounts += ["--tmpfs", "/proc", "--ro-bind", tmp_path / "routes", "/proc/net/route"]
    command = ["bwrap", "--dev-bind", "/", "/", *mounts, BINARY, "run", "--", "echo", "ran"]
    refused = run(command, gateway.operator_env | {"AWS_EC2_METADATA_DISABLED": "true"}, check=False)
    assert (refused.returncode, refused.stdout, "this is EC2" in refused.stderr) == (1, "", True)


def test_doctor_names_each_route_and_no_secret(tmp_path, metadata):
    url, asked = metadata

    def doctor(**variables):
        env = clean_env(tmp_path) | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": url} | variables
        done = run([BINARY, "doctor"], env, check=False)
        assert REAL not in done.stdout
        return done.returncode, done.stdout

    (tmp_path / ".aws/sso/cache").mkdir(parents=True)
    (tmp_path / ".aws/config").write_text("[default]\nregion = us-east-1\n")
    assert (doctor(AWS_ACCESS_KEY_ID="CSGNAGENT", AWS_SECRET_ACCESS_KEY=REAL)[0], asked) == (0, [])
    container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{url}/{REAL}", "AWS_CONTAINER_AUTHORIZATION_TOKEN": REAL}
    for variables, words in [
        ({"AWS_ACCESS_KEY_ID": "AKIAREAL", "AWS_SECRET_ACCESS_KEY": REAL}, "AWS_SECRET_ACCESS_KEY"),
        ({"AWS_EC2_METADATA_DISABLED": "false"}, "instance metadata service"),
        (container, "gives credentials"),
    ]:
        code, said = doctor(**variables)
        assert (code, words in said) == (1, True), said
    (tmp_path / ".aws/sso/cache/token.json").write_text(f'{{"accessToken": "{REAL}"}}')
    code, said = doctor()
    assert (code, "token.json" in said) == (1, True)


def test_the_templates_role_reads_protected_resources_and_cannot_change_them(tmp_path, upstream, direct, name):
    template = run([BINARY, "iam"], clean_env(tmp_path)).stdout
    stacks = direct("cloudformation")
    stacks.create_stack(StackName=name, TemplateBody=template, Capabilities=["CAPABILITY_IAM"])
    stacks.get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    role = stacks.describe_stacks(StackName=name)["Stacks"][0]["Outputs"][0]["OutputValue"]
    keys = direct("sts").assume_role(RoleArn=role, RoleSessionName="direct")["Credentials"]
    session = {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    ssm = client(upstream.env | session, "ssm")
    for parameter, tag in [(f"{name}-protected", "protect"), (f"{name}-plain", "other")]:
        tags = [{"Key": "countersign", "Value": tag}]
        direct("ssm").put_parameter(Name=parameter, Value="x", Type="String", Tags=tags)
    expect("OK", ssm.delete_parameter, Name=f"{name}-plain")
    expect("AccessDeniedException", ssm.delete_parameter, Name=f"{name}-protected")
    expect("OK", ssm.get_parameter, Name=f"{name}-protected")
