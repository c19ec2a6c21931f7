"""URLs and forms that boto3 presigns, with its default Signature Version 2 and with SigV4."""

import hashlib
import math
import random
import time
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from harness import raw
from harness.processes import TOOLS, memory, run
from harness.relay import answer
from harness.resources import objects
from harness.rules import EVERYTHING, forbid
from harness.sdk import client

MIB = 1 << 20
NOT_SECRET = "".join(
    forbid(f"s3:{name}", 'context.params.Key like "*secret"').replace("forbidden", name)
    for name in ["GetObject", "PutObject"]
)
# Without a version, boto3 picks 2.
in_each_version = pytest.mark.parametrize("version", [None, "s3v4"], ids=["v2", "v4"])


@pytest.fixture
def version():
    return None


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING + NOT_SECRET)


@pytest.fixture
def s3(gateway, version):
    return client(gateway.env(), "s3", signature_version=version)


def request(method, url, headers=(), body=b""):
    parts = urlsplit(url)
    target = parts.path + (parts.query and f"?{parts.query}") or "/"
    return raw.Request({"AWS_ENDPOINT_URL": url}, "s3", method, target, (("host", parts.netloc), *headers), body)


def post(form, content=b"content", *, name="a.txt", after=(), **changed):
    def part(field, value, more=""):
        return f'--B\r\nContent-Disposition: form-data; name="{field}"{more}\r\n\r\n'.encode() + value + b"\r\n"

    fields = [part(field, value.encode()) for field, value in (form["fields"] | changed).items()]
    body = b"".join(
        [*fields, part("file", content, f'; filename="{name}"'), *(part(*it) for it in after), b"--B--\r\n"]
    )
    return request("POST", form["url"], [("content-type", "multipart/form-data; boundary=B")], body)


def test_a_default_url_is_a_call_by_its_agent(gateway, s3, direct, bucket):
    key = "a b/é+"
    params = {"Bucket": bucket, "Key": key, "ContentType": "a/b", "Metadata": {"by": "me"}}
    url = s3.generate_presigned_url("put_object", params)
    assert "AWSAccessKeyId=" in url
    assert request("PUT", url, [("content-type", "a/b")], b"x").send().status == 200
    stored = direct("s3").head_object(Bucket=bucket, Key=key)
    assert (stored["ContentType"], stored["Metadata"]) == ("a/b", {"by": "me"})

    named = {"Bucket": bucket, "Key": key, "ResponseContentDisposition": 'attachment; filename="a&b"'}
    got = request("GET", s3.generate_presigned_url("get_object", named)).send()
    shown = gateway.json("show", got.headers["x-countersign-action"])
    assert (got.body, shown["agent"], shown["operation"]) == (b"x", "agent", "s3:GetObject")
    assert request("GET", s3.generate_presigned_url("list_objects_v2", {"Bucket": bucket})).send().says(200, "<Key>")
    secret = s3.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "secret"})
    assert request("GET", secret).send().says(403, "CountersignDenied")


def test_a_default_url_makes_no_other_call(s3, relay, bucket):
    url = s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "k"})
    for changed in [
        request("DELETE", url),
        request("PUT", url.replace("/k?", "/other?")),
        request("PUT", url.replace("Expires=1", "Expires=2")),
        request("PUT", url.replace("127.0.0.1", "other.localhost")),
        request("PUT", url + "&legal-hold"),
        request("PUT", url + "&x-amz-acl=public-read"),
        request("PUT", url, [("x-amz-copy-source", f"{bucket}/secret")]),
    ]:
        assert changed.send().says(403, "SignatureDoesNotMatch")
    expired = s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "k"}, ExpiresIn=-5)
    assert request("PUT", expired).send().says(403, "Request has expired")
    assert relay.changes() == []


def test_a_default_url_is_judged_and_sent_in_its_buckets_region(serve, relay, direct, name):
    place = {"LocationConstraint": "eu-west-1"}
    direct("s3", region="eu-west-1").create_bucket(Bucket=name, CreateBucketConfiguration=place)
    gateway = serve(EVERYTHING + forbid("s3:DeleteObject", 'context.region == "eu-west-1"'))
    s3 = client(gateway.env(), "s3", region="eu-west-1", signature_version=None)
    put, delete = (
        s3.generate_presigned_url(it, {"Bucket": name, "Key": "k"}) for it in ["put_object", "delete_object"]
    )
    assert request("PUT", put, body=b"x").send().status == 200
    assert request("DELETE", delete).send().says(403, "CountersignDenied")
    assert [arrival.scope for arrival in relay.seen("PUT *")] == [("eu-west-1", "s3")]


@in_each_version
def test_a_form_is_judged_and_recorded_as_a_put(gateway, s3, relay, direct, bucket, tmp_path):
    tags = "<Tagging><TagSet><Tag><Key>a b</Key><Value>c&amp;d</Value></Tag></TagSet></Tagging>"
    fields = {"Content-Type": "a/b", "x-amz-meta-by": "me", "acl": "private", "tagging": tags}
    form = s3.generate_presigned_post(bucket, "up/${filename}", fields, [{k: v} for k, v in fields.items()])
    content = random.Random(0).randbytes(2 * MIB)
    (tmp_path / "a b.txt").write_bytes(content)
    flags = [flag for field in form["fields"].items() for flag in ["--form-string", "=".join(field)]]
    command = [
        TOOLS / "bin" / "curl",
        "-sS",
        *flags,
        "-F",
        f"file=@{tmp_path}/a b.txt",
        "-F",
        "submit=Upload",
        form["url"],
    ]
    status, action = run([*command, "-w", "%{http_code} %header{x-countersign-action}"], {}).stdout.split()

    assert (status, objects(direct, bucket)) == ("204", {"up/a b.txt": content})
    place = {"Bucket": bucket, "Key": "up/a b.txt"}
    stored = direct("s3").head_object(**place)
    assert (stored["ContentType"], stored["Metadata"]) == ("a/b", {"by": "me"})
    assert direct("s3").get_object_tagging(**place)["TagSet"] == [{"Key": "a b", "Value": "c&d"}]
    shown = gateway.json("show", action)
    assert (shown["agent"], shown["operation"], shown["params"]["Key"]) == ("agent", "s3:PutObject", "up/a b.txt")
    assert post(form, name="C:\\files\\secret").send().says(403, "CountersignDenied")
    assert len(relay.changes()) == 1


@in_each_version
def test_a_form_keeps_to_its_policy(s3, relay, bucket):
    conditions = [["content-length-range", 2, 10], ["starts-with", "$Content-Type", "image/"]]
    form = s3.generate_presigned_post(bucket, "up/${filename}", {"Content-Type": "image/png"}, conditions)
    laxer = s3.generate_presigned_post(bucket, "up/${filename}")["fields"]["policy"]
    for refused, status, words in [
        (post(form, b"x"), 400, "EntityTooSmall"),
        (post(form, b"x" * 11), 400, "EntityTooLarge"),
        (post(form, key="elsewhere"), 403, "Condition failed: key"),
        (post(form, **{"Content-Type": "image/png, text/html"}), 403, "Condition failed: content-type"),
        (post(form, acl="public-read"), 403, "Extra input fields: acl"),
        (post(form, KEY="up/other"), 403, "more than once"),
        (post(form, bucket="other"), 403, "another bucket"),
        (replace(post(form), target="/other"), 403, "Condition failed: bucket"),
        (post(form, policy=laxer), 403, "SignatureDoesNotMatch"),
        (post(s3.generate_presigned_post(bucket, "k", ExpiresIn=-5)), 403, "Policy expired"),
        (post({**form, "fields": {"key": "k"}}), 403, "not signed"),
        (post(form, **{"x-ignore-long": "x" * 40_000}), 403, "before its file"),
        (replace(post(form), body=post(form).body[:-9]), 400, "IncompleteBody"),
    ]:
        assert refused.send().says(status, words), words
    assert relay.changes() == []
    assert post(form, **{"x-ignore-this": "x"}).plus(("x-amz-acl", "public-read")).send().status == 204
    assert relay.seen("PUT *")[0].headers["x-amz-acl"] is None


def test_a_form_cannot_be_a_copy(s3, relay, bucket):
    source = {"x-amz-copy-source": f"{bucket}/secret"}
    assert post(s3.generate_presigned_post(bucket, "k", source, [source])).send().says(403, "CountersignRefused")
    assert relay.changes() == []


def test_a_form_is_answered_as_it_asks(gateway, s3, bucket):
    def answered(**fields):
        return post(s3.generate_presigned_post(bucket, "a <b>", dict(fields), [fields])).send()

    etag, created = hashlib.md5(b"content").hexdigest(), answered(success_action_status="201")
    assert created.says(201, f"<Bucket>{bucket}</Bucket><Key>a &lt;b&gt;</Key>")
    assert created.headers["location"] == f"{gateway.endpoint}/{bucket}/a%20%3Cb%3E"
    assert [answered(success_action_status=status).status for status in ["200", "404"]] == [200, 204]
    sent_on = answered(success_action_redirect="http://localhost/done?a=1")
    assert sent_on.status == 303
    assert sent_on.headers["location"] == f"http://localhost/done?a=1&bucket={bucket}&key=a%20%3Cb%3E&etag=%22{etag}%22"


@pytest.mark.parametrize("size", [10, 17 * MIB], ids=["small", "streamed"])
def test_a_held_form_is_bound_to_its_file(serve, relay, direct, bucket, size):
    gateway = serve()
    form = client(gateway.env(), "s3").generate_presigned_post(bucket, "k")
    assert post(form, b"a" * size).send().says(403, "CountersignHeld")
    assert gateway.approve()["operation"] == "s3:PutObject"
    assert post(form, b"b" * size).send().status == 403
    assert (post(form, b"a" * size).send().status, len(relay.changes())) == (204, 1)
    assert objects(direct, bucket) == {"k": b"a" * size}


def test_a_large_form_streams_through_little_memory(serve, upstream, direct, bucket):
    gateway = serve(EVERYTHING, upstream=upstream.env["AWS_ENDPOINT_URL"])
    s3, content = client(gateway.env(), "s3"), (b"\r\n--" + random.Random(0).randbytes(MIB)[1:].replace(b"B", b"")) * 80
    form = s3.generate_presigned_post(bucket, "k")
    assert post(form).send().status == 204
    before = memory(gateway.daemon.process.pid, "VmHWM")
    assert post(form, content).send().status == 204
    assert memory(gateway.daemon.process.pid, "VmHWM") - before < 32 * MIB
    assert post(form, content[: 17 * MIB], after=[("submit", b"Upload")]).send().says(400, "must end with its file")
    assert objects(direct, bucket) == {"k": content}
    direct("s3").delete_object(Bucket=bucket, Key="k")


def test_the_buckets_region_is_found_without_the_permission_to_ask(s3, relay, bucket):
    relay.on(f"HEAD /{bucket}", answer(403, headers={"x-amz-bucket-region": "eu-west-1"}))
    request("PUT", s3.generate_presigned_url("put_object", {"Bucket": bucket, "Key": "k"}), body=b"x").send()
    assert [arrival.scope for arrival in relay.seen("PUT *")] == [("eu-west-1", "s3")]


def test_buckets_regions_are_asked_for_at_the_pace_of_lookups_and_remembered(serve, relay, name):
    # One a second, and three at once.
    s3 = client(serve(EVERYTHING, "--lookup-share", "1").env(), "s3", signature_version=None)
    relay.on("HEAD /*", answer(403, headers={"x-amz-bucket-region": "eu-west-1"}), math.inf)
    relay.on("GET /*", answer(200), math.inf)
    started = time.monotonic()
    for number in range(6):
        url = s3.generate_presigned_url("get_object", {"Bucket": f"{name}-{number}", "Key": "k"})
        assert [request("GET", url).send().status for _ in range(2)] == [200, 200]
    assert time.monotonic() - started > 2.5
    assert relay.count("HEAD /*") < 12
    assert {arrival.scope for arrival in relay.seen("GET /*/k")} == {("eu-west-1", "s3")}
