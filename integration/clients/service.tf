# Fifteen resources, with their state and its lock in S3.
terraform {
  backend "s3" {
    key          = "service.tfstate"
    use_lockfile = true
  }
}

resource "aws_vpc" "this" {
  cidr_block = "10.4.0.0/16"
  tags       = { Name = var.name }
}

resource "aws_subnet" "this" {
  count      = 2
  vpc_id     = aws_vpc.this.id
  cidr_block = "10.4.${count.index}.0/24"
}

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
}

resource "aws_route_table" "this" {
  vpc_id = aws_vpc.this.id
}

resource "aws_route_table_association" "this" {
  subnet_id      = aws_subnet.this[0].id
  route_table_id = aws_route_table.this.id
}

resource "aws_security_group" "this" {
  vpc_id = aws_vpc.this.id
}

resource "aws_sns_topic" "this" {}

resource "aws_cloudwatch_log_group" "this" {}

resource "aws_ssm_parameter" "this" {
  name  = var.name
  type  = "SecureString"
  value = "first-password"
}

resource "aws_secretsmanager_secret" "this" {}

resource "aws_secretsmanager_secret_version" "this" {
  secret_id     = aws_secretsmanager_secret.this.id
  secret_string = "second-password"
}

resource "aws_iam_role" "this" {
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "this" {
  role = aws_iam_role.this.id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sns:Publish", Resource = aws_sns_topic.this.arn }]
  })
}

resource "aws_lambda_function" "this" {
  function_name = var.name
  role          = aws_iam_role.this.arn
  runtime       = "python3.12"
  handler       = "main.handle"
  filename      = "code.zip"
  environment {
    variables = { DB_PASSWORD = "third-password" }
  }
}
