"""CDK, SAM and the CLI deploy stacks under the built-in rules, while AWS throttles, lags and denies."""

import pytest

from harness.processes import TOOLS
from harness.project import SCRIPTS
from harness.resources import queues

CDK = f"{TOOLS}/cdk/node_modules/.bin/cdk --no-notices"

pytestmark = [pytest.mark.timeout(1800), pytest.mark.usefixtures("strict")]
# Without waiting, each decision comes only after the tool has given up.
waiting_or_not = pytest.mark.parametrize("wait", [None, "0s"], ids=["waiting", "giving-up"])


@pytest.fixture
def upstream(empty_account):
    return empty_account


def stacks(direct):
    return {stack["StackName"]: stack["StackStatus"] for stack in direct("cloudformation").describe_stacks()["Stacks"]}


@waiting_or_not
def test_cdk_bootstraps_deploys_changes_and_destroys(serve, relay, direct, work, name, wait):
    gateway = serve(wait=wait)
    synth = f"node {SCRIPTS}/cdk/app.cjs"

    def memory_sizes():
        return [function["MemorySize"] for function in direct("lambda").list_functions()["Functions"]]

    _, bootstrap = work(gateway, f"{CDK} bootstrap aws://000000000000/us-east-1")
    relay.arrivals.clear()
    work(gateway, synth)
    _, deploy = work(gateway, f"{CDK} --app cdk.out deploy --require-approval never")
    assert (memory_sizes(), queues(direct, name)) == ([128] * 8, 3)
    work(gateway, f"CHANGED=1 {synth}")
    _, change = work(gateway, f"{CDK} --app cdk.out deploy --require-approval never")
    assert (memory_sizes(), queues(direct, name), stacks(direct)[name]) == ([256] * 8, 2, "UPDATE_COMPLETE")
    _, destroy = work(gateway, f"{CDK} --app cdk.out destroy --force")
    assert (memory_sizes(), queues(direct, name), stacks(direct)) == ([], 0, {"CDKToolkit": "CREATE_COMPLETE"})
    assert [len(each) for each in [bootstrap, deploy, change, destroy]] == [1, 4, 2, 1]
    assert (relay.count("ExecuteChangeSet"), relay.count("DeleteStack")) == (2, 1)
    # Refused its roles, CDK would go on with the gateway's own key, which has no session token.
    changes = [each for each in relay.arrivals if each.call in relay.changes() and each.call != "AssumeRole"]
    assert all(each.headers["x-amz-security-token"] for each in changes)


@waiting_or_not
def test_sam_deploys(serve, direct, work, name, wait):
    gateway = serve(wait=wait)
    script = f"{TOOLS}/sam/bin/sam deploy -t sam.yaml --stack-name $NAME --resolve-s3"
    _, decisions = work(gateway, f"{script} --capabilities CAPABILITY_IAM CAPABILITY_AUTO_EXPAND")
    assert set(stacks(direct).values()) == {"CREATE_COMPLETE"}
    assert queues(direct, name) == 2
    assert len(direct("lambda").list_event_source_mappings(FunctionName=name)["EventSourceMappings"]) == 1
    assert len(decisions) <= (5 if wait else 4)


def test_a_packaged_stack_nests_two_deep(gateway, direct, work, bucket, name):
    script = f"""
        aws cloudformation package --template-file outer.yaml --s3-bucket {bucket} --output-template-file packaged.yaml
        aws cloudformation deploy --template-file packaged.yaml --stack-name $NAME"""
    _, decisions = work(gateway, script)
    assert list(stacks(direct).values()) == ["CREATE_COMPLETE"] * 3
    assert queues(direct, name) == 1
    assert decisions == ["s3:PutObject", "cloudformation:ExecuteChangeSet"]
