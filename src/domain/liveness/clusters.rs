//! A cluster is a set of daemon processes that views tie together, directly or through others, over time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Liveness;
use super::clocks::{Clocks, Timer};
use super::cluster_id::ClusterId;
use super::daemons::Coordinator;
use crate::domain::heartbeat::{Heartbeat, Member};
use crate::domain::prefix::{Root, leads_to};
use crate::domain::settings::Settings;
use crate::domain::writer::WriterKey;

/// One other root is reason enough; a few more help to find the mistake.
const MOST_ROOTS: usize = 8;

/// Whether a cluster spills under the root.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    /// A member's id is in a key under the root, or a member's `scratch_dirs` names it.
    Proven,
    /// Not proven, and a member's `scratch_dirs` names this other root.
    Contradicted(Root),
    Unproven,
}

impl Standing {
    pub fn is_contradicted(&self) -> bool {
        matches!(self, Self::Contradicted(_))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct KnownCluster {
    pub clocks: Clocks,
    /// The given addresses that have ever led to it.
    pub given: BTreeSet<String>,
    pub first_heard: Option<Timestamp>,
    /// Of any of its daemons.
    pub last_sign: Timestamp,
    pub last_write: Option<Timestamp>,
    /// A view has shown two daemons of it. A daemon that is cut off from its cluster lists only itself.
    pub has_company: bool,
    /// For how long each other cluster has been heard, with its views if it has any, without being tied to this one. While
    /// either has no company, that starts again with each of this one's signs of life.
    pub apart: BTreeMap<ClusterId, Duration>,
    /// For how long a newcomer of another cluster has been heard in one of its seats since its last sign of life.
    pub displaced: Timer,
    /// For how long its seats have sent heartbeats since its last view.
    pub viewless: Timer,
    /// The roots that its members' `scratch_dirs` lead to, and those that hold a key with a member's id.
    pub named: BTreeSet<Root>,
    pub wrote_under: BTreeSet<Root>,
    pub ended: Option<Timestamp>,
    /// It has written since its end, and has not been heard.
    pub is_revived: bool,
}

impl KnownCluster {
    pub fn standing(&self, root: Option<&Root>) -> Standing {
        let Some(root) = root.filter(|root| root.bucket().is_some()) else { return Standing::Unproven };
        if self.wrote_under.contains(root) || self.named.iter().any(|named| leads_to(named, root)) {
            return Standing::Proven;
        }
        self.named.first().cloned().map_or(Standing::Unproven, Standing::Contradicted)
    }

    /// It also undoes an end that came before it.
    pub fn note_sign(&mut self, at: Timestamp) {
        (self.last_sign, self.displaced) = (self.last_sign.max(at), Timer::default());
        self.apart.retain(|_, _| self.has_company);
        self.is_revived |= self.ended.take_if(|ended| *ended < at).is_some();
    }

    /// Something has answered in its place, so that this round shows neither its silence nor a successor.
    pub fn note_doubt(&mut self, now: Timestamp) {
        self.clocks.note_answer(now);
        self.displaced = Timer::default();
    }

    fn absorb(&mut self, other: Self) {
        self.last_sign = self.last_sign.max(other.last_sign);
        self.last_write = self.last_write.max(other.last_write);
        self.given.extend(other.given);
        self.named.extend(other.named);
        self.wrote_under.extend(other.wrote_under);
    }
}

impl Liveness {
    pub(super) fn cluster_of(&self, member: &Member) -> Option<ClusterId> {
        let coordinator = self.coordinators.get(&member.name()).map(|coordinator| coordinator.cluster);
        coordinator.or_else(|| self.writers.get(&member.tie_key()?)?.cluster)
    }

    pub(super) fn cluster_mut(&mut self, id: ClusterId) -> &mut KnownCluster {
        self.clusters.entry(id).or_default()
    }

    pub(super) fn standing(&self, id: ClusterId) -> Standing {
        self.clusters.get(&id).map_or(Standing::Unproven, |cluster| cluster.standing(self.root()))
    }

    /// The daemons that have never listed anyone else. Each may be cut off from any other cluster.
    pub(super) fn solitary(&self) -> BTreeSet<ClusterId> {
        self.clusters.iter().filter(|(id, cluster)| !id.is_loose() && !cluster.has_company).map(|(&id, _)| id).collect()
    }

    pub(super) fn has_coordinator(&self, id: ClusterId) -> bool {
        self.coordinators.values().any(|coordinator| coordinator.cluster == id)
    }

    /// Puts the sender of a heartbeat, and the `listed` members of its view, into one cluster.
    pub(super) fn tie(&mut self, heartbeat: &Heartbeat, listed: &[&Member], now: Timestamp, settings: &Settings) {
        let Heartbeat { daemon, aliases, .. } = heartbeat;
        let members = || std::iter::once(daemon).chain(listed.iter().copied());
        let of_aliases = aliases.iter().filter_map(|alias| self.writers.get(&WriterKey::daemon(alias))?.cluster);
        let known = members().filter_map(|member| self.cluster_of(member)).chain(of_aliases);
        let mut tied: BTreeSet<ClusterId> = known.filter(|id| !id.is_loose()).collect();
        let id = tied.pop_first().unwrap_or_else(|| {
            if listed.is_empty() && !(settings.engine.lone_coordinators && daemon.coordinator) {
                return ClusterId::VIEWLESS;
            }
            self.clusters_founded += 1;
            ClusterId::nth(self.clusters_founded)
        });
        tied.into_iter().for_each(|other| self.merge(other, id));
        members().for_each(|member| self.enrol(member, id, now));
        for alias in aliases {
            self.enrol(&Member { id: Some(alias.clone()), host: daemon.host.clone(), ..Member::default() }, id, now);
        }
        let cluster = self.cluster_mut(id);
        cluster.has_company |= listed.iter().any(|member| member.name() != daemon.name());
        cluster.first_heard.get_or_insert(now);
    }

    fn enrol(&mut self, member: &Member, id: ClusterId, now: Timestamp) {
        if let Some(key) = member.tie_key() {
            self.claim(key, &member.host, id, now);
        }
        if let Some(known) = self.coordinators.get_mut(&member.name()) {
            (known.cluster, known.identified) = (id, known.identified.max(now));
            known.member.url = member.url.clone().or(known.member.url.take());
            known.member.spills_to = member.spills_to.clone().or(known.member.spills_to.take());
        } else if member.coordinator {
            self.coordinators.insert(member.name(), Coordinator::new(member.clone(), id, now));
        }
        let root = self.root().cloned();
        let named = &mut self.cluster_mut(id).named;
        let is_news = |to: &&Root| named.len() < MOST_ROOTS || root.is_some_and(|root| leads_to(to, &root));
        named.extend(member.spills_to.as_deref().filter(is_news).cloned());
    }

    /// Makes a writer known.
    pub(super) fn claim(&mut self, key: WriterKey, host: &str, id: ClusterId, now: Timestamp) {
        // It was ours after all: a partial view had left it out.
        self.unlisted_writers.remove(&key);
        let writer = self.writers.entry(key).or_default();
        (writer.cluster, writer.fell_silent_with_others) = (Some(id), false);
        writer.last_sign = writer.last_sign.max(now);
        if writer.host.as_deref() != Some(host) {
            writer.host = Some(host.into());
        }
    }

    pub(super) fn merge(&mut self, from: ClusterId, into: ClusterId) {
        let absorbed = self.clusters.remove(&from).unwrap_or_default();
        self.cluster_mut(into).absorb(absorbed);
        let writers = self.writers.values_mut().filter_map(|writer| writer.cluster.as_mut());
        let coordinators = self.coordinators.values_mut().map(|coordinator| &mut coordinator.cluster);
        writers.chain(coordinators).chain(self.merged.values_mut()).filter(|id| **id == from).for_each(|id| *id = into);
        self.merged.insert(from, into);
    }
}
