//! Scratch that is kept well past its time bound, whatever the cause.
//!
//! A query's end is not known, so a wait counts from the first sweep that found no evidence either way. Noting that for
//! every prefix would cost a write each; the few that have been written least lately stand for the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::liveness::{Census, RECENT};
use super::row::Size;
use super::time::{MINUTE, since};
use super::verdict::{Evidence, Missing, Verdict};

/// How many prefixes are followed for each kind of missing evidence, and in all.
const MOST_OF_A_KIND: usize = 4;
const MOST_FOLLOWED: usize = 40;
/// What the documented bounds add for the rounds, and half an hour more.
const MARGIN: Duration = Duration::from_secs(38 * MINUTE.as_secs());

/// For how long some prefixes have waited while their cluster was awake, by key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Waits {
    at: Timestamp,
    waited: BTreeMap<String, Duration>,
}

/// The prefixes that are overdue for want of one piece of evidence.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Overdue {
    pub missing: Missing,
    pub waited: Duration,
    pub prefixes: u64,
    pub size: Size,
    pub example: String,
}

/// What it takes to judge a wait: a census, and the gaps in it.
pub struct Bounds<'a> {
    pub census: Census<'a>,
    pub gaps: Vec<Missing>,
    scan_interval: Duration,
    pub now: Timestamp,
}

impl<'a> Bounds<'a> {
    pub fn new(census: Census<'a>, scan_interval: Duration) -> Self {
        Self { gaps: census.gaps(), now: census.now, census, scan_interval }
    }

    /// What the prefix waits for, unless it is held, in use or due.
    fn missing(&self, verdict: &Verdict) -> Option<Missing> {
        match verdict.evidence() {
            Evidence::Lacking { missing, .. } => Some(missing.clone()),
            Evidence::Listed { coordinator, at } | Evidence::Unsure { coordinator, at }
                if since(self.now, *at) > RECENT =>
            {
                Some(Missing::Answer(coordinator.clone()))
            }
            Evidence::Written { at, .. } if *at > self.now => Some(Missing::PastDate),
            _ => None,
        }
    }

    fn usual(&self) -> Duration {
        let timeouts = self.census.settings.timeouts;
        timeouts.query_grace.max(timeouts.host_timeout).max(self.scan_interval) + MARGIN
    }

    /// Scratch may wait for the orphan age, unless something is broken and its writer is heard, or would be but for
    /// a refused login.
    fn limit(&self, verdict: &Verdict, missing: &Missing) -> Duration {
        let writers = self.census.writers_of(&verdict.row().prefix);
        let is_heard =
            writers.iter().any(|writer| writer.is_heard(self.now) || matches!(missing, Missing::Identity(_)));
        let is_gap = missing.place().is_some_and(|place| self.gaps.iter().any(|gap| gap.place() == Some(place)));
        let is_broken = is_gap || *missing == Missing::PastDate;
        self.usual() + if is_heard && is_broken { Duration::ZERO } else { self.census.settings.timeouts.orphan_age }
    }

    /// A suspended cluster's scratch has until the cluster timeout.
    fn is_asleep(&self) -> bool {
        let sleep = self.census.liveness.silence();
        !sleep.is_zero() && self.census.settings.timeouts.cluster_timeout.is_none_or(|timeout| sleep < timeout)
    }
}

impl Waits {
    /// Takes in the verdicts of one sweep.
    pub fn note(&mut self, verdicts: &[Verdict], bounds: &Bounds) {
        let elapsed = since(bounds.now, std::mem::replace(&mut self.at, bounds.now));
        let mut waiting: Vec<_> =
            verdicts.iter().filter_map(|verdict| Some((verdict, bounds.missing(verdict)?))).collect();
        let waited = |verdict: &Verdict| self.waited.get(verdict.row().prefix.key()).copied();
        waiting.sort_by_cached_key(|(verdict, _)| (std::cmp::Reverse(waited(verdict)), verdict.row().last_write));
        let (mut kinds, mut followed) = (BTreeMap::<Missing, usize>::new(), BTreeMap::new());
        for (verdict, missing) in waiting {
            let of_kind = kinds.entry(missing).or_default();
            *of_kind += 1;
            if *of_kind <= MOST_OF_A_KIND && followed.len() < MOST_FOLLOWED {
                let more = if bounds.is_asleep() { Duration::ZERO } else { elapsed };
                let total = waited(verdict).map_or(Duration::ZERO, |waited| waited + more);
                followed.insert(verdict.row().prefix.key().to_owned(), total);
            }
        }
        self.waited = followed;
    }

    pub fn overdue(&self, verdicts: &[Verdict], bounds: &Bounds) -> Vec<Overdue> {
        let mut kinds: BTreeMap<Missing, Overdue> = BTreeMap::new();
        for verdict in verdicts {
            let key = verdict.row().prefix.key();
            let Some(&waited) = self.waited.get(key) else { continue };
            let Some(missing) = bounds.missing(verdict) else { continue };
            if waited > bounds.limit(verdict, &missing) && !bounds.is_asleep() {
                let (prefixes, size) = Default::default();
                kinds.entry(missing.clone()).or_insert(Overdue {
                    missing,
                    waited,
                    prefixes,
                    size,
                    example: key.into(),
                });
            }
        }
        if kinds.is_empty() {
            return Vec::new();
        }
        for (verdict, missing) in verdicts.iter().filter_map(|verdict| Some((verdict, bounds.missing(verdict)?))) {
            let Some(kind) = kinds.get_mut(&missing) else { continue };
            let row = verdict.row();
            if missing == Missing::PastDate || since(bounds.now, row.last_write) > bounds.usual() {
                kind.prefixes += 1;
                kind.size += row.notes.size.unwrap_or_default();
            }
        }
        kinds.into_values().collect()
    }
}
