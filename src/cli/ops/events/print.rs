//! `events enable --print`: the settings for a bucket that Terraform or CloudFormation manages.

use std::io::{self, Write};

use serde::Serialize;

use super::Delivery;
use super::wiring::{CREATED, Ours};
use crate::cli::output::Render;

#[derive(Serialize)]
pub struct Snippets {
    terraform: String,
    cloudformation: String,
}

impl Snippets {
    pub fn new(route: Delivery, bucket: &str, ours: &Ours) -> Self {
        // The filter is percent-encoded, so only Terraform's `${` and `%{` in the other values need more than quotes.
        let string = |text: &str| serde_json::Value::from(text).to_string();
        let hcl = |text: &str| string(text).replace("${", "$${").replace("%{", "%%{");
        let (terraform, cloudformation) = match route {
            Delivery::EventBridge => (
                format!("  bucket      = {}\n  eventbridge = true\n", hcl(bucket)),
                "  EventBridgeConfiguration:\n    EventBridgeEnabled: true\n".into(),
            ),
            Delivery::Notification => (
                format!(
                    "  bucket = {}\n\n  queue {{\n    id            = {}\n    queue_arn     = {}\n    \
                     events        = [\"{CREATED}\"]\n    filter_prefix = {}\n  }}\n",
                    hcl(bucket),
                    hcl(&ours.id),
                    hcl(&ours.queue),
                    hcl(&ours.filter())
                ),
                format!(
                    "  QueueConfigurations:\n    - Event: \"{CREATED}\"\n      Queue: {}\n      Filter:\n        \
                     S3Key:\n          Rules:\n            - Name: prefix\n              Value: {}\n",
                    string(&ours.queue),
                    string(&ours.filter())
                ),
            ),
        };
        Self {
            terraform: format!("resource \"aws_s3_bucket_notification\" \"scratch\" {{\n{terraform}}}\n"),
            cloudformation: format!("NotificationConfiguration:\n{cloudformation}"),
        }
    }
}

impl Render for Snippets {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# Terraform. This resource replaces ALL of the bucket's notifications: if the bucket has one,")?;
        writeln!(out, "# merge this into it, and if it has notifications from elsewhere, write those in too.")?;
        writeln!(out, "{}", self.terraform)?;
        writeln!(out, "# CloudFormation. Merge this into the Properties of the AWS::S3::Bucket.")?;
        write!(out, "{}", self.cloudformation)
    }
}
