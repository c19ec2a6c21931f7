"""A request that is not provably the agent's, or that could be read two ways, goes nowhere."""

from dataclasses import replace
from datetime import timedelta

import pytest

from harness import raw
from harness.marks import on_both
from harness.rules import EVERYTHING
from harness.sdk import client, expect


@pytest.fixture
def env(serve):
    return serve(EVERYTHING).env()


@pytest.fixture
def create_topic(env, name):
    return raw.query(env, "sns", "2010-03-31", "CreateTopic", Name=name)


@on_both
def test_a_good_request_is_signed_again_with_the_gateways_keys(create_topic, env, relay, upstream):
    answer = create_topic.signed().send()
    assert (answer.status, relay.changes()) == (200, ["CreateTopic"])
    headers = str(relay.seen("CreateTopic")[0].headers)
    assert f"Credential={upstream.credentials['AWS_ACCESS_KEY_ID']}/" in headers
    assert env["AWS_ACCESS_KEY_ID"] not in headers


def test_agent_keys_are_worthless_at_the_upstream(env, upstream):
    around = {**env, "AWS_ENDPOINT_URL": upstream.env["AWS_ENDPOINT_URL"]}
    expect("InvalidClientTokenId", client(around, "iam").list_roles)


@pytest.mark.parametrize(
    ("variable", "code"),
    [("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"), ("AWS_ACCESS_KEY_ID", "InvalidClientTokenId")],
)
def test_wrong_keys(env, relay, name, variable, code):
    wrong = {**env, variable: env[variable][:-4] + "2222"}
    assert expect(code, client(wrong, "sns").create_topic, Name=name).action
    assert relay.changes() == []


def test_no_signature(create_topic, relay):
    assert create_topic.plus(("host", "127.0.0.1")).send().says(403, "MissingAuthenticationToken")
    assert relay.changes() == []


@pytest.mark.parametrize("minutes", [16, -16])
def test_a_signature_from_another_time(create_topic, relay, minutes):
    assert create_topic.signed(age=timedelta(minutes=minutes)).send().says(403, "Signature expired")
    assert relay.changes() == []


def test_anything_changed_after_signing(create_topic, relay):
    signed = create_topic.signed()
    for changed in [
        replace(signed, body=signed.body + b"x"),
        replace(signed, target="/?Tags.member.1.Key=k"),
        replace(signed, headers=(("content-type", "application/x-www-form-urlencoded"), *signed.headers[1:])),
    ]:
        assert changed.send().says(403, "SignatureDoesNotMatch")
    assert relay.changes() == []


@pytest.mark.parametrize(
    ("target", "extra"),
    [
        ("/", "&Name=other"),
        ("/", "&N%61me=other"),
        ("/", "&name=other"),
        ("/", "&Action=ListTopics"),
        ("/?Action=ListTopics", ""),
        ("/?Name=other", ""),
    ],
)
def test_a_form_that_says_something_twice(create_topic, relay, target, extra):
    request = replace(create_topic, target=target, body=create_topic.body + extra.encode())
    assert request.signed().send().says(403, "CountersignRefused")
    assert relay.count("*Topic*") == 0


@pytest.mark.parametrize("second", ["QueueName", "Queue\\u004eame", "queueName"])
def test_json_that_says_something_twice(env, relay, second):
    request = raw.json_rpc(env, "sqs", "AmazonSQS.CreateQueue", f'{{"QueueName":"a","{second}":"b"}}', "1.0")
    assert request.signed().send().says(403, "CountersignRefused")
    assert relay.changes() == []


def test_two_operation_headers(env, relay):
    request = raw.json_rpc(env, "sqs", "AmazonSQS.ListQueues", '{"QueueName":"a"}', "1.0")
    assert request.plus(("x-amz-target", "AmazonSQS.CreateQueue")).signed().send().says(403, "CountersignRefused")
    assert relay.count("*Queue*") == 0


def test_an_unknown_operation(env, relay):
    assert raw.query(env, "sns", "2010-03-31", "ListWishes").signed().send().says(403, "CountersignRefused")
    assert relay.count("ListWishes") == 0


def test_a_header_that_the_rules_cannot_see_is_not_passed_on(create_topic, relay):
    assert create_topic.plus(("x-forwarded-for", "192.0.2.1"), ("cookie", "a=b")).signed().send().status == 200
    headers = relay.seen("CreateTopic")[0].headers
    assert (headers["x-forwarded-for"], headers["cookie"]) == (None, None)
