"""Real credentials stay in the gateway: stand-ins for assumed roles, and a role session for each agent."""

import json
import re

import pytest

from harness.relay import Reply
from harness.resources import PROTECT, make_role, queues
from harness.rules import EVERYTHING, forbid
from harness.sdk import attempt, client, expect, with_session


@pytest.fixture
def role(direct, name):
    return make_role(direct, name)


@pytest.fixture
def minted(relay):
    """The credentials in each AssumeRole answer, as the gateway received them."""
    sessions = []

    def overhear(exchange) -> Reply:
        reply = exchange.forward()
        sessions.append(dict(re.findall(r"<(\w+)>([^<]+)", reply.body.decode())))
        return reply

    relay.on("AssumeRole", overhear, 10)
    return sessions


def assume(env, role):
    return with_session(env, client(env, "sts").assume_role(RoleArn=role, RoleSessionName="work")["Credentials"])


def test_by_default_assuming_a_role_is_held(gateway, relay, role):
    expect("CountersignHeld", client(gateway.env(), "sts").assume_role, RoleArn=role, RoleSessionName="work")
    assert relay.count("AssumeRole") == 0
    gateway.approve()
    assert assume(gateway.env(), role)["AWS_ACCESS_KEY_ID"].startswith("CSGN")


def test_stand_ins_act_as_the_role_and_only_at_the_gateway(serve, upstream, minted, role, name):
    gateway = serve(EVERYTHING)
    stand_in = assume(gateway.env(), role)
    assert f"assumed-role/{name}/" in client(stand_in, "sts").get_caller_identity()["Arn"]
    assert (
        attempt(client(stand_in | {"AWS_ENDPOINT_URL": upstream.env["AWS_ENDPOINT_URL"]}, "iam").list_roles).status
        == 403
    )
    for real in [minted[0]["SecretAccessKey"], minted[0]["SessionToken"]]:
        assert real not in str(stand_in)
        assert real.encode() not in gateway.stored_bytes()


def test_stand_ins_are_the_same_agent_under_the_same_rules(serve, relay, role, name):
    gateway = serve(EVERYTHING + forbid("sqs:*", 'principal == Agent::"builder"'))
    denied = expect(
        "CountersignDenied", client(assume(gateway.env("builder"), role), "sqs").create_queue, QueueName=name
    )
    assert gateway.json("show", denied.action)["agent"] == "builder"
    assert relay.count("CreateQueue") == 0


def test_stand_ins_survive_a_restart_and_end_with_their_parent_key(serve, role):
    gateway = serve(EVERYTHING)
    iam = client(assume(gateway.env(), role), "iam")
    gateway.restart()
    expect("OK", iam.list_roles)
    gateway.command("keys", "revoke", gateway.env()["AWS_ACCESS_KEY_ID"])
    expect("InvalidClientTokenId", iam.list_roles)


def test_an_approval_does_not_carry_over_to_a_role(gateway, relay, role, name):
    expect("CountersignHeld", client(gateway.env(), "sts").assume_role, RoleArn=role, RoleSessionName="work")
    gateway.approve()
    stand_in = assume(gateway.env(), role)
    expect("CountersignHeld", client(gateway.env(), "sqs").create_queue, QueueName=name)
    gateway.approve()
    expect("CountersignHeld", client(stand_in, "sqs").create_queue, QueueName=name)
    assert relay.count("CreateQueue") == 0


def test_a_cli_profile_with_a_role_works(serve, direct, role, name):
    gateway = serve(EVERYTHING)
    (gateway.home / ".aws").mkdir()
    (gateway.home / ".aws/config").write_text(f"[profile other]\nrole_arn = {role}\ncredential_source = Environment\n")
    assert f"assumed-role/{name}/" in gateway.agent_shell("aws", "--profile=other", "sts", "get-caller-identity").stdout


def test_with_a_role_each_agent_has_a_session_in_its_name(serve, role, name):
    gateway = serve(None, "--role", role)
    for agent in ["builder", "reader"]:
        arn = client(gateway.env(agent), "sts").get_caller_identity()["Arn"]
        assert re.search(f"assumed-role/{name}/.*{agent}", arn)


def test_iam_itself_refuses_that_session_a_protected_change(serve, upstream, direct, minted, role, name):
    # MiniStack reads a resource's tags only if one of the role's own policies has a condition on some tag.
    unrelated = {
        "Effect": "Deny",
        "Action": "*",
        "Resource": "*",
        "Condition": {"StringEquals": {"aws:ResourceTag/a": "b"}},
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [unrelated]})
    direct("iam").put_role_policy(RoleName=name, PolicyName="unrelated", PolicyDocument=policy)
    client(serve(None, "--role", role).env(), "sqs").list_queues()
    direct("secretsmanager").create_secret(Name=f"{name}-protected", SecretString="x", Tags=[PROTECT])
    direct("secretsmanager").create_secret(Name=f"{name}-plain", SecretString="x")
    around = client(with_session(upstream.env, minted[-1]), "secretsmanager")
    expect("OK", around.delete_secret, SecretId=f"{name}-plain")
    expect("OK", around.describe_secret, SecretId=f"{name}-protected")
    expect("AccessDeniedException", around.delete_secret, SecretId=f"{name}-protected")


def test_a_role_that_cannot_be_assumed_does_not_fall_back_on_the_gateways_keys(serve, relay, direct, name):
    relay.on(
        "AssumeRole",
        lambda _: Reply(403, b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"),
        100,
    )
    gateway = serve(EVERYTHING, "--role", "arn:aws:iam::000000000000:role/missing")
    expect("CountersignUnavailable", client(gateway.env(), "sqs").create_queue, QueueName=name)
    assert queues(direct, name) == 0
