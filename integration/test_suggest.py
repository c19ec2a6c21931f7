"""`rules suggest`: drafts from what people approved, run on a real gateway."""

import json
import os
import re
import tomllib
from collections import Counter

import pytest

from harness import plans
from harness.accounts import IDS, client_in
from harness.browsers import go_to, see
from harness.history import Call, DataTeam, Person, WebTeam
from harness.processes import ROOT
from harness.resources import messages, objects, queues
from harness.sdk import client, expect

DEFAULT = (ROOT / "rules" / "default.cedar").read_text()
# The figures in docs/accuracy.md are the sums for 11-15, which the code was not tuned to.
FIRST, LAST = map(int, os.environ.get("SUGGEST_SEEDS", "1-1").split("-"))


@pytest.fixture
def gateway(serve):
    """With a copy of the default rules, for drafts to go beside."""
    return serve(DEFAULT)


@pytest.fixture
def person(gateway):
    return Person(gateway)


def suggest(gateway, *flags):
    return gateway.command("rules", "suggest", *flags).stdout


def prose(cedar):
    return " ".join(word for line in cedar.splitlines() if line.startswith("//") for word in line[2:].split())


def adopt(gateway, *flags):
    """Loads the drafts, once their own tests have passed."""
    out = gateway.home / "drafts"
    drafts = suggest(gateway, "--out", out, *flags)
    print(drafts)
    assert (out / "suggested.cedar").read_text() == drafts
    assert " 0 failed" in gateway.command("rules", "test", out).stdout
    gateway.reload(gateway.rules.read_text() + drafts)
    return drafts


def put(bucket, key, is_routine=True, agent="agent", **more):
    return Call(agent, "s3", "put_object", {"Bucket": bucket, "Key": key, "Body": b"x", **more}, is_routine)


def send(queue, body, is_routine=True):
    return Call("agent", "sqs", "send_message", {"QueueUrl": queue, "MessageBody": str(body)}, is_routine)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
@pytest.mark.parametrize("kind", [WebTeam, DataTeam])
def test_ten_rules_from_the_first_half_save_most_of_the_second_and_release_nothing_rejected(
    gateway, person, relay, direct, name, kind, seed
):
    """Drafts from 60 seeded jobs, and counts the questions in 60 more. The goal is to save 80% of the routine ones.

    Some of `DataTeam`'s seeds miss that, mostly for work that the first half had fewer than three times.
    """
    team = kind(direct, name, seed)
    assert all(person.see_to(call) for call in team.calls(60))
    rules = adopt(gateway).count("@id(")

    def sent():
        return len(relay.changes()) + relay.count("GetSecretValue")

    before = sent()
    asked = [(call, person.see_to(call)) for call in team.calls(60)]
    routine, rejected = ([was_asked for call, was_asked in asked if call.is_routine == it] for it in [True, False])
    print("Still asked:", Counter(call.method for call, was_asked in asked if call.is_routine and was_asked))
    print(
        f"{kind.__name__}, seed {seed}: {rules} rules saved {routine.count(False)} of {len(routine)} routine", end=" "
    )
    print(f"decisions, and released {rejected.count(False)} of {len(rejected)} rejected calls")
    assert rejected == [True] * len(rejected) != []
    assert sent() - before == len(routine)
    assert rules <= 10
    assert routine.count(False) >= 0.8 * len(routine)


def test_a_draft_keeps_out_what_its_history_never_showed_and_stops_at_its_budget(gateway, person, direct, name):
    sqs, outside = client(gateway.env(), "sqs"), direct("sqs")
    for n in range(4):
        assert person.see_to(Call("agent", "sqs", "create_queue", {"QueueName": f"{name}-{n}"}))
        url = sqs.get_queue_url(QueueName=f"{name}-{n}")["QueueUrl"]
        assert person.see_to(Call("agent", "sqs", "delete_queue", {"QueueUrl": url}))
    drafts = adopt(gateway)
    assert "It would have saved 8 decisions" in prose(drafts)
    assert '@after("20/1h")' in drafts

    mine = sqs.create_queue(QueueName=f"{name}-mine")["QueueUrl"]
    outside.tag_queue(QueueUrl=mine, Tags={"env": "prod"})
    theirs = outside.create_queue(QueueName=f"{name}-theirs")["QueueUrl"]
    public = {"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "sqs:*", "Resource": "*"}]}
    expect("CountersignHeld", sqs.delete_queue, QueueUrl=theirs)
    expect("CountersignHeld", sqs.create_queue, QueueName=f"{name}-open", Attributes={"Policy": json.dumps(public)})
    expect("CountersignHeld", sqs.create_queue, QueueName=f"{name}-live", tags={"env": "prod"})
    expect("CountersignHeld", sqs.create_queue, QueueName=f"other-{name}")
    expect("CountersignHeld", client(gateway.env("other"), "sqs").create_queue, QueueName=f"{name}-other")
    expect("CountersignHeld", client(gateway.env(), "sqs", region="eu-west-1").create_queue, QueueName=f"{name}-far")
    expect("CountersignHeld", sqs.delete_queue, QueueUrl=mine)
    for n in range(19):
        expect("OK", sqs.create_queue, QueueName=f"{name}-more-{n}")
    assert "allows 20" in expect("CountersignHeld", sqs.create_queue, QueueName=f"{name}-too-many").message
    assert queues(direct, name) == 21
    # What is in force is not suggested again.
    assert "8 calls that the rules permit now" in prose(suggest(gateway))


def test_a_draft_is_for_one_account_and_never_for_a_production_one(serve_accounts, name):
    gateway = serve_accounts(DEFAULT, "[accounts.dev]\n[accounts.staging]\n[accounts.prod]\nproduction = true")

    def measure(account, code):
        data = [{"MetricName": "m", "Value": 1}]
        expect(code, client_in(gateway, account, "cloudwatch").put_metric_data, Namespace=name, MetricData=data)

    for account in ["dev", "prod"] * 3:
        measure(account, "CountersignHeld")
        gateway.approve()
        measure(account, "OK")
    drafts = adopt(gateway)
    assert set(re.findall(r'context.account == "(\d+)"', drafts)) == {IDS["dev"]}
    assert "3 calls in production" in prose(drafts)
    for account, code in {"dev": "OK", "staging": "CountersignHeld", "prod": "CountersignHeld"}.items():
        measure(account, code)


def test_a_rejection_counts_however_old_and_however_it_was_given(gateway, person, direct, name, bucket):
    s3 = client(gateway.env(), "s3")
    person.see_to(put(bucket, "old/9", is_routine=False))
    since = gateway.log()[-1]["time"]
    taken_back = expect("CountersignHeld", s3.put_object, Bucket=bucket, Key="withdrawn/9", Body=b"x").action
    gateway.approve()
    gateway.command("reject", taken_back)
    plan = plans.held(gateway, [plans.step("s3:PutObject", Bucket=bucket, Key="planned/9")])
    gateway.command("reject", plan["id"])
    for n in range(3):
        for folder in ["old", "withdrawn", "planned", "fine"]:
            person.see_to(put(bucket, f"{folder}/{n}"))
    drafts = adopt(gateway, "--since", since)
    assert re.findall(r'name like "(.*?)"', drafts) == [f"{bucket}/fine/*"] * 2
    assert "9 calls too like a call that was refused" in prose(drafts)
    assert [person.see_to(put(bucket, f"{folder}/8")) for folder in ["planned", "fine"]] == [True, False]


def test_a_rejected_plan_bars_its_resources_whatever_parameters_it_left_out(gateway, person, name):
    plan = plans.held(
        gateway, plans.terraform(plans.change("aws_sqs_queue.q", "create", after={"name": f"{name}-a-9"}))
    )
    gateway.command("reject", plan["id"])

    def create(queue):
        return Call("agent", "sqs", "create_queue", {"QueueName": f"{name}-{queue}", "tags": {"job": "test"}})

    for queue in ["a-1", "b-1", "a-2", "b-2", "a-3", "b-3"]:
        person.see_to(create(queue))
    adopt(gateway)
    assert [person.see_to(create(queue)) for queue in ["a-9", "b-9"]] == [True, False]


def test_calls_that_waited_together_are_approved_on_one_occasion(gateway, bucket):
    s3 = client(gateway.env(), "s3")
    for occasion in range(3):
        assert "permit" not in suggest(gateway)
        for n in range(4):
            expect("CountersignHeld", s3.put_object, Bucket=bucket, Key=f"site/{occasion}{n}", Body=b"x")
        for hold in gateway.holds():
            gateway.approve(hold)
    assert "It would have saved 12 decisions" in prose(suggest(gateway))


def test_an_account_that_has_become_production_gets_no_draft(serve_accounts, name):
    gateway = serve_accounts(DEFAULT, "[accounts.dev]")
    person = Person(gateway)

    def measure(value):
        data = [{"MetricName": "m", "Value": value}]
        return Call("agent", "cloudwatch", "put_metric_data", {"Namespace": name, "MetricData": data})

    for value in range(3):
        person.see_to(measure(value))
    assert "It would have saved 3 decisions" in prose(suggest(gateway))
    gateway.flags[gateway.flags.index("--config") + 1].write_text("[accounts.dev]\nproduction = true")
    gateway.restart()
    person.see_to(measure(3))
    assert prose(suggest(gateway)).endswith("Left to a person: - 4 calls in production")


def test_with_no_gateway_the_drafts_go_beside_the_rules_that_it_last_had(serve, bucket):
    own = DEFAULT + '@id("keep") forbid (principal, action == Action::"s3:DeleteBucket", resource);'
    gateway = serve(own)
    for n in range(3):
        Person(gateway).see_to(put(bucket, f"builds/{n}"))
    gateway.close()
    done = gateway.command("rules", "suggest", "--out", out := gateway.home / "drafts")
    assert (out / "rules.cedar").read_text() == own
    assert "other rules" not in prose(done.stdout)
    assert f"countersign rules test {out}" in done.stderr
    gateway.rules.unlink()
    assert "--rules" in gateway.command("rules", "suggest", check=False).stderr


def test_a_grant_or_a_plan_is_one_decision_however_many_calls_it_released(gateway, person, direct, name, bucket):
    assert prose(suggest(gateway)) == "Nothing to suggest: this history has no approval."
    s3, sqs = client(gateway.env(), "s3"), client(gateway.env(), "sqs")
    plans.approved(gateway, [plans.step("sqs:CreateQueue", QueueName=f"{name}-{n}") for n in range(4)])
    for n in range(4):
        expect("OK", sqs.create_queue, QueueName=f"{name}-{n}")

    def sync(run):
        for _ in range(3):
            expect("CountersignHeld", s3.put_object, Bucket=bucket, Key=f"site/{run}/0", Body=b"x")
        gateway.grant(gateway.hold(), "--scope", "folder", "--count", "4")
        for n in range(4):
            expect("OK", s3.put_object, Bucket=bucket, Key=f"site/{run}/{n}", Body=b"x")

    sync(1)
    thin = suggest(gateway, "--out", gateway.home / "none")
    assert prose(thin).startswith("Nothing to suggest from 2 approvals.")
    assert not (gateway.home / "none").exists()
    gateway.reload(DEFAULT + thin)
    sync(2)
    sync(3)
    drafts = adopt(gateway)
    assert "sqs:" not in drafts
    assert "It would have saved 3 decisions" in prose(drafts)
    assert "9 calls that a grant released" in prose(drafts)
    assert '@after("25/1h")' in drafts
    assert not person.see_to(put(bucket, "site/4/0"))


def test_names_and_tags_stay_text_and_secrets_stay_out(gateway, person, direct, name, bucket):
    odd = '") || true; \\ */ * \n@id(x) \u202e[[case]]'
    secret = "ghp_" + "a1B2" * 9
    for n in range(3):
        person.see_to(put(bucket, f"{odd}/{n}", Metadata={"token": secret, "if": "a*\\"}))
        queue = direct("sqs").create_queue(QueueName=f"q{n}{name}", tags={odd: odd, "token": secret})["QueueUrl"]
        person.see_to(send(queue, "always the same"))
    drafts = adopt(gateway)
    tests = (gateway.home / "drafts" / "tests.toml").read_text()
    for text in [drafts, tests]:
        assert not re.search(f"\u202e|{secret}|secret [0-9a-f]|always the same|^@id\\(x", text, re.MULTILINE)
    assert {case["tags"][odd] for case in tomllib.loads(tests)["case"] if case["call"] == "sqs:SendMessage"} == {odd}

    metadata = {"Metadata": {"token": "another", "if": "a*\\"}}
    assert not person.see_to(put(bucket, f"{odd}/new", **metadata))
    assert person.see_to(put(bucket, f"{odd.replace(' * ', ' star ')}/new", is_routine=False, **metadata))
    assert len(objects(direct, bucket)) == 4
    tagged = direct("sqs").create_queue(QueueName=f"a{name}", tags={odd: odd})["QueueUrl"]
    mistagged = direct("sqs").create_queue(QueueName=f"b{name}", tags={odd: "other"})["QueueUrl"]
    assert not person.see_to(send(tagged, 1))
    assert person.see_to(send(mistagged, 1, is_routine=False))
    assert [messages(direct, queue) for queue in [tagged, mistagged]] == [1, 0]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_the_console_and_a_stopped_gateway_give_the_same_drafts_and_nothing_changes(
    gateway, person, visit, relay, bucket
):
    for n in range(3):
        for agent in ["agent", "other"]:
            person.see_to(put(bucket, f"<b>\u202e  x/{n}", agent=agent))
    sent, drafts = relay.count(), suggest(gateway)
    page = visit(gateway)
    go_to(page, "report")
    see(page.locator("#suggestions")).to_contain_text("other-s3-")
    assert page.locator("#suggestions").text_content() == drafts
    suggest(gateway, "--out", out := gateway.home / "drafts")
    assert page.locator("#suggested-tests").text_content() == (out / "tests.toml").read_text()
    assert re.findall(r'Agent::"(\w+)"', suggest(gateway, "--agent", "other")) == ["other"] * 2
    assert "no approval" in suggest(gateway, "--since", "2999-01-01T00:00:00Z")
    refused = gateway.command("rules", "suggest", "--out", gateway.state, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "is not empty" in refused.stderr
    assert relay.count() == sent
    assert person.see_to(put(bucket, "<b>\u202e  x/3"))

    drafts = suggest(gateway)
    page.close()
    gateway.close()
    assert suggest(gateway) == drafts


def test_cloudtrail_gives_drafts_that_work_and_says_what_it_cannot_show(gateway, person, direct, name, queue):
    account = direct("sts").get_caller_identity()["Account"]

    def event(n, source, operation, params, **more):
        identity = {"arn": f"arn:aws:iam::{account}:user/bot", "accountId": account}
        return {
            "eventID": f"{operation}-{n}",
            "eventTime": f"2026-01-0{n + 1}T00:00:00Z",
            "eventSource": f"{source}.amazonaws.com",
            "eventName": operation,
            "awsRegion": "us-east-1",
            "userIdentity": identity,
            "requestParameters": params,
        } | more

    secret = "ghp_" + "a1B2" * 9
    message = {"queueUrl": queue, "messageBody": "HIDDEN_DUE_TO_SECURITY_REASONS", "messageGroupId": secret}
    events = [event(5, "sns", "CreateTopic", {"name": f"{name}-no"}, errorCode="AccessDenied")]
    for n in range(4):
        events += [
            event(n, "sqs", "SendMessage", message),
            event(n, "sqs", "DeleteQueue", {"queueUrl": f"{queue}-{n}"}),
            event(n, "sqs", "CreateQueue", {"queueName": f"{name}-{n}"}, errorCode="QueueNameExists"),
            event(n, "sns", "CreateTopic", {"name": f"{name}-{n}"}),
            event(n, "sqs", "ListQueues", None),
        ]
    (trail := gateway.home / "trail.json").write_text(json.dumps({"Records": events}))
    drafts = adopt(gateway, "--cloudtrail", trail, trail)
    assert set(re.findall(r'Action::"(\w+:\w+)"', drafts)) == {"sqs:SendMessage"}
    assert '@after("5/24h")' in drafts
    assert "Of 12 calls that would have been held, they would have saved 4 decisions" in prose(drafts)
    assert "not that anybody approved" in prose(drafts)
    assert secret not in drafts + (gateway.home / "drafts" / "tests.toml").read_text()
    assert not person.see_to(send(queue, 1))
    assert messages(direct, queue) == 1
