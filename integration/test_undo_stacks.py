"""A stack's first deployment is undone by deleting it. Nothing else that is done to a stack is."""

import json
import math

import pytest

from harness.processes import eventually
from harness.relay import Reply
from harness.resources import queues
from harness.rules import ASK_FIRST, EVERYTHING
from harness.sdk import client, expect
from harness.undo import action_of, finished, left_out, propose_undo, undo

NOTHING = "There is nothing to undo.\n"


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


@pytest.fixture
def cloudformation(gateway):
    return client(gateway.env(), "cloudformation")


def template(name, seconds=30, **more):
    queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name, "VisibilityTimeout": seconds}}
    return json.dumps({"Resources": {"Queue": queue | more}})


def status(direct, name):
    stacks = direct("cloudformation").describe_stacks()["Stacks"]
    return next((it["StackStatus"] for it in stacks if it["StackName"] == name), "DELETE_COMPLETE")


def wait_for(direct, name, wanted):
    eventually(lambda: status(direct, name) == wanted)


def deploy(gateway, name, body):
    (gateway.home / "template.json").write_text(body)
    script = f"aws cloudformation deploy --template-file template.json --stack-name {name} --tags team=a"
    gateway.agent_shell("sh", "-c", script)


def reversal_of(gateway, operation):
    return [it for it in gateway.log() if it.get("operation") == operation and "facts" in it][-1]["facts"]["reversal"]


def draft(cloudformation, name, kind, seconds=30):
    body = template(name, seconds)
    return cloudformation.create_change_set(
        StackName=name, ChangeSetName="draft", ChangeSetType=kind, TemplateBody=body
    )


@pytest.mark.parametrize("deployments", [1, 2])
def test_what_the_cli_deployed_goes_in_one_step(gateway, direct, relay, name, deployments):
    deploy(gateway, name, template(name))
    assert reversal_of(gateway, "cloudformation:ExecuteChangeSet") == {"extent": "whole"}
    if deployments == 2:
        deploy(gateway, name, template(name, 60))
    before = len(relay.changes())
    ended = undo(gateway)
    assert [(it["step"], it["restored"]) for it in ended["results"]] == [(f"cloudformation:stack {name}", True)]
    assert relay.changes()[before:] == ["DeleteStack"]
    wait_for(direct, name, "DELETE_COMPLETE")
    assert queues(direct, name) == 0
    assert gateway.command("undo", "--agent", "agent").stdout == NOTHING


@pytest.mark.parametrize("end", ["DELETE_COMPLETE", "DELETE_FAILED"])
def test_a_stacks_step_lasts_until_its_deletion_ends(gateway, cloudformation, direct, relay, name, end):
    cloudformation.create_stack(StackName=name, TemplateBody=template(name))
    wait_for(direct, name, "CREATE_COMPLETE")
    card, shown, reads = propose_undo(gateway), ["CREATE_COMPLETE"], []

    def accept(_):
        shown.append("DELETE_IN_PROGRESS")
        return Reply(200, b"<DeleteStackResponse/>", {})

    def describe(exchange):
        reply, now = exchange.forward(), shown[-1]
        reads.append(now)
        return Reply(reply.status, reply.body.replace(b"CREATE_COMPLETE", now.encode()), reply.headers)

    relay.on("DeleteStack", accept)
    relay.on("DescribeStacks", describe, math.inf)
    consent = {"digest": card["digest"], "confirm": card["confirm"]}
    assert gateway.api("POST", f"/api/actions/{card['id']}/approve", consent) == 200
    eventually(lambda: reads.count("DELETE_IN_PROGRESS") >= 3)
    assert gateway.state_of(card["id"]) == "AUTHORIZED"
    shown.append(end)
    (result,) = finished(gateway, card)["results"]
    is_gone = end == "DELETE_COMPLETE"
    assert (result["restored"], "AWS failed to delete it" in result.get("detail", "")) == (is_gone, not is_gone)
    assert (name in gateway.command("changes").stdout, relay.count("DeleteStack")) == (not is_gone, 1)


def test_a_stack_that_somebody_else_has_updated_stays(gateway, cloudformation, direct, relay, name):
    cloudformation.create_stack(StackName=name, TemplateBody=template(name))
    wait_for(direct, name, "CREATE_COMPLETE")
    direct("cloudformation").update_stack(StackName=name, TemplateBody=template(name, 60))
    wait_for(direct, name, "UPDATE_COMPLETE")
    refused = gateway.command("undo", "--agent", "agent", check=False)
    assert "LastUpdatedTime" in refused.stdout + refused.stderr
    assert (gateway.holds(), relay.changes()) == ([], ["CreateStack"])


def test_a_draft_that_somebody_else_has_deployed_stays(gateway, cloudformation, direct, relay, name):
    draft(cloudformation, name, "CREATE")
    client(gateway.env(), "sqs").create_queue(QueueName=f"other-{name}")
    direct("cloudformation").execute_change_set(StackName=name, ChangeSetName="draft")
    wait_for(direct, name, "CREATE_COMPLETE")
    assert list(left_out(undo(gateway))) == [f"cloudformation:stack {name}"]
    assert (status(direct, name), relay.count("DeleteStack")) == ("CREATE_COMPLETE", 0)


def test_a_draft_that_nobody_deployed_goes(gateway, cloudformation, direct, name):
    draft(cloudformation, name, "CREATE")
    assert undo(gateway)["state"] == "SUCCEEDED"
    wait_for(direct, name, "DELETE_COMPLETE")


def test_drafting_an_update_is_no_change_and_executing_it_cannot_be_undone(gateway, cloudformation, direct, name):
    direct("cloudformation").create_stack(StackName=name, TemplateBody=template(name))
    wait_for(direct, name, "CREATE_COMPLETE")
    draft(cloudformation, name, "UPDATE", 50)
    cloudformation.delete_change_set(StackName=name, ChangeSetName="draft")
    draft(cloudformation, name, "UPDATE", 60)
    assert gateway.command("undo", "--agent", "agent").stdout == NOTHING

    cloudformation.execute_change_set(StackName=name, ChangeSetName="draft")
    client(gateway.env(), "sqs").create_queue(QueueName=f"other-{name}")
    ((address, why),) = left_out(propose_undo(gateway)).items()
    assert (address, "its earlier template" in why) == (f"cloudformation:stack {name}", True)


def test_a_retained_member_is_named_before_and_after(gateway, cloudformation, direct, name):
    made = cloudformation.create_stack(StackName=name, TemplateBody=template(name, DeletionPolicy="Retain"))
    assert gateway.json("show", action_of(made))["reversal"] == {"extent": "part", "lost": ["Queue is retained"]}
    wait_for(direct, name, "CREATE_COMPLETE")
    (result,) = undo(gateway)["results"]
    assert "Queue is retained" in result["detail"]


CUSTOM = {"Type": "Custom::Seed", "Properties": {"ServiceToken": "arn:aws:lambda:us-east-1:000000000000:function:f"}}


@pytest.mark.parametrize(
    ("member", "more", "extent", "words"),
    [
        (CUSTOM, {}, "part", "the code behind Member"),
        ({"Type": "AWS::KMS::Key"}, {}, "part", "Member outlasts"),
        ({"Type": "AWS::RDS::DBCluster"}, {}, "part", "a snapshot of Member"),
        ({"Type": "AWS::SNS::Topic"}, {"EnableTerminationProtection": True}, "none", "EnableTerminationProtection"),
    ],
)
def test_a_card_says_what_deleting_the_stack_would_leave(serve, name, member, more, extent, words):
    gateway = serve(ASK_FIRST)
    create, body = client(gateway.env(), "cloudformation").create_stack, json.dumps({"Resources": {"Member": member}})
    expect("CountersignHeld", create, StackName=name, TemplateBody=body, **more)
    reversal = gateway.hold()["reversal"]
    assert (reversal["extent"], words in " ".join(reversal["lost"])) == (extent, True)
