# Resources whose settings are read back: plain ones, and secrets in variables and in a tag.
resource "aws_iam_role" "this" {
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "lambda.amazonaws.com" } }]
  })
}

resource "aws_lambda_function" "plain" {
  function_name = "${var.name}-plain"
  role          = aws_iam_role.this.arn
  runtime       = "python3.12"
  handler       = "main.handle"
  filename      = "code.zip"
  environment {
    variables = { WORKERS = "4", FEATURE_X = "on" }
  }
}

resource "aws_lambda_function" "secret" {
  function_name = "${var.name}-secret"
  role          = aws_iam_role.this.arn
  runtime       = "python3.12"
  handler       = "main.handle"
  filename      = "code.zip"
  environment {
    variables = { DB_PASSWORD = "first-password", GREETING = "hello" }
  }
}

resource "aws_sns_topic" "this" {
  name = var.name
  tags = { db_password = "second-password" }
}
