"""An object's own tags are read before it is overwritten, deleted or retagged."""

import math
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

from harness.marks import on_both, on_localstack
from harness.relay import answer
from harness.resources import objects
from harness.rules import EVERYTHING, READS, forbid, permit, tagged
from harness.sdk import client, expect

TAGS_OF_OBJECTS = "GET /*/site/*?tagging*"
DENIED = answer(403, "<Error><Code>AccessDenied</Code></Error>")
THROTTLED = answer(503, "<Error><Code>SlowDown</Code></Error>")


@pytest.fixture
def put(direct, bucket):
    """Writes an object behind the gateway's back."""
    return lambda key, **more: direct("s3").put_object(Bucket=bucket, Key=key, Body=b"old", **more)


@on_both
def test_no_call_changes_a_protected_object(serve, relay, direct, bucket, put):
    keep = {"Bucket": bucket, "Key": "site/keep"}
    upload = direct("s3").create_multipart_upload(**keep)["UploadId"]
    etag = direct("s3").upload_part(**keep, UploadId=upload, PartNumber=1, Body=b"new")["ETag"]
    put("site/keep", Tagging="Countersign=Protect")
    put("site/other")
    s3 = client(serve(EVERYTHING).env(), "s3")
    for call, params in [
        (s3.delete_object, {}),
        (s3.put_object, {"Body": b"new"}),
        (s3.copy_object, {"CopySource": f"{bucket}/site/other"}),
        (s3.create_multipart_upload, {}),
        (
            s3.complete_multipart_upload,
            {"UploadId": upload, "MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": etag}]}},
        ),
        (s3.put_object_tagging, {"Tagging": {"TagSet": []}}),
        (s3.delete_object_tagging, {}),
        (s3.put_object_acl, {"ACL": "private"}),
    ]:
        expect("CountersignDenied", call, **keep, **params)
    both = {"Objects": [{"Key": "site/other"}, {"Key": "site/keep"}]}
    expect("CountersignDenied", s3.delete_objects, Bucket=bucket, Delete=both)
    assert relay.changes() == []
    expect("OK", s3.copy_object, Bucket=bucket, Key="site/copy", CopySource=f"{bucket}/site/keep")
    expect("OK", s3.delete_object, Bucket=bucket, Key="site/other")
    assert objects(direct, bucket) == {"site/copy": b"old", "site/keep": b"old"}


@on_localstack
def test_each_version_has_its_own_protection(serve, direct, bucket, put):
    direct("s3").put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    kept, plain = put("k", Tagging="countersign=protect")["VersionId"], put("k")["VersionId"]
    s3 = client(serve(EVERYTHING).env(), "s3")
    marker = s3.delete_object(Bucket=bucket, Key="k")["VersionId"]
    expect("CountersignDenied", s3.delete_object, Bucket=bucket, Key="k", VersionId=kept)
    expect("CountersignDenied", s3.delete_object_tagging, Bucket=bucket, Key="k", VersionId=kept)
    versions = [{"Key": "k", "VersionId": version} for version in [marker, plain, kept]]
    expect("CountersignDenied", s3.delete_objects, Bucket=bucket, Delete={"Objects": versions})
    expect("OK", s3.delete_objects, Bucket=bucket, Delete={"Objects": versions[:2]})
    assert [it["VersionId"] for it in direct("s3").list_object_versions(Bucket=bucket)["Versions"]] == [kept]


def test_a_folder_grant_deletes_nothing_that_is_protected_or_in_production(gateway, direct, bucket, put):
    put("site/old")
    put("site/keep", Tagging="countersign=protect")
    put("site/live", Tagging="Environment=production")
    delete = client(gateway.env(), "s3").delete_object
    expect("CountersignHeld", delete, Bucket=bucket, Key="site/old")
    gateway.grant(gateway.hold())
    expect("OK", delete, Bucket=bucket, Key="site/old")
    expect("CountersignDenied", delete, Bucket=bucket, Key="site/keep")
    expect("CountersignHeld", delete, Bucket=bucket, Key="site/live")
    assert "own tag Environment = production" in gateway.command("show", gateway.hold()["id"]).stdout
    assert list(objects(direct, bucket)) == ["site/keep", "site/live"]


def test_a_tag_set_after_the_approval_still_protects(gateway, relay, bucket, put):
    put("k")
    delete = client(gateway.env(), "s3").delete_object
    expect("CountersignHeld", delete, Bucket=bucket, Key="k")
    gateway.approve()
    put("k", Tagging="countersign=protect")
    expect("CountersignDenied", delete, Bucket=bucket, Key="k")
    assert relay.changes() == []


def test_they_can_forbid_and_never_permit(serve, relay, direct, bucket, put):
    put("dev", Tagging="env=dev")
    put("billing", Tagging="team=billing")
    rules = READS + permit("destroy", tagged("env", "dev")) + forbid("change", tagged("team", "billing"))
    delete = client(serve(rules).env(), "s3").delete_object
    expect("CountersignDenied", delete, Bucket=bucket, Key="dev")
    direct("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": [{"Key": "env", "Value": "dev"}]})
    delete = client(serve(rules).env(), "s3").delete_object
    expect("CountersignDenied", delete, Bucket=bucket, Key="billing")
    expect("OK", delete, Bucket=bucket, Key="dev")
    assert len(relay.changes()) == 1


@pytest.mark.parametrize("fault", [DENIED, THROTTLED], ids=["denied", "throttled"])
def test_a_failed_read_is_for_a_person_to_decide_whatever_the_rules_accept(serve, relay, direct, bucket, put, fault):
    put("site/k")
    relay.on(TAGS_OF_OBJECTS, fault, math.inf)
    gateway = serve(EVERYTHING)
    s3 = client(gateway.env(), "s3")
    expect("OK", s3.put_object, Bucket=bucket, Key="site/new", Body=b"new")
    expect("CountersignHeld", s3.delete_object, Bucket=bucket, Key="site/k")
    hold = gateway.hold()
    assert hold["cautions"][0].startswith("Protection could not be checked")
    assert (hold["grantable"], hold["confirm"]) == (False, f"{bucket}/site/k")
    gateway.command("approve", hold["id"], "--digest", hold["digest"], "--confirm", hold["confirm"])
    expect("OK", s3.delete_object, Bucket=bucket, Key="site/k")
    assert list(objects(direct, bucket)) == ["site/new"]


def test_a_throttled_read_is_tried_again(serve, relay, bucket, put):
    put("site/keep", Tagging="countersign=protect")
    relay.on(TAGS_OF_OBJECTS, THROTTLED, 2)
    expect("CountersignDenied", client(serve(EVERYTHING).env(), "s3").delete_object, Bucket=bucket, Key="site/keep")
    assert relay.count(TAGS_OF_OBJECTS) == 3


@on_both
def test_a_sync_under_a_grant_asks_once_and_spares_what_is_protected(gateway, relay, direct, bucket, put):
    put("site/90.html", Tagging="countersign=protect")
    (gateway.home / "site").mkdir()
    for number in range(200):
        (gateway.home / f"site/{number}.html").write_text("newer")
    expect("CountersignHeld", client(gateway.env(), "s3").put_object, Bucket=bucket, Key="site/0.html", Body=b"newer")
    gateway.grant(gateway.hold())
    sync = gateway.agent_shell("aws", "s3", "sync", "site", f"s3://{bucket}/site", check=False)
    assert "CountersignDenied" in sync.stderr
    assert [key for key, body in objects(direct, bucket).items() if body != b"newer"] == ["site/90.html"]
    assert (relay.count("PUT *.html"), "CountersignHeld" in sync.stderr) == (199, False)


@on_both
def test_a_run_of_uploads_spares_what_an_old_listing_leaves_out(serve, relay, direct, bucket, put):
    put("site/keep", Tagging="countersign=protect")
    empty = answer(200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>")
    relay.on("GET *list-type=2*", empty, math.inf)
    s3 = client(serve(EVERYTHING).env(), "s3")
    for number in range(20):
        expect("OK", s3.put_object, Bucket=bucket, Key=f"site/{number}", Body=b"new")
    # S3 refuses it if the run is unbroken, and the gateway if not.
    with suppress(ClientError):
        s3.put_object(Bucket=bucket, Key="site/keep", Body=b"new")
    expect("CountersignDenied", s3.put_object, Bucket=bucket, Key="site/keep", Body=b"new")
    assert objects(direct, bucket)["site/keep"] == b"old"
