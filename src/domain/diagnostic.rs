//! An error in parts, so that nobody has to read them back out of its message.

use serde::{Deserialize, Serialize};

/// The fix for a stack whose bucket is elsewhere. A function's region is no setting.
pub const WRONG_REGION: &str =
    "the bucket is in another region than the stack; remove the stack, and deploy it in the bucket's region";

/// What an error is put down to, where that is not the thing that was asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Blame {
    Credentials,
    Region,
    /// A policy denies the request.
    Rights,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{subject}: {fix}")]
pub struct Diagnostic {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blame: Option<Blame>,
    /// What failed, on what, and why. Outside text is escaped.
    pub subject: String,
    pub fix: String,
}

impl Diagnostic {
    pub fn new(subject: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { blame: None, subject: subject.into(), fix: fix.into() }
    }
}

/// As an error is printed, logged and pushed.
pub fn line(subject: &str, fix: &Option<String>) -> String {
    fix.as_ref().map_or_else(|| subject.into(), |fix| format!("{subject}: {fix}"))
}
