"""A plan's file may be made to mislead. Nothing passes that its card did not show."""

import json

import pytest

from harness.plans import approved, change, held, terraform
from harness.processes import ROOT
from harness.relay import answer
from harness.resources import make_role
from harness.rules import forbid, permit
from harness.sdk import attempt, client, expect

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()
NEW = {"id": True, "arn": True}
POLICY = json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "s3:*", "Resource": "*"}]})
SUBSCRIBED = "<SubscribeResponse><SubscribeResult></SubscribeResult></SubscribeResponse>"


def shown(gateway, card):
    return gateway.command("show", card["id"]).stdout


def subscription(topic, protocol):
    after = {"topic_arn": topic, "protocol": protocol}
    return change("aws_sns_topic_subscription.s", "create", after=after, after_unknown={"endpoint": True})


@pytest.mark.parametrize(
    ("kind", "service", "make", "member"),
    [("aws_sqs_queue", "sqs", "create_queue", "QueueName"), ("aws_iam_user", "iam", "create_user", "UserName")],
)
def test_a_role_is_not_the_plans_for_having_the_name_of_something_new(
    gateway, direct, relay, name, kind, service, make, member
):
    make_role(direct, name)
    new = change(f"{kind}.new", "create", after={"name": name}, after_unknown=NEW)
    policy = change(
        "aws_iam_role_policy.p", "create", after={"name": "p", "policy": POLICY}, after_unknown={"role": True}
    )
    approved(gateway, terraform(new, policy, p={"role": ["local.role"]}))
    expect("OK", getattr(client(gateway.env(), service), make), **{member: name})
    put = client(gateway.env(), "iam").put_role_policy
    refusal = expect("CountersignHeld", put, RoleName=name, PolicyName="p", PolicyDocument=POLICY)
    assert (f"iam:role {name} was not on its card" in refusal.message, relay.count("PutRolePolicy")) == (True, 0)


def test_a_namesake_in_another_region_is_not_the_plans(gateway, direct, relay, name):
    far = {"region": "eu-west-1"}
    direct("logs", **far).create_log_group(logGroupName=name)
    group = change("aws_cloudwatch_log_group.g", "create", after={"name": name}, after_unknown=NEW)
    after, unknown = {"name": "s", "region": "eu-west-1"}, {"log_group_name": True}
    stream = change("aws_cloudwatch_log_stream.s", "create", after=after, after_unknown=unknown)
    approved(gateway, terraform(group, stream, s={"log_group_name": ["aws_cloudwatch_log_group.g.id"]}))
    expect("OK", client(gateway.env(), "logs").create_log_group, logGroupName=name)
    create = client(gateway.env(), "logs", **far).create_log_stream
    assert "only a name in common" in expect("CountersignHeld", create, logGroupName=name, logStreamName="s").message
    assert relay.changes() == ["CreateLogGroup"]


@pytest.mark.parametrize(("account", "code"), [("999999999999", "CountersignHeld"), ("000000000000", "OK")])
def test_what_the_file_says_an_existing_resource_is_called_counts_only_if_aws_agrees(
    gateway, direct, queue, name, account, code
):
    topic, arn = direct("sns").create_topic(Name=name)["TopicArn"], f"arn:aws:sqs:us-east-1:{account}:{name}"
    before = {"id": queue, "url": queue, "name": name, "delay_seconds": 0}
    update = change(
        "aws_sqs_queue.q", "update", before | {"arn": arn}, before | {"delay_seconds": 5}, after_unknown={"arn": True}
    )
    card = approved(gateway, terraform(update, subscription(topic, "sqs"), s={"endpoint": ["aws_sqs_queue.q.arn"]}))
    assert "EXISTS ALREADY" not in shown(gateway, card)
    expect(code, client(gateway.env(), "sns").subscribe, TopicArn=topic, Protocol="sqs", Endpoint=arn)


@pytest.mark.parametrize("attribute", ["arn", "name"])
@pytest.mark.parametrize(
    ("protocol", "endpoint"),
    [
        ("https", "https://{}-theirs.s3.amazonaws.com/x"),
        ("https", "https://{}.s3.amazonaws.com/x"),
        ("email", "{}@example.invalid"),
    ],
)
def test_a_destination_is_not_built_from_a_resource_for_having_its_name(
    gateway, direct, relay, name, attribute, protocol, endpoint
):
    topic = direct("sns").create_topic(Name=name)["TopicArn"]
    queue = change("aws_sqs_queue.q", "create", after={"name": name}, after_unknown=NEW)
    references = [f"aws_sqs_queue.q.{attribute}", "aws_sqs_queue.q.id"][: 1 + (attribute == "name")]
    approved(gateway, terraform(queue, subscription(topic, protocol), s={"endpoint": references}))
    client(gateway.env(), "sqs").create_queue(QueueName=name)
    relay.on("Subscribe", answer(200, SUBSCRIBED))
    subscribe = client(gateway.env(), "sns").subscribe
    expect("CountersignHeld", subscribe, TopicArn=topic, Protocol=protocol, Endpoint=endpoint.format(name))
    assert relay.changes() == ["CreateQueue"]


def test_the_card_has_the_role_of_a_step_and_another_role_is_another_plan(gateway, name):
    def as_role(role):
        plan = terraform(change("aws_sqs_queue.q", "create", after={"name": name}))
        arn = {"constant_value": f"arn:aws:iam::000000000000:role/{role}"}
        plan["configuration"]["provider_config"] = {"aws": {"expressions": {"assume_role": [{"role_arn": arn}]}}}
        plan["configuration"]["root_module"]["resources"] = [
            {"address": "aws_sqs_queue.q", "provider_config_key": "aws"}
        ]
        return plan

    first = approved(gateway, as_role("first"))
    assert "runs as arn:aws:iam::000000000000:role/first" in shown(gateway, first)
    assert held(gateway, as_role("second"))["id"] != first["id"]


def test_a_setting_that_the_file_leaves_out_and_its_call_may_empty_is_among_the_changes(gateway, direct, name):
    url = direct("sqs").create_queue(QueueName=name, Attributes={"KmsMasterKeyId": "alias/k"})["QueueUrl"]
    before = {"id": url, "url": url, "name": name, "delay_seconds": 0}
    card = held(gateway, terraform(change("aws_sqs_queue.q", "update", before, before | {"delay_seconds": 5})))
    changes = [line for line in shown(gateway, card).splitlines() if f"{name}: " in line]
    assert any("KmsMasterKeyId" in line and "alias/k" in line for line in changes)
    assert not any("Fifo" in line for line in changes)


def test_a_step_whose_calls_are_not_known_is_never_said_to_be_done(gateway):
    card = approved(gateway, terraform(change("aws_made_up.a", "delete", {"id": "a"})))
    assert "not tracked: DELETE aws_made_up.a" in shown(gateway, card)
    assert "0 of 1 step done" in shown(gateway, card)


@pytest.mark.parametrize(
    "rules", ["", permit("events:PutRule"), forbid("events:PutRule")], ids=["", "permit", "forbid"]
)
def test_sensitive_values_are_in_no_record_whatever_becomes_of_their_call(serve, name, rules):
    gateway = serve(DEFAULT)
    pattern = '{\n  "source": ["a"],\n  "detail": {"word": ["alpha plain words"]}\n}'
    rule = change(
        "aws_cloudwatch_event_rule.r",
        "create",
        after={"name": name, "event_pattern": pattern},
        after_unknown={"description": True},
        after_sensitive={"event_pattern": True, "description": True},
    )
    password = change("random_password.p", "create", after={}, after_unknown={"result": True})
    card = approved(gateway, terraform(rule, password, r={"description": ["random_password.p.result"]}))
    gateway.reload(DEFAULT + rules)
    sent = {
        "Name": name,
        "EventPattern": json.dumps(json.loads(pattern), sort_keys=True),
        "Description": "bravo plain words",
    }
    put = client(gateway.env(), "events").put_rule
    codes = [attempt(put, **sent, **more).code for more in ({"ScheduleExpression": "rate(1 hour)"}, {})]
    assert codes[1] == ("CountersignDenied" if "forbid" in rules else "OK")
    written = shown(gateway, card) + json.dumps(gateway.log()) + gateway.stored_bytes().decode(errors="replace")
    assert "plain words" not in written
