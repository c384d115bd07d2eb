//! How a command ends, and the exit status that says so.

use std::process::ExitCode;

use crate::domain::error::Error;

/// The command ran, and has shown its result. The greater is the worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    /// Some of the work or of the evidence is missing.
    Incomplete = 3,
}

impl Status {
    pub fn of(is_whole: bool) -> Self {
        if is_whole { Self::Done } else { Self::Incomplete }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

pub fn exit_code(error: &Error) -> ExitCode {
    ExitCode::from(match error {
        Error::Failed(_) => 1,
        Error::Usage(_) => 2,
    })
}
