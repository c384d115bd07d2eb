//! The totals that a journal keeps for good, by month and reason.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::audit::Reason;
use crate::domain::prefix::Root;
use crate::domain::row::Size;
use crate::domain::tally::{Day, Month};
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

/// What went for one reason, or would have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Freed {
    /// When its average byte went, which is enough to tell how much storage was avoided since.
    pub at: Timestamp,
    /// `None` where only a daily total is left.
    pub reason: Option<Reason>,
    pub is_dry_run: bool,
    /// Those that went whole.
    pub prefixes: u64,
    pub size: Size,
}

impl Freed {
    /// Adds it to the entry of its month, reason and mode.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let kind = |one: &Self| (Month::of(one.at), one.reason, one.is_dry_run);
        let Some(sum) = all.iter_mut().rfind(|sum| kind(sum) == kind(&self)) else { return all.push(self) };
        sum.size += self.size;
        sum.prefixes = sum.prefixes.saturating_add(self.prefixes);
        let share = self.size.bytes as f64 / sum.size.bytes.max(1) as f64;
        let shift = (self.at.as_second() - sum.at.as_second()) as f64 * share;
        sum.at = Timestamp::from_second(sum.at.as_second() + shift.round() as i64).unwrap_or(sum.at);
    }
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
        for prefix in report.items().map(|item| item.prefix) {
            let prefixes = u64::from(prefix.outcome.is_freed());
            if prefixes > 0 || prefix.deleted.objects > 0 {
                let reason = prefix.condemned_for.or(Some(prefix.verdict.reason()));
                Freed { at: now, reason, is_dry_run: report.is_dry_run, prefixes, size: prefix.freed() }
                    .add_to(&mut self.months);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_keeps_the_time_of_its_average_byte_and_nothing_of_another_month_or_mode() {
        let mut all = Vec::new();
        for (day, bytes, is_dry_run) in
            [("01-01", 3, false), ("01-09", 1, false), ("01-09", 5, true), ("02-01", 7, false)]
        {
            let (at, size) = (format!("2026-{day}T00:00:00Z").parse().unwrap(), Size { objects: 1, bytes });
            Freed { at, reason: Some(Reason::HostDead), is_dry_run, prefixes: 1, size }.add_to(&mut all);
        }
        let shown: Vec<_> = all.iter().map(|one| format!("{} {}", one.at.strftime("%m-%d"), one.size.bytes)).collect();
        assert_eq!(shown, ["01-03 4", "01-09 5", "02-01 7"]);
    }
}
