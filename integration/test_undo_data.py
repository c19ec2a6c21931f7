"""Undoing changes to objects and items: what they cost, and what a store's data does to its deletion."""

import pytest

from harness.resources import make_table, objects
from harness.rules import ASK_FIRST, EVERYTHING, READS, permit
from harness.sdk import client, expect
from harness.undo import action_of, carry_out, left_out, propose_undo, undo


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


@pytest.fixture
def s3(gateway):
    return client(gateway.env(), "s3")


@pytest.fixture
def versioned(direct, bucket):
    direct("s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    direct("s3").put_object(Bucket=bucket, Key="a", Body=b"old")
    return bucket


def versions(direct, bucket):
    listed = direct("s3").list_object_versions(Bucket=bucket)
    return {item["VersionId"] for item in listed.get("Versions", []) + listed.get("DeleteMarkers", [])}


def test_uploads_and_deletes_take_only_the_lookups_that_the_rules_need(s3, relay, versioned):
    s3.put_object(Bucket=versioned, Key="a", Body=b"new")
    s3.delete_object(Bucket=versioned, Key="a")
    seen = [arrival.call.replace(versioned, "b").rstrip("=") for arrival in relay.seen(f"* /{versioned}*")]
    assert [call for call in seen if call != "GET /b?tagging"] == [
        *("GET /b/a?tagging", "PUT /b/a"),
        *("GET /b/a?tagging", "DELETE /b/a"),
    ]


def test_a_put_or_delete_of_an_item_takes_one_consistent_read(gateway, direct, relay, name):
    make_table(direct, name)
    dynamodb = client(gateway.env(), "dynamodb")
    dynamodb.put_item(TableName=name, Item={"id": {"S": "a"}, "n": {"N": "1"}})
    dynamodb.delete_item(TableName=name, Key={"id": {"S": "a"}})
    reads = relay.seen("*GetItem")
    assert len(reads) == 2
    assert all(b'"ConsistentRead":true' in read.body for read in reads)


def test_a_multipart_upload_is_undone(gateway, s3, direct, versioned):
    before, own = versions(direct, versioned), {"Bucket": versioned, "Key": "a"}
    own["UploadId"] = s3.create_multipart_upload(**own)["UploadId"]
    part = {"PartNumber": 1, "ETag": s3.upload_part(PartNumber=1, Body=b"new", **own)["ETag"]}
    s3.complete_multipart_upload(MultipartUpload={"Parts": [part]}, **own)
    assert objects(direct, versioned) == {"a": b"new"}
    undo(gateway)
    assert (objects(direct, versioned), versions(direct, versioned)) == ({"a": b"old"}, before)


def test_a_burst_of_new_objects_is_undone_and_an_overwritten_one_is_named(gateway, s3, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="k25", Body=b"old")
    for n in range(30):
        s3.put_object(Bucket=bucket, Key=f"k{n}", Body=b"new")
    card = propose_undo(gateway)
    assert list(left_out(card)) == [f"the versions of s3:object {bucket}/k25"]
    carry_out(gateway, card)
    assert objects(direct, bucket) == {"k25": b"new"}


def test_an_object_that_was_put_and_deleted_is_not_said_to_come_back(gateway, s3, direct, versioned):
    before = versions(direct, versioned)
    s3.put_object(Bucket=versioned, Key="lock", Body=b"1")
    s3.delete_object(Bucket=versioned, Key="lock")
    card = propose_undo(gateway)
    assert card["summary"].endswith("1 to change.")
    carry_out(gateway, card)
    assert (objects(direct, versioned), versions(direct, versioned)) == ({"a": b"old"}, before)


def test_uploads_are_undone_one_at_a_time_and_listed_as_the_answer_showed_them(gateway, s3, direct, versioned):
    first, second = (action_of(s3.put_object(Bucket=versioned, Key="a", Body=body)) for body in (b"1", b"2"))
    assert "cannot be undone" not in gateway.command("changes").stdout
    assert gateway.command("undo", first, check=False).returncode == 1
    undo(gateway, second)
    assert objects(direct, versioned) == {"a": b"1"}
    undo(gateway)
    assert objects(direct, versioned) == {"a": b"old"}


def test_a_rule_that_permits_what_can_be_undone_knows_the_buckets_versioning(serve, direct, versioned, name):
    s3, plain = client(serve(READS + ASK_FIRST + permit("change", "context.reversible")).env(), "s3"), f"{name}-plain"
    direct("s3").create_bucket(Bucket=plain)
    expect("OK", s3.put_object, Bucket=versioned, Key="a", Body=b"new")
    expect("OK", s3.put_object, Bucket=plain, Key="a", Body=b"new")
    expect("CountersignHeld", s3.put_object, Bucket=plain, Key="a", Body=b"newer")
    expect("CountersignHeld", s3.delete_objects, Bucket=versioned, Delete={"Objects": [{"Key": "a"}], "Quiet": True})


def test_a_new_bucket_with_somebody_elses_object_goes_only_with_its_name_typed(gateway, s3, direct, name):
    s3.create_bucket(Bucket=name)
    s3.put_object(Bucket=name, Key="own", Body=b"")
    direct("s3").put_object(Bucket=name, Key="theirs", Body=b"")
    card = propose_undo(gateway)
    assert card["confirm"] == name
    assert carry_out(gateway, card)["state"] == "SUCCEEDED"
    expect("404", direct("s3").head_bucket, Bucket=name)


@pytest.mark.parametrize("has_item", [False, True])
def test_a_new_table_needs_its_name_typed_only_if_it_has_items(gateway, direct, name, has_item):
    make_table(lambda service: client(gateway.env(), service), name)
    if has_item:
        direct("dynamodb").put_item(TableName=name, Item={"id": {"S": "a"}})
    card = propose_undo(gateway)
    assert card["confirm"] == (name if has_item else None)
    carry_out(gateway, card)
    expect("ResourceNotFoundException", direct("dynamodb").describe_table, TableName=name)


def test_what_was_changed_before_its_deletion_is_not_put_on_somebody_elses_successor(gateway, direct, relay, name):
    own, theirs = {"Name": name, "Type": "String"}, direct("ssm")
    tagged = {"ResourceType": "Parameter", "ResourceId": name, "Tags": [{"Key": "team", "Value": "a"}]}
    theirs.put_parameter(Value="old", **own)
    client(gateway.env(), "ssm").add_tags_to_resource(**tagged)
    client(gateway.env(), "ssm").delete_parameter(Name=name)
    theirs.put_parameter(Value="theirs", **own)
    theirs.add_tags_to_resource(**tagged)
    before = relay.changes()
    assert gateway.command("undo", "--agent", "agent", check=False).returncode == 1
    assert (gateway.holds(), relay.changes()) == ([], before)


def test_a_secret_that_was_deleted_and_restored_stays(gateway, direct, name):
    direct("secretsmanager").create_secret(Name=name, SecretString="old")
    secrets = client(gateway.env(), "secretsmanager")
    secrets.delete_secret(SecretId=name)
    secrets.restore_secret(SecretId=name)
    assert gateway.command("undo", "--agent", "agent").stdout == "There is nothing to undo.\n"
