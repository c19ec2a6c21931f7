"""Calls whose subject no source of the derived recipes gives, and which a reviewed recipe names.

Each case makes a resource with the given tags, and returns a call that changes it.
"""

import uuid

import pytest

from harness.marks import on_moto
from harness.sdk import attempt, client

# `unchecked-target` is not accepted, so a call is sent only if the facts of its targets were read.
RULES = '@id("everything") @accept("passes-role, external-trust") permit (principal, action, resource);'
ACCOUNT = "123456789012"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/service"
MACHINE = {"ImageId": "ami-12345678", "InstanceType": "t3.micro"}
CASES = []


def case(make):
    CASES.append(make)
    return make


def pairs(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


@case
def a_deployment_moves_its_stage(aws, name, tags):
    api = aws("apigateway")
    made = api.create_rest_api(name=name)
    method = {"restApiId": made["id"], "resourceId": made["rootResourceId"], "httpMethod": "GET"}
    api.put_method(**method, authorizationType="NONE")
    api.put_integration(**method, type="MOCK")
    deployment = api.create_deployment(restApiId=made["id"])["id"]
    api.create_stage(restApiId=made["id"], stageName="live", deploymentId=deployment, tags=tags)
    return "apigateway", "create_deployment", {"restApiId": made["id"], "stageName": "live"}


@case
def an_api_key_is_named_by_its_id(aws, name, tags):
    return "apigateway", "delete_api_key", {"apiKey": aws("apigateway").create_api_key(name=name, tags=tags)["id"]}


@case
def a_query_is_part_of_its_workgroup(aws, name, tags):
    aws("athena").create_work_group(Name=name, Tags=pairs(tags))
    query = aws("athena").start_query_execution(QueryString="SELECT 1", WorkGroup=name)["QueryExecutionId"]
    return "athena", "stop_query_execution", {"QueryExecutionId": query}


@case
def a_first_run_names_only_its_job(aws, name, tags):
    aws("glue").create_job(Name=name, Role=ROLE, Command={"Name": "glueetl"}, Tags=tags)
    return "glue", "start_job_run", {"JobName": name}


@case
def a_schema_is_named_within_its_registry(aws, name, tags):
    aws("glue").create_registry(RegistryName=name)
    schema = {"SchemaName": "orders", "DataFormat": "JSON", "Compatibility": "NONE", "SchemaDefinition": "{}"}
    aws("glue").create_schema(RegistryId={"RegistryName": name}, **schema, Tags=tags)
    return "glue", "delete_schema", {"SchemaId": {"RegistryName": name, "SchemaName": "orders"}}


@case
def sharing_a_snapshot_changes_it(aws, name, tags):
    user = {"MasterUsername": "admin", "MasterUserPassword": "Password1"}
    aws("redshift").create_cluster(ClusterIdentifier=name, NodeType="ra3.large", **user)
    aws("redshift").create_cluster_snapshot(ClusterIdentifier=name, SnapshotIdentifier=name, Tags=pairs(tags))
    params = {"SnapshotIdentifier": name, "SnapshotClusterIdentifier": name, "AccountWithRestoreAccess": ACCOUNT}
    return "redshift", "authorize_snapshot_access", params


@case
def scaling_changes_the_table(aws, name, tags):
    key = {"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}], "BillingMode": "PAY_PER_REQUEST"}
    attributes = [{"AttributeName": "id", "AttributeType": "S"}]
    aws("dynamodb").create_table(TableName=name, AttributeDefinitions=attributes, **key, Tags=pairs(tags))
    target = {"ResourceId": f"table/{name}", "ScalableDimension": "dynamodb:table:ReadCapacityUnits"}
    return "application-autoscaling", "register_scalable_target", {"ServiceNamespace": "dynamodb", **target}


@case
def scaling_changes_the_service(aws, name, tags):
    ecs = aws("ecs")
    ecs.create_cluster(clusterName=name)
    ecs.register_task_definition(family=name, containerDefinitions=[{"name": "web", "image": "web", "memory": 128}])
    tags = [{"key": key, "value": value} for key, value in tags.items()]
    ecs.create_service(cluster=name, serviceName="web", taskDefinition=name, desiredCount=0, tags=tags)
    target = {"ResourceId": f"service/{name}/web", "ScalableDimension": "ecs:service:DesiredCount"}
    return "application-autoscaling", "register_scalable_target", {"ServiceNamespace": "ecs", **target}


@case
def a_job_flow_is_a_cluster(aws, name, tags):
    instances = {"InstanceCount": 1, "MasterInstanceType": "m5.xlarge", "SlaveInstanceType": "m5.xlarge"}
    flow = aws("emr").run_job_flow(Name=name, Instances=instances, Tags=pairs(tags))["JobFlowId"]
    return "emr", "terminate_job_flows", {"JobFlowIds": [flow]}


@case
def a_policy_is_attached_to_a_unit(aws, name, tags):
    organizations = aws("organizations")
    attempt(organizations.create_organization)
    root = organizations.list_roots()["Roots"][0]["Id"]
    unit = organizations.create_organizational_unit(ParentId=root, Name=name, Tags=pairs(tags))["OrganizationalUnit"]
    policy = organizations.create_policy(Name=name, Description="", Type="SERVICE_CONTROL_POLICY", Content="{}")
    return (
        "organizations",
        "attach_policy",
        {"PolicyId": policy["Policy"]["PolicySummary"]["Id"], "TargetId": unit["Id"]},
    )


@case
def the_older_api_deletes_a_tagged_identity(aws, name, tags):
    aws("sesv2").create_email_identity(EmailIdentity=f"{name}.example.com", Tags=pairs(tags))
    return "ses", "delete_identity", {"Identity": f"{name}.example.com"}


@case
def an_access_point_is_part_of_its_file_system(aws, name, tags):
    system = aws("efs").create_file_system(Tags=pairs(tags))["FileSystemId"]
    point = aws("efs").create_access_point(FileSystemId=system)["AccessPointId"]
    return "efs", "delete_access_point", {"AccessPointId": point}


@case
def a_new_domain_is_part_of_its_pool(aws, name, tags):
    pool = aws("cognito-idp").create_user_pool(PoolName=name, UserPoolTags=tags)["UserPool"]["Id"]
    return "cognito-idp", "create_user_pool_domain", {"Domain": name, "UserPoolId": pool}


@case
def an_attachment_to_a_vpc_is_an_attachment(aws, name, tags):
    ec2 = aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    ends = {"TransitGatewayId": ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"], "VpcId": vpc}
    made = ec2.create_transit_gateway_vpc_attachment(**ends, SubnetIds=[subnet])
    attachment = made["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"]
    ec2.create_tags(Resources=[attachment], Tags=pairs(tags))
    return "ec2", "delete_transit_gateway_vpc_attachment", {"TransitGatewayAttachmentId": attachment}


@case
def a_recipe_need_not_be_published(aws, name, tags):
    aws("databrew").create_recipe(Name=name, Steps=[{"Action": {"Operation": "TRIM"}}], Tags=tags)
    return "databrew", "delete_recipe_version", {"Name": name, "RecipeVersion": "LATEST_WORKING"}


@case
def a_cost_category_has_a_definition(aws, name, tags):
    rules = {"RuleVersion": "CostCategoryExpression.v1", "Rules": [{"Value": "v"}]}
    made = aws("ce").create_cost_category_definition(Name=name, **rules, ResourceTags=pairs(tags))
    return "ce", "delete_cost_category_definition", {"CostCategoryArn": made["CostCategoryArn"]}


@case
def a_group_is_part_of_its_namespace(aws, name, tags):
    arn = f"arn:aws:quicksight:us-east-1:{ACCOUNT}:namespace/{name}"
    aws("quicksight").tag_resource(ResourceArn=arn, Tags=pairs(tags))
    return "quicksight", "create_group", {"AwsAccountId": ACCOUNT, "Namespace": name, "GroupName": "readers"}


@case
def a_fleet_takes_its_instances_with_it(aws, name, tags):
    ec2 = aws("ec2")
    ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=MACHINE)
    configs = [{"LaunchTemplateSpecification": {"LaunchTemplateName": name, "Version": "1"}}]
    capacity = {"TotalTargetCapacity": 1, "OnDemandTargetCapacity": 1, "DefaultTargetCapacityType": "on-demand"}
    fleet = ec2.create_fleet(LaunchTemplateConfigs=configs, TargetCapacitySpecification=capacity)["FleetId"]
    (instance,) = ec2.describe_fleet_instances(FleetId=fleet)["ActiveInstances"]
    ec2.create_tags(Resources=[instance["InstanceId"]], Tags=pairs(tags))
    return "ec2", "delete_fleets", {"FleetIds": [fleet], "TerminateInstances": True}


@case
def so_does_a_spot_fleet(aws, name, tags):
    ec2 = aws("ec2")
    config = {"IamFleetRole": ROLE, "TargetCapacity": 1, "SpotPrice": "0.1", "AllocationStrategy": "lowestPrice"}
    config |= {"LaunchSpecifications": [MACHINE]}
    fleet = ec2.request_spot_fleet(SpotFleetRequestConfig=config)["SpotFleetRequestId"]
    (instance,) = ec2.describe_spot_fleet_instances(SpotFleetRequestId=fleet)["ActiveInstances"]
    ec2.create_tags(Resources=[instance["InstanceId"]], Tags=pairs(tags))
    return "ec2", "cancel_spot_fleet_requests", {"SpotFleetRequestIds": [fleet], "TerminateInstances": True}


@on_moto
@pytest.mark.parametrize("make", CASES)
def test_a_call_is_denied_only_if_what_it_changes_is_protected(serve, direct, relay, make):
    gateway = serve(RULES)

    def change(tags):
        service, method, params = make(direct, f"n{uuid.uuid4().hex[:12]}", tags)
        return attempt(getattr(client(gateway.env("agent"), service), method), **params)

    denied = change({"countersign": "protect"})
    assert (denied.code, "protect" in denied.message) == ("CountersignDenied", True), denied
    assert relay.changes() == []

    sent = change({"team": "data"})
    assert len(relay.changes()) == 1, sent
