//! The `scratch-reaper` command: flags in, text out.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::domain::text::abridged;

mod commands;
mod confirm;
pub mod exit;
mod flags;
pub mod interrupt;
pub mod logs;
pub mod output;
mod progress;

const NAME: &str = "scratch-reaper";

const EXAMPLES: &str = "\
Examples:
  Find the scratch in a bucket, and what it costs:
    scratch-reaper survey s3://bucket
  See what could be freed; nothing is deleted:
    scratch-reaper sweep s3a://bucket/scratch --coordinator impala-1
  Free it:
    scratch-reaper sweep s3a://bucket/scratch --coordinator impala-1 --delete

Exit status: 0 done; 1 could not run; 2 wrong usage; 3 ran, but something is incomplete.";

/// Frees the scratch files that crashed query engines leave in S3, and never what a running query needs
#[derive(Parser)]
#[command(name = NAME, version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    /// Use this AWS profile, and not AWS_PROFILE or keys in the environment
    #[arg(long, global = true, help_heading = "AWS", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    profile: Option<String>,

    /// Use this AWS region, and not AWS_REGION or the profile's
    #[arg(long, global = true, help_heading = "AWS", value_name = "NAME", value_parser = region)]
    region: Option<String>,
}

/// It becomes part of a host name.
fn region(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        return Err("this is no region's name: write it like eu-west-1");
    }
    Ok(text.into())
}

// One worker hears Ctrl-C while this thread is blocked on a pipe. More would only add to the memory.
#[tokio::main(worker_threads = 1)]
pub async fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().filter_map(without_impalas_flag).collect();
    let Cli { command, profile, region } =
        Cli::try_parse_from(&arguments).unwrap_or_else(|error| briefly(error).exit());
    let aws = crate::aws::Flags { profile, region };
    aws.clone().apply();
    logs::start();
    allow_more_sockets();
    match Box::pin(commands::run(command, &aws, &arguments)).await {
        Ok(status) => status.into(),
        Err(error) => {
            let _nowhere_to_say_it = writeln!(std::io::stderr(), "error: {}", abridged(&error.to_string()));
            exit::exit_code(&error)
        }
    }
}

/// Many sites side by side, each with many coordinators, need more than the 256 or 1,024 that a shell starts with.
fn allow_more_sockets() {
    const WANTED: u64 = 8192;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised =
        Rlimit { current: current.map(|current| current.max(WANTED).min(maximum.unwrap_or(u64::MAX))), maximum };
    let _the_old_limit_stays = setrlimit(Resource::Nofile, raised);
}

/// clap quotes an argument whole, however long it is.
fn briefly(error: clap::Error) -> clap::Error {
    match abridged(error.to_string().trim_start_matches("error: ")) {
        Cow::Owned(message) if error.use_stderr() => clap::Error::raw(error.kind(), message),
        _ => error,
    }
}

/// People paste `--scratch_dirs=…` whole, from Impala's flags. It is a value here, and no flag.
fn without_impalas_flag(argument: OsString) -> Option<OsString> {
    match argument.to_str() {
        Some(word) => crate::domain::input::pasted::as_argument(word).map(Into::into),
        None => Some(argument),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_flags_of_all_commands_are_consistent() {
        Cli::command().debug_assert();
    }
}
