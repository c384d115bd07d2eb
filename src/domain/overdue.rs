//! Scratch that is kept well past its time bound, whatever the cause.
//!
//! A query's end is not known, so a wait counts from the first sweep that found no evidence either way. Noting that for
//! every prefix would cost a write each; the few that have been written least lately stand for the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::liveness::LONGEST_GAP;
use super::row::Size;
use super::settings::Settings;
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

/// What it takes to judge a wait.
pub struct Bounds<'a> {
    pub facts: &'a Facts,
    pub settings: &'a Settings,
    pub scan_interval: Duration,
    pub now: Timestamp,
}

impl Bounds<'_> {
    /// What the prefix waits for, unless it is held, in use or due.
    fn missing(&self, verdict: &Verdict) -> Option<Missing> {
        match verdict.evidence() {
            Evidence::Lacking { missing, .. } => Some(missing.clone()),
            Evidence::Listed { coordinator, at } if since(self.now, *at) > LONGEST_GAP => {
                Some(Missing::Answer(coordinator.clone()))
            }
            Evidence::Written { at, .. } if *at > self.now => Some(Missing::PastDate),
            _ => None,
        }
    }

    fn usual(&self) -> Duration {
        self.settings.timeouts.query_grace.max(self.settings.timeouts.host_timeout).max(self.scan_interval) + MARGIN
    }

    /// An unknown writer's scratch waits for the orphan age, and so may that of hosts which fell silent together.
    fn limit(&self, verdict: &Verdict) -> Duration {
        let is_known = self.facts.liveness.known_writers(&verdict.row().prefix).next().is_some();
        let is_timed = matches!(verdict.evidence(), Evidence::Lacking { due: Some(_), .. });
        self.usual() + if is_known && !is_timed { Duration::ZERO } else { self.settings.timeouts.orphan_age }
    }

    /// A suspended cluster's scratch has until the cluster timeout.
    fn is_asleep(&self, verdict: &Verdict) -> bool {
        let sleep = self.facts.liveness.sleep_of(&verdict.row().prefix);
        !sleep.is_zero() && self.settings.timeouts.cluster_timeout.is_none_or(|timeout| sleep < timeout)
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
                let more = if bounds.is_asleep(verdict) { Duration::ZERO } else { elapsed };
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
            if waited > bounds.limit(verdict) && !bounds.is_asleep(verdict) {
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
