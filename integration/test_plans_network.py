"""OpenTofu carries out the plan of a network that is written as published modules are."""

import pytest

from harness.gateway import BINARY
from harness.project import SCRIPTS

APPLY = f"tofu show -json p | {BINARY} propose -; tofu apply p"


@pytest.mark.timeout(600)
def test_a_new_vpc_and_its_defaults_take_one_decision(serve, direct, work, name):
    printed, decisions = work(serve(wait=None), f"{SCRIPTS}/tofu-init.sh network.tf; tofu plan -out p; {APPLY}")
    assert ("7 added" in printed, decisions) == (True, ["countersign:Plan"])
    ec2, own = direct("ec2"), [{"Name": "tag:Name", "Values": [name]}]
    (group,) = ec2.describe_security_groups(Filters=own)["SecurityGroups"]
    assert (group["GroupName"], group["IpPermissions"], group["IpPermissionsEgress"]) == ("default", [], [])
    (acl,) = ec2.describe_network_acls(Filters=own)["NetworkAcls"]
    assert {entry["RuleNumber"] for entry in acl["Entries"]} == {443, 8443, 32767}
