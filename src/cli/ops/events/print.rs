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
    pub fn new(route: Delivery, all: &[Ours]) -> Self {
        // A filter is percent-encoded, so only Terraform's `${` and `%{` in the other values need more than quotes.
        let string = |text: &str| serde_json::Value::from(text).to_string();
        let hcl = |text: &str| string(text).replace("${", "$${").replace("%{", "%%{");
        let (mut terraform, mut cloudformation) = (String::new(), String::new());
        for (index, ours) in all.iter().enumerate() {
            let label = if index == 0 { "scratch".into() } else { format!("scratch_{}", index + 1) };
            terraform += &format!("resource \"aws_s3_bucket_notification\" \"{label}\" {{\n");
            cloudformation.extend((all.len() > 1).then(|| format!("# Bucket {}\n", ours.bucket)));
            cloudformation += "NotificationConfiguration:\n";
            if route == Delivery::EventBridge {
                terraform += &format!("  bucket      = {}\n  eventbridge = true\n", hcl(&ours.bucket));
                cloudformation += "  EventBridgeConfiguration:\n    EventBridgeEnabled: true\n";
            } else {
                terraform += &format!("  bucket = {}\n", hcl(&ours.bucket));
                cloudformation += "  QueueConfigurations:\n";
            }
            for (id, filter) in ours.filters().filter(|_| route == Delivery::Notification) {
                terraform += &format!(
                    "\n  queue {{\n    id            = {}\n    queue_arn     = {}\n    \
                     events        = [\"{CREATED}\"]\n    filter_prefix = {}\n  }}\n",
                    hcl(&id),
                    hcl(&ours.queue),
                    hcl(&filter)
                );
                cloudformation += &format!("    - Event: \"{CREATED}\"\n      Queue: {}\n", string(&ours.queue));
                cloudformation.extend((!filter.is_empty()).then(|| {
                    let rule = format!("            - Name: prefix\n              Value: {}\n", string(&filter));
                    format!("      Filter:\n        S3Key:\n          Rules:\n{rule}")
                }));
            }
            terraform += "}\n";
        }
        Self { terraform, cloudformation }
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
