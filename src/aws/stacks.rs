//! The CloudFormation stacks that were deployed from our template.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{Stack, StackStatus};

use super::Fault;
use crate::domain::diagnostic::Diagnostic;

pub struct StackSummary {
    pub name: String,
    pub table: String,
    pub parameters: BTreeMap<String, String>,
}

impl StackSummary {
    /// `None` for a stack of another template, and for one that has gone.
    fn of(stack: Stack) -> Option<Self> {
        let output = |name| stack.outputs().iter().find(|output| output.output_key() == Some(name))?.output_value();
        let is_ours = output("SweepFunction").is_some() && stack.stack_status != Some(StackStatus::DeleteComplete);
        let table = output("TableName").filter(|_| is_ours)?.to_owned();
        let parameters = stack.parameters.into_iter().flatten();
        let parameters = parameters.filter_map(|each| Some((each.parameter_key?, each.parameter_value?))).collect();
        Some(Self { name: stack.stack_name?, table, parameters })
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }
}

/// All of the account's, in this region.
pub async fn all(aws: &SdkConfig) -> Result<Vec<StackSummary>, Diagnostic> {
    let stacks = Client::new(aws).describe_stacks().into_paginator().items().send().try_collect().await;
    let rights = "cloudformation:DescribeStacks and cloudformation:ListStacks";
    let stacks = stacks.map_err(|error| Fault::of(&error).diagnose("list the stacks", rights))?;
    Ok(stacks.into_iter().filter_map(StackSummary::of).collect())
}
