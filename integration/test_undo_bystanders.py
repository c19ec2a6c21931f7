"""What an undo must not take for the agent's, and what must not pass for reversible."""

import json

import pytest

from harness.plans import approved, change, terraform
from harness.resources import archive, make_function, make_table, objects, queues
from harness.rules import ASK_FIRST, READS, forbid, permit
from harness.sdk import client, expect
from harness.undo import action_of, carry_out, left_out, propose_undo, undo

EVERYTHING = '@id("everything") @accept("unchecked-target, passes-role") permit (principal, action, resource);\n'


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


def nothing_is_undone(gateway):
    said = gateway.command("undo", "--agent", "agent", check=False).stdout
    assert gateway.holds() == []
    return said


def make_function_and_role(through, name, **more):
    trust = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}
    logs = {"Effect": "Allow", "Action": "logs:PutLogEvents", "Resource": "*"}
    trust, logs = (json.dumps({"Version": "2012-10-17", "Statement": [it]}) for it in (trust, logs))
    role = through("iam").create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    through("iam").put_role_policy(RoleName=name, PolicyName="logs", PolicyDocument=logs)
    code = {"Runtime": "python3.12", "Handler": "main.handle", "Code": {"ZipFile": archive(b"")}}
    return through("lambda").create_function(FunctionName=name, Role=role, **code, **more)


def set_variables(aws, name, **variables):
    aws("lambda").update_function_configuration(FunctionName=name, Environment={"Variables": variables})


@pytest.mark.parametrize("theirs", [{"A": "1", "B": "2"}, {}])
def test_a_call_that_changed_nothing_does_not_answer_for_a_later_variable(gateway, through, direct, name, theirs):
    set_variables(through, make_function(direct, name, A="1")["FunctionArn"], A="1")
    set_variables(direct, name, **theirs)
    nothing_is_undone(gateway)


def test_nor_for_a_later_member_of_a_derived_setting(gateway, through, direct, name):
    api = direct("apigatewayv2").create_api(Name=name, ProtocolType="HTTP", Description="old")["ApiId"]
    through("apigatewayv2").update_api(ApiId=api, Description="old")
    direct("apigatewayv2").update_api(ApiId=api, Name=f"{name}-theirs")
    nothing_is_undone(gateway)


def test_nor_does_it_hide_a_later_change_to_a_new_resource(gateway, through, direct, name):
    made = make_function_and_role(through, name, Environment={"Variables": {"A": "1"}})
    set_variables(through, made["FunctionArn"], A="1")
    set_variables(direct, name, A="1", B="2")
    assert "NOT DELETED" in nothing_is_undone(gateway)


def test_a_tag_does_not_explain_a_stores_data(gateway, through, direct, name):
    queue = through("sqs").create_queue(QueueName=name)["QueueUrl"]
    through("sqs").tag_queue(QueueUrl=queue, Tags={"1": "x"})
    direct("sqs").send_message(QueueUrl=queue, MessageBody="an order")
    assert propose_undo(gateway)["confirm"] == name


def test_nor_a_new_buckets_setting(gateway, through, direct, name):
    through("s3").create_bucket(Bucket=name)
    through("s3").put_bucket_tagging(Bucket=name, Tagging={"TagSet": [{"Key": "cors", "Value": "x"}]})
    rules = [{"AllowedMethods": ["GET"], "AllowedOrigins": ["*"]}]
    direct("s3").put_bucket_cors(Bucket=name, CORSConfiguration={"CORSRules": rules})
    assert "NOT DELETED" in nothing_is_undone(gateway)


def test_what_another_agent_has_made_again_under_its_name_stays(gateway, through, name):
    rule, other = {"Name": name, "ScheduleExpression": "rate(1 day)"}, client(gateway.env("other"), "events")
    through("events").put_rule(**rule)
    other.delete_rule(Name=name)
    other.put_rule(**rule)
    assert "other has changed it since" in nothing_is_undone(gateway)


def test_a_change_that_has_been_undone_is_no_longer_in_a_deletes_way(gateway, through, direct, name):
    made = through("sqs").create_queue(QueueName=name)
    undo(gateway, action_of(through("sqs").tag_queue(QueueUrl=made["QueueUrl"], Tags={"a": "b"})))
    undo(gateway, action_of(made))
    assert queues(direct, name) == 0


@pytest.mark.parametrize("is_versioned", [False, True])
def test_a_moved_object_goes_only_if_its_source_comes_back(gateway, through, direct, bucket, is_versioned):
    if is_versioned:
        direct("s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    direct("s3").put_object(Bucket=bucket, Key="a", Body=b"data")
    through("s3").copy_object(Bucket=bucket, Key="b", CopySource=f"{bucket}/a")
    through("s3").delete_object(Bucket=bucket, Key="a")
    through("s3").put_object(Bucket=bucket, Key="c", Body=b"")
    undo(gateway)
    assert objects(direct, bucket) == {"a" if is_versioned else "b": b"data"}


def test_a_moved_object_stays_if_only_its_copying_is_undone(gateway, through, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="a", Body=b"data")
    copy = action_of(through("s3").copy_object(Bucket=bucket, Key="b", CopySource=f"{bucket}/a"))
    through("s3").delete_object(Bucket=bucket, Key="a")
    assert "does not come back" in gateway.command("undo", copy, check=False).stdout


def test_what_may_be_a_copy_of_an_object_that_is_gone_needs_its_name_typed(gateway, through, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="a", Body=b"data")
    s3, new = through("s3"), {"Bucket": bucket, "Key": "b"}
    new["UploadId"] = s3.create_multipart_upload(**new)["UploadId"]
    tag = s3.upload_part_copy(PartNumber=1, CopySource=f"{bucket}/a", **new)["CopyPartResult"]["ETag"]
    s3.complete_multipart_upload(MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": tag}]}, **new)
    assert propose_undo(gateway)["confirm"] is None
    s3.delete_object(Bucket=bucket, Key="a")
    assert propose_undo(gateway)["confirm"] == f"{bucket}/b"


def test_an_old_item_comes_back_without_reaching_the_log(gateway, through, direct, name):
    make_table(direct, name)
    key = {direct("dynamodb").describe_table(TableName=name)["Table"]["KeySchema"][0]["AttributeName"]: {"S": "1"}}
    item = key | {"address": {"S": "12 Plain Street"}}
    direct("dynamodb").put_item(TableName=name, Item=item)
    through("dynamodb").delete_item(TableName=name, Key=key)
    card = propose_undo(gateway)
    assert "Plain Street" in gateway.command("show", card["id"], "--reveal").stdout
    carry_out(gateway, card)
    assert direct("dynamodb").get_item(TableName=name, Key=key)["Item"] == item
    assert b"Plain Street" not in gateway.stored_bytes()


@pytest.mark.parametrize("is_card_first", [False, True])
def test_an_objects_last_version_stays(gateway, through, direct, bucket, is_card_first):
    direct("s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    old = direct("s3").put_object(Bucket=bucket, Key="a", Body=b"old")["VersionId"]
    through("s3").put_object(Bucket=bucket, Key="a", Body=b"new")
    card = propose_undo(gateway) if is_card_first else None
    direct("s3").delete_object(Bucket=bucket, Key="a", VersionId=old)
    said = carry_out(gateway, card)["results"][0]["detail"] if card else nothing_is_undone(gateway)
    assert ("is no longer there" in said, objects(direct, bucket)) == (True, {"a": b"new"})


@pytest.mark.parametrize("obstacle", ["a forbid", "a change after the card"])
def test_a_function_that_stays_keeps_its_new_role(gateway, through, direct, queue, name, obstacle):
    made = make_function_and_role(through, name)
    through("sqs").tag_queue(QueueUrl=queue, Tags={"a": "b"})
    if obstacle == "a forbid":
        gateway.reload(EVERYTHING + forbid("lambda:DeleteFunction"))
    card = propose_undo(gateway)
    assert bool(left_out(card)) == (obstacle == "a forbid")
    direct("lambda").tag_resource(Resource=made["FunctionArn"], Tags={"mine": "now"})
    assert f"lambda:function {name} stays" in carry_out(gateway, card)["results"][-1]["detail"]
    assert direct("iam").list_role_policies(RoleName=name)["PolicyNames"] == ["logs"]


def test_a_name_that_looks_planned_is_read_like_any_other(serve, direct, bucket, name):
    gateway = serve(READS + ASK_FIRST + permit("change", "context.reversible"))
    direct("s3").put_object(Bucket=bucket, Key="report (new)", Body=b"old")
    expect("CountersignHeld", client(gateway.env(), "s3").delete_object, Bucket=bucket, Key="report (new)")
    make_table(direct, name)
    item = {"id": {"S": "(new)"}}
    direct("dynamodb").put_item(TableName=name, Item=item)
    client(gateway.env(), "dynamodb").delete_item(TableName=name, Key=item)
    undo(gateway)
    assert direct("dynamodb").scan(TableName=name)["Items"] == [item]


def test_a_call_that_protects_its_resource_is_not_reversible(gateway, through, name):
    for value, extent in [("no", "whole"), ("protect", "none")]:
        made = through("sqs").create_queue(QueueName=f"{name}-{value}", tags={"countersign": value})
        assert gateway.json("show", action_of(made))["reversal"]["extent"] == extent


def test_what_a_plan_marked_as_sensitive_stays_masked(serve, direct, name):
    gateway, rule = serve(READS + ASK_FIRST), {"Name": name, "ScheduleExpression": "rate(1 hour)"}
    direct("events").put_rule(Description="alpha plain words", **rule)
    old = {"name": name, "schedule_expression": "rate(1 hour)", "description": "alpha plain words"}
    marks = {f"{when}_sensitive": {"description": True} for when in ("before", "after")}
    step = change(
        "aws_cloudwatch_event_rule.a", "update", before=old, after=old | {"description": "bravo plain words"}, **marks
    )
    plan = approved(gateway, terraform(step))
    client(gateway.env(), "events").put_rule(Description="bravo plain words", **rule)
    gateway.command("reject", plan["id"], check=False)
    listed = gateway.command("changes").stdout
    assert "Description" in listed
    shown = listed + json.dumps([undo(gateway), gateway.log()]) + gateway.stored_bytes().decode(errors="replace")
    assert "plain words" not in shown
    assert direct("events").describe_rule(Name=name)["Description"] == "alpha plain words"
