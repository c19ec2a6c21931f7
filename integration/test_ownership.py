"""An agent owns what it made and nothing else, and the grant `own` reaches no further."""

import json
import math
import time
from functools import partial

import pytest

from harness.marks import on_each_store
from harness.processes import eventually
from harness.relay import Reply, drop_after
from harness.resources import archive, instances, launch, make_role, make_table, objects, queues
from harness.rules import ASK_FIRST, EVERYTHING, READS, forbid, permit
from harness.sdk import attempt, client, expect
from harness.strict.errors import error

HELD, DENIED = "CountersignHeld", "CountersignDenied"
MINE = "resource.createdBy == principal.name"
# Anyone may make anything, and only its maker may destroy it.
MAKERS_DESTROY = EVERYTHING + forbid("destroy", f"!({MINE})")
LAMBDA = {"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}, "Action": "sts:AssumeRole"}
TRUST = json.dumps({"Version": "2012-10-17", "Statement": [LAMBDA]})


def agent(gateway, name="agent"):
    return partial(client, gateway.env(name))


def refusal(code, status=400):
    return lambda exchange: error(exchange.arrival, status, code, "scripted")


@pytest.fixture
def own(gateway, name):
    """The clients of an agent that has the grant `own`, under the built-in rules."""
    expect(HELD, agent(gateway)("sns").create_topic, Name=f"{name}-first")
    gateway.grant(gateway.hold(), "--scope", "own")
    return agent(gateway)


def make_queue(aws, name):
    return {"QueueUrl": aws("sqs").create_queue(QueueName=name)["QueueUrl"]}


def make_topic(aws, name):
    return {"TopicArn": aws("sns").create_topic(Name=name)["TopicArn"]}


def make_rule(aws, name):
    aws("events").put_rule(Name=name, ScheduleExpression="rate(1 day)")
    return {"Name": name}


def make_bucket(aws, name):
    aws("s3").create_bucket(Bucket=name)
    return {"Bucket": name}


def make_parameter(aws, name):
    aws("ssm").put_parameter(Name=name, Value="v", Type="String", Overwrite=True)
    return {"Name": name}


def make_cluster(aws, name):
    aws("ecs").create_cluster(clusterName=name)
    return {"cluster": name}


def make_log_group(aws, name):
    aws("logs").create_log_group(logGroupName=name)
    return {"logGroupName": name}


def make_bare_role(aws, name):
    aws("iam").create_role(RoleName=name, AssumeRolePolicyDocument=TRUST)
    return {"RoleName": name}


def make_empty_table(aws, name):
    make_table(aws, name)
    return {"TableName": name}


# How to make one, and the service and the call that delete it.
UPSERTS = {
    "queue": (make_queue, "sqs", "delete_queue"),
    "topic": (make_topic, "sns", "delete_topic"),
    "rule": (make_rule, "events", "delete_rule"),
    "bucket": (make_bucket, "s3", "delete_bucket"),
    "parameter": (make_parameter, "ssm", "delete_parameter"),
    "cluster": (make_cluster, "ecs", "delete_cluster"),
}
IDENTIFIED = {
    "queue": UPSERTS["queue"],
    "bucket": UPSERTS["bucket"],
    "log-group": (make_log_group, "logs", "delete_log_group"),
    "role": (make_bare_role, "iam", "delete_role"),
    "table": (make_empty_table, "dynamodb", "delete_table"),
}


@pytest.mark.parametrize("kind", UPSERTS)
def test_only_the_create_that_made_it_gives_it_and_only_until_it_is_deleted(serve, relay, direct, name, kind):
    gateway, (make, service, delete) = serve(MAKERS_DESTROY), UPSERTS[kind]
    mine, other = agent(gateway), agent(gateway, "other")
    made, colleagues = make(mine, name), make(direct, f"{name}-old")
    make(other, name)
    make(mine, f"{name}-old")
    relay.arrivals.clear()
    expect(DENIED, getattr(mine(service), delete), **colleagues)
    expect(DENIED, getattr(other(service), delete), **made)
    assert relay.changes() == []
    expect("OK", getattr(mine(service), delete), **made)
    expect(DENIED, getattr(mine(service), delete), **make(direct, name))
    assert len(relay.changes()) == 1


@pytest.mark.parametrize("kind", IDENTIFIED)
def test_it_ends_when_the_resource_is_replaced_behind_the_gateways_back(serve, relay, direct, name, kind):
    (make, service, delete), mine = IDENTIFIED[kind], agent(serve(MAKERS_DESTROY))
    kept, replaced = make(mine, f"{name}-kept"), make(mine, name)
    getattr(direct(service), delete)(**replaced)
    # Some creation times are in whole seconds.
    time.sleep(1.1)
    make(direct, name)
    relay.arrivals.clear()
    expect(DENIED, getattr(mine(service), delete), **replaced)
    expect("OK", getattr(mine(service), delete), **kept)
    assert len(relay.changes()) == 1


@on_each_store
def test_it_survives_a_crash_and_is_of_one_region(serve, direct, name):
    gateway = serve(MAKERS_DESTROY)
    made = make_parameter(agent(gateway), name)
    make_parameter(partial(direct, region="eu-west-1"), name)
    gateway.restart()
    expect(DENIED, agent(gateway)("ssm", region="eu-west-1").delete_parameter, **made)
    expect("OK", agent(gateway)("ssm").delete_parameter, **made)


def test_replicas_share_it(serve, postgres, direct, name, tmp_path):
    database = postgres.new_database()
    first = serve(MAKERS_DESTROY, "--store", database)
    first.command("store", "replica", tmp_path / "replica")
    second = serve(MAKERS_DESTROY, "--store", database, state=tmp_path / "replica")
    expect("OK", agent(second)("sqs").delete_queue, **make_queue(agent(first), name))
    assert queues(direct, name) == 0


def test_a_create_that_a_probe_settles_gives_it(serve, relay, direct, name):
    gateway = serve(MAKERS_DESTROY)
    relay.on("CreateQueue", drop_after)
    gateway.await_state(attempt(agent(gateway)("sqs").create_queue, QueueName=name).action, "SUCCEEDED")
    expect("OK", agent(gateway)("sqs").delete_queue, QueueUrl=direct("sqs").get_queue_url(QueueName=name)["QueueUrl"])
    assert queues(direct, name) == 0


def test_a_create_whose_lookup_was_denied_gives_none(serve, relay, direct, name):
    mine = agent(serve(MAKERS_DESTROY))
    relay.on("GetTopicAttributes", refusal("AuthorizationError", 403), math.inf)
    made = make_topic(mine, name)
    relay.heal()
    expect(DENIED, mine("sns").delete_topic, **made)
    assert relay.changes() == ["CreateTopic"]


@pytest.mark.parametrize("code", ["RequestThrottled", "QueueDoesNotExist", "AccessDenied"])
def test_a_new_queue_that_cannot_be_read_at_once_is_still_its_makers(serve, relay, direct, name, code):
    mine = agent(serve(MAKERS_DESTROY))
    relay.on("GetQueueAttributes", refusal(code), math.inf)
    made = make_queue(mine, name)
    relay.heal()
    expect("OK", mine("sqs").delete_queue, **made)
    assert queues(direct, name) == 0


def test_a_token_that_aws_has_seen_gives_none(serve, relay, direct):
    ec2, vpc = agent(serve(MAKERS_DESTROY))("ec2"), direct("ec2").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    theirs = direct("ec2").create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    # No emulator honours a token.
    again = f"<CreateRouteTableResponse><routeTable><routeTableId>{theirs}</routeTableId></routeTable>"
    relay.on("CreateRouteTable", lambda _: Reply(200, f"{again}</CreateRouteTableResponse>".encode()))
    assert ec2.create_route_table(VpcId=vpc, ClientToken="theirs")["RouteTable"]["RouteTableId"] == theirs
    expect(DENIED, ec2.delete_route_table, RouteTableId=theirs)
    expect("OK", ec2.delete_route_table, RouteTableId=ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"])
    assert relay.count("DeleteRouteTable") == 1


def test_two_agents_that_make_one_topic_at_once_own_it_neither(serve, relay, background, name):
    gateway = serve(MAKERS_DESTROY)
    both = [agent(gateway), agent(gateway, "other")]

    def once_both_are_here(exchange):
        eventually(lambda: relay.count("CreateTopic") == 2)
        return exchange.forward()

    relay.on("CreateTopic", once_both_are_here, 2)
    made = [call.result() for call in [background(make_topic, each, name) for each in both]]
    assert [attempt(each("sns").delete_topic, **made[0]).code for each in both] == [DENIED, DENIED]


def test_a_stacks_new_members_are_its_deployers_and_one_that_it_took_over_is_not(serve, direct, name):
    gateway, old = serve(MAKERS_DESTROY), make_topic(direct, f"{name}-old")
    mine = agent(gateway)
    members = {
        "Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name}},
        "Old": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": f"{name}-old"}},
    }
    mine("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps({"Resources": members}))
    describe = partial(direct("cloudformation").describe_stacks, StackName=name)
    eventually(lambda: describe()["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE")
    gateway.restart()
    queue = {"QueueUrl": direct("sqs").get_queue_url(QueueName=name)["QueueUrl"]}
    expect(DENIED, agent(gateway, "other")("sqs").purge_queue, **queue)
    expect("OK", mine("sqs").purge_queue, **queue)
    expect(DENIED, mine("sns").delete_topic, **old)


def test_cards_show_the_maker_and_the_age_and_replay_reads_it(serve, name, tmp_path):
    gateway = serve(READS + ASK_FIRST + permit("write"))
    made = make_queue(agent(gateway, "maker"), name)
    expect(HELD, agent(gateway, "maker")("sqs").delete_queue, **made)
    hold = gateway.hold()
    assert hold["targets"][0]["created"]["by"] == "maker"
    shown = gateway.command("show", hold["id"]).stdout
    assert "by maker, " in shown
    assert " ago" in shown
    (tmp_path / "draft.cedar").write_text(MAKERS_DESTROY)
    report = gateway.json("rules", "replay", tmp_path / "draft.cedar")
    assert [(row["id"], row["now"]) for row in report["changed"]] == [(hold["id"], "permit")]


def test_own_makes_uses_and_deletes_and_touches_nothing_of_anothers(gateway, own, relay, direct, bucket, queue, name):
    make_bucket(own, f"{name}-own")
    s3, mine = own("s3"), {"Bucket": f"{name}-own", "Key": "a"}
    s3.put_object(**mine, Body=b"a")
    s3.delete_object(**mine)
    s3.delete_bucket(Bucket=f"{name}-own")
    own("secretsmanager").create_secret(Name=name, SecretString="mine")
    assert own("secretsmanager").get_secret_value(SecretId=name)["SecretString"] == "mine"

    make_bucket(own, f"{name}-second")
    direct("s3").put_object(Bucket=bucket, Key="theirs", Body=b"theirs")
    direct("secretsmanager").create_secret(Name=f"{name}-theirs", SecretString="theirs")
    topic, inbox = make_topic(direct, name), make_queue(own, f"{name}-inbox")
    arn = direct("sqs").get_queue_attributes(**inbox, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    relay.arrivals.clear()
    expect(HELD, s3.put_object, Bucket=bucket, Key="new", Body=b"new")
    expect(HELD, s3.copy_object, Bucket=f"{name}-second", Key="copy", CopySource=f"{bucket}/theirs")
    expect(HELD, own("sqs").create_queue, QueueName=name)
    expect(HELD, own("sqs").delete_queue, QueueUrl=queue)
    expect(HELD, own("sns").subscribe, **topic, Protocol="sqs", Endpoint=arn)
    expect(HELD, own("secretsmanager").get_secret_value, SecretId=f"{name}-theirs")
    expect(HELD, agent(gateway, "other")("sqs").delete_queue, **inbox)
    assert (relay.changes(), relay.count("GetSecretValue"), list(objects(direct, bucket))) == ([], 0, ["theirs"])


def test_own_passes_its_own_role_and_opens_nothing(own, relay, direct, name):
    theirs = make_role(direct, f"{name}-theirs")
    role = own("iam").create_role(RoleName=name, AssumeRolePolicyDocument=TRUST)["Role"]["Arn"]
    code = {"Runtime": "python3.12", "Handler": "main.handle", "Code": {"ZipFile": archive(b"")}}
    secret = {"Variables": {"API_KEY": "k3J9xQ2mZ7pL"}}
    own("lambda").create_function(FunctionName=name, Role=role, Environment=secret, **code)
    assert own("lambda").get_function_configuration(FunctionName=name)["Environment"] == secret
    groups = [
        aws("ec2").create_security_group(GroupName=f"{name}{n}", Description="d") for n, aws in enumerate([own, direct])
    ]
    ssh = partial(own("ec2").authorize_security_group_ingress, IpProtocol="tcp", FromPort=22, ToPort=22)
    expect("OK", ssh, GroupId=groups[0]["GroupId"], CidrIp="10.0.0.0/16")
    relay.arrivals.clear()
    expect(HELD, own("lambda").create_function, FunctionName=f"{name}-2", Role=theirs, **code)
    expect(HELD, own("iam").attach_role_policy, RoleName=name, PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")
    expect(HELD, ssh, GroupId=groups[0]["GroupId"], CidrIp="0.0.0.0/0")
    expect(HELD, ssh, GroupId=groups[1]["GroupId"], CidrIp="10.0.0.0/16")
    assert relay.changes() == []


def test_own_changes_production_that_it_made_and_a_person_confirms_its_end(own, gateway, direct, name):
    made = own("sqs").create_queue(QueueName=name, tags={"Environment": "production"})["QueueUrl"]
    expect("OK", own("sqs").send_message, QueueUrl=made, MessageBody="hello")
    held = expect(HELD, own("sqs").delete_queue, QueueUrl=made)
    assert (gateway.json("show", held.action)["confirm"], queues(direct, name)) == (name, 1)


def test_an_instance_and_what_came_with_it_are_terminated_together_and_never_with_anothers(serve, direct, name):
    ec2 = agent(serve(MAKERS_DESTROY))("ec2")
    ec2.run_instances(**launch(ec2, name, 2))
    direct("ec2").run_instances(**launch(ec2, f"{name}-theirs"))
    expect(DENIED, ec2.terminate_instances, InstanceIds=instances(direct, name) + instances(direct, f"{name}-theirs"))
    expect("OK", ec2.terminate_instances, InstanceIds=instances(direct, name))


def test_own_has_a_cap_under_rules_that_have_none(serve, relay, name):
    gateway = serve(READS + ASK_FIRST)
    create = partial(agent(gateway)("kinesis").create_stream, ShardCount=3)
    expect(HELD, create, StreamName=name)
    gateway.grant(gateway.hold(), "--scope", "own")
    expect("OK", create, StreamName=name)
    assert "$50.00 a month" in expect(HELD, create, StreamName=f"{name}-second").message
    expect(HELD, agent(gateway)("shield").create_subscription)
    assert relay.changes() == ["CreateStream"]


def test_own_deploys_changes_and_deletes_a_stack_unasked(own, gateway, direct, name):
    for queue in ["first", "second"]:
        members = {"Queue": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": f"{name}-{queue}"}}}
        (gateway.home / "stack.json").write_text(
            json.dumps({"Resources": members | {"Topic": {"Type": "AWS::SNS::Topic"}}})
        )
        gateway.agent_shell("aws", "cloudformation", "deploy", "--template-file", "stack.json", "--stack-name", name)
    assert queues(direct, f"{name}-second") == 1
    own("cloudformation").delete_stack(StackName=name)
    eventually(lambda: queues(direct, name) == 0)


def test_a_member_that_failed_on_a_taken_name_is_not_its_deployers(serve, relay, direct, name):
    mine, theirs = agent(serve(MAKERS_DESTROY)), make_bare_role(direct, name)
    failed = f"""<ListStackResourcesResponse><ListStackResourcesResult><StackResourceSummaries><member>
        <LogicalResourceId>Role</LogicalResourceId><PhysicalResourceId>{name}</PhysicalResourceId>
        <ResourceType>AWS::IAM::Role</ResourceType><ResourceStatus>CREATE_FAILED</ResourceStatus>
        </member></StackResourceSummaries></ListStackResourcesResult></ListStackResourcesResponse>"""
    relay.on("ListStackResources", lambda _: Reply(200, failed.encode()), math.inf)
    role = {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": json.loads(TRUST)}}
    body = json.dumps({"Resources": {"Role": role}})
    mine("cloudformation").create_stack(StackName=name, TemplateBody=body, Capabilities=["CAPABILITY_IAM"])
    describe = partial(direct("cloudformation").describe_stacks, StackName=name)
    eventually(lambda: describe()["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE")
    expect(DENIED, mine("iam").delete_role, **theirs)
    assert (relay.count("ListStackResources") > 0, relay.count("DeleteRole")) == (True, 0)


def test_a_build_grant_from_before_ownership_is_confined(serve, postgres, relay, queue, name):
    database = postgres.new_database()
    gateway = serve(None, "--store", database)
    expect(HELD, agent(gateway)("sns").create_topic, Name=name)
    gateway.grant(gateway.hold(), "--scope", "build")
    as_it_was = f"replace(convert_from(value, 'UTF8'), '\\nwhen {{ {MINE} || resource.new }}', '')"
    where = f"position('grants/'::bytea in key) = 1 AND {as_it_was} <> convert_from(value, 'UTF8')"
    rewrite = f"UPDATE countersign_state SET value = convert_to({as_it_was}, 'UTF8') WHERE {where}"
    assert postgres.run(database, rewrite) == "UPDATE 1"
    gateway.restart()
    expect("OK", agent(gateway)("sns").create_topic, Name=name)
    expect(HELD, agent(gateway)("sqs").send_message, QueueUrl=queue, MessageBody="hello")
    assert relay.changes() == ["CreateTopic"]


@pytest.mark.parametrize("deployer", ["other", "outsider"])
def test_a_draft_gives_no_stack_that_another_deploys(serve, relay, direct, name, deployer):
    gateway = serve(EVERYTHING + forbid("cloudformation:UpdateTerminationProtection", f"!({MINE})"))
    mine, theirs = (
        aws("cloudformation") for aws in [agent(gateway), direct if deployer == "outsider" else agent(gateway, "other")]
    )
    which, body = {"StackName": name, "ChangeSetName": "first"}, '{"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}'
    mine.create_change_set(**which, ChangeSetType="CREATE", TemplateBody=body)
    theirs.execute_change_set(**which)
    eventually(lambda: theirs.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE")
    protect = {"StackName": name, "EnableTerminationProtection": True}
    expect(DENIED, mine.update_termination_protection, **protect)
    expect("OK", theirs.update_termination_protection, **protect)
    assert relay.count("UpdateTerminationProtection") == (deployer == "other")
