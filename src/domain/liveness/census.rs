//! What the answers prove about one root, at one moment.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{ClusterId, List, Liveness, Process, RECENT};
use crate::domain::controls::Controls;
use crate::domain::guard::{guard, uses};
use crate::domain::id::QueryId;
use crate::domain::prefix::Root;
use crate::domain::settings::Settings;
use crate::domain::time::{after, before, since};
use crate::domain::verdict::Missing;
use crate::domain::writes::Writes;

/// The scratch that a question is about.
#[derive(Debug, Clone, Copy)]
pub struct Scratch<'a> {
    /// `None` for the directory marker of a host.
    pub query: Option<&'a QueryId>,
    /// The query's last write anywhere in the site.
    pub last_write: Timestamp,
    /// When the last scan of all roots began, if that scan is fresh.
    pub scanned_at: Option<Timestamp>,
}

/// Whether a cluster spills under the root.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Standing {
    /// A member's id is in a key under the root, or a member's `scratch_dirs` names it.
    Proven,
    /// Not proven, and a member's `scratch_dirs` names this other root.
    Contradicted(Arc<Root>),
    #[default]
    Unproven,
}

/// The processes of one cluster. Those that are in no view count as one.
#[derive(Default)]
pub(in crate::domain) struct Peers {
    pub standing: Standing,
    pub heard: usize,
    has_heard_coordinator: bool,
    /// When each of the others was last named, in order.
    fell_silent: Vec<Timestamp>,
}

pub struct Census<'a> {
    pub(in crate::domain) liveness: &'a Liveness,
    pub(in crate::domain) writes: &'a Writes,
    pub(in crate::domain) root: &'a Root,
    pub(in crate::domain) controls: &'a Controls,
    pub(in crate::domain) settings: &'a Settings,
    pub(in crate::domain) now: Timestamp,
    pub(in crate::domain) clusters: BTreeMap<Option<ClusterId>, Peers>,
    pub(in crate::domain) coordinators: Vec<&'a Process>,
    by_host: BTreeMap<&'a str, Vec<&'a Process>>,
    /// We hear a process that spills here, and a coordinator of its cluster.
    pub(in crate::domain) hears_right_cluster: bool,
    /// Those that `name_of` has given, for all verdicts to share.
    pub(in crate::domain) names: RefCell<BTreeMap<String, Arc<str>>>,
}

impl<'a> Census<'a> {
    pub fn new(
        liveness: &'a Liveness,
        writes: &'a Writes,
        root: &'a Root,
        controls: &'a Controls,
        settings: &'a Settings,
        now: Timestamp,
    ) -> Self {
        let (mut clusters, mut by_host) = (BTreeMap::<_, Peers>::new(), BTreeMap::<_, Vec<_>>::new());
        for process in liveness.processes.values() {
            let (member, cluster) = (&process.member, clusters.entry(process.cluster).or_default());
            if member.names_root(root) == Some(true) || member.id.is_some() && process.wrote_under.contains(root) {
                cluster.standing = Standing::Proven;
            } else if let Some(other) = &member.spills_to
                && cluster.standing == Standing::Unproven
                && root.bucket().is_some()
            {
                cluster.standing = Standing::Contradicted(other.clone());
            }
            if process.is_heard(now) {
                cluster.heard += 1;
                cluster.has_heard_coordinator |= member.coordinator;
            } else {
                cluster.fell_silent.push(process.named_at);
            }
            // A frontend of Doris may share its host with a backend, and says nothing about that one.
            if !member.coordinator || settings.engine.views_list_writers {
                by_host.entry(member.host.as_str()).or_default().push(process);
            }
        }
        for cluster in clusters.values_mut() {
            cluster.fell_silent.sort_unstable();
        }
        let coordinators = liveness.processes.values().filter(|process| process.member.coordinator).collect();
        let census = Self {
            liveness,
            writes,
            root,
            controls,
            settings,
            now,
            clusters,
            coordinators,
            by_host,
            hears_right_cluster: false,
            names: RefCell::default(),
        };
        let is_right = |process: &Process| {
            census.spills_here(process) && guard("a coordinator is heard", census.peers(process).has_heard_coordinator)
        };
        let hears_right_cluster = liveness.processes.values().any(|process| process.is_heard(now) && is_right(process));
        Self { hears_right_cluster: hears_right_cluster && liveness.roots.contains(root), ..census }
    }

    pub(in crate::domain) fn peers(&self, process: &Process) -> &Peers {
        &self.clusters[&process.cluster]
    }

    pub(in crate::domain) fn spills_elsewhere(&self, process: &Process) -> bool {
        // Processes in no view may be of several clusters, so the proof of one does not speak for another.
        let is_alone = process.cluster.is_none() && self.root.bucket().is_some() && uses("no view, no shared proof");
        is_alone && process.member.names_root(self.root) == Some(false)
            || matches!(self.peers(process).standing, Standing::Contradicted(_))
    }

    pub(super) fn spills_here(&self, process: &Process) -> bool {
        let names_root = process.member.names_root(self.root) == Some(true);
        let has_written = process.wrote_under.contains(self.root) && !self.spills_elsewhere(process);
        let needs_proof = self.settings.engine.shows_root && !self.settings.store.lossless;
        !needs_proof || guard("the cluster is proven", names_root || has_written)
    }

    /// The processes that a key's writer may be. A host name counts only where the key or the process has no id, and
    /// not in a cluster that spills elsewhere, since clusters share host names.
    pub fn writers(&self, daemon: Option<&str>, host: Option<&str>) -> Vec<&'a Process> {
        let by_id = daemon.and_then(|id| self.liveness.processes.get(id));
        let on_host = host.and_then(|host| self.by_host.get(host)).into_iter().flatten().copied();
        let by_name = on_host.filter(|process| daemon.is_none() || process.member.id.is_none());
        let by_name = by_name.filter(|process| guard("a namesake is no writer", !self.spills_elsewhere(process)));
        by_id.into_iter().chain(by_name).collect()
    }

    /// Events get lost, so only a scan that began after `span` had passed shows that nothing was written in it.
    pub fn is_quiet(&self, scratch: Scratch, from: Timestamp, span: Duration) -> bool {
        let end = after(from, span);
        self.now >= end && guard("a fresh scan", scratch.scanned_at >= Some(end))
    }

    /// For how long its peers must leave it out. If most of its cluster fell silent with it, that may be expired
    /// credentials or a split. The assumptions do not need the longer wait: it keeps more where they are weakest.
    pub fn wait_for(&self, process: &Process) -> Duration {
        let (peers, timeouts) = (self.peers(process), self.settings.timeouts);
        let first = peers.fell_silent.partition_point(|&at| at <= before(process.named_at, RECENT));
        let end = peers.fell_silent.partition_point(|&at| at < after(process.named_at, RECENT));
        let left_with_most = end - first > peers.heard.max(1);
        if left_with_most { timeouts.orphan_age.max(timeouts.host_timeout) } else { timeouts.host_timeout }
    }

    pub(in crate::domain) fn last_write_by(&self, process: &Process) -> Option<Timestamp> {
        self.writes.of_writer(&process.member.writer_key(self.settings))
    }

    /// Its peers have left it out, or an operator has retired it, and no write by it or by the query says otherwise.
    pub fn is_gone(&self, process: &Process, scratch: Scratch) -> bool {
        let timeout = self.settings.timeouts.host_timeout;
        let has_stopped = |at| process.may_have_died_after(at) && self.is_quiet(scratch, at, timeout);
        let is_left_out = process.left_out >= self.wait_for(process)
            && self.is_quiet(scratch, process.timed_out_at.unwrap_or(process.named_at), Duration::ZERO)
            && guard("the query is quiet too", self.is_quiet(scratch, scratch.last_write, timeout))
            && guard("it has not written since", self.last_write_by(process).is_none_or(has_stopped));
        is_left_out || self.is_retired(process) && self.nothing_belies_retirement(process, scratch)
    }

    pub(in crate::domain) fn is_retired(&self, process: &Process) -> bool {
        let last_sign = || self.last_write_by(process).max(Some(process.named_at));
        let retired = self.controls.retired_at(&process.member.name());
        retired.is_some() && guard("a later sign undoes a retirement", retired >= last_sign())
    }

    fn nothing_belies_retirement(&self, process: &Process, scratch: Scratch) -> bool {
        let answers = self.liveness.nameless_answers(self.controls).map(|(_, at)| at);
        let last_sign = answers.chain(self.last_write_by(process)).fold(process.named_at, Ord::max);
        let grace = self.settings.timeouts.query_grace;
        guard("a sign of life outranks a retirement", self.is_quiet(scratch, last_sign.max(scratch.last_write), grace))
    }

    /// A coordinator that is not gone, and that has the query in one of its last two lists.
    pub fn lister(&self, scratch: Scratch) -> Option<(&'a Process, &'a List)> {
        let query = scratch.query?;
        let mut listings = self.coordinators.iter().filter_map(|&process| Some((process, process.listing(query)?)));
        listings.find(|(process, _)| !self.is_gone(process, scratch))
    }

    /// The coordinator that listed the query. Where lists omit queries, its later silence about one proves nothing.
    pub fn owner(&self, query: &QueryId) -> Option<&'a Process> {
        let owner = self.liveness.owners.get(query)?;
        let has_owners = guard("lists that omit make no owner", !self.settings.engine.lists_omit_queries);
        self.liveness.processes.get(&owner.process).filter(|_| has_owners)
    }

    /// When the last of two lists came that lack the query, and were both taken after its last write.
    pub fn denial(&self, process: &Process, scratch: Scratch) -> Result<Timestamp, Missing> {
        let needed = if uses("two lists") { 2 } else { 1 };
        let lists = process.lists.len().checked_sub(needed).map_or(&[][..], |first| &process.lists[first..]);
        let is_late_enough = |list: &Arc<List>| {
            list.taken.is_some_and(|taken| guard("lists follow the last write", taken > scratch.last_write))
        };
        let Some(last) = lists.last().filter(|_| lists.iter().all(is_late_enough)) else {
            return Err(Missing::Answer(self.name_of(process)));
        };
        let is_absent = scratch.query.is_none_or(|query| lists.iter().all(|list| list.queries.proves_absent(query)));
        if is_absent { Ok(last.received) } else { Err(Missing::Confirmation(self.name_of(process))) }
    }

    /// The coordinators of each cluster that we hear.
    pub fn asked(&self) -> impl Iterator<Item = &'a Process> {
        self.coordinators.iter().copied().filter(|process| {
            let peers_are_heard = process.cluster.is_some() && self.peers(process).heard > 0;
            process.is_heard(self.now) || peers_are_heard && uses("its peers are asked too")
        })
    }

    /// Everything answers by name, but for sources that have been silent for `patience`; the right cluster is among
    /// them; and each coordinator that is asked denies the query, or is gone.
    pub fn roll_call(&self, scratch: Scratch, patience: Option<Duration>) -> Result<(), Missing> {
        if let Some(missing) = self.liveness.unanswered(self.now, patience, self.controls).next() {
            return Err(missing);
        }
        for process in self.asked() {
            if let Err(missing) = self.denial(process, scratch)
                && !self.is_gone(process, scratch)
            {
                return Err(missing);
            }
        }
        if self.hears_right_cluster { Ok(()) } else { Err(self.wrong_cluster()) }
    }

    /// A current view from the end of the grace lists it. By then the query's coordinator has shown in a view too.
    pub fn is_in_late_view(&self, writer: &Process, scratch: Scratch) -> bool {
        const ONE_ROUND: Duration = Duration::from_secs(60);
        let last_round = after(scratch.last_write, self.settings.timeouts.query_grace.saturating_sub(ONE_ROUND));
        writer.viewed_at.is_some_and(|viewed_at| {
            guard("the view is recent", since(self.now, viewed_at) < RECENT)
                && guard("the view is late enough", viewed_at >= last_round)
        })
    }
}
