"""S3 through the gateway is S3, at an upstream that checks signatures."""

import base64
import hashlib
import io
import random
import socket
import time
import zlib
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from boto3.s3.transfer import TransferConfig

from harness import raw
from harness.marks import on_both
from harness.processes import memory
from harness.resources import objects
from harness.rules import EVERYTHING, forbid
from harness.sdk import client, expect

MIB = 1 << 20
BODY = random.Random(0).randbytes(200_000)
NO_SECRET = forbid("s3:GetObject", 'context.params.Key == "secret"')


@pytest.fixture
def env(serve):
    return serve(EVERYTHING + NO_SECRET).env()


@pytest.fixture
def put(env, bucket):
    return raw.Request(env, "s3", "PUT", f"/{bucket}/k", (), BODY)


def crc32(data):
    return base64.b64encode(zlib.crc32(data).to_bytes(4)).decode()


def with_trailer(put):
    chunk = b"%x\r\n%s\r\n" % (len(put.body), put.body) if put.body else b""
    framed = chunk + b"0\r\nx-amz-checksum-crc32:%s\r\n\r\n" % crc32(put.body).encode()
    return (
        replace(put, body=framed)
        .plus(("content-encoding", "aws-chunked"), ("x-amz-trailer", "x-amz-checksum-crc32"))
        .plus(("x-amz-decoded-content-length", str(len(put.body))))
        .signed(payload="STREAMING-UNSIGNED-PAYLOAD-TRAILER")
    )


def flipped(request, at):
    return replace(request, body=request.body[:at] + bytes([request.body[at] ^ 1]) + request.body[at + 1 :])


def fetch(env, url, method="GET", body=b""):
    parts = urlsplit(url)
    return raw.Request(env, "s3", method, f"{parts.path}?{parts.query}", (("host", parts.netloc),), body).send()


@on_both
def test_awkward_keys_are_kept_apart_and_unchanged(env, direct, bucket):
    keys = ["a b.txt", "11:23/x", "m@2x.png", "t%2F.txt", "t/.txt", "a+b", "q?x=1#f", "é/名", "a//b", "~*'()&=;,$!"]
    s3 = client(env, "s3")
    for key in keys:
        s3.put_object(Bucket=bucket, Key=key, Body=key.encode())
    assert objects(direct, bucket) == objects(lambda _: s3, bucket) == {key: key.encode() for key in keys}


def test_a_key_that_a_server_might_shorten_is_refused(env, relay, bucket):
    expect("CountersignRefused", client(env, "s3").put_object, Bucket=bucket, Key="a/../b", Body=b"x")
    assert relay.changes() == []


@pytest.mark.parametrize("path", ["/{}/secret", "/{}/%73ecret", "/{}%2Fsecret", "/{}/secret?x-id=ListObjects"])
def test_no_spelling_of_a_forbidden_key_is_fetched(env, relay, bucket, path):
    assert raw.Request(env, "s3", "GET", path.format(bucket)).signed().send().says(403, "Countersign")
    assert relay.count("GET *ecret*") == 0


def test_a_subresource_is_its_own_operation_and_an_unknown_one_is_refused(serve, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="k", Body=b"x")
    gateway = serve(EVERYTHING)
    tagging, nosuch = (
        raw.Request(gateway.env(), "s3", "DELETE", f"/{bucket}/k?{query}").signed().send()
        for query in ["tagging", "nosuch"]
    )
    assert gateway.json("show", tagging.headers["x-countersign-action"])["operation"] == "s3:DeleteObjectTagging"
    assert (tagging.status, nosuch.says(403, "CountersignRefused"), objects(direct, bucket)) == (204, True, {"k": b"x"})


def test_an_unsorted_query(env, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="apple", Body=b"x")
    assert raw.Request(env, "s3", "GET", f"/{bucket}?prefix=a&list-type=2").signed().send().says(200, "apple")


def test_a_bucket_in_the_host(serve, direct, bucket):
    env = serve(EVERYTHING).env()
    host = f"{bucket}.localhost:{urlsplit(env['AWS_ENDPOINT_URL']).port}"
    assert raw.Request(env, "s3", "PUT", "/key", (("host", host),), b"x").signed().send().status == 200
    assert objects(direct, bucket) == {"key": b"x"}


SIGNING_FORMS = {
    "hashed": lambda put: put.signed(),
    "unsigned": lambda put: put.signed(payload="UNSIGNED-PAYLOAD"),
    "signed-chunks": lambda put: put.signed_in_chunks(65536),
    "signed-trailer": lambda put: put.signed_in_chunks(9000, ("x-amz-checksum-crc32", crc32(put.body))),
    "trailer": with_trailer,
}


@pytest.mark.parametrize("form", SIGNING_FORMS)
def test_every_way_of_signing_a_payload(put, direct, bucket, form):
    assert SIGNING_FORMS[form](put).send().status == 200
    assert SIGNING_FORMS[form](replace(put, target=f"/{bucket}/empty", body=b"")).send().status == 200
    assert objects(direct, bucket) == {"k": BODY, "empty": b""}


@pytest.mark.parametrize("form", ["signed-chunks", "signed-trailer"])
@pytest.mark.parametrize("content", [BODY, b"x", b""], ids=len)
def test_signed_chunks_are_signed_again_with_the_gateways_key(put, upstream, relay, form, content):
    assert SIGNING_FORMS[form](replace(put, body=content)).send().status == 200
    (sent,) = relay.seen("PUT *")
    chunks, rest = [], sent.body
    while size := int(rest.partition(b";")[0], 16):
        rest = rest.partition(b"\r\n")[2]
        chunks, rest = [*chunks, rest[:size]], rest[size + 2 :]
    trailer = ("x-amz-checksum-crc32", crc32(content)) if form == "signed-trailer" else None
    headers = tuple((name.lower(), value) for name, value in sent.headers.items())
    assert sent.body == raw.Request(upstream.credentials, "s3", "PUT", sent.target, headers).framed(chunks, trailer)
    assert b"".join(chunks) == content
    assert all(len(chunk) >= 8192 for chunk in chunks[:-1])


@pytest.mark.parametrize("form", ["hashed", "signed-chunks", "signed-trailer", "trailer"])
def test_one_changed_byte_stores_nothing(put, relay, direct, bucket, form):
    for at in [1000, 199_000]:
        assert flipped(SIGNING_FORMS[form](put), at).send().status in (400, 403)
    assert (relay.changes(), objects(direct, bucket)) == ([], {})


def test_an_upload_that_trickles_in_takes_little_memory(serve, direct, bucket):
    gateway = serve(EVERYTHING)
    put = raw.Request(gateway.env(), "s3", "PUT", f"/{bucket}/k", (), BODY[:10_000]).signed_in_chunks(65536)
    assert put.send().status == 200
    before = memory(gateway.daemon.process.pid, "VmHWM")
    with put.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(put.head())
        for at in range(len(put.body)):
            connection.sendall(put.body[at : at + 1])
            time.sleep(0.0002)
        assert raw.read_answer(connection, "PUT").status == 200
    assert memory(gateway.daemon.process.pid, "VmHWM") - before < 12 * MIB
    assert objects(direct, bucket) == {"k": BODY[:10_000]}


def test_content_md5_is_signed_upstream(put, relay):
    md5 = base64.b64encode(hashlib.md5(BODY).digest()).decode()
    assert put.plus(("content-md5", md5)).signed().send().status == 200
    (sent,) = relay.seen("PUT *")
    assert (sent.headers["content-md5"], "content-md5;" in sent.headers["authorization"]) == (md5, True)


def test_expect_continue_is_answered(put, direct, bucket):
    request = put.signed().plus(("expect", "100-continue"))
    with request.connect() as connection:
        connection.sendall(request.head())
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")
        connection.sendall(request.body)
        assert raw.read_answer(connection, "PUT").status == 200
    assert objects(direct, bucket) == {"k": BODY}


def test_a_denial_comes_before_the_body(serve, bucket):
    env = serve(forbid("change")).env()
    # The first call loads S3's model, which on a busy machine takes longer than a client waits to go on.
    assert raw.Request(env, "s3", "PUT", f"/{bucket}/first").signed().send().status == 403
    request = raw.Request(env, "s3", "PUT", f"/{bucket}/k", (("expect", "100-continue"),), BODY).signed()
    with request.connect() as connection:
        connection.sendall(request.head())
        assert connection.recv(4096).startswith(b"HTTP/1.1 403")


@on_both
def test_metadata_ranges_and_conditions(env, direct, bucket):
    s3, place = client(env, "s3"), {"Bucket": bucket, "Key": "k"}
    etag = s3.put_object(**place, Body=BODY, Metadata={"by": "a  b"}, ContentType="a/b", CacheControl="no-store")[
        "ETag"
    ]
    through, around = (dict(each.head_object(**place), ResponseMetadata=None) for each in [s3, direct("s3")])
    assert (through, through["ContentType"], through["ContentLength"]) == (around, "a/b", len(BODY))
    assert s3.get_object(**place, Range="bytes=10-19")["Body"].read() == BODY[10:20]
    expect("304", s3.get_object, **place, IfNoneMatch=etag)
    expect("PreconditionFailed", s3.put_object, **place, Body=b"x", IfNoneMatch="*")


def test_a_copys_source_is_a_target(serve, relay, direct, bucket):
    for key in ["public", "private"]:
        direct("s3").put_object(Bucket=bucket, Key=key, Body=key.encode())
    s3 = client(serve(EVERYTHING + forbid("s3:*", 'resource.arn like "*/private"')).env(), "s3")
    expect("CountersignDenied", s3.copy_object, Bucket=bucket, Key="copy", CopySource=f"{bucket}/private")
    expect("OK", s3.copy_object, Bucket=bucket, Key="copy", CopySource=f"{bucket}/public")
    assert (objects(direct, bucket)["copy"], len(relay.changes())) == (b"public", 1)


def test_a_presigned_url_is_a_call_by_its_agent(serve, direct, bucket):
    direct("s3").put_object(Bucket=bucket, Key="a b", Body=b"x")
    gateway = serve(EVERYTHING + NO_SECRET)
    allowed, forbidden = (
        fetch(gateway.env(), gateway.agent_shell("aws", "s3", "presign", f"s3://{bucket}/{key}").stdout.strip())
        for key in ["a b", "secret"]
    )
    assert (allowed.body, forbidden.says(403, "CountersignDenied")) == (b"x", True)
    shown = gateway.json("show", allowed.headers["x-countersign-action"])
    assert (shown["agent"], shown["operation"]) == ("agent", "s3:GetObject")


def test_a_presigned_upload_is_for_its_key_and_its_time(env, direct, bucket):
    url = client(env, "s3").generate_presigned_url("put_object", {"Bucket": bucket, "Key": "k"})
    assert fetch(env, url.replace("/k?", "/other?"), "PUT", b"x").says(403, "SignatureDoesNotMatch")
    assert fetch(env, url.replace("Expires=3600", "Expires=7200"), "PUT", b"x").says(403, "SignatureDoesNotMatch")
    assert (fetch(env, url, "PUT", b"x").status, objects(direct, bucket)) == (200, {"k": b"x"})


@pytest.mark.parametrize("form", SIGNING_FORMS)
def test_a_held_upload_is_bound_to_its_content(gateway, direct, bucket, form):
    put = raw.Request(gateway.env(), "s3", "PUT", f"/{bucket}/k", (), BODY)
    assert SIGNING_FORMS[form](put).send().says(403, "CountersignHeld")
    gateway.approve()
    assert SIGNING_FORMS[form](flipped(put, 1000)).send().status == 403
    assert objects(direct, bucket) == {}
    assert SIGNING_FORMS[form](put).send().status == 200
    assert objects(direct, bucket) == {"k": BODY}


@on_both
def test_one_approval_covers_a_multipart_upload(serve, relay, direct, bucket, background):
    gateway, content = serve(wait=None), random.Random(1).randbytes(11 * MIB)
    parts = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    upload = background(client(gateway.env(), "s3").upload_fileobj, io.BytesIO(content), bucket, "big", Config=parts)
    assert gateway.approve()["operation"] == "s3:CreateMultipartUpload"
    upload.result(60)
    assert (relay.count("PUT *partNumber*"), objects(direct, bucket)) == (3, {"big": content})


def test_that_approval_covers_no_other_upload(gateway, relay, direct, bucket):
    s3, place = client(gateway.env(), "s3"), {"Bucket": bucket, "Key": "big"}
    expect("CountersignHeld", s3.create_multipart_upload, **place)
    gateway.approve()
    ours, theirs = (each.create_multipart_upload(**place)["UploadId"] for each in [s3, direct("s3")])
    part = {**place, "PartNumber": 1, "Body": b"x"}
    expect("CountersignHeld", s3.upload_part, **part, UploadId=theirs)
    expect("CountersignHeld", client(gateway.env("other"), "s3").upload_part, **part, UploadId=ours)
    assert relay.count("PUT *") == 0


def test_large_bodies_stream_through_little_memory(serve, upstream, bucket):
    gateway, content = serve(EVERYTHING, upstream=upstream.env["AWS_ENDPOINT_URL"]), BODY * 700
    s3 = client(gateway.env(), "s3")
    s3.put_object(Bucket=bucket, Key="k", Body=b"")
    before = memory(gateway.daemon.process.pid, "VmHWM")
    s3.put_object(Bucket=bucket, Key="k", Body=content)
    assert s3.get_object(Bucket=bucket, Key="k")["Body"].read() == content
    s3.delete_object(Bucket=bucket, Key="k")
    assert memory(gateway.daemon.process.pid, "VmHWM") - before < 32 * MIB
