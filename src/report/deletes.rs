//! What became of each prefix and each host's marker under one root.

use std::collections::BTreeMap;

use crate::domain::allowance::Overrun;
use crate::domain::audit::Reason;
use crate::domain::facts::HostDirectory;
use crate::domain::row::{Row, Size};
use crate::domain::verdict::{Evidence, Verdict};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Kept,
    /// Due, but the saved plan leaves it out, as the scan or a later listing found it.
    NotChosen,
    /// Due, but its last delete failed, and it waits to be tried again.
    BackingOff,
    /// Due, and an earlier dry run has recorded it.
    AlreadyRecorded,
    /// Due and taken up, but the run has not got to its end: it had to stop, or the limit was reached.
    Unfinished,
    /// The engine had cleaned up after all.
    AlreadyEmpty,
    /// On a local disk: it has no empty directory, and files are never deleted.
    OnlyFilesLeft,
    WouldDelete,
    Deleted,
    Failed(String),
}

impl Outcome {
    /// Whether it is due, and left for a later run.
    pub fn is_postponed(&self) -> bool {
        matches!(self, Self::NotChosen | Self::BackingOff | Self::AlreadyRecorded | Self::Unfinished)
    }

    /// Whether it went, or would have.
    pub fn is_freed(&self) -> bool {
        matches!(self, Self::Deleted | Self::WouldDelete)
    }
}

#[derive(Debug, Clone)]
pub struct PrefixReport {
    /// The last one, which a fresh listing or a new fact may have changed.
    pub verdict: Verdict,
    pub outcome: Outcome,
    /// What went, or would have.
    pub freed: Size,
    /// On a local disk: the files that stay, with the directories above them.
    pub leftovers: Vec<String>,
    /// Of all those files, named or not.
    pub leftover_size: Size,
    /// Its audit record was written, so that some of it may be gone.
    pub condemned: bool,
    /// The reason in that record. The verdict changes if a hold or a pause stops the delete.
    pub condemned_for: Option<Reason>,
    /// It is not chosen although the saved plan has it, since it may hold more than was approved.
    pub outgrown: bool,
}

impl PrefixReport {
    pub fn new(verdict: Verdict, outcome: Outcome) -> Self {
        let (freed, leftovers, leftover_size) = Default::default();
        Self {
            verdict,
            outcome,
            freed,
            leftovers,
            leftover_size,
            condemned: false,
            condemned_for: None,
            outgrown: false,
        }
    }

    pub fn row(&self) -> &Row {
        self.verdict.row()
    }

    pub fn key(&self) -> &str {
        self.row().prefix.key()
    }

    /// As the scan found it.
    pub fn size(&self) -> Size {
        self.row().notes.size.unwrap_or_default()
    }

    /// Whether the plan is to delete it.
    pub fn deletes(&self) -> bool {
        self.verdict.deletes() && self.outcome != Outcome::NotChosen
    }
}

#[derive(Debug, Clone)]
pub struct MarkerReport {
    pub directory: HostDirectory,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub listed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct DeleteReport {
    /// One for each verdict, in key order.
    pub prefixes: Vec<PrefixReport>,
    pub hosts: Vec<MarkerReport>,
    /// For each kind of failure: how often, and the first message.
    pub failures: BTreeMap<String, (u64, String)>,
    /// Work was left because the run had to stop.
    pub stopped: bool,
    /// Condemned queries that were found running while it worked.
    pub contradictions: usize,
    /// The run has paused the stack at its daily limit.
    pub overrun: Option<Overrun>,
}

impl DeleteReport {
    /// Whether any delete may have been sent, in a run that is not dry.
    pub fn has_begun(&self) -> bool {
        self.prefixes.iter().any(|prefix| prefix.condemned)
            || self.hosts.iter().any(|host| matches!(host.outcome, Outcome::Deleted | Outcome::Failed(_)))
    }

    /// Each kind of failure, with one line for it.
    pub fn problems(&self) -> impl Iterator<Item = (&String, String)> {
        self.failures.iter().map(|(kind, (count, first))| match count {
            1 => (kind, first.clone()),
            _ => (kind, format!("{first} (and {} more like it)", count - 1)),
        })
    }
}
