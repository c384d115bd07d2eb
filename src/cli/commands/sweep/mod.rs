//! `scratch-reaper sweep`: reads the operator's input, runs the one-shot sweep, and reports on it.

use std::ffi::OsString;

pub use self::args::Args;
use self::deliver::{Ending, deliver};
use self::prepared::Sweep;
use self::record::PlanRecord;
use crate::cli::exit::Status;
use crate::cli::output;
use crate::cli::output::html::PageFile;
use crate::domain::error::Error;

mod args;
mod attributed;
mod command;
mod deliver;
mod every;
mod groups;
mod hint;
mod input;
mod only;
mod page;
mod plan;
mod plan_flags;
mod prepared;
mod record;
mod roots;
mod run_limit;
mod sites;
mod stack;
mod text;
mod watcher;

/// `typed` is the whole command line.
pub async fn run(args: Args, typed: &[OsString]) -> Result<Status, Error> {
    if let Some(path) = &args.sites {
        return sites::run(path, &args, typed).await;
    }
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let sweep = Sweep::prepare(args).await?;
    if let Some(period) = sweep.args.every {
        return every::run(&sweep, period).await;
    }
    let (report, args) = (sweep.once().await?, &sweep.args);
    let (record, command) = (PlanRecord::new(&report, &sweep), command::to_delete(typed, args, sweep.named_root()));
    let page = page_file.map_or(Ok(()), |file| file.write(&page::document(&record, args, &command)));
    deliver(Ending { has_deleted: report.has_deleted(), errors: report.problems(), page }, |out| match args.json {
        true => output::json_line(out, &record),
        false => text::write(&report, args, &command, out),
    })
}
