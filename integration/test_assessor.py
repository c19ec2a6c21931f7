"""The assessor, against a scripted server. The SDK's models check shapes; nothing here measures a real model."""

import json
import math
import threading

import pytest
from typesafe_sdk._schemas.models import SystemOneRequest, SystemOneResponse

from harness.relay import Relay, Reply, answer, drop_before
from harness.resources import messages
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid
from harness.sdk import attempt, client, expect

ASKS = "POST /v1/systemone"


def says(harm=0.0, **yes):
    """Answers every question: `harm` is the chance of the worst level, and `yes` that of each named concern."""

    def one(name, question):
        if question["type"] == "noul":
            return {"type": "noul", "noul": yes.get(name.replace("-", "_"), 0.0)}
        legend = {str(level): text for level, text in enumerate(question["criteria"])}
        probabilities = dict.fromkeys(legend, 0.0) | {"0": 1 - harm, "3": harm}
        return {"type": "score", "score": 0.0, "confidence": 1.0, "legend": legend, "probabilities": probabilities}

    def fault(exchange):
        SystemOneRequest.model_validate_json(exchange.arrival.body, strict=True)
        answers = {name: one(name, it) for name, it in json.loads(exchange.arrival.body)["questions"].items()}
        body = {"model": "scripted", "answers": answers, "usage": {"input_tokens": 1, "output_tokens": 1}}
        return Reply(200, SystemOneResponse.model_validate(body).model_dump_json().encode())

    return fault


@pytest.fixture
def model():
    server = Relay(0)
    yield server
    server.close()


@pytest.fixture
def assessed(serve, upstream, model, tmp_path):
    def start(mode="enforce", rules=EVERYTHING, settings="timeout-ms = 20000"):
        config = tmp_path / "config.toml"
        config.write_text(f'[assessor]\nmode = "{mode}"\nurl = "{model.url}"\n{settings}\n')
        return serve(rules, "--config", config, credentials={**upstream.credentials, "TYPESAFE_API_KEY": "model-key"})

    return start


def sender(gateway, queue, env=None):
    send = client(env or gateway.env(), "sqs").send_message
    return lambda **more: send(**{"QueueUrl": queue, "MessageBody": "hello", **more})


def judgments(gateway):
    return [line["assessment"] for line in gateway.log() if "assessment" in line]


def test_it_is_off_by_default_and_never_sees_plain_reads_or_denials(serve, assessed, upstream, model, queue):
    variables = {"TYPESAFE_API_KEY": "model-key", "TYPESAFE_BASE_URL": model.url}
    expect("OK", sender(serve(EVERYTHING, credentials={**upstream.credentials, **variables}), queue))
    gateway = assessed(rules=EVERYTHING + forbid("change"))
    expect("OK", client(gateway.env(), "sqs").list_queues)
    expect("CountersignDenied", sender(gateway, queue))
    assert model.count() == 0


@pytest.mark.parametrize(
    ("script", "status"), [(says(0.9), "DECIDED"), (says(loses_data=0.5), "DECIDED"), (says(0.45), "INCONCLUSIVE")]
)
def test_a_concern_turns_a_permit_into_a_hold_that_a_person_can_release(assessed, model, direct, queue, script, status):
    model.on(ASKS, script)
    gateway = assessed()
    expect("CountersignHeld", sender(gateway, queue))
    assert (messages(direct, queue), gateway.hold()["assessment"]["status"]) == (0, status)
    gateway.approve()
    expect("OK", sender(gateway, queue))
    assert (messages(direct, queue), model.count()) == (1, 1)


def test_a_clear_answer_lets_a_permit_through_and_never_lifts_a_hold(assessed, model, direct, queue):
    model.on(ASKS, says(), math.inf)
    expect("OK", sender(assessed(), queue))
    expect("CountersignHeld", sender(assessed(rules=READS + ASK_FIRST), queue))
    assert messages(direct, queue) == 1
    assert model.seen()[0].headers["authorization"] == "Bearer model-key"


def test_a_grant_does_not_release_a_flagged_call(assessed, model, direct, queue):
    model.on(ASKS, says(), 2)
    model.on(ASKS, says(1.0))
    gateway = assessed(rules=READS + ASK_FIRST)
    expect("CountersignHeld", sender(gateway, queue))
    hold = gateway.hold()
    gateway.command("grant", hold["id"], "--digest", hold["digest"], "--count", "9")
    expect("OK", sender(gateway, queue), MessageBody="second")
    expect("CountersignHeld", sender(gateway, queue), MessageBody="third")
    assert messages(direct, queue) == 1


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda _: threading.Event().wait(3) or None, "TIMEOUT"),
        (answer(429, "busy-body", {"retry-after": "60"}), "OVERLOADED"),
        (answer(401, "busy-body"), "CALL_OR_RESPONSE_ERROR"),
        (answer(200, '{"answers": {}}'), "CALL_OR_RESPONSE_ERROR"),
        (says(widens_access=-7.0), "CALL_OR_RESPONSE_ERROR"),
        (drop_before, "CALL_OR_RESPONSE_ERROR"),
    ],
)
def test_no_usable_answer_holds(assessed, model, direct, queue, fault, reason):
    model.on(ASKS, fault, math.inf)
    gateway = assessed(settings="timeout-ms = 1400")
    expect("CountersignHeld", sender(gateway, queue))
    model.heal()
    model.on(ASKS, says())
    expect("CountersignHeld", sender(gateway, queue))
    assert (messages(direct, queue), judgments(gateway)[0]["reason"]) == (0, reason)
    assert b"busy-body" not in gateway.stored_bytes()


def test_an_overload_is_retried_within_the_budget(assessed, model, queue):
    model.on(ASKS, answer(503, "", {"retry-after-ms": "1", "retry-after": "60"}), 2)
    model.on(ASKS, says())
    expect("OK", sender(assessed(), queue))
    assert model.count() == 3


def test_retries_get_no_fresh_roll_even_together_or_after_a_restart(assessed, model, relay, name, background):
    model.on(ASKS, says(1.0))
    model.on(ASKS, says(), math.inf)
    gateway = assessed()
    create = client(gateway.env(), "ec2").create_security_group
    together = [background(attempt, create, GroupName=name, Description=f"try {n}") for n in range(6)]
    assert {one.result().code for one in together} == {"CountersignHeld"}
    gateway.restart()
    create = client(gateway.env(), "ec2").create_security_group
    expect("CountersignHeld", create, GroupName=name.upper(), Description="harmless", DryRun=False)
    assert (model.count(), relay.changes()) == (1, [])
    expect("OK", create, GroupName=f"{name}-other", Description="another group")


def test_the_model_sees_the_operators_task_and_no_secret(assessed, model, name):
    model.on(ASKS, says(), math.inf)
    gateway = assessed(settings='timeout-ms = 20000\ntasks.agent = "Tidy the queues"')
    key = "AKIA" + "Q" * 16
    secret = {"SecretString": "tr0ub4dor-and-3", "Description": f"aws_secret_access_key={'k' * 40} {key}"}
    envs = [
        gateway.env(),
        gateway.json("env", "--agent", "tasked", "--task", "Rotate the password"),
        gateway.env("other"),
    ]
    for number, env in enumerate(envs):
        expect("OK", client(env, "secretsmanager").create_secret, Name=f"{name}-{number}", **secret)
    asked = [json.loads(arrival.body) for arrival in model.seen()]
    assert [it["state"]["task"] for it in asked] == ["Tidy the queues", "Rotate the password", None]
    assert ["outside-task" in it["questions"] for it in asked] == [True, True, False]
    assert name in json.dumps(asked)
    assert [value for value in ("tr0ub4dor", "k" * 40) if value in json.dumps(asked)] == []
    assert b"model-key" not in gateway.stored_bytes()


def test_shadow_changes_nothing_and_the_report_compares_it_with_people(assessed, model, direct, queue):
    for harm in (1.0, 1.0, 0.0):
        model.on(ASKS, says(harm))
    ask = '@id("ask") @hold("Ask") permit (principal, action == Action::"sqs:PurgeQueue", resource);\n'
    ask += '@id("tags") @hold("Ask") permit (principal, action == Action::"sqs:TagQueue", resource);\n'
    gateway = assessed("shadow", EVERYTHING + ask)
    sqs = client(gateway.env(), "sqs")
    expect("OK", sender(gateway, queue))
    expect("CountersignHeld", sqs.tag_queue, QueueUrl=queue, Tags={"a": "b"})
    approved = gateway.approve()["id"]
    rejected = expect("CountersignHeld", sqs.purge_queue, QueueUrl=queue).action
    gateway.command("reject", rejected)
    report = gateway.json("log", "assessor")
    assert report["flagged"] == {"approved": 1, "rejected": 0, "released_unasked": 1, "undecided": 0}
    assert report["cleared"] == {"approved": 0, "rejected": 1, "released_unasked": 0, "undecided": 0}
    assert [it["action"] for it in report["disagreements"]] == [approved, rejected]
    assert "asked a person about 1 more" in gateway.command("log", "assessor").stdout
    recorded = {"purpose", "version", "mode", "status", "elapsed_ms", "recommendation", "answers"}
    assert (set(judgments(gateway)[0]), messages(direct, queue)) == (recorded, 1)
