"""Gateways on one PostgreSQL database act as one."""

import signal
import threading
from contextlib import closing
from functools import partial

import pytest

from harness.network import Link
from harness.plans import change, propose, step, terraform
from harness.processes import eventually
from harness.relay import delay
from harness.resources import messages, queues
from harness.rules import EVERYTHING, forbid
from harness.sdk import attempt, client, expect


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def replicas(serve, database, tmp_path):
    def replicas(count, rules=None, **options):
        first = serve(rules, "--store", database, **options)
        folders = [tmp_path / f"replica-{number}" for number in range(1, count)]
        for folder in folders:
            first.command("store", "replica", folder)
        return [first, *(serve(rules, "--store", database, state=folder, **options) for folder in folders)]

    return replicas


@pytest.fixture
def link(postgres):
    with closing(Link(postgres.port)) as link:
        yield link


@pytest.fixture
def linked(link, serve, postgres, database):
    """Starts a gateway that reaches its database through `link`."""
    return lambda rules: serve(rules, "--store", database.replace(f":{postgres.port}/", f":{link.port}/"))


def sender(gateway, queue):
    return partial(client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="hello")


def test_held_on_one_approved_on_a_second_and_redeemed_once_on_a_third(replicas, direct, queue):
    one, two, three = replicas(3)
    held = expect("CountersignHeld", sender(one, queue))
    two.approve()
    assert expect("OK", sender(three, queue)).action == held.action
    expect("CountersignHeld", sender(one, queue))
    assert messages(direct, queue) == 1


def test_a_waiting_call_hears_of_an_approval_elsewhere(replicas, direct, queue, background):
    one, two = replicas(2, wait=None)
    waiting = background(attempt, sender(one, queue))
    two.approve()
    assert (waiting.result(30).code, messages(direct, queue)) == ("OK", 1)


def test_of_concurrent_uses_on_all_replicas_one_passes(replicas, relay, queue, background):
    gateways = replicas(3)
    senders = [sender(gateway, queue) for gateway in gateways]
    expect("CountersignHeld", senders[0])
    gateways[0].approve()
    codes = [use.result().code for use in [background(attempt, send) for send in senders * 15]]
    assert (codes.count("OK"), relay.changes()) == (1, ["SendMessage"])


def test_a_killed_replicas_call_is_reconciled_by_another(replicas, relay, direct, name, background):
    one, two = replicas(2, EVERYTHING)
    relay.on("CreateQueue", delay(30))
    background(client(one.env(), "sqs").create_queue, QueueName=name)
    eventually(lambda: queues(direct, name))
    one.close()
    (action,) = {line["action"] for line in two.log() if line.get("operation") == "sqs:CreateQueue"}
    two.await_state(action, "SUCCEEDED")
    assert relay.changes() == ["CreateQueue"]


def test_a_lost_database_closes_the_gate_until_it_is_back(replicas, postgres, database, relay, queue):
    (gateway,) = replicas(1, EVERYTHING)
    send, sqs = sender(gateway, queue), client(gateway.env(), "sqs")
    postgres.cut_off(database)
    expect("CountersignUnavailable", send)
    expect("CountersignUnavailable", sqs.list_queues)
    eventually(lambda: gateway.api("GET", "/healthz") == 503)
    assert relay.changes() == []
    postgres.restore(database)
    eventually(lambda: attempt(send).code == "OK")
    assert relay.changes() == ["SendMessage"]
    gateway.command("log", "verify")


def test_a_call_that_was_out_when_the_database_went_is_reconciled(
    replicas, postgres, database, relay, name, background
):
    (gateway,) = replicas(1, EVERYTHING)
    relay.on("CreateQueue", delay(30, until := threading.Event()))
    call = background(attempt, client(gateway.env(), "sqs").create_queue, QueueName=name)
    eventually(relay.changes)
    postgres.cut_off(database)
    until.set()
    assert call.result().code == "CountersignUnknown"
    postgres.restore(database)
    eventually(lambda: gateway.api("GET", "/healthz") == 200)
    gateway.await_state(call.result().action, "SUCCEEDED")


def test_a_stop_and_a_revocation_reach_every_replica(replicas, relay, queue):
    one, two = replicas(2, EVERYTHING)
    send = sender(two, queue)
    expect("OK", send)
    one.command("stop")
    expect("CountersignStopped", send)
    one.command("resume")
    one.command("keys", "revoke", two.env()["AWS_ACCESS_KEY_ID"])
    eventually(lambda: attempt(send).code == "UnrecognizedClientException")
    assert relay.changes() == ["SendMessage"]


def test_a_grants_count_is_shared(replicas, direct, queue, background):
    one, two = replicas(2)
    senders = [sender(one, queue), sender(two, queue)]
    expect("CountersignHeld", senders[0])
    two.grant(two.hold(), "--count", "5")
    for call in [background(attempt, senders[number % 2], MessageBody=str(number)) for number in range(20)]:
        call.result()
    assert messages(direct, queue) == 5


def test_a_budget_is_shared(replicas, direct, queue, background):
    senders = [
        sender(gateway, queue) for gateway in replicas(2, EVERYTHING + '@after("5/1h") ' + forbid("sqs:SendMessage"))
    ]
    for call in [background(attempt, senders[number % 2], MessageBody=str(number)) for number in range(20)]:
        call.result()
    assert messages(direct, queue) == 5


def test_rows_that_come_with_the_lock_are_those_that_its_last_holder_left(replicas, relay, queue, background):
    gateways = replicas(2, EVERYTHING + '@after("60/1h") ' + forbid("sqs:SendMessage"))
    senders = [sender(gateway, queue) for gateway in gateways] * 4
    runs = [background(lambda send=send: [attempt(send).code for _ in range(10)]) for send in senders]
    codes = [code for run in runs for code in run.result()]
    assert (codes.count("OK"), codes.count("CountersignDenied"), relay.count("SendMessage")) == (60, 20, 60)
    assert sum(line.get("state") == "SUCCEEDED" for line in gateways[0].log()) == 60


def test_each_writes_its_own_chain_and_they_verify_together(replicas):
    gateways = replicas(3)
    actions = {expect("OK", client(gateway.env(), "sqs").list_queues).action for gateway in gateways}
    assert len({line["node"] for line in gateways[0].log() if line.get("action") in actions}) == 3
    gateways[1].command("log", "verify")


def test_no_secret_reaches_the_database(replicas, postgres, name):
    (gateway,) = replicas(1)
    secret = "correct-horse-battery-staple"
    expect("CountersignHeld", client(gateway.env(), "secretsmanager").create_secret, Name=name, SecretString=secret)
    written = postgres.written_bytes()
    found = [text.encode() in written for text in [name, secret, gateway.env()["AWS_SECRET_ACCESS_KEY"]]]
    assert found == [True, False, False]


def test_a_moved_store_keeps_its_keys_holds_and_log(gateway, database, direct, queue):
    held, before = expect("CountersignHeld", sender(gateway, queue)), gateway.log()
    gateway.close()
    gateway.command("store", "move", database)
    gateway.flags += ["--store", database]
    gateway.start()
    gateway.approve()
    assert (expect("OK", sender(gateway, queue)).action, messages(direct, queue)) == (held.action, 1)
    assert gateway.log()[: len(before)] == before
    gateway.command("log", "verify")


def test_a_head_that_the_node_did_not_write_shuts_it(replicas, postgres, database, relay, queue):
    (gateway,) = replicas(1, EVERYTHING)
    send = sender(gateway, queue)
    forged = """convert_to(replace(convert_from(value, 'UTF8'), 'seal', 'fake'), 'UTF8')"""
    postgres.run(database, f"UPDATE countersign_state SET value = {forged} WHERE key LIKE 'heads/%'")
    expect("CountersignUnavailable", send)
    assert (gateway.api("GET", "/healthz"), relay.changes()) == (503, [])


def test_raising_the_format_shuts_the_replicas_that_run_until_they_restart(replicas, postgres, database, relay, queue):
    old, new = replicas(2, EVERYTHING)
    send = sender(old, queue)
    postgres.run(database, "UPDATE countersign_state SET value = '1' WHERE key = 'meta/format'")
    new.restart(signal.SIGTERM)
    expect("CountersignUnavailable", send)
    expect("OK", sender(new, queue))
    old.restart()
    expect("OK", send)
    assert relay.changes() == ["SendMessage"] * 2
    old.command("log", "verify")


def test_no_gateway_serves_on_a_format_that_it_failed_to_raise(replicas, postgres, database, queue):
    (gateway,) = replicas(1, EVERYTHING)
    send = sender(gateway, queue)
    gateway.daemon.end(signal.SIGTERM)
    postgres.run(database, "UPDATE countersign_state SET value = '1' WHERE key = 'meta/format'")
    postgres.run(
        database, "ALTER TABLE countersign_state ADD CONSTRAINT old CHECK (key <> 'meta/format' OR value = '1')"
    )
    with pytest.raises(RuntimeError, match="the database cannot be used"):
        gateway.start()
    postgres.run(database, "ALTER TABLE countersign_state DROP CONSTRAINT old")
    gateway.start()
    expect("OK", send)


def test_a_state_folder_that_has_had_a_store_does_not_start_on_an_empty_one(replicas, postgres):
    (gateway,) = replicas(1)
    gateway.daemon.end()
    assert "the store is empty" in gateway.command("serve", "--store", postgres.new_database(), check=False).stderr


def test_a_replica_that_shuts_down_with_a_call_out_is_not_taken_for_dead(replicas, relay, queue, background):
    one, two = replicas(2, EVERYTHING)
    relay.on("SendMessage", delay(9))
    call = background(attempt, sender(one, queue))
    eventually(relay.changes)
    one.daemon.end(signal.SIGTERM)
    assert call.result().code == "OK"
    assert [line for line in two.log() if line.get("state") == "UNKNOWN" or line.get("event") == "took-over"] == []


def test_the_first_probe_after_the_database_freezes_fails(link, linked):
    gateway = linked(None)
    eventually(lambda: gateway.api("GET", "/healthz") == 200)
    link.is_up.clear()
    assert (gateway.api("GET", "/healthz"), gateway.api("GET", "/readyz")) == (503, 503)
    link.is_up.set()
    eventually(lambda: gateway.api("GET", "/healthz") == 200)


def test_a_write_fetches_no_row_by_itself(link, linked, relay, queue):
    gateway, sent = linked(EVERYTHING), bytearray()
    send = sender(gateway, queue)
    expect("OK", send)
    link.on_send = sent.extend
    for _ in range(50):
        expect("OK", send)
    # The pulse and the chores fetch a few each second.
    assert sent.count(b"countersign_state WHERE key = $1") + sent.count(b"countersign_state WHERE key >= $1") < 50
    # Its row is too large to come with the lock.
    expect("OK", send, MessageBody="x " * 50_000)
    assert sum(line.get("state") == "SUCCEEDED" for line in gateway.log()) == relay.count("SendMessage") == 52


def test_an_approval_that_the_database_is_too_slow_for_does_not_land_later(replicas, postgres, database, relay, queue):
    (gateway,) = replicas(1)
    expect("CountersignHeld", sender(gateway, queue))
    hold = gateway.hold()
    postgres.run(
        database,
        """CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(11); RETURN NEW; END' LANGUAGE plpgsql;
        CREATE TRIGGER slow BEFORE INSERT ON countersign_log FOR EACH ROW EXECUTE FUNCTION slow()""",
    )
    assert gateway.command("approve", hold["id"], "--digest", hold["digest"], check=False).returncode != 0
    postgres.run(database, "DROP TRIGGER slow ON countersign_log")
    eventually(lambda: gateway.api("GET", "/healthz") == 200)
    expect("CountersignHeld", sender(gateway, queue))
    assert relay.changes() == []


def test_a_stop_that_the_database_refuses_is_recorded_when_it_can_be(replicas, postgres, database, relay, queue):
    one, two = replicas(2, EVERYTHING)
    senders = [sender(one, queue), sender(two, queue)]
    postgres.run(database, "ALTER TABLE countersign_state ADD CONSTRAINT refuses CHECK (key <> 'stops/')")
    assert "in force at this gateway" in one.command("stop", check=False).stderr
    expect("CountersignStopped", senders[0])
    postgres.run(database, "ALTER TABLE countersign_state DROP CONSTRAINT refuses")
    eventually(lambda: any(line.get("event") == "stop" for line in two.log()))
    assert ([attempt(send).code for send in senders], relay.changes()) == (["CountersignStopped"] * 2, [])


def test_a_plan_is_approved_on_one_replica_and_its_steps_are_used_once_on_any(replicas, direct, queue, background):
    gateways = one, two, _ = replicas(3)
    waiting = background(propose, one, [step("sqs:SendMessage", QueueUrl=queue, MessageBody="hello")] * 2)
    two.approve()
    assert waiting.result(30).returncode == 0
    uses = [background(attempt, sender(gateway, queue)) for gateway in gateways * 5]
    assert [use.result().code for use in uses].count("OK") == messages(direct, queue) == 2


def test_what_a_step_learns_on_one_replica_is_known_on_another(replicas, relay):
    one, two = replicas(2)
    vpc = change("aws_vpc.vpc", "create", after={"cidr_block": "10.9.0.0/16"}, after_unknown={"id": True})
    table = change("aws_route_table.table", "create", after={}, after_unknown={"vpc_id": True})
    propose(one, terraform(vpc, table, table={"vpc_id": ["aws_vpc.vpc.id"]}), "--no-wait")
    one.approve()
    made = client(two.env(), "ec2").create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    expect("OK", client(one.env(), "ec2").create_route_table, VpcId=made)
    assert relay.changes() == ["CreateVpc", "CreateRouteTable"]
