# One cluster, in a bucket whose notifications are all managed here. If they are not, take only the module, and run
# `scratch-reaper events enable`.

variable "bucket" {
  description = "The bucket that holds scratch."
  type        = string
}

variable "loader_queue_arn" {
  description = "The queue of the bucket's other notification."
  type        = string
}

variable "coordinators" {
  description = "URLs of the coordinators' web UI."
  type        = list(string)
}

variable "mode" {
  description = "Change it to delete once `scratch-reaper status` shows the right things."
  type        = string
  default     = "dry-run"
}

module "reaper" {
  source = "../.."

  scratch_bucket = var.bucket
  scratch_path   = "scratch"
  coordinators   = var.coordinators
  events         = "notification"
  mode           = var.mode
}

# With this, the first plan shows each notification of the bucket that the resource below lacks, and would remove.
import {
  to = aws_s3_bucket_notification.all
  id = var.bucket
}

# A bucket has one such resource, and it replaces all of the bucket's notifications. So the module has none: add the
# reaper's block to yours. With events = "eventbridge", set eventbridge = true in its place.
resource "aws_s3_bucket_notification" "all" {
  bucket = var.bucket

  queue {
    id            = "loader"
    queue_arn     = var.loader_queue_arn
    events        = ["s3:ObjectCreated:*"]
    filter_prefix = "landing/"
  }

  queue {
    id            = module.reaper.stack_name
    queue_arn     = module.reaper.queue_arn
    events        = ["s3:ObjectCreated:*"]
    filter_prefix = module.reaper.notification_prefix
  }
}

output "table_name" {
  value = module.reaper.table_name
}
