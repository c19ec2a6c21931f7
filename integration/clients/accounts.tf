provider "aws" {
  alias   = "staging"
  profile = "staging"
}

provider "aws" {
  alias   = "prod"
  profile = "prod"
}

resource "aws_ssm_parameter" "dev" {
  name           = "/${var.name}/stage"
  type           = "String"
  insecure_value = "dev"
}

resource "aws_ssm_parameter" "staging" {
  provider       = aws.staging
  name           = "/${var.name}/stage"
  type           = "String"
  insecure_value = "staging"
}

resource "aws_sns_topic" "prod" {
  provider = aws.prod
  name     = var.name
}

resource "aws_s3_bucket" "prod" {
  provider = aws.prod
  bucket   = var.name
}
