"""An asset goes up unasked only if it can replace nothing and plant nothing. Its change set's card lists it."""

import hashlib
import io
import json
import math
import zipfile
from functools import partial
from pathlib import Path

import pytest

from harness.processes import eventually
from harness.relay import answer
from harness.resources import PROTECT
from harness.sdk import attempt, client, expect

RULES = Path(__file__).parent.parent / "rules"
DEFAULT = (RULES / "default.cedar").read_text()
ASSETS = {"Key": "countersign", "Value": "assets"}
CODE = b"the code that was reviewed"
KEY = hashlib.md5(CODE).hexdigest()
DENIED = answer(403, "<Error><Code>AccessDenied</Code></Error>")
HELD = "CountersignHeld"


@pytest.fixture
def assets(direct, bucket):
    direct("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": [ASSETS]})
    return bucket


def upload(gateway, bucket, agent="agent", **params):
    return partial(client(gateway.env(agent), "s3").put_object, Bucket=bucket, **{"Key": KEY, "Body": CODE} | params)


def stored(direct, bucket):
    keys = [each["Key"] for each in direct("s3").list_objects_v2(Bucket=bucket).get("Contents", [])]
    return {key: direct("s3").get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, text)
    return content.getvalue()


def test_an_asset_is_added_with_the_conditions_that_bind_it(gateway, relay, direct, assets):
    action = expect("OK", upload(gateway, assets, Key=f"app/{KEY}", ServerSideEncryption="AES256")).action
    assert stored(direct, assets) == {f"app/{KEY}": CODE}
    (sent,) = relay.seen("PUT *")
    assert (sent.headers["if-none-match"], sent.headers["x-amz-expected-bucket-owner"]) == ("*", "000000000000")
    assert gateway.json("show", action)["rules"] == ["upload-assets"]


def test_the_name_of_a_colleagues_folder_takes_only_that_folder(gateway, direct, assets):
    listing = f"main.py{KEY}".encode()
    key = hashlib.md5(listing).hexdigest()
    for planted in [zipped({"main.py": "other"}), zipped({"main.py": CODE, "sitecustomize.py": "other"}), listing]:
        expect(HELD, upload(gateway, assets, Key=key, Body=planted))
    assert stored(direct, assets) == {}
    expect("OK", upload(gateway, assets, Key=key, Body=zipped({"main.py": CODE})))
    assert list(stored(direct, assets)) == [key]


def test_an_asset_that_is_there_is_not_replaced(gateway, direct, assets):
    direct("s3").put_object(Bucket=assets, Key=KEY, Body=b"a colleague's")
    expect(HELD, upload(gateway, assets))
    assert stored(direct, assets) == {KEY: b"a colleague's"}


@pytest.mark.parametrize(
    ("present", "sent"), [(b"tiny", b"tiny"), (b"tiny!", b"tiny"), (b"tine", b"tiny"), (CODE, CODE)]
)
def test_only_a_short_one_may_be_sent_again_as_it_is(gateway, relay, direct, assets, present, sent):
    key, is_passed = hashlib.md5(sent).hexdigest(), present == b"tiny"
    etag = direct("s3").put_object(Bucket=assets, Key=key, Body=present)["ETag"]
    expect("OK" if is_passed else HELD, upload(gateway, assets, Key=key, Body=sent))
    assert [each.headers["if-match"] for each in relay.seen("PUT *")] == [etag] * is_passed
    assert stored(direct, assets) == {key: present}


def test_one_that_arrives_after_the_gateway_has_looked_is_not_replaced(gateway, relay, direct, assets):
    def overtaken(exchange):
        direct("s3").put_object(Bucket=assets, Key=KEY, Body=b"a colleague's")
        return exchange.forward()

    relay.on("PUT *", overtaken)
    expect("PreconditionFailed", upload(gateway, assets))
    assert stored(direct, assets) == {KEY: b"a colleague's"}


@pytest.mark.parametrize(
    "params",
    [
        {"Body": b"other"},
        {"Key": "index.html"},
        {"Key": f"{KEY}.html"},
        {"ACL": "bucket-owner-read"},
        {"GrantRead": "id=" + "a" * 64},
        {"Tagging": "team=data"},
        {"Metadata": {"note": "x"}},
        {"StorageClass": "GLACIER"},
        {"WebsiteRedirectLocation": "/other"},
        {"ContentEncoding": "gzip"},
        {"ObjectLockLegalHoldStatus": "ON"},
        {"IfMatch": "*"},
        {"ExpectedBucketOwner": "111122223333"},
        {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "arn:aws:kms:us-east-1:000000000000:key/mine"},
        {"Key": hashlib.md5(bytes(8 << 20) + b"!").hexdigest(), "Body": bytes(8 << 20) + b"!"},
    ],
    ids="-".join,
)
def test_any_other_upload_is_held(gateway, relay, assets, params):
    expect(HELD, upload(gateway, assets, **params))
    assert relay.changes() == []


def test_a_template_is_checked_as_it_was_before_its_urls_were_changed(gateway, direct, assets):
    template = f"TemplateURL: {gateway.env()['AWS_ENDPOINT_URL']}/b/k".encode()
    key = f"{hashlib.md5(template).hexdigest()}.template"
    expect(HELD, upload(gateway, assets, Key=key, Body=template + b"2"))
    expect("OK", upload(gateway, assets, Key=key, Body=template))
    assert stored(direct, assets) == {key: b"TemplateURL: https://s3.us-east-1.amazonaws.com/b/k"}


def test_the_buckets_own_key_may_be_named(gateway, direct, assets):
    key = direct("kms").create_key()["KeyMetadata"]["Arn"]
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
    direct("s3").put_bucket_encryption(Bucket=assets, ServerSideEncryptionConfiguration={"Rules": [rule]})
    expect("OK", upload(gateway, assets, ServerSideEncryption="aws:kms", SSEKMSKeyId=key))
    assert stored(direct, assets) == {KEY: CODE}


@pytest.mark.parametrize("form", ["{}", "cdk-{}-assets-000000000000-us-east-1", "aws-sam-cli-managed-default-{}"])
def test_a_name_does_not_make_an_asset_bucket(gateway, relay, direct, name, form):
    direct("s3").create_bucket(Bucket=form.format(name))
    member = "<ResourceType>AWS::S3::Bucket</ResourceType><LogicalResourceId>StagingBucket</LogicalResourceId>"
    member = f"<member>{member}<PhysicalResourceId>the-real-one</PhysicalResourceId></member>"
    listed = f"<StackResourceSummaries>{member}</StackResourceSummaries>"
    listed = f"<ListStackResourcesResult>{listed}</ListStackResourcesResult>"
    relay.on("ListStackResources", answer(200, f"<Response>{listed}</Response>"), math.inf)
    expect(HELD, upload(gateway, form.format(name)))
    assert relay.changes() == []


@pytest.mark.parametrize(
    ("lookup", "fault"),
    [
        ("GET /[?]prefix=*", answer(200, "<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>")),
        ("GET /[?]prefix=*", DENIED),
        ("HEAD *", DENIED),
    ],
    ids=["another-accounts", "owner-unknown", "object-unreadable"],
)
def test_what_cannot_be_shown_is_held(gateway, relay, direct, assets, lookup, fault):
    if "HEAD" in lookup:
        direct("s3").put_object(Bucket=assets, Key=KEY, Body=b"a colleague's")
    relay.on(lookup, fault, math.inf)
    expect(HELD, upload(gateway, assets))
    assert relay.changes() == []


@pytest.mark.parametrize(
    "more",
    [
        (RULES / "read-only/read-only.cedar").read_text(),
        '@id("no") forbid (principal, action == Action::"s3:PutObject", resource);',
    ],
    ids=["read-only", "forbid"],
)
def test_a_forbid_wins(serve, relay, assets, more):
    expect("CountersignDenied", upload(serve(DEFAULT + more), assets))
    assert relay.changes() == []


def test_so_does_the_protection(gateway, relay, direct, assets):
    direct("s3").put_bucket_tagging(Bucket=assets, Tagging={"TagSet": [ASSETS, PROTECT | {"Key": "Countersign"}]})
    expect("CountersignDenied", upload(gateway, assets))
    assert relay.changes() == []


def test_their_number_is_limited(serve, direct, assets):
    gateway = serve(DEFAULT.replace('"500/24h"', '"2/24h"'))
    codes = [attempt(upload(gateway, assets, Key=f"{folder}/{KEY}")).code for folder in "abc"]
    assert (codes, len(stored(direct, assets))) == (["OK", "OK", HELD], 2)


def test_a_grant_for_unverified_assets_adds_them_and_replaces_none(gateway, direct, assets):
    s3, bundle = client(gateway.env(), "s3"), {"Bucket": assets, "Key": "a" * 64 + ".zip"}
    expect(HELD, s3.put_object, Body=b"bundle", **bundle)
    gateway.grant(gateway.hold())
    expect("OK", s3.put_object, Body=b"bundle", **bundle)
    for params in [bundle, bundle | {"Key": "notes.txt"}, bundle | {"Key": "b" * 32, "Tagging": "a=b"}]:
        expect(HELD, s3.put_object, Body=b"other", **params)
        expect(HELD, s3.create_multipart_upload, **params)
    assert stored(direct, assets) == {bundle["Key"]: b"bundle"}


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_an_upload_in_parts_replaces_none_either(gateway, relay, direct, assets, is_overtaken):
    s3, large = client(gateway.env(), "s3"), {"Bucket": assets, "Key": KEY}
    expect(HELD, s3.create_multipart_upload, **large)
    gateway.grant(gateway.hold(), "--scope", "new-assets")
    large["UploadId"] = s3.create_multipart_upload(**large)["UploadId"]
    parts = [{"PartNumber": 1, "ETag": s3.upload_part(PartNumber=1, Body=b"large", **large)["ETag"]}]
    if is_overtaken:
        direct("s3").put_object(Bucket=assets, Key=KEY, Body=CODE)
    expect(HELD if is_overtaken else "OK", s3.complete_multipart_upload, MultipartUpload={"Parts": parts}, **large)
    assert stored(direct, assets) == {KEY: CODE if is_overtaken else b"large"}
    assert is_overtaken or relay.seen("POST *")[-1].headers["if-none-match"] == "*"


@pytest.mark.parametrize(("member", "code"), [("StagingBucket", HELD), ("SamCliSourceBucket", HELD), ("Site", "OK")])
def test_whoever_deploys_a_tools_bucket_does_not_own_the_assets_in_it(serve, direct, name, member, code):
    stacks = '@id("stacks") permit (principal, action == Action::"cloudformation:CreateStack", resource);'
    own = '@id("own") permit (principal, action, resource) when { resource.createdBy == principal.name };'
    gateway = serve(DEFAULT + stacks + own)
    template = json.dumps({"Resources": {member: {"Type": "AWS::S3::Bucket", "Properties": {"BucketName": name}}}})
    client(gateway.env(), "cloudformation").create_stack(StackName=name, TemplateBody=template)
    direct("cloudformation").get_waiter("stack_create_complete").wait(StackName=name, WaiterConfig={"Delay": 1})
    direct("s3").put_object(Bucket=name, Key=KEY, Body=CODE)
    expect(code, upload(gateway, name, Body=b"other"))
    assert stored(direct, name) == {KEY: b"other" if code == "OK" else CODE}


def draft(cloudformation, name, resources, **params):
    """Makes a change set, and gives what names it."""
    params = {"ChangeSetName": "first", "ChangeSetType": "CREATE", "Capabilities": ["CAPABILITY_IAM"]} | params
    cloudformation.create_change_set(StackName=name, TemplateBody=json.dumps({"Resources": resources}), **params)
    which = {"StackName": name, "ChangeSetName": params["ChangeSetName"]}
    eventually(lambda: cloudformation.describe_change_set(**which)["Status"] == "CREATE_COMPLETE")
    return which


def layers(bucket, *keys):
    layer = {"Type": "AWS::Lambda::LayerVersion"}
    return {
        f"L{at}": layer | {"Properties": {"Content": {"S3Bucket": bucket, "S3Key": key}}} for at, key in enumerate(keys)
    }


def test_the_card_lists_the_assets_and_who_uploaded_them(gateway, direct, assets, name):
    cloudformation = client(gateway.env(), "cloudformation")
    for key in [KEY, f"replaced/{KEY}"]:
        expect("OK", upload(gateway, assets, "builder", Key=key))
    direct("s3").put_object(Bucket=assets, Key=f"replaced/{KEY}", Body=b"other")
    url = {"Type": "AWS::SSM::Parameter", "Properties": {"Type": "String", "Value": f"s3://{assets}/replaced/{KEY}"}}
    which = draft(cloudformation, name, layers(assets, KEY, "missing") | {"Url": url})
    action = expect(HELD, cloudformation.execute_change_set, **which).action
    shown = {each["name"]: each for each in gateway.hold()["targets"] if each["type"] == "s3:object"}
    assert shown.pop(f"{assets}/missing")["status"] == "does not exist"
    assert {key: (each["state"]["uploaded by"], each["state"]["content"]) for key, each in shown.items()} == {
        f"{assets}/{KEY}": ("builder", "is what its name is the hash of"),
        f"{assets}/replaced/{KEY}": ("not known to the gateway", "not checked against its name"),
    }
    assert "builder" in gateway.command("show", action).stdout


@pytest.mark.parametrize("then", ["replaced", "unreadable", "kept"])
def test_the_approval_is_bound_to_them(gateway, relay, direct, assets, name, then):
    cloudformation = client(gateway.env(), "cloudformation")
    expect("OK", upload(gateway, assets))
    execute = partial(cloudformation.execute_change_set, **draft(cloudformation, name, layers(assets, KEY)))
    expect(HELD, execute)
    gateway.approve()
    if then == "replaced":
        direct("s3").put_object(Bucket=assets, Key=KEY, Body=b"other")
    elif then == "unreadable":
        relay.on("HEAD *", DENIED, math.inf)
    expect("OK" if then == "kept" else HELD, execute)
    assert relay.count("ExecuteChangeSet") == (then == "kept")
    assert then != "replaced" or f"the asset {assets}/{KEY} has changed" in gateway.hold()["changed"][0]
