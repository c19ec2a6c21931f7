"""The gateway's own reads, when AWS throttles them, denies them or lags behind."""

import json
import math
import re
import threading
import time
import tomllib
from contextlib import closing
from functools import partial
from itertools import islice, takewhile

import pytest

from harness import raw
from harness.loads import QUEUE, Crowd, wire
from harness.narrow import OBJECTS_ONLY, POWER_USER, STACKS_ONLY, allowing, narrow_role, narrow_user
from harness.processes import ROOT, eventually
from harness.relay import answer, delay
from harness.resources import PROTECT, TRUST_ANYONE, launch, make_instances, make_role, make_stack, objects, queues
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit, tagged
from harness.sdk import attempt, client, expect, with_session
from harness.strict.rates import DOCUMENTED

# Unlike EVERYTHING, it accepts no unchecked target.
CHECKED = '@id("checked") @accept("passes-role") permit (principal, action, resource);\n'
THROTTLE = answer(400, '{"__type":"ThrottlingException"}')
PROTECTED = {PROTECT["Key"]: PROTECT["Value"]}


def ec2_error(code, message="no"):
    return answer(
        400, f"<Response><Errors><Error><Code>{code}</Code><Message>{message}</Message></Error></Errors></Response>"
    )


def stack_of(direct, name, functions, others=0):
    code = {"Runtime": "python3.12", "Handler": "index.h", "Code": {"ZipFile": "h=1"}, "Role": make_role(direct, name)}
    trust = json.loads(TRUST_ANYONE)
    kinds = [
        lambda own: {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": own}},
        lambda own: {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": own}},
        lambda own: {"Type": "AWS::Logs::LogGroup", "Properties": {"LogGroupName": own}},
        lambda own: {"Type": "AWS::IAM::Role", "Properties": {"RoleName": own, "AssumeRolePolicyDocument": trust}},
    ]
    resources = {f"R{at}": kinds[at % len(kinds)](f"{name}-{at}") for at in range(others)}
    for at in range(functions):
        resources[f"F{at}"] = {"Type": "AWS::Lambda::Function", "Properties": {"FunctionName": f"{name}-{at}", **code}}
    make_stack(direct, name, json.dumps({"Resources": resources}))


def assumed(gateway, role):
    session = client(gateway.env(), "sts").assume_role(RoleArn=role, RoleSessionName="work")["Credentials"]
    return with_session(gateway.env(), session)


def approve_typed(gateway):
    hold = gateway.hold()
    gateway.command("approve", hold["id"], "--digest", hold["digest"], "--confirm", hold["confirm"] or "")
    return hold


def test_a_stack_of_eight_functions_is_decided_within_a_third_of_lambdas_quota(gateway, strict, relay, direct, name):
    stack_of(direct, name, functions=8)
    delete = partial(client(gateway.env(), "cloudformation").delete_stack, StackName=name)
    expect("CountersignHeld", delete)
    hold = gateway.approve()
    expect("OK", delete)
    assert [target["status"] for target in hold["targets"]] == ["exists"] * 9
    # Three reads of each function for the card, and three at release.
    assert sum(arrival.name.startswith("lambda:") for arrival in relay.arrivals) == 8 * 6
    assert strict.throttled() == 0
    # All but GetFunction, whose path has `functions` there, and which has a quota of its own.
    assert strict.peak("lambda:GET /????-??-??/[!f]*") < 15


def test_a_stack_of_200_resources_is_decided_by_a_client_that_keeps_giving_up(serve, strict, relay, direct, name):
    stack_of(direct, name, functions=40, others=160)
    gateway = serve(CHECKED)
    # It waits for less time than the lookups take, and each repeat goes on from where the last got to.
    stacks = client(gateway.env(), "cloudformation", attempts=12, read_timeout=8)
    expect("OK", stacks.delete_stack, StackName=name)
    assert relay.changes() == ["DeleteStack"]
    assert strict.throttled() == 0
    assert gateway.holds() == []
    assert relay.count("GET */tags/*") >= 40


def test_a_third_of_each_quota_fits_in_the_bucket_that_aws_documents():
    quotas = tomllib.loads((ROOT / "catalog" / "lookups.toml").read_text())["quotas"]
    reads = {
        it: quota for quota in DOCUMENTED for it in quota.patterns if re.fullmatch(r"\w+:(Describe|List|Get)\S*", it)
    }
    assert "logs:ListTagsForResource" in reads
    for read, bucket in reads.items():
        own = quotas.get(read) or quotas[read.partition(":")[0]]
        assert round(own["burst"] / 3) <= bucket.burst, read
        assert own["rate"] / 3 <= bucket.per_second, read


# GetFunction's pace starts at 33 a second, and takes longer to come down.
@pytest.mark.parametrize(("read", "most"), [("lambda:GET */tags/*", 16), ("lambda:GetFunction", 64)])
def test_what_is_throttled_is_asked_again_and_more_slowly(serve, strict, relay, direct, name, read, most):
    stack_of(direct, name, functions=8)
    # The account's owner is using the rest.
    strict.limit(read, burst=1, per_second=2)
    expect("OK", client(serve(CHECKED).env(), "cloudformation").delete_stack, StackName=name)
    assert 0 < strict.throttled() < most
    assert relay.changes() == ["DeleteStack"]


@pytest.mark.parametrize("fault", [THROTTLE, answer(500), answer(200, "{"), lambda _: None])
def test_a_lookup_that_fails_twice_troubles_nobody(serve, relay, queue, fault):
    relay.on("ListQueueTags", fault, 2)
    expect("OK", client(serve(CHECKED).env(), "sqs").delete_queue, QueueUrl=queue)
    assert relay.count("ListQueueTags") == 3


def test_throttles_do_not_use_up_the_tries_for_other_faults(serve, relay, queue):
    relay.on("ListQueueTags", THROTTLE, 2)
    relay.on("ListQueueTags", answer(500), 2)
    expect("OK", client(serve(CHECKED).env(), "sqs").delete_queue, QueueUrl=queue)
    assert relay.count("ListQueueTags") == 5


def throttle_if_hot(it):
    return THROTTLE(it) if b"-hot" in it.arrival.body else it.forward()


def brief_client(env, service):
    """It waits so briefly that its lookups' tries do not fit."""
    sdk = client(env, service)
    agent = {"User-Agent": "countersign-mcp/call"}
    sdk.meta.events.register("before-send", lambda request, **_: request.headers.update(agent))
    return sdk


def test_targets_that_stay_throttled_while_others_are_served_end_in_holds(serve, relay, direct, name, background):
    urls = [
        direct("sqs").create_queue(QueueName=f"{name}-{at}")["QueueUrl"] for at in ["hot0", "hot1", "hot2", *range(20)]
    ]
    relay.on("ListQueueTags", throttle_if_hot, math.inf)
    sqs = brief_client(serve(CHECKED).env(), "sqs")
    deletes = [background(attempt, sqs.delete_queue, QueueUrl=url) for url in urls[:3]]
    for url in takewhile(lambda _: not all(delete.done() for delete in deletes), urls[3:]):
        attempt(sqs.tag_queue, QueueUrl=url, Tags={"a": "b"})
        time.sleep(0.5)
    assert [delete.result().code for delete in deletes] == ["CountersignHeld"] * 3
    assert set(relay.changes()) == {"TagQueue"}


def test_a_stack_whose_many_targets_stay_throttled_ends_in_a_hold(serve, relay, direct, name, queue, background):
    hot = {f"Q{at}": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": f"{name}-hot{at}"}} for at in range(20)}
    make_stack(direct, name, json.dumps({"Resources": hot}))
    relay.on("ListQueueTags", throttle_if_hot, math.inf)
    gateway = serve(CHECKED)
    stacks, other = brief_client(gateway.env(), "cloudformation"), client(gateway.env("other"), "sqs")
    codes = background(lambda: [attempt(stacks.delete_stack, StackName=name).code for _ in range(2)])
    for _ in takewhile(lambda _: not codes.done(), range(100)):
        attempt(other.tag_queue, QueueUrl=queue, Tags={"a": "b"})
        time.sleep(0.5)
    assert codes.result()[-1] == "CountersignHeld"
    assert set(relay.changes()) == {"TagQueue"}


def test_a_lookup_that_hangs_holds_the_call(serve, relay, queue):
    relay.on("ListQueueTags", delay(30))
    gateway = serve(CHECKED)
    relay.on("ListQueueTags", answer(500), math.inf)
    expect("CountersignHeld", client(gateway.env(), "sqs").delete_queue, QueueUrl=queue)
    assert "could not be read" in str(gateway.hold()["cautions"])
    assert relay.changes() == []


def test_a_repeat_asks_only_for_what_is_missing_and_is_never_released_on_old_facts(serve, relay, direct, name):
    stack_of(direct, name, functions=1, others=1)
    gateway = serve(CHECKED)
    delete = partial(client(gateway.env(), "cloudformation").delete_stack, StackName=name)
    relay.on("GET */tags/*", answer(500), math.inf)
    # That an answer was slow is no reason to believe it for longer.
    relay.on("ListQueueTags", delay(4))
    for _ in range(3):
        expect("CountersignHeld", delete)
    assert relay.count("ListQueueTags") == 1

    sqs = direct("sqs")
    sqs.tag_queue(QueueUrl=sqs.get_queue_url(QueueName=f"{name}-0")["QueueUrl"], Tags=PROTECTED)
    relay.heal()
    expect("CountersignDenied", delete)
    assert relay.changes() == []


def test_identical_lookups_are_shared(serve, strict, relay, queue, background):
    gateway = serve(CHECKED)
    tag = client(gateway.env(), "sqs").tag_queue
    strict.limit("sqs:TagQueue", burst=1000, per_second=1000)
    calls = [background(attempt, tag, QueueUrl=queue, Tags={"n": str(at)}) for at in range(120)]
    assert {call.result().code for call in calls} == {"OK"}
    assert relay.count("TagQueue") == 120
    assert relay.count("ListQueueTags") < 90
    assert strict.throttled("sqs:ListQueueTags") == 0


def test_a_card_takes_a_lookup_that_is_out_only_if_it_is_newer_than_the_call(serve, relay, direct, name, background):
    make_role(direct, name)
    gateway, found, listed = serve(READS + ASK_FIRST), threading.Event(), threading.Event()
    tag = partial(background, attempt, client(gateway.env(), "iam").tag_role, RoleName=name)
    relay.on("GetRole", delay(60, found), math.inf)
    relay.on("ListRolePolicies", delay(60, listed), math.inf)
    calls = []
    for count in (1, 2, 3):
        calls.append(tag(Tags=[{"Key": "n", "Value": str(count)}]))
        eventually(lambda count=count: relay.count("GetRole") == count)
    found.set()
    eventually(lambda: relay.count("ListRolePolicies"))
    calls.append(tag(Tags=[{"Key": "n", "Value": "late"}]))
    eventually(lambda: relay.count("GetRole") == 4 and relay.count("ListRolePolicies") > 1)
    listed.set()
    assert [call.result().code for call in calls] == ["CountersignHeld"] * 4
    assert relay.count("ListRolePolicies") == 2


@pytest.fixture
def waiting(serve, direct, name, background):
    """A gateway with a held request waiting for each of 30 queues, and those requests."""
    gateway = serve(READS + ASK_FIRST, wait=None)
    delete = client(gateway.env(), "sqs", read_timeout=120, attempts=2).delete_queue
    urls = [direct("sqs").create_queue(QueueName=f"{name}-{at}")["QueueUrl"] for at in range(30)]

    def start():
        calls = [background(attempt, delete, QueueUrl=url) for url in urls]
        eventually(lambda: len(gateway.holds()) == len(urls))
        return gateway, calls

    return start


def tell_other_news(gateway):
    """None of it bears on the holds, but for the one that is rejected."""
    gateway.env("other")
    gateway.reload(READS + ASK_FIRST + forbid("sns:DeleteTopic"))
    gateway.command("stop", "--agent", "other")
    gateway.command("resume")
    gateway.command("reject", gateway.holds()[0]["id"])


def test_waiting_holds_look_nothing_up_for_news_that_is_not_about_them(waiting, relay, direct, name):
    gateway, calls = waiting()
    before = relay.count()
    tell_other_news(gateway)
    eventually(lambda: sum(call.done() for call in calls) == 1)
    time.sleep(1)
    assert relay.count() == before

    gateway.reload(CHECKED)
    assert sorted(call.result().code for call in calls) == ["CountersignDenied"] + ["OK"] * 29
    assert queues(direct, name) == 1


def test_nor_do_a_thousand(serve, relay):
    relay.on("GetQueueAttributes", answer(200, '{"Attributes": {}}'), math.inf)
    relay.on("ListQueueTags", answer(200, "{}"), math.inf)
    # No pace hides a burst.
    gateway = serve(READS + ASK_FIRST, "--lookup-share", "100000", wait=None)
    env, patient = gateway.env(), ("user-agent", "aws-sdk-go-v2/1.41.0")
    bodies = (json.dumps({"QueueUrl": f"{QUEUE}-{at}"}) for at in range(1000))
    with closing(Crowd(env)) as waiters:
        # These clients do not retry, and past an agent's 512 lookups at once a slow relay would have some turned away.
        for count in range(100, 1001, 100):
            calls = (raw.json_rpc(env, "sqs", "AmazonSQS.DeleteQueue", it, "1.0") for it in islice(bodies, 100))
            waiters.send(wire(call.plus(patient)) for call in calls)
            eventually(lambda count=count: waiters.answers or len(gateway.holds()) == count, 120, 0.3)
            assert waiters.answers == []
        before = relay.count()
        tell_other_news(gateway)
        eventually(lambda: waiters.answers, 60)
        time.sleep(3)
        print(f"{before} lookups for the cards, and {relay.count() - before} since")
        assert (relay.count(), len(waiters.answers)) == (before, 1)
        gateway.command("stop")
        eventually(lambda: len(waiters.answers) == 1000, 60)
    assert relay.changes() == []


def test_throttled_holds_back_off_and_go_on_when_aws_answers(waiting, relay):
    relay.on("ListQueueTags", THROTTLE, math.inf)
    gateway, calls = waiting()
    before, started = relay.count(), time.monotonic()
    time.sleep(5)
    assert relay.count() - before <= 2 + 2 * (time.monotonic() - started)
    relay.heal()
    gateway.reload(CHECKED)
    assert {call.result().code for call in calls} == {"OK"}


def test_an_approved_call_that_is_stuck_stays_in_holds_and_says_why(gateway, relay, queue):
    delete = partial(client(gateway.env(), "sqs").delete_queue, QueueUrl=queue)
    expect("CountersignHeld", delete)
    hold = gateway.approve()
    assert gateway.holds() == []
    relay.on("ListQueueTags", answer(503), math.inf)
    assert "ListQueueTags failed" in expect("CountersignHeld", delete).message
    stuck = gateway.hold()
    assert (stuck["id"], stuck["state"]) == (hold["id"], "AUTHORIZED")
    assert "ListQueueTags failed" in stuck["stuck"]
    assert "ListQueueTags failed" in gateway.command("holds").stdout
    relay.heal()
    expect("OK", delete)
    assert (gateway.holds(), relay.changes()) == ([], ["DeleteQueue"])


@pytest.mark.parametrize("is_protected", [False, True])
def test_what_a_deploy_role_may_not_read_the_gateway_reads(serve, relay, direct, name, is_protected):
    stack_of(direct, name, functions=1, others=1)
    if is_protected:
        sqs = direct("sqs")
        sqs.tag_queue(QueueUrl=sqs.get_queue_url(QueueName=f"{name}-0")["QueueUrl"], Tags=PROTECTED)
    env = assumed(serve(CHECKED), narrow_role(direct, f"{name}-deploy", STACKS_ONLY))
    code = attempt(client(env, "cloudformation").delete_stack, StackName=name).code
    assert (code, relay.count("DeleteStack")) == (("CountersignDenied", 0) if is_protected else ("OK", 1))


def test_a_role_with_only_object_permissions_works_and_spares_what_is_protected(serve, direct, name, bucket):
    direct("s3").put_object(Bucket=bucket, Key="keep", Tagging="countersign=protect")
    s3 = client(assumed(serve(CHECKED), narrow_role(direct, name, OBJECTS_ONLY)), "s3")
    expect("OK", s3.put_object, Bucket=bucket, Key="new", Body=b"1")
    expect("CountersignDenied", s3.delete_object, Bucket=bucket, Key="keep")
    assert objects(direct, bucket) == {"keep": b"", "new": b"1"}


def test_a_role_that_the_gateways_role_may_not_read_is_read_by_the_gateway_itself(serve, direct, name):
    gateway = serve(CHECKED, "--role", narrow_role(direct, name, POWER_USER))
    assume = partial(client(gateway.env(), "sts").assume_role, RoleSessionName="work")
    expect("OK", assume, RoleArn=make_role(direct, f"{name}-free"))
    protected = make_role(direct, f"{name}-protected")
    direct("iam").tag_role(RoleName=f"{name}-protected", Tags=[PROTECT])
    expect("CountersignDenied", assume, RoleArn=protected)


@pytest.mark.parametrize(
    ("statements", "call", "missing"),
    [
        (POWER_USER, "assume", "iam:GetRole"),
        (OBJECTS_ONLY, "upload", "s3:GetBucketTagging"),
        (allowing("sqs:DeleteQueue"), "delete", "sqs:GetQueueAttributes"),
        (allowing("sqs:DeleteQueue", "sqs:GetQueueAttributes"), "delete", "sqs:ListQueueTags"),
    ],
)
def test_what_nobody_may_read_a_person_can_approve(
    serve, relay, direct, name, bucket, queue, statements, call, missing
):
    gateway = serve(CHECKED, credentials=narrow_user(direct, name, statements))
    agent = partial(client, gateway.env())
    call = {
        "assume": partial(agent("sts").assume_role, RoleArn=make_role(direct, name), RoleSessionName="work"),
        "upload": partial(agent("s3").put_object, Bucket=bucket, Key="k"),
        "delete": partial(agent("sqs").delete_queue, QueueUrl=queue),
    }[call]
    expect("CountersignHeld", call)
    assert relay.changes() == []
    (finding,) = [it for it in approve_typed(gateway)["findings"] if it["name"] == "unchecked-target"]
    assert missing in finding["detail"]
    expect("OK", call)
    assert len(relay.changes()) == 1


def test_a_stack_that_nobody_may_read_can_be_approved(serve, relay, direct, name):
    stack_of(direct, name, functions=0, others=1)
    keys = narrow_user(direct, name, allowing("cloudformation:DeleteStack", "sqs:*"))
    gateway = serve(ASK_FIRST + forbid("sns:DeleteTopic"), credentials=keys)
    delete = partial(client(gateway.env(), "cloudformation").delete_stack, StackName=name)
    expect("CountersignHeld", delete)
    assert "cloudformation:DescribeStacks" in str(approve_typed(gateway)["cautions"])
    expect("OK", delete)


@pytest.mark.parametrize(
    ("fault", "sent"),
    [
        (answer(400, '{"__type":"UnsupportedOperation"}'), 1),
        (answer(500, "<!doctype html><title>500</title>"), 1),
        (answer(404), 1),
        (answer(500, '{"__type":"InternalFailure"}'), 0),
        (answer(500), 0),
    ],
)
def test_a_derived_read_that_will_never_work_is_unchecked_and_a_fault_is_not(serve, relay, direct, name, fault, sent):
    direct("kinesis").create_stream(StreamName=name, ShardCount=1)
    relay.on("Describe*", fault, math.inf)
    expect("CountersignHeld", client(serve(CHECKED).env(), "kinesis").delete_stream, StreamName=name)
    attempt(client(serve(EVERYTHING).env(), "kinesis").delete_stream, StreamName=name)
    assert relay.count("DeleteStream") == sent


@pytest.mark.parametrize(
    ("rule", "refusal", "code"),
    [
        ("", "AccessDeniedException", "OK"),
        (
            forbid("identitystore:CreateGroup", 'resource.name == "d-0000000000"'),
            "AccessDeniedException",
            "CountersignHeld",
        ),
        ("", "SomethingElse", "CountersignHeld"),
    ],
    ids=["tags", "name", "refused"],
)
def test_a_type_without_tags_needs_no_read_to_be_known_unprotected(serve, relay, rule, refusal, code):
    relay.on("DescribeIdentityStore", answer(400, json.dumps({"__type": refusal})), math.inf)
    relay.on("CreateGroup", answer(200, "{}"))
    expect(code, client(serve(CHECKED + rule).env(), "identitystore").create_group, IdentityStoreId="d-1234567890")
    assert relay.count("CreateGroup") == (code == "OK")


def test_another_accounts_queue_can_be_approved(serve, relay, queue):
    gateway = serve(CHECKED)
    relay.on("GetQueueAttributes", answer(400, '{"__type":"QueueDoesNotExist"}'), math.inf)
    relay.on("SendMessage", answer(200, '{"MessageId":"1"}'))
    theirs = "https://sqs.us-east-1.amazonaws.com/999999999999/theirs"
    send = partial(client(gateway.env(), "sqs").send_message, QueueUrl=theirs, MessageBody="hello")
    expect("CountersignHeld", send)
    assert "another account" in str(gateway.approve()["findings"])
    expect("OK", send)


def test_an_arn_in_another_account_does_not_reach_a_protected_namesake(serve, relay, direct, name):
    direct("logs").create_log_group(logGroupName=name, tags=PROTECTED)
    arn = f"arn:aws:logs:us-east-1:999999999999:log-group:{name}"
    logs = client(serve(EVERYTHING).env(), "logs")
    expect("CountersignDenied", logs.tag_resource, resourceArn=arn, tags={"a": "b"})
    assert relay.changes() == []


def test_a_bucket_name_that_another_account_has_gets_awss_own_error(serve, relay, name):
    relay.on(f"GET /{name}*", answer(403, "<Error><Code>AccessDenied</Code></Error>"), math.inf)
    relay.on(f"PUT /{name}*", answer(409, "<Error><Code>BucketAlreadyExists</Code></Error>"))
    expect("BucketAlreadyExists", client(serve(CHECKED).env(), "s3").create_bucket, Bucket=name)


@pytest.mark.parametrize("malformed", ["i-oops", "web-server", "i-1234567890abcdef"])
def test_a_malformed_id_gets_awss_own_error(serve, relay, malformed):
    refusal = ec2_error("InvalidInstanceID.Malformed")
    relay.on(
        "DescribeInstances", lambda it: refusal(it) if "InstanceId.1" in it.arrival.form else it.forward(), math.inf
    )
    relay.on("TerminateInstances", refusal)
    terminate = client(serve(CHECKED).env(), "ec2").terminate_instances
    expect("InvalidInstanceID.Malformed", terminate, InstanceIds=[malformed])


def test_an_id_that_aws_accepts_in_another_spelling_is_not_taken_for_absent(serve, relay):
    item = "<item><instancesSet><item><instanceId>i-01234567890abcdef</instanceId></item></instancesSet></item>"
    found = answer(
        200, f"<DescribeInstancesResponse><reservationSet>{item}</reservationSet></DescribeInstancesResponse>"
    )
    relay.on("DescribeInstances", lambda it: found(it) if "InstanceId.1" in it.arrival.form else it.forward(), math.inf)
    terminate = client(serve(EVERYTHING).env(), "ec2").terminate_instances
    expect("CountersignHeld", terminate, InstanceIds=["i-1234567890abcdef"])
    assert relay.changes() == []


@pytest.mark.parametrize(
    ("service", "operation", "params", "code", "message"),
    [
        ("dynamodb", "delete_table", {"TableName": "no good"}, "ValidationException", "Value at 'tableName' failed"),
        ("secretsmanager", "delete_secret", {"SecretId": "no good"}, "ValidationException", "Invalid name: no good"),
        ("lambda", "delete_function", {"FunctionName": "no good"}, "ValidationException", "Value 'no good' failed"),
        ("sqs", "delete_queue", {"QueueUrl": "no good"}, "InvalidAddress", "The address is not valid"),
    ],
)
def test_an_invalid_name_gets_awss_own_error(serve, relay, service, operation, params, code, message):
    agent = client(serve(CHECKED).env(), service)
    expect("OK", client(serve(CHECKED).env(), "sts").get_caller_identity)
    refusal = answer(400, json.dumps({"__type": code, "message": message}))
    relay.on("*", lambda it: it.forward() if it.arrival.name.startswith("sts:") else refusal(it), math.inf)
    expect(code, getattr(agent, operation), **params)
    assert len(relay.changes()) == 1


def test_a_refusal_that_is_not_about_the_name_is_not_taken_for_absence(serve, relay, name):
    relay.on("DescribeTable", answer(400, '{"__type":"ValidationException","message":"Unknown option"}'), math.inf)
    expect("CountersignHeld", client(serve(EVERYTHING).env(), "dynamodb").delete_table, TableName=name)
    assert relay.changes() == []


@pytest.mark.parametrize("is_protected", [False, True])
def test_a_stacks_security_group_that_has_no_vpc_is_found_by_its_name(serve, relay, direct, name, is_protected):
    stack_of(direct, name, functions=0, others=1)
    group = direct("ec2").create_security_group(GroupName=name, Description="web")["GroupId"]
    if is_protected:
        direct("ec2").create_tags(Resources=[group], Tags=[PROTECT])
    member = f"<LogicalResourceId>G</LogicalResourceId><PhysicalResourceId>{name}</PhysicalResourceId>"
    member = f"<member>{member}<ResourceType>AWS::EC2::SecurityGroup</ResourceType></member>"
    listed = f"<StackResourceSummaries>{member}</StackResourceSummaries>"
    listed = f"<ListStackResourcesResult>{listed}</ListStackResourcesResult>"
    relay.on(
        "ListStackResources",
        answer(200, f"<ListStackResourcesResponse>{listed}</ListStackResourcesResponse>"),
        math.inf,
    )
    code = attempt(client(serve(CHECKED).env(), "cloudformation").delete_stack, StackName=name).code
    assert code == ("CountersignDenied" if is_protected else "OK")


def test_an_instance_that_someone_else_has_just_launched_is_found_in_the_end(serve, upstream, strict, relay, name):
    terminate = client(serve(CHECKED).env(), "ec2").terminate_instances
    owner = partial(client, {**upstream.env, "AWS_ENDPOINT_URL": relay.url})
    (instance,) = make_instances(owner, name)
    owner("ec2").create_tags(Resources=[instance], Tags=[PROTECT])
    expect("CountersignDenied", terminate, InstanceIds=[instance])
    assert strict.lag.felt > 0
    assert relay.count("TerminateInstances") == 0


@pytest.mark.parametrize("tag", [PROTECT, {"Key": "team", "Value": "billing"}])
@pytest.mark.parametrize("is_tagged_later", [False, True])
def test_tags_that_went_through_the_gateway_count_however_long_aws_lags(
    serve, strict, relay, name, tag, is_tagged_later
):
    strict.lag.seconds = 300
    anything = '@id("all") @accept("unchecked-target, changes-rule-tag") permit (principal, action, resource);\n'
    ec2 = client(serve(anything + forbid("destroy", tagged("team", "billing"))).env(), "ec2")
    params = launch(ec2, name)
    params["TagSpecifications"][0]["Tags"] += [] if is_tagged_later else [tag]
    instance = ec2.run_instances(**params)["Instances"][0]["InstanceId"]
    if is_tagged_later:
        ec2.create_tags(Resources=[instance], Tags=[tag])
    expect("CountersignDenied", ec2.terminate_instances, InstanceIds=[instance])
    assert relay.count("TerminateInstances") == 0


def test_tags_that_aws_does_not_show_permit_nothing(serve, strict, relay, name):
    strict.lag.seconds = 300
    rules = READS + permit("ec2:RunInstances").replace("permitted", "launch") + permit("destroy", tagged("Name", name))
    ec2 = client(serve(rules).env(), "ec2")
    instance = ec2.run_instances(**launch(ec2, name))["Instances"][0]["InstanceId"]
    expect("CountersignHeld", ec2.terminate_instances, InstanceIds=[instance])
    assert relay.count("TerminateInstances") == 0


def test_a_change_to_a_new_role_takes_one_approval(gateway, upstream, strict, relay, name):
    through = {**upstream.env, "AWS_ENDPOINT_URL": relay.url}
    update = partial(client(gateway.env(), "iam").update_role, RoleName=name, Description="new")
    make_role(partial(client, through), name)
    expect("CountersignHeld", update)
    assert gateway.approve()["targets"][0]["status"] == "exists"
    expect("OK", update)


def test_a_tag_that_shows_late_counts_at_once_and_is_no_reason_to_ask_twice(serve, relay, direct, name):
    (instance,) = make_instances(direct, name)
    ec2 = client((gateway := serve(ASK_FIRST + permit("ec2:CreateTags"))).env(), "ec2")
    relay.on("CreateTags", answer(200, "<CreateTagsResponse><return>true</return></CreateTagsResponse>"))
    tagging = {"Resources": [instance], "Tags": [{"Key": "team", "Value": "billing"}]}
    ec2.create_tags(**tagging)
    expect("CountersignHeld", ec2.stop_instances, InstanceIds=[instance])
    assert gateway.approve()["targets"][0]["own_tags"] == {"team": "billing"}
    direct("ec2").create_tags(**tagging)
    expect("OK", ec2.stop_instances, InstanceIds=[instance])


def test_a_create_does_not_wait_for_what_it_is_to_make(serve, relay, name):
    expect("OK", client(serve(CHECKED).env(), "sqs").create_queue, QueueName=name)
    assert relay.count("GetQueueUrl") == 1


@pytest.mark.parametrize(("tags", "code"), [({}, "OK"), (PROTECTED, "CountersignDenied")])
def test_a_time_or_a_number_that_cannot_be_read_does_not_fail_a_lookup(serve, relay, direct, name, tags, code):
    direct("logs").create_log_group(logGroupName=name, tags={"a": "b"} | tags)

    def garbled(exchange):
        answered = json.loads(exchange.forward().body)
        answered["logGroups"][0] |= {"creationTime": "yesterday", "storedBytes": "1e999"}
        return answer(200, json.dumps(answered))(exchange)

    relay.on("DescribeLogGroups", garbled, math.inf)
    expect(code, client(serve(CHECKED).env(), "logs").delete_log_group, logGroupName=name)
    assert relay.count("DeleteLogGroup") == (code == "OK")


def mistype(relay, operation, change):
    def mistyped(exchange):
        answered = json.loads(exchange.forward().body)
        change(answered)
        return answer(200, json.dumps(answered))(exchange)

    relay.on(operation, mistyped, math.inf)


def test_an_answer_that_does_not_fit_the_model_leaves_the_target_unchecked(serve, relay, direct, name):
    direct("logs").create_log_group(logGroupName=name)
    mistype(relay, "DescribeLogGroups", lambda it: it["logGroups"][0].update(kmsKeyId={"id": "k"}))
    gateway = serve(CHECKED)
    delete = partial(client(gateway.env(), "logs").delete_log_group, logGroupName=name)
    expect("CountersignHeld", delete)
    assert "unchecked-target" in json.dumps(approve_typed(gateway))
    expect("OK", delete)
    assert relay.count("DeleteLogGroup") == 1


def test_tags_that_do_not_fit_the_model_fail_the_lookup(serve, relay, direct, name):
    direct("logs").create_log_group(logGroupName=name, tags=PROTECTED)
    mistype(relay, "ListTagsForResource", lambda it: it["tags"].update(countersign=["protect"]))
    gateway = serve('@id("all") @accept("unchecked-target") permit (principal, action, resource);')
    held = expect("CountersignHeld", client(gateway.env(), "logs").delete_log_group, logGroupName=name)
    assert "could not look up" in held.message
    assert relay.changes() == []


def test_a_target_and_its_tags_are_read_at_the_same_time(serve, relay, direct, name):
    url = direct("sqs").create_queue(QueueName=name, tags=PROTECTED)["QueueUrl"]
    both = threading.Barrier(2)

    def meet(exchange):
        both.wait(5)
        return exchange.forward()

    relay.on("GetQueueAttributes", meet)
    relay.on("ListQueueTags", meet)
    expect("CountersignDenied", client(serve(CHECKED).env(), "sqs").delete_queue, QueueUrl=url)
    assert not both.broken
    assert relay.count("ListQueueTags") == 1
    assert relay.changes() == []


def test_a_target_that_appears_between_two_reads_is_not_taken_for_untagged(serve, relay, direct, name):
    url = direct("sqs").create_queue(QueueName=name, tags=PROTECTED)["QueueUrl"]
    relay.on("ListQueueTags", answer(400, '{"__type":"com.amazonaws.sqs#QueueDoesNotExist"}'))
    delete = partial(client(serve(CHECKED).env(), "sqs").delete_queue, QueueUrl=url)
    expect("CountersignHeld", delete)
    expect("CountersignDenied", delete)
    assert relay.changes() == []
