// The SDK's futures nest deeply.
#![recursion_limit = "256"]
use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    scratch_reaper::lambda::run().await
}
