//! The operator's claims, in a one-shot sweep. They are true only now, are never stored, and yield to any sign of life.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Census, Process};
use crate::domain::id::QueryId;
use crate::domain::time::since;
use crate::domain::writer::WriterKey;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OperatorClaims {
    pub running: Option<RunningFile>,
    /// Hosts as the keys spell them, or the ids of processes.
    pub dead_hosts: BTreeSet<String>,
    pub cluster_stopped: bool,
    /// What a stack on the same root has lately heard to be running: by whom, and when.
    pub listed_by_stack: BTreeMap<QueryId, (Arc<str>, Timestamp)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunningFile {
    pub queries: BTreeSet<QueryId>,
    pub saved: Timestamp,
}

impl OperatorClaims {
    pub fn is_given(&self) -> bool {
        self.running.is_some() || !self.dead_hosts.is_empty() || self.cluster_stopped
    }
}

impl Census<'_> {
    fn within_grace(&self, sign: Option<Timestamp>) -> Option<Timestamp> {
        sign.filter(|&at| since(self.now, at) < self.settings.timeouts.query_grace)
    }

    /// When the host or process of this name was heard or wrote, if that was within the query grace.
    pub fn sign_of(&self, name: &str) -> Option<Timestamp> {
        let is_meant = |process: &&Process| {
            process.member.host.eq_ignore_ascii_case(name) || process.member.id.as_deref() == Some(name)
        };
        let named = self.liveness.processes.values().filter(is_meant).map(|process| process.named_at);
        let written = [WriterKey::host(name), WriterKey::daemon(name)].map(|key| self.writes.of_writer(&key));
        self.within_grace(named.chain(written.into_iter().flatten()).max())
    }

    /// When anything answered or wrote, if that was within the query grace.
    pub fn sign_of_anyone(&self) -> Option<Timestamp> {
        self.within_grace(self.liveness.anyone.answered_at.max(self.writes.newest))
    }

    /// The queries in the last two lists of the coordinators that were heard within the query grace.
    pub fn lately_listed(&self) -> BTreeMap<QueryId, (Arc<str>, Timestamp)> {
        let mut listed = BTreeMap::new();
        for process in self.coordinators.iter().filter(|process| self.within_grace(Some(process.named_at)).is_some()) {
            let name = self.name_of(process);
            for list in &process.lists {
                listed.extend(list.queries.listed().map(|query| (query.clone(), (name.clone(), list.received))));
            }
        }
        listed
    }
}
