//! One round of observations: who is alive, who has answered, and how long the others have been silent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Liveness;
use super::clocks::{Credit, FEWEST_ROUNDS, LONGEST_GAP, Timer, advance};
use super::cluster_id::ClusterId;
use super::clusters::KnownCluster;
use super::daemons::List;
use super::observation::{Answer, Observation, Source, Span};
use crate::domain::heartbeat::{Heartbeat, MAX_QUERIES, Member};
use crate::domain::prefix::leads_to;
use crate::domain::settings::Settings;
use crate::domain::time::since;
use crate::domain::writer::WriterKey;

/// Fewer hosts than this may well crash together.
const SMALLEST_CROWD: usize = 3;
/// A coordinator that was heard more lately than this has not missed a push, however often we have read since.
const BETWEEN_PUSHES: Duration = Duration::from_secs(50);

/// A heartbeat, once its sender has a cluster.
pub(super) struct Heard<'a> {
    pub source: &'a Source<'a>,
    pub heartbeat: &'a Heartbeat,
    /// Its view, as `Viewed` has shortened it.
    listed: Vec<&'a Member>,
    pub cluster: ClusterId,
}

/// The members that this round's views have listed so far, each with the first view that did. A thousand daemons
/// may each list the same thousand, and it is enough to take those in once.
#[derive(Default)]
struct Viewed {
    members: HashMap<*const Member, usize>,
    views: usize,
    last: Option<*const [Arc<Member>]>,
}

impl Viewed {
    /// The members that are new, and one from each earlier view that has some of the others, which ties the two.
    fn shorten<'v>(&mut self, view: &'v [Arc<Member>]) -> Vec<&'v Member> {
        if self.last.replace(view).is_some_and(|last| std::ptr::eq(last, view)) {
            return view.iter().take(1).map(|member| &**member).collect();
        }
        let (this, mut tied) = (self.views, vec![false; self.views]);
        self.views += 1;
        let is_needed = |member: &&Member| match *self.members.entry(*member).or_insert(this) {
            first if first == this => true,
            earlier => !std::mem::replace(&mut tied[earlier], true),
        };
        view.iter().map(|member| &**member).filter(is_needed).collect()
    }
}

impl Liveness {
    /// `is_listening` says whether the lack of an answer in this round is silence.
    pub(super) fn observe(
        &mut self,
        observations: &[Observation],
        taken: Span,
        is_listening: bool,
        settings: &Settings,
    ) {
        let now = taken.not_after;
        let heard = self.sort_into_clusters(observations, now, settings);
        let has_answer = observations.iter().any(|observation| !matches!(observation.answer, Answer::Silent));
        if is_listening {
            self.count_cluster_silence(now, settings);
        }
        if has_answer {
            self.site.note_answer(now);
        }
        if !heard.is_empty() {
            self.count_daemon_silence(&heard, taken, settings);
        }
        heard.iter().for_each(|heard| self.note_heartbeat(heard, now, settings));
        self.take_lists(&heard, taken);
        self.note_other_answers(observations, now);
        self.note_newcomers(&heard, taken, settings);

        self.coordinators.retain(|_, coordinator| coordinator.unviewed < settings.timeouts.host_timeout);
        self.unidentified.retain(|_, spot| spot.is_given || spot.answers(settings));
        self.mark_crowds(settings);
        self.look_for_unlisted_writers(settings);
    }

    fn sort_into_clusters<'a>(
        &mut self,
        observations: &'a [Observation<'a>],
        now: Timestamp,
        settings: &Settings,
    ) -> Vec<Heard<'a>> {
        let (mut heard, mut viewed) = (Vec::new(), Viewed::default());
        for Observation { source, answer } in observations {
            let Answer::Heartbeat(heartbeat) = answer else { continue };
            // A view without anyone in it, not even its sender, comes from a daemon that has lost the membership.
            let listed = heartbeat.view.as_deref().map(|view| viewed.shorten(view)).unwrap_or_default();
            heard.push(Heard { source, heartbeat, listed, cluster: ClusterId::VIEWLESS });
        }
        // Views come first, so that no daemon which one of them lists passes for viewless.
        heard.sort_by_key(|heard| heard.listed.is_empty());
        heard.iter().for_each(|heard| self.tie(heard.heartbeat, &heard.listed, now, settings));
        for heard in &mut heard {
            heard.cluster = self.cluster_of(&heard.heartbeat.daemon).unwrap_or(heard.cluster);
        }
        heard
    }

    fn count_cluster_silence(&mut self, now: Timestamp, settings: &Settings) {
        let more = advance(&mut self.last_listened, now, settings.timeouts.cluster_timeout.unwrap_or(Duration::MAX));
        let clusters = self.clusters.values_mut().map(|cluster| &mut cluster.clocks);
        clusters.chain([&mut self.site]).for_each(|clocks| clocks.silence += more.min(since(now, clocks.last_answer)));
    }

    /// A daemon's silence counts only while its own cluster is heard, and a view only against its own cluster.
    fn count_daemon_silence(&mut self, heard: &[Heard], taken: Span, settings: &Settings) {
        let (now, timeout) = (taken.not_after, settings.timeouts.host_timeout);
        let mut has_view: BTreeMap<ClusterId, bool> = BTreeMap::new();
        for heard in heard.iter().filter(|heard| !self.is_of_another_root(heard)) {
            *has_view.entry(heard.cluster).or_default() |= !heard.listed.is_empty();
        }
        self.last_heard = self.last_heard.max(Some(now));
        if has_view.values().any(|&has_view| has_view) {
            self.views = self.views.last().copied().into_iter().chain([taken]).collect();
        }
        let mut credits: BTreeMap<ClusterId, Credit> = BTreeMap::new();
        for (&id, &has_view) in &has_view {
            credits.insert(id, self.cluster_mut(id).clocks.observe(has_view, now, timeout));
        }

        has_view.retain(|&id, _| !self.standing(id).is_contradicted());
        let anyone = has_view.into_values().max().map(|has_view| self.site.observe(has_view, now, timeout));
        let anyone = anyone.unwrap_or_default();
        if self.clusters.keys().all(|&id| self.standing(id).is_contradicted()) {
            self.site.last_heard = None;
        }

        // With no coordinator among them, the viewless daemons are those of some cluster whose views have yet to come.
        let has_viewless_cluster = self.has_coordinator(ClusterId::VIEWLESS);
        let credit = |id: ClusterId| match id {
            ClusterId::INHERITED => anyone,
            ClusterId::VIEWLESS if !has_viewless_cluster => Credit { viewed: Duration::ZERO, ..anyone },
            _ => credits.get(&id).copied().unwrap_or_default(),
        };
        for writer in self.writers.values_mut() {
            writer.note_silence(writer.cluster.map(credit).unwrap_or_default(), now);
        }
        for known in self.coordinators.values_mut() {
            known.unviewed += credit(known.cluster).after(known.last_sign, now).viewed;
        }
        let solitary = self.solitary();
        for (id, cluster) in self.clusters.iter_mut().filter(|_| !settings.engine.lone_coordinators) {
            for (&other, credit) in
                credits.iter().filter(|(other, _)| *other != id && (has_viewless_cluster || !other.is_loose()))
            {
                let is_sure = cluster.has_company && !solitary.contains(&other);
                let credit = if is_sure { *credit } else { credit.after(cluster.last_sign, now) };
                *cluster.apart.entry(other).or_default() += if other.is_loose() { credit.heard } else { credit.viewed };
            }
        }
        self.unidentified.values_mut().for_each(|spot| spot.note_silence(anyone, now));
    }

    /// Viewless daemons pass for one cluster. But where some say that they spill here, one that says it spills elsewhere
    /// does not show that they could be heard.
    fn is_of_another_root(&self, heard: &Heard) -> bool {
        let Some((to, root)) = heard.heartbeat.daemon.spills_to.as_deref().zip(self.root()) else { return false };
        let names_root = |cluster: &KnownCluster| cluster.named.iter().any(|named| leads_to(named, root));
        heard.cluster.is_loose() && !leads_to(to, root) && self.clusters.get(&heard.cluster).is_some_and(names_root)
    }

    fn note_heartbeat(&mut self, heard: &Heard, now: Timestamp, settings: &Settings) {
        let Heard { source, heartbeat: Heartbeat { daemon, aliases, .. }, ref listed, cluster: id } = *heard;
        self.note_answer(id, now);
        if !listed.is_empty() {
            self.cluster_mut(id).viewless = Timer::default();
        }
        // Host names repeat between clusters, so those of one that spills elsewhere are not ours.
        let claims_hosts = !self.standing(id).is_contradicted();
        for (index, member) in std::iter::once(daemon).chain(listed.iter().copied()).enumerate() {
            let own = Some(member.writer_key(settings)).filter(|key| claims_hosts && key.is_host());
            own.iter().for_each(|key| self.claim(key.clone(), &member.host, id, now));
            for key in member.tie_key().into_iter().chain(own) {
                let Some(writer) = self.writers.get_mut(&key) else { continue };
                writer.note_sign(now);
                if index > 0 {
                    writer.unviewed = settings.engine.views_list_writers.then_some(Duration::ZERO);
                    // It outlives its agent, so from now on the agent's silence says nothing about it.
                    writer.unpushed.take_if(|unpushed| *unpushed > LONGEST_GAP);
                } else if let Source::Pushed(_) = source {
                    writer.unpushed = Some(Duration::ZERO);
                }
            }
            self.coordinators.entry(member.name()).and_modify(|known| known.note_sign(now));
        }
        for alias in aliases {
            self.writers.entry(WriterKey::daemon(alias)).and_modify(|writer| writer.note_sign(now));
        }
        if let Some(known) = self.coordinators.get_mut(&daemon.name()) {
            match source {
                Source::Pushed(item) => known.item = Some((*item).into()),
                _ => known.given.extend(source.seats().iter().map(|&url| url.into())),
            }
        }
        match source {
            Source::Pushed(item) => drop(self.unidentified.remove(*item)),
            _ => self.cluster_mut(id).given.extend(source.seats().iter().map(|&url| url.into())),
        }
    }

    /// One of its daemons has answered, with a heartbeat or not.
    pub(super) fn note_answer(&mut self, id: ClusterId, now: Timestamp) {
        let solitary = if self.cluster_mut(id).apart.is_empty() { Default::default() } else { self.solitary() };
        let cluster = self.cluster_mut(id);
        cluster.note_sign(now);
        cluster.apart.retain(|other, _| !solitary.contains(other));
        cluster.clocks.note_answer(now);
        (cluster.ended, cluster.is_revived) = (None, false);
    }

    fn take_lists(&mut self, heard: &[Heard], taken: Span) {
        let lists = heard.iter().filter_map(|heard| {
            let list = heard.heartbeat.queries.as_ref().filter(|list| list.running.len() <= MAX_QUERIES)?;
            Some((heard.heartbeat.daemon.name(), heard.source, list))
        });
        let lists: Vec<_> = lists.collect();
        let answering: BTreeSet<&String> = lists.iter().map(|(name, ..)| name).collect();
        // Pushes are staggered, and one sweep may read them several times. Until the others have had their turn, a
        // further list must not begin a new census: they would be missing from it.
        let others = self.coordinators.iter().filter(|(name, _)| !answering.contains(name));
        let others = others.filter_map(|(_, other)| Some(other.latest.as_ref()?.taken.not_after));
        let slowest = others.filter(|&at| since(taken.not_after, at) < BETWEEN_PUSHES).min();

        for (name, source, list) in &lists {
            let Some(known) = self.coordinators.get_mut(name) else { continue };
            let new = List { taken, list: Arc::new((*list).clone()) };
            let Some(old) = known.latest.as_mut() else {
                known.latest = Some(new);
                continue;
            };
            if old.taken.not_before > taken.not_before {
                continue;
            }
            let old = std::mem::replace(old, new);
            let is_early = matches!(source, Source::Pushed(_)) && slowest.is_some_and(|at| at <= old.taken.not_after);
            match known.previous.as_mut() {
                // Two censuses share no answer, and two answers that may be from one moment are one.
                _ if old.taken.not_before == taken.not_before => {}
                Some(previous) if is_early => {
                    Arc::make_mut(&mut previous.list).running.extend(old.list.running.iter().cloned());
                }
                _ => known.previous = Some(old),
            }
        }
    }

    /// Marks those that stopped pushing within a host timeout of most others of their cluster. The mark stays until
    /// the host is heard again, so that the last one to come back is not taken for a lone crash.
    fn mark_crowds(&mut self, settings: &Settings) {
        let mut hosts: BTreeMap<(Option<ClusterId>, &str), Duration> = BTreeMap::new();
        for writer in self.writers.values() {
            let Some((host, unpushed)) = writer.host().zip(writer.unpushed) else { continue };
            let least = hosts.entry((writer.cluster, host)).or_insert(unpushed);
            *least = unpushed.min(*least);
        }
        let mut clusters: BTreeMap<Option<ClusterId>, Vec<Duration>> = BTreeMap::new();
        hosts.into_iter().for_each(|((cluster, _), unpushed)| clusters.entry(cluster).or_default().push(unpushed));
        clusters.values_mut().for_each(|hosts| hosts.sort_unstable());
        let (timeout, has_stopped) = (settings.timeouts.host_timeout, settings.timeouts.host_timeout / FEWEST_ROUNDS);
        for writer in self.writers.values_mut() {
            let Some(own) = writer.unpushed.filter(|&unpushed| unpushed >= has_stopped) else { continue };
            let hosts = clusters.get(&writer.cluster).map_or(&[][..], Vec::as_slice);
            let pushing = hosts.partition_point(|&other| other <= own + timeout);
            let stopped =
                pushing - hosts.partition_point(|&other| other < has_stopped.max(own.saturating_sub(timeout)));
            writer.fell_silent_with_others |= stopped >= SMALLEST_CROWD && stopped * 2 > pushing;
        }
    }
}
