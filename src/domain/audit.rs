//! The record that precedes every delete, and the one that ends a sweep.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::QueryId;

/// Why a prefix is kept or deleted: one for each rule, in the rules' order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    NotScratch = 0,
    Held,
    QueryRunning,
    RecentlyWritten,
    QueryEnded,
    HostDead,
    Orphaned,
    ClusterGone,
    NoEvidence,
}

impl Reason {
    pub const ALL: [Self; 9] = [
        Self::NotScratch,
        Self::Held,
        Self::QueryRunning,
        Self::RecentlyWritten,
        Self::QueryEnded,
        Self::HostDead,
        Self::Orphaned,
        Self::ClusterGone,
        Self::NoEvidence,
    ];

    pub fn rule(self) -> u8 {
        self as u8
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::QueryEnded | Self::HostDead | Self::Orphaned | Self::ClusterGone)
    }

    /// `delete` or `keep`.
    pub fn action(self) -> &'static str {
        if self.deletes() { "delete" } else { "keep" }
    }

    /// Why a prefix goes, for someone who does not know the rules. `None` for a reason that keeps.
    pub fn why_it_goes(self) -> Option<&'static str> {
        match self {
            Self::QueryEnded => {
                Some("its query has ended: a coordinator says so, or the operator's list of running queries lacks it")
            }
            Self::HostDead => Some("only the daemon that wrote it could read it, and that daemon is gone"),
            Self::Orphaned => {
                Some("its query has written nothing for the orphan age, and every coordinator denies running it")
            }
            Self::ClusterGone => {
                Some("the whole cluster is gone: the operator says that it has stopped, or it has long been silent")
            }
            _ => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotScratch => "not-scratch",
            Self::Held => "held",
            Self::QueryRunning => "query-running",
            Self::RecentlyWritten => "recently-written",
            Self::QueryEnded => "query-ended",
            Self::HostDead => "host-dead",
            Self::Orphaned => "orphaned",
            Self::ClusterGone => "cluster-gone",
            Self::NoEvidence => "no-evidence",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Act {
    /// Written before the first key goes.
    Delete,
    /// Written in a dry run, in its place.
    WouldDelete,
    /// Follows a `Delete` that failed or was stopped. Its sizes are what was left.
    Unfinished,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditRecord {
    pub at: Timestamp,
    pub act: Act,
    /// The root's URL.
    pub root: String,
    /// A prefix, or the directory marker of an empty host, which has no query.
    pub prefix: String,
    pub query: Option<QueryId>,
    pub host: Option<String>,
    pub daemon: Option<String>,
    pub reason: Reason,
    /// The evidence in a sentence, with its times; for `Unfinished`, what went wrong.
    pub evidence: String,
    pub last_write: Timestamp,
    pub objects: u64,
    pub bytes: u64,
    /// Who ran the one-shot sweep. A stack's own records have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Attribution>,
    /// Names one sweep of one root. Records of 0.2.0 and before have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<String>,
}

/// Confirms a sweep's deletes: each is either done, or followed by an `Unfinished` record. A killed sweep has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SweepEnd {
    pub at: Timestamp,
    pub sweep: String,
}

/// Who did something by hand, and why. Both are outside text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attribution {
    /// The caller's ARN, where it could be had.
    pub author: Option<String>,
    pub reason: Option<String>,
}

pub fn attribute(records: &[AuditRecord], by: Option<&Attribution>) -> Vec<AuditRecord> {
    records.iter().map(|record| AuditRecord { by: by.cloned(), ..record.clone() }).collect()
}
