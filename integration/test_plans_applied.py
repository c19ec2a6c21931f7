"""OpenTofu carries out the plans that it proposes, under the built-in rules."""

import re

import pytest

from harness.gateway import BINARY
from harness.processes import clean_env, run
from harness.project import SCRIPTS, SETTINGS
from harness.relay import answer
from harness.resources import archive, objects
from harness.tampering import Tamperer

pytestmark = pytest.mark.timeout(1800)
PLAN = "countersign:Plan"
MAY_DIFFER = [
    # What a client makes up.
    r".* (ClientToken|CallerReference) (changed|left out)",
    r"route53:ChangeResourceRecordSets Comment (changed|left out)",
    # What the provider adds, where leaving it out gives the same resource or an error.
    r".* (IpPermissions.IpRanges.Description|CreditSpecification.CpuCredits|DefaultActions.Order) left out",
    r".* (EventBusName|x-amz-acl|BucketKeyEnabled|ReturnSubscriptionArn|Quiet|GatewayId) left out",
    # What is inside the resource that the plan names.
    r"iam:CreatePolicy PolicyDocument.Statement.Resource changed",
    r"iam:DeletePolicyVersion VersionId changed",
    r"s3:DeleteObjects (Key|VersionId) (changed|left out)",
    # What the plan does not know. The emulator's URL of a queue is a loopback address, which names nothing.
    r"elbv2:CreateLoadBalancer Subnets left out",
    r"lambda:CreateFunction Environment.Variables.* (changed|left out)",
    r"sqs:CreateQueue Attributes.RedrivePolicy.maxReceiveCount (changed|left out)",
    r"sqs:SetQueueAttributes Attributes.Policy.(.* left out|.*(Action|Service|Version) changed)",
    r"stepfunctions:CreateStateMachine definition.*(StartAt|End|Type) (changed|left out)",
]


@pytest.fixture
def upstream(empty_account):
    return empty_account


def applying(flags=""):
    return f"tofu plan -out p {flags} >/dev/null; tofu show -json p | {BINARY} propose -; tofu apply -parallelism=20 p"


def test_a_platform_takes_one_decision_for_each_apply(serve, strict, relay, direct, work):
    gateway, bucket = serve(wait=None), "state"
    direct("s3").create_bucket(Bucket=bucket)
    backend = f'terraform {{\n backend "s3" {{\n bucket="{bucket}"\n key="p.tfstate"\n use_lockfile=true\n }}\n}}'
    start = f"echo '{backend}' > backend.tf; {SCRIPTS}/tofu-init.sh platform.tf; tofu plan >/dev/null"
    assert work(gateway, start, "terraform-state")[1] == ["s3:PutObject"]
    # MiniStack answers nothing while it loads a service.
    for service, listing in [("rds", "describe_db_instances"), ("ecs", "list_clusters"), ("glue", "get_databases")]:
        getattr(direct(service), listing)()

    printed, apply = work(gateway, applying())
    assert "42 added" in printed
    assert (bool(strict.lag.felt), len(direct("rds").describe_db_instances()["DBInstances"])) == (True, 1)
    _, plan = work(gateway, "tofu plan -detailed-exitcode")
    edits = "-e 's/= 14/= 30/' -e 's/web:1/web:2/' -e 's/main.handle/main.other/' -e 's/5432/5433/'"
    printed, change = work(gateway, f"sed -i {edits} platform.tf; {applying()}; tofu plan -detailed-exitcode")
    assert "1 added, 6 changed, 1 destroyed" in printed
    printed, destroy = work(gateway, applying("-destroy"))
    assert "42 destroyed" in printed
    assert (apply, plan, change, destroy) == ([PLAN], [], [PLAN], [PLAN])
    assert (relay.count("CreateDBInstance"), direct("rds").describe_db_instances()["DBInstances"]) == (1, [])


def test_a_failed_apply_is_resumed_and_the_plan_has_the_state_and_its_secrets(serve, relay, direct, work, bucket):
    gateway = serve(wait=None)
    work(
        gateway,
        f"{SCRIPTS}/tofu-init.sh service.tf -backend-config=bucket={bucket}; tofu plan -out p",
        "terraform-state",
    )
    (grant,) = gateway.json("grants", "list")
    gateway.command("grants", "revoke", grant["id"])
    relay.on(
        "CreateSubnet",
        answer(400, "<Response><Errors><Error><Code>SubnetLimitExceeded</Code></Error></Errors></Response>"),
    )
    script = f"tofu show -json p | {BINARY} propose -; if tofu apply p; then exit 1; fi; {applying()}"
    printed, decisions = work(gateway, f"{script}; tofu plan -detailed-exitcode")
    assert ("SubnetLimitExceeded" in printed, decisions) == (True, [PLAN])
    assert (relay.count("CreateSubnet"), relay.count("CreateVpc"), list(objects(direct, bucket))) == (
        3,
        1,
        ["service.tfstate"],
    )
    assert b"first-password" not in gateway.stored_bytes()


def test_no_changed_value_of_a_real_apply_passes(gateway, relay, name, background):
    tamperer = Tamperer(gateway, relay)
    (gateway.home / "code.zip").write_bytes(archive(b""))
    env = clean_env(gateway.home) | SETTINGS | {"TF_VAR_name": name}

    def shell(script, variables):
        return run(["sh", "-ec", script], env | variables, cwd=gateway.home, seconds=900).stdout

    def plan(flags):
        proposing = f"tofu plan -out p {flags} >/dev/null; tofu show -json p | {BINARY} propose --no-wait -"
        card = gateway.json("show", shell(proposing, gateway.env()).strip())
        gateway.approve(card)
        shell("tofu apply -parallelism=50 p", tamperer.env)
        assert gateway.json("show", card["id"])["undone"] == []
        # An agent has room for only so many holds.
        for hold in gateway.holds():
            gateway.api("POST", f"/api/actions/{hold['id']}/reject", {"reason": None})

    shell(f"{SCRIPTS}/tofu-init.sh common.tf", gateway.env())
    for flags in ["", "-var changed=true", "-destroy"]:
        plan(flags)
    tamperer.front.close()
    passed = tamperer.passed()
    print(f"{tamperer.tried} copies", *sorted(passed), sep="\n")
    assert tamperer.tried > 900
    assert [each for each in passed if not any(re.fullmatch(kind, each) for kind in MAY_DIFFER)] == []
    assert "ec2:RunInstances ClientToken changed" in passed
