"""The calls that are measured, and what the stub answers them with."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from harness import raw
from harness.loads import QUEUE, log_events, send_message
from harness.processes import Env

# What every SDK adds. The gateway stores a change's invocation id, to know a retry by it.
SDK_HEADERS = (
    ("user-agent", "Boto3/1.45.11 md/Botocore#1.45.11 ua/2.1 os/linux lang/python#3.13 Botocore/1.45.11"),
    ("amz-sdk-invocation-id", "INVOCATION"),
    ("amz-sdk-request", "attempt=1"),
)


@dataclass(frozen=True)
class Workload:
    """`request` makes a different call for each number."""

    request: Callable[[Env, int], raw.Request]
    content_type: str
    answer: bytes
    headers: raw.Headers = SDK_HEADERS


IDENTITY = (
    b"<GetCallerIdentityResponse><GetCallerIdentityResult><Account>000000000000</Account>"
    b"<Arn>arn:aws:iam::000000000000:user/bench</Arn><UserId>bench</UserId>"
    b"</GetCallerIdentityResult></GetCallerIdentityResponse>"
)
INSTANCE = (
    b"<item><reservationId>r-0123456789abcdef0</reservationId><ownerId>000000000000</ownerId><instancesSet><item>"
    b"<instanceId>i-0123456789abcdef0</instanceId><imageId>ami-0123456789abcdef0</imageId>"
    b"<instanceState><code>16</code><name>running</name></instanceState><instanceType>t3.micro</instanceType>"
    b"<launchTime>2026-01-01T00:00:00.000Z</launchTime><privateIpAddress>10.0.0.7</privateIpAddress>"
    b"<placement><availabilityZone>us-east-1a</availabilityZone></placement><vpcId>vpc-0123456789abcdef0</vpcId>"
    b"<tagSet><item><key>Name</key><value>web</value></item></tagSet></item></instancesSet></item>"
)
JSON = "application/x-amz-json-1.0"


def _describe_instances(env: Env, number: int) -> raw.Request:
    return raw.query(env, "ec2", "2016-11-15", "DescribeInstances", **{"InstanceId.1": f"i-{number:017x}"})


def _get_item(env: Env, number: int) -> raw.Request:
    body = json.dumps({"TableName": "orders", "Key": {"id": {"S": str(number)}}})
    return raw.json_rpc(env, "dynamodb", "DynamoDB_20120810.GetItem", body, "1.0")


def _one_of_a_mix(env: Env, number: int) -> raw.Request:
    """In turn a message, a notification, an item and an object, each for one of twenty targets."""
    name = f"jobs-{number // 4 % 20}"
    message = {"QueueUrl": QUEUE.replace("jobs", name), "MessageBody": f"job {number}"}
    item = {"TableName": name, "Item": {"id": {"S": str(number)}, "total": {"N": "12.5"}}}
    topic = f"arn:aws:sns:us-east-1:000000000000:{name}"
    return [
        raw.json_rpc(env, "sqs", "AmazonSQS.SendMessage", json.dumps(message), "1.0"),
        raw.query(env, "sns", "2010-03-31", "Publish", TopicArn=topic, Message=f"job {number}"),
        raw.json_rpc(env, "dynamodb", "DynamoDB_20120810.PutItem", json.dumps(item), "1.0"),
        raw.Request(env, "s3", "PUT", f"/{name}/{number}.csv", body=b"1,2,3"),
    ][number % 4]


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _log_events() -> bytes:
    """5 MB, with a secret in one line of a hundred."""
    lines = [
        f"aws_secret_access_key={'a1B' * 13}c" if number % 100 == 0 else f"GET /orders/{number} 200 " + "detail " * 20
        for number in range(22_000)
    ]
    events = [{"logStreamName": "web", "timestamp": 1767225600000, "message": line} for line in lines]
    return _json({"events": events})


READS = {
    "ec2": Workload(
        _describe_instances,
        "text/xml",
        b"<DescribeInstancesResponse><reservationSet>%s</reservationSet></DescribeInstancesResponse>" % INSTANCE,
    ),
    "query": Workload(
        lambda env, number: raw.query(env, "iam", "2010-05-08", "GetUser", UserName=f"user-{number}"),
        "text/xml",
        b"<GetUserResponse><GetUserResult><User><Path>/</Path><UserName>user</UserName>"
        b"<Arn>arn:aws:iam::000000000000:user/user</Arn></User></GetUserResult></GetUserResponse>",
    ),
    "json": Workload(
        _get_item, JSON, _json({"Item": {"id": {"S": "1"}, "total": {"N": "12.5"}, "note": {"S": "x" * 200}}})
    ),
    "rest-json": Workload(
        lambda env, number: raw.Request(env, "lambda", "GET", f"/2015-03-31/functions/f{number}/configuration"),
        "application/json",
        _json({"FunctionName": "f", "Runtime": "python3.12", "Handler": "main.handle", "MemorySize": 128}),
    ),
    "rest-xml": Workload(
        lambda env, number: raw.Request(env, "s3", "GET", f"/reports?list-type=2&prefix={number}"),
        "application/xml",
        b"<ListBucketResult><Name>reports</Name><Contents><Key>1.csv</Key><Size>9</Size></Contents></ListBucketResult>",
    ),
    "cbor": Workload(
        lambda env, number: raw.cbor(env, "ListMetrics", b"\xa1\x69Namespace\x69%09d" % number),
        "application/cbor",
        b"\xa1\x67Metrics\x81\xa2\x69Namespace\x63app\x6aMetricName\x67latency",
    ),
}
# The one answer also serves the gateway's own lookups of the queue.
WRITE = Workload(
    lambda env, number: send_message(env, f"job {number}"),
    JSON,
    _json({"MessageId": "1", "QueueUrl": QUEUE, "Attributes": {"QueueArn": "arn:aws:sqs:us-east-1:000000000000:jobs"}}),
)
LARGE_ANSWER = Workload(log_events, "application/x-amz-json-1.1", _log_events())
TABLE = {"TableArn": "arn:aws:dynamodb:us-east-1:000000000000:table/jobs", "KeySchema": [{"AttributeName": "id"}]}
MIXED = Workload(_one_of_a_mix, JSON, _json(json.loads(WRITE.answer) | {"Table": TABLE}))
# A topic with no attributes would count as absent, and the gateway would wait for it to show.
MIXED_ANSWERS = """
    if ($http_authorization ~ /s3/) { return 200 '<Tagging><TagSet/></Tagging>'; }
    if ($http_authorization ~ /sns/) {
        return 200 '<Response><GetTopicAttributesResult><Attributes><entry><key>Owner</key><value>0</value></entry>
            </Attributes></GetTopicAttributesResult></Response>';
    }"""
