"""Things to make, and effects to count, directly at an emulator."""

import io
import json
import zipfile
from collections.abc import Callable
from typing import Any

from .processes import eventually

Direct = Callable[..., Any]

PROTECT = {"Key": "countersign", "Value": "protect"}
TRUST_ANYONE = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [
            {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": ["sts:AssumeRole", "sts:SetSourceIdentity"]}
        ],
    }
)
ALLOW_ALL = '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"*","Resource":"*"}]}'


def set_timeout(sqs: Any, queue: str, seconds: int, name: str = "VisibilityTimeout") -> Any:
    return sqs.set_queue_attributes(QueueUrl=queue, Attributes={name: str(seconds)})


def launch(ec2: Any, name: str, count: int = 1) -> dict[str, Any]:
    """Parameters for RunInstances. Neither emulator honours its client token, so a duplicate shows."""
    return {
        "ImageId": ec2.describe_images()["Images"][0]["ImageId"],
        "InstanceType": "t3.micro",
        "MinCount": count,
        "MaxCount": count,
        "TagSpecifications": [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": name}]}],
    }


def instances(direct: Direct, name: str) -> list[str]:
    found = direct("ec2").describe_instances(Filters=[{"Name": "tag:Name", "Values": [name]}])
    return [instance["InstanceId"] for group in found["Reservations"] for instance in group["Instances"]]


def make_instances(direct: Direct, name: str, count: int = 1) -> list[str]:
    ec2 = direct("ec2")
    return [instance["InstanceId"] for instance in ec2.run_instances(**launch(ec2, name, count))["Instances"]]


def queues(direct: Direct, prefix: str) -> int:
    return len(direct("sqs").list_queues(QueueNamePrefix=prefix).get("QueueUrls", []))


def messages(direct: Direct, queue: str) -> int:
    attributes = direct("sqs").get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
    return int(attributes["ApproximateNumberOfMessages"])


def objects(direct: Direct, bucket: str) -> dict[str, bytes]:
    s3 = direct("s3")
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]
    return {key: s3.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def make_table(direct: Direct, name: str) -> None:
    direct("dynamodb").create_table(
        TableName=name,
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )


def make_role(direct: Direct, name: str) -> str:
    """The ARN of a role that anyone may assume, and that may do anything."""
    role = direct("iam").create_role(RoleName=name, AssumeRolePolicyDocument=TRUST_ANYONE)["Role"]
    direct("iam").put_role_policy(RoleName=name, PolicyName="everything", PolicyDocument=ALLOW_ALL)
    return str(role["Arn"])


def make_function(direct: Direct, name: str, **variables: str) -> dict[str, Any]:
    """Waits until it is active, since that step would change the facts on a card."""
    aws_lambda = direct("lambda")
    aws_lambda.create_function(
        FunctionName=name,
        Runtime="python3.12",
        Handler="main.handle",
        Role=make_role(direct, name),
        Code={"ZipFile": archive(b"")},
        Environment={"Variables": variables},
    )
    aws_lambda.get_waiter("function_active").wait(FunctionName=name, WaiterConfig={"Delay": 0.2, "MaxAttempts": 150})
    return dict(aws_lambda.get_function_configuration(FunctionName=name))


def make_stack(direct: Direct, name: str, body: str) -> None:
    stacks = direct("cloudformation")
    stacks.create_stack(StackName=name, TemplateBody=body, Capabilities=["CAPABILITY_NAMED_IAM"])
    eventually(lambda: stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] == "CREATE_COMPLETE")


def archive(content: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.writestr("main.py", content)
    return buffer.getvalue()
