"""EC2."""

from .steps import ADDRESS, IMAGE, INSTANCE, LOCALSTACK, MINISTACK, SUBNET, VOLUME, VPC, arn, ec2, step, untag_by_arn

CASES = [
    ec2(
        "instance",
        "$instance",
        [IMAGE, INSTANCE],
        step("ec2.terminate_instances", InstanceIds=["$instance"]),
        step("ec2.stop_instances", InstanceIds=["i-00000000", "$instance"]),
        step("ec2.reboot_instances", InstanceIds=["$INSTANCE"]),
        untag_by_arn(arn("ec2", "instance/$instance")),
    ),
    ec2(
        "volume",
        "$volume",
        [VOLUME],
        step("ec2.delete_volume", VolumeId="$volume"),
        step("ec2.modify_volume", VolumeId="$volume", Size=2),
    ),
    ec2(
        "snapshot",
        "$id",
        [VOLUME, step("ec2.create_snapshot", {"id": "SnapshotId"}, VolumeId="$volume")],
        step("ec2.delete_snapshot", SnapshotId="$id"),
    ),
    ec2(
        "image",
        "$id",
        [IMAGE, INSTANCE, step("ec2.create_image", {"id": "ImageId"}, InstanceId="$instance", Name="$name")],
        step("ec2.deregister_image", ImageId="$id"),
        create_is_probed=True,
        emulators=LOCALSTACK,
    ),
    ec2(
        "security-group",
        "$id",
        [step("ec2.create_security_group", {"id": "GroupId"}, GroupName="$name", Description="d")],
        step("ec2.delete_security_group", GroupId="$id"),
        step(
            "ec2.authorize_security_group_ingress",
            GroupName="$name",
            IpProtocol="tcp",
            FromPort=1,
            ToPort=1,
            CidrIp="10.0.0.0/8",
        ),
        create_is_probed=True,
    ),
    ec2(
        "security-group-rule",
        "$rule",
        [
            VPC,
            step("ec2.create_security_group", {"id": "GroupId"}, GroupName="$name", Description="d", VpcId="$vpc"),
            step(
                "ec2.authorize_security_group_ingress",
                {"rule": "SecurityGroupRules[0].SecurityGroupRuleId"},
                GroupId="$id",
                IpPermissions=[
                    {"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "IpRanges": [{"CidrIp": "10.0.0.0/8"}]}
                ],
            ),
        ],
        step("ec2.revoke_security_group_ingress", GroupId="$id", SecurityGroupRuleIds=["$rule"]),
        delete_is_probed=False,
    ),
    ec2(
        "vpc",
        "$vpc",
        [VPC],
        step("ec2.delete_vpc", VpcId="$vpc"),
        step("ec2.modify_vpc_attribute", VpcId="$vpc", EnableDnsSupport={"Value": True}),
    ),
    ec2("subnet", "$subnet", [VPC, SUBNET], step("ec2.delete_subnet", SubnetId="$subnet"), create_is_probed=True),
    ec2(
        "internet-gateway",
        "$id",
        [step("ec2.create_internet_gateway", {"id": "InternetGateway.InternetGatewayId"})],
        step("ec2.delete_internet_gateway", InternetGatewayId="$id"),
    ),
    ec2(
        "nat-gateway",
        "$id",
        [
            VPC,
            SUBNET,
            ADDRESS,
            step(
                "ec2.create_nat_gateway", {"id": "NatGateway.NatGatewayId"}, SubnetId="$subnet", AllocationId="$address"
            ),
        ],
        step("ec2.delete_nat_gateway", NatGatewayId="$id"),
    ),
    ec2(
        "vpn-gateway",
        "$id",
        [step("ec2.create_vpn_gateway", {"id": "VpnGateway.VpnGatewayId"}, Type="ipsec.1")],
        step("ec2.delete_vpn_gateway", VpnGatewayId="$id"),
    ),
    ec2(
        "transit-gateway",
        "$id",
        [step("ec2.create_transit_gateway", {"id": "TransitGateway.TransitGatewayId"})],
        step("ec2.delete_transit_gateway", TransitGatewayId="$id"),
        emulators=LOCALSTACK,
    ),
    ec2(
        "route-table",
        "$id",
        [
            VPC,
            SUBNET,
            step("ec2.create_route_table", {"id": "RouteTable.RouteTableId"}, VpcId="$vpc"),
            step("ec2.associate_route_table", {"link": "AssociationId"}, RouteTableId="$id", SubnetId="$subnet"),
        ],
        step("ec2.delete_route_table", RouteTableId="$id"),
        step("ec2.disassociate_route_table", AssociationId="$link"),
    ),
    ec2(
        "network-acl",
        "$id",
        [VPC, step("ec2.create_network_acl", {"id": "NetworkAcl.NetworkAclId"}, VpcId="$vpc")],
        step("ec2.delete_network_acl", NetworkAclId="$id"),
        emulators=MINISTACK,
    ),
    ec2(
        "network-interface",
        "$id",
        [
            VPC,
            SUBNET,
            step("ec2.create_network_interface", {"id": "NetworkInterface.NetworkInterfaceId"}, SubnetId="$subnet"),
        ],
        step("ec2.delete_network_interface", NetworkInterfaceId="$id"),
    ),
    ec2(
        "address",
        "$address",
        [
            IMAGE,
            INSTANCE,
            ADDRESS,
            step("ec2.associate_address", {"link": "AssociationId"}, AllocationId="$address", InstanceId="$instance"),
        ],
        step("ec2.release_address", AllocationId="$address"),
        step("ec2.disassociate_address", AssociationId="$link"),
        step("ec2.disassociate_address", PublicIp="$ip"),
        # MiniStack ignores DescribeAddresses' filters, so every other test's address would be a target too.
        emulators=LOCALSTACK,
    ),
    ec2(
        "key-pair",
        "$id",
        [step("ec2.create_key_pair", {"id": "KeyPairId"}, KeyName="$name")],
        step("ec2.delete_key_pair", KeyName="$name"),
        create_is_probed=True,
        emulators=LOCALSTACK,
    ),
    ec2(
        "launch-template",
        "$id",
        [
            step(
                "ec2.create_launch_template",
                {"id": "LaunchTemplate.LaunchTemplateId"},
                LaunchTemplateName="$name",
                LaunchTemplateData={"InstanceType": "t3.micro"},
            )
        ],
        step("ec2.delete_launch_template", LaunchTemplateName="$name"),
        step("ec2.modify_launch_template", LaunchTemplateId="$id", DefaultVersion="1"),
        create_is_probed=True,
        emulators=MINISTACK,
    ),
    ec2(
        "vpc-endpoint",
        "$id",
        [
            VPC,
            step(
                "ec2.create_vpc_endpoint",
                {"id": "VpcEndpoint.VpcEndpointId"},
                VpcId="$vpc",
                ServiceName="com.amazonaws.us-east-1.s3",
            ),
        ],
        step("ec2.delete_vpc_endpoints", VpcEndpointIds=["$id"]),
        emulators=MINISTACK,
    ),
    ec2(
        "vpc-peering-connection",
        "$id",
        [
            VPC,
            step("ec2.create_vpc", {"peer": "Vpc.VpcId"}, CidrBlock="10.1.0.0/16"),
            step(
                "ec2.create_vpc_peering_connection",
                {"id": "VpcPeeringConnection.VpcPeeringConnectionId"},
                VpcId="$vpc",
                PeerVpcId="$peer",
            ),
        ],
        step("ec2.delete_vpc_peering_connection", VpcPeeringConnectionId="$id"),
    ),
    ec2(
        "other",
        "$id",
        [
            step(
                "ec2.create_dhcp_options",
                {"id": "DhcpOptions.DhcpOptionsId"},
                DhcpConfigurations=[{"Key": "domain-name", "Values": ["a.test"]}],
            )
        ],
        step("ec2.delete_dhcp_options", DhcpOptionsId="$id"),
        delete_is_probed=False,
    ),
]
