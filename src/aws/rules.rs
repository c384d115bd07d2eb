//! The rules on EventBridge's default bus, to which S3 sends a bucket's events.

use aws_config::SdkConfig;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::types::Rule;

use super::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;

/// All of the account's, in this region.
pub async fn all(aws: &SdkConfig) -> Result<Vec<Rule>, Diagnostic> {
    let (client, mut rules, mut token) = (Client::new(aws), Vec::new(), None);
    loop {
        let page = client.list_rules().set_next_token(token).send().await;
        let page = page.map_err(|error| Fault::of(&error).diagnose("list EventBridge's rules", "events:ListRules"))?;
        rules.extend(page.rules.into_iter().flatten());
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(rules);
        }
    }
}

/// The ARNs to which a rule sends. It has at most five, so one page holds them all.
pub async fn targets(aws: &SdkConfig, rule: &str) -> Result<Vec<String>, Diagnostic> {
    let page = Client::new(aws).list_targets_by_rule().rule(rule).send().await.map_err(|error| {
        Fault::of(&error).diagnose(&format!("list the targets of rule {}", Escaped(rule)), "events:ListTargetsByRule")
    })?;
    Ok(page.targets.into_iter().flatten().map(|target| target.arn).collect())
}
