//! How well a site is heard, for people and for the jobs' own planning.
//!
//! Three functions here bear on a verdict: the rules look a prefix up with `host_of` and `writers_of`, and a scan dates
//! uploads by `needs_date_of`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::heartbeat::{Failure, Member};
use super::id::QueryId;
use super::liveness::{Beat, Census, List, Liveness, Process, RECENT, SourceKind, Standing};
use super::prefix::{Prefix, Root};
use super::settings::Settings;
use super::text::Escaped;
use super::time::since;
use super::verdict::Missing;
use super::writer::WriterKey;

/// An agent pushes at least once a minute, so it can miss one of the sweeper's reads but not two.
const BETWEEN_PUSHES: Duration = Duration::from_secs(90);

/// A cluster that has a coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterSummary {
    /// Their addresses.
    pub coordinators: Vec<String>,
    pub standing: Standing,
    pub is_heard: bool,
    /// Without proof that it spills here, it frees only the queries that it has listed.
    needs_proof: bool,
}

impl ClusterSummary {
    /// `the cluster of c1:27000`.
    pub fn name(&self) -> String {
        format!("the cluster of {}", Escaped(self.coordinators.first().map_or("no coordinator", String::as_str)))
    }

    pub fn is_contradicted(&self) -> bool {
        matches!(self.standing, Standing::Contradicted(_))
    }

    /// What speaks against its spilling under `root`, or fails to speak for it.
    pub fn doubt(&self, root: &Root) -> Option<String> {
        let of_impala = " and no member's scratch_dirs names it, so it frees only the queries that it has listed";
        let rest = if self.needs_proof { of_impala } else { "" };
        match &self.standing {
            Standing::Proven => None,
            Standing::Contradicted(other) => Some(format!("{} spills to {other}, not to {root}", self.name())),
            Standing::Unproven => Some(format!(
                "nothing shows that {} spills to {root}, since no key there has a member's id{rest}",
                self.name()
            )),
        }
    }
}

/// Something that a roll call may wait for, and that an operator may retire.
#[derive(Debug, Clone, Default)]
pub struct Awaited {
    /// What `Controls::retired` knows it by.
    pub key: String,
    pub shown: String,
    pub host: Option<String>,
    pub url: Option<String>,
    pub last_sign: Timestamp,
    /// It answered in the last round, or was listed.
    pub is_heard: bool,
    /// In that round it also said who it is.
    pub is_identified: bool,
    pub running: usize,
}

impl Process {
    pub fn member(&self) -> &Member {
        &self.member
    }

    /// How many queries it last listed; `None` if it has given no list.
    pub fn running_queries(&self) -> Option<usize> {
        self.lists.last().map(|list| list.queries.running.len())
    }
}

impl Liveness {
    /// How many queries the last lists have confirmed as ended, each of which may take a request in every poll.
    pub fn confirmed_queries(&self) -> usize {
        let lists = self.processes.values().filter_map(|process| process.lists.last());
        lists.filter_map(|list| list.queries.confirmed_ended.as_ref()).map(|queries| queries.len()).max().unwrap_or(0)
    }

    pub fn last_poll(&self) -> Option<Timestamp> {
        self.last_poll
    }

    /// The last heartbeat from anyone.
    pub fn last_heard(&self) -> Option<Timestamp> {
        self.last_heard
    }

    /// The newest write to any prefix.
    pub fn last_write(&self) -> Option<Timestamp> {
        self.past_writes.newest
    }

    /// For how long nothing at all has answered. Zero if anything does.
    pub fn silence(&self) -> Duration {
        self.anyone.silent
    }

    pub fn has_had_a_view(&self) -> bool {
        self.processes.values().any(|process| process.cluster.is_some())
    }

    /// What went wrong in the last poll.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The pushed items as they were last read, by name.
    pub fn beats(&self) -> &BTreeMap<String, Beat> {
        &self.beats
    }

    pub fn process(&self, id: &str) -> Option<&Process> {
        self.processes.get(id)
    }

    pub fn coordinators(&self) -> impl Iterator<Item = &Member> {
        self.processes.values().map(Process::member).filter(|member| member.coordinator)
    }

    pub fn last_running(&self, query: &QueryId) -> Option<Timestamp> {
        self.owners.get(query)?.last_running
    }

    /// Those whose end the poller should report.
    pub fn unowned_queries(&self) -> &BTreeSet<QueryId> {
        &self.unowned
    }

    /// The hosts on which a daemon has been heard.
    pub fn known_hosts(&self) -> BTreeSet<&str> {
        self.processes.values().map(|process| process.member.host.as_str()).collect()
    }

    /// The host in the key or, where keys have none, the one that its daemon was heard on.
    pub fn host_of<'a>(&'a self, prefix: &'a Prefix) -> Option<&'a str> {
        prefix.host().or_else(|| Some(&self.processes.get(prefix.daemon()?)?.member.host))
    }

    pub fn hosts_of_writers(&self) -> BTreeMap<WriterKey, String> {
        self.processes.values().map(|process| (WriterKey::own(&process.member), process.member.host.clone())).collect()
    }

    /// The coordinators to ask even if no view lists them. A cluster that spills elsewhere is asked only for as long
    /// as the operator points us to it.
    pub fn remembered_urls(&self, settings: &Settings) -> Vec<String> {
        let (mut here, mut elsewhere) = (BTreeSet::new(), BTreeSet::new());
        for process in self.processes.values() {
            let names_root = self.roots.iter().filter_map(|root| process.member.names_root(root)).max();
            if !process.wrote_under.is_empty() || names_root == Some(true) {
                here.insert(process.cluster);
            } else if names_root == Some(false) {
                elsewhere.insert(process.cluster);
            }
        }
        let is_wanted = |process: &&Process| {
            process.left_out < settings.timeouts.host_timeout
                && (here.contains(&process.cluster) || !elsewhere.contains(&process.cluster))
        };
        let urls = self.processes.values().filter(is_wanted).filter_map(|process| process.member.url.clone());
        urls.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a coordinator at another URL has this daemon's address too, as those of two managed clusters do.
    pub fn has_namesake(&self, daemon: &Member) -> bool {
        self.coordinators()
            .any(|other| (&other.host, other.port) == (&daemon.host, daemon.port) && other.url != daemon.url)
    }

    /// Judged by the last round, however old: that the stack has stopped listening says nothing about a daemon.
    pub fn awaited(&self, now: Timestamp, settings: &Settings) -> Vec<Awaited> {
        let is_heard = |sign: Timestamp| {
            let may_have_pushed = Some(sign) >= self.last_read || since(now, sign) < BETWEEN_PUSHES;
            settings.polled && Some(sign) >= self.last_poll || !self.beats.is_empty() && may_have_pushed
        };
        let named = |name: &str| {
            let url = name.contains("://").then(|| name.to_owned());
            Awaited { key: name.into(), shown: name.into(), url, ..Awaited::default() }
        };
        let mut all: BTreeMap<&str, Awaited> = BTreeMap::new();
        for (name, source) in &self.sources {
            let host = (source.kind == SourceKind::Item).then(|| name.to_string());
            let last_sign = source.answered_at.unwrap_or_default();
            let is_heard = source.answered_at.is_some_and(is_heard);
            all.insert(name, Awaited { host, last_sign, is_heard, is_identified: is_heard, ..named(name) });
        }
        for (name, process) in self.processes.iter().filter(|(_, process)| process.member.coordinator) {
            let Process { member, named_at: last_sign, .. } = process;
            let is_heard = is_heard(*last_sign);
            let one = Awaited {
                shown: member.address(),
                host: Some(member.host.clone()),
                url: member.url.clone().or_else(|| settings.polled.then(|| member.address())),
                running: process.running_queries().unwrap_or(0),
                ..named(name)
            };
            all.insert(name, Awaited { last_sign: *last_sign, is_heard, is_identified: is_heard, ..one });
        }
        for (place, nameless) in self.nameless.iter().filter(|(_, nameless)| nameless.since.is_some()) {
            let one = all.entry(place).or_insert_with(|| named(place));
            (one.last_sign, one.is_heard) = (one.last_sign.max(nameless.at), one.is_heard || is_heard(nameless.at));
            one.is_identified &= !self.sources.contains_key(place);
        }
        for (name, beat) in self.beats.iter().filter(|(_, beat)| beat.unreadable) {
            let is_heard = Some(beat.changed) >= self.last_read;
            all.insert(name, Awaited { last_sign: beat.changed, is_heard, is_identified: is_heard, ..named(name) });
        }
        all.into_values().collect()
    }
}

impl<'a> Census<'a> {
    /// Its address or, while a later process has that too, its id.
    pub fn name_of(&self, process: &Process) -> Arc<str> {
        let Member { host, port, .. } = &*process.member;
        let is_successor = |other: &&Process| {
            other.named_at > process.named_at && (&other.member.host, &other.member.port) == (host, port)
        };
        let has_successor = !process.is_heard(self.now) && self.coordinators.iter().any(is_successor);
        let name = if has_successor { process.member.name() } else { process.member.address() };
        self.names.borrow_mut().entry(name).or_insert_with_key(|name| name.as_str().into()).clone()
    }

    pub fn query_grace(&self) -> Duration {
        self.settings.timeouts.query_grace
    }

    pub fn writers_of(&self, prefix: &Prefix) -> Vec<&'a Process> {
        self.writers(prefix.daemon(), prefix.host())
    }

    /// Why no cluster that we hear can speak for the root.
    pub(super) fn wrong_cluster(&self) -> Missing {
        let mut heard = self.coordinators.iter().filter(|process| process.is_heard(self.now));
        match heard.clone().find(|process| !self.spills_elsewhere(process)).or_else(|| heard.next()) {
            None => Missing::Coordinator,
            Some(process) => match &self.peers(process).standing {
                Standing::Contradicted(other) => Missing::RightCluster(other.url().into()),
                _ => Missing::Proof,
            },
        }
    }

    /// The coordinators whose answers a roll call waits for.
    pub fn living(&self) -> impl Iterator<Item = &'a Process> {
        self.asked().filter(|process| process.left_out < self.wait_for(process) && !self.is_retired(process))
    }

    /// Whether some coordinator that answers has given only one list.
    pub fn lacks_a_second_list(&self) -> bool {
        self.living().any(|process| process.lists.len() == 1)
    }

    /// What keeps the census from being complete and up to date. Empty if nothing does.
    pub fn gaps(&self) -> Vec<Missing> {
        let (liveness, controls) = (self.liveness, self.controls);
        let last_round = liveness.last_poll.filter(|_| self.settings.polled);
        let is_current =
            |list: &Arc<List>| since(self.now, list.received) < RECENT && Some(list.received) >= last_round;
        let mute = self.living().filter(|process| !process.lists.last().is_some_and(is_current));
        let unreadable =
            liveness.unreadable_heartbeats(controls).map(|(name, _)| Missing::ReadableHeartbeat(name.into()));
        let cluster = Some(self.wrong_cluster()).filter(|gap| !self.hears_right_cluster && *gap != Missing::Proof);
        // While nothing is heard, the silent sources are all that there is to name.
        let patience = Some(self.settings.timeouts.host_timeout).filter(|_| cluster != Some(Missing::Coordinator));
        let (nameless, silent): (Vec<_>, Vec<_>) =
            liveness.unanswered(self.now, patience, controls).partition(|gap| matches!(gap, Missing::Identity(_)));
        let mute = mute.map(|process| Missing::Answer(self.name_of(process)));

        let (mut gaps, mut named) = (Vec::new(), BTreeSet::new());
        for gap in unreadable.chain(nameless).chain(mute).chain(silent) {
            if gap.place().is_none_or(|place| named.insert(place.clone())) {
                gaps.push(gap);
            }
        }
        gaps.extend(cluster.filter(|gap| gaps.is_empty() || *gap != Missing::Coordinator));
        gaps
    }

    /// The gaps that an answer would close. Whether it is the right cluster may still be shown by its keys.
    pub fn unanswered(&self) -> Vec<Missing> {
        self.gaps().into_iter().filter(|gap| !matches!(gap, Missing::RightCluster(_))).collect()
    }

    /// Each query that is running by some coordinator's last two lists, with that coordinator and when the list came.
    pub fn listings(&self) -> impl Iterator<Item = (&'a QueryId, &'a Process, Timestamp)> {
        let lists = self.coordinators.iter().flat_map(|&process| process.lists.iter().map(move |list| (process, list)));
        lists.flat_map(|(process, list)| list.queries.running.iter().map(move |query| (query, process, list.received)))
    }

    /// The coordinator that last listed this query, and when we learned of it.
    pub fn last_lister(&self, query: &QueryId) -> Option<(Arc<str>, Timestamp)> {
        let listings = self.coordinators.iter().filter_map(|process| Some((process, process.listing(query)?.received)));
        listings.max_by_key(|&(_, at)| at).map(|(process, at)| (self.name_of(process), at))
    }

    /// Whether a verdict could turn on the time of a write to this prefix, or to none. If not, a scan need not ask
    /// for the parts of its uploads.
    pub fn needs_date_of(&self, prefix: Option<&Prefix>) -> bool {
        let is_heard = |process: &&Process| process.is_heard(self.now);
        let Some(prefix) = prefix else { return !self.liveness.processes.values().any(|process| is_heard(&process)) };
        let mut heard = self.coordinators.iter().copied().filter(is_heard);
        let is_running = heard.any(|process| process.listing(prefix.query()).is_some());
        !is_running || WriterKey::of(prefix).is_some() && !self.writers_of(prefix).iter().any(is_heard)
    }

    pub fn clusters(&self) -> Vec<ClusterSummary> {
        let mut addresses = BTreeMap::<_, BTreeSet<String>>::new();
        for process in &self.coordinators {
            let is_missed = self.peers(process).heard > 0 && !process.is_heard(self.now);
            let has_left = process.cluster.is_none() || process.left_out >= self.wait_for(process);
            if !(is_missed && has_left || self.is_retired(process)) {
                addresses.entry(process.cluster).or_default().insert(process.member.address());
            }
        }
        let summary = |(id, coordinators): (_, BTreeSet<String>)| ClusterSummary {
            coordinators: coordinators.into_iter().collect(),
            standing: self.clusters[&id].standing.clone(),
            is_heard: self.clusters[&id].heard > 0,
            needs_proof: self.settings.engine.shows_root,
        };
        addresses.into_iter().map(summary).collect()
    }

    /// Each host's last sign of life, and whether all of its daemons have missed several rounds in which others answered.
    pub fn hosts(&self) -> BTreeMap<&'a str, (Timestamp, bool)> {
        let mut hosts = BTreeMap::new();
        let missed = RECENT.min(self.settings.timeouts.host_timeout);
        for process in self.liveness.processes.values() {
            let sign = self.last_write_by(process).map_or(process.named_at, |write| write.max(process.named_at));
            let is_missed = self.liveness.last_heard.is_some_and(|heard| since(heard, sign) >= missed);
            let (last, is_silent) = hosts.entry(process.member.host.as_str()).or_insert((sign, true));
            (*last, *is_silent) = (sign.max(*last), *is_silent && is_missed);
        }
        hosts
    }

    /// With each one's last sign of life.
    pub fn silent_hosts(&self) -> BTreeMap<&'a str, Timestamp> {
        self.hosts().into_iter().filter_map(|(host, (last, is_silent))| is_silent.then_some((host, last))).collect()
    }
}
