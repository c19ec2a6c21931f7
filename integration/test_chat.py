"""Slack and the webhook, against a local server. Slack's own SDK judges signatures and blocks."""

import http.client
import json
import signal
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import pytest
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

from harness.accounts import IDS, client_in
from harness.people import TYPE_THE_NAME, Operator
from harness.processes import eventually
from harness.resources import make_table
from harness.rules import EVERYTHING
from harness.sdk import client, expect
from harness.undo import finished, propose_undo

SECRET = "8f742231b10e8888abcd99yyyzzz85a5"
TOKEN = "xoxb-not-a-real-token"


class Receiver(ThreadingHTTPServer):
    """Answers as Slack's Web API does, after first giving each of `failures`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.taken, self.failures, self.awake = [], [], threading.Event()
        self.awake.set()

    def bodies(self, path):
        return [json.loads(body) for at, _, body in self.taken if at == path]

    def nth(self, path, index=0):
        return eventually(lambda: self.bodies(path)[index:])[0]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.awake.wait(60)
        if self.server.failures:
            status, reply = self.server.failures.pop(0)
        else:
            status, reply = 200, {"ok": True, "channel": "C1", "ts": f"{len(self.server.taken)}.1"}
            self.server.taken.append((self.path, self.headers, body))
        self.send_response(status)
        self.send_header("retry-after", "1")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


@pytest.fixture
def with_slack(serve, receiver, upstream, tmp_path):
    (tmp_path / "secret").write_text(f"\ufeff{SECRET}\r\n")
    (tmp_path / "chat.toml").write_text(
        f'[slack]\nchannel = "C1"\napi = "{receiver.url}"\nsigning-secret-file = "secret"\n'
        'users = { UANN = "ann", UVIC = "vic", UGONE = "gone" }\n'
    )

    def start(rules=None):
        env = {**upstream.credentials, "COUNTERSIGN_SLACK_TOKEN": TOKEN}
        gateway = serve(rules, "--config", tmp_path / "chat.toml", credentials=env)
        Operator(gateway, "ann", "approve")
        return gateway

    return start


def buttons(message):
    return {button["action_id"]: button for button in message["blocks"][-1]["elements"]}


def text(message):
    """What the message says, once Slack's SDK has accepted each block and none has markup."""
    assert len(message["blocks"]) <= 50
    for block in message["blocks"]:
        assert Block.parse(block).to_dict() == block
    assert "mrkdwn" not in json.dumps(message)
    return "".join(block["text"]["text"] for block in message["blocks"] if "text" in block)


def press(gateway, button, user="UANN", typed=None, secret=SECRET, age=0, tamper=lambda body: body):
    values = {"confirm": {"confirm": {"type": "plain_text_input", "value": typed}}}
    payload = {"type": "block_actions", "user": {"id": user}, "actions": [button], "state": {"values": values}}
    body, timestamp = urlencode({"payload": json.dumps(payload)}), str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
    headers = {"host": "hooks.example", "x-slack-request-timestamp": timestamp, "x-slack-signature": signature}
    with closing(http.client.HTTPConnection(urlsplit(gateway.console).netloc, timeout=60)) as console:
        console.request("POST", "/slack", tamper(body), headers)
        return console.getresponse().status


def test_a_message_leads_with_before_and_after_and_with_what_changed(with_slack, receiver, direct, queue, name):
    gateway = with_slack()
    cut = {"QueueUrl": queue, "Attributes": {"MessageRetentionPeriod": "60"}}
    expect("CountersignHeld", client(gateway.env(), "sqs").set_queue_attributes, **cut)
    first = receiver.nth("/chat.postMessage")["blocks"][2]["text"]["text"]
    assert first == f"CHANGES\n{name}: changes MessageRetentionPeriod from 345600 to 60"
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "data"})
    expect("CountersignHeld", client(gateway.env(), "sqs").set_queue_attributes, **cut)
    assert "tag team from nothing to data" in receiver.nth("/chat.update")["blocks"][2]["text"]["text"]


def test_an_undos_message_speaks_of_no_waiting_agent_and_keeps_no_half_of_its_results(with_slack, receiver, queue):
    gateway = with_slack(EVERYTHING)
    sqs = client(gateway.env(), "sqs")
    sqs.tag_queue(QueueUrl=queue, Tags={"team": "data"})
    sqs.purge_queue(QueueUrl=queue)
    card = propose_undo(gateway)
    message = receiver.nth("/chat.postMessage")
    assert ("the gateway carries it out" in text(message), "repeat the call" in text(message)) == (True, False)
    press(gateway, buttons(message)["approve"])
    assert finished(gateway, card)["state"] == "SUCCEEDED"
    assert "PROGRESS" not in text(receiver.nth("/chat.update"))
    assert "1 of 1 step done, and 1 left out" in gateway.command("show", card["id"]).stdout


def test_only_a_signed_press_by_a_mapped_approver_releases_a_call(with_slack, receiver, relay, name):
    gateway = with_slack()
    Operator(gateway, "vic", "view")
    create = client(gateway.env(), "sqs").create_queue
    expect("CountersignHeld", create, QueueName=name)
    message = receiver.nth("/chat.postMessage")
    assert gateway.hold()["summary"] in text(message)
    assert "waiting when this was sent" in text(message)
    assert receiver.taken[0][1]["authorization"] == f"Bearer {TOKEN}"
    approve = buttons(message)["approve"]

    assert press(gateway, approve, secret="another") == 401
    assert press(gateway, approve, age=400) == press(gateway, approve, age=-400) == 401
    assert press(gateway, approve, "UVIC", tamper=lambda body: body.replace("UVIC", "UANN")) == 401
    assert press(gateway, buttons(message)["open"]) == 200
    refusals = {"UVIC": "approve role", "UGONE": "no operator gone", "UELSE": "not mapped"}
    for index, (user, why) in enumerate(refusals.items()):
        assert press(gateway, approve, user) == 200
        assert why in text(receiver.nth("/chat.postEphemeral", index))
    expect("CountersignHeld", create, QueueName=name)
    assert relay.changes() == []

    assert press(gateway, approve) == 200
    expect("OK", create, QueueName=name)
    assert relay.changes() == ["CreateQueue"]
    settled = receiver.nth("/chat.update")
    assert (settled["ts"], list(buttons(settled))) == ("0.1", ["open"])
    assert "approved by ann" in text(settled)
    assert not [secret for secret in (SECRET, TOKEN) if secret.encode() in gateway.stored_bytes()]


def test_a_delete_can_be_approved_with_a_backup(with_slack, receiver, direct, relay, name):
    gateway = with_slack()
    make_table(direct, name)
    expect("CountersignHeld", client(gateway.env(), "dynamodb").delete_table, TableName=name)
    message = receiver.nth("/chat.postMessage")
    assert "can be backed up first" in text(message)
    assert press(gateway, buttons(message)["backup"]) == 200
    eventually(lambda: relay.changes() == ["CreateBackup"])


def test_a_changed_card_needs_its_new_button_and_the_typed_name(with_slack, receiver, direct, relay, queue, name):
    gateway = with_slack(TYPE_THE_NAME)
    delete = client(gateway.env(), "sqs").delete_queue
    expect("CountersignHeld", delete, QueueUrl=queue)
    old = receiver.nth("/chat.postMessage")
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "billing"})
    expect("CountersignHeld", delete, QueueUrl=queue)
    new = receiver.nth("/chat.update")
    assert "tag team = billing" in text(new)

    press(gateway, buttons(old)["approve"], typed=name)
    assert "digest" in text(receiver.nth("/chat.postEphemeral"))
    press(gateway, buttons(new)["approve"])
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert relay.changes() == []

    press(gateway, buttons(new)["approve"], typed=name)
    expect("OK", delete, QueueUrl=queue)
    assert relay.changes() == ["DeleteQueue"]


def test_a_card_is_shown_whole_and_inert_or_cannot_be_approved(with_slack, receiver, relay, name):
    gateway = with_slack()
    create = client(gateway.env(), "secretsmanager").create_secret
    expect("CountersignHeld", create, Name=name, Description="<!channel> *hi*\n\u202e" + "é" * 3000)
    whole = receiver.nth("/chat.postMessage")
    assert r"<!channel> *hi*\n\u{202e}" + "é" * 3000 in text(whole)
    assert (whole["text"], list(buttons(whole))) == ("secretsmanager:CreateSecret: held", ["approve", "reject", "open"])

    expect("CountersignHeld", create, Name=name, Description="x" * 20_000)
    long = receiver.nth("/chat.postMessage", 1)
    assert "too long" in text(long)
    assert list(buttons(long)) == ["reject", "open"]
    press(gateway, buttons(long)["reject"])
    expect("CountersignDenied", create, Name=name, Description="x" * 20_000)
    assert relay.changes() == []


def test_failures_and_a_restart_neither_lose_nor_release_a_hold(with_slack, receiver, relay, name):
    gateway = with_slack()
    receiver.failures = [(429, {}), (500, {}), (200, {"ok": False, "error": "internal_error"})]
    receiver.awake.clear()
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    hold = gateway.hold()
    receiver.awake.set()
    receiver.nth("/chat.postMessage")
    assert gateway.hold() == hold

    gateway.restart(signal.SIGTERM)
    gateway.command("reject", hold["id"], "--reason", "not today")
    assert "not today" in text(receiver.nth("/chat.update"))
    assert [path for path, _, _ in receiver.taken] == ["/chat.postMessage", "/chat.update"]
    assert relay.changes() == []


def test_the_webhook_is_signed_masked_and_retried(serve, receiver, upstream, tmp_path, name):
    (tmp_path / "chat.toml").write_text(f'console-url = "https://gate.example"\n[webhook]\nurl = "{receiver.url}/t"\n')
    env = {**upstream.credentials, "COUNTERSIGN_WEBHOOK_SECRET": SECRET}
    gateway = serve(None, "--config", tmp_path / "chat.toml", credentials=env)
    receiver.failures = [(503, {})]
    create = client(gateway.env(), "secretsmanager").create_secret
    expect("CountersignHeld", create, Name=name, SecretString="hunter2")
    held = receiver.nth("/t")
    assert (held["event"], held["card"]) == ("held", gateway.hold())
    assert held["url"] == f"https://gate.example/#/actions/{held['card']['id']}"
    gateway.approve(held["card"])
    settled = receiver.nth("/t", 1)
    assert (settled["event"], settled["ending"]["state"]) == ("settled", "AUTHORIZED")
    assert settled["id"] != held["id"]
    for _, headers, body in receiver.taken:
        signed = headers["x-countersign-timestamp"], headers["x-countersign-signature"]
        assert SignatureVerifier(SECRET).is_valid(body, *signed)
        assert b"hunter2" not in body


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ('[slack]\nchannel = "C1"', "set COUNTERSIGN_SLACK_TOKEN"),
        ('[slack]\nchannel = "C1"\ntoken = "hunter2"', "unknown field `token`"),
        ('[webhook]\nurl = "http://tickets.example/hunter2"', "must be https"),
    ],
)
def test_bad_settings_stop_the_start_and_quote_no_secret(serve, tmp_path, config, why):
    (tmp_path / "chat.toml").write_text(config)
    with pytest.raises(RuntimeError, match=why) as failure:
        serve(None, "--config", tmp_path / "chat.toml")
    assert "hunter2" not in str(failure.value)


def test_a_channel_names_the_account_and_can_keep_to_some(serve_accounts, receiver, name):
    config = (
        f'[slack]\nchannel = "C1"\napi = "{receiver.url}"\naccounts = ["prod"]\n'
        f'[webhook]\nurl = "{receiver.url}/hook"\naccounts = ["dev", "{IDS["staging"]}"]\n'
    )
    secrets = dict.fromkeys(["COUNTERSIGN_SLACK_SIGNING_SECRET", "COUNTERSIGN_WEBHOOK_SECRET"], SECRET)
    gateway = serve_accounts(config=config, credentials={"COUNTERSIGN_SLACK_TOKEN": TOKEN, **secrets})
    for account in ("dev", "prod", "staging"):
        expect("CountersignHeld", client_in(gateway, account, "sqs").create_queue, QueueName=name)
    assert [receiver.nth("/hook", at)["card"]["account_name"] for at in (0, 1)] == ["dev", "staging"]
    assert receiver.nth("/chat.postMessage")["text"] == "sqs:CreateQueue in prod: held"
