"""`countersign run` starts a gateway where none is running, and `countersign shutdown` ends it."""

import os
import re
import signal
import socket
from contextlib import ExitStack, closing, suppress

import pytest

from harness.accounts import IDS
from harness.browsers import launched
from harness.gateway import BINARY
from harness.laptop import ANY_PORTS, Laptop
from harness.processes import Daemon, eventually, run
from harness.relay import Relay
from harness.resources import queues
from harness.rules import READS
from harness.terminal import Terminal

IDENTITY = "aws sts get-caller-identity --query Account --output text"


@pytest.fixture
def laptop(tmp_path, upstream, relay):
    with closing(Laptop(tmp_path, upstream.credentials, relay.url)) as laptop:
        yield laptop


def test_one_command_starts_a_gateway_that_stays_for_its_holds_and_changes(laptop, direct, name):
    create = f"aws sqs create-queue --queue-name {name}"
    first = laptop.start(create)
    assert ("CountersignHeld" in first.stderr, "still running, with 1 hold" in first.stderr) == (True, True)
    (hold,), pid = laptop.json("holds"), laptop.pid()
    assert laptop.command("approve", hold["id"], "--digest", hold["digest"]).returncode == 0
    assert queues(direct, name) == 0
    second = laptop.run(create)
    assert (second.returncode, second.stderr, laptop.pid(), queues(direct, name)) == (0, "", pid, 1)
    assert name in laptop.command("changes").stdout
    assert "Countersign is serving" in (laptop.state / "gateway.log").read_text()

    assert (laptop.command("shutdown").returncode, laptop.is_serving()) == (0, False)
    assert '"shutdown"' in laptop.command("log", "export").stdout
    assert "No gateway is running" in laptop.command("shutdown").stdout


def test_the_gateway_that_it_starts_is_out_of_the_commands_reach(laptop, upstream):
    secret = upstream.credentials["AWS_SECRET_ACCESS_KEY"]
    done = laptop.start(f"cat /proc/*/environ /proc/*/cmdline {laptop.state}/*; echo >> {laptop.config} || echo kept")
    assert (secret in done.stdout, "serving" in done.stdout, done.stdout.endswith("kept\n")) == (False, False, True)


def test_the_browser_is_signed_in_by_a_link_that_the_command_cannot_find(laptop):
    look = f"env; cat /proc/*/cmdline {laptop.state}/*; grep -rs sign-in/ ~; echo looked"
    command = [BINARY, "run", "--config", laptop.config, "--", "sh", "-c", look]
    terminal = Terminal(command, laptop.env | {"BROWSER": laptop.browser()})
    assert (terminal.finish(), "looked" in terminal.screen) == (0, True)
    page = laptop.seen().splitlines()[0]
    with open(page) as file:
        code = re.search(r"sign-in/(\w+)", file.read())[1]
    assert code not in terminal.screen + laptop.seen() + (laptop.state / "gateway.log").read_text()
    with launched("chromium") as browser:
        tab = browser.new_page()
        tab.goto(f"file://{page}", wait_until="commit")
        tab.get_by_role("heading", name="Queue", exact=True).wait_for(timeout=90_000)


def test_a_browser_is_opened_only_where_there_is_a_display(laptop):
    laptop.browser("xdg-open")
    desktop = {"PATH": f"{laptop.home}{os.pathsep}{laptop.env['PATH']}"}
    for flags, variables in [([], desktop), (["--no-browser"], desktop | {"DISPLAY": ":none"})]:
        done = laptop.start("true", "--unconfined", *flags, **variables)
        assert (done.returncode, "`countersign console`" in done.stderr, "opening" in done.stderr) == (0, True, False)
        assert not (laptop.state / "sign-in.html").exists()
        laptop.command("shutdown")
    assert laptop.start("true", "--unconfined", DISPLAY=":none", **desktop).returncode == 0
    assert laptop.seen().startswith(str(laptop.state / "sign-in.html"))


def test_a_missing_browser_does_not_stop_the_command(laptop):
    assert laptop.start("echo ran", BROWSER="no-such-browser").stdout == "ran\n"


def test_several_at_once_share_one_gateway(laptop, background):
    runs = [background(laptop.start, "printenv AWS_ENDPOINT_URL") for _ in range(4)]
    done = [each.result() for each in runs]
    assert ([each.returncode for each in done], len({each.stdout for each in done})) == ([0] * 4, 1)
    assert sum("started a gateway" in each.stderr for each in done) == 1


def test_ctrl_c_and_the_end_of_its_terminal_leave_the_gateway_running(laptop):
    # The script's shell is in the terminal's foreground with `run`, as the gateway would be.
    script = f"{BINARY} run --config {laptop.config} -- sh -c 'echo ready; sleep 100' | cat"
    terminal = Terminal(["sh", "-c", script], laptop.env)
    terminal.wait_for("ready")
    terminal.type("\x03")
    terminal.finish()
    assert laptop.run(IDENTITY).stdout == "000000000000\n"
    assert os.getsid(laptop.pid()) == laptop.pid()
    assert not (laptop.state / "gateway.log.old").exists()


def test_the_gateway_keeps_no_pipe_of_its_caller(laptop):
    script = f"{BINARY} run --config {laptop.config} -- true 7>&1 | cat; echo ended"
    assert run(["sh", "-c", script], laptop.env, seconds=120).stdout == "ended\n"


def test_a_gateway_that_was_killed_is_replaced(laptop):
    laptop.start()
    os.kill(laptop.pid(), signal.SIGKILL)
    eventually(lambda: not laptop.is_serving())
    assert laptop.run(IDENTITY).stdout == "000000000000\n"


def test_a_gateway_that_does_not_start_says_why_and_nothing_runs(laptop):
    (laptop.config.parent / "bad.cedar").write_text("permit nonsense")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        good = laptop.config.read_text()
        for text, words in [
            (good + 'rules = "bad.cedar"', "the rules do not load"),
            (good + "no-such-setting = 1", "no-such-setting"),
            (good.replace("127.0.0.1:0", address, 1), f"cannot listen on {address}"),
        ]:
            laptop.config.write_text(text)
            done = laptop.start("echo ran")
            assert (done.returncode, done.stdout, words in done.stderr) == (1, "", True), done.stderr


def test_the_state_folders_own_config_applies(laptop, relay):
    laptop.state.mkdir()
    laptop.config.rename(laptop.state / "config.toml")
    done = laptop.run(f"{IDENTITY}; echo broken > {laptop.state}/config.toml")
    assert (done.stdout, relay.url in done.stderr) == ("000000000000\n", True)
    assert "broken" not in (laptop.state / "config.toml").read_text()


def test_a_shell_that_points_at_an_emulator_gets_a_gateway_to_it(laptop, relay):
    laptop.config.write_text(ANY_PORTS)
    done = laptop.start(IDENTITY, AWS_ENDPOINT_URL=relay.url)
    assert (done.stdout, relay.url in done.stderr) == ("000000000000\n", True)


def test_a_running_gateway_is_not_taken_for_one_with_other_settings(laptop):
    laptop.start()
    other = laptop.config.with_name("other.toml")
    other.write_text(laptop.config.read_text())
    for flags, variables in [
        (["--config", other], {}),
        (["--profile", "prod"], {}),
        ([], {"AWS_PROFILE": "prod"}),
        ([], {"AWS_ACCESS_KEY_ID": "AKIAANOTHER"}),
        ([], {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}),
    ]:
        done = laptop.run("echo ran", *flags, **variables)
        assert (done.returncode, done.stdout, "countersign shutdown" in done.stderr) == (1, "", True)
    assert laptop.start("echo ran").stdout == "ran\n"


def test_it_is_started_with_the_rules_and_upstream_of_the_last_serve(laptop, relay, name):
    rules = laptop.config.with_name("strict.cedar")
    rules.write_text(READS)
    flags = ["--config", "config.toml", "--rules", rules.name, "--tls", "--upstream", relay.url]
    laptop.config.write_text(ANY_PORTS)
    by_hand = Daemon([BINARY, "--state", "state", "serve", *flags], laptop.env, rules.with_name("output"))
    by_hand.wait_until(laptop.is_serving)
    assert "already running" in laptop.command("serve").stderr
    by_hand.end(signal.SIGTERM)

    done = laptop.run(f"printenv AWS_ENDPOINT_URL; {IDENTITY}; aws sqs create-queue --queue-name {name}")
    endpoint, account = done.stdout.split()
    assert (endpoint[:6], account, "CountersignDenied" in done.stderr) == ("https:", "000000000000", True)
    assert (laptop.json("holds"), relay.changes()) == ([], [])

    laptop.command("shutdown")
    rules.unlink()
    done = laptop.run("echo ran")
    assert (done.stdout, str(rules) in done.stderr, laptop.is_serving()) == ("", True, False)


def test_a_databases_password_is_not_kept_for_the_next_start(serve, postgres):
    url = postgres.new_database()
    gateway = serve(READS, "--store", url)
    gateway.close()
    assert url not in (gateway.state / "last-start.json").read_text()
    refused = gateway.command("run", "--", "echo", "ran", check=False)
    assert (refused.stdout, "--store" in refused.stderr) == ("", True)


@pytest.fixture
def with_profiles(laptop, accounts):
    del laptop.env["AWS_ACCESS_KEY_ID"], laptop.env["AWS_SECRET_ACCESS_KEY"]
    # Relative to the working folder, which the gateway does not share.
    laptop.env["AWS_CONFIG_FILE"] = os.path.basename(accounts.config(laptop.home)["AWS_CONFIG_FILE"])
    return laptop


def test_the_gateway_gets_the_profiles_that_run_was_given(with_profiles):
    laptop, (dev, prod) = with_profiles, (IDS["dev"], IDS["prod"])
    done = laptop.start(f"{IDENTITY}; {IDENTITY} --profile prod", "--profile", "dev", "--profile", "prod")
    assert (done.stdout.split(), dev in done.stderr, prod in done.stderr) == ([dev, prod], True, True)
    assert laptop.run(IDENTITY, AWS_PROFILE="prod").stdout.split() == [prod]
    plain = laptop.run(IDENTITY)
    assert (plain.stdout.split(), "started the gateway for dev, prod" in plain.stderr) == ([dev], True)
    laptop.command("shutdown")
    assert laptop.run(f"{IDENTITY}; {IDENTITY} --profile dev", "--profile", "prod").stdout.split() == [prod]
    laptop.command("shutdown")
    assert laptop.run(IDENTITY, AWS_PROFILE="dev").stdout.split() == [dev]


def test_a_profile_that_the_settings_serve_only_chooses_the_default(with_profiles):
    with_profiles.config.write_text(with_profiles.config.read_text() + "[accounts.dev]\n[accounts.prod]\n")
    done = with_profiles.start(f"{IDENTITY}; {IDENTITY} --profile dev", "--profile", "prod")
    assert done.stdout.split() == [IDS["prod"], IDS["dev"]]


def test_a_role_in_the_settings_is_not_passed_off_as_a_profile(with_profiles):
    with_profiles.config.write_text(with_profiles.config.read_text() + f'role = "arn:aws:iam::{IDS["prod"]}:role/r"\n')
    done = with_profiles.start("echo ran", "--profile", "dev")
    assert (done.stdout, "have a `role`" in done.stderr, with_profiles.is_serving()) == ("", True, False)


@pytest.fixture
def with_default(with_profiles, accounts):
    """Its plain `aws` reaches dev."""
    default = accounts.profile("dev").replace("[profile dev]", "[default]")
    with_profiles.env |= accounts.config(with_profiles.home, default)
    return with_profiles


TO_PROD = pytest.mark.parametrize(("flags", "variables"), [([], {"AWS_PROFILE": "prod"}), (["--profile=prod"], {})])


@TO_PROD
def test_the_account_that_one_run_chose_is_not_kept_for_the_next(with_default, flags, variables):
    assert with_default.start(IDENTITY, *flags, **variables).stdout.split() == [IDS["prod"]]
    with_default.command("shutdown")
    assert with_default.run(IDENTITY).stdout.split() == [IDS["dev"]]


def test_a_shell_with_no_profile_does_not_get_the_account_of_one_that_had(with_default):
    with_default.start(AWS_PROFILE="prod")
    done = with_default.run("echo ran")
    assert (done.stdout, "unlike this shell it has an AWS_PROFILE" in done.stderr) == ("", True)


def test_it_is_started_with_the_aws_profile_of_the_last_serve(with_default):
    laptop = with_default
    command = [BINARY, "serve", "--config", laptop.config]
    by_hand = Daemon(command, laptop.env | {"AWS_PROFILE": "staging"}, laptop.config.with_name("output"))
    by_hand.wait_until(laptop.is_serving)
    by_hand.end(signal.SIGTERM)
    assert [laptop.run(IDENTITY).stdout.strip() for _ in range(2)] == [IDS["staging"]] * 2


def test_the_endpoint_of_one_shell_is_not_kept_for_the_next(laptop, relay, upstream):
    laptop.config.write_text(ANY_PORTS)
    laptop.start(AWS_ENDPOINT_URL=relay.url)
    laptop.command("shutdown")
    with closing(Relay(upstream.port)) as other:
        assert laptop.run("aws sqs list-queues", AWS_ENDPOINT_URL=other.url).returncode == 0
        assert (relay.count("ListQueues"), other.count("ListQueues")) == (0, 1)


@TO_PROD
def test_a_running_command_does_not_follow_a_restart_into_another_account(
    with_default, relay, background, flags, variables
):
    laptop = with_default
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    laptop.config.write_text(laptop.config.read_text().replace("127.0.0.1:0", f"127.0.0.1:{port}", 1))
    wait = "touch ready; for i in $(seq 600); do [ -e go ] && break; sleep 0.2; done"
    first = background(laptop.start, f"{IDENTITY}; {wait}; aws sqs list-queues")
    eventually((laptop.home / "ready").exists)
    laptop.command("shutdown")
    assert laptop.run("touch go", *flags, **variables).returncode == 0
    assert f"began in the account {IDS['dev']}" in first.result().stderr
    assert relay.count("ListQueues") == 0


def test_where_the_usual_ports_are_taken_it_finds_others(laptop):
    laptop.config.write_text(laptop.config.read_text().replace(ANY_PORTS, ""))
    with ExitStack() as taken:
        for port in [4570, 4571]:
            # It may be taken already.
            with suppress(OSError):
                taken.enter_context(socket.create_server(("127.0.0.1", port)))
        assert laptop.start(IDENTITY).stdout == "000000000000\n"


def test_a_folder_with_unknown_settings_gets_no_gateway(laptop):
    laptop.start()
    laptop.command("shutdown")
    (laptop.state / "last-start.json").unlink()
    done = laptop.run("echo ran")
    assert (done.returncode, done.stdout, "--config" in done.stderr, laptop.is_serving()) == (1, "", True, False)


def test_shutdown_leaves_a_gateway_that_was_started_by_hand(serve):
    gateway = serve(READS)
    assert "did not start this gateway" in gateway.command("shutdown", check=False).stderr
    assert gateway.holds() == []
