//! The commands. Each returns one value, shown as text or JSON at the last step.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{CommandFactory, Parser, Subcommand};

use self::exit::Status;
use crate::domain::error::Error;

pub mod commands;
pub mod confirm;
pub mod exit;
pub mod flags;
pub mod interrupt;
pub mod logs;
pub mod output;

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
    command: Command,

    /// Use this AWS profile, and not AWS_PROFILE or keys in the environment
    #[arg(long, global = true, help_heading = "AWS", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    profile: Option<String>,

    /// Use this AWS region, and not AWS_REGION or the profile's
    #[arg(long, global = true, help_heading = "AWS", value_name = "NAME", value_parser = region)]
    region: Option<String>,
}

/// It becomes part of a host name.
fn region(text: &str) -> Result<String, &'static str> {
    match !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => Ok(text.into()),
        false => Err("this is no region's name: write it like eu-west-1"),
    }
}

#[derive(Subcommand)]
enum Command {
    /// Find the scratch in buckets, and what it costs; it only lists, and contacts no cluster
    Survey(commands::survey::Args),
    /// Show what crashed queries have left, and free it with --delete; it needs no stack
    Sweep(Box<commands::sweep::Args>),
    #[command(flatten)]
    Ops(Box<commands::Command>),
    /// Watch a cluster crash and the reaper clean up, on this machine; it needs no AWS account
    #[cfg(feature = "demo")]
    Demo,
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  scratch-reaper completions bash > ~/.local/share/bash-completion/completions/scratch-reaper"
    )]
    Completions { shell: clap_complete::Shell },
}

// One worker hears Ctrl-C while this thread is blocked on a pipe. More would only add to the memory.
#[tokio::main(worker_threads = 1)]
pub async fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().filter_map(without_impalas_flag).collect();
    let Cli { command, profile, region } = Cli::parse_from(&arguments);
    let aws = crate::aws::Flags { profile, region };
    aws.clone().apply();
    let result = match command {
        Command::Survey(args) => {
            logs::start();
            commands::survey::run(args, &aws).await
        }
        Command::Sweep(args) => {
            logs::start();
            commands::sweep::run(*args, &arguments).await
        }
        Command::Ops(command) => {
            logs::start();
            Box::pin(commands::run(*command)).await
        }
        #[cfg(feature = "demo")]
        Command::Demo => demo().await,
        Command::Completions { shell } => completions(shell),
    };
    match result {
        Ok(status) => status.into(),
        Err(error) => {
            let _nowhere_to_say_it = writeln!(std::io::stderr(), "error: {error}");
            exit::exit_code(&error)
        }
    }
}

/// People paste `--scratch_dirs=…` whole, from Impala's flags. It is a value here, and no flag.
fn without_impalas_flag(argument: OsString) -> Option<OsString> {
    match argument.to_str() {
        Some(word) => crate::domain::input::pasted::as_argument(word).map(Into::into),
        None => Some(argument),
    }
}

#[cfg(feature = "demo")]
async fn demo() -> Result<Status, Error> {
    match crate::demo::run(&mut std::io::stdout()).await {
        Err(crate::demo::DemoError::Io(error)) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(Status::Done),
        result => result.map(|()| Status::Done).map_err(|error| Error::Failed(error.to_string())),
    }
}

fn completions(shell: clap_complete::Shell) -> Result<Status, Error> {
    // The generator panics on a closed pipe, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), NAME, &mut script);
    output::print(|out| out.write_all(&script))?;
    Ok(Status::Done)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_of_all_commands_are_consistent() {
        Cli::command().debug_assert();
    }
}
