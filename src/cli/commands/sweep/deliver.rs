//! Hands a sweep's report over, and says by the exit status if it was lost.

use std::io::{self, ErrorKind, Write};

use crate::cli::exit::Status;
use crate::cli::output;
use crate::domain::error::Error;

/// Status 1 says that nothing was deleted, so it is not for a sweep that fails after a delete.
pub fn report_lost(error: &io::Error, has_deleted: bool) -> Result<Status, Error> {
    let error = output::cannot_print(error);
    if !has_deleted {
        return Err(error);
    }
    tracing::error!("{error}; scratch was deleted, and the report of it is lost");
    Ok(Status::Incomplete)
}

/// What became of a sweep, before its report is printed.
pub struct Ending {
    pub has_deleted: bool,
    pub errors: Vec<String>,
    /// Whether the page was written, if one was asked for.
    pub page: Result<(), Error>,
}

/// A reader that has gone, as `head` does, has lost nothing unless something was deleted.
pub fn deliver(ending: Ending, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<Status, Error> {
    let Ending { has_deleted, mut errors, page } = ending;
    let printed = output::print_all(write);
    errors.extend(page.err().map(|error| error.to_string()));
    errors.iter().for_each(|error| tracing::error!("{error}"));
    match printed {
        Err(error) if has_deleted || error.kind() != ErrorKind::BrokenPipe => report_lost(&error, has_deleted),
        _ if errors.is_empty() => Ok(Status::Done),
        _ => Ok(Status::Incomplete),
    }
}
