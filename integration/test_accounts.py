"""One gateway for several accounts: each client reaches the account that its profile names, and no other."""

import json
import sys

import pytest

from harness.accounts import IDS, REGIONS, client_in, env_in
from harness.gateway import BINARY
from harness.marks import on_each_store
from harness.narrow import allowing, narrow_role
from harness.plans import change, terraform
from harness.processes import clean_env, run
from harness.project import SCRIPTS
from harness.relay import Relay, answer, delay
from harness.rules import EVERYTHING
from harness.sdk import client, expect

WHO = "aws sts get-caller-identity --query Account --output text"
EXPIRED = """
[profile portal]
sso_start_url = https://portal.example/start
sso_region = us-east-1
sso_account_id = 444444444444
sso_role_name = Any
"""


def inside(gateway, script, *flags, **variables):
    command = [BINARY, "run", *flags, "--", "sh", "-ec", script]
    return run(command, gateway.operator_env | variables, cwd=gateway.home, check=False)


def account_of(env):
    return client(env, "sts").get_caller_identity()["Account"]


def refusal_to_serve(tmp_path, accounts, *flags, config=""):
    (tmp_path / "refused.toml").write_text(config)
    command = [BINARY, "serve", "--state", tmp_path / "state", "--config", tmp_path / "refused.toml", *flags]
    ended = run(command, clean_env(tmp_path) | accounts.config(tmp_path), check=False)
    assert ended.returncode == 1
    return ended.stderr


def test_the_cli_and_boto3_reach_the_account_and_region_of_their_profile(serve_accounts, accounts, name):
    gateway = serve_accounts(EVERYTHING)
    boto3 = f"import boto3; boto3.Session(profile_name='prod').client('sqs').create_queue(QueueName='{name}-session')"
    script = f"""
        aws sqs create-queue --queue-name {name}-default
        aws --profile staging sqs create-queue --queue-name {name}-flag
        AWS_PROFILE=prod aws sqs create-queue --queue-name {name}-variable
        {sys.executable} -c "{boto3}"
        AWS_PROFILE=staging {sys.executable} -c "import boto3; boto3.client('sqs').create_queue(QueueName='{name}-py')"
    """
    ran = inside(gateway, script)
    assert ran.returncode == 0, ran.stderr
    expected = {"default": "dev", "flag": "staging", "variable": "prod", "session": "prod", "py": "staging"}
    for suffix, account in expected.items():
        assert accounts.with_queue(f"{name}-{suffix}") == [(account, REGIONS[account])]
    assert (gateway.json("keys", "list"), list((gateway.state / "hosts").iterdir())) == ([], [])


def test_an_unknown_profile_is_an_error_and_never_another_account(serve_accounts, relay):
    gateway = serve_accounts(EVERYTHING)
    for script in ["aws --profile test sqs list-queues", "AWS_PROFILE=default aws sqs list-queues"]:
        assert "could not be found" in inside(gateway, script).stderr
    assert "serves no such profile, only dev, staging, prod" in inside(gateway, WHO, "--profile", "test").stderr
    assert "AWS_PROFILE is `test`" in inside(gateway, WHO, AWS_PROFILE="test").stderr
    assert "no such profile" in gateway.command("env", "--profile", "test", check=False).stderr
    assert relay.count("ListQueues") == 0


def test_a_profile_is_refused_by_a_gateway_that_has_none(gateway):
    assert "was started with no --profile" in gateway.command("env", "--profile", "prod", check=False).stderr
    assert inside(gateway, WHO, AWS_PROFILE="whatever-it-was-started-with").stdout == "000000000000\n"


def test_the_flag_or_the_operators_own_variable_chooses_the_default(serve_accounts):
    gateway = serve_accounts(EVERYTHING)
    chosen = inside(gateway, f"{WHO}; {WHO} --profile dev", "--profile", "prod", AWS_PROFILE="staging")
    assert chosen.stdout.split() == [IDS["prod"], IDS["dev"]]
    assert inside(gateway, WHO, AWS_PROFILE="staging").stdout.split() == [IDS["staging"]]


def test_a_confined_agent_has_only_worthless_keys_and_is_no_operator(serve_accounts, accounts):
    gateway = serve_accounts(EVERYTHING)
    ran = inside(
        gateway, f'cat "$AWS_CONFIG_FILE" "$AWS_SHARED_CREDENTIALS_FILE"; env; {BINARY} doctor; {BINARY} holds'
    )
    assert "No other route" in ran.stdout
    assert "is for operators" in ran.stderr
    for emulator in accounts.emulators.values():
        assert emulator.credentials["AWS_SECRET_ACCESS_KEY"] not in ran.stdout


def test_env_gives_one_accounts_key_or_a_config_for_all(serve_accounts, tmp_path):
    gateway = serve_accounts(EVERYTHING)
    for account, id in IDS.items():
        env = env_in(gateway, account)
        assert (account_of(env), env["AWS_REGION"], env_in(gateway, account)) == (id, REGIONS[account], env)
    assert gateway.env() == env_in(gateway, "dev")

    env = clean_env(gateway.home) | gateway.json("env", "--config-dir", str(tmp_path / "aws"))
    assert run(["sh", "-ec", f"{WHO}; {WHO} --profile prod"], env).stdout.split() == [IDS["dev"], IDS["prod"]]
    (tmp_path / "aws" / "config").write_text("[profile mine]\n")
    assert "is not Countersign's" in gateway.command("env", "--config-dir", tmp_path / "aws", check=False).stderr
    assert (tmp_path / "aws" / "config").read_text() == "[profile mine]\n"


def test_your_own_region_comes_before_a_profiles(serve_accounts):
    region = f"{sys.executable} -c 'import boto3; print(boto3.Session().region_name)'"
    done = inside(serve_accounts(EVERYTHING), region, "--profile=prod", AWS_REGION="eu-central-1")
    assert done.stdout == "eu-central-1\n"


@pytest.mark.parametrize("region", ['"us-east-1"', "us\u00a0east-1", "us-east-1\n  endpoint_url = x"])
def test_a_profile_whose_region_is_no_name_is_refused(tmp_path, accounts, region):
    command = [BINARY, "serve", "--state", tmp_path / "state", "--profile=odd"]
    env = clean_env(tmp_path) | accounts.config(tmp_path, f"[profile odd]\nregion = {region}\n")
    assert "the profile `odd` has the region" in run(command, env, check=False).stderr


def test_an_account_that_is_silent_keeps_no_run_from_the_others(serve_accounts):
    silent = "[profile silent]\ncredential_process = sleep 30\n"
    gateway = serve_accounts(EVERYTHING, profiles=silent, flags=["--profile=dev", "--profile=silent"])
    done = inside(gateway, WHO)
    assert (done.stdout.strip(), "no answer within 5s" in done.stderr) == (IDS["dev"], True)


def test_keys_in_the_gateways_variables_do_not_stand_in_for_a_profile(serve_accounts, upstream):
    gateway = serve_accounts(EVERYTHING, credentials=upstream.credentials)
    assert account_of(env_in(gateway, "staging")) == IDS["staging"]


def test_an_account_has_its_own_name_its_profiles_and_its_agents(serve_accounts, accounts):
    config = '\ufeff[accounts.live]\r\nprofile = "prod"\r\nagents = ["deployer"]\r\n\r\n[accounts.dev]\r\n'
    gateway = serve_accounts(EVERYTHING, config)
    ran = inside(gateway, f"{WHO}; {WHO} --profile prod; {WHO} --profile live; {WHO} --profile dev", "--agent=deployer")
    assert ran.stdout.split() == [IDS["prod"]] * 3 + [IDS["dev"]]

    ran = inside(gateway, f"{WHO}; {WHO} --profile prod")
    assert (ran.stdout.split(), "could not be found" in ran.stderr) == ([IDS["dev"]], True)
    assert "not among the `agents`" in gateway.command("env", "--profile", "live", check=False).stderr
    assert gateway.api("POST", "/api/keys", {"agent": "agent", "account": "live", "lease": "permanent"}) == 422


def test_a_key_stops_working_when_its_account_no_longer_has_it(serve_accounts, relay):
    gateway = serve_accounts(EVERYTHING)
    staging, prod = (client_in(gateway, account, "sqs") for account in ("staging", "prod"))
    gateway.flags[gateway.flags.index("--config") + 1].write_text('[accounts.prod]\nagents = ["deployer"]')
    gateway.flags[gateway.flags.index("staging")] = "dev"
    gateway.restart()
    assert "`staging`, which this gateway does not serve" in expect("CountersignRefused", staging.list_queues).message
    assert "not among the `agents`" in expect("CountersignRefused", prod.list_queues).message
    assert relay.count("ListQueues") == 0


@on_each_store
def test_a_key_from_before_there_were_names_stays_with_the_first_default(serve_accounts, accounts):
    gateway = serve_accounts(EVERYTHING, flags=[], credentials=accounts.emulators["dev"].credentials)
    env, plain = gateway.env(), list(gateway.flags)
    for flags in (["--profile=dev", "--profile=prod"], ["--profile=prod", "--profile=dev"], []):
        gateway.flags = [*plain, *flags]
        gateway.restart()
        assert account_of(env) == IDS["dev"]


def test_roles_lead_to_accounts_from_the_settings_and_from_a_profile(serve_accounts, accounts, relay, name):
    roles = {it: narrow_role(lambda service, it=it: accounts.direct(it, service), name, allowing("*")) for it in IDS}
    config = f"""
        [accounts.staging]
        profile = "dev"
        role = "{roles["staging"]}"
        region = "eu-west-1"
        [accounts.chained]
    """
    chained = f"[profile chained]\nrole_arn = {roles['prod']}\nsource_profile = dev\n"
    gateway = serve_accounts(EVERYTHING, config, chained)
    ran = inside(gateway, f"aws sqs create-queue --queue-name {name} >&2; {WHO} --profile chained; {WHO} --profile dev")
    assert (ran.stdout.split(), "could not be found" in ran.stderr) == ([IDS["prod"]], True)
    assert accounts.with_queue(name) == [("staging", "eu-west-1")]
    assert "agent" in [call.form["RoleSessionName"] for call in relay.seen("AssumeRole")]


def test_serve_starts_by_saying_where_each_account_is(serve_accounts, accounts, relay, name):
    accounts.direct("staging", "iam").create_account_alias(AccountAlias=name)
    try:
        gateway = serve_accounts(config="[accounts.staging]\n[accounts.prod]\nproduction = true")
        listed = gateway.command("accounts").stdout.splitlines()
    finally:
        accounts.direct("staging", "iam").delete_account_alias(AccountAlias=name)
    assert listed == [
        f"staging: {IDS['staging']} ({name}), as arn:aws:iam::{IDS['staging']}:user/administrator, "
        f"an emulator or other server at {relay.url}",
        f"prod: {IDS['prod']}, as arn:aws:iam::{IDS['prod']}:user/administrator, "
        f"an emulator or other server at {relay.url}, PRODUCTION",
    ]
    assert gateway.daemon.output.read_text().splitlines()[:2] == [f"Account {line}" for line in listed]


def test_an_alias_that_is_denied_or_slow_keeps_no_account_from_working(serve_accounts, relay):
    relay.on("ListAccountAliases", answer(403, "<Error><Code>AccessDenied</Code></Error>"), times=2)
    relay.on("ListAccountAliases", delay(8))
    gateway = serve_accounts(EVERYTHING)
    assert [account_of(env_in(gateway, account)) for account in IDS] == list(IDS.values())


def test_an_ended_sign_in_affects_one_account_and_names_its_login(serve_accounts):
    gateway = serve_accounts(EVERYTHING, profiles=EXPIRED, flags=["--profile=portal", "--profile=dev"])
    login = "`aws sso login --profile portal`"
    assert login in expect("CountersignUnavailable", client_in(gateway, "portal", "sqs").list_queues).message
    ran = inside(gateway, f"{WHO} --profile dev")
    assert (ran.stdout.split(), login in ran.stderr) == ([IDS["dev"]], True)
    assert gateway.api("GET", "/readyz") == 200
    portal, dev = gateway.json("accounts")
    assert (portal["id"], login in portal["problem"], dev["problem"]) == ("444444444444", True, None)


def test_a_profiles_own_endpoint_is_its_upstream_and_the_others_is_aws(serve_accounts, accounts, relay):
    local = accounts.profile("dev", "local") + f"endpoint_url = {relay.url}\n"
    gateway = serve_accounts(
        EVERYTHING, profiles=local + EXPIRED, flags=["--profile=local", "--profile=portal"], upstream=None
    )
    assert account_of(gateway.env()) == IDS["dev"]
    local, portal = gateway.command("accounts").stdout.splitlines()
    assert (local.endswith(relay.url), "444444444444, real AWS" in portal) == (True, True)


def test_two_servers_cannot_both_answer_for_one_id(serve_accounts, accounts, upstream, relay):
    other = Relay(upstream.port)
    try:
        config = f'[accounts.dev]\n[accounts.twin]\nupstream = "{other.url}"\n[accounts.prod]'
        gateway = serve_accounts(EVERYTHING, config, accounts.profile("dev", "twin"))
        assert "same id as `dev`" in expect("CountersignRefused", client_in(gateway, "twin", "sqs").list_queues).message
        expect("OK", client_in(gateway, "prod", "sqs").list_queues)
        assert other.count("ListQueues") == 0
    finally:
        other.close()


@pytest.mark.parametrize(
    ("flags", "config", "cause"),
    [
        (["--profile=dev", "--profile=prd"], "", "no profile `prd`. It has: dev, prod, staging"),
        ([], "[accounts.live]\nproduction = true", "no profile `live`"),
        (["--profile=dev", "--profile=prod", "--role=arn:aws:iam::111111111111:role/r"], "", "each its own `role`"),
        ([], '[accounts.dev]\nprofile = "prod"\n[accounts.prod]\nprofile = "staging"', "could also mean"),
        ([], "[accounts.dev]\nproduction = 'yes'", "line 2"),
        (["--profile=dev"], '[webhook]\nurl = "https://a.example"\naccounts = ["prod"]', "`prod`, which is no account"),
    ],
)
def test_settings_that_could_misdirect_a_call_are_refused(tmp_path, accounts, flags, config, cause):
    assert cause in refusal_to_serve(tmp_path, accounts, *flags, config=config)


def test_doctor_tries_the_recipes_in_the_account_that_it_is_given(serve_accounts):
    gateway = serve_accounts()
    env = gateway.operator_env | dict(gateway.credentials)
    tried = run([BINARY, "doctor", "--recipes", "--profile", "prod", "--json", "sqs"], env, check=False)
    assert f"us-west-2 at {gateway.flags[1]} as arn:aws:iam::{IDS['prod']}:" in tried.stderr
    assert "sqs:queue" in [trial["type"] for trial in json.loads(tried.stdout)]


def test_a_token_is_signed_in_the_account_of_its_profile(serve_accounts, accounts, name):
    accounts.direct("prod", "s3", "us-west-2").create_bucket(
        Bucket=name, CreateBucketConfiguration={"LocationConstraint": "us-west-2"}
    )
    gateway = serve_accounts(EVERYTHING.replace("unchecked-target", "mints-credentials"))
    url = inside(gateway, f"{BINARY} token s3-url --profile prod s3://{name}/key").stdout
    assert f"Credential={accounts.emulators['prod'].credentials['AWS_ACCESS_KEY_ID']}%2F" in url


def test_a_state_in_an_account_with_no_changes_gets_a_plan_too(serve_accounts, accounts, name):
    gateway = serve_accounts()
    accounts.direct("dev", "s3").create_bucket(Bucket=name)
    backend = {"type": "s3", "config": {"bucket": name, "key": "state", "region": "us-east-1", "profile": "dev"}}
    (gateway.home / ".terraform").mkdir()
    (gateway.home / ".terraform" / "terraform.tfstate").write_text(json.dumps({"backend": backend}))
    plan = terraform(change("aws_sqs_queue.q", "create", after={"name": name}))
    (gateway.home / "plan.json").write_text(json.dumps(plan))
    proposing = f"{BINARY} propose --no-wait --profile prod plan.json"
    first = inside(gateway, proposing).stdout.split()
    cards = [gateway.json("show", plan) for plan in first]
    steps = [(card["account_name"], [step["address"] for step in card["steps"]]) for card in cards]
    assert steps == [("prod", ["aws_sqs_queue.q"]), ("dev", ["the state and its lock"])]
    gateway.approve(cards[0])
    assert inside(gateway, proposing).stdout.split() == first
    gateway.approve(cards[1])
    put = f"aws --profile dev s3api put-object --bucket {name} --key state --content-type application/json"
    assert inside(gateway, f"{put} --body plan.json").stderr == ""


@pytest.mark.timeout(900)
def test_one_opentofu_run_reaches_three_accounts_under_a_plan_for_each(serve_accounts, accounts, work, name):
    gateway = serve_accounts(wait=None)
    script = (
        f"{SCRIPTS}/tofu-init.sh accounts.tf; tofu plan -out p; tofu show -json p | {BINARY} propose -; tofu apply p"
    )
    printed, decided = work(gateway, script)
    assert ("4 added" in printed, decided) == (True, ["countersign:Plan"] * 3)

    for account in ("dev", "staging"):
        ssm = accounts.direct(account, "ssm", REGIONS[account])
        assert ssm.get_parameter(Name=f"/{name}/stage")["Parameter"]["Value"] == account
    has_bucket = [it for it in IDS if name in str(accounts.direct(it, "s3").list_buckets()["Buckets"])]
    has_topic = [it for it in IDS if name in str(accounts.direct(it, "sns", "us-west-2").list_topics()["Topics"])]
    assert has_bucket == has_topic == ["prod"]
    plans = {card["account_name"]: [step["address"] for step in card["steps"]] for card in gateway.json("plans")}
    assert plans == {
        "dev": ["aws_ssm_parameter.dev"],
        "staging": ["aws_ssm_parameter.staging"],
        "prod": ["aws_s3_bucket.prod", "aws_sns_topic.prod"],
    }
