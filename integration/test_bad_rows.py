"""A stored row that cannot be read costs what depends on it, and no more."""

from functools import partial

import pytest

from harness.processes import eventually
from harness.relay import drop_after
from harness.rules import ASK_FIRST, EVERYTHING, READS
from harness.sdk import attempt, client, expect


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def damage(postgres, database):
    def damage(prefix):
        where = f"position('{prefix}'::bytea in key) = 1"
        assert postgres.run(database, f"UPDATE countersign_state SET value = '{{\"cut' WHERE {where}") != "UPDATE 0"

    return damage


def sender(gateway, queue, text="hello"):
    return partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody=text)


def reported(gateway):
    return [line["key"] for line in gateway.log() if line.get("event") == "row-damaged"]


@pytest.mark.parametrize("restarts", [False, True])
def test_an_approved_action_is_ended_and_the_others_go_on(serve, database, damage, relay, queue, restarts):
    gateway = serve(None, "--store", database)
    lost, kept = sender(gateway, queue, "lost"), sender(gateway, queue, "kept")
    action = expect("CountersignHeld", lost).action
    gateway.approve()
    expect("CountersignHeld", kept)
    damage(f"actions/{action}")
    if restarts:
        gateway.restart()
    else:
        assert f"actions/{action}" in expect("CountersignUnavailable", lost).message
    gateway.approve()
    expect("OK", kept)
    eventually(lambda: attempt(lost).code == "CountersignHeld")
    assert (gateway.state_of(action), relay.changes()) == ("BLOCKED", ["SendMessage"])
    assert reported(gateway) == [f"actions/{action}"]


@pytest.mark.parametrize("table", ["actions/", "findable/", "held/"])
def test_an_unknown_outcome_is_not_repeated(serve, database, damage, relay, queue, table):
    gateway = serve(EVERYTHING, "--store", database)
    relay.on("SendMessage", drop_after)
    action = expect("CountersignUnknown", sender(gateway, queue)).action
    damage(table)
    eventually(lambda: attempt(sender(gateway, queue)).code == "CountersignHeld")
    assert [card["id"] for card in gateway.json("unknowns")] == [action]
    gateway.command("resolve", action, "succeeded")
    assert relay.changes() == ["SendMessage"]


def test_a_hold_whose_secrets_are_lost_cannot_be_approved(serve, database, damage, relay, name):
    gateway = serve(None, "--store", database)
    create = partial(client(gateway.env(), "secretsmanager").create_secret, Name=name, SecretString="k3J9")
    expect("CountersignHeld", create)
    hold = gateway.hold()
    damage("secrets/")
    assert "secrets/" in gateway.command("approve", hold["id"], "--digest", hold["digest"], check=False).stderr
    gateway.await_state(hold["id"], "BLOCKED")
    assert expect("CountersignHeld", create).action != hold["id"]
    assert relay.changes() == []


def test_stops_that_cannot_be_read_stop_everyone_until_resume(serve, database, damage, relay, queue):
    gateway = serve(EVERYTHING, "--store", database)
    gateway.command("stop", "--agent", "halted")
    damage("stops/")
    expect("CountersignStopped", sender(gateway, queue))
    gateway.command("resume")
    expect("OK", sender(gateway, queue))
    assert (relay.changes(), reported(gateway)) == (["SendMessage"], ["stops/"])


def test_a_budget_that_cannot_be_read_is_spent(serve, database, damage, relay, queue):
    budget = '@id("few") @after("5/1h") @hold permit (principal, action == Action::"sqs:SendMessage", resource);'
    gateway = serve(EVERYTHING + budget, "--store", database)
    expect("OK", sender(gateway, queue))
    damage("spent/")
    eventually(lambda: attempt(sender(gateway, queue)).code == "CountersignHeld")
    assert relay.changes() == ["SendMessage"]


@pytest.mark.parametrize("table", ["links/", "expiries/", "held/"])
def test_a_hold_outlives_its_bookkeeping(serve, database, damage, relay, queue, table):
    gateway = serve(READS + ASK_FIRST, "--store", database)
    expect("CountersignHeld", sender(gateway, queue))
    damage(table)
    gateway.approve()
    eventually(lambda: attempt(sender(gateway, queue)).code == "OK")
    assert relay.changes() == ["SendMessage"]
