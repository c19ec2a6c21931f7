"""Nothing that was decided or learnt in one account counts in another, and each is named wherever a person looks."""

import json
from functools import partial

import pytest

from harness import raw
from harness.accounts import IDS, client_in, env_in
from harness.browsers import button, go_to, said, see
from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.narrow import allowing, narrow_role
from harness.plans import step
from harness.processes import clean_env, eventually, run
from harness.relay import drop_after
from harness.resources import make_table
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import client, expect, with_session
from harness.undo import carry_out, left_out, propose_undo, undo

PRODUCTION = "[accounts.dev]\n[accounts.staging]\n[accounts.prod]\nproduction = true\n"
ASSUMING = '@id("assume") @accept("unchecked-target") permit (principal, action == Action::"sts:AssumeRole", resource);'


def in_each(gateway, service, *names):
    return [client_in(gateway, account, service) for account in names or ("dev", "prod")]


def make_tables(accounts, name, *where):
    for account in where or ("dev", "prod"):
        make_table(partial(accounts.direct, account), name)


def with_table(accounts, name):
    return [account for account in IDS if name in accounts.direct(account, "dynamodb").list_tables()["TableNames"]]


def session_in_prod(gateway, accounts, name):
    """The agent's stand-in for a role in prod, which it got with its key for dev."""
    role, env = narrow_role(partial(accounts.direct, "prod"), name, allowing("*")), env_in(gateway, "dev")
    return with_session(env, client(env, "sts").assume_role(RoleArn=role, RoleSessionName="work")["Credentials"])


def approve_plan(gateway, account, *steps):
    (gateway.home / "plan.json").write_text(json.dumps(steps))
    env = clean_env(gateway.home) | env_in(gateway, account)
    return gateway.approve(
        gateway.json("show", run([BINARY, "propose", "--no-wait", gateway.home / "plan.json"], env).stdout.strip())
    )


@on_each_store
def test_an_approval_or_a_rejection_is_for_one_account(serve_accounts, accounts, name):
    gateway = serve_accounts()
    dev, staging, prod = (partial(sqs.create_queue, QueueName=name) for sqs in in_each(gateway, "sqs", *IDS))
    expect("CountersignHeld", dev)
    gateway.approve()
    held = expect("CountersignHeld", prod)
    gateway.command("reject", held.action)
    expect("CountersignHeld", staging)
    expect("OK", dev)
    assert accounts.with_queue(name) == [("dev", "us-east-1")]


def test_no_scope_of_a_grant_reaches_another_account(serve_accounts, accounts, name):
    gateway = serve_accounts()
    dev, prod = in_each(gateway, "sqs")
    expect("CountersignHeld", dev.create_queue, QueueName=name)
    hold = gateway.hold()
    offers = gateway.api_json("GET", f"/api/actions/{hold['id']}/offers")
    assert len(offers) > 2
    for offer in offers:
        gateway.grant(hold, "--scope", offer["scope"])
    expect("CountersignHeld", prod.create_queue, QueueName=name)
    expect("OK", dev.create_queue, QueueName=name)
    assert accounts.with_queue(name) == [("dev", "us-east-1")]
    assert "for agent in dev" in gateway.command("grants", "list", "--account", "dev").stdout
    assert gateway.json("grants", "list", "--account", "prod") == []


def test_a_plan_is_for_one_account(serve_accounts, accounts, name):
    gateway = serve_accounts()
    dev, prod = in_each(gateway, "sqs")
    card = approve_plan(gateway, "dev", step("sqs:CreateQueue", QueueName=name))
    assert card["summary"] == "agent proposes a plan for the account dev: 1 to add."
    expect("CountersignHeld", prod.create_queue, QueueName=name)
    assert approve_plan(gateway, "staging", step("sqs:CreateQueue", QueueName=name))["id"] != card["id"]
    expect("OK", dev.create_queue, QueueName=name)
    assert accounts.with_queue(name) == [("dev", "us-east-1")]


def test_an_agent_does_not_own_a_namesake_in_another_account(serve_accounts, accounts, name):
    gateway = serve_accounts(
        READS + ASK_FIRST + permit("change", "resource.new || resource.createdBy == principal.name")
    )
    make_tables(accounts, name, "prod")
    make_table(partial(client_in, gateway, "dev"), name)
    dev, prod = in_each(gateway, "dynamodb")
    expect("CountersignHeld", prod.delete_table, TableName=name)
    expect("OK", dev.delete_table, TableName=name)
    assert with_table(accounts, name) == ["prod"]


def test_recent_facts_of_a_namesake_are_not_used(serve_accounts, accounts, name):
    gateway = serve_accounts(EVERYTHING + forbid("dynamodb:*", 'resource.hasTag("closed")'))
    make_tables(accounts, name)
    table = accounts.direct("prod", "dynamodb").describe_table(TableName=name)["Table"]["TableArn"]
    accounts.direct("prod", "dynamodb").tag_resource(ResourceArn=table, Tags=[{"Key": "closed", "Value": "yes"}])
    dev, prod = in_each(gateway, "dynamodb")
    for _ in range(2):
        expect("OK", dev.scan, TableName=name)
        expect("CountersignDenied", prod.scan, TableName=name)


def test_an_unknown_outcome_is_probed_in_its_own_account_after_its_key_is_gone(serve_accounts, accounts, relay, name):
    gateway = serve_accounts(EVERYTHING)
    make_tables(accounts, name)
    env = env_in(gateway, "prod")
    relay.on("DeleteTable", lambda exchange: (relay.on("DescribeTable", drop_after, 99), drop_after(exchange))[1])
    lost = expect("CountersignUnknown", client(env, "dynamodb").delete_table, TableName=name)
    assert [len(gateway.json("unknowns", "--account", it)) for it in ("dev", "prod")] == [0, 1]
    gateway.command("keys", "revoke", env["AWS_ACCESS_KEY_ID"])
    relay.heal()
    gateway.restart()
    gateway.await_state(lost.action, "SUCCEEDED")
    assert with_table(accounts, name) == ["dev"]


def test_changes_name_the_account_and_an_undo_stays_in_one(serve_accounts, accounts, name):
    gateway = serve_accounts(EVERYTHING)
    for sqs in in_each(gateway, "sqs", "prod", "staging", "dev"):
        sqs.create_queue(QueueName=name)
    gateway.command("keys", "rotate", "agent")
    assert [it["account_name"] for it in gateway.json("changes")["resources"]] == ["prod", "staging", "dev"]
    for given in ("prod", IDS["prod"]):
        listed = gateway.command("changes", "--account", given).stdout
        assert (f"of account prod ({IDS['prod']})" in listed, "1 created" in listed) == (True, True)
    assert "this gateway serves dev, staging, prod" in gateway.command("undo", "--account=prd", check=False).stderr

    assert undo(gateway, "--account", "prod")["state"] == "SUCCEEDED"
    assert [account for account, _ in accounts.with_queue(name)] == ["dev", "staging"]
    card = propose_undo(gateway)
    assert "add --account staging" in str(left_out(card))
    carry_out(gateway, card)
    assert [account for account, _ in accounts.with_queue(name)] == ["staging"]


def test_an_undo_is_not_run_in_the_account_that_its_profile_has_since_been_pointed_at(serve_accounts, accounts, name):
    gateway = serve_accounts(EVERYTHING, profiles=accounts.profile("dev", "work"), flags=["--profile=work"])
    client(gateway.env(), "sqs").create_queue(QueueName=name)
    accounts.direct("prod", "sqs").create_queue(QueueName=name)
    card = propose_undo(gateway)
    gateway.credentials = accounts.config(gateway.home, accounts.profile("prod", "work"))
    gateway.restart()
    assert carry_out(gateway, card)["state"] == "FAILED"
    assert len(accounts.with_queue(name)) == 2


def test_rules_read_the_accounts_name_live_and_in_a_replay(serve_accounts, accounts, name):
    gateway = serve_accounts(READS + ASK_FIRST + permit("change", 'context.accountName == "dev"'))
    dev, prod = in_each(gateway, "sqs")
    expect("OK", dev.create_queue, QueueName=name)
    expect("CountersignHeld", prod.create_queue, QueueName=name)
    assert accounts.with_queue(name) == [("dev", "us-east-1")]
    draft = gateway.home / "draft.cedar"
    draft.write_text(READS + ASK_FIRST + permit("change", 'context.accountName != "staging"'))
    assert [call["now"] for call in gateway.json("rules", "replay", str(draft))["changed"]] == ["permit"]


def test_everything_in_a_production_account_is_production(serve_accounts, accounts, name):
    gateway = serve_accounts(config=PRODUCTION)
    make_tables(accounts, name)
    for dynamodb in in_each(gateway, "dynamodb"):
        expect("CountersignHeld", dynamodb.delete_table, TableName=name)
    dev, prod = gateway.holds()
    assert [(it["production"], it["confirm"]) for it in (dev, prod)] == [(False, None), (True, name)]
    assert "in us-east-1 of the account prod, which destroys" in prod["summary"]
    assert f"account prod ({IDS['prod']})" in gateway.command("show", prod["id"]).stdout
    assert gateway.json("holds", "--account", "prod") == [prod]


def test_production_needs_no_target_and_no_lookup(serve_accounts, relay):
    gateway = serve_accounts(EVERYTHING + forbid("change", "resource.production"), PRODUCTION)
    dev, prod = in_each(gateway, "cloudwatch")
    metric = {"Namespace": "app", "MetricData": [{"MetricName": "m", "Value": 1}]}
    expect("OK", dev.put_metric_data, **metric)
    expect("CountersignDenied", prod.put_metric_data, **metric)
    assert relay.count("PutMetricData") == 1


def test_in_production_a_wide_grant_covers_only_what_its_card_names(serve_accounts, accounts, name):
    gateway = serve_accounts(config=PRODUCTION)
    sqs = client_in(gateway, "prod", "sqs")
    named, other = (accounts.direct("prod", "sqs").create_queue(QueueName=name + it)["QueueUrl"] for it in "ab")
    tags = {"Environment": "anything"}
    expect("CountersignHeld", sqs.tag_queue, QueueUrl=named, Tags=tags)
    assert gateway.hold()["findings"] == []
    gateway.grant(gateway.hold(), "--scope", "service")
    expect("OK", sqs.tag_queue, QueueUrl=named, Tags=tags)
    expect("CountersignHeld", sqs.tag_queue, QueueUrl=other, Tags=tags)
    expect("CountersignHeld", sqs.cancel_message_move_task, TaskHandle="any")


def test_a_resource_in_production_is_so_for_a_call_from_another_account(serve_accounts, accounts, relay, name):
    gateway = serve_accounts(EVERYTHING + forbid("change", "resource.production"), PRODUCTION)
    sns = client_in(gateway, "dev", "sns")
    topics = {it: accounts.direct(it, "sns").create_topic(Name=name)["TopicArn"] for it in ("dev", "prod")}
    expect("CountersignDenied", sns.delete_topic, TopicArn=topics["prod"])
    expect("OK", sns.delete_topic, TopicArn=topics["dev"])
    assert relay.count("DeleteTopic") == 1


def test_a_role_that_leads_into_an_account_gets_that_accounts_name_and_marks(serve_accounts, accounts, name):
    rules = READS + ASK_FIRST + ASSUMING + permit("change", 'context.accountName == "dev"')
    gateway = serve_accounts(rules, PRODUCTION)
    sqs = client(session_in_prod(gateway, accounts, name), "sqs")
    expect("CountersignHeld", sqs.create_queue, QueueName=name)
    assert (gateway.hold()["account_name"], gateway.hold()["production"]) == ("prod", True)
    gateway.command("stop", "--account", "prod")
    expect("CountersignStopped", sqs.list_queues)


def test_a_role_in_an_account_that_has_no_name_does_not_borrow_one(serve_accounts, accounts, name):
    rules = READS + ASK_FIRST + ASSUMING + permit("change", 'context.accountName == "dev"')
    gateway = serve_accounts(rules, flags=["--profile=dev"])
    expect("CountersignHeld", client(session_in_prod(gateway, accounts, name), "sqs").create_queue, QueueName=name)
    assert "account_name" not in gateway.hold()


@pytest.mark.parametrize(("more", "flags"), [('agents = ["deployer"]', []), ("", ["--profile=dev"])])
def test_no_role_leads_an_agent_into_an_account_that_is_closed_to_it(
    serve_accounts, accounts, relay, name, more, flags
):
    gateway = serve_accounts(EVERYTHING, PRODUCTION + more, flags=flags)
    sqs = client(session_in_prod(gateway, accounts, name), "sqs")
    assert "`agents` of the account `prod`" in expect("CountersignRefused", sqs.list_queues).message
    assert relay.count("ListQueues") == 0


@on_each_store
def test_a_stop_halts_one_account_under_each_of_its_names(serve_accounts, accounts, relay, name):
    flags = ["--profile=dev", "--profile=prod", "--profile=prod-admin"]
    gateway = serve_accounts(profiles=accounts.profile("prod", "prod-admin"), flags=flags)
    dev, prod, admin = in_each(gateway, "sqs", "dev", "prod", "prod-admin")
    for account, sqs in (("dev", dev), ("prod", prod)):
        expect("CountersignHeld", sqs.create_queue, QueueName=f"{name}-granted")
        gateway.grant(*gateway.json("holds", "--account", account), "--scope", "operation", "--count", "1")
        approve_plan(gateway, account, step("sns:CreateTopic", Name=name))

    assert "no account `prd`" in gateway.command("stop", "--account", "prd", check=False).stderr
    assert "Stopped the account prod. Holds and approvals voided: 2" in gateway.command("stop", "--account=prod").stdout
    gateway.restart()
    for sqs in (prod, admin):
        assert "all work in this account" in expect("CountersignStopped", sqs.list_queues).message
    assert [it["stopped"] for it in gateway.json("accounts")] == [False, True, True]
    expect("OK", dev.create_queue, QueueName=f"{name}-granted")
    expect("OK", client_in(gateway, "dev", "sns").create_topic, Name=name)

    gateway.command("resume", "--account", "prod-admin")
    expect("CountersignHeld", prod.create_queue, QueueName=f"{name}-granted")
    expect("CountersignHeld", client_in(gateway, "prod", "sns").create_topic, Name=name)
    assert relay.changes() == ["CreateQueue", "CreateTopic"]


def test_an_account_that_is_not_served_is_marked_and_stopped_under_another_profile(serve_accounts, accounts, name):
    rules, admin = EVERYTHING + forbid("destroy", "resource.production"), accounts.profile("prod", "admin")
    gateway = serve_accounts(rules, PRODUCTION, admin, flags=["--profile=admin", "--profile=dev"])
    make_tables(accounts, name, "prod")
    expect("CountersignDenied", client_in(gateway, "admin", "dynamodb").delete_table, TableName=name)
    gateway.command("stop", "--account", "prod")
    expect("CountersignStopped", client_in(gateway, "admin", "sqs").create_queue, QueueName=name)
    assert (with_table(accounts, name), accounts.with_queue(name)) == (["prod"], [])


def test_a_stop_from_before_the_id_was_known_halts_every_way_in(serve_accounts, accounts, tmp_path, name):
    file, keys = tmp_path / "keys.json", accounts.emulators["prod"].credentials
    profiles = f"[profile vault]\ncredential_process = cat {file}\n" + accounts.profile("prod", "admin")
    gateway = serve_accounts(EVERYTHING, "", profiles, flags=["--profile=dev", "--profile=vault", "--profile=admin"])
    gateway.command("stop", "--account", "vault")
    secret = keys["AWS_SECRET_ACCESS_KEY"]
    file.write_text(json.dumps({"Version": 1, "AccessKeyId": keys["AWS_ACCESS_KEY_ID"], "SecretAccessKey": secret}))
    eventually(lambda: gateway.json("accounts")[1]["id"])
    for env in [session_in_prod(gateway, accounts, name), env_in(gateway, "admin")]:
        expect("CountersignStopped", client(env, "sqs").create_queue, QueueName=name)
    assert (accounts.with_queue(name), [it["stopped"] for it in gateway.json("accounts")]) == ([], [False, True, True])


def test_a_stop_ends_an_upload_under_another_name_of_the_account(serve_accounts, accounts, name):
    admin = accounts.profile("prod", "admin")
    gateway = serve_accounts(EVERYTHING, "", admin, flags=["--profile=prod", "--profile=admin"])
    accounts.direct("prod", "s3").create_bucket(Bucket=name)
    upload = raw.Request(env_in(gateway, "admin"), "s3", "PUT", f"/{name}/late", (), b"hello").signed()
    with upload.connect() as connection:
        connection.sendall(upload.head())
        eventually(lambda: any(line.get("state") == "EXECUTING" for line in gateway.log()))
        gateway.command("stop", "--account", "prod")
        connection.sendall(upload.body)
        assert raw.read_answer(connection, "PUT").status == 403
    assert accounts.direct("prod", "s3").list_objects_v2(Bucket=name)["KeyCount"] == 0


def test_a_stop_ends_a_waiting_call_and_leaves_the_undo_to_a_person(serve_accounts, accounts, background, name):
    gateway = serve_accounts(READS + ASK_FIRST + permit("sqs:CreateQueue"), wait=None)
    client_in(gateway, "prod", "sqs").create_queue(QueueName=name)
    waiting = background(expect, "CountersignStopped", client_in(gateway, "prod", "sns").create_topic, Name=name)
    eventually(lambda: gateway.hold()["waiting"])
    gateway.command("stop", "--account", "prod")
    waiting.result(20)
    assert (undo(gateway, "--account", "prod")["state"], accounts.with_queue(name)) == ("SUCCEEDED", [])


def test_each_line_of_the_log_names_its_account(serve_accounts, name):
    gateway = serve_accounts(EVERYTHING)
    for sqs in in_each(gateway, "sqs"):
        sqs.create_queue(QueueName=name)
    lines = [(line["account_name"], line["account"]) for line in gateway.log() if "action" in line]
    assert lines == [("dev", IDS["dev"])] * 2 + [("prod", IDS["prod"])] * 2
    for given in ("prod", IDS["prod"]):
        (line,) = [it for it in gateway.command("log", "tail", "--account", given).stdout.splitlines() if "sqs" in it]
        assert f"SUCCEEDED        agent in prod  sqs:CreateQueue  {name}" in line
    events = map(json.loads, gateway.command("log", "export", "--format", "ocsf").stdout.splitlines())
    assert {"uid": IDS["prod"], "name": "prod"} in [event.get("cloud", {}).get("account") for event in events]


def test_the_console_keeps_accounts_apart_filters_by_them_and_stops_one(serve_accounts, accounts, visit, name):
    gateway = serve_accounts(config=PRODUCTION)
    dev, prod = in_each(gateway, "sqs")
    for sqs in (dev, prod):
        expect("CountersignHeld", sqs.create_queue, QueueName=name)
    page = visit(gateway)
    see(page.locator(".group header b")).to_have_text(["agent in dev", "agent in prod"])
    page.get_by_label("Account", exact=True).select_option("prod")
    see(page.locator(".group header b")).to_have_text(["agent in prod"])

    gateway.approve(*gateway.json("holds", "--account", "dev"))
    expect("OK", dev.create_queue, QueueName=name)
    go_to(page, "changes")
    see(page.locator("#overview h2")).to_have_text("1 created.")
    page.get_by_label("Account", exact=True).select_option("prod")
    see(page.locator("#overview h2")).to_have_text("No changes.")
    go_to(page, "log")
    page.get_by_label("Account", exact=True).select_option("prod")
    see(page.locator("#rows [data-action]")).to_have_count(1)
    see(page.locator("#rows [data-action]")).to_contain_text("agent in prod")

    go_to(page, "agents")
    see(page.locator("#account-prod")).to_contain_text("PRODUCTION")
    button(page.locator("#account-prod"), "Stop").click()
    see(page.locator("#app .alarm")).to_contain_text("Work is stopped in prod.")
    expect("CountersignStopped", prod.list_queues)
    expect("OK", dev.list_queues)
    button(page.locator("#account-prod"), "Resume").click()
    said(page, "Resumed.")
    expect("OK", prod.list_queues)
