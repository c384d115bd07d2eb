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

  bucket     = var.code_bucket == null ? aws_s3_bucket.code[0].id : var.code_bucket.name
  key_prefix = "${try(var.code_bucket.prefix, "")}${var.name}/"

  template_text = replace(
    local.is_release ? file(local.template) : "{}",
    jsonencode("functions.zip"),
    jsonencode({ Bucket = aws_s3_object.code.bucket, Key = aws_s3_object.code.key }),
  )
  template_path = replace(replace(urlencode(aws_s3_object.template.key), "%2F", "/"), "+", "%20")
  # Versions 5 and 6 of the provider have no common attribute for the region's name, but both have EC2's host.
  s3_url = "https://${replace(data.aws_region.this.endpoint, "/^ec2/", "s3")}"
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
  bucket = local.bucket
  # CloudFormation notices new code only by a new key.
  key    = "${local.key_prefix}${local.is_release ? filesha256(local.code) : ""}.zip"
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

# CloudFormation takes at most 51,200 bytes of a template in the request itself.
resource "aws_s3_object" "template" {
  bucket       = local.bucket
  key          = "${local.key_prefix}${sha256(local.template_text)}.json"
  content      = local.template_text
  content_type = "application/json"

  lifecycle {
    create_before_destroy = true
  }
}

data "aws_region" "this" {}

resource "aws_cloudformation_stack" "this" {
  name         = var.name
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  tags         = var.tags

  template_url = "${local.s3_url}/${aws_s3_object.template.bucket}/${local.template_path}"
  parameters   = { for name, value in local.parameters : name => join(",", flatten([value])) if value != null }

  timeouts {
    # Lambda can take most of an hour to give up its network interfaces in a VPC.
    update = "60m"
    delete = "60m"
  }
}
