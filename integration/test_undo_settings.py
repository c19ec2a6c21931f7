"""Reviewed inverses in services that the seeded sequences do not reach: each change is made once, and undone."""

from functools import partial

import pytest

from every_type.proof import RULES
from harness.marks import on_moto
from harness.sdk import attempt, client
from harness.undo import action_of, undo


def user_and_group(direct, name):
    cognito = direct("cognito-idp")
    names = {"UserPoolId": cognito.create_user_pool(PoolName=name)["UserPool"]["Id"], "Username": name}
    cognito.admin_create_user(**names)
    cognito.create_group(UserPoolId=names["UserPoolId"], GroupName=name)
    return names | {"GroupName": name}, lambda: cognito.admin_list_groups_for_user(**names)["Groups"]


def thing_and_group(direct, name):
    direct("iot").create_thing(thingName=name)
    direct("iot").create_thing_group(thingGroupName=name)
    look = direct("iot").list_thing_groups_for_thing
    return {"thingName": name, "thingGroupName": name}, lambda: look(thingName=name)["thingGroups"]


def policy_and_unit(direct, name):
    organizations = direct("organizations")
    attempt(organizations.create_organization)
    root = organizations.list_roots()["Roots"][0]["Id"]
    unit = organizations.create_organizational_unit(ParentId=root, Name=name)["OrganizationalUnit"]["Id"]
    made = organizations.create_policy(Name=name, Description="", Type="SERVICE_CONTROL_POLICY", Content="{}")
    own = {"PolicyId": made["Policy"]["PolicySummary"]["Id"]}
    return own | {"TargetId": unit}, lambda: organizations.list_targets_for_policy(**own)["Targets"]


def permission_set(direct, name):
    admin = direct("sso-admin")
    own = {"InstanceArn": admin.list_instances()["Instances"][0]["InstanceArn"]}
    own["PermissionSetArn"] = admin.create_permission_set(Name=name, **own)["PermissionSet"]["PermissionSetArn"]
    policy = {"ManagedPolicyArn": "arn:aws:iam::aws:policy/ReadOnlyAccess"}
    return own | policy, lambda: admin.list_managed_policies_in_permission_set(**own)["AttachedManagedPolicies"]


def target_group(direct, name):
    elb = direct("elbv2")
    vpc = direct("ec2").describe_vpcs()["Vpcs"][0]["VpcId"]
    (group,) = elb.create_target_group(Name=name, Protocol="HTTP", Port=80, VpcId=vpc)["TargetGroups"]
    own = {"TargetGroupArn": group["TargetGroupArn"]}
    attributes = [{"Key": "deregistration_delay.timeout_seconds", "Value": "7"}]
    return own | {"Attributes": attributes}, lambda: elb.describe_target_group_attributes(**own)["Attributes"]


def config_rule(direct, name):
    source = {"Owner": "AWS", "SourceIdentifier": "IAM_PASSWORD_POLICY"}
    direct("config").put_config_rule(ConfigRule={"ConfigRuleName": name, "Source": source, "Description": "theirs"})
    look = direct("config").describe_config_rules
    return {"ConfigRuleName": name}, lambda: [it["Description"] for it in look()["ConfigRules"] if name in str(it)]


def workflow_type(direct, name):
    direct("swf").register_domain(name=name, workflowExecutionRetentionPeriodInDays="1")
    look = partial(direct("swf").list_workflow_types, domain=name, registrationStatus="REGISTERED")
    return {"domain": name, "name": name, "version": "1"}, lambda: look()["typeInfos"]


def partition(direct, name):
    glue, table = direct("glue"), {"DatabaseName": name, "TableName": name}
    glue.create_database(DatabaseInput={"Name": name})
    glue.create_table(DatabaseName=name, TableInput={"Name": name})
    return table | {"PartitionInput": {"Values": ["a"]}}, lambda: glue.get_partitions(**table)["Partitions"]


def user(direct, name):
    direct("iam").create_user(UserName=name)
    direct("iam").create_access_key(UserName=name)
    look = partial(direct("iam").list_access_keys, UserName=name)
    return {"UserName": name}, lambda: [it["AccessKeyId"] for it in look()["AccessKeyMetadata"]]


def loose_volume(direct, name):
    ec2 = direct("ec2")
    instance = ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1)["Instances"][0]
    volume = ec2.create_volume(Size=1, AvailabilityZone=instance["Placement"]["AvailabilityZone"])["VolumeId"]
    params = {"VolumeId": volume, "InstanceId": instance["InstanceId"], "Device": "/dev/sdh"}
    look = partial(ec2.describe_volumes, VolumeIds=[volume])
    return params, lambda: [it["Device"] for it in look()["Volumes"][0].get("Attachments", [])]


def attached_volume(direct, name):
    params, look = loose_volume(direct, name)
    direct("ec2").attach_volume(**params)
    return params, look


def target_account(direct, name):
    fis, role = direct("fis"), "arn:aws:iam::123456789012:role/experiment"
    made = fis.create_experiment_template(
        description=name, stopConditions=[{"source": "none"}], actions={}, roleArn=role
    )
    own = {"experimentTemplateId": made["experimentTemplate"]["id"]}
    look = partial(fis.list_target_account_configurations, **own)
    return own | {"accountId": "123456789012", "roleArn": role}, lambda: look()["targetAccountConfigurations"]


@on_moto
@pytest.mark.parametrize(
    ("service", "call", "prepare", "extent"),
    [
        ("cognito-idp", "admin_add_user_to_group", user_and_group, "whole"),
        ("iot", "add_thing_to_thing_group", thing_and_group, "whole"),
        ("organizations", "attach_policy", policy_and_unit, "whole"),
        ("sso-admin", "attach_managed_policy_to_permission_set", permission_set, "part"),
        ("elbv2", "modify_target_group_attributes", target_group, "whole"),
        ("config", "delete_config_rule", config_rule, "part"),
        ("swf", "register_workflow_type", workflow_type, "part"),
        ("glue", "create_partition", partition, "whole"),
        ("iam", "create_access_key", user, "whole"),
        ("ec2", "attach_volume", loose_volume, "part"),
        ("ec2", "detach_volume", attached_volume, "part"),
        ("fis", "create_target_account_configuration", target_account, "whole"),
    ],
)
def test_a_change_is_put_back_as_its_card_says(serve, direct, name, service, call, prepare, extent):
    params, look = prepare(direct, name)
    before = look()
    gateway = serve(RULES)
    said = gateway.json("show", action_of(getattr(client(gateway.env(), service), call)(**params)))["reversal"]
    assert (said["extent"], look() != before) == (extent, True), said
    ended = undo(gateway)
    assert (ended["state"], look()) == ("SUCCEEDED", before), ended["results"]
