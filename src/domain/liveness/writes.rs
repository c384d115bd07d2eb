//! Writes are signs of life, prove that a cluster spills here, and can betray another cluster on our path.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Liveness;
use super::clusters::KnownCluster;
use super::daemons::Writer;
use crate::domain::prefix::{Prefix, Root};
use crate::domain::settings::Settings;
use crate::domain::writer::WriterKey;

/// One unlisted writer is proof enough; a few more help to find the cluster that they belong to.
const MOST_UNLISTED: usize = 100;

impl Liveness {
    /// Notes writes to prefixes under `root`. Those of their writers that are archived must have been recalled.
    pub fn note_writes<'p>(
        &mut self,
        root: &Root,
        writes: impl IntoIterator<Item = (&'p Prefix, Timestamp)>,
        now: Timestamp,
        settings: &Settings,
    ) {
        writes.into_iter().for_each(|(prefix, written)| self.note_write(root, prefix, written, now));
        self.look_for_unlisted_writers(settings);
    }

    /// As [`Self::note_writes`], for one. The next round draws the conclusions about other clusters.
    pub fn note_write(&mut self, root: &Root, prefix: &Prefix, written: Timestamp, now: Timestamp) {
        let at = written.min(now);
        self.last_write = self.last_write.max(Some(at));
        match WriterKey::of(prefix) {
            Some(own) => {
                let unknown = || Writer { host: prefix.host().map(Into::into), ..Writer::default() };
                self.writers.entry(own).or_insert_with(unknown);
            }
            None => self.unclaimed_write = self.unclaimed_write.max(Some(at)),
        }
        for key in WriterKey::candidates(prefix) {
            let Some(writer) = self.writers.get_mut(&key) else { continue };
            writer.first_write = Some(writer.first_write.map_or(at, |first| first.min(at)));
            writer.last_write = writer.last_write.max(Some(at));
            if written <= now && writer.left_out.is_some_and(|left_out| written > left_out) {
                writer.wrote_on.get_or_insert(written);
            }
            // A date in the future is one sign of life, when it is first seen, and not one in every round until then.
            let is_sign = at > writer.last_sign && (written <= now || Some(written) > writer.future_write);
            writer.future_write = writer.future_write.max(Some(written).filter(|&written| written > now));
            if is_sign {
                writer.note_sign(at);
            }
            let Some(cluster) = writer.cluster.and_then(|id| self.clusters.get_mut(&id)) else { continue };
            cluster.last_write = cluster.last_write.max(Some(at));
            if !key.is_host() && !cluster.wrote_under.contains(root) {
                cluster.wrote_under.insert(root.clone());
            }
            if is_sign && at > cluster.last_sign {
                cluster.note_sign(at);
            }
            let coordinator = prefix.daemon().and_then(|id| self.coordinators.get_mut(id));
            if let Some(coordinator) = coordinator.filter(|_| is_sign && !key.is_host()) {
                coordinator.note_sign(at);
                coordinator.identified = coordinator.identified.max(at);
            }
        }
    }

    /// Such a writer wrote, was left out of a view, wrote again and was left out again. A daemon that has just joined
    /// or just crashed does only half of that.
    pub(super) fn look_for_unlisted_writers(&mut self, settings: &Settings) {
        if !settings.engine.views_list_writers {
            return;
        }
        let vouched = self.vouching_hosts();
        for (key, writer) in self.writers.iter_mut().filter(|(_, writer)| !writer.is_known()) {
            if writer.host().is_some_and(|host| vouched.contains(&WriterKey::host(host))) {
                continue;
            }
            let view_after = |time: Option<Timestamp>| {
                time.and_then(|time| self.views.iter().find(|view| view.is_after(time))).map(|view| view.not_after)
            };
            if let (Some(write), Some(view)) = (writer.wrote_on, view_after(writer.wrote_on)) {
                self.unlisted_writers.insert(key.clone(), write);
                (writer.left_out, writer.wrote_on) = (Some(view), None);
            }
            writer.left_out = writer.left_out.or_else(|| view_after(writer.first_write));
        }
        while self.unlisted_writers.len() > MOST_UNLISTED {
            let oldest = self.unlisted_writers.iter().min_by_key(|&(_, at)| at).map(|(key, _)| key.clone());
            self.unlisted_writers.retain(|key, _| Some(key) != oldest.as_ref());
        }
    }

    /// Where heartbeats carry no id, a known host vouches for the daemons on it.
    fn vouching_hosts(&self) -> BTreeSet<WriterKey> {
        let known = self.writers.iter().filter(|(key, writer)| writer.is_known() && key.is_host());
        known.map(|(key, _)| key.clone()).collect()
    }

    /// The newest write that may be any cluster's, since its writer is unknown.
    pub(super) fn last_unclaimed_write(&self) -> Option<Timestamp> {
        let unknown = self.writers.values().filter(|writer| !writer.is_known());
        unknown.filter_map(Writer::last_write).chain(self.unclaimed_write).max()
    }

    /// The writers of these prefixes that must be looked for in the archive.
    pub fn missing_writers<'p>(&self, prefixes: impl Iterator<Item = &'p Prefix>) -> Vec<WriterKey> {
        let is_new = |prefix: &&Prefix| WriterKey::of(prefix).is_some_and(|key| !self.writers.contains_key(&key));
        prefixes.filter(is_new).flat_map(WriterKey::candidates).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Takes writers back from the archive, unless they were heard for another root or engine.
    pub fn recall(&mut self, archived: Vec<(WriterKey, Writer)>) {
        for (key, mut writer) in archived {
            if writer.epoch != self.epoch || self.writers.contains_key(&key) {
                continue;
            }
            writer.cluster = writer.cluster.map(|id| *self.merged.get(&id).unwrap_or(&id));
            if let Some(id) = writer.cluster {
                // Only a cluster that has ended is forgotten.
                let ended = KnownCluster { ended: Some(writer.last_sign), ..KnownCluster::default() };
                self.clusters.entry(id).or_insert(ended);
            }
            self.writers.insert(key, writer);
        }
    }

    /// Removes the writers that have been quiet since before `time` and are not `in_use`, for the archive. This keeps
    /// the document, which is written every minute, as small as the cluster, however many daemons come and go.
    pub fn take_departed(&mut self, time: Timestamp, in_use: &BTreeSet<WriterKey>) -> Vec<(WriterKey, Writer)> {
        let departed = self.writers.extract_if(.., |key, writer| writer.last_sign < time && !in_use.contains(key));
        let departed: Vec<_> = departed.map(|(key, writer)| (key, Writer { epoch: self.epoch, ..writer })).collect();
        let unknown = departed.iter().filter(|(_, writer)| !writer.is_known());
        self.unclaimed_write = unknown.filter_map(|(_, writer)| writer.last_write).chain(self.unclaimed_write).max();

        let in_use: BTreeSet<_> = self.writers.values().filter_map(|writer| writer.cluster).collect();
        self.clusters.retain(|id, cluster| cluster.ended.is_none() || in_use.contains(id));
        let kept: BTreeSet<_> = self.clusters.keys().copied().collect();
        self.clusters.values_mut().for_each(|cluster| cluster.apart.retain(|other, _| kept.contains(other)));
        self.merged.retain(|_, into| self.clusters.contains_key(into));
        departed
    }
}
