//! The Lambda binary: one program that is any of the three functions, as its environment says.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::{Value, json};
use tracing::{Level, error, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::domain::time::{SECOND, before, since};
use crate::job::clock::SystemClock;
use crate::site::Site;
use crate::site::commands::set_stack_flags;

mod alerts;
mod canary;
mod config;
mod connections;
mod dispatch;
mod functions;
mod invocation;
mod metrics;
mod noted;
mod unclaimed;
pub use alerts::Watch;
pub use config::{Config, Function};
pub use functions::{FunctionError, Functions};
pub use invocation::handle;
pub use metrics::Metrics;

/// A sweep stops starting work this long before the function's deadline, to finish its batches and write its journal.
const MARGIN: Duration = Duration::from_secs(25);

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let ours = Targets::new().with_target("scratch_reaper", Level::INFO).with_default(Level::ERROR);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false))
        .with(ours)
        .init();
    let config = match Config::read(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())) {
        Ok(config) => config,
        Err(cause) => return refuse_to_start(&cause.0).await,
    };
    if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_none() {
        return refuse_to_start(
            "AWS_LAMBDA_RUNTIME_API is not set: this program runs only on Lambda; use `scratch-reaper` elsewhere",
        )
        .await;
    }
    if let Some(warning) = config.site.as_ref().and_then(Site::doubled_directory) {
        warn!("{warning}");
    }
    set_stack_flags(format!(" --table {}", config.table));
    let functions = Functions::new(config, crate::aws::config().await, Arc::new(SystemClock));
    match lambda_runtime::run(service_fn(|event| answer(&functions, event))).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            error!("the Lambda runtime failed: {cause}");
            ExitCode::FAILURE
        }
    }
}

async fn answer(functions: &Functions, event: LambdaEvent<Value>) -> Result<Value, Diagnostic> {
    let deadline = i64::try_from(event.context.deadline)
        .ok()
        .and_then(|at| Timestamp::from_millisecond(at).ok())
        .unwrap_or(Timestamp::MAX);
    let left = since(deadline, functions.clock.now());
    let handled = tokio::time::timeout(
        left.saturating_sub(SECOND / 2),
        handle(functions, event.payload, before(deadline, MARGIN.min(left / 4))),
    );
    let late =
        |_| Err("the deadline came while a request was under way: check the network and the VPC endpoints".into());
    handled.await.unwrap_or_else(late).map_err(|cause: Box<dyn std::error::Error>| {
        error!("{cause}");
        Diagnostic { error_type: "RoundFailed".into(), error_message: cause.to_string() }
    })
}

/// Tells Lambda too, so that whoever invokes the function sees the cause and not only "the runtime exited".
/// `lambda_runtime` has no call for that.
async fn refuse_to_start(cause: &str) -> ExitCode {
    error!("{cause}");
    // The API speaks plain HTTP, so the system's certificates need not be loaded.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(SECOND).build();
    if let (Ok(api), Ok(client)) = (std::env::var("AWS_LAMBDA_RUNTIME_API"), client) {
        let request = client.post(format!("http://{api}/2018-06-01/runtime/init/error"));
        let body = json!({"errorType": "BadSetting", "errorMessage": cause}).to_string();
        let _already_logged = request.header("content-type", "application/json").body(body).send().await;
    }
    ExitCode::FAILURE
}
