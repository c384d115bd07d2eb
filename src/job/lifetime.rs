//! The totals that a journal keeps for good, by month and reason.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::freed::Freed;
use crate::domain::prefix::Root;
use crate::domain::tally::Day;
use crate::job::report::Report;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lifetime {
    /// Every sweep from then on is in `months`. `None` in the journal of a release that kept only days.
    pub since: Option<Timestamp>,
    /// The daily totals that such a release had left by then.
    pub earlier: BTreeMap<String, Day>,
    /// One for each month, reason and mode in which something went.
    pub months: Vec<Freed>,
    /// All the roots that the site has had beside this one. Their journals can only be found by their roots.
    pub other_roots: BTreeSet<String>,
}

impl Lifetime {
    /// `days` must not have this sweep yet.
    pub fn add<'a>(
        &mut self,
        report: &Report,
        days: &BTreeMap<String, Day>,
        others: impl Iterator<Item = &'a Root>,
        now: Timestamp,
    ) {
        if self.since.is_none() {
            (self.since, self.earlier) = (Some(report.at), days.clone());
        }
        self.other_roots.extend(others.map(Root::url));
        for freed in report.items().filter_map(|item| item.prefix.total(now, report.is_dry_run)) {
            freed.add_to(&mut self.months);
        }
    }
}
