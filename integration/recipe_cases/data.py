"""Storage, identity and databases."""

import json

from harness.resources import ALLOW_ALL

from .steps import (
    DATABASE,
    DB_CLUSTER,
    LOCALSTACK,
    MAP,
    MINISTACK,
    QUEUE,
    ROLE,
    SUBNET,
    SUBNET2,
    TAGS,
    VPC,
    Case,
    arn,
    rds,
    step,
    untag_by_arn,
)

CASES = [
    Case(
        "s3:bucket",
        [step("s3.create_bucket", Bucket="$name")],
        step("s3.put_bucket_tagging", Bucket="$name", Tagging={"TagSet": TAGS}),
        step("s3.delete_bucket", Bucket="$name"),
        [
            step("s3.put_object", Bucket="$name", Key="k"),
            step("s3.copy_object", Bucket="$name", Key="j", CopySource="$name/k"),
            step("s3.delete_objects", Bucket="$name", Delete={"Objects": [{"Key": "j"}, {"Key": "k"}]}),
            step("s3.delete_bucket_tagging", Bucket="$name"),
            untag_by_arn("arn:aws:s3:::$name"),
            step("cloudcontrol.update_resource", TypeName="AWS::S3::Bucket", Identifier="$name", PatchDocument="[]"),
        ],
    ),
    Case(
        "s3:object",
        [step("s3.create_bucket", Bucket="$name"), step("s3.put_object", Bucket="$name", Key="a b")],
        step("s3.put_bucket_tagging", Bucket="$name", Tagging={"TagSet": TAGS}),
        step("s3.delete_object", Bucket="$name", Key="a b"),
        create_is_probed=False,
    ),
    Case(
        "sqs:queue",
        [QUEUE],
        step("sqs.tag_queue", QueueUrl="$url", Tags=MAP),
        step("sqs.delete_queue", QueueUrl="$url"),
        [
            step("sqs.send_message", QueueUrl="$url", MessageBody="m"),
            step("sqs.purge_queue", QueueUrl="https://sqs.us-east-1.amazonaws.com/000000000000/$name"),
            QUEUE,
            untag_by_arn(arn("sqs", "$name")),
        ],
    ),
    Case(
        "ssm:parameter",
        [step("ssm.put_parameter", Name="/$name/p", Value="v", Type="String")],
        step("ssm.add_tags_to_resource", ResourceType="Parameter", ResourceId="/$name/p", Tags=TAGS),
        step("ssm.delete_parameter", Name="/$name/p"),
        [
            step("ssm.put_parameter", Name="/$name/p", Value="w", Type="String", Overwrite=True),
            step("ssm.remove_tags_from_resource", ResourceType="Parameter", ResourceId="/$name/p", TagKeys=["other"]),
            untag_by_arn(arn("ssm", "parameter/$name/p")),
        ],
    ),
    Case(
        "ssm:document",
        [
            step(
                "ssm.create_document",
                Name="$name",
                DocumentType="Command",
                Content=json.dumps(
                    {
                        "schemaVersion": "2.2",
                        "description": "d",
                        "mainSteps": [
                            {"action": "aws:runShellScript", "name": "s", "inputs": {"runCommand": ["true"]}}
                        ],
                    }
                ),
            )
        ],
        step("ssm.add_tags_to_resource", ResourceType="Document", ResourceId="$name", Tags=TAGS),
        step("ssm.delete_document", Name="$name"),
        emulators=LOCALSTACK,
    ),
    Case(
        "iam:role",
        [ROLE],
        step("iam.tag_role", RoleName="$name", Tags=TAGS),
        step("iam.delete_role", RoleName="$name"),
        [
            step("iam.put_role_policy", RoleName="$name", PolicyName="p", PolicyDocument=ALLOW_ALL),
            step("iam.delete_role_policy", RoleName="$name", PolicyName="p"),
            untag_by_arn("$role"),
        ],
    ),
    Case(
        "iam:user",
        [step("iam.create_user", UserName="$name")],
        step("iam.tag_user", UserName="$name", Tags=TAGS),
        step("iam.delete_user", UserName="$name"),
        [step("iam.untag_user", UserName="$name", TagKeys=["other"])],
    ),
    Case(
        "iam:policy",
        [step("iam.create_policy", {"arn": "Policy.Arn"}, PolicyName="$name", PolicyDocument=ALLOW_ALL)],
        step("iam.tag_policy", PolicyArn="$arn", Tags=TAGS),
        step("iam.delete_policy", PolicyArn="$arn"),
        [untag_by_arn("$arn")],
    ),
    Case(
        "iam:instance-profile",
        [step("iam.create_instance_profile", InstanceProfileName="$name")],
        step("iam.tag_instance_profile", InstanceProfileName="$name", Tags=TAGS),
        step("iam.delete_instance_profile", InstanceProfileName="$name"),
    ),
    Case(
        "iam:oidc-provider",
        [
            step(
                "iam.create_open_id_connect_provider",
                {"arn": "OpenIDConnectProviderArn"},
                Url="https://$name.test",
                ThumbprintList=["0" * 40],
            )
        ],
        step("iam.tag_open_id_connect_provider", OpenIDConnectProviderArn="$arn", Tags=TAGS),
        step("iam.delete_open_id_connect_provider", OpenIDConnectProviderArn="$arn"),
        emulators=LOCALSTACK,
        create_is_probed=False,
    ),
    rds(
        "instance",
        [DATABASE],
        step("rds.delete_db_instance", DBInstanceIdentifier="$name", SkipFinalSnapshot=True),
        step("rds.reboot_db_instance", DBInstanceIdentifier="$NAME"),
        step("rds.modify_db_instance", DBInstanceIdentifier="$arn"),
    ),
    rds(
        "cluster",
        [DB_CLUSTER],
        step("rds.delete_db_cluster", DBClusterIdentifier="$name", SkipFinalSnapshot=True),
        step("rds.enable_http_endpoint", ResourceArn="$arn"),
    ),
    rds(
        "snapshot",
        [
            DATABASE,
            step(
                "rds.create_db_snapshot",
                {"arn": "DBSnapshot.DBSnapshotArn"},
                DBInstanceIdentifier="$name",
                DBSnapshotIdentifier="$name",
            ),
        ],
        step("rds.delete_db_snapshot", DBSnapshotIdentifier="$name"),
    ),
    rds(
        "cluster-snapshot",
        [
            DB_CLUSTER,
            step(
                "rds.create_db_cluster_snapshot",
                {"arn": "DBClusterSnapshot.DBClusterSnapshotArn"},
                DBClusterIdentifier="$name",
                DBClusterSnapshotIdentifier="$name",
            ),
        ],
        step("rds.delete_db_cluster_snapshot", DBClusterSnapshotIdentifier="$name"),
    ),
    rds(
        "subnet-group",
        [
            VPC,
            SUBNET,
            SUBNET2,
            step(
                "rds.create_db_subnet_group",
                {"arn": "DBSubnetGroup.DBSubnetGroupArn"},
                DBSubnetGroupName="$name",
                DBSubnetGroupDescription="d",
                SubnetIds=["$subnet", "$subnet2"],
            ),
        ],
        step("rds.delete_db_subnet_group", DBSubnetGroupName="$name"),
    ),
    rds(
        "parameter-group",
        [
            step(
                "rds.create_db_parameter_group",
                {"arn": "DBParameterGroup.DBParameterGroupArn"},
                DBParameterGroupName="$name",
                DBParameterGroupFamily="postgres16",
                Description="d",
            )
        ],
        step("rds.delete_db_parameter_group", DBParameterGroupName="$name"),
    ),
    rds(
        "cluster-parameter-group",
        [
            step(
                "rds.create_db_cluster_parameter_group",
                {"arn": "DBClusterParameterGroup.DBClusterParameterGroupArn"},
                DBClusterParameterGroupName="$name",
                DBParameterGroupFamily="aurora-postgresql16",
                Description="d",
            )
        ],
        step("rds.delete_db_cluster_parameter_group", DBClusterParameterGroupName="$name"),
    ),
    rds(
        "option-group",
        [
            step(
                "rds.create_option_group",
                {"arn": "OptionGroup.OptionGroupArn"},
                OptionGroupName="$name",
                EngineName="mysql",
                MajorEngineVersion="8.0",
                OptionGroupDescription="d",
            )
        ],
        step("rds.delete_option_group", OptionGroupName="$name"),
    ),
    rds(
        "global-cluster",
        [
            step(
                "rds.create_global_cluster",
                {"arn": "GlobalCluster.GlobalClusterArn"},
                GlobalClusterIdentifier="$name",
                Engine="aurora-postgresql",
            )
        ],
        step("rds.delete_global_cluster", GlobalClusterIdentifier="$name"),
    ),
    Case(
        "dynamodb:table",
        [
            step(
                "dynamodb.create_table",
                {"arn": "TableDescription.TableArn"},
                TableName="$name",
                KeySchema=[{"AttributeName": "k", "KeyType": "HASH"}],
                AttributeDefinitions=[{"AttributeName": "k", "AttributeType": "S"}],
                BillingMode="PAY_PER_REQUEST",
            )
        ],
        step("dynamodb.tag_resource", ResourceArn="$arn", Tags=TAGS),
        step("dynamodb.delete_table", TableName="$name"),
        [
            step("dynamodb.put_item", TableName="$arn", Item={"k": {"S": "1"}}),
            step("dynamodb.batch_write_item", RequestItems={"$name": [{"DeleteRequest": {"Key": {"k": {"S": "1"}}}}]}),
            step(
                "dynamodb.transact_write_items",
                TransactItems=[{"Put": {"TableName": "$name", "Item": {"k": {"S": "1"}}}}],
            ),
            step("dynamodb.execute_statement", Statement="DELETE FROM \"$name\" WHERE k = '1'"),
            untag_by_arn("$arn"),
        ],
        MINISTACK,
    ),
]
