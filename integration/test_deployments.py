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
    printed, apply = work(gateway, f"{SCRIPTS}/tofu-init.sh platform.tf; tofu apply -auto-approve", "build")
    assert "42 added" in printed
    assert made() == [1, 1, 1, 1, 1, 1, 2]
    assert strict.lag.felt
    _, plan = work(gateway, "tofu plan -detailed-exitcode")
    printed, destroy = work(gateway, "tofu destroy -auto-approve")
    assert "42 destroyed" in printed
    assert made() == [0] * 7
    assert (len(apply), len(plan)) == (5, 0)
    assert len(destroy) <= 29
