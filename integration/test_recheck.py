"""An approval is for the resource as the person saw it."""

from functools import partial

from harness.marks import on_both
from harness.resources import PROTECT, make_function, make_instances, make_role, objects
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, tagged
from harness.sdk import attempt, client, expect


def approved(gateway, service, method, **params):
    """A call that was held and approved, and is yet to be repeated."""
    call = partial(getattr(client(gateway.env(), service), method), **params)
    expect("CountersignHeld", call)
    gateway.approve()
    return call


@on_both
def test_protected_after_the_approval(gateway, relay, direct, name):
    ids = make_instances(direct, name)
    terminate = approved(gateway, "ec2", "terminate_instances", InstanceIds=ids)
    direct("ec2").create_tags(Resources=ids, Tags=[PROTECT])
    expect("CountersignDenied", terminate)
    assert relay.changes() == []


def test_tagged_while_the_call_waits(serve, relay, direct, queue, background):
    gateway = serve(READS + ASK_FIRST + forbid("change", tagged("team", "billing")), wait=None)
    call = background(attempt, client(gateway.env(), "sqs").delete_queue, QueueUrl=queue)
    hold = gateway.hold()
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"team": "billing"})
    gateway.command("approve", hold["id"], "--digest", hold["digest"], check=False)
    assert (call.result().code, relay.changes()) == ("CountersignDenied", [])


@on_both
def test_replaced_under_the_same_name(gateway, relay, direct, name):
    make_role(direct, name)
    delete = approved(gateway, "iam", "delete_role_policy", RoleName=name, PolicyName="everything")
    direct("iam").delete_role_policy(RoleName=name, PolicyName="everything")
    direct("iam").delete_role(RoleName=name)
    make_role(direct, name)
    assert (attempt(delete).status, relay.changes()) == (403, [])


@on_both
def test_a_new_attachment_holds_it_again(gateway, relay, direct, name):
    ec2, (instance,) = direct("ec2"), make_instances(direct, name)
    volume = ec2.create_volume(Size=1, AvailabilityZone="us-east-1a")["VolumeId"]
    snapshot = approved(gateway, "ec2", "create_snapshot", VolumeId=volume)
    ec2.attach_volume(VolumeId=volume, InstanceId=instance, Device="/dev/sdf")
    expect("CountersignHeld", snapshot)
    assert relay.changes() == []
    assert instance in str(gateway.approve()["targets"])
    expect("OK", snapshot)


def test_a_permit_does_not_rest_on_an_old_look_at_what_it_destroys(serve, relay, direct, queue):
    sqs = client(serve(EVERYTHING).env(), "sqs")
    expect("OK", sqs.send_message, QueueUrl=queue, MessageBody="x")
    direct("sqs").tag_queue(QueueUrl=queue, Tags={"countersign": "protect"})
    expect("CountersignDenied", sqs.delete_queue, QueueUrl=queue)
    assert relay.changes() == ["SendMessage"]


def test_an_object_overwritten_after_the_approval_is_not_deleted(gateway, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="k", Body=b"old")
    delete = approved(gateway, "s3", "delete_object", Bucket=bucket, Key="k")
    direct("s3").put_object(Bucket=bucket, Key="k", Body=b"new")
    assert attempt(delete).code != "OK"
    assert objects(direct, bucket) == {"k": b"new"}


def test_s3_is_told_which_object_and_whose_bucket(gateway, relay, direct, bucket):
    etag = direct("s3").put_object(Bucket=bucket, Key="k", Body=b"old")["ETag"]
    done = expect("OK", approved(gateway, "s3", "put_object", Bucket=bucket, Key="k", Body=b"new"))
    (sent,) = relay.seen("PUT *")
    assert (sent.headers["if-match"], sent.headers["x-amz-expected-bucket-owner"]) == (etag, "000000000000")
    assert "ExpectedBucketOwner" in str([line for line in gateway.log() if line.get("action") == done.action])


def test_lambda_is_told_which_revision(gateway, relay, direct, name):
    make_function(direct, name)
    revision = direct("lambda").get_function_configuration(FunctionName=name)["RevisionId"]
    expect("OK", approved(gateway, "lambda", "update_function_configuration", FunctionName=name, Timeout=9))
    (sent,) = relay.seen("PUT *")
    assert revision.encode() in sent.body
