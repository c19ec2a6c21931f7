"""One approval for a list of calls, and for no other."""

import json
import math
import sys
import time
from functools import partial

import pytest

from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.people import Operator
from harness.plans import approved, change, held, propose, step, terraform
from harness.processes import ROOT, eventually, run
from harness.relay import answer, drop_after, drop_before
from harness.resources import PROTECT, launch, make_role, messages, objects, queues
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import attempt, client, expect, with_session

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()


def make_queues(direct, name, count, **tags):
    return [direct("sqs").create_queue(QueueName=f"{name}-{n}", tags=tags)["QueueUrl"] for n in range(count)]


def deletes(urls):
    return [step("sqs:DeleteQueue", QueueUrl=url) for url in urls]


def sends(queue, *bodies):
    return [step("sqs:SendMessage", QueueUrl=queue, MessageBody=body) for body in bodies]


def sender(gateway, queue, body="a", agent="agent"):
    return partial(client(gateway.env(agent), "sqs").send_message, QueueUrl=queue, MessageBody=body)


def deleter(gateway, url):
    return partial(client(gateway.env(), "sqs").delete_queue, QueueUrl=url)


@pytest.mark.usefixtures("strict")
def test_a_script_deletes_thirty_named_snapshots_and_can_delete_no_other(gateway, direct, relay, background):
    ec2 = direct("ec2")
    volume = ec2.create_volume(AvailabilityZone="us-east-1a", Size=1)["VolumeId"]
    other, *named = [ec2.create_snapshot(VolumeId=volume)["SnapshotId"] for _ in range(31)]
    (gateway.home / "calls.json").write_text(
        json.dumps([step("ec2:DeleteSnapshot", SnapshotId=each) for each in named])
    )
    (gateway.home / "clean.py").write_text(
        f"import boto3\nec2 = boto3.client('ec2')\nfor each in {[*named, other]}: ec2.delete_snapshot(SnapshotId=each)"
    )
    script = f"{BINARY} propose calls.json --why 'They are old' && {sys.executable} clean.py"
    command = [BINARY, "run", "--", "sh", "-c", script]
    work = background(run, command, gateway.operator_env, cwd=gateway.home, check=False)
    card = gateway.hold()
    assert (card["operation"], card["params"]["Why"]) == ("countersign:Plan", "They are old")
    assert card["summary"].endswith("30 to delete.")
    assert sorted(target["name"] for target in card["targets"]) == sorted(named)
    gateway.approve(card)
    assert "not in the plan" in work.result().stderr
    assert relay.changes() == ["DeleteSnapshot"] * 30
    left = ec2.describe_snapshots(Filters=[{"Name": "volume-id", "Values": [volume]}])["Snapshots"]
    assert [each["SnapshotId"] for each in left if each["SnapshotId"] in [other, *named]] == [other]
    assert sum(line.get("plan") == card["id"] for line in gateway.log()) == 30
    assert "30 of 30 steps done" in gateway.command("show", card["id"]).stdout


def test_terraforms_delete_of_an_object_is_shown_as_final_and_takes_its_versions(gateway, direct, bucket):
    s3, place = direct("s3"), {"Bucket": bucket, "Key": "k"}
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    version = s3.put_object(**place, Body=b"a")["VersionId"]
    card = approved(gateway, terraform(change("aws_s3_object.k", "delete", {"bucket": bucket, "key": "k"})))
    assert "cannot be undone: the provider deletes every version" in json.dumps(card)
    expect("OK", client(gateway.env(), "s3").delete_object, **place, VersionId=version)
    assert "Versions" not in s3.list_object_versions(Bucket=bucket)


@on_each_store
def test_each_step_is_used_once_by_its_agent_in_its_region(gateway, direct, queue, background):
    plan = held(gateway, sends(queue, "a", "a", "b"))
    expect("CountersignHeld", sender(gateway, queue, "b"))
    gateway.approve(plan)
    assert "not in the plan" not in expect("CountersignHeld", sender(gateway, queue, agent="other")).message
    abroad = client(gateway.env(), "sqs", region="eu-west-1").send_message
    assert "that is in us-east-1" in expect("CountersignHeld", abroad, QueueUrl=queue, MessageBody="a").message
    uses = [background(attempt, sender(gateway, queue)) for _ in range(12)]
    assert [use.result().code for use in uses].count("OK") == messages(direct, queue) == 2
    assert "has been used" in expect("CountersignHeld", sender(gateway, queue)).message
    expect("OK", sender(gateway, queue, "b"))


def test_a_plan_for_a_small_instance_launches_no_large_one(gateway, direct, relay, name):
    small = launch(direct("ec2"), name)
    approved(gateway, [step("ec2:RunInstances", **small)])
    start = client(gateway.env(), "ec2").run_instances
    message = expect("CountersignHeld", start, **small | {"InstanceType": "m5.24xlarge"}).message
    assert "the nearest step is call 1, where InstanceType is `t3.micro` and not `m5.24xlarge`" in message
    expect("CountersignHeld", start, **small | {"UserData": "more"})
    expect("OK", start, **small)
    assert relay.changes() == ["RunInstances"]


def test_a_step_that_the_rules_forbid_fails_the_proposal_by_name(serve, direct, relay, name):
    gateway = serve(DEFAULT + forbid("sqs:PurgeQueue"))
    plain, kept = make_queues(direct, name, 2)
    direct("sqs").tag_queue(QueueUrl=kept, Tags={PROTECT["Key"]: PROTECT["Value"]})
    refused = propose(gateway, [*deletes([plain, kept]), step("sqs:PurgeQueue", QueueUrl=plain)])
    assert refused.returncode == 1
    assert "call 2 (sqs:DeleteQueue): It would change a resource tagged" in refused.stderr
    assert "call 3 (sqs:PurgeQueue): The rule `forbidden` forbids it" in refused.stderr
    assert (gateway.holds(), relay.changes()) == ([], [])


def test_a_step_is_judged_again_when_it_comes(serve, direct, relay, name):
    gateway = serve(DEFAULT)
    protected, promoted, forbidden = urls = make_queues(direct, name, 3)
    approved(gateway, deletes(urls))
    direct("sqs").tag_queue(QueueUrl=protected, Tags={"countersign": "protect"})
    direct("sqs").tag_queue(QueueUrl=promoted, Tags={"Environment": "production"})
    expect("CountersignDenied", deleter(gateway, protected))
    assert (
        "`confirm-destroying-production` now holds it" in expect("CountersignHeld", deleter(gateway, promoted)).message
    )
    gateway.reload(DEFAULT + forbid("sqs:DeleteQueue"))
    expect("CountersignDenied", deleter(gateway, forbidden))
    assert relay.changes() == []


def test_a_resource_that_is_not_the_one_on_the_card_is_not_deleted(gateway, direct, relay, name):
    iam, delete = direct("iam"), client(gateway.env(), "iam").delete_user
    iam.create_user(UserName=name)
    approved(gateway, [step("iam:DeleteUser", UserName=each) for each in (name, f"{name}-later")])
    iam.delete_user(UserName=name)
    iam.create_user(UserName=name)
    iam.create_user(UserName=f"{name}-later")
    assert "has been replaced" in expect("CountersignHeld", delete, UserName=name).message
    assert "made since by something else" in expect("CountersignHeld", delete, UserName=f"{name}-later").message
    assert relay.changes() == []


def test_the_card_asks_the_most_that_any_step_asks(serve, direct, name):
    two = '@id("two") @hold("Two") @approvers("2") permit (principal, action == Action::"sqs:PurgeQueue", resource);'
    gateway = serve(DEFAULT + two)
    first, second, third = make_queues(direct, name, 3, Environment="production")
    card = held(gateway, [*sends(first, "a"), *deletes([first, second]), step("sqs:PurgeQueue", QueueUrl=third)])
    assert (card["confirm"], card["approvers"], card["production"]) == (f"{name}-0 {name}-1 {name}-2", 2, True)
    assert [each["effect"] for each in card["steps"]] == ["delete", "delete", "delete", "change"]
    approve = ["approve", card["id"], "--digest", card["digest"], "--confirm"]
    assert gateway.command(*approve, f"{name}-0", check=False).returncode == 1
    gateway.command(*approve, card["confirm"])
    expect("CountersignHeld", deleter(gateway, first))
    Operator(gateway, "second", "approve").command(*approve, card["confirm"])
    expect("OK", deleter(gateway, first))
    expect("OK", client(gateway.env(), "sqs").purge_queue, QueueUrl=third)
    assert queues(direct, name) == 2


@pytest.mark.parametrize("kind", ['@hold("Many") permit', "forbid"])
def test_all_the_steps_count_against_a_budget(serve, direct, queue, kind):
    rule = f'@id("two") @after("2/1h") {kind} (principal, action == Action::"sqs:SendMessage", resource);'
    gateway, plan = serve(EVERYTHING + rule), sends(queue, "a", "b", "c")
    if kind == "forbid":
        assert "allows 2 in 1h" in propose(gateway, plan).stderr
        assert gateway.holds() == []
        return
    assert "allows 2 in 1h" in approved(gateway, plan)["reason"]
    assert [attempt(sender(gateway, queue, body)).code for body in "abcd"] == ["OK"] * 3 + ["CountersignHeld"]
    assert messages(direct, queue) == 3


def test_a_plan_that_needs_nobody_is_not_held(serve, queue):
    gateway = serve(READS + ASK_FIRST + permit("sqs:SendMessage"))
    for plan in [[], sends(queue, "a"), terraform(change("aws_sqs_queue.a", "no-op"))]:
        proposed = propose(gateway, plan)
        assert (proposed.returncode, proposed.stdout, gateway.holds()) == (0, "", [])


def test_propose_waits_and_says_why_it_was_rejected(gateway, queue, background):
    waiting = background(propose, gateway, sends(queue, "a"))
    card = eventually(lambda: next((hold for hold in gateway.holds() if hold["waiting"]), None))
    assert held(gateway, sends(queue, "a"))["id"] == card["id"]
    gateway.command("reject", card["id"], "--reason", "not today")
    assert (waiting.result(10).returncode, "not today" in waiting.result().stderr) == (1, True)
    assert "not today" in propose(gateway, sends(queue, "a")).stderr


@pytest.mark.parametrize("how", ["reject", "stop"])
def test_an_approved_plan_can_be_ended_and_says_what_was_not_done(gateway, direct, queue, how):
    card = approved(gateway, sends(queue, "a", "b"))
    expect("OK", sender(gateway, queue))
    assert "1 step to do" in gateway.command("plans").stdout
    assert "1 of 2 steps done" in gateway.command("show", card["id"]).stdout
    for command in [["reject", card["id"]]] if how == "reject" else [["stop"], ["resume"]]:
        gateway.command(*command)
    expect("CountersignHeld", sender(gateway, queue, "b"))
    assert gateway.json("plans") == []
    assert "NOT DONE: change call 2" in gateway.command("show", card["id"]).stdout
    assert messages(direct, queue) == 1


def test_a_plan_expires_and_one_that_was_carried_out_has_succeeded(serve, direct, queue):
    gateway = serve(None, "--hold-expiry", "6s")
    done = approved(gateway, sends(queue, "a"))
    expect("OK", sender(gateway, queue))
    left = approved(gateway, sends(queue, "b"))
    gateway.await_state(done["id"], "SUCCEEDED")
    gateway.await_state(left["id"], "EXPIRED")
    expect("CountersignHeld", sender(gateway, queue, "b"))
    assert (gateway.json("show", left["id"])["undone"], messages(direct, queue)) == (["change call 1"], 1)
    assert "nobody approved it in time" in propose(gateway, sends(queue, "c")).stderr


def test_a_plan_that_is_being_carried_out_does_not_expire(serve, direct, queue):
    gateway, bodies = serve(None, "--hold-expiry", "8s"), "abcdef"
    card = approved(gateway, sends(queue, *bodies))
    first = gateway.json("show", card["id"])["expires"]
    for body in bodies:
        expect("OK", sender(gateway, queue, body))
        time.sleep(2)
    assert messages(direct, queue) == 6
    assert max(line["time"] for line in gateway.log() if line.get("plan")) > first


@on_each_store
def test_a_plan_and_its_progress_survive_a_crash(gateway, direct, queue, background):
    waiting = background(propose, gateway, sends(queue, "a", "b"))
    card = eventually(lambda: next((hold for hold in gateway.holds() if hold["waiting"]), None))
    gateway.restart()
    gateway.approve(card)
    assert waiting.result(30).returncode == 0
    expect("OK", sender(gateway, queue))
    gateway.restart()
    assert gateway.json("show", card["id"])["undone"] == ["change call 2"]
    assert [attempt(sender(gateway, queue, body)).code == "OK" for body in "ab"] == [False, True]
    assert messages(direct, queue) == 2


def test_what_is_left_of_a_plan_needs_no_second_approval_and_a_used_one_does(gateway, queue):
    card = approved(gateway, sends(queue, "a", "b"))
    expect("OK", sender(gateway, queue))
    assert card["id"] in propose(gateway, sends(queue, "b")).stdout
    assert held(gateway, sends(queue, "a", "b"))["state"] == "HELD_FOR_REVIEW"


def test_a_call_that_waits_goes_when_a_plan_for_it_is_approved(serve, direct, queue, background):
    gateway = serve(wait=None)
    waiting = background(attempt, sender(gateway, queue))
    gateway.hold()
    approved(gateway, sends(queue, "a"))
    assert (waiting.result(20).code, messages(direct, queue)) == ("OK", 1)


@pytest.mark.parametrize(("status", "code"), [(400, "ThrottlingException"), (403, "AccessDeniedException")])
def test_a_refusal_by_aws_does_not_use_a_step_up(gateway, direct, relay, queue, status, code):
    approved(gateway, sends(queue, "a"))
    relay.on("SendMessage", answer(status, json.dumps({"__type": code})))
    assert [attempt(sender(gateway, queue)).code for _ in range(3)] == [code, "OK", "CountersignHeld"]
    assert messages(direct, queue) == 1


def test_a_step_whose_answer_is_lost_is_not_repeated_until_it_is_known_to_have_failed(gateway, direct, relay, queue):
    approved(gateway, sends(queue, "a", "b"))
    for body, fault in [("a", drop_after), ("b", drop_before)]:
        relay.on("SendMessage", fault)
        lost = expect("CountersignUnknown", sender(gateway, queue, body))
        expect("CountersignHeld", sender(gateway, queue, body))
    gateway.command("resolve", lost.action, "failed")
    expect("OK", sender(gateway, queue, "b"))
    assert messages(direct, queue) == 2


def test_a_lookup_that_is_denied_is_on_the_card_and_one_that_is_denied_later_holds(gateway, direct, relay, name):
    early, late = make_queues(direct, name, 2)
    approved(gateway, deletes([late]))
    relay.on("ListQueueTags", answer(403, '{"__type": "AccessDeniedException"}'), math.inf)
    assert "`unchecked-target`" in expect("CountersignHeld", deleter(gateway, late)).message
    card = approved(gateway, deletes([early]))
    assert "Protection could not be checked" in card["cautions"][0]
    expect("OK", deleter(gateway, early))
    assert queues(direct, name) == 1


def test_a_plan_is_for_the_role_that_proposed_it(serve, direct, queue, name):
    gateway = serve(DEFAULT + permit("sts:AssumeRole"))
    approved(gateway, sends(queue, "a"))
    session = client(gateway.env(), "sts").assume_role(RoleArn=make_role(direct, name), RoleSessionName="agent")
    send = client(with_session(gateway.env(), session["Credentials"]), "sqs").send_message
    assert "that is for arn:" in expect("CountersignHeld", send, QueueUrl=queue, MessageBody="a").message


@pytest.mark.parametrize("signed", [True, False])
def test_an_upload_has_the_planned_content(gateway, direct, bucket, signed):
    approved(gateway, [step("s3:PutObject", Bucket=bucket, Key="k", Body="aGVsbG8=")])
    s3 = client(gateway.env(), "s3", s3={"payload_signing_enabled": signed})
    assert attempt(s3.put_object, Bucket=bucket, Key="k", Body=b"other").code != "OK"
    assert objects(direct, bucket) == {}
    expect("OK", s3.put_object, Bucket=bucket, Key="k", Body=b"hello")
    assert objects(direct, bucket) == {"k": b"hello"}


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf%s", b"\r\n\r\n%s\r\n"])
def test_a_file_as_people_save_it_is_the_same_plan(gateway, queue, saved):
    plan = sends(queue, "a")
    text = json.dumps(plan, indent=1).replace("\n", "\r\n").encode()
    assert held(gateway, saved % text)["id"] == held(gateway, plan)["id"]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "it is empty"),
        (b'[{"call": "sqs:DeleteQueue",', "not valid JSON: EOF"),
        ("[]".encode("utf-16"), "save it as UTF-8"),
        (b"PK\x03\x04", "this is a saved plan"),
        (b"[" * 100_000, "cannot be read"),
        (json.dumps([step("sqs:DeleteQueues")]).encode(), "call 1: there is no operation"),
        (json.dumps([step("sqs:ListQueues")] * 10_001).encode(), "the limit is 10000"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_is_no_plan_gets_its_cause(gateway, file, cause):
    refused = propose(gateway, file)
    assert (refused.returncode, cause in refused.stderr, gateway.holds()) == (1, True, [])


def test_a_stack_is_made_only_from_the_template_that_its_card_showed(gateway, direct, relay, bucket, name):
    def upload(kind):
        template = json.dumps({"Resources": {"It": {"Type": kind}}})
        direct("s3").put_object(Bucket=bucket, Key="t.json", Body=template)

    sent = {"StackName": name, "TemplateURL": f"https://{bucket}.s3.amazonaws.com/t.json"}
    upload("AWS::SQS::Queue")
    card = approved(gateway, [step("cloudformation:CreateStack", **sent)])
    assert "its stack would add It (AWS::SQS::Queue)" in card["steps"][0]["remarks"]
    upload("AWS::SNS::Topic")
    create = client(gateway.env(), "cloudformation").create_stack
    assert "would not change as its card showed" in expect("CountersignHeld", create, **sent).message
    assert relay.changes() == []
    upload("AWS::SQS::Queue")
    attempt(create, **sent)
    assert relay.changes() == ["CreateStack"]
