//! Taking in answers, and counting silence.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::{ClusterId, List, Liveness, Nameless, Owner, Process, RECENT, Source, SourceKind};
use crate::domain::controls::Controls;
use crate::domain::guard::{guard, uses};
use crate::domain::heartbeat::{Heartbeat, Member, QueryList, Round};
use crate::domain::settings::Settings;
use crate::domain::time::{after, before, since};
use crate::domain::verdict::Missing;

/// A heartbeat, and the time that its view and its list are no older than.
type Dated<'h> = (&'h Heartbeat, Option<Timestamp>);

impl Source {
    fn note_answer(&mut self, now: Timestamp) {
        (self.answered_at, self.silent) = (self.answered_at.max(Some(now)), Duration::ZERO);
    }
}

impl Liveness {
    /// Takes in a poll that began at `asked` and ended at `now`.
    pub fn observe_poll(&mut self, round: &Round, asked: Timestamp, now: Timestamp, controls: &Controls) {
        if self.last_poll <= Some(asked) {
            (self.last_poll, self.failures) = (Some(asked), round.failures.clone());
        }
        let is_given = |address: &str| round.given.contains(address);
        self.sources.retain(|address, source| source.kind != SourceKind::PolledAddress || is_given(address));
        for address in &round.given {
            self.sources.entry(address.as_str().into()).or_default().kind = SourceKind::PolledAddress;
        }
        for place in round.named_places() {
            self.note_name_at(&place, now);
        }
        self.hear(round.heartbeats.iter().map(|heartbeat| (heartbeat, Some(asked))), now);
        for failure in round.nameless_answers() {
            self.hear_nameless(&failure.target, now, controls);
        }
    }

    /// A daemon has named itself at this address or in this item.
    pub(super) fn note_name_at(&mut self, place: &str, now: Timestamp) {
        if let Some(source) = self.sources.get_mut(place) {
            source.note_answer(now);
        }
        if let Some(nameless) = self.nameless.get_mut(place) {
            nameless.since = None;
        }
    }

    pub(in crate::domain) fn hear_nameless(&mut self, place: &str, now: Timestamp, controls: &Controls) {
        let nameless = self.nameless.entry(place.into()).or_insert(Nameless { since: None, at: now });
        *nameless = Nameless { since: nameless.since.or(Some(now)), at: nameless.at.max(now) };
        if self.is_forced_out(place, controls) {
            return;
        }
        self.anyone.note_answer(now);
        if let Some(source) = self.sources.get_mut(place) {
            source.note_answer(now);
        }
        // It may come from any process that we miss, so every wait starts again.
        if uses("a nameless answer may be anyone's") {
            for process in self.processes.values_mut() {
                process.left_out = Duration::ZERO;
            }
        }
    }

    pub(in crate::domain) fn hear<'h>(&mut self, heartbeats: impl Iterator<Item = Dated<'h>>, now: Timestamp) {
        let mut previous = None;
        for (heartbeat, taken) in heartbeats {
            self.anyone.note_answer(now);
            self.last_heard = self.last_heard.max(Some(now));
            let Heartbeat { daemon, queries, view, aliases, .. } = heartbeat;
            for alias in aliases {
                self.name(&Member { id: Some(alias.clone()), host: daemon.host.clone(), ..Member::default() }, now);
            }
            let view = view.as_deref().unwrap_or_default();
            let cluster = self.name(daemon, now).cluster;
            // A daemon that is cut off from its cluster lists only itself.
            if !view.is_empty() && guard("a view of one is no view", view.len() > 1) {
                // A thousand daemons may send the same view. Once it is taken in, one member ties the speaker to it.
                let is_repeat = previous.replace((view.as_ptr(), taken)) == Some((view.as_ptr(), taken));
                self.tie_together(daemon, if is_repeat { &view[..1] } else { view }, taken, now);
            } else {
                for member in view {
                    self.name(member, now);
                }
                if cluster.is_none() {
                    self.witnesses.insert(None);
                }
            }
            if let Some(queries) = queries {
                self.take_list(daemon, queries, taken, now);
            }
        }
    }

    fn name(&mut self, member: &Member, now: Timestamp) -> &mut Process {
        let name = member.name();
        // One that comes back was never dead. Those that fell silent with it may follow, so their wait starts again.
        if let Some(&Process { named_at, .. }) = self.processes.get(&*name).filter(|old| old.left_out >= RECENT) {
            let together = before(named_at, RECENT)..after(named_at, RECENT);
            for peer in self.processes.values_mut().filter(|peer| together.contains(&peer.named_at)) {
                peer.left_out = Duration::ZERO;
            }
        }
        let process = self.processes.entry(name.into()).or_default();
        if let Some(fuller) = process.member.updated_by(member) {
            process.member = Arc::new(fuller);
        }
        (process.named_at, process.left_out) = (process.named_at.max(now), Duration::ZERO);
        process
    }

    /// The members of a view are one cluster, with all who were ever tied to any of them.
    fn tie_together(&mut self, speaker: &Member, view: &[Arc<Member>], taken: Option<Timestamp>, now: Timestamp) {
        let own = self.name(speaker, now).cluster;
        let cluster = own.or_else(|| self.cluster_of_any(view)).unwrap_or_else(|| self.unused_cluster_id());
        self.name(speaker, now).cluster = Some(cluster);
        let mut merged = BTreeSet::new();
        for member in view {
            let process = self.name(member, now);
            process.viewed_at = process.viewed_at.max(taken);
            merged.extend(process.cluster.replace(cluster).filter(|&old| old != cluster));
        }
        if !merged.is_empty() && uses("the absent merge too") {
            let absent = self.processes.values_mut().filter_map(|process| process.cluster.as_mut());
            for old in absent.filter(|old| merged.contains(old)) {
                *old = cluster;
            }
        }
        self.witnesses.insert(Some(cluster));
    }

    fn cluster_of_any(&self, members: &[Arc<Member>]) -> Option<ClusterId> {
        members.iter().find_map(|member| self.processes.get(member.name().as_str())?.cluster)
    }

    fn unused_cluster_id(&self) -> ClusterId {
        self.processes.values().filter_map(|process| process.cluster).max().map_or(0, |last| last + 1)
    }

    fn take_list(&mut self, speaker: &Member, queries: &QueryList, taken: Option<Timestamp>, now: Timestamp) {
        let process: Arc<str> = speaker.name().into();
        for query in &queries.ended {
            let last_running = self.owners.get(query).and_then(|owner| owner.last_running);
            self.owners.insert(query.clone(), Owner { process: process.clone(), last_running });
        }
        for query in &queries.running {
            self.owners.insert(query.clone(), Owner { process: process.clone(), last_running: Some(now) });
        }
        self.unsure_at.extend(queries.unsure.iter().map(|query| (query.clone(), now)));
        let queries = QueryList { ended: BTreeSet::new(), ..queries.clone() };
        let lists = &mut self.name(speaker, now).lists;
        lists.push(Arc::new(List { taken, received: now, queries }));
        lists.drain(..lists.len().saturating_sub(2));
    }

    /// Ends a round of listening. The poller calls it or, where nothing is polled, the sweeper.
    pub fn tick(&mut self, now: Timestamp, controls: &Controls, settings: &Settings) {
        let last = self.ticked_at.unwrap_or(now);
        self.ticked_at = Some(last.max(now));
        let gap = since(now, last);
        let listened = if guard("an outage is no silence", gap <= RECENT) { gap } else { Duration::ZERO };
        self.unsure_at.retain(|_, at| since(now, *at) < settings.timeouts.host_timeout);
        self.sources.retain(|_, source| settings.polled || source.kind != SourceKind::PolledAddress);
        for source in self.sources.values_mut().chain([&mut self.anyone]) {
            if source.answered_at <= Some(last) {
                source.silent += listened;
            }
        }

        let witnesses = std::mem::take(&mut self.witnesses);
        if self.nameless_answers(controls).any(|(_, at)| at > last) {
            return;
        }
        let all_answer = self.unanswered(now, settings.timeouts.cluster_timeout, controls).next().is_none();
        // However short the host timeout is set, it takes three rounds.
        let listened = listened.min(settings.timeouts.host_timeout / 3 + Duration::from_millis(1));
        for process in self.processes.values_mut().filter(|process| process.named_at <= last) {
            // With no view, only a stopped heartbeat says that a host is gone, and our hearing may be what broke.
            let counts = process.cluster.is_some()
                || guard("only views leave a coordinator out", !process.member.coordinator)
                    && guard("a pusher is missed only while all sources answer", all_answer);
            if counts && guard("only its peers leave it out", witnesses.contains(&process.cluster)) {
                process.left_out += listened;
                let has_timed_out = process.left_out >= settings.timeouts.host_timeout;
                process.timed_out_at = process.timed_out_at.or(Some(now)).filter(|_| has_timed_out);
            }
        }
    }

    /// The places that answer without a name, and the sources that have been silent for less than `patience`.
    pub(in crate::domain) fn unanswered<'a>(
        &'a self,
        now: Timestamp,
        patience: Option<Duration>,
        controls: &'a Controls,
    ) -> impl Iterator<Item = Missing> {
        let is_recent = move |at: Timestamp| since(now, at) < RECENT;
        let is_settled = move |name: &str, source: &Source| {
            source.answered_at.is_some_and(is_recent)
                || patience.is_some_and(|patience| source.silent >= patience)
                || controls.retired_at(name).is_some_and(|retired| Some(retired) >= source.answered_at)
                || self.is_forced_out(name, controls)
        };
        let nameless = self.nameless_answers(controls);
        let nameless = nameless.filter(move |&(_, at)| !guard("no answer is nameless", !is_recent(at)));
        let silent = self.sources.iter();
        let silent = silent.filter(move |(name, source)| !guard("every source answers", is_settled(name, source)));
        let nameless = nameless.map(|(place, _)| Missing::Identity(place.clone()));
        nameless.chain(silent.map(|(name, _)| Missing::Answer(name.clone())))
    }
}
