# A network written as published modules write one: with conditions, locals, and the VPC's defaults taken over.

locals {
  zone    = "us-east-1a"
  is_dual = false
  tags    = { Name = var.name }
}

resource "aws_vpc" "this" {
  cidr_block = "10.7.0.0/16"
  tags       = local.tags
}

resource "aws_subnet" "this" {
  vpc_id               = aws_vpc.this.id
  cidr_block           = "10.7.1.0/24"
  availability_zone    = startswith(local.zone, "us-") ? local.zone : null
  availability_zone_id = startswith(local.zone, "us-") ? null : local.zone
  ipv6_cidr_block      = local.is_dual ? cidrsubnet(aws_vpc.this.ipv6_cidr_block, 8, 1) : null
}

resource "aws_default_security_group" "this" {
  vpc_id = aws_vpc.this.id
  tags   = local.tags
}

resource "aws_default_route_table" "this" {
  default_route_table_id = aws_vpc.this.default_route_table_id
  tags                   = local.tags
}

resource "aws_default_network_acl" "this" {
  default_network_acl_id = aws_vpc.this.default_network_acl_id
  tags                   = local.tags

  dynamic "ingress" {
    for_each = [443, 8443]
    content {
      rule_no    = ingress.value
      action     = "allow"
      protocol   = "tcp"
      cidr_block = "10.0.0.0/8"
      from_port  = ingress.value
      to_port    = ingress.value
    }
  }

  lifecycle {
    ignore_changes = [subnet_ids]
  }
}

resource "aws_vpc_dhcp_options" "this" {
  domain_name         = "example.internal"
  domain_name_servers = ["10.7.0.2"]
}

resource "aws_vpc_dhcp_options_association" "this" {
  vpc_id          = aws_vpc.this.id
  dhcp_options_id = aws_vpc_dhcp_options.this.id
}
