"""`changes`: the net effect by resource, as text, JSON and Markdown."""

import json
import math
import re
import time

import pytest

from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.people import Operator
from harness.plans import approved, step
from harness.processes import eventually
from harness.relay import answer, drop_after
from harness.resources import launch, make_function, make_role, make_stack, queues, set_timeout
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import attempt, client, expect
from harness.undo import action_of, undo

QUEUE, KEY = {"Type": "AWS::SQS::Queue"}, {"Type": "AWS::KMS::Key"}


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


@pytest.fixture
def sqs(gateway):
    return client(gateway.env(), "sqs")


def resources(gateway, *flags):
    return gateway.json("changes", *flags)["resources"]


def outline(gateway, *flags):
    return [(each["change"], each["name"]) for each in resources(gateway, *flags)]


def differences(resource):
    return {each["field"].rpartition(".")[2]: (each["from"], each["to"]) for each in resource["differences"]}


def template(**members):
    return json.dumps({"Resources": members})


@on_each_store
def test_an_afternoon_by_resource_with_no_call_to_aws(gateway, sqs, direct, relay, queue, name):
    doomed = direct("sqs").create_queue(QueueName=f"{name}-old")["QueueUrl"]
    edits = [action_of(set_timeout(sqs, queue, seconds)) for seconds in (60, 90)]
    sqs.create_queue(QueueName=f"{name}-new")
    brief = sqs.create_queue(QueueName=f"{name}-brief")["QueueUrl"]
    set_timeout(sqs, brief, 5)
    sqs.delete_queue(QueueUrl=brief)
    sqs.delete_queue(QueueUrl=doomed)
    for number in range(3):
        sqs.send_message(QueueUrl=queue, MessageBody=str(number))
    arrivals = len(relay.arrivals)

    listing = gateway.json("changes")
    changed, created, deleted = listing["resources"]
    assert outline(gateway) == [("changed", name), ("created", f"{name}-new"), ("deleted", f"{name}-old")]
    assert (differences(changed), changed["actions"]) == ({"VisibilityTimeout": ("30", "90")}, edits)
    assert changed["allowed_by"] == [{"kind": "rule", "rules": ["everything"]}]
    assert [each["undo"]["extent"] for each in (changed, created)] == ["whole", "whole"]
    assert (deleted["undo"]["extent"] != "whole", deleted["monthly_cost"]) == (True, None)
    assert [(each["operation"], each["count"], each["name"]) for each in listing["other"]] == [
        ("sqs:SendMessage", 3, name)
    ]
    text = gateway.command("changes").stdout
    assert f"~ sqs:queue {name}\n      Attributes.VisibilityTimeout: 30 → 90\n" in text
    assert f"can be undone  {' '.join(edits)}\n" in text
    assert "1 created, 1 changed, 1 deleted, 3 other calls." in text
    assert f"`countersign undo {' '.join(edits)}`" in gateway.command("changes", "--markdown").stdout
    assert len(relay.arrivals) == arrivals

    undo(gateway, *edits)
    assert outline(gateway) == [("created", f"{name}-new"), ("deleted", f"{name}-old")]
    undo(gateway, *created["actions"])
    assert outline(gateway) == [("deleted", f"{name}-old")]


def test_what_was_set_back_or_failed_or_was_only_held_is_not_listed(serve, relay, queue, name):
    gateway = serve(READS + ASK_FIRST + permit("sqs:SetQueueAttributes"))
    sqs = client(gateway.env(), "sqs")
    set_timeout(sqs, queue, 60)
    set_timeout(sqs, queue, 30)
    relay.on("SetQueueAttributes", answer(400, '{"__type": "InvalidAttributeValue"}'))
    expect("InvalidAttributeValue", sqs.set_queue_attributes, QueueUrl=queue, Attributes={"DelaySeconds": "9"})
    expect("CountersignHeld", sqs.create_queue, QueueName=f"{name}-new")
    assert gateway.command("changes", "--since", "1h").stdout.startswith("No changes.")


def test_a_role_that_was_assumed_has_not_changed(gateway, direct, name):
    client(gateway.env(), "sts").assume_role(RoleArn=make_role(direct, name), RoleSessionName="work")
    listing = gateway.json("changes")
    assert listing["resources"] == []
    assert [(each["operation"], each["name"]) for each in listing["other"]] == [("sts:AssumeRole", name)]


def test_it_says_who_allowed_each(serve, name):
    gateway = serve(READS + ASK_FIRST)
    create, ann = client(gateway.env(), "sqs").create_queue, Operator(gateway, "ann", "approve")
    expect("CountersignHeld", create, QueueName=f"{name}-approved")
    ann.approve(gateway.hold())
    create(QueueName=f"{name}-approved")
    plan = approved(gateway, [step("sqs:CreateQueue", QueueName=f"{name}-planned")])["id"]
    create(QueueName=f"{name}-planned")
    expect("CountersignHeld", create, QueueName=f"{name}-granted")
    ann.command("grant", gateway.hold()["id"], "--digest", gateway.hold()["digest"], "--count", "5")
    create(QueueName=f"{name}-granted-too")

    (approver,) = (each["operator"] for each in gateway.json("show", plan)["approvals"])
    (grant,) = gateway.json("grants", "list")
    assert [each["allowed_by"] for each in resources(gateway)] == [
        [{"kind": "approval", "approvers": ["ann"]}],
        [{"kind": "plan", "id": plan, "approvers": [approver]}],
        [{"kind": "grant", "id": grant["id"], "given_by": "ann"}],
    ]
    assert outline(gateway, "--plan", plan) == [("created", f"{name}-planned")]
    assert f"under grant {grant['id']} from ann" in gateway.command("changes").stdout


def test_the_selectors_and_what_another_agent_has_done_since(gateway, sqs, queue, name):
    made = sqs.create_queue(QueueName=f"{name}-new")["QueueUrl"]
    sqs.send_message(QueueUrl=queue, MessageBody="early")
    time.sleep(0.05)
    since = gateway.log()[-1]["time"]
    other = client(gateway.env("other"), "sqs")
    set_timeout(other, queue, 60)
    deletion = action_of(other.delete_queue(QueueUrl=made))

    assert outline(gateway) == [("changed", name)]
    assert outline(gateway, "--agent", "other") == [("changed", name), ("deleted", f"{name}-new")]
    (own,) = resources(gateway, "--agent", "agent")
    assert own["later"] == {"change": "deleted", "agent": "other", "action": deletion}
    assert (own["monthly_cost"], own["undo"]["extent"]) == (None, "none")
    recent = gateway.api_json("GET", f"/api/changes?since={since}")
    assert ([each["agents"] for each in recent["resources"]], recent["other"]) == ([["other"]] * 2, [])
    assert outline(gateway, "--since", "0s") == []
    assert gateway.json("changes", "--since", since) == recent
    assert gateway.api("GET", "/api/changes?plan=nonsense") == 400


def test_the_cost_is_of_what_is_left_and_is_not_known_where_nothing_priced_it(gateway, relay, name):
    kms, ec2 = (client(gateway.env(), service) for service in ("kms", "ec2"))
    kms.create_key()
    address = ec2.allocate_address()["AllocationId"]
    assert gateway.json("changes")["monthly_cost"] == {"known": True, "cents": 465, "unpriced": []}
    ec2.release_address(AllocationId=address)
    assert "Estimated cost: $1.00 a month" in gateway.command("changes").stdout

    volume = ec2.create_volume(AvailabilityZone="us-east-1a", Size=500)["VolumeId"]
    assert [each["monthly_cost"]["known"] for each in resources(gateway)] == [True, False]
    assert "not known, and at least $1.00 a month" in gateway.command("changes").stdout
    ec2.delete_volume(VolumeId=volume)
    assert (gateway.json("changes")["monthly_cost"]["known"], relay.count("GetProducts")) == (True, 0)


def test_instances_share_the_price_of_their_launch(serve, relay, name):
    price = {"unit": "Hrs", "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": "0.01"}}
    product = {"product": {}, "terms": {"OnDemand": {"T": {"priceDimensions": {"R": price}}}}}
    relay.on("GetProducts", answer(200, json.dumps({"PriceList": [json.dumps(product)]})), math.inf)
    image = "<imagesSet><item><imageId>ami-1</imageId><usageOperation>RunInstances</usageOperation></item></imagesSet>"
    relay.on("DescribeImages", answer(200, f"<DescribeImagesResponse>{image}</DescribeImagesResponse>"), math.inf)
    gateway = serve(EVERYTHING + forbid("change", "context.cost > 50"))
    ec2 = client(gateway.env(), "ec2")
    first, *_ = ec2.run_instances(**launch(ec2, name, 3))["Instances"]
    assert gateway.json("changes")["monthly_cost"] == {"known": True, "cents": 3 * 730, "unpriced": []}
    ec2.terminate_instances(InstanceIds=[first["InstanceId"]])
    left = [each for each in resources(gateway) if each["type"] == "ec2:instance"]
    assert [(each["change"], each["monthly_cost"]["cents"]) for each in left] == [("created", 730)] * 2


def test_a_new_resource_that_an_undo_would_not_delete_says_so(gateway, name):
    ec2 = client(gateway.env(), "ec2")
    ec2.run_instances(**launch(ec2, name), DisableApiTermination=True)
    assert [(each["change"], each["undo"]["extent"]) for each in resources(gateway)] == [("created", "none")]


def test_a_change_that_aws_did_not_show_is_listed_with_what_was_asked(gateway, sqs, direct, relay, queue):
    stale = direct("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
    relay.on("GetQueueAttributes", answer(200, json.dumps({"Attributes": stale})), math.inf)
    set_timeout(sqs, queue, 60)
    relay.heal()
    (changed,) = resources(gateway)
    asked = {"operation": "sqs:SetQueueAttributes", "params": {"Attributes": {"VisibilityTimeout": "60"}}}
    assert (changed["asked"], changed["differences"]) == ([asked], [])
    assert "sqs:SetQueueAttributes, Attributes.VisibilityTimeout = 60" in gateway.command("changes").stdout
    set_timeout(sqs, queue, 90)
    (changed,) = resources(gateway)
    assert (changed["asked"], differences(changed)) == ([], {"VisibilityTimeout": ("30", "90")})


def test_a_change_with_no_inverse_is_listed_with_its_operation(gateway, sqs, queue):
    sqs.purge_queue(QueueUrl=queue)
    (changed,) = resources(gateway)
    assert (changed["changed_by"], changed["undo"]["extent"]) == (["sqs:PurgeQueue"], "none")
    set_timeout(sqs, queue, 60)
    assert resources(gateway)[0]["undo"]["extent"] == "part"


def test_a_new_resource_is_still_there_after_a_purge_or_the_delete_of_a_version(gateway, sqs, direct, name):
    sqs.purge_queue(QueueUrl=sqs.create_queue(QueueName=name)["QueueUrl"])
    make_function(direct, name)
    version = direct("lambda").publish_version(FunctionName=name)["Version"]
    client(gateway.env(), "lambda").delete_function(FunctionName=name, Qualifier=version)
    assert outline(gateway) == [("created", name), ("changed", name)]
    undo(gateway)
    assert queues(direct, name) == 0


def test_a_delete_that_was_undone_is_not_listed_and_its_create_is_again(gateway, direct, name):
    ssm = client(gateway.env(), "ssm")
    ssm.put_parameter(Name=name, Value="a", Type="String")
    deletion = action_of(ssm.delete_parameter(Name=name))
    assert outline(gateway) == []
    undo(gateway, deletion)
    assert outline(gateway) == [("created", name)]


def test_a_new_object_is_created_and_folds_away_and_one_that_was_there_does_not(gateway, direct, bucket):
    s3 = client(gateway.env(), "s3")
    for key in ("replaced", "lost"):
        direct("s3").put_object(Bucket=bucket, Key=key, Body=b"old")
    for key in ("new", "brief", "replaced", "lost"):
        s3.put_object(Bucket=bucket, Key=key, Body=b"new")
    for key in ("brief", "lost"):
        s3.delete_object(Bucket=bucket, Key=key)
    listed = [(each["change"], each["name"].partition("/")[2], each["undo"]["extent"]) for each in resources(gateway)]
    assert listed == [("created", "new", "whole"), ("changed", "replaced", "none"), ("deleted", "lost", "none")]


def test_unknown_outcomes_and_code_that_was_run_are_listed_as_such(gateway, sqs, direct, relay, queue, name):
    make_function(direct, name)
    relay.on("POST */invocations", answer(200, "{}"), 2)
    for number in range(2):
        client(gateway.env(), "lambda").invoke(FunctionName=name, Payload=str(number))
    relay.on("SendMessage", drop_after)
    lost = attempt(sqs.send_message, QueueUrl=queue, MessageBody="a").action

    listing = gateway.json("changes")
    assert [(each["operation"], each["count"]) for each in listing["executed"]] == [("lambda:Invoke", 2)]
    assert ([each["action"] for each in listing["unknown"]], listing["other"], listing["resources"]) == ([lost], [], [])
    assert re.match(f"Unknown outcomes.*\n  \\? sqs:SendMessage on sqs:queue {name}", gateway.command("changes").stdout)
    assert gateway.json("changes", "--agent", "other")["unknown"] == []
    assert gateway.api("POST", f"/api/actions/{lost}/resolve", {"succeeded": True}) == 200
    listing = gateway.json("changes")
    assert (listing["unknown"], [each["count"] for each in listing["other"]]) == ([], [1])


def test_a_stack_lists_its_members_and_costs_what_changed_in_it(gateway, direct, name):
    def settled(stack, status):
        eventually(
            lambda: direct("cloudformation").describe_stacks(StackName=stack)["Stacks"][0]["StackStatus"] == status
        )

    make_stack(direct, name, template(Jobs=QUEUE, Old=QUEUE, Kept=KEY))
    stacks, slow = client(gateway.env(), "cloudformation"), QUEUE | {"Properties": {"DelaySeconds": 3}}
    stacks.update_stack(StackName=name, TemplateBody=template(Jobs=slow, Kept=KEY, Brief=KEY))
    settled(name, "UPDATE_COMPLETE")
    stacks.create_change_set(StackName=name, ChangeSetName="a", TemplateBody=template(Jobs=slow, Kept=KEY, New=KEY))
    stacks.execute_change_set(StackName=name, ChangeSetName="a")
    settled(name, "UPDATE_COMPLETE")
    stacks.create_change_set(StackName=name, ChangeSetName="b", TemplateBody=template(Never=KEY, Ever=KEY))
    stacks.create_stack(StackName=f"{name}-brief", TemplateBody=template(Jobs=QUEUE, Key=KEY))
    settled(f"{name}-brief", "CREATE_COMPLETE")
    stacks.delete_stack(StackName=f"{name}-brief")

    (stack,) = resources(gateway)
    members = {each["logical_id"]: each["change"] for each in stack["members"]}
    assert (stack["name"], members) == (name, {"Jobs": "change", "Old": "delete", "New": "add"})
    assert stack["monthly_cost"]["cents"] == 100
    assert "changed Jobs (AWS::SQS::Queue): DelaySeconds" in gateway.command("changes").stdout


def test_secrets_are_masked_for_any_operator_and_an_agent_sees_nothing(gateway, direct, relay, name):
    make_function(direct, name, LEVEL="info", DB_PASSWORD="old-hunter2")
    configure = client(gateway.env(), "lambda").update_function_configuration
    configure(FunctionName=name, Environment={"Variables": {"LEVEL": "debug", "DB_PASSWORD": "new-hunter2"}})
    relay.on("PUT */configuration", answer(200, "{}"))
    configure(FunctionName=name, Environment={"Variables": {"DB_PASSWORD": "unseen-hunter2"}})
    viewer = Operator(gateway, "vic", "view")
    for flags in ([], ["--json"], ["--markdown"]):
        shown = viewer.command("changes", *flags).stdout
        assert ("hunter2" in shown, "debug" in shown, shown.count("[secret ")) == (False, True, 3)
    assert "for operators" in gateway.agent_shell(BINARY, "changes", check=False).stderr
    assert gateway.api("GET", "/api/changes", token=gateway.env()["AWS_SECRET_ACCESS_KEY"]) == 401


def test_an_agents_text_stays_text(gateway, bucket):
    key = "`a`` @all #1 | [x](https://example.com) <img src=x> **b**\n# c \x1b[2J`"
    client(gateway.env(), "s3").put_object(Bucket=bucket, Key=key, Body=b"")
    assert resources(gateway)[0]["name"] == f"{bucket}/{key}"
    assert r"\n# c \u{1b}[2J" in gateway.command("changes").stdout
    markdown = gateway.command("changes", "--markdown").stdout
    outside = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)
    assert "@all" in markdown
    assert not re.search(r"[`@|<\[\x1b]|example|# c", outside)


def test_many_like_parts_are_one_entry_except_in_json(gateway, bucket):
    s3 = client(gateway.env(), "s3")
    for number in range(25):
        s3.put_object(Bucket=bucket, Key=f"logs/{number}", Body=b"")
    assert len(resources(gateway)) == 25
    for flags in ([], ["--markdown"]):
        shown = gateway.command("changes", *flags).stdout
        assert (f"25 × s3:object in {bucket}" in shown, "logs/" in shown) == (True, False)  # noqa: RUF001


@on_each_store
def test_old_changes_are_swept_and_it_says_how_far_back_it_goes(serve, queue):
    gateway = serve(EVERYTHING)
    sqs = client(gateway.env(), "sqs")
    set_timeout(sqs, queue, 60)
    sqs.send_message(QueueUrl=queue, MessageBody="a")
    assert "go back 30 days" in gateway.command("changes", "--since", "31d").stdout
    assert gateway.json("changes", "--since", "29d")["notes"] == []

    def kept_with(*flags):
        gateway.flags = [*usual, *flags]
        gateway.restart()
        listing = gateway.json("changes")
        return len(listing["resources"] + listing["other"])

    usual = gateway.flags
    assert kept_with() == 2
    assert kept_with("--keep-changes", "0s") == 0
    assert "--keep-changes 0s, so no change is listed" in gateway.command("changes", "--since", "1s").stdout
    # `undo` tells of whatever rows there are.
    eventually(lambda: gateway.api_json("POST", "/api/undo", {"agent": "agent"}) == {"nothing": []}, every=0.5)
    assert kept_with() == 0


def test_a_backup_and_a_move_to_postgresql_carry_the_changes(gateway, sqs, postgres, queue, tmp_path):
    set_timeout(sqs, queue, 60)
    sqs.send_message(QueueUrl=queue, MessageBody="a")

    def listed():
        listing = gateway.json("changes")
        return listing["resources"], listing["other"]

    before = listed()
    assert (differences(before[0][0]), len(before[1])) == ({"VisibilityTimeout": ("30", "60")}, 1)
    gateway.command("backup", tmp_path / "backup")
    gateway.close()
    gateway.state.rename(tmp_path / "lost")
    gateway.command("restore", tmp_path / "backup")
    gateway.start()
    assert listed() == before
    gateway.close()
    database = postgres.new_database()
    gateway.command("store", "move", database)
    gateway.flags += ["--store", database]
    gateway.start()
    assert listed() == before


def test_what_is_taken_out_of_a_resource_does_not_delete_it(gateway, relay):
    kms = client(gateway.env(), "kms")
    key = kms.create_key(Origin="EXTERNAL")["KeyMetadata"]["KeyId"]
    relay.on("DeleteImportedKeyMaterial", answer(200, "{}"))
    kms.delete_imported_key_material(KeyId=key)
    assert outline(gateway) == [("created", key)]
