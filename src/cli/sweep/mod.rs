//! `scratch-reaper sweep`: reads the operator's input, runs the one-shot sweep, and reports on it.

use std::ffi::OsString;

pub use self::args::Args;
pub(super) use self::input::read as read_file;
use self::prepared::{Sweep, report_lost};
use super::exit::{Error, Status};
use super::output;

mod args;
mod command;
mod every;
mod hint;
mod input;
mod only;
mod prepared;
mod roots;
mod stack;
mod text;
mod watcher;

/// `typed` is the whole command line.
pub async fn run(args: Args, typed: &[OsString]) -> Result<Status, Error> {
    let sweep = Sweep::prepare(args).await?;
    if let Some(period) = sweep.args.every {
        return every::run(&sweep, period).await;
    }
    let (report, args) = (sweep.once().await?, &sweep.args);
    let shown = output::print(|out| match args.json {
        true => output::json_line(out, &report),
        false => text::write(&report, args, &command::to_delete(typed, args), out),
    });
    report.errors.values().for_each(|error| tracing::error!("{error}"));
    match shown {
        Ok(()) => Ok(if report.errors.is_empty() { Status::Done } else { Status::Incomplete }),
        Err(error) => report_lost(error, report.has_deleted()),
    }
}
