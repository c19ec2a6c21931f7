"""A rule on an operation covers its effect, by whichever call it comes about."""

import io
import json

import pytest
from boto3.s3.transfer import TransferConfig

from harness.processes import eventually
from harness.resources import queues
from harness.rules import EVERYTHING, forbid, tagged
from harness.sdk import client, expect
from test_stacks import make_change_set, make_stack, queue_named, template


def hold(action, notes=""):
    return f'@id("wait") @hold("Wait") {notes} permit (principal, action == Action::"{action}", resource);'


def keys(direct, bucket):
    return [item["Key"] for item in direct("s3").list_objects_v2(Bucket=bucket).get("Contents", [])]


@pytest.fixture
def table(direct, name):
    direct("dynamodb").create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    return name


def test_a_batch_of_deletes_is_denied_for_one_forbidden_key(serve, direct, bucket):
    for key in ("a", "b", "keep/c"):
        direct("s3").put_object(Bucket=bucket, Key=key, Body=b"x")
    s3 = client(serve(EVERYTHING + forbid("s3:DeleteObject", 'context.params.Key like "keep/*"')).env(), "s3")
    denied = expect(
        "CountersignDenied", s3.delete_objects, Bucket=bucket, Delete={"Objects": [{"Key": "a"}, {"Key": "keep/c"}]}
    )
    assert "has the effect of s3:DeleteObject" in denied.message
    expect("OK", s3.delete_objects, Bucket=bucket, Delete={"Objects": [{"Key": "b"}]})
    assert keys(direct, bucket) == ["a", "keep/c"]


def test_an_objects_own_tags_count_in_a_batch(serve, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="a", Body=b"x", Tagging="team=billing")
    s3 = client(serve(EVERYTHING + forbid("s3:DeleteObject", tagged("team", "billing"))).env(), "s3")
    expect("CountersignDenied", s3.delete_objects, Bucket=bucket, Delete={"Objects": [{"Key": "a"}]})
    assert keys(direct, bucket) == ["a"]


def test_what_may_not_be_read_may_not_be_copied(serve, direct, bucket):
    for key in ("open", "private/x"):
        direct("s3").put_object(Bucket=bucket, Key=key, Body=b"x")
    s3 = client(serve(EVERYTHING + forbid("s3:GetObject", f'resource.name like "{bucket}/private/*"')).env(), "s3")
    source = {"Bucket": bucket, "CopySource": {"Bucket": bucket, "Key": "private/x"}, "Key": "leak"}
    expect("CountersignDenied", s3.copy_object, **source)
    upload = s3.create_multipart_upload(Bucket=bucket, Key="leak")["UploadId"]
    expect("CountersignDenied", s3.upload_part_copy, UploadId=upload, PartNumber=1, **source)
    expect("OK", s3.copy_object, Bucket=bucket, CopySource=f"{bucket}/open", Key="private/y")
    assert keys(direct, bucket) == ["open", "private/x", "private/y"]


def test_a_hold_on_put_object_asks_once_for_an_upload_in_parts(serve, direct, relay, bucket, background):
    gateway = serve(EVERYTHING + hold("s3:PutObject"), wait=None)
    parts = TransferConfig(multipart_threshold=5 << 20, multipart_chunksize=5 << 20)
    upload = client(gateway.env(), "s3").upload_fileobj
    uploading = background(lambda: upload(io.BytesIO(bytes(6 << 20)), bucket, "big", Config=parts))
    card = gateway.hold()
    assert (card["operation"], relay.changes()) == ("s3:CreateMultipartUpload", [])
    assert "has the effect of s3:PutObject" in gateway.command("show", card["id"]).stdout
    gateway.approve(card)
    uploading.result()
    assert keys(direct, bucket) == ["big"]


def test_no_form_of_delete_reaches_an_item(serve, direct, table):
    key = {"id": {"S": "1"}}
    items = client(serve(EVERYTHING + forbid("dynamodb:DeleteItem", f'resource.name == "{table}"')).env(), "dynamodb")
    expect("OK", items.batch_write_item, RequestItems={table: [{"PutRequest": {"Item": key}}]})
    statement = {"Statement": f"DELETE FROM \"{table}\" WHERE id = '1'"}
    arn = direct("dynamodb").describe_table(TableName=table)["Table"]["TableArn"]
    for call, params in [
        (items.batch_write_item, {"RequestItems": {table: [{"DeleteRequest": {"Key": key}}]}}),
        (items.batch_write_item, {"RequestItems": {arn: [{"DeleteRequest": {"Key": key}}]}}),
        (items.transact_write_items, {"TransactItems": [{"Delete": {"TableName": table, "Key": key}}]}),
        (items.execute_statement, statement),
        (items.batch_execute_statement, {"Statements": [statement]}),
        (items.execute_transaction, {"TransactStatements": [statement]}),
    ]:
        expect("CountersignDenied", call, **params)
    assert direct("dynamodb").scan(TableName=table)["Items"] == [key]


def test_a_parameter_that_does_not_correspond_is_left_to_a_person(serve, relay, table):
    gateway = serve(EVERYTHING + forbid("dynamodb:PutItem", "context.params.Item has admin"))
    insert = {"Statement": f"INSERT INTO \"{table}\" VALUE {{'id': '1'}}"}
    execute = client(gateway.env(), "dynamodb").execute_statement
    expect("CountersignHeld", execute, **insert)
    assert relay.changes() == []
    gateway.approve()
    expect("OK", execute, **insert)
    assert relay.changes() == ["ExecuteStatement"]


def test_a_budget_counts_the_messages_of_a_batch(serve, relay, queue):
    sqs = client(serve(EVERYTHING + '@after("4/1h") ' + forbid("sqs:SendMessage")).env(), "sqs")
    batch = {"QueueUrl": queue, "Entries": [{"Id": body, "MessageBody": body} for body in "abc"]}
    expect("OK", sqs.send_message_batch, **batch)
    expect("CountersignDenied", sqs.send_message_batch, **batch)
    expect("OK", sqs.send_message, QueueUrl=queue, MessageBody="d")
    expect("CountersignDenied", sqs.send_message, QueueUrl=queue, MessageBody="e")
    assert relay.changes() == ["SendMessageBatch", "SendMessage"]


def test_no_stack_call_deletes_a_queue_that_a_rule_keeps(serve, direct, relay, name):
    kept, spare = queue_named(name), queue_named(f"spare-{name}")
    make_stack(direct, name, template(Kept=kept, Spare=spare))
    url = direct("sqs").get_queue_url(QueueName=name)["QueueUrl"]
    direct("sqs").tag_queue(QueueUrl=url, Tags={"team": "billing"})
    env = serve(EVERYTHING + forbid("sqs:DeleteQueue", tagged("team", "billing"))).env()
    stacks, without = client(env, "cloudformation"), template(Spare=spare)
    denied = expect("CountersignDenied", stacks.delete_stack, StackName=name)
    assert 'has the effect of sqs:DeleteQueue, for "Kept"' in denied.message
    expect("CountersignDenied", stacks.update_stack, StackName=name, TemplateBody=without)
    renamed = template(Kept=queue_named(f"new-{name}"), Spare=spare)
    expect("CountersignDenied", stacks.update_stack, StackName=name, TemplateBody=renamed)
    expect("CountersignDenied", stacks.execute_change_set, **make_change_set(direct, name, without))
    expect("CountersignDenied", client(env, "cloudcontrol").delete_resource, TypeName=kept["Type"], Identifier=url)
    assert relay.changes() == []

    changed_in_place = template(Kept=queue_named(name, VisibilityTimeout=60))
    expect("OK", stacks.update_stack, StackName=name, TemplateBody=changed_in_place)
    eventually(lambda: queues(direct, f"spare-{name}") == 0)
    assert queues(direct, name) == 1


def test_a_retained_queue_is_not_deleted_with_its_stack(serve, direct, relay, name):
    make_stack(direct, name, template(Kept=queue_named(name) | {"DeletionPolicy": "Retain"}))
    stacks = client(serve(EVERYTHING + forbid("sqs:DeleteQueue")).env(), "cloudformation")
    expect("OK", stacks.delete_stack, StackName=name)
    assert relay.changes() == ["DeleteStack"]


def test_a_templates_values_are_judged_and_not_recorded(serve, direct, name):
    gateway = serve(EVERYTHING + forbid("ssm:PutParameter", 'context.params.Value like "*-bad"'))
    resource = {"Type": "AWS::SSM::Parameter", "Properties": {"Name": name, "Type": "String", "Value": {"Ref": "V"}}}
    body = json.dumps({"Parameters": {"V": {"Type": "String"}}, "Resources": {"It": resource}})
    for value, outcome in [("unlogged-bad", "CountersignDenied"), ("unlogged-good", "OK")]:
        given = [{"ParameterKey": "V", "ParameterValue": value}]
        create = client(gateway.env(), "cloudformation").create_stack
        expect(outcome, create, StackName=name, TemplateBody=body, Parameters=given)
    eventually(lambda: direct("ssm").get_parameters(Names=[name])["Parameters"])
    assert "unlogged" not in json.dumps(gateway.log())


def test_check_test_and_replay_follow_effects(serve, direct, bucket, name, tmp_path):
    make_stack(direct, name, template(Queue=queue_named(name)))
    gateway = serve(EVERYTHING)
    delete = client(gateway.env(), "s3").delete_objects
    expect("OK", delete, Bucket=bucket, Delete={"Objects": [{"Key": "a"}]})
    objects = expect("OK", delete, Bucket=bucket, Delete={"Objects": [{"Key": "keep"}]}).action
    stack = expect("OK", client(gateway.env(), "cloudformation").delete_stack, StackName=name).action
    draft = tmp_path / "draft.cedar"
    keep_queue = forbid("sqs:DeleteQueue", f'resource.name == "{name}"').replace("forbidden", "queue")
    draft.write_text(EVERYTHING + forbid("s3:DeleteObject", 'context.params.Key == "keep"') + keep_queue)

    report = gateway.json("rules", "replay", draft)
    assert [(row["id"], row["now"]) for row in report["changed"]] == [(objects, "deny"), (stack, "deny")]
    assert report["cannot_evaluate"] == []

    english = gateway.command("rules", "check", draft).stdout
    reached = "s3:DeleteObjects, s3:PutBucketLifecycleConfiguration and s3:RenameObject"
    assert f"Through the effect s3:DeleteObject, it also applies to {reached}." in english
    assert "it also applies to stack and Cloud Control calls on AWS::SQS::Queue." in english

    case = '[[case]]\nname = "n"\ncall = "cloudformation:DeleteStack"\nparams.StackName = "s"\n'
    cases = [(name, "deny"), ("other", "permit")]
    draft.with_suffix(".toml").write_text(
        "".join(f'{case}deletes = ["AWS::SQS::Queue {queue}"]\nexpect = "{verdict}"\n' for queue, verdict in cases)
    )
    assert "2 passed, 0 failed" in gateway.command("rules", "test", draft).stdout
