//! How a command ends, and the exit status that says so.

use std::process::ExitCode;

use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::ledger::LedgerError;
use crate::store::StoreError;

/// The command ran, and has shown its result. The greater is the worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    /// Some of the work or of the evidence is missing.
    Incomplete = 3,
}

/// The command has no result. The message is one line that names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

impl Error {
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Failed(_) => 1,
            Self::Usage(_) => 2,
        })
    }
}

impl From<BadInput> for Error {
    fn from(BadInput(message): BadInput) -> Self {
        Self::Usage(message)
    }
}

impl From<Diagnostic> for Error {
    fn from(error: Diagnostic) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self::Failed(error.to_string())
    }
}
