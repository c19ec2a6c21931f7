"""How to make, tag, change and delete one resource of each type, for test_recipes.py.

`$name` is unique to the resource, and other variables are what an earlier step kept from its answer.
"""

import io
import json
import zipfile
from dataclasses import dataclass, field
from typing import Any

from harness.resources import ALLOW_ALL


@dataclass(frozen=True)
class Step:
    call: str
    params: dict[str, Any]
    keep: dict[str, str]


@dataclass(frozen=True)
class Case:
    """The last step of `make` makes the resource. `changes` reach it under its other names, or through its parts."""

    type: str
    make: list[Step]
    protect: Step
    delete: Step
    changes: list[Step] = field(default_factory=list)
    emulators: tuple[str, ...] = ("ministack", "localstack")
    create_is_probed: bool = True
    delete_is_probed: bool = True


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
SUBNET = step("ec2.create_subnet", {"subnet": "Subnet.SubnetId"}, VpcId="$vpc", CidrBlock="10.0.1.0/24", AvailabilityZone=ZONE)
SUBNET2 = step("ec2.create_subnet", {"subnet2": "Subnet.SubnetId"}, VpcId="$vpc", CidrBlock="10.0.2.0/24", AvailabilityZone="us-east-1b")
IMAGE = step("ec2.describe_images", {"ami": "Images[0].ImageId"})
INSTANCE = step("ec2.run_instances", {"instance": "Instances[0].InstanceId"}, ImageId="$ami", MinCount=1, MaxCount=1)
VOLUME = step("ec2.create_volume", {"volume": "VolumeId"}, AvailabilityZone=ZONE, Size=1)
ADDRESS = step("ec2.allocate_address", {"address": "AllocationId", "ip": "PublicIp"}, Domain="vpc")
ROLE = step("iam.create_role", {"role": "Role.Arn"}, RoleName="$name", AssumeRolePolicyDocument=TRUST)
QUEUE = step("sqs.create_queue", {"url": "QueueUrl"}, QueueName="$name")
KEY = step("kms.create_key", {"key": "KeyMetadata.KeyId", "arn": "KeyMetadata.Arn"})
FUNCTION = step("lambda.create_function", {"arn": "FunctionArn"}, FunctionName="$name", Role="$role", Runtime="python3.12", Handler="f.f", Code={"ZipFile": zipped()})
DATABASE = step("rds.create_db_instance", {"arn": "DBInstance.DBInstanceArn"}, DBInstanceIdentifier="$name", Engine="postgres", DBInstanceClass="db.t3.micro", AllocatedStorage=20, MasterUsername="u", MasterUserPassword="password1")
DB_CLUSTER = step("rds.create_db_cluster", {"arn": "DBCluster.DBClusterArn"}, DBClusterIdentifier="$name", Engine="aurora-postgresql", MasterUsername="u", MasterUserPassword="password1")
ECS_CLUSTER = step("ecs.create_cluster", {"arn": "cluster.clusterArn"}, clusterName="$name")
TASK_DEFINITION = step("ecs.register_task_definition", {"definition": "taskDefinition.taskDefinitionArn"}, family="$name", containerDefinitions=[{"name": "c", "image": "i", "memory": 64}])
EKS_CLUSTER = [VPC, SUBNET, ROLE, step("eks.create_cluster", {"arn": "cluster.arn"}, name="$name", roleArn="$role", resourcesVpcConfig={"subnetIds": ["$subnet"]})]
BALANCER = [VPC, SUBNET, SUBNET2, step("elbv2.create_load_balancer", {"arn": "LoadBalancers[0].LoadBalancerArn"}, Name="$name", Subnets=["$subnet", "$subnet2"])]
RESPOND = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "200"}}]
LISTENER = step("elbv2.create_listener", {"listener": "Listeners[0].ListenerArn"}, LoadBalancerArn="$arn", Port=80, Protocol="HTTP", DefaultActions=RESPOND)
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


CASES = [
    ec2("instance", "$instance", [IMAGE, INSTANCE], step("ec2.terminate_instances", InstanceIds=["$instance"]),
        step("ec2.stop_instances", InstanceIds=["i-00000000", "$instance"]), step("ec2.reboot_instances", InstanceIds=["$INSTANCE"]), untag_by_arn(arn("ec2", "instance/$instance"))),
    ec2("volume", "$volume", [VOLUME], step("ec2.delete_volume", VolumeId="$volume"), step("ec2.modify_volume", VolumeId="$volume", Size=2)),
    ec2("snapshot", "$id", [VOLUME, step("ec2.create_snapshot", {"id": "SnapshotId"}, VolumeId="$volume")], step("ec2.delete_snapshot", SnapshotId="$id")),
    ec2("image", "$id", [IMAGE, INSTANCE, step("ec2.create_image", {"id": "ImageId"}, InstanceId="$instance", Name="$name")], step("ec2.deregister_image", ImageId="$id"), create_is_probed=True, emulators=LOCALSTACK),
    ec2("security-group", "$id", [step("ec2.create_security_group", {"id": "GroupId"}, GroupName="$name", Description="d")], step("ec2.delete_security_group", GroupId="$id"),
        step("ec2.authorize_security_group_ingress", GroupName="$name", IpProtocol="tcp", FromPort=1, ToPort=1, CidrIp="10.0.0.0/8"), create_is_probed=True),
    ec2("security-group-rule", "$rule", [VPC, step("ec2.create_security_group", {"id": "GroupId"}, GroupName="$name", Description="d", VpcId="$vpc"),
        step("ec2.authorize_security_group_ingress", {"rule": "SecurityGroupRules[0].SecurityGroupRuleId"}, GroupId="$id", IpPermissions=[{"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "IpRanges": [{"CidrIp": "10.0.0.0/8"}]}])],
        step("ec2.revoke_security_group_ingress", GroupId="$id", SecurityGroupRuleIds=["$rule"]), delete_is_probed=False),
    ec2("vpc", "$vpc", [VPC], step("ec2.delete_vpc", VpcId="$vpc"), step("ec2.modify_vpc_attribute", VpcId="$vpc", EnableDnsSupport={"Value": True})),
    ec2("subnet", "$subnet", [VPC, SUBNET], step("ec2.delete_subnet", SubnetId="$subnet"), create_is_probed=True),
    ec2("internet-gateway", "$id", [step("ec2.create_internet_gateway", {"id": "InternetGateway.InternetGatewayId"})], step("ec2.delete_internet_gateway", InternetGatewayId="$id")),
    ec2("nat-gateway", "$id", [VPC, SUBNET, ADDRESS, step("ec2.create_nat_gateway", {"id": "NatGateway.NatGatewayId"}, SubnetId="$subnet", AllocationId="$address")], step("ec2.delete_nat_gateway", NatGatewayId="$id")),
    ec2("vpn-gateway", "$id", [step("ec2.create_vpn_gateway", {"id": "VpnGateway.VpnGatewayId"}, Type="ipsec.1")], step("ec2.delete_vpn_gateway", VpnGatewayId="$id")),
    ec2("transit-gateway", "$id", [step("ec2.create_transit_gateway", {"id": "TransitGateway.TransitGatewayId"})], step("ec2.delete_transit_gateway", TransitGatewayId="$id"), emulators=LOCALSTACK),
    ec2("route-table", "$id", [VPC, SUBNET, step("ec2.create_route_table", {"id": "RouteTable.RouteTableId"}, VpcId="$vpc"), step("ec2.associate_route_table", {"link": "AssociationId"}, RouteTableId="$id", SubnetId="$subnet")],
        step("ec2.delete_route_table", RouteTableId="$id"), step("ec2.disassociate_route_table", AssociationId="$link")),
    ec2("network-acl", "$id", [VPC, step("ec2.create_network_acl", {"id": "NetworkAcl.NetworkAclId"}, VpcId="$vpc")], step("ec2.delete_network_acl", NetworkAclId="$id")),
    ec2("network-interface", "$id", [VPC, SUBNET, step("ec2.create_network_interface", {"id": "NetworkInterface.NetworkInterfaceId"}, SubnetId="$subnet")], step("ec2.delete_network_interface", NetworkInterfaceId="$id")),
    ec2("address", "$address", [IMAGE, INSTANCE, ADDRESS, step("ec2.associate_address", {"link": "AssociationId"}, AllocationId="$address", InstanceId="$instance")], step("ec2.release_address", AllocationId="$address"),
        step("ec2.disassociate_address", AssociationId="$link"), step("ec2.disassociate_address", PublicIp="$ip")),
    ec2("key-pair", "$id", [step("ec2.create_key_pair", {"id": "KeyPairId"}, KeyName="$name")], step("ec2.delete_key_pair", KeyName="$name"), create_is_probed=True, emulators=LOCALSTACK),
    ec2("launch-template", "$id", [step("ec2.create_launch_template", {"id": "LaunchTemplate.LaunchTemplateId"}, LaunchTemplateName="$name", LaunchTemplateData={"InstanceType": "t3.micro"})],
        step("ec2.delete_launch_template", LaunchTemplateName="$name"), step("ec2.modify_launch_template", LaunchTemplateId="$id", DefaultVersion="1"), create_is_probed=True, emulators=MINISTACK),
    ec2("vpc-endpoint", "$id", [VPC, step("ec2.create_vpc_endpoint", {"id": "VpcEndpoint.VpcEndpointId"}, VpcId="$vpc", ServiceName="com.amazonaws.us-east-1.s3")], step("ec2.delete_vpc_endpoints", VpcEndpointIds=["$id"])),
    ec2("vpc-peering-connection", "$id", [VPC, step("ec2.create_vpc", {"peer": "Vpc.VpcId"}, CidrBlock="10.1.0.0/16"), step("ec2.create_vpc_peering_connection", {"id": "VpcPeeringConnection.VpcPeeringConnectionId"}, VpcId="$vpc", PeerVpcId="$peer")],
        step("ec2.delete_vpc_peering_connection", VpcPeeringConnectionId="$id")),
    ec2("other", "$id", [step("ec2.create_dhcp_options", {"id": "DhcpOptions.DhcpOptionsId"}, DhcpConfigurations=[{"Key": "domain-name", "Values": ["a.test"]}])], step("ec2.delete_dhcp_options", DhcpOptionsId="$id"), delete_is_probed=False),
    Case("s3:bucket", [step("s3.create_bucket", Bucket="$name")], step("s3.put_bucket_tagging", Bucket="$name", Tagging={"TagSet": TAGS}), step("s3.delete_bucket", Bucket="$name"), [
        step("s3.put_object", Bucket="$name", Key="k"), step("s3.copy_object", Bucket="$name", Key="j", CopySource="$name/k"),
        step("s3.delete_objects", Bucket="$name", Delete={"Objects": [{"Key": "j"}, {"Key": "k"}]}), step("s3.delete_bucket_tagging", Bucket="$name"), untag_by_arn("arn:aws:s3:::$name"),
         step("cloudcontrol.update_resource", TypeName="AWS::S3::Bucket", Identifier="$name", PatchDocument="[]")]),
    Case("s3:object", [step("s3.create_bucket", Bucket="$name"), step("s3.put_object", Bucket="$name", Key="a b")], step("s3.put_bucket_tagging", Bucket="$name", Tagging={"TagSet": TAGS}), step("s3.delete_object", Bucket="$name", Key="a b"), create_is_probed=False),
    Case("sqs:queue", [QUEUE], step("sqs.tag_queue", QueueUrl="$url", Tags=MAP), step("sqs.delete_queue", QueueUrl="$url"), [
        step("sqs.send_message", QueueUrl="$url", MessageBody="m"), step("sqs.purge_queue", QueueUrl="https://sqs.us-east-1.amazonaws.com/000000000000/$name"), QUEUE, untag_by_arn(arn("sqs", "$name"))]),
    Case("ssm:parameter", [step("ssm.put_parameter", Name="/$name/p", Value="v", Type="String")], step("ssm.add_tags_to_resource", ResourceType="Parameter", ResourceId="/$name/p", Tags=TAGS), step("ssm.delete_parameter", Name="/$name/p"), [
        step("ssm.put_parameter", Name="/$name/p", Value="w", Type="String", Overwrite=True), step("ssm.remove_tags_from_resource", ResourceType="Parameter", ResourceId="/$name/p", TagKeys=["other"]), untag_by_arn(arn("ssm", "parameter/$name/p"))]),
    Case("ssm:document", [step("ssm.create_document", Name="$name", DocumentType="Command", Content=json.dumps({"schemaVersion": "2.2", "description": "d", "mainSteps": [{"action": "aws:runShellScript", "name": "s", "inputs": {"runCommand": ["true"]}}]}))],
        step("ssm.add_tags_to_resource", ResourceType="Document", ResourceId="$name", Tags=TAGS), step("ssm.delete_document", Name="$name"), emulators=LOCALSTACK),
    Case("iam:role", [ROLE], step("iam.tag_role", RoleName="$name", Tags=TAGS), step("iam.delete_role", RoleName="$name"), [
        step("iam.put_role_policy", RoleName="$name", PolicyName="p", PolicyDocument=ALLOW_ALL), step("iam.delete_role_policy", RoleName="$name", PolicyName="p"), untag_by_arn("$role")]),
    Case("iam:user", [step("iam.create_user", UserName="$name")], step("iam.tag_user", UserName="$name", Tags=TAGS), step("iam.delete_user", UserName="$name"), [step("iam.untag_user", UserName="$name", TagKeys=["other"])]),
    Case("iam:policy", [step("iam.create_policy", {"arn": "Policy.Arn"}, PolicyName="$name", PolicyDocument=ALLOW_ALL)], step("iam.tag_policy", PolicyArn="$arn", Tags=TAGS), step("iam.delete_policy", PolicyArn="$arn"), [untag_by_arn("$arn")]),
    Case("iam:instance-profile", [step("iam.create_instance_profile", InstanceProfileName="$name")], step("iam.tag_instance_profile", InstanceProfileName="$name", Tags=TAGS), step("iam.delete_instance_profile", InstanceProfileName="$name")),
    Case("iam:oidc-provider", [step("iam.create_open_id_connect_provider", {"arn": "OpenIDConnectProviderArn"}, Url="https://$name.test", ThumbprintList=["0" * 40])],
        step("iam.tag_open_id_connect_provider", OpenIDConnectProviderArn="$arn", Tags=TAGS), step("iam.delete_open_id_connect_provider", OpenIDConnectProviderArn="$arn"), emulators=LOCALSTACK, create_is_probed=False),
    rds("instance", [DATABASE], step("rds.delete_db_instance", DBInstanceIdentifier="$name", SkipFinalSnapshot=True), step("rds.reboot_db_instance", DBInstanceIdentifier="$NAME"), step("rds.modify_db_instance", DBInstanceIdentifier="$arn")),
    rds("cluster", [DB_CLUSTER], step("rds.delete_db_cluster", DBClusterIdentifier="$name", SkipFinalSnapshot=True), step("rds.enable_http_endpoint", ResourceArn="$arn")),
    rds("snapshot", [DATABASE, step("rds.create_db_snapshot", {"arn": "DBSnapshot.DBSnapshotArn"}, DBInstanceIdentifier="$name", DBSnapshotIdentifier="$name")], step("rds.delete_db_snapshot", DBSnapshotIdentifier="$name")),
    rds("cluster-snapshot", [DB_CLUSTER, step("rds.create_db_cluster_snapshot", {"arn": "DBClusterSnapshot.DBClusterSnapshotArn"}, DBClusterIdentifier="$name", DBClusterSnapshotIdentifier="$name")], step("rds.delete_db_cluster_snapshot", DBClusterSnapshotIdentifier="$name")),
    rds("subnet-group", [VPC, SUBNET, SUBNET2, step("rds.create_db_subnet_group", {"arn": "DBSubnetGroup.DBSubnetGroupArn"}, DBSubnetGroupName="$name", DBSubnetGroupDescription="d", SubnetIds=["$subnet", "$subnet2"])], step("rds.delete_db_subnet_group", DBSubnetGroupName="$name")),
    rds("parameter-group", [step("rds.create_db_parameter_group", {"arn": "DBParameterGroup.DBParameterGroupArn"}, DBParameterGroupName="$name", DBParameterGroupFamily="postgres16", Description="d")], step("rds.delete_db_parameter_group", DBParameterGroupName="$name")),
    rds("cluster-parameter-group", [step("rds.create_db_cluster_parameter_group", {"arn": "DBClusterParameterGroup.DBClusterParameterGroupArn"}, DBClusterParameterGroupName="$name", DBParameterGroupFamily="aurora-postgresql16", Description="d")], step("rds.delete_db_cluster_parameter_group", DBClusterParameterGroupName="$name")),
    rds("option-group", [step("rds.create_option_group", {"arn": "OptionGroup.OptionGroupArn"}, OptionGroupName="$name", EngineName="mysql", MajorEngineVersion="8.0", OptionGroupDescription="d")], step("rds.delete_option_group", OptionGroupName="$name")),
    rds("global-cluster", [step("rds.create_global_cluster", {"arn": "GlobalCluster.GlobalClusterArn"}, GlobalClusterIdentifier="$name", Engine="aurora-postgresql")], step("rds.delete_global_cluster", GlobalClusterIdentifier="$name")),
    Case("dynamodb:table", [step("dynamodb.create_table", {"arn": "TableDescription.TableArn"}, TableName="$name", KeySchema=[{"AttributeName": "k", "KeyType": "HASH"}], AttributeDefinitions=[{"AttributeName": "k", "AttributeType": "S"}], BillingMode="PAY_PER_REQUEST")],
        step("dynamodb.tag_resource", ResourceArn="$arn", Tags=TAGS), step("dynamodb.delete_table", TableName="$name"), [
        step("dynamodb.put_item", TableName="$arn", Item={"k": {"S": "1"}}), step("dynamodb.batch_write_item", RequestItems={"$name": [{"DeleteRequest": {"Key": {"k": {"S": "1"}}}}]}),
        step("dynamodb.transact_write_items", TransactItems=[{"Put": {"TableName": "$name", "Item": {"k": {"S": "1"}}}}]), step("dynamodb.execute_statement", Statement="DELETE FROM \"$name\" WHERE k = '1'"), untag_by_arn("$arn")], MINISTACK),
    Case("lambda:function", [ROLE, FUNCTION], step("lambda.tag_resource", Resource="$arn", Tags=MAP), step("lambda.delete_function", FunctionName="$name"), [
        step("lambda.update_function_configuration", FunctionName="000000000000:function:$name", Timeout=5), step("lambda.delete_function_event_invoke_config", FunctionName="$arn:missing"), step("lambda.untag_resource", Resource="$arn", TagKeys=["other"])], MINISTACK),
    Case("lambda:event-source-mapping", [ROLE, FUNCTION, QUEUE, step("lambda.create_event_source_mapping", {"id": "UUID"}, FunctionName="$name", EventSourceArn=arn("sqs", "$name"), Enabled=False)],
        step("lambda.tag_resource", Resource=arn("lambda", "event-source-mapping:$id"), Tags=MAP), step("lambda.delete_event_source_mapping", UUID="$id"), [], MINISTACK, create_is_probed=False),
    Case("sns:topic", [step("sns.create_topic", {"arn": "TopicArn"}, Name="$name")], step("sns.tag_resource", ResourceArn="$arn", Tags=TAGS), step("sns.delete_topic", TopicArn="$arn"), [step("sns.publish", TargetArn="$arn", Message="m"), untag_by_arn("$arn")]),
    Case("sns:subscription", [QUEUE, step("sns.create_topic", {"arn": "TopicArn"}, Name="$name"), step("sns.subscribe", {"id": "SubscriptionArn"}, TopicArn="$arn", Protocol="sqs", Endpoint=arn("sqs", "$name"))],
        step("sns.tag_resource", ResourceArn="$arn", Tags=TAGS), step("sns.unsubscribe", SubscriptionArn="$id"), create_is_probed=False),
    Case("secretsmanager:secret", [step("secretsmanager.create_secret", {"arn": "ARN"}, Name="$name", SecretString="s")], step("secretsmanager.tag_resource", SecretId="$name", Tags=TAGS), step("secretsmanager.delete_secret", SecretId="$name"), [
        step("secretsmanager.put_secret_value", SecretId="$arn", SecretString="t"), step("secretsmanager.update_secret", SecretId=arn("secretsmanager", "secret:$name"), Description="d"), untag_by_arn("$arn")]),
    Case("kms:key", [KEY, step("kms.create_alias", AliasName="alias/$name", TargetKeyId="$key")], step("kms.tag_resource", KeyId="$key", Tags=[{"TagKey": "countersign", "TagValue": "protect"}]), step("kms.schedule_key_deletion", KeyId="$key"), [
        step("kms.update_key_description", KeyId="$arn", Description="d"),  step("kms.disable_key", KeyId=arn("kms", "alias/$name")), step("kms.delete_alias", AliasName="alias/$name")]),
    Case("logs:log-group", [step("logs.create_log_group", logGroupName="/$name")], step("logs.tag_log_group", logGroupName="/$name", tags=MAP), step("logs.delete_log_group", logGroupName="/$name"), [
        step("logs.create_log_stream", logGroupName="/$name", logStreamName="s"), step("logs.delete_data_protection_policy", logGroupIdentifier=arn("logs", "log-group:/$name")), step("logs.untag_log_group", logGroupName="/$name", tags=["other"])]),
    Case("logs:log-stream", [step("logs.create_log_group", logGroupName="$name"), step("logs.create_log_stream", logGroupName="$name", logStreamName="s")], step("logs.tag_log_group", logGroupName="$name", tags=MAP),
        step("logs.delete_log_stream", logGroupName="$name", logStreamName="s"), create_is_probed=False),
    Case("cloudwatch:alarm", [step("cloudwatch.put_metric_alarm", AlarmName="$name", Namespace="n", MetricName="m", Statistic="Sum", Period=60, EvaluationPeriods=1, Threshold=1, ComparisonOperator="GreaterThanThreshold")],
        step("cloudwatch.tag_resource", ResourceARN=arn("cloudwatch", "alarm:$name"), Tags=TAGS), step("cloudwatch.delete_alarms", AlarmNames=["$name"]), [step("cloudwatch.disable_alarm_actions", AlarmNames=["missing", "$name"])]),
    Case("cloudwatch:dashboard", [step("cloudwatch.put_dashboard", DashboardName="$name", DashboardBody='{"widgets": []}')], step("cloudwatch.tag_resource", ResourceARN=arn("cloudwatch", "dashboard/$name", ""), Tags=TAGS), step("cloudwatch.delete_dashboards", DashboardNames=["$name"]), emulators=LOCALSTACK),
    Case("cloudformation:stack", [STACK, STACK_MADE], step("cloudformation.update_stack", StackName="$name", TemplateBody=TEMPLATE.replace('"QueueName"', '"DelaySeconds": 1, "QueueName"'), Tags=TAGS), step("cloudformation.delete_stack", StackName="$name"), [
        step("cloudformation.update_termination_protection", StackName="$arn", EnableTerminationProtection=False)], MINISTACK, create_is_probed=False),
    Case("cloudformation:stack with a protected queue", [STACK, STACK_MADE, step("sqs.get_queue_url", {"url": "QueueUrl"}, QueueName="$name")], step("sqs.tag_queue", QueueUrl="$url", Tags=MAP), step("cloudformation.delete_stack", StackName="$arn"), create_is_probed=False),
    Case("cloudformation:change-set", [STACK, STACK_MADE, step("sqs.get_queue_url", {"url": "QueueUrl"}, QueueName="$name"),
        step("cloudformation.create_change_set", {"id": "Id"}, StackName="$name", ChangeSetName="c", TemplateBody=json.dumps({"Resources": {"T": {"Type": "AWS::SNS::Topic"}}}))],
        step("sqs.tag_queue", QueueUrl="$url", Tags=MAP), step("cloudformation.execute_change_set", ChangeSetName="$id"), create_is_probed=False, delete_is_probed=False),
    Case("route53:hosted-zone", [step("route53.create_hosted_zone", {"path": "HostedZone.Id"}, Name="$name.test", CallerReference="$name")], step("route53.change_tags_for_resource", ResourceType="hostedzone", ResourceId="$path_end", AddTags=TAGS), step("route53.delete_hosted_zone", Id="$path"), [
        step("route53.change_resource_record_sets", HostedZoneId="$path", ChangeBatch={"Changes": [{"Action": action, "ResourceRecordSet": RECORD}]}) for action in ("CREATE", "DELETE")]),
    Case("route53:health-check", [step("route53.create_health_check", {"id": "HealthCheck.Id"}, CallerReference="$name", HealthCheckConfig={"Type": "CALCULATED", "HealthThreshold": 0})], step("route53.change_tags_for_resource", ResourceType="healthcheck", ResourceId="$id", AddTags=TAGS), step("route53.delete_health_check", HealthCheckId="$id")),
    container("ecs:cluster", [ECS_CLUSTER], step("ecs.delete_cluster", cluster="$name"), step("ecs.update_cluster", cluster="$arn")),
    container("ecs:service", [ECS_CLUSTER, TASK_DEFINITION, step("ecs.create_service", {"arn": "service.serviceArn"}, cluster="$name", serviceName="s", taskDefinition="$definition", desiredCount=0)], step("ecs.delete_service", cluster="$name", service="s"), step("ecs.update_service", cluster="$name", service="$arn", desiredCount=0)),
    container("ecs:task-definition", [TASK_DEFINITION], step("ecs.deregister_task_definition", taskDefinition="$name:1"), of="$definition", create_is_probed=False),
    container("eks:cluster", EKS_CLUSTER, step("eks.delete_cluster", name="$name"), step("eks.delete_addon", clusterName="$name", addonName="missing")),
    container("eks:nodegroup", [*EKS_CLUSTER, step("eks.create_nodegroup", {"arn": "nodegroup.nodegroupArn"}, clusterName="$name", nodegroupName="n", subnets=["$subnet"], nodeRole="$role")], step("eks.delete_nodegroup", clusterName="$name", nodegroupName="n")),
    container("eks:addon", [*EKS_CLUSTER, step("eks.create_addon", {"arn": "addon.addonArn"}, clusterName="$name", addonName="vpc-cni")], step("eks.delete_addon", clusterName="$name", addonName="vpc-cni")),
    container("eks:access-entry", [*EKS_CLUSTER, step("eks.create_access_entry", {"arn": "accessEntry.accessEntryArn"}, clusterName="$name", principalArn="$role")], step("eks.delete_access_entry", clusterName="$name", principalArn="$role")),
    Case("ecr:repository", [step("ecr.create_repository", {"arn": "repository.repositoryArn"}, repositoryName="a/$name")], step("ecr.tag_resource", resourceArn="$arn", tags=TAGS), step("ecr.delete_repository", repositoryName="a/$name"), [
        step("ecr.batch_delete_image", registryId="000000000000", repositoryName="a/$name", imageIds=[{"imageTag": "t"}]), untag_by_arn("$arn")], MINISTACK),
    elbv2("load-balancer", "$arn", BALANCER, step("elbv2.delete_load_balancer", LoadBalancerArn="$arn"), LISTENER),
    elbv2("listener", "$listener", [*BALANCER, LISTENER], step("elbv2.delete_listener", ListenerArn="$listener"), create_is_probed=False),
    elbv2("rule", "$rule", [*BALANCER, LISTENER, step("elbv2.create_rule", {"rule": "Rules[0].RuleArn"}, ListenerArn="$listener", Priority=1, Conditions=[{"Field": "path-pattern", "Values": ["/"]}], Actions=RESPOND)], step("elbv2.delete_rule", RuleArn="$rule"), create_is_probed=False),
    elbv2("target-group", "$arn", [VPC, step("elbv2.create_target_group", {"arn": "TargetGroups[0].TargetGroupArn"}, Name="$name", Protocol="HTTP", Port=80, VpcId="$vpc")], step("elbv2.delete_target_group", TargetGroupArn="$arn")),
    Case("autoscaling:group", [IMAGE, step("autoscaling.create_launch_configuration", LaunchConfigurationName="$name", ImageId="$ami", InstanceType="t3.micro"), step("autoscaling.create_auto_scaling_group", AutoScalingGroupName="$name", LaunchConfigurationName="$name", MinSize=0, MaxSize=1, AvailabilityZones=[ZONE])],
        step("autoscaling.create_or_update_tags", Tags=[{**TAGS[0], "ResourceId": "$name", "ResourceType": "auto-scaling-group", "PropagateAtLaunch": False}]), step("autoscaling.delete_auto_scaling_group", AutoScalingGroupName="$name"), [
        step("autoscaling.delete_tags", Tags=[{"Key": "other", "ResourceId": "$name"}]), step("autoscaling.set_desired_capacity", AutoScalingGroupName="$name", DesiredCapacity=0)], MINISTACK),
    Case("events:bus", [step("events.create_event_bus", {"arn": "EventBusArn"}, Name="$name")], step("events.tag_resource", ResourceARN="$arn", Tags=TAGS), step("events.delete_event_bus", Name="$name"), [
        step("events.put_events", Entries=[{"EventBusName": "$arn", "Source": "s", "DetailType": "t", "Detail": "{}"}])]),
    Case("events:rule", [step("events.put_rule", {"arn": "RuleArn"}, Name="$name", EventPattern='{"source": ["s"]}')], step("events.tag_resource", ResourceARN="$arn", Tags=TAGS), step("events.delete_rule", Name="$name"), [
        step("events.remove_targets", Rule="$name", EventBusName="default", Ids=["1"]), untag_by_arn("$arn")]),
    container("stepfunctions:state-machine", [ROLE, step("stepfunctions.create_state_machine", {"arn": "stateMachineArn"}, name="$name", roleArn="$role", definition=json.dumps({"StartAt": "s", "States": {"s": {"Type": "Succeed"}}}))],
        step("stepfunctions.delete_state_machine", stateMachineArn="$arn"), step("stepfunctions.start_execution", stateMachineArn="$arn:1"), step("stepfunctions.stop_execution", executionArn=arn("states", "execution:$name:e"))),
    container("stepfunctions:activity", [step("stepfunctions.create_activity", {"arn": "activityArn"}, name="$name")], step("stepfunctions.delete_activity", activityArn="$arn")),
]
