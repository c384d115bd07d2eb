//! The documents in the ledger, and the types of those that the rules do not read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lifetime::Lifetime;
use super::scan::Progress;
use crate::domain::alert::Alerts;
use crate::domain::facts::{HostDirectory, Scan};
use crate::domain::finding::RecordedFinding;
use crate::domain::liveness::{Liveness, earlier};
use crate::domain::overdue::Waits;
use crate::domain::scan::Foreign;
use crate::domain::scan_budget::{EarlyScans, ScanCost};
use crate::domain::tally::Day;
use crate::ledger::StoredDocument;
use crate::site::Site;
use crate::site::fleet::Sites;
use crate::site::stored::{StoredSite, StoredStack};

/// Daily totals are kept for this many days: enough for this month and the last.
pub const DAYS_KEPT: usize = 70;

impl StoredDocument for Liveness {
    const NAME: &'static str = "watch";
    const FORMAT: u64 = 3;

    fn from_json(format: u64, json: &[u8]) -> serde_json::Result<Self> {
        if format < Self::FORMAT {
            serde_json::from_slice::<earlier::Watch>(json).map(Into::into)
        } else {
            serde_json::from_slice(json)
        }
    }
}

impl StoredDocument for Journal {
    const NAME: &'static str = "journal";
}

impl StoredDocument for Lease {
    const NAME: &'static str = "lease";
}

impl StoredDocument for Sites {
    const NAME: &'static str = "sites";
}

impl StoredDocument for StoredStack {
    const NAME: &'static str = "stack";
}

impl StoredDocument for Alerts {
    const NAME: &'static str = "alerts";
}

impl StoredDocument for Enabled {
    const NAME: &'static str = "events";
}

/// What `events enable` did. A bucket's EventBridge switch does not say who turned it on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Enabled {
    /// When it last changed the bucket. Writes before then are owed no event.
    pub at: Option<Timestamp>,
    /// A bucket on which it turned EventBridge on, and any others.
    pub event_bridge: Option<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub more_event_bridges: BTreeSet<String>,
}

impl Enabled {
    pub fn switched_buckets(&self) -> impl Iterator<Item = &String> {
        self.event_bridge.iter().chain(&self.more_event_bridges)
    }

    pub fn has_switched(&self, bucket: &str) -> bool {
        self.switched_buckets().any(|known| known == bucket)
    }

    pub fn set_switched(&mut self, bucket: &str, is_ours: bool) {
        let others = self.switched_buckets().filter(|known| *known != bucket).cloned();
        let mut all: BTreeSet<String> = others.chain(is_ours.then(|| bucket.into())).collect();
        (self.event_bridge, self.more_event_bridges) = (all.pop_first(), all);
    }
}

/// What the sweeper has done and where it goes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    #[serde(rename = "setup")]
    pub site: Option<StoredSite>,
    pub first_sweep: Option<Timestamp>,
    pub last_sweep: Option<Timestamp>,
    /// What failed in the last sweep, one line for each kind.
    pub problems: Vec<String>,
    /// What the store would not list when it was last asked, such as versions.
    pub warnings: Vec<String>,
    /// The last sweep's failures. The alerts are made from them.
    #[serde(rename = "failures", skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<RecordedFinding>,
    /// The newest write that the table learned of from an event.
    pub last_event: Option<Timestamp>,
    /// The newest write that only a scan found, although its event should have come by then.
    pub last_missed_event: Option<Timestamp>,
    pub scan: Option<Scan>,
    pub unfinished_scan: Option<Progress>,
    pub scan_cost: ScanCost,
    /// Only in the journal of a site's first root.
    pub early_scans: EarlyScans,
    pub foreign: Foreign,
    pub host_directories: Vec<HostDirectory>,
    pub waits: Waits,
    /// By UTC date, as `2026-01-31`.
    pub days: BTreeMap<String, Day>,
    pub lifetime: Lifetime,
}

impl Journal {
    /// From one regular scan to the next.
    pub fn scan_interval(&self, site: &Site) -> Duration {
        self.scan_cost.interval(site.options.scan_interval)
    }
}

/// The daily totals of several roots together.
pub fn sum_of_days<'j>(journals: impl IntoIterator<Item = &'j Journal>) -> BTreeMap<String, Day> {
    let mut days: BTreeMap<String, Day> = BTreeMap::new();
    for (date, day) in journals.into_iter().flat_map(|journal| &journal.days) {
        *days.entry(date.clone()).or_default() += *day;
    }
    days
}

/// Saves two sweepers from doing the same work. Nothing else depends on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub until: Option<Timestamp>,
}
