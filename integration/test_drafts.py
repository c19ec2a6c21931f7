"""A change set that is only drafted has no effect, so nobody is asked until it is executed."""

import json
import math

import pytest

from harness.relay import Reply, answer, drop_after
from harness.sdk import attempt, client, expect

ROLE = "arn:aws:iam::000000000000:role/deployer"
QUEUE = {"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}
SAM = {"Transform": "AWS::Serverless-2016-10-31"}
HELD = "CountersignHeld"


@pytest.fixture
def cloudformation(gateway):
    return client(gateway.env(), "cloudformation")


def change_set(name, template=QUEUE, **params):
    usual = {"StackName": name, "ChangeSetName": "draft", "ChangeSetType": "CREATE"}
    return usual | {"TemplateBody": json.dumps(template)} | params


@pytest.mark.parametrize("fault", [None, drop_after], ids=["answered", "answer-lost"])
def test_its_role_is_on_the_card_of_whoever_executes_it(gateway, relay, cloudformation, name, fault):
    if fault:
        relay.on("CreateChangeSet", fault)
    attempt(cloudformation.create_change_set, **change_set(name, RoleARN=ROLE))
    gateway.restart()
    execute = client(gateway.env("other"), "cloudformation").execute_change_set
    expect(HELD, execute, StackName=name, ChangeSetName="draft")
    (finding,) = gateway.hold()["findings"]
    assert (finding["name"], ROLE in finding["detail"], gateway.hold()["grantable"]) == ("passes-role", True, False)
    assert relay.changes() == ["CreateChangeSet"]


def test_no_number_of_other_roles_keeps_its_own_off_the_card(gateway, relay, cloudformation, name):
    narrow, power = [f"{ROLE}-narrow-{n:02}" for n in range(16)], f"{ROLE}-zz"
    for n, role in enumerate(narrow):
        expect("OK", cloudformation.create_change_set, **change_set(name, ChangeSetName=f"c{n}", RoleARN=role))
    expect(HELD, cloudformation.create_change_set, **change_set(name, RoleARN=power))
    assert relay.count("CreateChangeSet") == 16
    gateway.approve()
    made = cloudformation.create_change_set(**change_set(name, RoleARN=power))
    for given in [{"StackName": name, "ChangeSetName": "draft"}, {"ChangeSetName": made["Id"]}]:
        held = expect(HELD, cloudformation.execute_change_set, **given)
        card = gateway.command("show", held.action).stdout
        assert card.index(f'this change set was given the role "{power}"') < min(map(card.index, narrow))


def test_a_later_draft_of_its_name_does_not_hide_its_role(gateway, relay, cloudformation, name):
    expect("OK", cloudformation.create_change_set, **change_set(name, RoleARN=f"{ROLE}-zz"))
    relay.on("CreateChangeSet", answer(400, "<Response><Error><Code>AlreadyExistsException</Code></Error></Response>"))
    attempt(cloudformation.create_change_set, **change_set(name, RoleARN=ROLE))
    expect(HELD, cloudformation.execute_change_set, StackName=name, ChangeSetName="draft")
    expected = [f'a change set of this name was given the role "{role}"' for role in [ROLE, f"{ROLE}-zz"]]
    assert [finding["detail"] for finding in gateway.hold()["findings"]] == expected


def test_its_role_is_on_the_cards_of_the_stacks_updates_and_its_delete(gateway, direct, cloudformation, name):
    expect("OK", cloudformation.create_change_set, **change_set(name, RoleARN=ROLE))
    direct("cloudformation").execute_change_set(StackName=name, ChangeSetName="draft")
    direct("cloudformation").get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    expect(HELD, cloudformation.update_stack, StackName=name, TemplateBody=json.dumps(QUEUE))
    expect(HELD, cloudformation.delete_stack, StackName=name)
    assert [(ROLE in json.dumps(it["findings"]), it["grantable"]) for it in gateway.holds()] == [(True, False)] * 2


@pytest.mark.parametrize(("present", "code"), [(ROLE, "OK"), (f"{ROLE}-narrow", HELD), ("", HELD)])
def test_one_that_would_change_the_stacks_role_is_held(relay, direct, cloudformation, name, present, code):
    def with_role(exchange):
        reply = exchange.forward()
        return Reply(200, reply.body.replace(b"<StackName>", f"<RoleARN>{present}</RoleARN><StackName>".encode()))

    direct("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps(QUEUE))
    direct("cloudformation").get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    relay.on("DescribeStacks", with_role, math.inf)
    expect(code, cloudformation.create_change_set, **change_set(name, RoleARN=ROLE, ChangeSetType="UPDATE"))
    assert relay.count("CreateChangeSet") == (code == "OK")


@pytest.mark.parametrize("where", ["outer", "application", "repository", "nowhere"])
def test_a_macro_is_held_wherever_it_may_be(relay, direct, cloudformation, bucket, name, where):
    macro = {"Transform": "Custom"}
    direct("s3").put_object(
        Bucket=bucket, Key="inner", Body=json.dumps(QUEUE | (macro if where == "application" else {}))
    )
    location = f"https://s3.us-east-1.amazonaws.com/{bucket}/inner"
    if where == "repository":
        location = {"ApplicationId": "arn:aws:serverlessrepo:us-east-1:1:applications/a", "SemanticVersion": "1.0.0"}
    template = {"Resources": {"Inner": {"Type": "AWS::Serverless::Application", "Properties": {"Location": location}}}}
    template |= macro if where == "outer" else SAM
    relay.on("CreateChangeSet", answer(200, "<Response><CreateChangeSetResult/></Response>"))
    code = "OK" if where == "nowhere" else HELD
    expect(code, cloudformation.create_change_set, **change_set(name, template, RoleARN=ROLE))
    assert relay.count("CreateChangeSet") == (code == "OK")


def test_its_empty_stack_can_be_deleted_once_it_has_no_change_set(relay, cloudformation, name):
    expect("OK", cloudformation.create_change_set, **change_set(name))
    expect(HELD, cloudformation.delete_stack, StackName=name)
    expect("OK", cloudformation.delete_change_set, StackName=name, ChangeSetName="draft")
    expect("OK", cloudformation.delete_stack, StackName=name)
    assert relay.changes() == ["CreateChangeSet", "DeleteChangeSet", "DeleteStack"]


@pytest.mark.parametrize("why", ["deployed", "unreadable"])
def test_no_other_stack_can(relay, direct, cloudformation, name, why):
    if why == "deployed":
        # It has no resource, and others may import its outputs.
        never = {"Conditions": {"No": {"Fn::Equals": ["a", "b"]}}}
        template = never | {"Resources": {"Queue": {"Type": "AWS::SQS::Queue", "Condition": "No"}}}
        direct("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps(template))
    else:
        direct("cloudformation").create_change_set(**change_set(name))
        direct("cloudformation").delete_change_set(StackName=name, ChangeSetName="draft")
        denied = answer(403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
        relay.on("ListChangeSets", denied, math.inf)
    expect(HELD, cloudformation.delete_stack, StackName=name)
    assert relay.changes() == []
