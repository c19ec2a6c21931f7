"""Functions, messaging, keys, monitoring, stacks and DNS."""

import json

from .steps import (
    FUNCTION,
    KEY,
    LOCALSTACK,
    MAP,
    MINISTACK,
    QUEUE,
    RECORD,
    ROLE,
    STACK,
    STACK_MADE,
    TAGS,
    TEMPLATE,
    Case,
    arn,
    step,
    untag_by_arn,
)

CASES = [
    Case(
        "lambda:function",
        [ROLE, FUNCTION],
        step("lambda.tag_resource", Resource="$arn", Tags=MAP),
        step("lambda.delete_function", FunctionName="$name"),
        [
            step("lambda.update_function_configuration", FunctionName="000000000000:function:$name", Timeout=5),
            step("lambda.delete_function_event_invoke_config", FunctionName="$arn:missing"),
            step("lambda.untag_resource", Resource="$arn", TagKeys=["other"]),
        ],
        MINISTACK,
        settle=[step("lambda.wait function_updated", FunctionName="$name", WaiterConfig={"Delay": 1})],
    ),
    Case(
        "lambda:event-source-mapping",
        [
            ROLE,
            FUNCTION,
            QUEUE,
            step(
                "lambda.create_event_source_mapping",
                {"id": "UUID"},
                FunctionName="$name",
                EventSourceArn=arn("sqs", "$name"),
                Enabled=False,
            ),
        ],
        step("lambda.tag_resource", Resource=arn("lambda", "event-source-mapping:$id"), Tags=MAP),
        step("lambda.delete_event_source_mapping", UUID="$id"),
        [],
        MINISTACK,
        create_is_probed=False,
    ),
    Case(
        "sns:topic",
        [step("sns.create_topic", {"arn": "TopicArn"}, Name="$name")],
        step("sns.tag_resource", ResourceArn="$arn", Tags=TAGS),
        step("sns.delete_topic", TopicArn="$arn"),
        [step("sns.publish", TargetArn="$arn", Message="m"), untag_by_arn("$arn")],
    ),
    Case(
        "sns:subscription",
        [
            QUEUE,
            step("sns.create_topic", {"arn": "TopicArn"}, Name="$name"),
            step(
                "sns.subscribe",
                {"id": "SubscriptionArn"},
                TopicArn="$arn",
                Protocol="sqs",
                Endpoint=arn("sqs", "$name"),
            ),
        ],
        step("sns.tag_resource", ResourceArn="$arn", Tags=TAGS),
        step("sns.unsubscribe", SubscriptionArn="$id"),
        create_is_probed=False,
    ),
    Case(
        "secretsmanager:secret",
        [step("secretsmanager.create_secret", {"arn": "ARN"}, Name="$name", SecretString="s")],
        step("secretsmanager.tag_resource", SecretId="$name", Tags=TAGS),
        step("secretsmanager.delete_secret", SecretId="$name"),
        [
            step("secretsmanager.put_secret_value", SecretId="$arn", SecretString="t"),
            step("secretsmanager.update_secret", SecretId=arn("secretsmanager", "secret:$name"), Description="d"),
            untag_by_arn("$arn"),
        ],
    ),
    Case(
        "kms:key",
        [KEY, step("kms.create_alias", AliasName="alias/$name", TargetKeyId="$key")],
        step("kms.tag_resource", KeyId="$key", Tags=[{"TagKey": "countersign", "TagValue": "protect"}]),
        step("kms.schedule_key_deletion", KeyId="$key"),
        [
            step("kms.update_key_description", KeyId="$arn", Description="d"),
            step("kms.disable_key", KeyId=arn("kms", "alias/$name")),
            step("kms.delete_alias", AliasName="alias/$name"),
        ],
    ),
    Case(
        "logs:log-group",
        [step("logs.create_log_group", logGroupName="/$name", tags={"a": "1"})],
        step("logs.tag_log_group", logGroupName="/$name", tags=MAP),
        step("logs.delete_log_group", logGroupName="/$name"),
        [
            step("logs.create_log_stream", logGroupName="/$name", logStreamName="s"),
            step("logs.delete_data_protection_policy", logGroupIdentifier=arn("logs", "log-group:/$name")),
            step("logs.untag_log_group", logGroupName="/$name", tags=["other"]),
        ],
    ),
    Case(
        "logs:log-stream",
        [
            step("logs.create_log_group", logGroupName="$name", tags={"a": "1"}),
            step("logs.create_log_stream", logGroupName="$name", logStreamName="s"),
        ],
        step("logs.tag_log_group", logGroupName="$name", tags=MAP),
        step("logs.delete_log_stream", logGroupName="$name", logStreamName="s"),
        create_is_probed=False,
    ),
    Case(
        "cloudwatch:alarm",
        [
            step(
                "cloudwatch.put_metric_alarm",
                AlarmName="$name",
                Namespace="n",
                MetricName="m",
                Statistic="Sum",
                Period=60,
                EvaluationPeriods=1,
                Threshold=1,
                ComparisonOperator="GreaterThanThreshold",
            )
        ],
        step("cloudwatch.tag_resource", ResourceARN=arn("cloudwatch", "alarm:$name"), Tags=TAGS),
        step("cloudwatch.delete_alarms", AlarmNames=["$name"]),
        [step("cloudwatch.disable_alarm_actions", AlarmNames=["missing", "$name"])],
        LOCALSTACK,
    ),
    Case(
        "cloudwatch:dashboard",
        [step("cloudwatch.put_dashboard", DashboardName="$name", DashboardBody='{"widgets": []}')],
        step("cloudwatch.tag_resource", ResourceARN=arn("cloudwatch", "dashboard/$name", ""), Tags=TAGS),
        step("cloudwatch.delete_dashboards", DashboardNames=["$name"]),
        emulators=LOCALSTACK,
        # LocalStack reports a missing dashboard as an invalid parameter.
        create_is_probed=False,
        delete_is_probed=False,
    ),
    Case(
        "cloudformation:stack",
        [STACK, STACK_MADE],
        step(
            "cloudformation.update_stack",
            StackName="$name",
            TemplateBody=TEMPLATE.replace('"QueueName"', '"DelaySeconds": 1, "QueueName"'),
            Tags=TAGS,
        ),
        step("cloudformation.delete_stack", StackName="$name"),
        [step("cloudformation.update_termination_protection", StackName="$arn", EnableTerminationProtection=False)],
        MINISTACK,
        create_is_probed=False,
    ),
    Case(
        "cloudformation:stack with a protected queue",
        [STACK, STACK_MADE, step("sqs.get_queue_url", {"url": "QueueUrl"}, QueueName="$name")],
        step("sqs.tag_queue", QueueUrl="$url", Tags=MAP),
        step("cloudformation.delete_stack", StackName="$arn"),
        create_is_probed=False,
    ),
    Case(
        "cloudformation:change-set",
        [
            STACK,
            STACK_MADE,
            step("sqs.get_queue_url", {"url": "QueueUrl"}, QueueName="$name"),
            step(
                "cloudformation.create_change_set",
                {"id": "Id"},
                StackName="$name",
                ChangeSetName="c",
                TemplateBody=json.dumps({"Resources": {"T": {"Type": "AWS::SNS::Topic"}}}),
            ),
        ],
        step("sqs.tag_queue", QueueUrl="$url", Tags=MAP),
        step("cloudformation.execute_change_set", ChangeSetName="$id"),
        create_is_probed=False,
        delete_is_probed=False,
    ),
    Case(
        "route53:hosted-zone",
        [step("route53.create_hosted_zone", {"path": "HostedZone.Id"}, Name="$name.test", CallerReference="$name")],
        step("route53.change_tags_for_resource", ResourceType="hostedzone", ResourceId="$path_end", AddTags=TAGS),
        step("route53.delete_hosted_zone", Id="$path"),
        [
            step(
                "route53.change_resource_record_sets",
                HostedZoneId="$path",
                ChangeBatch={"Changes": [{"Action": action, "ResourceRecordSet": RECORD}]},
            )
            for action in ("CREATE", "DELETE")
        ],
    ),
    Case(
        "route53:health-check",
        [
            step(
                "route53.create_health_check",
                {"id": "HealthCheck.Id"},
                CallerReference="$name",
                HealthCheckConfig={"Type": "HTTP", "FullyQualifiedDomainName": "$name.test", "Disabled": True},
            )
        ],
        step("route53.change_tags_for_resource", ResourceType="healthcheck", ResourceId="$id", AddTags=TAGS),
        step("route53.delete_health_check", HealthCheckId="$id"),
    ),
]
