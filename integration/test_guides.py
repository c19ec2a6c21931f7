"""Each guide in docs/guides works as it is written. `harness/guides.py` says how one is read."""

import os
import re
import shlex
import shutil
from contextlib import ExitStack

import pytest

from harness.accounts import Accounts
from harness.gateway import BINARY
from harness.guides import Reader
from harness.processes import ROOT, TOOLS, Daemon, Port, clean_env, listening
from harness.project import SETTINGS
from harness.resources import make_function, objects, queues

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def upstream(empty_account):
    return empty_account


@pytest.fixture
def open_guide(tmp_path):
    """The reader has the tools on the PATH, and an empty working folder."""

    def start(guide, variables, stand_ins=None):
        home = tmp_path / "home"
        (home / "work").mkdir(parents=True)
        (tmp_path / "bin").mkdir()
        for program in [BINARY, TOOLS / "cdk/node_modules/.bin/cdk", TOOLS / "sam/bin/sam"]:
            (tmp_path / "bin" / ("countersign" if program == BINARY else program.name)).symlink_to(program)
        env = clean_env(home) | SETTINGS | {"AWS_PAGER": ""} | variables
        env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{env['PATH']}"
        reader = Reader(guide, home / "work", env, stand_ins or {})
        cleanup.callback(reader.close)
        return reader

    with ExitStack() as cleanup:
        yield start


def test_first_ten_minutes(open_guide, relay, direct):
    reader = open_guide("first-ten-minutes", {}, {"http://127.0.0.1:4566": relay.url})
    reader.follow()
    uploads = [f"PUT /notes/daily/{day}" for day in ["mon", "tue", "wed"]]
    assert relay.changes()[:6] == ["PUT /notes", *uploads, "CreateQueue", "CreateTopic"]
    assert (direct("s3").list_buckets()["Buckets"], queues(direct, "jobs")) == ([], 0)
    assert [line.split()[:2] for line in reader.left_out] == [["cargo", "install"], ["AWS", "calls"]]


def test_terraform(open_guide, upstream, relay, direct, tmp_path):
    direct("s3").create_bucket(Bucket="acme-state")
    direct("s3").put_bucket_versioning(Bucket="acme-state", VersioningConfiguration={"Status": "Enabled"})
    make_function(direct, "billing", DB_PASSWORD="the-billing-password")
    # `tofu init` finds the provider here, in place of the registry.
    mirror = tmp_path / "mirror"
    shutil.copytree(
        TOOLS / "aws-provider/plugins/registry.terraform.io", mirror / "registry.opentofu.org", copy_function=os.symlink
    )
    (tmp_path / "tofurc").write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}')
    variables = upstream.env | {"AWS_ENDPOINT_URL": relay.url, "TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc")}
    reader = open_guide("terraform", variables)
    reader.follow("Undo")
    reader.stand_ins["PLAN"] = reader.decided[-1]
    reader.follow()
    assert [relay.count(call) for call in ["CreateTopic", "DeleteTopic", "PutParameter"]] == [4, 2, 2]
    assert list(objects(direct, "acme-state")) == ["shop.tfstate"]
    assert reader.left_out == []


@pytest.mark.usefixtures("strict")
def test_cdk_and_sam(open_guide, upstream, relay, direct):
    reader = open_guide("cdk-and-sam", upstream.env | {"AWS_ENDPOINT_URL": relay.url, "CDK_NOTICES": "false"})
    reader.follow()
    assert [relay.count(call) for call in ["ExecuteChangeSet", "DeleteStack"]] == [4, 1]
    assert [len(reader.decided), len(direct("lambda").list_functions()["Functions"])] == [6, 1]
    assert reader.left_out == []


def test_several_accounts(open_guide, upstream, relay, tmp_path):
    accounts = Accounts.open(upstream)
    accounts.direct("prod", "s3").create_bucket(Bucket="old-exports")
    reader = open_guide("several-accounts", {**accounts.config(tmp_path), "AWS_ENDPOINT_URL": relay.url})
    reader.follow()
    assert relay.changes() == ["CreateQueue"] * 3 + ["DeleteQueue"] * 3
    assert (len(reader.decided), reader.left_out) == (3, [])


def test_team_server(open_guide, upstream, relay, direct, tmp_path, request):
    listen, console = Port(), Port()
    stand_ins = {
        "0.0.0.0": "127.0.0.1",
        "gateway.example.com": "localhost",
        ":4570": f":{listen.number}",
        ":4571": f":{console.number}",
        "/etc/countersign": str(tmp_path / "etc"),
        "/var/lib/countersign": str(tmp_path / "state"),
    }
    reader = open_guide("team-server", {}, stand_ins)
    reader.own_env["admin"] = upstream.env
    reader.operator_env["COUNTERSIGN_STATE"] = str(tmp_path / "state")
    (reader.folder / "rules").symlink_to(ROOT / "rules")
    reader.follow("Configure and start the gateway")
    (stack,) = direct("cloudformation").describe_stacks()["Stacks"]
    stand_ins["ROLE_ARN"] = stack["Outputs"][0]["OutputValue"]
    reader.follow("Add operators and agents")

    # In place of systemd.
    unit = reader.local((ROOT / "packaging" / "countersign.service").read_text())
    _, *arguments = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1])
    env = reader.operator_env | upstream.credentials
    service = Daemon([BINARY, *arguments, "--upstream", relay.url], env, tmp_path / "journal")
    request.addfinalizer(service.end)
    service.wait_until(lambda: listening(listen.number))
    reader.follow()
    assert [relay.count("CreateQueue"), queues(direct, "jobs"), queues(direct, "mail")] == [2, 1, 1]
    assert reader.left_out == ["useradd --system countersign"]
