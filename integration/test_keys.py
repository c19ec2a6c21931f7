"""Agent keys can be listed, rotated and revoked."""

from harness.sdk import attempt, client, expect


def test_list_names_keys_and_no_secrets(gateway):
    env = gateway.env("builder")
    for listing in [gateway.command("keys", "list").stdout, str(gateway.json("keys", "list"))]:
        assert "builder" in listing
        assert env["AWS_ACCESS_KEY_ID"] in listing
        assert env["AWS_SECRET_ACCESS_KEY"] not in listing


def test_rotation_ends_the_old_key(gateway):
    old = client(gateway.env(), "iam")
    expect("OK", old.list_roles)
    gateway.command("keys", "rotate", "agent")
    expect("InvalidClientTokenId", old.list_roles)
    expect("OK", client(gateway.json("env"), "iam").list_roles)


def test_revocation_is_immediate_lasting_and_for_one_key(gateway):
    revoked, other = client(gateway.env(), "iam"), client(gateway.env("other"), "iam")
    expect("OK", revoked.list_roles)
    gateway.command("keys", "revoke", gateway.env()["AWS_ACCESS_KEY_ID"])
    expect("InvalidClientTokenId", revoked.list_roles)
    gateway.restart()
    expect("InvalidClientTokenId", revoked.list_roles)
    expect("OK", other.list_roles)


def test_a_call_that_waits_on_a_revoked_key_is_not_released(serve, relay, name, background):
    gateway = serve(wait="5s")
    waiting = background(attempt, client(gateway.env(), "sqs").create_queue, QueueName=name)
    hold = gateway.hold()
    gateway.command("keys", "revoke", gateway.env()["AWS_ACCESS_KEY_ID"])
    gateway.command("approve", hold["id"], "--digest", hold["digest"], check=False)
    assert (waiting.result().code != "OK", relay.changes()) == (True, [])


def test_a_key_revoked_while_its_call_waits_leaves_the_hold_one_story(serve, relay, queue, background):
    gateway = serve(wait=None)
    lease = gateway.api_json("POST", "/api/keys", {"agent": "agent", "lease": "short"})
    leased = gateway.env() | {"AWS_ACCESS_KEY_ID": lease["id"], "AWS_SECRET_ACCESS_KEY": lease["secret"]}
    waiting = background(attempt, client(leased, "sqs").send_message, QueueUrl=queue, MessageBody="hello")
    hold = gateway.hold()
    gateway.command("keys", "revoke", lease["id"])
    gateway.approve(hold)
    assert (waiting.result().code, relay.changes()) == ("UnrecognizedClientException", [])
    sent = expect("OK", client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="hello")

    def story(action):
        return [line["state"] for line in gateway.log() if line.get("action") == action]

    assert story(sent.action) == story(hold["id"]) == ["HELD_FOR_REVIEW", "AUTHORIZED", "EXECUTING", "SUCCEEDED"]
    assert (story(waiting.result().action), relay.changes()) == (["BLOCKED"], ["SendMessage"])
