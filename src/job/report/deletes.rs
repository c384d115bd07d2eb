//! What became of each prefix and each host's marker under one root.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::domain::allowance::Overrun;
use crate::domain::audit::Reason;
use crate::domain::facts::HostDirectory;
use crate::domain::freed::Freed;
use crate::domain::id::QueryId;
use crate::domain::row::{Row, Size};
use crate::domain::time::{DAY, since};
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
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::NotChosen => "not-in-plan",
            Self::BackingOff | Self::AlreadyRecorded | Self::Unfinished => "stopped",
            Self::AlreadyEmpty => "already-empty",
            Self::OnlyFilesLeft => "only-files-left",
            Self::WouldDelete => "would-delete",
            Self::Deleted => "deleted",
            Self::Failed(_) => "failed",
        }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }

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
    pub deleted: Size,
    /// The bytes of it that only went behind a delete marker.
    pub still_billed: u64,
    /// On a local disk: the files that stay, with the directories above them.
    pub leftovers: Vec<String>,
    /// Of all those files, named or not.
    pub leftover_size: Size,
    /// The reason in its audit record, once that is written and some of it may be gone. The verdict changes if a hold or
    /// a pause stops the delete.
    pub condemned_for: Option<Reason>,
    /// It is not chosen although the saved plan has it, since it may hold more than was approved.
    pub outgrown: bool,
    pub progress: PrefixProgress,
}

/// How far the deleter has come with a prefix that it takes up in several passes.
#[derive(Debug, Clone, Copy, Default)]
pub struct PrefixProgress {
    /// The pass under way is for other prefixes.
    pub waits: bool,
    /// What is left in it, as last listed.
    pub size: Size,
    pub has_no_vouchers: bool,
    /// It has a `delete` record, which an `unfinished` one must follow unless all of it goes.
    pub has_open_record: bool,
}

impl PrefixReport {
    pub fn new(verdict: Verdict, outcome: Outcome) -> Self {
        let Row { last_write, notes, .. } = verdict.row();
        let progress = PrefixProgress {
            size: notes.size.unwrap_or_default(),
            has_no_vouchers: notes.no_vouchers == Some(*last_write),
            ..PrefixProgress::default()
        };
        Self {
            verdict,
            outcome,
            deleted: Size::default(),
            still_billed: 0,
            leftovers: Vec::new(),
            leftover_size: Size::default(),
            progress,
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

    /// What went, with only the bytes that are no longer billed.
    pub fn freed(&self) -> Size {
        self.deleted.less(Size { objects: 0, bytes: self.still_billed })
    }

    /// Its part of the totals that are kept for good. `None` if nothing of it went.
    pub fn total(&self, at: Timestamp, is_dry_run: bool) -> Option<Freed> {
        let (prefixes, reason) =
            (u64::from(self.outcome.is_freed()), self.condemned_for.or(Some(self.verdict.reason())));
        let age = since(at, self.row().last_write).div_duration_f32(DAY);
        (prefixes > 0 || self.deleted.objects > 0).then(|| Freed {
            at,
            age,
            reason,
            is_dry_run,
            prefixes,
            size: self.freed(),
        })
    }

    /// Some of its keys went, and others that were to go are left.
    pub fn is_partly_deleted(&self) -> bool {
        self.deleted.objects > 0 && !self.outcome.is_freed()
    }

    pub fn outcome_name(&self) -> &'static str {
        if self.is_partly_deleted() { "partly-deleted" } else { self.outcome.as_str() }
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
    /// The queries whose due prefixes stay, since a query with vouchers goes whole and a part of it cannot.
    pub held_back: BTreeSet<QueryId>,
    /// Condemned queries that were found running while it worked.
    pub contradictions: usize,
    /// The run has paused the stack at its daily limit.
    pub overrun: Option<Overrun>,
}

impl DeleteReport {
    /// Whether any delete may have been sent, in a run that is not dry.
    pub fn has_begun(&self) -> bool {
        self.prefixes.iter().any(|prefix| prefix.condemned_for.is_some())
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
