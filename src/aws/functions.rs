//! Invoking a deployed function.

use aws_config::SdkConfig;
use aws_sdk_lambda::Client;
use aws_sdk_lambda::primitives::Blob;
use serde::Deserialize;
use serde_json::Value;

use super::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;

/// What Lambda answers in a function's place.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FunctionFailure {
    pub error_type: String,
    pub error_message: String,
}

pub enum Invoked {
    Answered(Value),
    Failed(FunctionFailure),
}

/// An error is the call's own, not the function's.
pub async fn invoke(aws: &SdkConfig, name: &str, payload: &Value) -> Result<Invoked, Diagnostic> {
    let request = Client::new(aws).invoke().function_name(name).payload(Blob::new(payload.to_string()));
    let doing = format!("invoke {}", Escaped(name));
    let answer = request.send().await.map_err(|error| Fault::of(&error).diagnose(&doing, "lambda:InvokeFunction"))?;
    let body = answer.payload().map_or(&[][..], Blob::as_ref);
    Ok(match answer.function_error() {
        None => Invoked::Answered(serde_json::from_slice(body).unwrap_or_default()),
        Some(_) => Invoked::Failed(serde_json::from_slice(body).unwrap_or_default()),
    })
}
