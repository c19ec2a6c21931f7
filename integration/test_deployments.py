"""OpenTofu finishes undamaged under the built-in rules, while AWS throttles, lags and denies."""

import json

import pytest

from harness.processes import clean_env, run
from harness.project import SCRIPTS

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("strict")]


@pytest.fixture
def upstream(empty_account):
    return empty_account


def test_opentofu_applies_and_destroys_a_platform(serve, upstream, strict, direct, work, name):
    gateway = serve(wait=None)

    def made():
        # MiniStack does not speak boto3's protocol for Athena.
        athena = run(["aws", "athena", "list-work-groups"], clean_env(gateway.home) | upstream.env)
        listings = [
            json.loads(athena.stdout)["WorkGroups"],
            direct("apigatewayv2").get_apis()["Items"],
            direct("ecs").list_clusters()["clusterArns"],
            direct("rds").describe_db_instances()["DBInstances"],
            direct("ec2").describe_vpcs()["Vpcs"],
            direct("s3").list_buckets()["Buckets"],
            direct("lambda").list_functions()["Functions"],
        ]
        return [sum(name in str(each) for each in listing) for listing in listings]

    # This also has MiniStack load each service, during which it answers nothing.
    assert made() == [0] * 7
    printed, apply = work(gateway, f"{SCRIPTS}/tofu-init.sh platform.tf; tofu apply -auto-approve", "own")
    assert "42 added" in printed
    assert made() == [1, 1, 1, 1, 1, 1, 2]
    assert strict.lag.felt
    _, plan = work(gateway, "tofu plan -detailed-exitcode")
    edits = "-e 's/= 14/= 30/' -e 's/web:1/web:2/' -e 's/main.handle/main.other/' -e 's/5432/5433/'"
    printed, change = work(
        gateway, f"sed -i {edits} platform.tf; tofu apply -auto-approve; tofu plan -detailed-exitcode"
    )
    assert "1 added, 6 changed, 1 destroyed" in printed
    printed, destroy = work(gateway, "tofu destroy -auto-approve")
    assert "42 destroyed" in printed
    assert made() == [0] * 7
    # The grant, and the database twice: the emulator has no price for it, so it is not made under the grant.
    assert (apply[1:], plan, change, destroy) == (["rds:CreateDBInstance"], [], [], ["rds:DeleteDBInstance"])
