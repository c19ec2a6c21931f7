"""A card shows before and after, and an approval is bound to what it showed."""

import base64
import gzip
import io
import json
import os
import subprocess
from functools import partial

import pytest

from harness.marks import on_moto
from harness.people import TYPE_THE_NAME
from harness.processes import TOOLS, clean_env, eventually
from harness.relay import answer
from harness.resources import TRUST_ANYONE, launch, make_function, make_role, make_stack, objects
from harness.rules import ASK_FIRST, READS
from harness.sdk import client, expect

SECRET, OTHER_SECRET = "tr0ub4dor-and-3", "c0rrect-h0rse-9"


@pytest.fixture
def gateway(serve):
    return serve(READS + ASK_FIRST)


def held(gateway, service, method, **params):
    call = getattr(client(gateway.env(), service), method)
    return gateway.json("show", expect("CountersignHeld", call, **params).action)


def shown(gateway, card, *flags):
    return gateway.command("show", card["id"], *flags).stdout


def values(card):
    return {it["field"]: (it["current"], it["requested"]) for it in card["differences"]}


def meanings(card):
    return [it.get("meaning", it) for it in card["differences"]]


def statements(effect, **more):
    statement = {"Effect": effect, "Action": "s3:DeleteObject", "Resource": "arn:aws:s3:::shop/*", **more}
    # A key's policy must go on letting it be read.
    kept = {"Effect": "Allow", "Action": "kms:*", "Resource": "*", **more}
    return {"Version": "2012-10-17", "Statement": [statement, kept] if more else [statement]}


def policy(effect, **more):
    return json.dumps(statements(effect, **more), indent=2)


def deny_to_allow(whom=""):
    gains = ("no longer denies", "now allows")
    return [f"GAINS access: it {gain} s3:DeleteObject on arn:aws:s3:::shop/*{whom}" for gain in gains]


def test_a_functions_settings_and_variables_are_listed_and_its_secrets_are_not(gateway, direct, name):
    make_function(direct, name, LOG_LEVEL="info", DB_PASSWORD=SECRET, API_TOKEN="same-0ld-token", OLD="g0ne-for-good")
    variables = {"LOG_LEVEL": "debug", "DB_PASSWORD": OTHER_SECRET, "API_TOKEN": "same-0ld-token"}
    update = {"MemorySize": 512, "Description": "faster", "Timeout": 3, "Environment": {"Variables": variables}}
    card = held(gateway, "lambda", "update_function_configuration", FunctionName=name, **update)
    found = values(gateway.hold())
    assert found.pop("Variables.OLD")[1] is None
    assert len(set(found.pop("Variables.DB_PASSWORD"))) == 2
    assert found == {
        "MemorySize": (128, 512),
        "Description": (None, "faster"),
        "Variables.LOG_LEVEL": ("info", "debug"),
    }
    assert card["not_compared"] == []
    text = shown(gateway, card)
    assert text.index("changes Variables.DB_PASSWORD, which is secret") < text.index("operation")
    stored = gateway.stored_bytes()
    assert [it for it in (SECRET, OTHER_SECRET, "same-0ld-token", "g0ne-for-good") if it.encode() in stored] == []


def test_policies_of_every_kind_are_compared_by_statement(gateway, direct, bucket, queue, name):
    root = f"arn:aws:iam::{direct('sts').get_caller_identity()['Account']}:root"
    iam, account = direct("iam"), {"Principal": {"AWS": root}}
    iam.create_role(RoleName=name, AssumeRolePolicyDocument=policy("Deny", **account))
    inline = {"RoleName": name, "PolicyName": "p"}
    iam.put_role_policy(PolicyDocument=policy("Deny"), **inline)
    arn = iam.create_policy(PolicyName=name, PolicyDocument=policy("Deny"))["Policy"]["Arn"]
    version = iam.create_policy_version(PolicyArn=arn, PolicyDocument=policy("Allow"))["PolicyVersion"]["VersionId"]
    for method, params in [
        ("put_role_policy", {**inline, "PolicyDocument": policy("Allow")}),
        ("create_policy_version", {"PolicyArn": arn, "PolicyDocument": policy("Allow"), "SetAsDefault": True}),
        ("set_default_policy_version", {"PolicyArn": arn, "VersionId": version}),
    ]:
        card = held(gateway, "iam", method, **params)
        assert (meanings(card), card["not_compared"]) == (deny_to_allow(), []), method
        assert "\\n" not in shown(gateway, card)
    assert meanings(held(gateway, "iam", "delete_role_policy", **inline)) == deny_to_allow()[:1]
    first = held(gateway, "iam", "put_role_policy", RoleName=name, PolicyName="new", PolicyDocument=policy("Allow"))
    assert meanings(first) == deny_to_allow()[1:]

    key = direct("kms").create_key()["KeyMetadata"]["KeyId"]
    topics_policy = {"TopicArn": direct("sns").create_topic(Name=name)["TopicArn"], "AttributeName": "Policy"}
    for service, method, request in [
        ("iam", "update_assume_role_policy", lambda it: {"RoleName": name, "PolicyDocument": it}),
        ("s3", "put_bucket_policy", lambda it: {"Bucket": bucket, "Policy": it}),
        ("sqs", "set_queue_attributes", lambda it: {"QueueUrl": queue, "Attributes": {"Policy": it}}),
        ("kms", "put_key_policy", lambda it: {"KeyId": key, "PolicyName": "default", "Policy": it}),
        ("sns", "set_topic_attributes", lambda it: topics_policy | {"AttributeValue": it}),
    ]:
        getattr(direct(service), method)(**request(policy("Deny", **account)))
        card = held(gateway, service, method, **request(policy("Allow", **account)))
        assert (meanings(card), card["not_compared"]) == (deny_to_allow(f" for {root}"), []), method


@on_moto
def test_types_that_no_reviewed_recipe_compares_are_compared_too(gateway, direct, bucket, name):
    direct("glue").create_database(DatabaseInput={"Name": name, "Description": "old"})
    card = held(gateway, "glue", "update_database", Name=name, DatabaseInput={"Name": name, "Description": "new"})
    assert values(card) == {"DatabaseInput.Description": ("old", "new")}

    def expiring(days):
        rule = {"ID": "logs", "Status": "Enabled", "Filter": {"Prefix": "logs/"}, "Expiration": {"Days": days}}
        return {"Bucket": bucket, "LifecycleConfiguration": {"Rules": [rule]}}

    direct("s3").put_bucket_lifecycle_configuration(**expiring(365))
    card = held(gateway, "s3", "put_bucket_lifecycle_configuration", **expiring(1))
    assert values(card) == {"LifecycleConfiguration.Rules[logs].Expiration.Days": (365, 1)}


def iam_error(status, code):
    return answer(status, f"<ErrorResponse><Error><Code>{code}</Code><Message>no</Message></Error></ErrorResponse>")


def test_a_value_that_cannot_be_read_is_said_to_be_unknown_and_can_be_approved(gateway, direct, relay, name):
    make_role(direct, name)
    relay.on("GetRolePolicy", iam_error(403, "AccessDenied"), times=100)
    request = {"RoleName": name, "PolicyName": "everything", "PolicyDocument": policy("Deny")}
    card = held(gateway, "iam", "put_role_policy", **request)
    assert [(it["field"], it["unknown"]) for it in card["differences"]] == [("PolicyDocument", True)]
    assert "iam:GetRolePolicy" in card["not_compared"][0]
    assert "NOT KNOWN" in shown(gateway, card)
    gateway.approve()
    expect("OK", client(gateway.env(), "iam").put_role_policy, **request)


def test_an_approval_is_bound_to_the_old_values_on_its_card(gateway, direct, relay, name):
    make_role(direct, name)
    inline = {"RoleName": name, "PolicyName": "everything"}
    put = partial(client(gateway.env(), "iam").put_role_policy, PolicyDocument=policy("Allow"), **inline)
    expect("CountersignHeld", put)
    gateway.approve()
    direct("iam").put_role_policy(PolicyDocument=policy("Deny"), **inline)
    expect("CountersignHeld", put)
    assert meanings(gateway.hold()) == deny_to_allow()
    assert '"Deny"' in gateway.hold()["changed"][0]
    gateway.approve()
    relay.on("GetRolePolicy", iam_error(500, "ServiceFailure"), times=100)
    expect("CountersignHeld", put)
    assert relay.changes() == []
    relay.heal()
    expect("OK", put)
    assert relay.changes() == ["PutRolePolicy"]


def test_a_permitted_call_costs_no_lookup_for_a_card(serve, direct, relay, name):
    make_role(direct, name)
    gateway = serve('@id("all") permit (principal, action, resource);', "--keep-changes", "0s")
    put = client(gateway.env(), "iam").put_role_policy
    expect("OK", put, RoleName=name, PolicyName="p", PolicyDocument=policy("Deny"))
    assert relay.count("GetRolePolicy") == 0


def test_a_card_leads_with_what_changed_while_it_was_open_or_approved(gateway, direct, relay, queue, name):
    tag, delete = partial(direct("sqs").tag_queue, QueueUrl=queue), client(gateway.env(), "sqs").delete_queue
    tag(Tags={"team": "web"})
    expect("CountersignHeld", delete, QueueUrl=queue)
    assert gateway.hold()["changed"] == []
    for old, new in [("web", "data"), ("data", "billing")]:
        tag(Tags={"team": new})
        expect("CountersignHeld", delete, QueueUrl=queue)
        change = f"sqs:queue {name} has changed: tag team from {old} to {new}"
        assert gateway.hold()["changed"] == [change]
        assert change in "".join(shown(gateway, gateway.hold()).splitlines()[:5])
        gateway.approve()
    assert relay.changes() == []


def test_a_card_says_what_holds_data_and_what_depends_on_its_target(gateway, direct, bucket, name):
    assert f"holds data: s3:bucket {bucket}" in shown(gateway, held(gateway, "s3", "delete_bucket", Bucket=bucket))
    iam = direct("iam")
    make_role(direct, name)
    iam.create_instance_profile(InstanceProfileName=f"{name}-web")
    iam.add_role_to_instance_profile(InstanceProfileName=f"{name}-web", RoleName=name)
    card = held(gateway, "iam", "delete_role", RoleName=name)
    assert "holds data" not in shown(gateway, card)
    assert f'is in use by InstanceProfiles: ["{name}-web"]' in shown(gateway, card)


def stack(name, retention, effect, password):
    queue = {"QueueName": name, "MessageRetentionPeriod": retention}
    topic = {"DisplayName": {"Fn::Sub": "x-${DbPassword}"}}
    role = {"AssumeRolePolicyDocument": json.loads(TRUST_ANYONE), "Description": {"Fn::Sub": "x-${Quiet}"}}
    role["Policies"] = [{"PolicyName": "p", "PolicyDocument": statements(effect)}]
    parameters = {
        "Quiet": {"Type": "String", "NoEcho": True, "Default": password},
        "DbPassword": {"Type": "String", "Default": password},
    }
    resources = {
        "Queue": {"Type": "AWS::SQS::Queue", "Properties": queue},
        "Topic": {"Type": "AWS::SNS::Topic", "Properties": topic},
        "Role": {"Type": "AWS::IAM::Role", "Properties": role},
    }
    return json.dumps({"Parameters": parameters, "Resources": resources}, indent=1)


def test_a_change_set_and_an_update_show_the_stack_its_values_and_its_policies(gateway, direct, name):
    make_stack(direct, name, stack(name, 345600, "Deny", SECRET))
    request = {"StackName": name, "TemplateBody": stack(name, 60, "Allow", OTHER_SECRET)}
    request["Capabilities"] = ["CAPABILITY_NAMED_IAM"]
    stacks, which = direct("cloudformation"), {"StackName": name, "ChangeSetName": "made-up-1234"}
    stacks.create_change_set(**request | which)
    eventually(lambda: stacks.describe_change_set(**which)["Status"] == "CREATE_COMPLETE")
    for method, params in [("execute_change_set", which), ("update_stack", request)]:
        card = held(gateway, "cloudformation", method, **params)
        assert name in card["summary"]
        assert "made-up" not in card["summary"]
        assert values(card)["MessageRetentionPeriod"] == (345600, 60)
        assert [it["meaning"] for it in card["differences"] if it["target"] == "Role"] == deny_to_allow()
        assert "Role: Description may change unseen" in card["not_compared"][0]
    stored = gateway.stored_bytes()
    assert [it for it in (SECRET, OTHER_SECRET) if it.encode() in stored] == []
    assert '│  "Resources": {\n' in shown(gateway, card, "--reveal")


def test_an_update_shows_the_stacks_own_role_and_tags(gateway, direct, name):
    body, role = stack(name, 60, "Deny", SECRET), make_role(direct, f"{name}-deploy")
    make_stack(direct, name, body)
    own = {"RoleARN": role, "Tags": [{"Key": "team", "Value": "data"}]}
    card = held(gateway, "cloudformation", "update_stack", StackName=name, TemplateBody=body, **own)
    assert {(None, role), (None, "data")} <= set(values(card).values())


def test_payloads_and_user_data_are_text_with_their_lines(gateway, direct, name):
    make_function(direct, name)
    ordinary = held(gateway, "lambda", "invoke", FunctionName=name, Payload=b'{"order": 17}')
    assert '│ {"order": 17}' in shown(gateway, ordinary)
    assert base64.b64decode(ordinary["params"]["Payload"]) == b'{"order": 17}'
    payload = json.dumps({"order": 18, "password": SECRET}, indent=1)
    mixed = held(gateway, "lambda", "invoke", FunctionName=name, Payload=payload)
    assert '│  "order": 18,\n' in shown(gateway, mixed)
    assert SECRET.encode() not in gateway.stored_bytes()
    assert f'│  "password": "{SECRET}"\n' in shown(gateway, mixed, "--reveal")

    script = b"#!/bin/sh\necho one\n\x1b[2Jecho two\n"
    for data in (script, gzip.compress(script)):
        card = held(gateway, "ec2", "run_instances", UserData=data, **launch(direct("ec2"), name))
        assert "echo one" not in shown(gateway, card)
        lines = [line.strip() for line in shown(gateway, card, "--reveal").splitlines() if "│" in line]
        assert lines == ["│ #!/bin/sh", "│ echo one", r"│ \u{1b}[2Jecho two"]


@pytest.mark.parametrize(("key", "typed"), [("cafe\u0301", r"cafe\u{301}"), ("a  b ", "a b"), ("a  b", "a  b")])
def test_a_name_is_confirmed_by_typing_what_is_shown(serve, direct, bucket, key, typed):
    gateway = serve(TYPE_THE_NAME)
    direct("s3").put_object(Bucket=bucket, Key=key, Body=b"x")
    card = held(gateway, "s3", "delete_object", Bucket=bucket, Key=key)
    approve = partial(gateway.command, "approve", card["id"], "--digest", card["digest"], "--confirm")
    assert approve(f"{bucket}/{typed.replace(' ', '')[:4]}x", check=False).returncode != 0
    approve(f"{bucket}/{typed}")
    expect("OK", client(gateway.env(), "s3").delete_object, Bucket=bucket, Key=key)
    assert objects(direct, bucket) == {}


@pytest.mark.parametrize("size", [100, 1 << 20, 7 << 20])
def test_an_upload_whose_client_was_killed_is_not_waiting_and_is_not_sent(serve, direct, relay, bucket, size):
    gateway, content = serve(READS + ASK_FIRST, wait=None), os.urandom(size)
    (gateway.home / "file").write_bytes(content)
    copy = [TOOLS / "bin/aws", "s3", "cp", "file", f"s3://{bucket}/file"]
    with subprocess.Popen(copy, env=clean_env(gateway.home) | gateway.env(), cwd=gateway.home) as agent:
        try:
            assert gateway.hold()["waiting"]
        finally:
            agent.kill()
    eventually(lambda: not gateway.hold()["waiting"], seconds=15, every=0.2)
    assert "must repeat" in shown(gateway, gateway.hold())
    card = gateway.approve()
    assert (gateway.state_of(card["id"]), relay.changes()) == ("AUTHORIZED", [])
    gateway.agent_shell(*copy)
    assert objects(direct, bucket) == {"file": content}


def test_an_upload_that_was_taken_in_while_it_waited_arrives_whole(serve, direct, bucket, background):
    gateway, content = serve(READS + ASK_FIRST, wait=None), io.BytesIO(os.urandom(16 << 20))
    put = background(client(gateway.env(), "s3").put_object, Bucket=bucket, Key="file", Body=content)
    hold = gateway.hold()
    eventually(lambda: content.tell() == 16 << 20)
    gateway.approve(hold)
    put.result(60)
    assert objects(direct, bucket) == {"file": content.getvalue()}
