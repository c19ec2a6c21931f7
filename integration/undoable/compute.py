"""Functions, instances, networks, Auto Scaling groups and ECS services."""

import json
from typing import Any

from harness.resources import make_function, make_instances

from .kind import PART, Change, Kind, State, change, keyed, pick, unless_missing


def permission(name: str, sid: str) -> dict[str, str]:
    source = {"Principal": "s3.amazonaws.com", "SourceArn": f"arn:aws:s3:::{sid}", "SourceAccount": "000000000000"}
    return {"FunctionName": name, "StatementId": sid, "Action": "lambda:InvokeFunction", **source}


class Function(Kind):
    service = "lambda"

    def make(self) -> None:
        make_function(self.direct, self.name, SETTING=self.secret, OTHER="kept")
        self.aws.add_permission(**permission(self.name, "s0"))

    def state(self) -> State:
        waiting = {"Delay": 0.2, "MaxAttempts": 150}
        self.aws.get_waiter("function_updated").wait(FunctionName=self.name, WaiterConfig=waiting)
        found = self.aws.get_function_configuration(FunctionName=self.name)
        allowed = unless_missing(self.aws.get_policy, FunctionName=self.name)
        reserved = self.aws.get_function_concurrency(FunctionName=self.name)
        return {
            **pick(found | reserved, "Timeout MemorySize Description Handler ReservedConcurrentExecutions"),
            **found.get("Environment", {}).get("Variables", {}),
            **keyed("permission", json.loads(allowed["Policy"])["Statement"] if allowed else [], "Sid"),
        }

    def changes(self, name: str, n: int) -> list[Change]:
        variables = {"Variables": {"SETTING": f"v{n}", f"NEW{n % 2}": ""}}
        return [
            change("update_function_configuration", FunctionName=name, Timeout=10 + n, Description=f"d{n}"),
            change("update_function_configuration", FunctionName=name, Environment=variables, MemorySize=256),
            change("put_function_concurrency", FunctionName=name, ReservedConcurrentExecutions=n),
            change("add_permission", **permission(name, f"s{n % 2}")),
            change("remove_permission", FunctionName=name, StatementId="s0"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [
            change("add_permission", **permission(name, "theirs")),
            change("update_function_configuration", FunctionName=name, Timeout=77),
        ]


class Instances(Kind):
    service = "ec2"

    def make(self) -> None:
        self.ids = make_instances(self.direct, self.name, 3)
        self.aws.stop_instances(InstanceIds=self.ids[2:])

    def state(self) -> State:
        groups = self.aws.describe_instances(InstanceIds=self.ids)["Reservations"]
        return {found["InstanceId"]: found["State"]["Name"] for group in groups for found in group["Instances"]}

    def changes(self, name: str, n: int) -> list[Change]:
        return [change("stop_instances", InstanceIds=self.ids[:2]), change("start_instances", InstanceIds=self.ids[1:])]


def opening(port: int, *ranges: str, **more: str) -> list[dict[str, Any]]:
    listed = [{"CidrIp": cidr, **more} for cidr in ranges]
    return [{"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": listed}]


class Network(Kind):
    service = "ec2"

    def make(self) -> None:
        aws = self.aws
        self.vpc = vpc = aws.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        self.subnets = [aws.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24")["Subnet"]["SubnetId"] for n in (0, 1)]
        self.tables = [aws.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"] for _ in "ab"]
        self.gateways = [aws.create_internet_gateway()["InternetGateway"]["InternetGatewayId"] for _ in "ab"]
        self.other = aws.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
        self.group = aws.create_security_group(GroupName=self.name, Description="d", VpcId=vpc)["GroupId"]
        aws.attach_internet_gateway(InternetGatewayId=self.gateways[0], VpcId=vpc)
        aws.create_route(RouteTableId=self.tables[0], DestinationCidrBlock="0.0.0.0/0", GatewayId=self.gateways[0])
        aws.associate_route_table(RouteTableId=self.tables[0], SubnetId=self.subnets[0])
        rule = opening(22, "10.1.0.0/16", "10.2.0.0/16", Description="old")
        aws.authorize_security_group_ingress(GroupId=self.group, IpPermissions=rule)

    def state(self) -> State:
        state: State = {}
        for rule in self.aws.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [self.group]}])[
            "SecurityGroupRules"
        ]:
            state[str(pick(rule, "IsEgress IpProtocol FromPort CidrIpv4"))] = rule.get("Description", "")
        for table in self.aws.describe_route_tables(RouteTableIds=self.tables)["RouteTables"]:
            state |= keyed(table["RouteTableId"], table["Routes"], "DestinationCidrBlock")
            state |= {item["SubnetId"]: table["RouteTableId"] for item in table["Associations"]}
        for gateway in self.aws.describe_internet_gateways(InternetGatewayIds=self.gateways)["InternetGateways"]:
            state[gateway["InternetGatewayId"]] = [item["VpcId"] for item in gateway["Attachments"]]
        return state

    def changes(self, name: str, n: int) -> list[Change]:
        tables = self.aws.describe_route_tables(RouteTableIds=self.tables)["RouteTables"]
        own = next((item["RouteTableAssociationId"] for it in tables for item in it["Associations"]), "rtbassoc-0")
        everything = [{"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]
        route = {"RouteTableId": self.tables[0], "DestinationCidrBlock": "0.0.0.0/0"}
        opened = opening(80 + n % 2, "10.3.0.0/16", "10.4.0.0/16")
        free = [subnet for subnet in self.subnets if subnet not in self.state()]
        return [
            change("authorize_security_group_ingress", GroupId=self.group, IpPermissions=opened),
            change(
                "revoke_security_group_ingress",
                GroupId=self.group,
                IpPermissions=opening(22, "10.1.0.0/16", "10.2.0.0/16"),
            ),
            change("revoke_security_group_egress", GroupId=self.group, IpPermissions=everything),
            change("create_route", **route | {"DestinationCidrBlock": f"172.{n}.0.0/16"}, GatewayId=self.gateways[0]),
            change("delete_route", **route),
            *(change("associate_route_table", RouteTableId=self.tables[n % 2], SubnetId=it) for it in free[:1]),
            change("disassociate_route_table", AssociationId=own),
            change("replace_route_table_association", AssociationId=own, RouteTableId=self.tables[n % 2]),
            change("attach_internet_gateway", InternetGatewayId=self.gateways[1], VpcId=self.other),
            change("detach_internet_gateway", InternetGatewayId=self.gateways[0], VpcId=self.vpc),
        ]

    def intrusions(self, name: str) -> list[Change]:
        rule = opening(77, "10.7.0.0/16")
        return [change("authorize_security_group_ingress", GroupId=self.group, IpPermissions=rule)]


class Group(Kind):
    service = "autoscaling"
    emulator = "moto"

    def tag(self, key: str, **more: Any) -> list[dict[str, Any]]:
        return [{"ResourceId": self.name, "ResourceType": "auto-scaling-group", "Key": key, **more}]

    def make(self) -> None:
        image = self.direct("ec2").describe_images()["Images"][0]["ImageId"]
        self.aws.create_launch_configuration(LaunchConfigurationName=self.name, ImageId=image, InstanceType="t3.micro")
        self.aws.create_auto_scaling_group(
            AutoScalingGroupName=self.name,
            LaunchConfigurationName=self.name,
            AvailabilityZones=["us-east-1a"],
            Tags=self.tag("a", Value="b", PropagateAtLaunch=True),
            **{"MinSize": 0, "MaxSize": 4, "DesiredCapacity": 1},
        )

    def state(self) -> State:
        (group,) = self.aws.describe_auto_scaling_groups(AutoScalingGroupNames=[self.name])["AutoScalingGroups"]
        actions = self.aws.describe_scheduled_actions(AutoScalingGroupName=self.name)["ScheduledUpdateGroupActions"]
        sizes = pick(group, "MinSize MaxSize DesiredCapacity")
        return sizes | keyed("tag", group["Tags"], "Key") | keyed("action", actions, "ScheduledActionName")

    def changes(self, name: str, n: int) -> list[Change]:
        nightly = {"ScheduledActionName": "nightly", "Recurrence": f"0 {n} * * *", "DesiredCapacity": 1}
        return [
            change("set_desired_capacity", AutoScalingGroupName=name, DesiredCapacity=2 + n % 2),
            change("set_desired_capacity", PART, AutoScalingGroupName=name, DesiredCapacity=0),
            change("update_auto_scaling_group", AutoScalingGroupName=name, MaxSize=4 + n, DesiredCapacity=2),
            change("create_or_update_tags", Tags=self.tag("ab"[n % 2], Value=f"v{n}", PropagateAtLaunch=False)),
            change("delete_tags", Tags=self.tag("a")),
            change("put_scheduled_update_group_action", AutoScalingGroupName=name, **nightly),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("create_or_update_tags", Tags=self.tag("a", Value="theirs", PropagateAtLaunch=True))]


class Service(Kind):
    service = "ecs"
    emulator = "moto"

    def make(self) -> None:
        self.aws.create_cluster(clusterName=self.name)
        container = {"name": "app", "image": "app", "memory": 64}
        for _ in "ab":
            self.aws.register_task_definition(family=self.name, containerDefinitions=[container])
        self.aws.create_service(
            cluster=self.name, serviceName=self.name, taskDefinition=f"{self.name}:1", desiredCount=2
        )

    def state(self) -> State:
        (found,) = self.aws.describe_services(cluster=self.name, services=[self.name])["services"]
        return {"count": found["desiredCount"], "definition": found["taskDefinition"].rpartition("/")[2]}

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("update_service", cluster=name, service=name, desiredCount=n - 1),
            change("update_service", cluster=name, service=name, taskDefinition=f"{name}:2"),
        ]

    def intrusions(self, name: str) -> list[Change]:
        return [change("update_service", cluster=name, service=name, desiredCount=77)]


class Databases(Kind):
    service = "rds"
    emulator = "moto"

    def make(self) -> None:
        login = {"MasterUsername": "owner", "MasterUserPassword": "not-a-real-one"}
        self.aws.create_db_cluster(DBClusterIdentifier=self.name, Engine="aurora-postgresql", **login)
        size = {"DBInstanceClass": "db.t3.micro", "AllocatedStorage": 20}
        self.aws.create_db_instance(DBInstanceIdentifier=self.name, Engine="postgres", **size, **login)

    def state(self) -> State:
        (cluster,) = self.aws.describe_db_clusters(DBClusterIdentifier=self.name)["DBClusters"]
        (instance,) = self.aws.describe_db_instances(DBInstanceIdentifier=self.name)["DBInstances"]
        return pick(cluster, "Status") | pick(instance, "DBInstanceStatus")

    def changes(self, name: str, n: int) -> list[Change]:
        return [
            change("stop_db_cluster", DBClusterIdentifier=name),
            change("stop_db_instance", DBInstanceIdentifier=name),
        ]
