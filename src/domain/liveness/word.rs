//! The operator's word, in a one-shot sweep: one more source of observations, which is true only now and never stored.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::id::QueryId;
use crate::domain::time::after;
use crate::domain::verdict::{Evidence, Missing};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Word {
    pub running: Option<RunningFile>,
    /// As the keys spell them.
    pub dead_hosts: BTreeSet<String>,
    pub cluster_stopped: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunningFile {
    pub queries: BTreeSet<QueryId>,
    pub saved: Timestamp,
}

impl Word {
    pub(super) fn listing(&self, query: &QueryId) -> Option<Evidence> {
        self.running.as_ref()?.queries.contains(query).then_some(Evidence::ListedInFile)
    }

    /// A query that began after the operator copied the ids is not among them.
    pub(super) fn absence(&self, last_write: Timestamp, grace: Duration) -> Option<Result<Evidence, Missing>> {
        let saved = self.running.as_ref()?.saved;
        Some(
            (saved >= after(last_write, grace)).then_some(Evidence::AbsentFromFile { saved }).ok_or(Missing::NewerFile),
        )
    }
}
