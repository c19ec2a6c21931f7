"""Real clients, with only what `env` or `run` sets, do through the gateway what they do directly.

CDK and SAM are not run over TLS, and the Java SDK's signed uploads are only imitated.
"""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import sdk
from harness.audit import audited
from harness.gateway import BINARY, Gateway
from harness.processes import TOOLS, clean_env, run
from harness.rules import EVERYTHING

SCRIPTS = Path(__file__).parent / "clients"
CLIENTS = {
    "opentofu": [SCRIPTS / "opentofu.sh"],
    "cli": [SCRIPTS / "cli.sh"],
    "boto3": [sys.executable, SCRIPTS / "python_sdk.py"],
    "js": ["env", f"NODE_PATH={TOOLS / 'js-sdk' / 'node_modules'}", "node", SCRIPTS / "js_sdk.cjs"],
    "rclone": [SCRIPTS / "rclone.sh"],
}
# Past the 60 s after which boto3 gives up on an attempt.
LATE = 63
FIRST_CALLS = {
    "sts": "get_caller_identity",
    "ec2": "describe_vpcs",
    "iam": "list_roles",
    "s3": "list_buckets",
    "sqs": "list_queues",
    "ssm": "describe_parameters",
}

pytestmark = pytest.mark.timeout(900)


def transcript(command, env, folder):
    """What a client's script prints, less the name that it gave its resources."""
    name = f"c{uuid.uuid4().hex[:12]}"
    return run([*command, name], clean_env(folder) | env, cwd=folder, seconds=800).stdout.replace(name, "NAME")


def through(gateway, client):
    # OpenTofu calls S3 Control at a name with the account in it, which `run` makes resolve.
    if client == "opentofu":
        return transcript([BINARY, "run", "--", *CLIENTS[client]], gateway.operator_env, gateway.home)
    return transcript(CLIENTS[client], gateway.env(), gateway.home)


def gateway_to(emulator, folder, *flags, rules=None):
    return audited(
        Gateway(folder, emulator.env["AWS_ENDPOINT_URL"], *flags, credentials=emulator.credentials, rules=rules)
    )


def succeeded(gateway):
    return [line["operation"] for line in gateway.log() if line.get("state") == "SUCCEEDED"]


def directly(client, emulator, folder):
    # Without `run`, those S3 Control calls can reach the emulator only as a proxy's.
    proxy = {"HTTP_PROXY": emulator.env["AWS_ENDPOINT_URL"]} if client == "opentofu" else {}
    return transcript(CLIENTS[client], emulator.env | proxy, folder)


def permitted(client, emulator, folder, *flags):
    with gateway_to(emulator, folder, *flags, rules=EVERYTHING) as gateway:
        printed = through(gateway, client)
        return printed, succeeded(gateway)


def approved_late(client, emulator, folder):
    """Under the built-in rules, with an approver who is away when the first call is held."""
    with ThreadPoolExecutor(1) as pool, gateway_to(emulator, folder) as gateway:
        running = pool.submit(through, gateway, client)
        while not (running.done() or gateway.holds()):
            time.sleep(1)
        time.sleep(LATE)
        while not running.done():
            for hold in gateway.holds():
                gateway.approve(hold)
            time.sleep(0.3)
        return running.result(), succeeded(gateway)


WAYS = {
    "direct": directly,
    "permitted": permitted,
    "late": approved_late,
    "tls": lambda *where: permitted(*where, "--tls"),
}


@pytest.fixture(scope="module")
def runs(request, ministack, localstack, tmp_path_factory):
    """Every selected run, under way at once: they spend most of their time waiting."""
    selected = [item.callspec.params for item in request.session.items if item.module is request.module]
    wanted = dict.fromkeys((each["client"], way) for each in selected for way in [each["way"], "direct"])
    # LocalStack loads each service at its first call, which can outlast the gateway's patience with a lookup.
    for service, read in FIRST_CALLS.items():
        getattr(sdk.client(localstack.env, service), read)()
    with ThreadPoolExecutor(len(wanted)) as pool:
        yield {
            # MiniStack, which checks signatures, cannot serve OpenTofu's S3 Control calls.
            (client, way): pool.submit(
                WAYS[way], client, localstack if client == "opentofu" else ministack, tmp_path_factory.mktemp(client)
            )
            for client, way in wanted
        }


@pytest.mark.parametrize("way", ["permitted", "late", "tls"])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_same_as_directly(runs, client, way):
    printed, operations = runs[client, way].result()
    assert printed == runs[client, "direct"].result() != ""
    assert "s3:CreateBucket" in operations
    # JS follows the host in a queue's URL, so this shows that the URL led back to the gateway.
    assert operations.count("sqs:SendMessage") == (client in ["cli", "boto3", "js"])
