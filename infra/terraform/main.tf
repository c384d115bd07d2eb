# Deploys a release's own template and code as a CloudFormation stack. docs/deploy.md is the manual.

terraform {
  required_version = ">= 1.4"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

locals {
  release    = coalesce(var.release_dir, "${path.module}/../..")
  code       = "${local.release}/functions.zip"
  template   = "${local.release}/template.json"
  is_release = fileexists(local.code) && fileexists(local.template)
}

resource "aws_s3_bucket" "code" {
  count = var.code_bucket == null ? 1 : 0

  bucket_prefix = "scratch-reaper-code-"
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "code" {
  count = length(aws_s3_bucket.code)

  bucket                  = aws_s3_bucket.code[0].id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_object" "code" {
  bucket = var.code_bucket == null ? aws_s3_bucket.code[0].id : var.code_bucket.name
  # CloudFormation notices new code only by a new key.
  key    = "${try(var.code_bucket.prefix, "")}${var.name}/${local.is_release ? filesha256(local.code) : ""}.zip"
  source = local.code

  lifecycle {
    # An update that is rolled back needs the old code.
    create_before_destroy = true
    # The key stands for the content, so it does not matter where each machine has the release.
    ignore_changes = [source]

    precondition {
      condition     = local.is_release
      error_message = "${local.release} lacks template.json or functions.zip. Set release_dir to an unpacked archive from `make dist`."
    }
  }
}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  tags         = var.tags

  template_body = replace(
    local.is_release ? file(local.template) : "{}",
    jsonencode("functions.zip"),
    jsonencode({ Bucket = aws_s3_object.code.bucket, Key = aws_s3_object.code.key }),
  )
  parameters = { for name, value in local.parameters : name => join(",", flatten([value])) if value != null }

  timeouts {
    # Lambda can take most of an hour to give up its network interfaces in a VPC.
    update = "60m"
    delete = "60m"
  }
}
