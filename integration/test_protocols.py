"""Requests that broke other AWS proxies."""

import gzip
import json
import math
import random
import struct
import threading
import zlib
from dataclasses import replace

import pytest

from harness import raw
from harness.relay import Reply, answer
from harness.resources import archive, make_function, make_table
from harness.rules import EVERYTHING, forbid
from harness.sdk import attempt, client, expect


@pytest.fixture
def env(serve):
    return serve(EVERYTHING).env()


def scope(arrival):
    """The region and service that a request was signed for."""
    return tuple(arrival.headers["authorization"].split("/")[2:4])


def test_three_protocols_give_one_operation(serve):
    gateway = serve('@id("ask") @hold("Ask") permit (principal, action, resource);')
    env = gateway.env()
    for request in [
        raw.query(env, "monitoring", "2010-08-01", "ListMetrics", Namespace="n"),
        raw.json_rpc(env, "monitoring", "GraniteServiceVersion20100801.ListMetrics", '{"Namespace":"n"}', "1.0"),
        raw.cbor(env, "ListMetrics", b"\xa1\x69Namespace\x61n"),
    ]:
        assert request.signed().send().says(403, "CountersignHeld")
    assert (gateway.hold()["operation"], gateway.hold()["params"]) == ("cloudwatch:ListMetrics", {"Namespace": "n"})


def test_an_encoded_slash_stays_inside_a_lambda_label(gateway):
    request = raw.Request(gateway.env(), "lambda", "DELETE", "/2015-03-31/functions/f%2Faliases%2Fa")
    assert request.signed().send().says(403, "CountersignHeld")
    hold = gateway.hold()
    assert (hold["operation"], hold["params"]) == ("lambda:DeleteFunction", {"FunctionName": "f/aliases/a"})


def test_a_fifty_megabyte_function(env, direct, name):
    make_function(direct, name)
    code = archive(random.Random(0).randbytes(49_990_000))
    client(env, "lambda").update_function_code(FunctionName=name, ZipFile=code)
    assert direct("lambda").get_function_configuration(FunctionName=name)["CodeSize"] == len(code)
    direct("lambda").delete_function(FunctionName=name)


def event(kind, payload):
    fields = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f"!B{len(k)}sBH", len(k), k.encode(), 7, len(v)) + v.encode() for k, v in fields.items()
    )
    prelude = struct.pack("!II", len(headers) + len(payload) + 16, len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


def test_each_event_arrives_as_it_is_sent(env, relay):
    heard = threading.Semaphore(0)

    def one_event_at_a_time(exchange):
        head = (
            b"HTTP/1.1 200 OK\r\ncontent-type: application/vnd.amazon.eventstream\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        exchange.connection.sendall(head)
        for number in range(3):
            message = event("PayloadChunk", b"%d" % number)
            exchange.connection.sendall(b"%x\r\n%s\r\n" % (len(message), message))
            if not heard.acquire(timeout=20):
                return
        exchange.connection.sendall(b"0\r\n\r\n")

    relay.on("POST *streaming-invocations", one_event_at_a_time)
    payloads = []
    for chunk in client(env, "lambda").invoke_with_response_stream(FunctionName="f")["EventStream"]:
        payloads.append(chunk["PayloadChunk"]["Payload"])
        heard.release()
    assert payloads == [b"0", b"1", b"2"]


@pytest.mark.parametrize("text", ["plain", "aws_secret_access_key=" + "a1B" * 13 + "c"], ids=["untouched", "screened"])
def test_dynamodbs_checksum_holds_when_the_client_accepts_gzip(env, relay, direct, name, text):
    def as_dynamodb_answers(exchange):
        body, headers = exchange.forward().body, {}
        if "gzip" in exchange.arrival.headers.get("accept-encoding", ""):
            body, headers = gzip.compress(body), {"content-encoding": "gzip"}
        return Reply(200, body, headers | {"x-amz-crc32": str(zlib.crc32(body))})

    make_table(direct, name)
    direct("dynamodb").put_item(TableName=name, Item={"id": {"S": "a"}, "text": {"S": f"{text} {'x ' * 100_000}"}})
    relay.on("Scan", as_dynamodb_answers)
    scan = raw.json_rpc(env, "dynamodb", "DynamoDB_20120810.Scan", json.dumps({"TableName": name}), "1.0")
    scanned = scan.plus(("accept-encoding", "gzip")).signed().send()
    assert (scanned.status, scanned.headers["x-amz-crc32"]) == (200, str(zlib.crc32(scanned.body)))


def test_a_gzipped_request_is_read_by_the_rules(serve, relay):
    rules = EVERYTHING + forbid("cloudwatch:PutMetricData", 'context.params.Namespace == "billing"')
    cloudwatch = client(serve(rules).env(), "cloudwatch", request_min_compression_size_bytes=1)
    data = [{"MetricName": "m", "Value": 1}]
    expect("CountersignDenied", cloudwatch.put_metric_data, Namespace="billing", MetricData=data)
    expect("OK", cloudwatch.put_metric_data, Namespace="app", MetricData=data)
    assert relay.changes() == ["PutMetricData"]


@pytest.mark.parametrize(
    ("service", "method", "region", "signed_for"),
    [
        ("iam", "list_roles", "us-west-2", ("us-east-1", "iam")),
        ("iam", "list_roles", "cn-northwest-1", ("cn-north-1", "iam")),
        ("iam", "list_roles", "us-gov-east-1", ("us-gov-west-1", "iam")),
        ("route53", "list_hosted_zones", "eu-west-1", ("us-east-1", "route53")),
        ("sqs", "list_queues", "eu-west-1", ("eu-west-1", "sqs")),
        ("ecr", "describe_repositories", "eu-west-1", ("eu-west-1", "ecr")),
    ],
)
def test_the_upstream_scope_comes_from_awss_endpoint_rules(env, relay, service, method, region, signed_for):
    expect("OK", getattr(client(env, service, region=region), method))
    assert scope(relay.arrivals[-1]) == signed_for


def test_calls_that_prefix_the_host_reach_the_gateway(serve, relay):
    gateway = serve(
        forbid("stepfunctions:*") + '@id("b") forbid (principal, action in Action::"s3control:*", resource);'
    )
    machine = "arn:aws:states:us-east-1:000000000000:stateMachine:m"
    for command in [
        ["stepfunctions", "start-sync-execution", "--state-machine-arn", machine],
        ["s3control", "list-jobs", "--account-id", "000000000000"],
    ]:
        assert "CountersignDenied" in gateway.agent_shell("aws", *command, check=False).stderr


def test_a_redirect_never_takes_the_client_away(env, relay, upstream, direct, bucket):
    away = f"{upstream.env['AWS_ENDPOINT_URL']}/{bucket}/k"
    relay.on("GET */k", answer(307, "<Error><Code>TemporaryRedirect</Code></Error>", {"location": away}), math.inf)
    redirected = raw.Request(env, "s3", "GET", f"/{bucket}/k").signed().send()
    assert redirected.headers["location"] is None
    assert attempt(client(env, "s3").get_object, Bucket=bucket, Key="k").action


def test_a_member_newer_than_the_catalog_makes_a_change_a_hold(serve, relay):
    gateway = serve(EVERYTHING)
    request = raw.json_rpc(gateway.env(), "sqs", "AmazonSQS.CreateQueue", '{"QueueName":"a","Novelty":1}', "1.0")
    assert request.signed().send().says(403, "CountersignHeld")
    assert ("Novelty" in str(gateway.hold()), relay.changes()) == (True, [])


def test_a_query_request_may_be_a_get(env):
    request = raw.query(env, "iam", "2010-05-08", "ListUsers")
    as_get = replace(request, method="GET", target=f"/?{request.body.decode()}", headers=(), body=b"")
    assert as_get.signed().send().says(200, "administrator")
