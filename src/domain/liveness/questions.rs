//! What the jobs and the commands may ask. Nothing here changes anything.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::Liveness;
use super::clocks::LONGEST_GAP;
use super::clusters::Standing;
use super::daemons::Writer;
use super::observation::Beat;
use crate::domain::controls::Controls;
use crate::domain::heartbeat::{Failure, Member};
use crate::domain::prefix::{Prefix, Root};
use crate::domain::settings::{Settings, Timeouts};
use crate::domain::text::Text;
use crate::domain::time::{before, since};
use crate::domain::writer::WriterKey;

/// An agent pushes at least once a minute, so it can miss one of the sweeper's reads but not two.
const BETWEEN_PUSHES: Duration = Duration::from_secs(90);

/// A cluster that has a coordinator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterSummary {
    /// Their addresses.
    pub coordinators: Vec<String>,
    pub standing: Standing,
    /// It has answered in the last few rounds.
    pub is_heard: bool,
}

impl ClusterSummary {
    /// `the cluster of c1:27000`.
    pub fn name(&self) -> String {
        format!("the cluster of {}", Text(self.coordinators.first().map_or("no coordinator", String::as_str)))
    }

    /// What speaks against its spilling under `root`, or fails to speak for it.
    pub fn doubt(&self, root: &Root) -> Option<String> {
        match &self.standing {
            Standing::Proven => None,
            Standing::Contradicted(other) => Some(format!("{} spills to {other}, not to {root}", self.name())),
            Standing::Unproven => Some(format!(
                "nothing shows that {} spills to {root}, since no key there has a member's id and no member's \
                 scratch_dirs names it",
                self.name()
            )),
        }
    }
}

/// Something that a census waits for, and that an operator may retire.
#[derive(Debug, Clone)]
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

impl Liveness {
    pub fn last_poll(&self) -> Option<Timestamp> {
        self.last_poll
    }

    /// The last heartbeat from anyone.
    pub fn last_heard(&self) -> Option<Timestamp> {
        self.last_heard
    }

    /// The newest write to any prefix.
    pub fn last_write(&self) -> Option<Timestamp> {
        self.last_write
    }

    pub fn has_had_a_view(&self) -> bool {
        !self.views.is_empty()
    }

    /// What went wrong in the last poll.
    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// The pushed items as they were last read, by name.
    pub fn beats(&self) -> &BTreeMap<String, Beat> {
        &self.beats
    }

    pub fn writer_of_beat(&self, beat: &Beat) -> Option<&Writer> {
        self.writers.get(beat.writer.as_ref()?)
    }

    /// Those that no operator has retired.
    pub fn unreadable_heartbeats<'a>(&'a self, controls: &'a Controls) -> impl Iterator<Item = (&'a str, &'a Beat)> {
        let is_retired =
            |name, beat: &Beat| controls.has_retired(name, beat.changed) || controls.has_forced_out(name, beat.changed);
        let open = self.beats.iter().filter(move |(name, beat)| beat.unreadable && !is_retired(name.as_str(), beat));
        open.map(|(name, beat)| (name.as_str(), beat))
    }

    /// The daemons that were lately heard, or have scratch.
    pub fn writers(&self) -> &BTreeMap<WriterKey, Writer> {
        &self.writers
    }

    /// The records under which the prefix's writer has been heard. None means that it is unknown.
    pub fn known_writers(&self, prefix: &Prefix) -> impl Iterator<Item = (WriterKey, &Writer)> {
        WriterKey::candidates(prefix).filter_map(|key| {
            let writer = self.writers.get(&key).filter(|writer| writer.is_known())?;
            Some((key, writer))
        })
    }

    /// Whether a scan that began at `started` could prove some silence which a write to this prefix, or to none, would
    /// break. If not, the scan need not know how new that write is.
    pub fn may_prove_silence(&self, prefix: Option<&Prefix>, started: Timestamp, settings: &Settings) -> bool {
        let Timeouts { host_timeout, cluster_timeout, .. } = settings.timeouts;
        let quiet_from = before(started, cluster_timeout.map_or(host_timeout, |timeout| timeout.min(host_timeout)));
        let earliest_sign = match prefix.filter(|prefix| WriterKey::of(prefix).is_some()) {
            Some(prefix) => self.known_writers(prefix).map(|(_, writer)| writer.last_sign).min(),
            // It may be any cluster's.
            None => self.clusters.values().filter_map(|cluster| cluster.clocks.last_heard).min(),
        };
        earliest_sign.min(self.site.last_heard) <= Some(quiet_from)
    }

    /// The hosts on which a daemon has been heard, each once for every such daemon.
    pub fn known_hosts(&self) -> impl Iterator<Item = &str> {
        self.writers.values().filter(|writer| writer.is_known()).filter_map(Writer::host)
    }

    /// The host in the key or, where keys have none, the one that its daemon was heard on.
    pub fn host_of<'a>(&'a self, prefix: &'a Prefix) -> Option<&'a str> {
        prefix.host().or_else(|| self.writers.get(&WriterKey::of(prefix)?)?.host())
    }

    pub fn hosts_of_writers(&self) -> BTreeMap<WriterKey, String> {
        self.writers.iter().filter_map(|(key, writer)| Some((key.clone(), writer.host()?.into()))).collect()
    }

    /// Hosts all of whose known daemons have missed several rounds, with their last sign of life.
    pub fn silent_hosts(&self, settings: &Settings) -> BTreeMap<&str, Timestamp> {
        let mut hosts: BTreeMap<&str, (Timestamp, bool)> = BTreeMap::new();
        for writer in self.writers.values() {
            let Some((host, cluster)) = writer.host().zip(writer.cluster) else { continue };
            let has_ended = self.clusters.get(&cluster).is_some_and(|cluster| cluster.ended.is_some());
            let (last, silent) = hosts.entry(host).or_insert((writer.last_sign, true));
            *last = writer.last_sign.max(*last);
            *silent &= has_ended || writer.silence() >= LONGEST_GAP.min(settings.timeouts.host_timeout);
        }
        hosts.into_iter().filter_map(|(host, (last, silent))| silent.then_some((host, last))).collect()
    }

    /// The unknown writers that went on writing while views left them out, and that no `resume` has answered: each by
    /// its host if known, with its last such write. While there is one, `orphaned` is suspended.
    pub fn unlisted_writers<'a>(&'a self, controls: &'a Controls) -> impl Iterator<Item = (&'a str, Timestamp)> {
        let open = self.unlisted_writers.iter().filter(|&(_, &at)| Some(at) > controls.resumed);
        open.map(|(key, &at)| (self.name_of(key), at))
    }

    /// The unknown writers that have been left out of a view and wrote after `time`. One that has only just joined has not.
    pub fn suspects(&self, time: Timestamp) -> impl Iterator<Item = &str> {
        let left_out = self.writers.iter().filter(|(_, writer)| !writer.is_known() && writer.left_out.is_some());
        left_out.filter(move |(_, writer)| writer.last_write > Some(time)).map(|(key, _)| self.name_of(key))
    }

    fn name_of<'a>(&'a self, key: &'a WriterKey) -> &'a str {
        self.writers.get(key).and_then(Writer::host).unwrap_or(key.as_str())
    }

    /// The URLs of the coordinators that are not dead, to be asked even if no view lists them. A cluster that spills
    /// elsewhere is asked only for as long as the operator points us to it.
    pub fn remembered_urls(&self) -> Vec<String> {
        let ours = self.coordinators.values().filter(|known| !self.standing(known.cluster).is_contradicted());
        ours.filter_map(|known| known.member.url.clone()).collect()
    }

    /// The coordinators that have been reached at this address or URL.
    pub fn coordinators_at(&self, seat: &str) -> Vec<&Member> {
        self.coordinators.values().filter(|known| known.sits_at(seat)).map(|known| &known.member).collect()
    }

    /// Whether a coordinator at another URL has this daemon's address too, as those of two managed clusters do.
    pub fn has_namesake(&self, daemon: &Member) -> bool {
        let mut others = self.coordinators.values().map(|known| &known.member);
        others.any(|other| (&other.host, other.port) == (&daemon.host, daemon.port) && other.url != daemon.url)
    }

    pub fn clusters(&self) -> Vec<ClusterSummary> {
        let mut coordinators = BTreeMap::<_, Vec<String>>::new();
        for known in self.coordinators.values() {
            coordinators.entry(known.cluster).or_default().push(known.member.address());
        }
        let summary = |(id, coordinators)| {
            let cluster = self.clusters.get(&id)?;
            let heard_lately = |at: Timestamp| self.last_listened.is_none_or(|round| since(round, at) <= LONGEST_GAP);
            let is_heard = cluster.clocks.last_heard.is_some_and(heard_lately);
            Some(ClusterSummary { coordinators, standing: self.standing(id), is_heard })
        };
        coordinators.into_iter().filter_map(summary).collect()
    }

    /// For how long the cluster that must speak for this prefix has not answered at all. Zero if it answers.
    pub fn sleep_of(&self, prefix: &Prefix) -> Duration {
        let living = |id| self.clusters.get(&id).filter(|cluster| cluster.ended.is_none() && self.has_coordinator(id));
        match self.known_writers(prefix).find_map(|(_, writer)| living(writer.cluster?)) {
            Some(own) => own.clocks.silence,
            None => {
                let ours = self.clusters.keys().filter(|&&id| !self.standing(id).is_contradicted());
                ours.filter_map(|&id| living(id))
                    .map(|cluster| cluster.clocks.silence)
                    .fold(self.site.silence, Ord::max)
            }
        }
    }

    /// Judged by the last round, however old: that the stack has stopped listening says nothing about a daemon.
    pub fn awaited(&self, now: Timestamp, settings: &Settings) -> Vec<Awaited> {
        let is_heard = |sign: Timestamp| {
            let may_have_pushed = Some(sign) >= self.last_read || since(now, sign) < BETWEEN_PUSHES;
            settings.polled && Some(sign) >= self.last_poll || !self.beats.is_empty() && may_have_pushed
        };
        let coordinators = self.coordinators.iter().map(|(key, known)| {
            // Its item has been pushed by another since, so it has not merely missed a read.
            let item = known.item.as_ref().and_then(|item| self.beats.get(item));
            let is_succeeded = item.is_some_and(|beat| beat.changed > known.last_sign);
            Awaited {
                key: key.clone(),
                shown: known.member.address(),
                host: Some(known.member.host.clone()),
                url: known.member.url.clone().or_else(|| known.given.first().cloned()),
                last_sign: known.last_sign,
                is_heard: is_heard(known.last_sign) && !is_succeeded,
                is_identified: is_heard(known.identified) && !is_succeeded,
                running: known.running_queries().unwrap_or(0),
            }
        });
        let named = |name: &String, is_url: bool, last_sign, is_heard, is_identified| Awaited {
            key: name.clone(),
            shown: name.clone(),
            host: None,
            url: is_url.then(|| name.clone()),
            last_sign,
            is_heard,
            is_identified,
            running: 0,
        };
        let is_unreadable = |name: &String| self.beats.get(name).is_some_and(|beat| beat.unreadable);
        let unidentified = self.unidentified.iter().filter(|(seat, _)| !is_unreadable(seat)).map(|(seat, spot)| {
            let last_sign = spot.last_answer.unwrap_or(spot.since);
            named(seat, spot.is_given, last_sign, spot.last_answer.is_some_and(is_heard), false)
        });
        let unreadable = self.beats.iter().filter(|(_, beat)| beat.unreadable).map(|(name, beat)| {
            let is_heard = Some(beat.changed) >= self.last_read;
            named(name, false, beat.changed, is_heard, is_heard)
        });
        coordinators.chain(unidentified).chain(unreadable).collect()
    }
}
