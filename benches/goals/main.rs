//! Every performance goal beside what is measured: `make bench`, or `make bench ARGS='memory cost'` for some.
//!
//! Times are compared only within one run, and requests are counted at the server. It fails if a goal is missed.

// The SDK's futures nest deeply.
#![recursion_limit = "256"]

use std::path::PathBuf;
use std::process::ExitCode;

mod child;
mod clear;
mod cluster;
mod commands;
mod cost;
mod fleet;
mod lambda;
mod limits;
mod minio;
mod requests;
mod scale;
#[path = "../../tests/support/mod.rs"]
mod support;
mod survey;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const REAPER: &str = env!("CARGO_BIN_EXE_scratch-reaper");
const BOOTSTRAP: &str = env!("CARGO_BIN_EXE_scratch-reaper-lambda");

#[derive(Default)]
struct Scores {
    missed: usize,
}

impl Scores {
    fn row(&mut self, what: &str, goal: &str, measured: &str, is_met: bool) {
        self.missed += usize::from(!is_met);
        println!("| {what} | {goal} | {measured} | {} |", if is_met { "met" } else { "MISSED" });
    }

    fn memory(&mut self, what: &str, peak_mib: f64, remark: &str) {
        self.row(what, "at most 64 MiB", &format!("{peak_mib:.0} MiB{remark}"), peak_mib <= 64.0);
    }
}

/// A program that `make bench` has installed.
fn tool(variable: &str) -> Result<PathBuf> {
    let path = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_file());
    Ok(path.ok_or_else(|| format!("{variable} does not name a program: run `make bench`"))?)
}

const PARTS: [&str; 19] = [
    "race",
    "survey",
    "minio",
    "memory",
    "requests",
    "backlog",
    "poll",
    "limits",
    "hosts",
    "uploads",
    "depth",
    "condemned",
    "latency",
    "one-shots",
    "stacks",
    "start",
    "fleet",
    "cost",
    "dry-run",
];

#[tokio::main]
async fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|word| !PARTS.contains(&word.as_str())) {
        eprintln!("there is no part `{unknown}`: choose among {}", PARTS.join(", "));
        return ExitCode::from(2);
    }
    let mut scores = Scores::default();
    println!("| what | goal | measured | |\n|---|---|---|---|");
    for part in PARTS.into_iter().filter(|part| chosen.is_empty() || chosen.iter().any(|word| word == part)) {
        let ran = match part {
            "race" => clear::race(&mut scores).await,
            "survey" => survey::race(&mut scores).await,
            "minio" => minio::compare(&mut scores).await,
            "memory" => clear::memory(&mut scores).await,
            "requests" => requests::count(&mut scores).await,
            "backlog" => lambda::backlog(&mut scores).await,
            "poll" => cluster::poll(&mut scores).await,
            "limits" => limits::try_each(&mut scores).await,
            "hosts" => scale::hosts(&mut scores).await,
            "uploads" => scale::uploads(&mut scores).await,
            "depth" => scale::depth(&mut scores).await,
            "condemned" => cost::condemned(&mut scores).await,
            "latency" => requests::latency(&mut scores).await,
            "one-shots" => commands::one_shots::time_each(&mut scores).await,
            "stacks" => commands::stacks::time_each(&mut scores).await,
            "start" => lambda::start_up(&mut scores).await,
            "fleet" => fleet::goals(&mut scores).await,
            "cost" => cost::of_clusters(&mut scores).await,
            _ => cost::of_dry_runs(&mut scores).await,
        };
        if let Err(error) = ran {
            scores.row(part, "it runs", &error.to_string(), false);
        }
    }
    ExitCode::from(u8::from(scores.missed > 0))
}
