//! Everything that the rules may look at.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::controls::{Aliases, Controls};
use super::id::QueryId;
use super::watch::Watch;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub watch: Watch,
    pub controls: Controls,
    /// In a one-shot sweep that a stack's holds bind.
    pub aliases: Arc<Aliases>,
    pub testimony: Testimony,
    /// The last scan that covered the whole root. Its writes must have been noted in `watch`.
    pub scan: Option<Scan>,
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
