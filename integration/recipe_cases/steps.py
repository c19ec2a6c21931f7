"""What a case is made of, and the steps that several share."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    call: str
    params: dict[str, Any]
    keep: dict[str, str]


@dataclass(frozen=True)
class Case:
    """The last step of `make` makes the resource. `changes` reach it under its other names, or through its parts.

    An emulator is left out where it lacks the type, or its reads leave out the tags or refuse the filter.
    """

    type: str
    make: list[Step]
    protect: Step
    delete: Step
    changes: list[Step] = field(default_factory=list)
    emulators: tuple[str, ...] = ("ministack", "localstack")
    create_is_probed: bool = True
    delete_is_probed: bool = True
    # Waits for `changes` to finish, since a state that moves after an approval holds the deletion again.
    settle: list[Step] = field(default_factory=list)


def step(call: str, keep: dict[str, str] | None = None, /, **params: Any) -> Step:
    return Step(call, params, keep or {})


def zipped() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("f.py", "def f(event, context): pass")
    return buffer.getvalue()


def arn(service: str, resource: str, region: str = "us-east-1") -> str:
    return f"arn:aws:{service}:{region}:000000000000:{resource}"


def untag_by_arn(resource: str) -> Step:
    return step("resourcegroupstaggingapi.untag_resources", ResourceARNList=[resource], TagKeys=["other"])


MINISTACK, LOCALSTACK = ("ministack",), ("localstack",)
MAP = {"countersign": "protect"}
TAGS = [{"Key": "countersign", "Value": "protect"}]
LOWER = [{"key": "countersign", "value": "protect"}]
OTHER = [{"Key": "other", "Value": "1"}]
ZONE = "us-east-1a"
TRUST = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Principal": {"AWS": "000000000000"}, "Action": "sts:AssumeRole"}],
    }
)

VPC = step("ec2.create_vpc", {"vpc": "Vpc.VpcId"}, CidrBlock="10.0.0.0/16")
SUBNET = step(
    "ec2.create_subnet", {"subnet": "Subnet.SubnetId"}, VpcId="$vpc", CidrBlock="10.0.1.0/24", AvailabilityZone=ZONE
)
SUBNET2 = step(
    "ec2.create_subnet",
    {"subnet2": "Subnet.SubnetId"},
    VpcId="$vpc",
    CidrBlock="10.0.2.0/24",
    AvailabilityZone="us-east-1b",
)
IMAGE = step("ec2.describe_images", {"ami": "Images[0].ImageId"})
INSTANCE = step("ec2.run_instances", {"instance": "Instances[0].InstanceId"}, ImageId="$ami", MinCount=1, MaxCount=1)
VOLUME = step("ec2.create_volume", {"volume": "VolumeId"}, AvailabilityZone=ZONE, Size=1)
ADDRESS = step("ec2.allocate_address", {"address": "AllocationId", "ip": "PublicIp"}, Domain="vpc")
ROLE = step("iam.create_role", {"role": "Role.Arn"}, RoleName="$name", AssumeRolePolicyDocument=TRUST)
QUEUE = step("sqs.create_queue", {"url": "QueueUrl"}, QueueName="$name")
KEY = step("kms.create_key", {"key": "KeyMetadata.KeyId", "arn": "KeyMetadata.Arn"})
FUNCTION = step(
    "lambda.create_function",
    {"arn": "FunctionArn"},
    FunctionName="$name",
    Role="$role",
    Runtime="python3.12",
    Handler="f.f",
    Code={"ZipFile": zipped()},
)
DATABASE = step(
    "rds.create_db_instance",
    {"arn": "DBInstance.DBInstanceArn"},
    DBInstanceIdentifier="$name",
    Engine="postgres",
    DBInstanceClass="db.t3.micro",
    AllocatedStorage=20,
    MasterUsername="u",
    MasterUserPassword="password1",
)
DB_CLUSTER = step(
    "rds.create_db_cluster",
    {"arn": "DBCluster.DBClusterArn"},
    DBClusterIdentifier="$name",
    Engine="aurora-postgresql",
    MasterUsername="u",
    MasterUserPassword="password1",
)
ECS_CLUSTER = step("ecs.create_cluster", {"arn": "cluster.clusterArn"}, clusterName="$name")
TASK_DEFINITION = step(
    "ecs.register_task_definition",
    {"definition": "taskDefinition.taskDefinitionArn"},
    family="$name",
    containerDefinitions=[{"name": "c", "image": "i", "memory": 64}],
)
EKS_CLUSTER = [
    VPC,
    SUBNET,
    ROLE,
    step(
        "eks.create_cluster",
        {"arn": "cluster.arn"},
        name="$name",
        roleArn="$role",
        resourcesVpcConfig={"subnetIds": ["$subnet"]},
    ),
]
BALANCER = [
    VPC,
    SUBNET,
    SUBNET2,
    step(
        "elbv2.create_load_balancer",
        {"arn": "LoadBalancers[0].LoadBalancerArn"},
        Name="$name",
        Subnets=["$subnet", "$subnet2"],
    ),
]
RESPOND = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "200"}}]
LISTENER = step(
    "elbv2.create_listener",
    {"listener": "Listeners[0].ListenerArn"},
    LoadBalancerArn="$arn",
    Port=80,
    Protocol="HTTP",
    DefaultActions=RESPOND,
)
TEMPLATE = json.dumps({"Resources": {"Q": {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": "$name"}}}})
STACK = step("cloudformation.create_stack", {"arn": "StackId"}, StackName="$name", TemplateBody=TEMPLATE, Tags=[])
STACK_MADE = step("cloudformation.wait stack_create_complete", StackName="$name", WaiterConfig={"Delay": 1})
RECORD = {"Name": "a.$name.test", "Type": "A", "TTL": 60, "ResourceRecords": [{"Value": "192.0.2.1"}]}


def ec2(kind: str, variable: str, make: list[Step], delete: Step, *changes: Step, **options: Any) -> Case:
    protect = step("ec2.create_tags", Resources=[variable], Tags=TAGS)
    retag = step("ec2.create_tags", Resources=[variable], Tags=OTHER)
    untag = step("ec2.delete_tags", Resources=[variable])
    return Case(f"ec2:{kind}", make, protect, delete, [*changes, retag, untag], **{"create_is_probed": False} | options)


def rds(kind: str, make: list[Step], delete: Step, *changes: Step) -> Case:
    protect = step("rds.add_tags_to_resource", ResourceName="$arn", Tags=TAGS)
    untag = step("rds.remove_tags_from_resource", ResourceName="$arn", TagKeys=["other"])
    return Case(f"rds:{kind}", make, protect, delete, [*changes, untag], MINISTACK)


def container(kind: str, make: list[Step], delete: Step, *changes: Step, of: str = "$arn", **options: Any) -> Case:
    service = kind.partition(":")[0]
    protect = step(f"{service}.tag_resource", resourceArn=of, tags=MAP if service == "eks" else LOWER)
    untag = step(f"{service}.untag_resource", resourceArn=of, tagKeys=["other"])
    return Case(kind, make, protect, delete, [*changes, untag], MINISTACK, **options)


def elbv2(kind: str, of: str, make: list[Step], delete: Step, *changes: Step, **options: Any) -> Case:
    protect = step("elbv2.add_tags", ResourceArns=[of], Tags=TAGS)
    return Case(f"elbv2:{kind}", make, protect, delete, [*changes, untag_by_arn(of)], MINISTACK, **options)
