// The SDK's futures nest deeply.
#![recursion_limit = "256"]
use std::process::ExitCode;

// One worker hears Ctrl-C while this thread is blocked on a pipe. More would only add to the memory.
#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    scratch_reaper::cli::run(std::env::args_os()).await
}
