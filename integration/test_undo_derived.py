"""Inverses that are derived: deletes, tags and fitted setters. `test_every_type.py` undoes a create of each type."""

import json

import pytest

from harness.marks import on_moto
from harness.rules import EVERYTHING
from harness.undo import action_of, left_out, undo

CONTACTS = {f"{role}Contact": {"FirstName": "A"} for role in ("Admin", "Registrant", "Tech")}


@pytest.fixture
def gateway(serve):
    return serve(EVERYTHING)


def reversal(gateway, answer):
    said = gateway.json("show", action_of(answer))["reversal"]
    return said["extent"], " ".join(said.get("lost", []))


def nothing_is_held(gateway):
    """What `undo` says, when no step is left."""
    ended = gateway.command("undo", "--agent", "agent", check=False)
    assert gateway.holds() == []
    return ended.stdout + ended.stderr


def launch(ec2, **more):
    return ec2.run_instances(ImageId="ami-12c6146b", MinCount=2, MaxCount=2, **more)


@on_moto
def test_instances_are_terminated_but_for_one_that_somebody_else_has_tagged(gateway, through, direct):
    tags = [{"ResourceType": kind, "Tags": [{"Key": kind, "Value": "a"}]} for kind in ("instance", "volume")]
    made = launch(through("ec2"), TagSpecifications=tags)
    assert reversal(gateway, made) == ("whole", "")
    ids = [it["InstanceId"] for it in made["Instances"]]
    direct("ec2").create_tags(Resources=ids[1:], Tags=[{"Key": "owner", "Value": "b"}])
    (why,) = left_out(undo(gateway)).values()
    assert "tag owner" in why
    (reservation,) = direct("ec2").describe_instances(InstanceIds=ids)["Reservations"]
    assert [it["State"]["Name"] for it in reservation["Instances"]] == ["terminated", "running"]


@on_moto
def test_a_create_says_what_outlives_its_delete(gateway, through, relay):
    assert reversal(gateway, launch(through("ec2"), UserData="echo")) == ("part", "what its user data does")
    assert reversal(gateway, through("kms").create_key())[0] == "part"
    bought = through("route53domains").register_domain(DomainName="example.com", DurationInYears=2, **CONTACTS)
    assert reversal(gateway, bought) == ("none", "it is a purchase")


@on_moto
def test_what_is_made_with_protection_is_not_tried(gateway, through, relay):
    extent, why = reversal(gateway, launch(through("ec2"), DisableApiTermination=True))
    assert (extent, "DisableApiTermination" in why) == ("none", True)
    assert "DisableApiTermination" in nothing_is_held(gateway)


@on_moto
def test_a_key_and_a_secret_can_be_recovered_for_as_long_as_aws_allows(gateway, through, direct, relay, name):
    key = through("kms").create_key()["KeyMetadata"]
    through("secretsmanager").create_secret(Name=name, SecretString="s")
    assert undo(gateway)["state"] == "SUCCEEDED"
    due = direct("kms").describe_key(KeyId=key["KeyId"])["KeyMetadata"]["DeletionDate"]
    assert round((due - key["CreationDate"]).total_seconds() / 86400) == 30
    direct("secretsmanager").restore_secret(SecretId=name)
    assert direct("secretsmanager").get_secret_value(SecretId=name)["SecretString"] == "s"


@on_moto
def test_a_database_goes_with_its_name_typed_and_leaves_no_snapshot(gateway, through, direct, name):
    login = {"MasterUsername": "root", "MasterUserPassword": "a long password"}
    through("rds").create_db_cluster(DBClusterIdentifier=name, Engine="aurora-mysql", **login)
    ended = undo(gateway)
    assert (ended["state"], name in ended["confirm"]) == ("SUCCEEDED", True)
    assert name not in str(direct("rds").describe_db_clusters()["DBClusters"])
    (delete,) = [it for it in gateway.log() if it.get("operation") == "rds:DeleteDBCluster" and "params" in it]
    assert delete["params"]["SkipFinalSnapshot"] is True


@on_moto
def test_a_setting_that_somebody_else_has_changed_keeps_a_new_resource(gateway, through, direct, name):
    sizes = {"MinSize": 0, "MaxSize": 1, "AvailabilityZones": ["us-east-1a"]}
    launching = {"LaunchConfigurationName": name}
    direct("autoscaling").create_launch_configuration(ImageId="ami-12c6146b", InstanceType="t3.micro", **launching)
    through("autoscaling").create_auto_scaling_group(AutoScalingGroupName=name, **sizes, **launching)
    direct("autoscaling").update_auto_scaling_group(AutoScalingGroupName=name, MaxSize=5)
    assert "MaxSize was left as 1, and is now 5" in nothing_is_held(gateway)


@on_moto
def test_a_delete_and_a_setter_give_the_current_token(gateway, through, direct, relay, name):
    config = {
        "Name": name,
        "SigningProtocol": "sigv4",
        "SigningBehavior": "never",
        "OriginAccessControlOriginType": "s3",
    }
    old = direct("cloudfront").create_origin_access_control(OriginAccessControlConfig=config)
    own = {"Id": old["OriginAccessControl"]["Id"]}
    through("cloudfront").update_origin_access_control(
        OriginAccessControlConfig=config | {"SigningBehavior": "always"}, IfMatch=old["ETag"], **own
    )
    new = through("cloudfront").create_origin_access_control(OriginAccessControlConfig=config | {"Name": "new"})
    tokens = [new["ETag"], direct("cloudfront").get_origin_access_control(**own)["ETag"]]
    ended = undo(gateway)
    assert [it["restored"] for it in ended["results"]] == [True, True]
    assert [
        it["params"]["IfMatch"] for it in gateway.log() if it.get("plan") == ended["id"] and "params" in it
    ] == tokens
    now = direct("cloudfront").get_origin_access_control(**own)["OriginAccessControl"]
    assert now["OriginAccessControlConfig"]["SigningBehavior"] == "never"


@on_moto
def test_a_setter_that_resets_what_it_leaves_out_keeps_a_later_change(gateway, through, direct, name):
    cognito = direct("cognito-idp")
    pool = {
        "UserPoolId": cognito.create_user_pool(PoolName=name, SmsAuthenticationMessage="a {####}")["UserPool"]["Id"]
    }
    through("cognito-idp").update_user_pool(SmsAuthenticationMessage="b {####}", **pool)
    cognito.update_user_pool(SmsAuthenticationMessage="b {####}", EmailVerificationSubject="theirs", **pool)
    ended = undo(gateway)
    (sent,) = [it["params"] for it in gateway.log() if it.get("plan") == ended["id"] and "params" in it]
    assert "EmailVerificationSubject" in sent
    now = cognito.describe_user_pool(**pool)["UserPool"]
    assert (now["SmsAuthenticationMessage"], now["EmailVerificationSubject"]) == ("a {####}", "theirs")


@on_moto
@pytest.mark.parametrize(
    ("params", "extent", "words"),
    [
        ({"CopyTagsToSnapshot": True, "ApplyImmediately": True}, "whole", ""),
        ({"CopyTagsToSnapshot": True}, "part", "maintenance window"),
        ({"AllocatedStorage": 50, "ApplyImmediately": True}, "part", "AllocatedStorage go back"),
        ({"MasterUserPassword": "another password"}, "none", "MasterUserPassword"),
        ({"NewDBInstanceIdentifier": "renamed", "CopyTagsToSnapshot": True}, "none", "renames"),
    ],
)
def test_a_setter_promises_no_more_than_it_can_put_back(gateway, through, direct, name, params, extent, words):
    size = {"DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20, "CopyTagsToSnapshot": False}
    direct("rds").create_db_instance(DBInstanceIdentifier=name, Engine="postgres", **size)
    said, why = reversal(gateway, through("rds").modify_db_instance(DBInstanceIdentifier=name, **params))
    assert (said, words in why) == (extent, True), why


def test_a_full_set_of_tags_is_put_back(gateway, through, direct, name):
    """IAM allows fifty, so the new one must go before the old one comes back."""
    tags = [{"Key": f"k{n:02}", "Value": "v"} for n in range(50)]
    direct("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Statement": []}), Tags=tags)
    through("iam").untag_role(RoleName=name, TagKeys=["k00"])
    through("iam").tag_role(RoleName=name, Tags=[{"Key": "new", "Value": "v"}])
    ended = undo(gateway)
    sent = [it["operation"] for it in gateway.log() if it.get("plan") == ended["id"] and "params" in it]
    assert sent == ["iam:UntagRole", "iam:TagRole"]
    assert sorted(direct("iam").list_role_tags(RoleName=name)["Tags"], key=str) == tags


@pytest.mark.parametrize("is_touched", [False, True])
def test_tagging_a_new_resource_by_another_name_is_the_agents_own_change(gateway, through, direct, name, is_touched):
    own = {"FileSystemId": through("efs").create_file_system(CreationToken=name)["FileSystemId"]}
    through("efs").tag_resource(ResourceId=own["FileSystemId"], Tags=[{"Key": "team", "Value": "a"}])
    if is_touched:
        direct("efs").tag_resource(ResourceId=own["FileSystemId"], Tags=[{"Key": "owner", "Value": "b"}])
    undo(gateway)
    assert (own["FileSystemId"] in str(direct("efs").describe_file_systems())) == is_touched


def test_what_aws_cannot_delete_at_once_is_deprecated(gateway, through, direct, name):
    assert reversal(gateway, through("iot").create_thing_type(thingTypeName=name))[0] == "part"
    assert undo(gateway)["state"] == "SUCCEEDED"
    assert direct("iot").describe_thing_type(thingTypeName=name)["thingTypeMetadata"]["deprecated"]
