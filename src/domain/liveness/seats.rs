//! A seat is where a coordinator is heard: its address, a given address that leads to it, or its heartbeat's name.
//! Something else may answer there: a newcomer, or nobody in particular.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Liveness;
use super::clocks::Credit;
use super::cluster_id::ClusterId;
use super::clusters::Standing;
use super::daemons::Coordinator;
use super::observation::{Answer, Observation, Source, Span};
use super::observe::Heard;
use crate::domain::controls::Controls;
use crate::domain::heartbeat::Member;
use crate::domain::prefix::leads_to;
use crate::domain::settings::Settings;

/// A seat at which no daemon has identified itself. It may hide a coordinator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Unidentified {
    pub since: Timestamp,
    pub is_given: bool,
    /// For how long views have come since then.
    pub unviewed: Duration,
    pub last_answer: Option<Timestamp>,
    /// For how long others have been heard since that answer.
    pub unheard: Duration,
}

impl Unidentified {
    pub fn new(since: Timestamp, is_given: bool) -> Self {
        Self { since, is_given, unviewed: Duration::ZERO, last_answer: None, unheard: Duration::ZERO }
    }

    /// Whatever answers is alive, until it has been silent for the host timeout.
    pub fn answers(&self, settings: &Settings) -> bool {
        self.last_answer.is_some() && self.unheard < settings.timeouts.host_timeout
    }

    pub fn note_silence(&mut self, credit: Credit, now: Timestamp) {
        self.unviewed += credit.after(self.since, now).viewed;
        self.unheard += credit.after(self.last_answer.unwrap_or(now), now).heard;
    }

    pub fn is_retired(&self, seat: &str, controls: &Controls) -> bool {
        controls.has_retired(seat, self.last_answer.unwrap_or(self.since)) || controls.has_forced_out(seat, self.since)
    }
}

/// What a newcomer does to the coordinator whose seat it has.
enum Succession {
    Replaces,
    /// It is the nameless Trino that was there, or as good as that.
    Names,
    DisplacesCoordinator,
    DisplacesCluster,
    /// The seat leads elsewhere now, so we are not listening to the old one at all.
    Hides,
}

impl Liveness {
    /// Whatever answers is alive: for whoever was last heard there or, if nobody was, for all we know for anybody.
    pub(super) fn note_other_answers(&mut self, observations: &[Observation], now: Timestamp) {
        for Observation { source, answer } in observations {
            let (&[seat], Answer::Alive | Answer::Silent) = (source.seats(), answer) else { continue };
            let (is_given, is_alive) = (matches!(source, Source::Given(_)), matches!(answer, Answer::Alive));
            let is_anonymous = is_alive && !self.note_answer_at(seat, now);
            if is_anonymous {
                let living = self.clusters.values_mut().filter(|cluster| cluster.ended.is_none());
                living.for_each(|cluster| cluster.note_doubt(now));
                for known in self.coordinators.values_mut() {
                    (known.displaced, known.unviewed) = Default::default();
                }
            }
            // It may be that coordinator's successor, which must outlast the coordinator's retirement.
            let is_coordinators = matches!(source, Source::Pushed(_)) && !self.coordinators_at(seat).is_empty();
            if is_given || is_anonymous || is_coordinators {
                let spot = self.unidentified.entry(seat.into()).or_insert(Unidentified::new(now, is_given));
                if is_alive {
                    (spot.last_answer, spot.unheard) = (Some(now), Duration::ZERO);
                }
            }
        }
    }

    /// Says whether the seat is that of a daemon which may spill here.
    fn note_answer_at(&mut self, seat: &str, now: Timestamp) -> bool {
        let mut clusters = BTreeSet::new();
        let beat = self.beats.get(seat);
        // A coordinator that was given up and answers again must be waited for again, so it is nobody that we know.
        let mut writers =
            Vec::from_iter(beat.filter(|beat| !beat.is_coordinators).and_then(|beat| beat.writer.clone()));
        for known in self.coordinators.values_mut().filter(|known| known.sits_at(seat)) {
            known.note_sign(now);
            clusters.insert(known.cluster);
            writers.extend(known.member.tie_key());
        }
        for key in writers {
            let Some(writer) = self.writers.get_mut(&key) else { continue };
            writer.note_sign(now);
            clusters.extend(writer.cluster);
        }
        clusters.iter().for_each(|&id| self.note_answer(id, now));
        clusters.into_iter().any(|id| !self.standing(id).is_contradicted())
    }

    pub(super) fn note_newcomers(&mut self, heard: &[Heard], taken: Span, settings: &Settings) {
        let (now, timeout) = (taken.not_after, settings.timeouts.host_timeout);
        let coordinators = || heard.iter().filter(|heard| heard.heartbeat.daemon.coordinator);
        let mut viewless: BTreeSet<ClusterId> =
            coordinators().filter(|heard| heard.heartbeat.view.is_none()).map(|heard| heard.cluster).collect();
        if viewless.contains(&ClusterId::VIEWLESS) {
            let heard: BTreeSet<ClusterId> = heard.iter().map(|heard| heard.cluster).collect();
            viewless.extend(heard.into_iter().filter(|&id| !self.has_coordinator(id)));
        }
        let mut successions = BTreeMap::new();
        for (name, old) in self.coordinators.iter().filter(|(_, old)| old.last_sign < now) {
            let found = coordinators().find_map(|new| Some((self.succession(old, new, taken, settings)?, new.cluster)));
            let Some((succession, new_cluster)) = found else { continue };
            viewless.extend((new_cluster == ClusterId::VIEWLESS).then_some(old.cluster));
            successions.insert(name.clone(), (old.cluster, succession));
        }
        for (name, (id, succession)) in successions {
            let cluster = self.clusters.entry(id).or_default();
            match succession {
                Succession::Replaces => drop(self.coordinators.remove(&name)),
                Succession::Names => {
                    self.coordinators.remove(&name);
                    cluster.ended = cluster.ended.or((!id.is_loose()).then_some(now));
                }
                Succession::DisplacesCoordinator => {
                    self.coordinators.entry(name).and_modify(|old| old.displaced.tick(now, timeout));
                }
                Succession::DisplacesCluster if cluster.last_sign < now => cluster.displaced.tick(now, timeout),
                Succession::DisplacesCluster => {}
                Succession::Hides => cluster.note_doubt(now),
            }
        }
        // A script has taken the place of the poller or the agent. The daemons that join from now on will be in no view.
        for id in viewless.into_iter().filter(|id| !id.is_loose() && !settings.engine.lone_coordinators) {
            let timer = &mut self.cluster_mut(id).viewless;
            timer.tick(now, timeout);
            if timer.elapsed >= timeout {
                self.merge(id, ClusterId::VIEWLESS);
            }
        }
    }

    fn succession(&self, old: &Coordinator, new: &Heard, taken: Span, settings: &Settings) -> Option<Succession> {
        let (was, is): (&Member, &Member) = (&old.member, &new.heartbeat.daemon);
        let same_address = was.host == is.host && was.port == is.port;
        let same_item = matches!(new.source, Source::Pushed(item) if old.item.as_deref() == Some(item));
        let same_given = new.source.seats().iter().any(|&url| old.given.contains(url));
        // Only one process can hold a port. Without a port, two daemons may share a host.
        let same_port = same_address && was.port.is_some();
        if old.cluster == new.cluster && !old.cluster.is_loose() {
            let is_successor = (same_port || same_item && same_address) && was.id.is_some() && is.id.is_some();
            return (is_successor && taken.is_after(old.last_sign)).then_some(Succession::Replaces);
        }
        // Managed clusters all have the same host names, so between clusters an address alone is no seat.
        let same_url = was.url.is_some() && was.url == is.url && new.source.seats().is_empty();
        if !(same_given || same_item || same_url || same_port && old.cluster.is_loose()) {
            return None;
        }
        let standing = self.standing(new.cluster);
        // Viewless daemons are one cluster whatever they name, so there the newcomer's own setting counts too.
        let names_another_root = is.spills_to.as_deref().zip(self.root()).is_some_and(|(to, root)| !leads_to(to, root));
        if standing.is_contradicted() || new.cluster.is_loose() && names_another_root && is.spills_to != was.spills_to {
            return Some(Succession::Hides);
        }
        // An idle Trino does not name its process. Once it does, nothing is lost with the nameless record.
        if settings.engine.lone_coordinators && was.id.is_none() && same_address {
            let running = new.heartbeat.queries.as_ref().map(|list| &list.running);
            if running.is_some_and(|new| old.latest.as_ref().is_none_or(|old| old.list.running.is_subset(new))) {
                return Some(Succession::Names);
            }
        }
        if old.cluster.is_loose() {
            return Some(Succession::DisplacesCoordinator);
        }
        // One that was heard beside the old is no newcomer: the two share a name by mistake.
        let last_heard = self.clusters.get(&old.cluster)?.clocks.last_heard;
        let is_new = new.cluster.is_loose() || self.clusters.get(&new.cluster)?.first_heard > last_heard;
        // An ingress can be misrouted, so a daemon of another name behind it succeeds a proven cluster only if it is proven.
        let is_as_sure =
            was.host == is.host || standing == Standing::Proven || self.standing(old.cluster) != Standing::Proven;
        (is_as_sure && (same_given || is_new)).then_some(Succession::DisplacesCluster)
    }
}
