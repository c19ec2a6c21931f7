"""`kill -9` at random moments under load."""

import json
import random
import threading
import time
import uuid
from collections import Counter
from http.client import HTTPException

import pytest

from harness import raw
from harness.processes import eventually
from harness.rules import EVERYTHING

KILLS_A_SEED = 50


def send_until_stopped(env, queue, stop):
    """Sends numbered messages, each with an SDK's retries, until it gets an answer. Returns the answers."""
    answers = {}
    while not stop.is_set():
        invocation = str(uuid.uuid4())
        body = json.dumps({"QueueUrl": queue, "MessageBody": invocation})
        request = raw.json_rpc(env, "sqs", "AmazonSQS.SendMessage", body, "1.0")
        request = request.plus(("amz-sdk-invocation-id", invocation)).signed()
        answers[invocation] = eventually(lambda request=request: answer_or_none(request), 120, every=0.02)
    return answers


def answer_or_none(request):
    try:
        answer = request.send()
    except (OSError, HTTPException):
        return None
    return None if answer.status == 503 else answer


@pytest.mark.parametrize("seed", range(4))
def test_no_duplicate_effect_and_no_effect_without_a_record(serve, relay, queue, background, seed):
    gateway, stop, pause = serve(EVERYTHING), threading.Event(), random.Random(seed)
    senders = [background(send_until_stopped, gateway.env(), queue, stop) for _ in range(4)]
    try:
        for _ in range(KILLS_A_SEED):
            sent = len(relay.arrivals)
            eventually(lambda sent=sent: len(relay.changes()) and len(relay.arrivals) > sent + 4, every=0.005)
            time.sleep(pause.uniform(0, 0.05))
            gateway.restart()
    finally:
        stop.set()
    answers = {message: answer for sender in senders for message, answer in sender.result().items()}

    effects = Counter(json.loads(arrival.body)["MessageBody"] for arrival in relay.seen("SendMessage"))
    assert set(effects.values()) == {1}
    assert {message for message, answer in answers.items() if answer.status == 200} <= set(effects)
    log = [line for line in gateway.log() if line.get("operation") == "sqs:SendMessage"]
    released = {line["action"] for line in log if line["state"] == "EXECUTING"}
    assert {answers[message].headers["x-countersign-action"] for message in effects} <= released
    assert "UNKNOWN" in {line["state"] for line in log}, "no kill fell between a release and its outcome"
    gateway.command("log", "verify")
