"""A repeat is known by what it would do, whatever its client makes up on each run."""

import json
import math
import time
import uuid
from functools import partial

import pytest

from harness.processes import eventually
from harness.relay import Reply, answer
from harness.resources import make_role, queues
from harness.sdk import attempt, client, expect

DENIED = answer(403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")


def template(name, **parameters):
    queue = {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name}}
    secret = {"Type": "String", "NoEcho": True, "Default": ""}
    return json.dumps({"Parameters": {"Secret": secret, **parameters}, "Resources": {"Queue": queue}})


def draft(stacks, name, **params):
    """Makes a change set under a new name, and gives the parameters that execute it."""
    given = {"StackName": name, "ChangeSetType": "CREATE", "ChangeSetName": f"c{uuid.uuid4().hex}"}
    given |= params if "TemplateURL" in params else {"TemplateBody": template(name)} | params
    return {"StackName": name, "ChangeSetName": stacks.create_change_set(**given)["Id"]}


def made(change_set):
    result = f"<CreateChangeSetResult><Id>{change_set}</Id></CreateChangeSetResult>"
    return answer(200, f"<CreateChangeSetResponse>{result}</CreateChangeSetResponse>")


@pytest.fixture
def stacks(gateway):
    return client(gateway.env(), "cloudformation")


def approvals_to_finish(gateway, *command):
    """Each approval comes after the client has given up."""
    approved = []
    while (done := gateway.agent_shell(*command, check=False)).returncode:
        assert ("CountersignHeld" in done.stderr, len(approved) < 4) == (True, True), done.stderr
        (hold,) = gateway.holds()
        confirm = ["--confirm", hold["confirm"]] if hold["confirm"] else []
        gateway.command("approve", hold["id"], "--digest", hold["digest"], *confirm)
        approved.append(hold["operation"].partition(":")[2])
        # Names and signatures change by the second.
        time.sleep(1)
    return approved


@pytest.mark.parametrize("passes_role", [False, True], ids=["plain", "role"])
def test_deploy_uses_an_approval_that_came_too_late(gateway, relay, direct, name, passes_role):
    (gateway.home / "stack.json").write_text(template(name))
    deploy = ["aws", "cloudformation", "deploy", "--stack-name", name, "--template-file", "stack.json"]
    deploy += ["--role-arn", make_role(direct, name)] * passes_role
    assert approvals_to_finish(gateway, *deploy) == ["ExecuteChangeSet"]
    assert (relay.count("CreateChangeSet"), relay.count("ExecuteChangeSet"), queues(direct, name)) == (2, 1, 1)


def test_so_does_one_that_destroys_something_in_production(gateway, relay, direct, name):
    tags = [{"Key": "Environment", "Value": "production"}]
    direct("cloudformation").create_stack(StackName=name, TemplateBody=template(f"{name}-old"), Tags=tags)
    eventually(lambda: queues(direct, f"{name}-old"))
    (gateway.home / "stack.json").write_text(template(f"{name}-new").replace('"Queue"', '"Other"'))
    deploy = ["aws", "cloudformation", "deploy", "--stack-name", name, "--template-file", "stack.json"]
    assert approvals_to_finish(gateway, *deploy)[-1] == "ExecuteChangeSet"
    assert any(line["decision"].get("confirm") for line in gateway.log() if "decision" in line)
    assert (relay.count("ExecuteChangeSet"), queues(direct, f"{name}-old"), queues(direct, f"{name}-new")) == (1, 0, 1)


def test_a_repeat_joins_the_hold_and_leaves_its_card_as_it_is(gateway, stacks, name):
    expect("CountersignHeld", stacks.execute_change_set, **draft(stacks, name))
    first = gateway.hold()
    expect("CountersignHeld", stacks.execute_change_set, **draft(stacks, name))
    assert gateway.hold()["digest"] == first["digest"]
    gateway.command("reject", first["id"])
    expect("CountersignDenied", stacks.execute_change_set, **draft(stacks, name))


def test_a_change_set_may_be_made_again_under_the_same_name(gateway, relay, stacks, name):
    which = {"StackName": name, "ChangeSetName": "cdk-deploy-change-set"}
    draft(stacks, name, ChangeSetName=which["ChangeSetName"])
    expect("CountersignHeld", stacks.execute_change_set, **which)
    gateway.approve()
    stacks.delete_change_set(**which)
    draft(stacks, name, ChangeSetName=which["ChangeSetName"])
    expect("OK", stacks.execute_change_set, **which)
    assert relay.count("ExecuteChangeSet") == 1


def test_it_is_not_for_another_stack_of_that_name(gateway, relay, direct, stacks, name):
    for code in ["CountersignHeld", "CountersignDenied"]:
        direct("cloudformation").create_stack(StackName=name, TemplateBody=template(f"{name}-old"))
        direct("cloudformation").get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
        expect(code, stacks.execute_change_set, **draft(stacks, name, ChangeSetType="UPDATE"))
        for hold in gateway.holds():
            gateway.approve(hold)
        direct("cloudformation").delete_stack(StackName=name)
        direct("cloudformation").get_waiter("stack_delete_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    assert relay.count("ExecuteChangeSet") == 0


@pytest.mark.parametrize("difference", ["template", "secret", "tags", "maker"])
def test_another_change_set_needs_its_own_approval(gateway, relay, direct, stacks, name, difference):
    expect("CountersignHeld", stacks.execute_change_set, **draft(stacks, name))
    gateway.approve()
    params = {
        "template": {"TemplateBody": template(f"{name}-other")},
        "secret": {"Parameters": [{"ParameterKey": "Secret", "ParameterValue": "other"}]},
        "tags": {"Tags": [{"Key": "team", "Value": "other"}]},
    }
    maker = direct("cloudformation") if difference == "maker" else stacks
    expect("CountersignHeld", stacks.execute_change_set, **draft(maker, name, **params.get(difference, {})))
    assert relay.count("ExecuteChangeSet") == 0
    expect("OK", stacks.execute_change_set, **draft(stacks, name))


@pytest.mark.parametrize("is_readable", [True, False], ids=["readable", "unreadable"])
def test_so_does_one_from_the_same_url_with_other_content(gateway, relay, direct, stacks, bucket, name, is_readable):
    if not is_readable:
        relay.on("GetTemplate", DENIED, math.inf)
    for queue in [name, f"{name}-other"]:
        direct("s3").put_object(Bucket=bucket, Key="t.json", Body=template(queue))
        which = draft(stacks, name, TemplateURL=f"https://s3.us-east-1.amazonaws.com/{bucket}/t.json")
        expect("CountersignHeld", stacks.execute_change_set, **which)
        gateway.approve()
    assert relay.count("ExecuteChangeSet") == 0


def test_so_does_one_for_which_parameter_store_gave_another_value(gateway, relay, stacks, name):
    def resolve(value, exchange):
        reply = exchange.forward()
        body = reply.body.replace(b"</ParameterValue>", b"</ParameterValue><ResolvedValue>%b</ResolvedValue>" % value)
        return Reply(reply.status, body, reply.headers)

    for value in [b"ami-1", b"ami-2"]:
        relay.heal()
        relay.on("DescribeChangeSet", partial(resolve, value), math.inf)
        which = draft(stacks, name, Parameters=[{"ParameterKey": "Secret", "ParameterValue": "/image"}])
        expect("CountersignHeld", stacks.execute_change_set, **which)
        gateway.approve()
    assert relay.count("ExecuteChangeSet") == 0


def test_a_copy_of_a_snapshot_is_known_and_sent_without_its_presigned_url(gateway, relay, direct):
    ec2 = direct("ec2")
    volume = ec2.create_volume(Size=1, AvailabilityZone="us-east-1a")["VolumeId"]
    snapshot = ec2.create_snapshot(VolumeId=volume)["SnapshotId"]
    copy = ["aws", "ec2", "copy-snapshot", "--source-region", "us-east-1", "--source-snapshot-id", snapshot]
    assert approvals_to_finish(gateway, *copy) == ["CopySnapshot"]
    (sent,) = relay.seen("CopySnapshot")
    assert (sent.form["SourceSnapshotId"], "PresignedUrl" in sent.form) == (snapshot, False)


@pytest.mark.parametrize("service", ["rds", "docdb", "neptune"])
def test_so_is_a_copy_of_a_database_from_another_region(gateway, relay, name, service):
    source = f"arn:aws:rds:eu-west-1:000000000000:cluster-snapshot:{name}"
    names = {"SourceDBClusterSnapshotIdentifier": source, "TargetDBClusterSnapshotIdentifier": name}
    copy = partial(client(gateway.env(), service).copy_db_cluster_snapshot, **names)
    relay.on("CopyDBClusterSnapshot", answer(400, "<ErrorResponse><Error><Code>Seen</Code></Error></ErrorResponse>"))
    expect("CountersignHeld", copy, PreSignedUrl="https://rds.eu-west-1.amazonaws.com/?X-Amz-Signature=1")
    gateway.approve()
    expect("Seen", copy, SourceRegion="eu-west-1")
    (sent,) = relay.seen("CopyDBClusterSnapshot")
    assert sent.form == {"Action": "CopyDBClusterSnapshot", "Version": "2014-10-31", **names}


def test_a_token_that_the_model_does_not_mark_is_left_out_too(gateway, relay, name):
    request = partial(client(gateway.env(), "acm").request_certificate, DomainName=f"{name}.example")
    expect("CountersignHeld", request, IdempotencyToken="first")
    gateway.approve()
    expect("OK", request, IdempotencyToken="second")
    assert relay.changes() == ["RequestCertificate"]


def test_a_change_set_whose_macro_runs_code_is_approved_each_time(gateway, relay, stacks, name):
    body = json.dumps(json.loads(template(name)) | {"Transform": "Custom"})
    create = partial(stacks.create_change_set, StackName=name, ChangeSetName="c", TemplateBody=body)
    relay.on("CreateChangeSet", made("id"))
    expect("CountersignHeld", create)
    assert "hours" not in str(gateway.approve()["cautions"])
    assert [attempt(create).code for _ in range(2)] == ["OK", "CountersignHeld"]
    assert relay.count("CreateChangeSet") == 1


def test_a_change_set_is_what_first_made_it_whatever_a_reused_token_claims(gateway, relay, stacks, name):
    expect("CountersignHeld", stacks.execute_change_set, **draft(stacks, name))
    gateway.approve()
    other = draft(stacks, name, Parameters=[{"ParameterKey": "Secret", "ParameterValue": "other"}])
    relay.on("CreateChangeSet", made(other["ChangeSetName"]))
    expect("CountersignHeld", stacks.execute_change_set, **draft(stacks, name))
    assert relay.count("ExecuteChangeSet") == 0


@pytest.mark.parametrize(
    ("extra", "code"),
    [(None, "OK"), ("Queue", "CountersignHeld"), ("Policy", "CountersignHeld")],
    ids=["bucket", "queue", "policy-of-another"],
)
def test_sams_own_stack_is_asked_about_before_it_is_drafted(gateway, relay, direct, stacks, bucket, extra, code):
    deny = {"Statement": [{"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": "*"}]}
    extras = {
        "Queue": {"Type": "AWS::SQS::Queue"},
        "Policy": {"Type": "AWS::S3::BucketPolicy", "Properties": {"Bucket": bucket, "PolicyDocument": deny}},
    }
    resources = {"Bucket": {"Type": "AWS::S3::Bucket"}} | ({extra: extras[extra]} if extra else {})
    which = {"StackName": "aws-sam-cli-managed-default", "ChangeSetName": "InitialCreation"}
    body = json.dumps({"Resources": resources})
    create = partial(stacks.create_change_set, ChangeSetType="CREATE", TemplateBody=body, **which)
    expect("CountersignHeld", create)
    gateway.approve()
    create()
    try:
        expect(code, stacks.execute_change_set, **which)
    finally:
        direct("cloudformation").delete_stack(StackName=which["StackName"])
        wait = direct("cloudformation").get_waiter("stack_delete_complete").wait
        wait(StackName=which["StackName"], WaiterConfig={"Delay": 1})
    assert relay.count("ExecuteChangeSet") == (code == "OK")
