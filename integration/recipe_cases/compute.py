"""Containers, load balancers, scaling, events and workflows."""

import json

from .steps import (
    BALANCER,
    ECS_CLUSTER,
    EKS_CLUSTER,
    IMAGE,
    LISTENER,
    MINISTACK,
    RESPOND,
    ROLE,
    TAGS,
    TASK_DEFINITION,
    VPC,
    ZONE,
    Case,
    arn,
    container,
    elbv2,
    step,
    untag_by_arn,
)

CASES = [
    container(
        "ecs:cluster",
        [ECS_CLUSTER],
        step("ecs.delete_cluster", cluster="$name"),
        step("ecs.update_cluster", cluster="$arn"),
    ),
    container(
        "ecs:service",
        [
            ECS_CLUSTER,
            TASK_DEFINITION,
            step(
                "ecs.create_service",
                {"arn": "service.serviceArn"},
                cluster="$name",
                serviceName="s",
                taskDefinition="$definition",
                desiredCount=0,
            ),
        ],
        step("ecs.delete_service", cluster="$name", service="s"),
        step("ecs.update_service", cluster="$name", service="$arn", desiredCount=0),
    ),
    container(
        "ecs:task-definition",
        [TASK_DEFINITION],
        step("ecs.deregister_task_definition", taskDefinition="$name:1"),
        of="$definition",
        create_is_probed=False,
    ),
    container(
        "eks:cluster",
        EKS_CLUSTER,
        step("eks.delete_cluster", name="$name"),
        step("eks.delete_addon", clusterName="$name", addonName="missing"),
    ),
    container(
        "eks:nodegroup",
        [
            *EKS_CLUSTER,
            step(
                "eks.create_nodegroup",
                {"arn": "nodegroup.nodegroupArn"},
                clusterName="$name",
                nodegroupName="n",
                subnets=["$subnet"],
                nodeRole="$role",
            ),
        ],
        step("eks.delete_nodegroup", clusterName="$name", nodegroupName="n"),
    ),
    container(
        "eks:addon",
        [*EKS_CLUSTER, step("eks.create_addon", {"arn": "addon.addonArn"}, clusterName="$name", addonName="vpc-cni")],
        step("eks.delete_addon", clusterName="$name", addonName="vpc-cni"),
    ),
    container(
        "eks:access-entry",
        [
            *EKS_CLUSTER,
            step(
                "eks.create_access_entry",
                {"arn": "accessEntry.accessEntryArn"},
                clusterName="$name",
                principalArn="$role",
            ),
        ],
        step("eks.delete_access_entry", clusterName="$name", principalArn="$role"),
    ),
    Case(
        "ecr:repository",
        [step("ecr.create_repository", {"arn": "repository.repositoryArn"}, repositoryName="a/$name")],
        step("ecr.tag_resource", resourceArn="$arn", tags=TAGS),
        step("ecr.delete_repository", repositoryName="a/$name"),
        [
            step(
                "ecr.batch_delete_image",
                registryId="000000000000",
                repositoryName="a/$name",
                imageIds=[{"imageTag": "t"}],
            ),
            untag_by_arn("$arn"),
        ],
        MINISTACK,
    ),
    elbv2("load-balancer", "$arn", BALANCER, step("elbv2.delete_load_balancer", LoadBalancerArn="$arn"), LISTENER),
    elbv2(
        "listener",
        "$listener",
        [*BALANCER, LISTENER],
        step("elbv2.delete_listener", ListenerArn="$listener"),
        create_is_probed=False,
    ),
    elbv2(
        "rule",
        "$rule",
        [
            *BALANCER,
            LISTENER,
            step(
                "elbv2.create_rule",
                {"rule": "Rules[0].RuleArn"},
                ListenerArn="$listener",
                Priority=1,
                Conditions=[{"Field": "path-pattern", "Values": ["/"]}],
                Actions=RESPOND,
            ),
        ],
        step("elbv2.delete_rule", RuleArn="$rule"),
        create_is_probed=False,
    ),
    elbv2(
        "target-group",
        "$arn",
        [
            VPC,
            step(
                "elbv2.create_target_group",
                {"arn": "TargetGroups[0].TargetGroupArn"},
                Name="$name",
                Protocol="HTTP",
                Port=80,
                VpcId="$vpc",
            ),
        ],
        step("elbv2.delete_target_group", TargetGroupArn="$arn"),
    ),
    Case(
        "autoscaling:group",
        [
            IMAGE,
            step(
                "autoscaling.create_launch_configuration",
                LaunchConfigurationName="$name",
                ImageId="$ami",
                InstanceType="t3.micro",
            ),
            step(
                "autoscaling.create_auto_scaling_group",
                AutoScalingGroupName="$name",
                LaunchConfigurationName="$name",
                MinSize=0,
                MaxSize=1,
                AvailabilityZones=[ZONE],
            ),
        ],
        step(
            "autoscaling.create_or_update_tags",
            Tags=[{**TAGS[0], "ResourceId": "$name", "ResourceType": "auto-scaling-group", "PropagateAtLaunch": False}],
        ),
        step("autoscaling.delete_auto_scaling_group", AutoScalingGroupName="$name"),
        [
            step("autoscaling.delete_tags", Tags=[{"Key": "other", "ResourceId": "$name"}]),
            step("autoscaling.set_desired_capacity", AutoScalingGroupName="$name", DesiredCapacity=0),
        ],
        MINISTACK,
    ),
    Case(
        "events:bus",
        [step("events.create_event_bus", {"arn": "EventBusArn"}, Name="$name")],
        step("events.tag_resource", ResourceARN="$arn", Tags=TAGS),
        step("events.delete_event_bus", Name="$name"),
        [
            step(
                "events.put_events",
                Entries=[{"EventBusName": "$arn", "Source": "s", "DetailType": "t", "Detail": "{}"}],
            )
        ],
    ),
    Case(
        "events:rule",
        [step("events.put_rule", {"arn": "RuleArn"}, Name="$name", EventPattern='{"source": ["s"]}')],
        step("events.tag_resource", ResourceARN="$arn", Tags=TAGS),
        step("events.delete_rule", Name="$name"),
        [step("events.remove_targets", Rule="$name", EventBusName="default", Ids=["1"]), untag_by_arn("$arn")],
    ),
    container(
        "stepfunctions:state-machine",
        [
            ROLE,
            step(
                "stepfunctions.create_state_machine",
                {"arn": "stateMachineArn"},
                name="$name",
                roleArn="$role",
                definition=json.dumps({"StartAt": "s", "States": {"s": {"Type": "Succeed"}}}),
            ),
        ],
        step("stepfunctions.delete_state_machine", stateMachineArn="$arn"),
        step("stepfunctions.start_execution", stateMachineArn="$arn:1"),
        step("stepfunctions.stop_execution", executionArn=arn("states", "execution:$name:e")),
    ),
    container(
        "stepfunctions:activity",
        [step("stepfunctions.create_activity", {"arn": "activityArn"}, name="$name")],
        step("stepfunctions.delete_activity", activityArn="$arn"),
    ),
]
