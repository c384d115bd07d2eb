//! Why a command has no result.

use super::BadInput;
use super::diagnostic::Diagnostic;

/// The message is one line that names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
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
