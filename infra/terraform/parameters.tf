# `make reference` writes this file from template.yaml. Do not edit it.
#
# One variable for each of the template's parameters; docs/reference/parameters.md explains them. One that is null takes
# the template's default, and the template checks the rest. Where the type is any, give a list or comma-separated text.

variable "scratch_bucket" {
  description = "The existing bucket that holds scratch, in this region. With scratch_roots it may be empty."
  type        = string
  default     = null
}

variable "scratch_path" {
  description = "The path in scratch_dirs, such as scratch/impala-test. Empty for the top of the bucket."
  type        = string
  default     = null
}

variable "coordinators" {
  description = "URLs of the coordinators' web UI. Empty if heartbeats are pushed."
  type        = any
  default     = null
}

variable "mode" {
  description = "dry-run records what would go and has no right to delete."
  type        = string
  default     = null
}

variable "coordinator_secret" {
  description = "A Secrets Manager ARN with the coordinators' login and TLS settings."
  type        = string
  default     = null
}

variable "allow_hosts" {
  description = "Further hosts that may be sent the login."
  type        = any
  default     = null
}

variable "kerberos_layer" {
  description = "The ARN of a layer with MIT Kerberos in lib/, for a poller whose runtime lacks it."
  type        = string
  default     = null
}

variable "scratch_roots" {
  description = "Where the sites of a sites file may lie, such as dw-a/*/impala-scratch/,trino-spool/"
  type        = any
  default     = null
}

variable "site_concurrency" {
  description = "The most sites that are polled, and the most that are swept, at once."
  type        = number
  default     = null
}

variable "engine" {
  description = "The engine that writes the scratch."
  type        = string
  default     = null
}

variable "layout" {
  description = "A regular expression for keys below scratch_path, in place of the engine's own layout."
  type        = string
  default     = null
}

variable "files" {
  description = "With a layout, a regular expression for the keys in a prefix. Empty keeps all."
  type        = string
  default     = null
}

variable "private_scratch" {
  description = "Whether only its writer reads scratch, so that a dead host's can go."
  type        = bool
  default     = null
}

variable "query_grace" {
  description = "The scratch of a query that wrote within this time is kept. Empty is 5m."
  type        = string
  default     = null
}

variable "host_timeout" {
  description = "A daemon that its cluster leaves out for this long is gone. Empty is 15m."
  type        = string
  default     = null
}

variable "orphan_age" {
  description = "Without proof of its end, a query must have written nothing for this long. Empty is 24h."
  type        = string
  default     = null
}

variable "cluster_timeout" {
  description = "A site that is silent and writes nothing for this long is gone. May be never. Empty is 7d."
  type        = string
  default     = null
}

variable "sleeps" {
  description = "The cluster is suspended at times, so doctor accepts its silence."
  type        = bool
  default     = null
}

variable "events" {
  description = "How the bucket's events reach the queue. With none, only the scan finds scratch."
  type        = string
  default     = null
}

variable "scan_interval" {
  description = "How often the root is listed for what events missed."
  type        = string
  default     = null
}

variable "max_delete_rate" {
  description = "The most keys deleted in a second. 0 is unlimited."
  type        = number
  default     = null
}

variable "max_delete_bytes" {
  description = "The most that a site deletes in a UTC day. If more is due, it pauses itself. Empty is unlimited."
  type        = string
  default     = null
}

variable "keep_versions" {
  description = "In a versioned bucket, leave old versions to a lifecycle rule."
  type        = bool
  default     = null
}

variable "subnet_ids" {
  description = "Subnets from which the coordinators can be reached. Empty means no VPC."
  type        = any
  default     = null
}

variable "security_group_ids" {
  description = "Security groups for the functions in those subnets."
  type        = any
  default     = null
}

variable "vpc_functions" {
  description = "Which functions run in those subnets."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of a policy that bounds all three roles."
  type        = string
  default     = null
}

variable "kms_key" {
  description = "The ARN of a customer managed key for what the stack stores."
  type        = string
  default     = null
}

variable "bucket_kms_key" {
  description = "The ARN of an SSE-KMS bucket's key, to measure unfinished uploads."
  type        = string
  default     = null
}

variable "alarm_topic" {
  description = "The ARN of an SNS topic that gets the alerts and the alarms."
  type        = string
  default     = null
}

variable "alarm_email" {
  description = "An email address that gets the alerts and the alarms, once it has confirmed."
  type        = string
  default     = null
}

variable "metrics" {
  description = "Send every metric to CloudWatch, and make a dashboard. It costs about $10 a month."
  type        = bool
  default     = null
}

variable "log_retention_days" {
  description = "How long the functions' logs are kept."
  type        = number
  default     = null
}

variable "sweep_memory" {
  description = "The sweeper's memory in MB, which also buys its CPU. Allow 256 for every 100,000 prefixes."
  type        = number
  default     = null
}

variable "architecture" {
  description = "The functions' processor, arm64 or x86_64."
  type        = string
  default     = null
}

locals {
  parameters = {
    ScratchBucket       = var.scratch_bucket
    ScratchPath         = var.scratch_path
    Coordinators        = var.coordinators
    Mode                = var.mode
    CoordinatorSecret   = var.coordinator_secret
    AllowHosts          = var.allow_hosts
    KerberosLayer       = var.kerberos_layer
    ScratchRoots        = var.scratch_roots
    SiteConcurrency     = var.site_concurrency
    Engine              = var.engine
    Layout              = var.layout
    Files               = var.files
    PrivateScratch      = var.private_scratch
    QueryGrace          = var.query_grace
    HostTimeout         = var.host_timeout
    OrphanAge           = var.orphan_age
    ClusterTimeout      = var.cluster_timeout
    Sleeps              = var.sleeps
    Events              = var.events
    ScanInterval        = var.scan_interval
    MaxDeleteRate       = var.max_delete_rate
    MaxDeleteBytes      = var.max_delete_bytes
    KeepVersions        = var.keep_versions
    SubnetIds           = var.subnet_ids
    SecurityGroupIds    = var.security_group_ids
    VpcFunctions        = var.vpc_functions
    PermissionsBoundary = var.permissions_boundary
    KmsKey              = var.kms_key
    BucketKmsKey        = var.bucket_kms_key
    AlarmTopic          = var.alarm_topic
    AlarmEmail          = var.alarm_email
    Metrics             = var.metrics
    LogRetentionDays    = var.log_retention_days
    SweepMemory         = var.sweep_memory
    Architecture        = var.architecture
  }
}
