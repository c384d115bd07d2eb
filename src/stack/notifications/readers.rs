//! Who else reads a bucket's events from EventBridge.

use aws_config::SdkConfig;
use aws_sdk_eventbridge::types::Rule;
use regex::Regex;
use serde_json::Value;

use super::Ours;
use crate::aws::rules;
use crate::domain::diagnostic::Diagnostic;

/// The names of the rules that could match an event of the bucket, but for the stack's own. A disabled rule counts,
/// since its owner expects events on enabling it.
pub async fn other_rules(aws: &SdkConfig, ours: &Ours) -> Result<Vec<String>, Diagnostic> {
    let mut names = Vec::new();
    for rule in rules::all(aws).await? {
        if !could_match(&rule, &ours.bucket) {
            continue;
        }
        let name = rule.name.unwrap_or_default();
        // The name does not tell whose it is: CloudFormation cuts it short, and one stack's name may begin another's.
        if rules::targets(aws, &name).await? != [ours.queue.as_str()] {
            names.push(name);
        }
    }
    Ok(names)
}

/// False only if the rule plainly leaves out every event of the bucket. What is not understood could match.
fn could_match(rule: &Rule, bucket: &str) -> bool {
    // Without a pattern, a rule runs on a schedule.
    let Some(pattern) = rule.event_pattern().filter(|pattern| !pattern.is_empty()) else { return false };
    let Ok(pattern) = serde_json::from_str(pattern) else { return true };
    let partition = rule.arn().and_then(|arn| arn.split(':').nth(1)).unwrap_or("aws");
    Bucket { name: bucket, arn: format!("arn:{partition}:s3:::{bucket}") }.could_match(&[], &pattern)
}

struct Bucket<'a> {
    name: &'a str,
    arn: String,
}

impl Bucket<'_> {
    /// `pattern` is the part of a whole pattern that lies at `path`.
    fn could_match(&self, path: &[&str], pattern: &Value) -> bool {
        match pattern {
            Value::Object(fields) => fields.iter().all(|(name, inner)| match (name.as_str(), inner) {
                ("$or", Value::Array(choices)) => choices.iter().any(|choice| self.could_match(path, choice)),
                (name, _) => self.could_match(&[path, &[name]].concat(), inner),
            }),
            Value::Array(tests) => tests.iter().any(|test| self.could_pass(&path.join("."), test)),
            _ => true,
        }
    }

    fn could_pass(&self, field: &str, test: &Value) -> bool {
        match field {
            "source" => could_accept(test, "aws.s3"),
            "resources" => could_accept(test, &self.arn),
            "detail.bucket.name" => could_accept(test, self.name),
            // CloudTrail's events have the same source, and come whatever the bucket's settings are.
            "detail-type" => !test.as_str().is_some_and(|kind| kind.ends_with(" via CloudTrail")),
            _ => true,
        }
    }
}

fn could_accept(test: &Value, value: &str) -> bool {
    if let Some(whole) = test.as_str() {
        return value == whole;
    }
    if let Some(prefix) = test["prefix"].as_str() {
        return value.starts_with(prefix);
    }
    if let Some(suffix) = test["suffix"].as_str() {
        return value.ends_with(suffix);
    }
    if let Some(wildcard) = test["wildcard"].as_str() {
        // Only `*` and `\` can be escaped there, and no value here has either.
        let parts: Vec<_> = wildcard.split('*').map(regex::escape).collect();
        return Regex::new(&format!("^{}$", parts.join(".*"))).map_or(true, |whole| whole.is_match(value));
    }
    true
}
