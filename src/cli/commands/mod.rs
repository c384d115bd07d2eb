//! One module for each command. Each returns one value, shown as text or JSON at the last step.

use std::ffi::OsString;

use clap::CommandFactory;

use super::exit::Status;
use super::{Cli, NAME, output};
use crate::aws;
use crate::domain::error::Error;

mod doctor;
mod events;
mod explain;
mod heartbeat;
mod history;
mod hold;
mod init;
mod pause;
mod report;
mod retire;
mod sites;
mod status;
mod survey;
mod sweep;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find the scratch in buckets, and what it costs; it only lists, and contacts no cluster
    Survey(survey::Args),
    /// Show what crashed queries have left, and free it with --delete; it needs no stack
    Sweep(Box<sweep::Args>),
    /// Write samconfig.toml for a new stack in dry-run mode, and sites.toml if it serves several clusters
    Init(init::Args),
    /// Set or show the clusters that a stack serves
    #[command(subcommand)]
    Sites(sites::Command),
    /// Turn the bucket's events on or off, keeping its other notifications
    #[command(subcommand)]
    Events(events::Command),
    /// Check each link from the cluster to the sweeper, and name the fix; without --canary it only reads
    Doctor(doctor::Args),
    /// Show what a stack knows, what it keeps and what it has freed
    Status(status::Args),
    /// Show why the scratch of a query, host or key is kept, or was deleted
    Explain(explain::Args),
    /// List what was deleted, or would have been, and who gave which order, newest first
    History(history::Args),
    /// Show what a stack has freed since it began, what that saves, and what the stack costs
    Report(report::Args),
    /// Keep the scratch of a query or a host, whatever the evidence; or list the holds
    Hold(hold::HoldArgs),
    /// End a hold
    Release(hold::ReleaseArgs),
    /// Stop all deleting, or one site's; a sweep in progress stops at its next batch
    Pause(pause::Args),
    /// End one pause or, if there is none, the suspension of `orphaned` after signs of another cluster
    Resume(pause::Args),
    /// Stop waiting for a coordinator that will not return
    Retire(retire::Args),
    /// Push heartbeats to a stack that cannot reach the cluster
    Heartbeat(heartbeat::Args),
    /// Watch a cluster crash and the reaper clean up, on this machine; it needs no AWS account
    #[cfg(feature = "demo")]
    Demo,
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  scratch-reaper completions bash > ~/.local/share/bash-completion/completions/scratch-reaper"
    )]
    Completions { shell: clap_complete::Shell },
}

/// `typed` is the whole command line.
pub async fn run(command: Command, aws: &aws::Flags, typed: &[OsString]) -> Result<Status, Error> {
    match command {
        Command::Survey(args) => survey::run(args, aws).await,
        Command::Sweep(args) => sweep::run(*args, typed).await,
        Command::Init(args) => init::run(args).await,
        Command::Sites(command) => sites::run(command).await,
        Command::Events(command) => events::run(command).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Explain(args) => explain::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Report(args) => report::run(args).await,
        Command::Hold(args) => hold::hold(args).await,
        Command::Release(args) => hold::release(args).await,
        Command::Pause(args) => pause::pause(args).await,
        Command::Resume(args) => pause::resume(args).await,
        Command::Retire(args) => retire::run(args).await,
        Command::Heartbeat(args) => heartbeat::run(args).await,
        #[cfg(feature = "demo")]
        Command::Demo => demo().await,
        Command::Completions { shell } => completions(shell),
    }
}

#[cfg(feature = "demo")]
async fn demo() -> Result<Status, Error> {
    // The demo tells its own story, without the functions' log.
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::default());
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
