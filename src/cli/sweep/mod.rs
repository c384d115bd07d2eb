//! `scratch-reaper sweep`: reads the operator's input, runs the one-shot sweep, and reports on it.

use std::ffi::OsString;

pub use self::args::Args;
pub(super) use self::input::read as read_file;
use self::prepared::{Sweep, report_lost};
use self::record::PlanRecord;
use super::exit::{Error, Status};
use super::html::PageFile;
use super::output;

mod args;
mod attributed;
mod command;
mod every;
mod groups;
mod hint;
mod input;
mod only;
mod page;
mod prepared;
mod record;
mod roots;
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
    let saved = page_file.map_or(Ok(()), |file| file.write(&page::document(&record, args, &command)));
    let shown = output::print(|out| match args.json {
        true => output::json_line(out, &record),
        false => text::write(&report, args, &command, out),
    });
    report.errors.values().for_each(|error| tracing::error!("{error}"));
    match (shown, saved) {
        (Err(error), _) => report_lost(error, report.has_deleted()),
        (_, Err(error)) => {
            tracing::error!("{error}");
            Ok(Status::Incomplete)
        }
        _ => Ok(if report.errors.is_empty() { Status::Done } else { Status::Incomplete }),
    }
}
