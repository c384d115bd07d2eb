output "table_name" {
  description = "What scratch-reaper commands take as --table"
  value       = aws_cloudformation_stack.this.outputs["TableName"]
}

output "root" {
  description = "The root of the site default"
  value       = lookup(aws_cloudformation_stack.this.outputs, "Root", null)
}

output "ingest_function" {
  description = "The name of the function that records events"
  value       = aws_cloudformation_stack.this.outputs["IngestFunction"]
}

output "poll_function" {
  description = "The name of the function that asks the coordinators"
  value       = aws_cloudformation_stack.this.outputs["PollFunction"]
}

output "sweep_function" {
  description = "The name of the function that decides and deletes"
  value       = aws_cloudformation_stack.this.outputs["SweepFunction"]
}

output "queue_arn" {
  description = "Where a bucket notification or an SNS subscription sends its events"
  value       = aws_cloudformation_stack.this.outputs["QueueArn"]
}

output "dead_letter_queue_url" {
  description = "Where events that could not be recorded end"
  value       = aws_cloudformation_stack.this.outputs["DeadLetterQueueUrl"]
}

output "heartbeat_policy_arn" {
  description = "The policy for whatever pushes heartbeats"
  value       = aws_cloudformation_stack.this.outputs["HeartbeatPolicyArn"]
}

output "site_heartbeat_policy_arn" {
  description = "The same for a site, by the role's tag"
  value       = lookup(aws_cloudformation_stack.this.outputs, "SiteHeartbeatPolicyArn", null)
}

output "dashboard_name" {
  description = "The CloudWatch dashboard; null without metrics"
  value       = lookup(aws_cloudformation_stack.this.outputs, "DashboardName", null)
}

output "stack_name" {
  description = "What scratch-reaper commands take as --stack"
  value       = aws_cloudformation_stack.this.name
}

output "notification_prefix" {
  description = "The root as a bucket notification's filter_prefix; null without scratch_bucket"
  # S3 compares a filter with the key as its events spell it: encoded as in a form, but for the slash.
  value = try(replace(urlencode(regex("^s3://[^/]+/(.*)$", aws_cloudformation_stack.this.outputs["Root"])[0]), "%2F", "/"), null)
}
