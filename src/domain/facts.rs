//! Everything that the rules may look at.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::controls::{Aliases, Controls};
use super::id::QueryId;
use super::liveness::Liveness;
use super::time::{after, since};

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub liveness: Liveness,
    pub controls: Controls,
    /// In a one-shot sweep that a stack's holds bind.
    pub aliases: Arc<Aliases>,
    pub testimony: Testimony,
    /// The last scan that covered the whole root. Its writes must have been noted in `liveness`.
    pub scan: Option<Scan>,
    /// Nothing will be deleted, so what a dry run has recorded needs no further scan to keep its verdict.
    pub is_dry_run: bool,
}

/// The operator's word, in a one-shot sweep.
#[derive(Debug, Clone, Default)]
pub struct Testimony {
    pub running: Option<RunningFile>,
    /// As the keys spell them.
    pub dead_hosts: BTreeSet<String>,
    pub cluster_stopped: bool,
}

#[derive(Debug, Clone)]
pub struct RunningFile {
    pub queries: BTreeSet<QueryId>,
    pub saved: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub started: Timestamp,
    pub finished: Timestamp,
    /// By anyone, foreign keys included.
    pub newest_write: Option<Timestamp>,
}

impl Scan {
    /// How long after its end a scan still counts as fresh.
    const FRESH: Duration = Duration::from_secs(300);

    /// Events get lost, so only a scan that began after `period` had passed shows that nothing was written in it.
    pub fn covers(&self, last: Timestamp, period: Duration) -> bool {
        self.started >= after(last, period)
    }

    pub fn is_fresh(&self, now: Timestamp) -> bool {
        since(now, self.finished) <= Self::FRESH
    }
}

/// The directory marker of a host, as a scan found it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostDirectory {
    pub key: String,
    pub host: String,
    /// Of the marker or anything under it.
    pub last_write: Timestamp,
    /// A dry run has recorded it.
    pub recorded: bool,
}
