resource "aws_s3_bucket" "this" {
  bucket = var.name
  tags   = { made = "under-the-role" }
}

resource "aws_cloudwatch_log_group" "this" {
  name = var.name
}
