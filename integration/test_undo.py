"""An undo: its hold, its calls, and what it leaves alone."""

import json
import math
import threading
import time

import pytest

from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.people import TWO_PEOPLE, Operator
from harness.plans import approved, step
from harness.processes import eventually
from harness.relay import answer, delay, drop_after
from harness.resources import make_role, make_table, queues, set_timeout
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import attempt, client, expect, with_session
from harness.terminal import Terminal
from harness.undo import action_of, carry_out, finished, left_out, propose_undo, undo


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


@pytest.fixture
def sqs(gateway):
    return client(gateway.env(), "sqs")


def attribute(direct, queue, name="VisibilityTimeout"):
    return direct("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"].get(name)


def tags(direct, queue):
    return direct("sqs").list_queue_tags(QueueUrl=queue).get("Tags", {})


@on_each_store
def test_an_afternoon_is_put_back_with_one_approval_while_the_agent_is_stopped(
    gateway, sqs, direct, relay, queue, name
):
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "a", "kept": "yes"})
    set_timeout(sqs, queue, 60)
    set_timeout(sqs, queue, 90)
    sqs.tag_queue(QueueUrl=queue, Tags={"team": "b", "new": "1"})
    sqs.untag_queue(QueueUrl=queue, TagKeys=["kept"])
    made = sqs.create_queue(QueueName=f"{name}-new")["QueueUrl"]
    set_timeout(sqs, made, 5)
    sqs.delete_queue(QueueUrl=sqs.create_queue(QueueName=f"{name}-brief")["QueueUrl"])
    gateway.command("stop")
    before = len(relay.changes())

    card = propose_undo(gateway)
    assert [hold["operation"] for hold in gateway.holds()] == ["countersign:Undo"]
    assert card["summary"].endswith("asks for an undo: 1 to delete, 2 to change.")
    assert (len(relay.changes()), card["confirm"]) == (before, None)
    ended = carry_out(gateway, card)

    assert ended["state"] == "SUCCEEDED"
    assert [result["restored"] for result in ended["results"]] == [True] * 3
    assert relay.changes()[before:] == ["DeleteQueue", "UntagQueue", "TagQueue", "SetQueueAttributes"]
    assert (attribute(direct, queue), tags(direct, queue)) == ("30", {"team": "a", "kept": "yes"})
    assert queues(direct, name) == 1
    sent = [line for line in gateway.log() if line.get("plan") == card["id"]]
    assert {(line["agent"], line["operator"]) for line in sent} == {(card["agent"], card["agent"].split("=")[1])}
    assert gateway.command("undo", "--agent", "agent").stdout == "There is nothing to undo.\n"


def test_a_later_change_survives_and_the_card_shows_it(gateway, sqs, direct, queue):
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"VisibilityTimeout": "60", "DelaySeconds": "5"})
    set_timeout(direct("sqs"), queue, 77)
    card = propose_undo(gateway)
    (why,) = left_out(card).values()
    assert "VisibilityTimeout was left as 60, and is now 77" in why
    ended = carry_out(gateway, card)
    assert sorted(result["restored"] for result in ended["results"]) == [False, True]
    assert (attribute(direct, queue), attribute(direct, queue, "DelaySeconds")) == ("77", "0")
    refused = gateway.command("undo", "--agent", "agent", check=False)
    assert (refused.returncode, "is now 77" in refused.stdout, gateway.holds()) == (1, True, [])


def test_a_change_between_two_of_the_agents_is_what_comes_back(gateway, sqs, direct, queue):
    set_timeout(sqs, queue, 60)
    set_timeout(direct("sqs"), queue, 77)
    set_timeout(sqs, queue, 90)
    assert "somebody else changed it between" in undo(gateway)["results"][0]["detail"]
    assert attribute(direct, queue) == "77"


def test_a_change_after_the_card_was_made_survives(gateway, sqs, direct, relay, queue, name):
    set_timeout(sqs, queue, 60)
    made = sqs.create_queue(QueueName=f"{name}-new")["QueueUrl"]
    card, before = propose_undo(gateway), relay.changes()
    set_timeout(direct("sqs"), queue, 77)
    direct("sqs").send_message(QueueUrl=made, MessageBody="late")
    ended = carry_out(gateway, card)
    assert (ended["state"], relay.changes()) == ("FAILED", before)
    assert all("has changed since the card was made" in result["detail"] for result in ended["results"])


def test_one_call_is_undone_by_its_id_and_the_one_before_it_afterwards(gateway, sqs, direct, queue):
    first, second = (action_of(set_timeout(sqs, queue, seconds)) for seconds in (60, 90))
    assert gateway.command("undo", first, check=False).returncode == 1
    undo(gateway, second)
    assert attribute(direct, queue) == "60"
    undo(gateway, first)
    assert attribute(direct, queue) == "30"


def test_only_the_named_agents_recent_changes_are_undone(gateway, sqs, direct, queue):
    sqs.tag_queue(QueueUrl=queue, Tags={"early": "1"})
    time.sleep(6)
    sqs.tag_queue(QueueUrl=queue, Tags={"late": "1"})
    client(gateway.env("other"), "sqs").tag_queue(QueueUrl=queue, Tags={"other": "1"})
    undo(gateway, "--agent", "agent", "--since", "5s")
    assert tags(direct, queue) == {"early": "1", "other": "1"}
    assert "say what to undo" in gateway.command("undo", check=False).stderr


@pytest.mark.parametrize("touch", ["tag", "set", "set between", "replace", "other agent"])
def test_a_new_resource_that_somebody_has_changed_stays(gateway, sqs, direct, name, touch):
    made = sqs.create_queue(QueueName=name)["QueueUrl"]
    if touch == "tag":
        direct("sqs").tag_queue(QueueUrl=made, Tags={"mine": "now"})
    elif touch == "replace":
        direct("sqs").delete_queue(QueueUrl=made)
        time.sleep(1.1)
        direct("sqs").create_queue(QueueName=name)
    else:
        set_timeout(client(gateway.env("other"), "sqs") if touch == "other agent" else direct("sqs"), made, 77)
    if touch == "set between":
        set_timeout(sqs, made, 5, "DelaySeconds")
    refused = gateway.command("undo", "--agent", "agent", check=False)
    assert (refused.returncode, "NOT DELETED" in refused.stdout, queues(direct, name)) == (1, True, 1)


def test_a_create_that_found_it_there_deletes_nothing(gateway, sqs, direct, queue, name):
    sqs.create_queue(QueueName=name)
    gateway.command("undo", "--agent", "agent", check=False)
    assert (gateway.holds(), queues(direct, name)) == ([], 1)


def test_a_store_that_holds_data_needs_its_name_typed(gateway, sqs, direct, name):
    made = sqs.create_queue(QueueName=name)["QueueUrl"]
    direct("sqs").send_message(QueueUrl=made, MessageBody="an order")
    card = propose_undo(gateway)
    assert "typing" in gateway.command("approve", card["id"], "--digest", card["digest"], check=False).stderr
    assert (card["confirm"], queues(direct, name)) == (name, 1)
    carry_out(gateway, card)
    assert queues(direct, name) == 0


def test_what_was_made_later_goes_first(gateway, direct, relay):
    ec2 = client(gateway.env(), "ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.1.0/24")
    ec2.create_security_group(VpcId=vpc, GroupName="g", Description="g")
    assert undo(gateway)["state"] == "SUCCEEDED"
    assert relay.changes()[3:] == ["DeleteSecurityGroup", "DeleteSubnet", "DeleteVpc"]
    assert vpc not in [each["VpcId"] for each in direct("ec2").describe_vpcs()["Vpcs"]]


def test_what_a_resource_that_stays_is_in_stays_too(gateway, direct):
    ec2 = client(gateway.env(), "ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.1.0/24")["Subnet"]["SubnetId"]
    direct("ec2").create_tags(Resources=[subnet], Tags=[{"Key": "mine", "Value": "now"}])
    assert f"ec2:vpc {vpc}: ec2:subnet {subnet} stays" in gateway.command("undo", "--since", "1h", check=False).stdout


def test_many_steps_that_are_left_out_are_counted(gateway, sqs, direct, bucket, queue):
    for number in range(30):
        direct("s3").put_object(Bucket=bucket, Key=str(number), Body=b"old")
    s3 = client(gateway.env(), "s3")
    for number in range(30):
        s3.put_object(Bucket=bucket, Key=str(number), Body=b"new")
    set_timeout(sqs, queue, 60)
    card = propose_undo(gateway)
    assert (len(left_out(card)), "Also left out: 5 more of the type s3:object." in card["cautions"]) == (25, True)


def test_the_rules_and_the_protection_hold_for_an_undo(gateway, sqs, direct, relay, queue, name):
    sqs.create_queue(QueueName=f"{name}-kept", tags={"countersign": "protect"})
    sqs.tag_queue(QueueUrl=queue, Tags={"new": "1"})
    set_timeout(sqs, queue, 60)
    gateway.reload(EVERYTHING + forbid("sqs:UntagQueue"))
    card = propose_undo(gateway)
    forbidden, protected = left_out(card).values()
    assert ("the rules forbid" in forbidden, "it protects its resource" in protected) == (True, True)
    gateway.reload(EVERYTHING + forbid("sqs:SetQueueAttributes"))
    ended = carry_out(gateway, card)
    assert (ended["state"], len(relay.changes()), gateway.holds()) == ("FAILED", 3, [])


def test_only_an_approver_asks_for_one_and_a_rejected_one_does_nothing(gateway, sqs, direct, queue):
    set_timeout(sqs, queue, 60)
    assert "approve role" in Operator(gateway, "v", "view").command("undo", "--since", "1h", check=False).stderr
    assert "for operators" in gateway.agent_shell(BINARY, "undo", "--since", "1h", check=False).stderr
    gateway.command("reject", propose_undo(gateway)["id"])
    assert attribute(direct, queue) == "60"
    assert undo(gateway)["state"] == "SUCCEEDED"


def test_a_rule_that_needs_two_people_needs_two_for_the_undo(gateway, sqs, direct, queue):
    set_timeout(sqs, queue, 60)
    gateway.reload(READS + TWO_PEOPLE)
    card = gateway.approve(propose_undo(gateway))
    assert (gateway.state_of(card["id"]), attribute(direct, queue)) == ("HELD_FOR_REVIEW", "60")
    assert Operator(gateway, "second", "approve").approve(card) == ""
    assert (finished(gateway, card)["state"], attribute(direct, queue)) == ("SUCCEEDED", "30")


def test_with_a_role_the_operator_gets_a_session_of_it(serve, direct, relay, queue, name):
    gateway = serve(EVERYTHING, "--role", make_role(direct, name))
    set_timeout(client(gateway.env(), "sqs"), queue, 60)
    assert undo(gateway)["state"] == "SUCCEEDED"
    assert relay.seen("AssumeRole")[-1].form["RoleSessionName"].endswith("operator=operator")


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_change_in_a_roles_session_is_undone_in_it_while_it_lasts(gateway, direct, relay, queue, name, has_ended):
    assumed = client(gateway.env(), "sts").assume_role(RoleArn=make_role(direct, name), RoleSessionName="work")
    set_timeout(client(with_session(gateway.env(), assumed["Credentials"]), "sqs"), queue, 60)
    if has_ended:
        gateway.command("keys", "rotate", "agent")
    undo(gateway)
    in_session = [bool(each.headers["x-amz-security-token"]) for each in relay.seen("SetQueueAttributes")]
    assert (in_session, attribute(direct, queue)) == ([True, not has_ended], "30")


@pytest.mark.parametrize(("typed", "status", "timeout"), [("y", 0, "30"), ("n", 1, "60")])
def test_on_a_terminal_it_shows_the_card_and_asks(gateway, sqs, direct, queue, typed, status, timeout):
    set_timeout(sqs, queue, 60)
    terminal = Terminal([BINARY, "undo", "--agent", "agent"], gateway.operator_env)
    terminal.wait_for("Undo? [y/N]")
    assert "SetQueueAttributes" in terminal.screen
    terminal.type(f"{typed}\n")
    assert (terminal.finish(), attribute(direct, queue), gateway.holds()) == (status, timeout, [])
    assert ("restored the attributes of sqs:queue" in terminal.screen) == (typed == "y")


@on_each_store
def test_a_crash_halfway_repeats_no_step(gateway, sqs, direct, relay, name):
    for number in range(4):
        sqs.create_queue(QueueName=f"{name}-{number}")
    card, answered = propose_undo(gateway), threading.Event()
    relay.on(
        "DeleteQueue",
        lambda exchange: exchange.forward() if relay.count("DeleteQueue") < 2 else delay(60, answered)(exchange),
        2,
    )
    assert gateway.api("POST", f"/api/actions/{card['id']}/approve", {"digest": card["digest"]}) == 200
    eventually(lambda: queues(direct, name) == 2)
    gateway.restart()
    answered.set()
    ended = finished(gateway, card)
    assert (ended["state"], len(ended["results"])) == ("SUCCEEDED", 4)
    assert (relay.count("DeleteQueue"), queues(direct, name)) == (4, 0)


@pytest.mark.parametrize(("whom", "halts"), [((), True), (("--agent", "agent"), True), (("--agent", "other"), False)])
def test_a_stop_halts_a_running_undo_and_the_rest_can_be_done_while_it_lasts(
    gateway, sqs, direct, relay, name, whom, halts
):
    for number in range(3):
        sqs.create_queue(QueueName=f"{name}-{number}")
    gateway.command("stop", *whom)
    card, answered = propose_undo(gateway), threading.Event()
    relay.on("DeleteQueue", delay(60, answered))
    assert gateway.api("POST", f"/api/actions/{card['id']}/approve", {"digest": card["digest"]}) == 200
    eventually(lambda: relay.count("DeleteQueue"))
    assert (card["id"] in gateway.command("stop", *whom).stdout) == halts
    answered.set()
    if halts:
        assert gateway.state_of(card["id"]) == "BLOCKED"
        card = propose_undo(gateway)
        assert (relay.count("DeleteQueue"), queues(direct, name)) == (1, 2)
        carry_out(gateway, card)
    assert (finished(gateway, card)["state"], relay.count("DeleteQueue"), queues(direct, name)) == ("SUCCEEDED", 3, 0)


def test_a_restored_store_does_not_run_an_undo_again(gateway, sqs, serve, direct, relay, queue, tmp_path):
    set_timeout(sqs, queue, 60)
    card, answered = propose_undo(gateway), threading.Event()
    relay.on("GetQueueAttributes", delay(60, answered))
    assert gateway.api("POST", f"/api/actions/{card['id']}/approve", {"digest": card["digest"]}) == 200
    gateway.command("backup", tmp_path / "backup")
    gateway.close()
    answered.set()
    gateway.command("restore", tmp_path / "backup", "--state", tmp_path / "restored")
    assert serve(EVERYTHING, state=tmp_path / "restored").state_of(card["id"]) == "BLOCKED"
    assert attribute(direct, queue) == "60"


def test_a_lost_answer_is_settled_by_reading_back(gateway, sqs, direct, relay, name):
    sqs.create_queue(QueueName=name)
    relay.on("DeleteQueue", drop_after)
    assert undo(gateway)["state"] == "SUCCEEDED"
    assert (relay.count("DeleteQueue"), queues(direct, name)) == (1, 0)


def test_a_throttled_step_is_sent_again_and_a_refused_one_is_reported(gateway, sqs, direct, relay, queue):
    set_timeout(sqs, queue, 60)
    sqs.tag_queue(QueueUrl=queue, Tags={"new": "1"})
    relay.on("SetQueueAttributes", answer(400, '{"__type": "RequestThrottled"}'), 2)
    relay.on("UntagQueue", answer(403, '{"__type": "AccessDenied", "message": "quotes the request"}'))
    ended = undo(gateway)
    assert [result.get("detail") for result in ended["results"]] == ["AWS refused sqs:UntagQueue: AccessDenied", None]
    assert (ended["state"], attribute(direct, queue), tags(direct, queue)) == ("FAILED", "30", {"new": "1"})
    assert undo(gateway)["state"] == "SUCCEEDED"


def test_a_step_outlasts_a_read_that_fails(gateway, sqs, direct, relay, queue):
    set_timeout(sqs, queue, 60)
    card = propose_undo(gateway)
    relay.on("GetQueueAttributes", answer(500, '{"__type": "InternalError"}'), 4)
    assert (carry_out(gateway, card)["state"], attribute(direct, queue)) == ("SUCCEEDED", "30")


def test_a_success_that_does_not_read_back_is_not_called_restored(gateway, sqs, relay, queue):
    set_timeout(sqs, queue, 60)
    relay.on("SetQueueAttributes", answer(200, "{}"))
    assert undo(gateway)["results"][0]["detail"] == "its calls succeeded, but AWS still shows it as before"


def test_a_change_that_aws_showed_late_is_undone(gateway, sqs, direct, relay, queue):
    stale = direct("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
    relay.on("GetQueueAttributes", answer(200, json.dumps({"Attributes": stale})), math.inf)
    set_timeout(sqs, queue, 60)
    relay.heal()
    undo(gateway)
    assert attribute(direct, queue) == "30"


def test_a_change_whose_answer_was_lost_is_undone_once_it_is_settled(gateway, sqs, direct, relay, name):
    relay.on("CreateQueue", drop_after)
    attempt(sqs.create_queue, QueueName=name)
    eventually(lambda: gateway.json("unknowns") == [])
    undo(gateway)
    assert queues(direct, name) == 0


@pytest.mark.usefixtures("strict")
def test_it_finishes_when_aws_throttles_and_lags(gateway, sqs, direct, name):
    for number in range(12):
        set_timeout(sqs, sqs.create_queue(QueueName=f"{name}-{number}")["QueueUrl"], 60)
    ec2 = client(gateway.env(), "ec2")
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    ec2.create_subnet(VpcId=vpc, CidrBlock="10.9.1.0/24")
    ended = undo(gateway)
    assert ([result["restored"] for result in ended["results"]], queues(direct, name)) == ([True] * 14, 0)
    assert vpc not in [each["VpcId"] for each in direct("ec2").describe_vpcs()["Vpcs"]]


def test_what_is_kept_is_encrypted_and_survives_a_restart(gateway, direct, name):
    old = f"old-{name}"
    direct("ssm").put_parameter(Name=name, Value=old, Type="String")
    client(gateway.env(), "ssm").put_parameter(Name=name, Value="new", Overwrite=True)
    gateway.restart()
    card = propose_undo(gateway)
    carry_out(gateway, card)
    assert direct("ssm").get_parameter(Name=name)["Parameter"]["Value"] == old
    assert old not in json.dumps(card)
    assert old.encode() not in gateway.stored_bytes()


def test_with_nothing_kept_nothing_more_is_read(serve, relay, queue):
    gateway = serve(EVERYTHING, "--keep-changes", "0s")
    set_timeout(client(gateway.env(), "sqs"), queue, 60)
    assert relay.arrivals[-1].call == "SetQueueAttributes"
    assert gateway.command("undo", "--agent", "agent").stdout == "There is nothing to undo.\n"


def test_each_card_says_whether_it_can_be_undone(serve, direct, relay, queue, name):
    gateway = serve(READS + ASK_FIRST)
    sqs = client(gateway.env(), "sqs")
    make_table(direct, name)

    def says(call, **params):
        action = expect("CountersignHeld", call, **params).action
        (line,) = [line for line in gateway.command("show", action).stdout.splitlines() if line.startswith("  undo ")]
        return line.removeprefix("  undo").strip()

    assert says(sqs.create_queue, QueueName=f"{name}-new") == "can be undone"
    assert says(sqs.tag_queue, QueueUrl=queue, Tags={"a": "b"}) == "can be undone"
    assert says(sqs.send_message, QueueUrl=queue, MessageBody="a") == "cannot be undone"
    assert says(sqs.purge_queue, QueueUrl=queue) == "cannot be undone"
    assert says(sqs.create_queue, QueueName=name).startswith("cannot be undone: sqs:queue")
    assert says(client(gateway.env(), "dynamodb").delete_table, TableName=name).startswith("cannot be undone")


def test_an_approval_of_what_could_be_undone_does_not_release_what_cannot(serve, direct, relay, bucket):
    gateway = serve(READS + ASK_FIRST)
    rules = {"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}]}
    put = client(gateway.env(), "s3").put_bucket_cors
    expect("CountersignHeld", put, Bucket=bucket, CORSConfiguration=rules)
    assert gateway.approve()["reversal"] == {"extent": "whole"}
    relay.on("GET *cors*", answer(403, "<Error><Code>AccessDenied</Code></Error>"), math.inf)
    expect("CountersignHeld", put, Bucket=bucket, CORSConfiguration=rules)
    assert (gateway.hold()["reversal"]["extent"], relay.changes()) == ("none", [])


def test_nor_does_the_approval_of_a_plan(serve, direct, relay, bucket):
    gateway = serve(READS + ASK_FIRST)
    params = {
        "Bucket": bucket,
        "CORSConfiguration": {"CORSRules": [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}]},
    }
    assert approved(gateway, [step("s3:PutBucketCors", **params)])["reversal"] == {"extent": "whole"}
    put = client(gateway.env(), "s3").put_bucket_cors
    relay.on("GET *cors*", answer(403, "<Error><Code>AccessDenied</Code></Error>"), math.inf)
    assert "it now cannot be undone" in expect("CountersignHeld", put, **params).message
    assert relay.changes() == []
    relay.heal()
    expect("OK", put, **params)


def test_a_create_with_a_token_can_be_undone_only_if_older_ones_could_be_listed(serve, direct, relay):
    gateway = serve(READS + ASK_FIRST + permit("change", "context.reversible"))
    vpc = direct("ec2").create_vpc(CidrBlock="10.7.0.0/16")["Vpc"]["VpcId"]
    create = client(gateway.env(), "ec2").create_route_table
    denied = "<Response><Errors><Error><Code>UnauthorizedOperation</Code></Error></Errors></Response>"
    relay.on("DescribeRouteTables", answer(403, denied), math.inf)
    expect("CountersignHeld", create, VpcId=vpc)
    assert "could not be listed" in gateway.hold()["reversal"]["lost"][0]
    relay.heal()
    expect("OK", create, VpcId=vpc)
    undo(gateway)
    assert relay.changes() == ["CreateRouteTable", "DeleteRouteTable"]


def test_a_rule_can_permit_only_what_can_be_undone(serve, relay, queue):
    sqs = client(serve(READS + ASK_FIRST + permit("change", "context.reversible")).env(), "sqs")
    set_timeout(sqs, queue, 60)
    expect("CountersignHeld", sqs.purge_queue, QueueUrl=queue)
    expect("CountersignHeld", sqs.send_message, QueueUrl=queue, MessageBody="a")
    assert relay.changes() == ["SetQueueAttributes"]
