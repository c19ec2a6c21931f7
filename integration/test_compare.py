"""`rules compare`, and what the solver adds to `rules check`. These run the real cvc5, and fail without it."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from harness.gateway import BINARY
from harness.processes import ROOT, clean_env, run
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit, tagged
from harness.sdk import client, expect

RULES = ROOT / "rules"
DEFAULT = RULES / "default.cedar"
PROVED = "Proved: the new rules let no call through more easily than the old ones.\n"
CVC5 = os.environ.get("CVC5", "cvc5")


@pytest.fixture
def rules(tmp_path):
    """Runs `countersign rules`. An argument that is neither a path nor a word is the text of a file."""
    files = (tmp_path / f"{number}.cedar" for number in range(100))

    def saved(argument):
        if isinstance(argument, Path) or " " not in argument:
            return argument
        (file := next(files)).write_bytes(argument.encode())
        return file

    def command(*arguments, solver=CVC5):
        env = clean_env(tmp_path) | {"CVC5": str(solver)}
        return run([BINARY, "rules", *map(saved, arguments)], env, check=False)

    return command


@pytest.fixture
def examples(rules, tmp_path):
    """The cases that a comparison prints, each of which must pass with the old rules and fail with the new."""

    def compare(old, new):
        compared = rules("compare", old, new)
        assert compared.returncode == 1, compared.stdout + compared.stderr
        (file := tmp_path / "examples.toml").write_text(compared.stdout)
        cases = tomllib.loads(compared.stdout)["case"]
        assert rules("test", old, file).stdout.endswith(f"\n{len(cases)} passed, 0 failed\n")
        assert rules("test", new, file).stdout.endswith(f"\n0 passed, {len(cases)} failed\n")
        assert all(f"# {case['name']}.\n#   The old rules " in compared.stdout for case in cases)
        return cases

    return compare


def scripted_solver(folder, then):
    """Says `sat` to the question that tests the solver, and runs `then` at each later one."""
    script = folder / "solver"
    script.write_text(
        f"""#!/bin/sh
        while read -r line; do
            [ "$line" = "(check-sat)" ] || continue
            if [ -e "$0.asked" ]; then {then}; else : > "$0.asked"; echo sat; fi
        done"""
    )
    script.chmod(0o755)
    return script


@pytest.mark.parametrize("name", ["read-only", "production"])
def test_the_strict_sets_allow_nothing_that_the_default_rules_do_not(rules, examples, name):
    compared = rules("compare", DEFAULT, RULES / name)
    assert (compared.returncode, compared.stdout) == (0, PROVED)
    assert examples(RULES / name, DEFAULT)


@pytest.mark.parametrize("name", ["dev-sandbox", "terraform-state"])
def test_the_lenient_sets_have_examples(examples, name):
    assert {case["expect"] for case in examples(DEFAULT, RULES / name)} == {"hold"}


def test_an_example_is_what_a_gateway_does(examples, serve, direct, relay):
    old = READS + ASK_FIRST
    new = old + permit("sqs:PurgeQueue", tagged("env", "dev") + ' && resource.name like "compared-*"')
    [case] = examples(old, new)
    assert (case["call"], case["expect"], case["tags"]) == ("sqs:PurgeQueue", "hold", {"env": "dev"})
    name = case["params"]["QueueUrl"].rsplit("/", 1)[1]
    queue = direct("sqs").create_queue(QueueName=name, tags=case["tags"])["QueueUrl"]
    for text, answer, sent in [(old, "CountersignHeld", 0), (new, "OK", 1)]:
        expect(answer, client(serve(text).env(), "sqs").purge_queue, QueueUrl=queue)
        assert relay.count("PurgeQueue") == sent


@pytest.mark.parametrize(
    ("old", "new", "key", "value"),
    [
        ("@confirm\n", "\n", "demands", ["typed-name"]),
        ('@after("20/1h")', '@after("21/1h")', "used", {"limit-change-sets": 20}),
        ("context.cost > 50", "context.cost > 51", "cost", 51),
        (" && !resource.production", "", "classes", ["write"]),
        ('Action::"cloudtrail:StopLogging",', "", "call", "cloudtrail:StopLogging"),
    ],
)
def test_a_small_edit_to_the_default_rules_is_shown(examples, old, new, key, value):
    edited = DEFAULT.read_text().replace(old, new)
    assert examples(DEFAULT, edited)[0][key] == value


def test_a_dry_run_counts(examples):
    case = examples(EVERYTHING + forbid("ec2:TerminateInstances"), EVERYTHING + forbid("destroy"))[0]
    assert (case["params"]["DryRun"], case["classes"], case["expect"]) == (True, ["read"], "deny")


def test_windows_files_compare_the_same(rules):
    def on_windows(text):
        return "\ufeff" + text.replace("\n", "\r\n\r\n")

    old = DEFAULT.read_text()
    new = old + permit("sqs:SendMessage")
    assert rules("compare", old, on_windows(old)).stdout == PROVED
    clean, windows = rules("compare", old, new), rules("compare", on_windows(old), on_windows(new))
    assert (windows.returncode, windows.stdout) == (1, clean.stdout)


def test_what_cannot_be_decided_exits_with_2(rules):
    computed = "@shadow " + permit("sqs:SendMessage", "resource.hasTag(context.region)")
    compared = rules("compare", ASK_FIRST + computed, ASK_FIRST + computed.removeprefix("@shadow "))
    assert compared.returncode == 2
    assert re.match("Cannot decide .*\nNot decided for sqs:SendMessage, because of `permitted`", compared.stdout)


@pytest.mark.parametrize(
    ("bad", "said"),
    [
        (Path("/no/such.cedar"), "No such file"),
        ("permit (principal, action", "unexpected end of input"),
        (permit("sqs:SendMesage"), "sqs has no such operation"),
        ("// Nothing yet.", "there are no rules here"),
    ],
)
def test_rules_that_do_not_load_exit_with_2(rules, bad, said):
    for side, compared in [("OLD", rules("compare", bad, DEFAULT)), ("NEW", rules("compare", DEFAULT, bad))]:
        assert (compared.returncode, compared.stdout) == (2, "")
        assert compared.stderr.startswith(f"countersign: {side}: the rules do not load")
        assert said in compared.stderr


def test_a_missing_solver_says_how_to_install_it(rules, tmp_path):
    compared = rules("compare", DEFAULT, DEFAULT, solver=tmp_path / "absent")
    assert (compared.returncode, compared.stdout) == (2, "")
    assert "apt-get install cvc5" in compared.stderr


@pytest.mark.parametrize(
    ("then", "said"),
    [
        ("echo unknown", "gave no answer"),
        ("kill -9 $$", "gave no answer"),
        ("echo unsatisfactory", "gave no answer"),
        ("exec sleep 60", "ran out of time"),
    ],
)
def test_a_solver_that_fails_proves_nothing(rules, tmp_path, then, said):
    old, new = EVERYTHING + forbid("write", "resource.new"), EVERYTHING + forbid("write", "resource.protected")
    limit = "3s" if "sleep" in then else "2m"
    compared = rules("compare", old, new, "--timeout", limit, solver=scripted_solver(tmp_path, then))
    assert compared.returncode == 2
    assert said in compared.stdout + compared.stderr
    assert "Proved" not in compared.stdout


def test_a_solver_that_denies_everything_is_not_believed(rules, tmp_path):
    solver = scripted_solver(tmp_path, "echo unsat")
    solver.with_suffix(".asked").touch()
    compared = rules("compare", READS, EVERYTHING, solver=solver)
    assert (compared.returncode, compared.stdout) == (2, "")


def test_check_names_rules_that_do_nothing_only_with_a_solver(rules, tmp_path):
    never = '@id("never") forbid (principal, action, resource) when { context.cost > 50 && context.cost < 20 };'
    text = READS + forbid("destroy") + permit("sqs:DeleteQueue") + never
    said = [
        "The rule `permitted` is wholly covered: `forbidden` forbids every call that it matches.",
        "The rule `never` can never match.",
    ]
    checked, plain = rules("check", text), rules("check", text, solver=tmp_path / "absent")
    assert (checked.returncode, plain.returncode, plain.stderr) == (0, 0, "")
    *english, valid = plain.stdout.splitlines()
    assert checked.stdout.splitlines() == [*english, *said, valid]
    failed = rules("check", text, solver=shutil.which("false"))
    assert failed.returncode == 0
    assert "No rule was examined" in failed.stdout


@pytest.mark.parametrize("name", ["default.cedar", "dev-sandbox", "production", "terraform-state"])
def test_every_shipped_rule_does_something(rules, tmp_path, name):
    assert rules("check", RULES / name).stdout == rules("check", RULES / name, solver=tmp_path / "absent").stdout
