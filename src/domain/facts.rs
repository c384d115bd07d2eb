//! Everything that the rules may look at.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::controls::{Aliases, Controls};
use super::id::QueryId;
use super::liveness::{Census, Liveness, OperatorClaims};
use super::prefix::Root;
pub use super::scan::Scan;
use super::settings::Settings;
use super::writes::Writes;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub liveness: Liveness,
    /// As `Liveness::note_rows` returns them.
    pub writes: Writes,
    pub controls: Controls,
    /// In a one-shot sweep.
    pub claims: Arc<OperatorClaims>,
    /// In a one-shot sweep that a stack's holds bind.
    pub aliases: Arc<Aliases>,
    /// The last scan of all the roots. What it found must be in `writes`.
    pub scan: Option<Scan>,
    /// When the heartbeats were last read.
    pub read_at: Timestamp,
    /// Nothing will be deleted, so what a dry run has recorded needs no further scan to keep its verdict.
    pub is_dry_run: bool,
}

impl Facts {
    pub fn census<'a>(&'a self, root: &'a Root, settings: &'a Settings, now: Timestamp) -> Census<'a> {
        Census::new(&self.liveness, &self.writes, root, &self.controls, settings, now)
    }

    /// The queries that a coordinator, a stack or the operator's file lists as running.
    pub fn running<'a>(&'a self, census: &Census<'a>) -> impl Iterator<Item = &'a QueryId> {
        let in_file = self.claims.running.iter().flat_map(|file| &file.queries);
        census.listings().map(|(query, ..)| query).chain(self.claims.listed_by_stack.keys()).chain(in_file)
    }

    /// Whether any of them lists this one.
    pub fn may_run(&self, census: &Census, query: &QueryId) -> bool {
        census.last_lister(query).is_some()
            || self.claims.listed_by_stack.contains_key(query)
            || self.claims.running.as_ref().is_some_and(|file| file.queries.contains(query))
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
