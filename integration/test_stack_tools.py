"""CDK, SAM and the CLI deploy stacks under the built-in rules, while AWS throttles, lags and denies."""

import json

import pytest

from harness.processes import TOOLS
from harness.project import SCRIPTS
from harness.resources import queues

CDK = f"{TOOLS}/cdk/node_modules/.bin/cdk --no-notices"
ROLES, EXECUTE = "sts:AssumeRole", "cloudformation:ExecuteChangeSet"
# What the tools' hashes of a folder are sensitive to: the order of names, line endings, binary files and long text.
MORE_CODE = r"""mkdir -p code/a/b code/a-b; printf 'x\r\ny\r\n' > code/a/b/dos.txt; printf '\0\r\n' > code/a-b/data
    : > code/a.empty; yes 'é€' | head -9000 > code/é.txt; printf '#!/bin/sh' > code/Run; chmod +x code/Run"""

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("strict")]
# Without waiting, each decision comes only after the tool has given up.
waiting_or_not = pytest.mark.parametrize("wait", [None, "0s"], ids=["waiting", "giving-up"])


@pytest.fixture
def upstream(empty_account):
    return empty_account


def stacks(direct):
    return {stack["StackName"]: stack["StackStatus"] for stack in direct("cloudformation").describe_stacks()["Stacks"]}


def granted(direct):
    """All that the account's roles may do by their inline policies."""
    iam = direct("iam")
    roles = [role["RoleName"] for role in iam.list_roles()["Roles"]]
    policies = [(role, policy) for role in roles for policy in iam.list_role_policies(RoleName=role)["PolicyNames"]]
    return json.dumps([iam.get_role_policy(RoleName=r, PolicyName=p)["PolicyDocument"] for r, p in policies])


@waiting_or_not
def test_cdk_bootstraps_deploys_changes_and_destroys(serve, relay, direct, work, name, wait):
    gateway = serve(wait=wait)
    synth, cdk = f"node {SCRIPTS}/cdk/app.cjs", f"{CDK} --app cdk.out"
    # Without the method, a change set that is refused would pass for a diff of templates.
    diff, deploy = f"{cdk} diff --method change-set", f"{cdk} deploy --require-approval never"

    def memory_sizes():
        return [function["MemorySize"] for function in direct("lambda").list_functions()["Functions"]]

    assert work(gateway, f"{CDK} bootstrap aws://000000000000/us-east-1")[1] == [EXECUTE]
    work(gateway, f"{MORE_CODE}; {synth}")
    assert work(gateway, diff)[1] == ([] if wait else [ROLES])
    assert stacks(direct) == {"CDKToolkit": "CREATE_COMPLETE"}
    if wait:
        # Refused its roles, CDK went on with the agent's own key, and ended before anybody had answered.
        assert {hold["operation"] for hold in gateway.holds()} == {ROLES}
        gateway.grant(gateway.holds()[0])
    relay.arrivals.clear()
    assert work(gateway, deploy)[1] == [EXECUTE]
    assert (memory_sizes(), queues(direct, name), "sns:Publish" in granted(direct)) == ([128] * 8, 3, False)

    work(gateway, f"echo >> code/main.py; CHANGED=1 {synth}")
    printed, decisions = work(gateway, diff)
    assert ("sns:Publish" in printed, decisions, memory_sizes()) == (True, [], [128] * 8)
    assert work(gateway, deploy)[1] == [EXECUTE]
    assert (memory_sizes(), queues(direct, name), "sns:Publish" in granted(direct)) == ([256] * 8, 2, True)
    assert work(gateway, f"{diff} --fail")[1] == []

    assert work(gateway, f"{cdk} destroy --force")[1] == ["cloudformation:DeleteStack"]
    assert (memory_sizes(), queues(direct, name), stacks(direct)) == ([], 0, {"CDKToolkit": "CREATE_COMPLETE"})
    assert (relay.count("ExecuteChangeSet"), relay.count("DeleteStack")) == (2, 1)
    # The gateway's own key has no session token.
    changes = [each for each in relay.arrivals if each.call in relay.changes() and each.call != "AssumeRole"]
    assert all(each.headers["x-amz-security-token"] for each in changes)


def test_cdk_takes_one_more_grant_for_assets_that_cannot_be_verified(serve, relay, direct, work, name):
    gateway = serve(wait=None)
    work(gateway, f"{CDK} bootstrap aws://000000000000/us-east-1")
    deploy = f"head -c 6000000 /dev/urandom > large.bin; {CDK} --app 'node {SCRIPTS}/cdk/unverified.cjs' deploy"
    roles, upload, execution = work(gateway, deploy)[1]
    assert (roles, upload[:3], execution) == (ROLES, "s3:", EXECUTE)
    assert work(gateway, f"echo >> code/main.py; {deploy}")[1] == [EXECUTE]
    ended = relay.seen("POST *.bin[?]uploadId=*") + relay.seen("PUT *.zip*")
    assert [each.headers["if-none-match"] for each in ended] == ["*"] * 4
    assert stacks(direct)[name] == "UPDATE_COMPLETE"


@waiting_or_not
def test_sam_deploys_and_changes(serve, direct, work, name, wait):
    gateway = serve(wait=wait)
    deploy = f"{TOOLS}/sam/bin/sam deploy -t sam.yaml --stack-name $NAME --resolve-s3 --no-fail-on-empty-changeset"
    deploy += " --capabilities CAPABILITY_IAM CAPABILITY_AUTO_EXPAND"
    # The first in an account also makes SAM's bucket.
    assert work(gateway, f"{MORE_CODE}; {deploy}")[1] == ["cloudformation:CreateChangeSet", EXECUTE]
    assert set(stacks(direct).values()) == {"CREATE_COMPLETE"}
    assert (queues(direct, name), "dynamodb:DeleteItem" in granted(direct)) == (2, True)
    assert len(direct("lambda").list_event_source_mappings(FunctionName=name)["EventSourceMappings"]) == 1

    work(gateway, "echo >> code/main.py; sed -i s/DynamoDBCrudPolicy/DynamoDBReadPolicy/ sam.yaml")
    assert work(gateway, deploy)[1] == [EXECUTE]
    assert (stacks(direct)[name], "dynamodb:DeleteItem" in granted(direct)) == ("UPDATE_COMPLETE", False)
    printed, decisions = work(gateway, deploy)
    assert ("No changes to deploy" in printed, decisions) == (True, [])


@pytest.mark.parametrize("is_tagged", [True, False])
def test_a_packaged_stack_nests_two_deep(gateway, direct, work, bucket, name, is_tagged):
    if is_tagged:
        direct("s3").put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": [{"Key": "countersign", "Value": "assets"}]})
    script = f"""
        aws cloudformation package --template-file outer.yaml --s3-bucket {bucket} --output-template-file packaged.yaml
        aws cloudformation deploy --template-file packaged.yaml --stack-name $NAME"""
    _, decisions = work(gateway, script)
    assert list(stacks(direct).values()) == ["CREATE_COMPLETE"] * 3
    assert queues(direct, name) == 1
    assert decisions == ([EXECUTE] if is_tagged else ["s3:PutObject", EXECUTE])
