//! The CloudFormation stacks that were deployed from our template.

use std::collections::BTreeMap;

use aws_config::SdkConfig;
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{Stack, StackStatus};

use super::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;

pub struct StackSummary {
    pub name: String,
    pub table: String,
    pub outputs: BTreeMap<String, String>,
    pub parameters: BTreeMap<String, String>,
}

impl StackSummary {
    /// `None` for a stack of another template, and for one that has gone.
    fn of(stack: Stack) -> Option<Self> {
        let outputs = stack.outputs.into_iter().flatten();
        let outputs: BTreeMap<_, _> = outputs.filter_map(|each| Some((each.output_key?, each.output_value?))).collect();
        let is_ours = outputs.contains_key("SweepFunction") && stack.stack_status != Some(StackStatus::DeleteComplete);
        let table = outputs.get("TableName").filter(|_| is_ours)?.clone();
        let parameters = stack.parameters.into_iter().flatten();
        let parameters = parameters.filter_map(|each| Some((each.parameter_key?, each.parameter_value?))).collect();
        Some(Self { name: stack.stack_name?, table, outputs, parameters })
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }
}

/// CloudFormation names a table `<stack>-Table-<letters>`.
pub fn name_in(table: &str) -> Option<&str> {
    table.rsplit('/').next()?.rsplit_once("-Table-").map(|(stack, _)| stack)
}

pub async fn named(aws: &SdkConfig, name: &str) -> Result<StackSummary, Diagnostic> {
    ours_named(aws, name).await?.ok_or_else(|| no_table(name))
}

fn no_table(name: &str) -> Diagnostic {
    let fix = "name a stack of scratch-reaper's template, or wait until its deployment has ended";
    Diagnostic::new(format!("stack {} has no output TableName", Escaped(name)), fix)
}

/// `None` for a stack that is surely of another template. One of ours lacks its outputs while it is first deployed.
pub async fn ours_named(aws: &SdkConfig, name: &str) -> Result<Option<StackSummary>, Diagnostic> {
    let shown = Escaped(name);
    let answer = Client::new(aws).describe_stacks().stack_name(name).send().await.map_err(|error| {
        let fault = Fault::of(&error);
        let mut error =
            fault.diagnose(&format!("find stack {shown}"), "cloudformation:DescribeStacks, or give --table");
        if fault.code == "ValidationError" {
            error.fix = format!(
                "check its name, the account and the region, or deploy it first. A stack that was deleted has left its \
                 table, with the history: give --table and the name that begins with {shown}-Table- in \
                 `aws dynamodb list-tables`"
            );
        }
        error
    })?;
    let stack = answer.stacks.into_iter().flatten().next().ok_or_else(|| no_table(name))?;
    let is_complete = matches!(
        stack.stack_status,
        Some(StackStatus::CreateComplete | StackStatus::UpdateComplete | StackStatus::UpdateRollbackComplete)
    );
    match StackSummary::of(stack) {
        None if !is_complete => Err(no_table(name)),
        summary => Ok(summary),
    }
}
