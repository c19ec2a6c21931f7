"""Budgets, history and shadow rules, counted at the upstream."""

from collections import Counter

from harness.processes import eventually
from harness.relay import answer
from harness.rules import EVERYTHING, READS, forbid
from harness.sdk import attempt, client, expect

SEND = '(principal, action == Action::"sqs:SendMessage", resource);\n'


def test_a_budget_is_exact_across_concurrent_agents(serve, relay, queue, background):
    gateway = serve(EVERYTHING + f'@id("five") @after("5/1h") forbid {SEND}')
    agents = [client(gateway.env(agent), "sqs") for agent in ("a", "b")]
    sends = [background(attempt, agents[n % 2].send_message, QueueUrl=queue, MessageBody=str(n)) for n in range(24)]
    assert Counter(send.result().code for send in sends) == {"OK": 5, "CountersignDenied": 19}
    assert relay.count("SendMessage") == 5


def test_a_budget_survives_a_crash_and_a_reload(serve, relay, queue):
    rules = EVERYTHING + f'@id("two") @after("2/1h") forbid {SEND}'
    gateway = serve(rules)
    send = client(gateway.env(), "sqs").send_message
    expect("OK", send, QueueUrl=queue, MessageBody="1")
    gateway.restart()
    send = client(gateway.env(), "sqs").send_message
    expect("OK", send, QueueUrl=queue, MessageBody="2")
    gateway.reload(rules + READS)
    assert "allows 2 in 1h" in expect("CountersignDenied", send, QueueUrl=queue, MessageBody="3").message
    assert relay.count("SendMessage") == 2


def test_a_budget_comes_back_as_its_window_passes(serve, relay, queue):
    gateway = serve(EVERYTHING + f'@id("one") @after("1/2s") forbid {SEND}')
    send = client(gateway.env(), "sqs").send_message
    expect("OK", send, QueueUrl=queue, MessageBody="1")
    eventually(lambda: attempt(send, QueueUrl=queue, MessageBody="2").code == "OK", every=0.5)
    assert relay.count("SendMessage") == 2


def test_a_batch_is_charged_for_each_target_and_a_person_can_go_past_a_hold(serve, direct, bucket):
    for key in "abcd":
        direct("s3").put_object(Bucket=bucket, Key=key, Body=b"x")
    gateway = serve(
        EVERYTHING + '@id("three") @hold @after("3/1h") permit (principal, action in Action::"destroy", resource);'
    )
    delete = client(gateway.env(), "s3").delete_objects
    first, second = ({"Objects": [{"Key": key} for key in keys]} for keys in ("ab", "cd"))
    expect("OK", delete, Bucket=bucket, Delete=first)
    expect("CountersignHeld", delete, Bucket=bucket, Delete=second)
    assert direct("s3").list_objects_v2(Bucket=bucket)["KeyCount"] == 2
    gateway.approve()
    expect("OK", delete, Bucket=bucket, Delete=second)
    assert direct("s3").list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_a_shadow_rule_is_logged_and_stops_nothing(serve, relay, queue):
    gateway = serve(
        EVERYTHING + "@shadow " + forbid("sqs:PurgeQueue") + f'@id("one") @shadow @after("1/1h") forbid {SEND}'
    )
    sqs = client(gateway.env(), "sqs")
    actions = [expect("OK", sqs.send_message, QueueUrl=queue, MessageBody=body).action for body in "12"]
    actions.append(expect("OK", sqs.purge_queue, QueueUrl=queue).action)
    assert relay.changes() == ["SendMessage", "SendMessage", "PurgeQueue"]
    shadows = {line["action"]: line["decision"].get("shadow") for line in gateway.log() if "decision" in line}
    assert [shadows[action] for action in actions] == [
        None,
        [{"rule": "one", "verdict": "deny"}],
        [{"rule": "forbidden", "verdict": "deny"}],
    ]


def test_reading_a_secret_holds_that_agents_writes_even_after_a_crash(serve, relay, direct, queue, name):
    direct("secretsmanager").create_secret(Name=name, SecretString="hunter2")
    gateway = serve(
        EVERYTHING
        + """@id("secret") @remember("released") permit (principal, action in Action::"read-secret", resource);
        @id("after") @hold permit (principal, action in Action::"change", resource)
        when { principal.since has secret };"""
    )
    expect("OK", client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="before")
    expect("OK", client(gateway.env(), "secretsmanager").get_secret_value, SecretId=name)
    gateway.restart()
    expect("CountersignHeld", client(gateway.env(), "sqs").send_message, QueueUrl=queue, MessageBody="after")
    expect("OK", client(gateway.env("other"), "sqs").send_message, QueueUrl=queue, MessageBody="after")
    assert relay.count("SendMessage") == 2


def test_a_volume_is_deleted_only_after_a_snapshot_of_it_succeeded(serve, relay, direct):
    saved, other = (direct("ec2").create_volume(AvailabilityZone="us-east-1a", Size=1)["VolumeId"] for _ in "12")
    gateway = serve(
        EVERYTHING
        + """@id("snapshot") @remember("succeeded")
        permit (principal, action == Action::"ec2:CreateSnapshot", resource);
        @id("snapshot-first") forbid (principal, action == Action::"ec2:DeleteVolume", resource)
        unless { resource.since has snapshot };"""
    )
    ec2 = client(gateway.env(), "ec2")
    error = "<Response><Errors><Error><Code>IncorrectState</Code><Message/></Error></Errors></Response>"
    relay.on("CreateSnapshot", answer(400, error))
    expect("IncorrectState", ec2.create_snapshot, VolumeId=saved)
    expect("CountersignDenied", ec2.delete_volume, VolumeId=saved)
    expect("OK", ec2.create_snapshot, VolumeId=saved)
    expect("CountersignDenied", ec2.delete_volume, VolumeId=other)
    expect("OK", ec2.delete_volume, VolumeId=saved)
    assert relay.count("DeleteVolume") == 1
