resource "aws_vpc" "this" {
  cidr_block = "10.3.0.0/16"
}

resource "aws_s3_bucket" "this" {
  bucket = var.name
}

resource "aws_iam_role" "this" {
  name = var.name
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_sqs_queue" "this" {
  name = var.name
}

resource "aws_ssm_parameter" "this" {
  name  = var.name
  type  = "String"
  value = "one"
}

output "made" {
  value = [aws_vpc.this.cidr_block, aws_s3_bucket.this.arn, aws_iam_role.this.arn, aws_sqs_queue.this.arn, aws_ssm_parameter.this.arn]
}
