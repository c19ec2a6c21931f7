"""Roles, tokens, @confirm, @approvers, break-glass and reveal. Effects are counted at the upstream."""

import math

from harness.gateway import BINARY
from harness.people import TWO_PEOPLE, TYPE_THE_NAME, Operator
from harness.processes import clean_env, run
from harness.relay import answer
from harness.rules import ASK_FIRST, forbid, tagged
from harness.sdk import client, expect


def test_each_role_can_do_only_its_own_part(gateway, relay, name):
    create = client(gateway.env(), "sqs").create_queue
    expect("CountersignHeld", create, QueueName=name)
    hold = gateway.hold()
    parts = {
        "approve": [
            ["approve", hold["id"], "--digest", hold["digest"]],
            ["reject", hold["id"]],
            ["grant", hold["id"], "--digest", hold["digest"]],
            ["resolve", hold["id"], "failed"],
            ["show", hold["id"], "--reveal"],
        ],
        "emergency": [["approve", hold["id"], "--digest", hold["digest"], "--break-glass", "now"]],
        "stop": [["stop"], ["resume"]],
        "admin": [["operators", "add", "more"], ["keys", "rotate", "agent"], ["rules", "reload"], ["env"]],
    }
    for role, commands in parts.items():
        lacking = Operator(gateway, f"no-{role}", ",".join(parts.keys() - {role}))
        assert hold["id"] in lacking.command("holds").stdout
        for command in commands:
            assert f"needs the {role} role" in lacking.command(*command, check=False).stderr, command
    expect("CountersignHeld", create, QueueName=name)
    assert relay.changes() == []

    assert Operator(gateway, "ann", "approve").approve(hold) == ""
    expect("OK", create, QueueName=name)
    assert relay.changes() == ["CreateQueue"]


def test_a_command_that_needs_more_than_a_token_names_the_state_folder(gateway, tmp_path):
    env = clean_env(tmp_path) | {
        "COUNTERSIGN_TOKEN": Operator(gateway, "ann", "admin").token,
        "COUNTERSIGN_CONSOLE": gateway.console,
    }
    run([BINARY, "holds"], env)
    for command in (["env"], ["run", "--", "true"], ["backup", tmp_path / "backup"], ["log", "key"], ["log", "verify"]):
        assert "state folder" in run([BINARY, *command], env, check=False).stderr, command


def test_a_removed_or_replaced_token_approves_nothing(gateway, relay, name):
    create = client(gateway.env(), "sqs").create_queue
    expect("CountersignHeld", create, QueueName=name)
    removed, replaced = Operator(gateway, "ann", "approve"), Operator(gateway, "ben", "approve")
    gateway.command("operators", "remove", "ann")
    Operator(gateway, "ben", "approve")
    gateway.restart()
    for operator in (removed, replaced):
        assert "401" in operator.approve(gateway.hold())
    expect("CountersignHeld", create, QueueName=name)
    assert relay.changes() == []


def test_destroying_production_needs_its_name_typed(gateway, direct, relay, queue, name):
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"env": "prod"})
    delete = client(gateway.env(), "sqs").delete_queue
    expect("CountersignHeld", delete, QueueUrl=queue)
    ann, hold = Operator(gateway, "ann", "approve"), gateway.hold()
    for flags in ([], ["--confirm", "yes"], ["--confirm", name.upper()]):
        assert "confirm by typing" in ann.approve(hold, *flags)
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert relay.changes() == []

    assert ann.approve(hold, "--confirm", name) == ""
    expect("OK", delete, QueueUrl=queue)
    assert relay.changes() == ["DeleteQueue"]


def test_two_approvers_are_two_people_who_saw_the_same_card(serve, direct, relay, queue):
    gateway = serve(TWO_PEOPLE)
    ann, ben = Operator(gateway, "ann", "approve"), Operator(gateway, "ben", "approve")
    delete = client(gateway.env(), "sqs").delete_queue
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert ann.approve(gateway.hold()) == ""
    assert "another operator" in ann.approve(gateway.hold())

    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "billing"})
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert ben.approve(gateway.hold()) == ""
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert relay.changes() == []

    assert ann.approve(gateway.hold()) == ""
    expect("OK", delete, QueueUrl=queue)
    assert relay.changes() == ["DeleteQueue"]


def test_breaking_the_glass_takes_two_people_and_a_reason_and_is_logged_apart(serve, relay, queue, name):
    gateway = serve(TWO_PEOPLE.replace('"2"', '"3"') + TYPE_THE_NAME)
    eve, ann = Operator(gateway, "eve", "emergency"), Operator(gateway, "ann", "approve")
    delete = client(gateway.env(), "sqs").delete_queue
    expect("CountersignHeld", delete, QueueUrl=queue)
    hold, flags = gateway.hold(), ["--confirm", name, "--break-glass", "nobody answers"]
    assert "needs a reason" in eve.approve(hold, "--confirm", name, "--break-glass", " ")
    assert "confirm by typing" in eve.approve(hold, "--break-glass", "nobody answers")
    assert eve.approve(hold, *flags) == ""
    assert "another operator" in eve.approve(hold, *flags)
    plain = ann.command("approve", hold["id"], "--digest", hold["digest"], "--confirm", name)
    assert "each with --break-glass" in plain.stdout
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert relay.changes() == []

    assert ann.approve(hold, *flags) == ""
    expect("OK", delete, QueueUrl=queue)
    assert relay.changes() == ["DeleteQueue"]
    broken = [(line["operator"], line["reason"]) for line in gateway.log() if line.get("event") == "break-glass"]
    assert broken == [("eve", "nobody answers"), ("ann", "nobody answers")]


def test_breaking_the_glass_overrides_no_forbid_even_one_that_cannot_be_checked(serve, relay, queue):
    gateway = serve(ASK_FIRST + forbid("destroy", tagged("team", "billing")))
    people = [Operator(gateway, person, "emergency") for person in ("eve", "max")]
    delete = client(gateway.env(), "sqs").delete_queue
    relay.on("ListQueueTags", answer(500), math.inf)
    expect("CountersignHeld", delete, QueueUrl=queue)
    hold = gateway.hold()
    for person in people:
        assert "could not be read" in person.approve(hold, "--break-glass", "outage")
    expect("CountersignHeld", delete, QueueUrl=queue)

    gateway.reload(ASK_FIRST + forbid("destroy"))
    for person in people:
        assert "no approval overrides" in person.approve(hold, "--break-glass", "outage")
    expect("CountersignDenied", delete, QueueUrl=queue)
    assert relay.changes() == []


def test_a_secret_is_masked_until_someone_asks_and_the_log_says_who(gateway, name):
    secret = f"hunter2-{name[::-1]}"
    expect("CountersignHeld", client(gateway.env(), "secretsmanager").create_secret, Name=name, SecretString=secret)
    ann, action = Operator(gateway, "ann", "approve"), gateway.hold()["id"]
    assert secret not in ann.command("show", action).stdout
    assert secret in ann.command("show", action, "--reveal").stdout
    asked = [(line["operator"], line["about"]) for line in gateway.log() if line.get("event") == "revealed"]
    assert asked == [("ann", action)]
    assert secret.encode() not in gateway.stored_bytes()


def test_the_report_counts_answers_by_rule_and_by_approver(serve, name):
    gateway = serve(TWO_PEOPLE)
    ann, ben = Operator(gateway, "ann", "approve"), Operator(gateway, "ben", "approve")
    for number in range(3):
        expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=f"{name}{number}")
    approved, rejected, _ = gateway.holds()
    assert ann.approve(approved) + ben.approve(approved) == ""
    ben.command("reject", rejected["id"])
    gateway.close()

    def counts(report):
        columns = ("holds", "approved", "rejected", "percent_approved")
        return {row["name"]: [row[column] for column in columns] for row in report["rules"] + report["approvers"]}

    assert counts(gateway.json("report")) == {"two": [3, 1, 1, 50], "ann": [1, 1, 0, 100], "ben": [2, 1, 1, 50]}
    assert counts(gateway.json("report", "--since", "0s")) == {}
    assert gateway.command("report").stdout.splitlines()[1].split()[:5] == ["two", "3", "1", "1", "50%"]
