//! `scratch-reaper sweep`: sweeps its sites, and reports on them. Without `--sites` there is one.

use std::ffi::OsString;
use std::io::{self, ErrorKind};

use jiff::Timestamp;

pub use self::args::Args;
use self::command::change_control;
use self::only::SavedPlans;
use self::prepared::Run;
use self::round::{PreparedSite, reports};
use self::summary::{SiteRecord, Summary};
use self::targets::SiteToSweep;
use crate::cli::exit::Status;
use crate::cli::output;
use crate::cli::output::document::Medium;
use crate::cli::output::page::PageFile;
use crate::domain::error::Error;
use crate::job::report::Report;

mod admission;
mod args;
mod command;
mod every;
mod hint;
mod only;
mod plan;
mod prepared;
mod record;
mod round;
mod storage;
mod summary;
mod targets;
mod watcher;

/// `typed` is the whole command line.
pub async fn run(args: Args, typed: &[OsString]) -> Result<Status, Error> {
    let started = Timestamp::now();
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let targets = SiteToSweep::all(&args)?;
    args.check()?;
    let plans = args.only.as_deref().map(|path| SavedPlans::read(path, args.sites.is_some(), started)).transpose()?;
    let run = Run::new(args, started, plans);
    let args = &run.args;
    let mut sites = PreparedSite::all(&run, targets).await?;
    if let Some(period) = args.every {
        return every::run(&run, sites, period, typed).await;
    }

    let all = round::sweep_all(&run, &mut sites).await?;
    let summary = Summary::new(&all, args, typed);
    for warning in &summary.warnings {
        tracing::warn!("{warning}");
    }
    let mut errors = summary.errors.clone();
    if let (Some(file), [SiteRecord { record: Some(record), command, .. }]) = (page_file, &summary.sites[..])
        && let Err(error) = file.write(&plan::document(record, command, change_control(args), Medium::Page))
    {
        errors.push(error.to_string());
    }
    let printed = output::print_all(|out| summary.write(args, out));
    let status = output::conclude(&errors);
    let has_deleted = reports(&all).any(Report::has_deleted);
    match printed {
        // A reader that has gone, as `head` does, has lost nothing unless something was deleted.
        Err(error) if has_deleted || error.kind() != ErrorKind::BrokenPipe => report_lost(&error, has_deleted),
        _ if reports(&all).next().is_none() => Err(Error::Failed("no site could be swept: see above".into())),
        _ => Ok(status),
    }
}

/// Status 1 says that nothing was deleted, so it is not for a sweep that fails after a delete.
fn report_lost(error: &io::Error, has_deleted: bool) -> Result<Status, Error> {
    let error = output::cannot_print(error);
    if !has_deleted {
        return Err(error);
    }
    tracing::error!("{error}; scratch was deleted, and the report of it is lost");
    Ok(Status::Incomplete)
}
