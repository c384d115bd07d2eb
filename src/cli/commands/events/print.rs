//! `events enable --print`: the settings for a bucket that Terraform or CloudFormation manages. Both replace a bucket's
//! notifications whole, so the present ones are printed too.

use std::io::{self, Write};

use serde::Serialize;

use crate::cli::output::Render;
use crate::domain::text::double_quoted;
use crate::stack::notifications::plan::Plan;
use crate::stack::notifications::{Destination, Notification, Notifications};

#[derive(Serialize)]
pub struct Snippets {
    terraform: String,
    cloudformation: String,
}

impl Snippets {
    pub fn new(plans: &[Plan]) -> Self {
        let (mut terraform, mut cloudformation) = (String::new(), String::new());
        for (index, plan) in plans.iter().enumerate() {
            let label = if index == 0 { "scratch".into() } else { format!("scratch_{}", index + 1) };
            terraform += &terraform_resource(&label, &plan.bucket, &plan.wanted);
            if plans.len() > 1 {
                cloudformation += &format!("# Bucket {}\n", plan.bucket);
            }
            cloudformation += &cloudformation_property(&plan.wanted);
        }
        Self { terraform, cloudformation }
    }
}

fn terraform_resource(label: &str, bucket: &str, notifications: &Notifications) -> String {
    let mut text = format!("resource \"aws_s3_bucket_notification\" \"{label}\" {{\n");
    if notifications.has_event_bridge() {
        text += &format!("  bucket      = {}\n  eventbridge = true\n", hcl(bucket));
    } else {
        text += &format!("  bucket = {}\n", hcl(bucket));
    }
    for entry in notifications.entries() {
        let block = match entry.kind {
            Destination::Queue => "queue",
            Destination::Topic => "topic",
            Destination::Function => "lambda_function",
        };
        let events: Vec<_> = entry.events.iter().map(|event| hcl(event.as_str())).collect();
        let mut fields = vec![
            ("id".to_owned(), hcl(entry.id)),
            (format!("{block}_arn"), hcl(entry.target)),
            ("events".to_owned(), format!("[{}]", events.join(", "))),
        ];
        fields.extend(filters(&entry).into_iter().map(|(name, value)| (format!("filter_{name}"), hcl(value))));
        let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        text += &format!("\n  {block} {{\n");
        for (name, value) in fields {
            text += &format!("    {name:<width$} = {value}\n");
        }
        text += "  }\n";
    }
    text + "}\n"
}

fn cloudformation_property(notifications: &Notifications) -> String {
    let mut text = "NotificationConfiguration:\n".to_owned();
    if notifications.has_event_bridge() {
        text += "  EventBridgeConfiguration:\n    EventBridgeEnabled: true\n";
    }
    for (kind, list, field) in [
        (Destination::Queue, "QueueConfigurations", "Queue"),
        (Destination::Topic, "TopicConfigurations", "Topic"),
        (Destination::Function, "LambdaConfigurations", "Function"),
    ] {
        let entries: Vec<_> = notifications.entries().filter(|entry| entry.kind == kind).collect();
        if !entries.is_empty() {
            text += &format!("  {list}:\n");
        }
        for entry in entries {
            // CloudFormation takes one event in each item.
            for event in entry.events {
                text += &format!(
                    "    - Event: {}\n      {field}: {}\n",
                    double_quoted(event.as_str()),
                    double_quoted(entry.target)
                );
                text += &cloudformation_filter(&entry);
            }
        }
    }
    text
}

fn cloudformation_filter(entry: &Notification) -> String {
    let rule = |(name, value)| format!("            - Name: {name}\n              Value: {}\n", double_quoted(value));
    let rules: String = filters(entry).into_iter().map(rule).collect();
    if rules.is_empty() { rules } else { format!("      Filter:\n        S3Key:\n          Rules:\n{rules}") }
}

fn filters<'a>(entry: &'a Notification) -> Vec<(&'static str, &'a str)> {
    let both = ["prefix", "suffix"].map(|name| (name, entry.encoded_rule(name)));
    both.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn hcl(text: &str) -> String {
    double_quoted(text).replace("${", "$${").replace("%{", "%%{")
}

impl Render for Snippets {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# Terraform. This resource replaces ALL of the bucket's notifications, so it has the present")?;
        writeln!(out, "# ones too. A bucket may have only one such resource: if it has one, add what that one lacks.")?;
        writeln!(out, "{}", self.terraform)?;
        writeln!(out, "# CloudFormation. This goes into the Properties of the AWS::S3::Bucket.")?;
        write!(out, "{}", self.cloudformation)
    }
}
