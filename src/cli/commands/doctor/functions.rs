//! Why a function does not run, in Lambda's own words.

use aws_config::SdkConfig;
use serde_json::json;

use super::{Check, CheckName};
use crate::aws::functions::{FunctionFailure, invoke};

const START: CheckName = CheckName("start");

/// Starts a function, and gives it no work.
pub async fn start(aws: &SdkConfig, stack: &str, function: &str) -> Check {
    let name = format!("{stack}-{function}");
    match invoke(aws, &name, &json!({"check": true})).await {
        Ok(Ok(_)) => START.ok(format!("{name} starts")),
        Ok(Err(failure)) => failed(START, &name, failure),
        Err(error) => START.unknown(error.to_string()),
    }
}

pub fn failed(link: CheckName, name: &str, FunctionFailure { error_type, error_message }: FunctionFailure) -> Check {
    let fix = match error_type.as_str() {
        "Runtime.InvalidEntrypoint" => {
            "its code is missing, or is for another processor; deploy a release's template, or run `sam build` and \
             then `sam deploy`, both with the same Architecture"
                .into()
        }
        "BadSetting" => "correct that parameter, and deploy again".into(),
        _ => format!("read the log group /aws/lambda/{name}"),
    };
    link.fail(format!("{name} fails: {error_type}: {error_message}"), fix)
}
