//! What silence ends for good: a coordinator or a cluster that has a successor, and a cluster that is gone.
//!
//! A write is a sign of life and its event may be lost, so each of these ends also waits for a scan.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::Liveness;
use super::clocks::Clocks;
use super::cluster_id::ClusterId;
use super::daemons::Writer;
use crate::domain::controls::Controls;
use crate::domain::scan::Scan;
use crate::domain::settings::Settings;
use crate::domain::time::after;

/// A cluster that does not answer.
#[derive(Debug, Clone, Copy)]
pub struct Silence {
    pub last_heard: Timestamp,
    /// How long we have listened since anything of it answered.
    pub listened: Duration,
    /// That, or the newest write that may be its own.
    pub quiet_since: Timestamp,
}

/// Those of the site and of each cluster, at one moment.
pub struct Silences {
    /// Of all clusters together. `None` if anything answers, or no cluster that may spill here ever did.
    pub site: Option<Silence>,
    clusters: BTreeMap<ClusterId, Option<Silence>>,
}

impl Silences {
    /// That of a known writer's cluster.
    pub fn of(&self, writer: &Writer) -> Option<Silence> {
        *self.clusters.get(&writer.cluster?)?
    }
}

enum Ending {
    Displaced(String),
    Succeeded(ClusterId),
    Gone(ClusterId),
}

impl Liveness {
    /// Forgets what an operator has retired and what has ended. The writes of `scan` must have been noted.
    pub fn settle(&mut self, scan: Option<Scan>, controls: &Controls, now: Timestamp, settings: &Settings) {
        let retired = self.coordinators.extract_if(.., |_, known| known.is_retired(controls));
        let mut bereft: Vec<(ClusterId, Timestamp)> = retired.map(|(_, known)| (known.cluster, now)).collect();
        let endings = self.endings(scan, controls, now, settings).into_iter();
        for (ending, _) in endings.filter(|(_, has_scan)| *has_scan) {
            match ending {
                Ending::Displaced(name) => drop(self.coordinators.remove(&name)),
                Ending::Succeeded(id) | Ending::Gone(id) => {
                    self.coordinators.retain(|_, known| known.cluster != id);
                    // A write since the scan began may have escaped it, and must undo the end when it is noted.
                    bereft.extend(scan.map(|scan| (id, scan.started)));
                }
            }
        }
        for (id, at) in bereft {
            if !self.has_coordinator(id) {
                self.cluster_mut(id).ended.get_or_insert(at);
            }
        }
    }

    /// Whether a scan is all that an end waits for.
    pub fn awaits_scan(&self, scan: Option<Scan>, controls: &Controls, now: Timestamp, settings: &Settings) -> bool {
        self.endings(scan, controls, now, settings).iter().any(|(_, has_scan)| !has_scan)
    }

    /// Those whose time has come, each with whether the scan agrees.
    fn endings(
        &self,
        scan: Option<Scan>,
        controls: &Controls,
        now: Timestamp,
        settings: &Settings,
    ) -> Vec<(Ending, bool)> {
        // It might be the heartbeat of the very daemon that seems silent.
        if self.unreadable_heartbeats(controls).next().is_some() {
            return Vec::new();
        }
        let mut endings = Vec::new();
        let mut add = |ending: Ending, counted: Duration, last: Timestamp, timeout: Duration| {
            if counted >= timeout && now >= after(last, timeout) {
                endings.push((ending, scan.is_some_and(|scan| scan.covers(last, timeout) && scan.is_fresh(now))));
            }
        };
        for (name, known) in self.coordinators.iter().filter(|(_, known)| !known.displaced.elapsed.is_zero()) {
            add(
                Ending::Displaced(name.clone()),
                known.displaced.elapsed,
                known.last_sign,
                settings.timeouts.host_timeout,
            );
        }
        for (&id, cluster) in self.clusters.iter().filter(|(_, cluster)| cluster.ended.is_none()) {
            // It has no seat left for a successor to be heard in.
            let counted = if cluster.is_revived { cluster.clocks.silence } else { cluster.displaced.elapsed };
            add(Ending::Succeeded(id), counted, cluster.last_sign, settings.timeouts.host_timeout);
            if let Some((silence, timeout)) = self.silence_of_cluster(id, scan).zip(settings.timeouts.cluster_timeout) {
                add(Ending::Gone(id), silence.listened, silence.quiet_since, timeout);
            }
        }
        endings
    }

    /// A cluster that spills elsewhere has none.
    pub fn silences(&self, scan: Option<Scan>) -> Silences {
        let site = silence(self.site, || [self.last_write, scan.and_then(|scan| scan.newest_write), None]);
        let ours = self.clusters.keys().filter(|&&id| !self.standing(id).is_contradicted());
        // What is left of a cluster that ended long ago has no clocks of its own.
        Silences { clusters: ours.map(|&id| (id, self.silence_of_cluster(id, scan).or(site))).collect(), site }
    }

    fn silence_of_cluster(&self, id: ClusterId, scan: Option<Scan>) -> Option<Silence> {
        let cluster = self.clusters.get(&id)?;
        // The scan's newest write counts too, as a foreign key's does, unless it may be another cluster's.
        silence(cluster.clocks, || {
            let others = self.clusters.iter().filter(|(other, _)| **other != id);
            let elsewhere = others.filter_map(|(_, other)| other.last_write).max();
            let scanned = scan.and_then(|scan| scan.newest_write).filter(|&write| Some(write) > elsewhere);
            [cluster.last_write, self.last_unclaimed_write(), scanned]
        })
    }
}

fn silence(clocks: Clocks, writes: impl FnOnce() -> [Option<Timestamp>; 3]) -> Option<Silence> {
    let last_heard = clocks.last_heard.filter(|_| !clocks.silence.is_zero())?;
    let quiet_since = writes().into_iter().flatten().fold(last_heard, Ord::max);
    Some(Silence { last_heard, listened: clocks.silence, quiet_since })
}
