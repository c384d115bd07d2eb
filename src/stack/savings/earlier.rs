//! What went before the monthly totals began, from an earlier release's daily totals and audit records.
//!
//! | a day that has | counts |
//! |---|---|
//! | both | its total, split by the records' reasons as far as they go |
//! | only a total | that, with no reason |
//! | only records, before the first total | those |

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::domain::allowance::day_of;
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::row::Size;
use crate::domain::time::{HOUR, MINUTE, after};
use crate::job::journal::Day;
use crate::job::lifetime::Freed;

#[derive(Default)]
pub struct Earlier {
    days: BTreeMap<String, Day>,
    recorded: BTreeMap<String, Vec<Freed>>,
    oldest_record: Option<Timestamp>,
    /// What an unfinished delete left, by its prefix, until the record of that delete comes.
    left: BTreeMap<String, Size>,
    /// The deletes of one instant. Records of the same time come in any order, so they wait for the rest.
    waiting: Vec<AuditRecord>,
}

fn start_of(date: &str) -> Option<Timestamp> {
    format!("{date}T00:00:00Z").parse().ok()
}

impl Earlier {
    pub fn new(days: BTreeMap<String, Day>) -> Self {
        Self { days, ..Self::default() }
    }

    /// Records come newest first. One-shot sweeps and the markers of empty hosts are in no total.
    pub fn note(&mut self, record: AuditRecord) {
        if record.by.is_some() || record.query.is_none() {
            return;
        }
        if self.oldest_record.replace(record.at) != Some(record.at) {
            self.count_waiting();
        }
        match record.act {
            Act::Unfinished => {
                self.left.insert(record.prefix, Size { objects: record.objects, bytes: record.bytes });
            }
            Act::Delete | Act::WouldDelete => self.waiting.push(record),
        }
    }

    fn count_waiting(&mut self) {
        for AuditRecord { at, act, prefix, reason, objects, bytes, .. } in std::mem::take(&mut self.waiting) {
            let left = self.left.remove(&prefix);
            let (prefixes, size) = (u64::from(left.is_none()), Size { objects, bytes }.less(left.unwrap_or_default()));
            // A sweep is in the total of the day on which it ended, so the first total may have this record.
            let date = Some(day_of(after(at, 3 * MINUTE))).filter(|date| self.days.keys().next() == Some(date));
            let of_day = self.recorded.entry(date.unwrap_or_else(|| day_of(at))).or_default();
            Freed { at, reason: Some(reason), is_dry_run: act == Act::WouldDelete, prefixes, size }.add_to(of_day);
        }
    }

    /// From when there is something to count.
    pub fn began(&self, first_sweep: Option<Timestamp>) -> Option<Timestamp> {
        let first_day = self
            .days
            .keys()
            .next()
            .and_then(|date| first_sweep.filter(|&first| day_of(first) == *date).or_else(|| start_of(date)));
        first_day.into_iter().chain(self.oldest_record).min()
    }

    /// Nothing of it went after `until`.
    pub fn finish(mut self, until: Timestamp) -> Vec<Freed> {
        self.count_waiting();
        let mut all = Vec::new();
        for (date, day) in &self.days {
            let (recorded, Some(start)) = (self.recorded.remove(date).unwrap_or_default(), start_of(date)) else {
                continue;
            };
            let totals = [(false, day.deleted_prefixes, day.freed), (true, day.would_delete_prefixes, day.would_free)];
            for (is_dry_run, prefixes, size) in totals {
                let at = after(start, 12 * HOUR).min(until).max(start);
                let mut rest = Freed { at, reason: None, is_dry_run, prefixes, size };
                for one in recorded.iter().filter(|one| one.is_dry_run == is_dry_run) {
                    let (prefixes, size) = (one.prefixes.min(rest.prefixes), one.size.less(one.size.less(rest.size)));
                    (rest.prefixes, rest.size) = (rest.prefixes - prefixes, rest.size.less(size));
                    all.push(Freed { prefixes, size, ..*one });
                }
                all.push(rest);
            }
        }
        let first_day = self.days.keys().next();
        let older = self.recorded.into_iter().filter(|(date, _)| first_day.is_none_or(|first| date < first));
        all.extend(older.flat_map(|(_, recorded)| recorded));
        all.retain(|one| one.prefixes > 0 || one.size != Size::default());
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::audit::{Attribution, Reason};
    use crate::domain::id::QueryId;

    fn record(time: &str, act: Act, bytes: u64) -> AuditRecord {
        let at = format!("2026-01-{time}:00Z").parse().unwrap();
        let (root, prefix, host, daemon, evidence, by) = Default::default();
        let (query, reason) = (Some(QueryId::new("q")), Reason::HostDead);
        AuditRecord {
            sweep: None,
            at,
            act,
            root,
            prefix,
            query,
            host,
            daemon,
            reason,
            evidence,
            last_write: at,
            objects: 0,
            bytes,
            by,
        }
    }

    /// The bytes with a reason, and those without.
    fn counted(days: &[(&str, u64)], records: Vec<AuditRecord>) -> [u64; 2] {
        let day = |bytes| Day { freed: Size { objects: 0, bytes }, ..Day::default() };
        let mut earlier =
            Earlier::new(days.iter().map(|&(date, bytes)| (format!("2026-01-{date}"), day(bytes))).collect());
        records.into_iter().for_each(|record| earlier.note(record));
        let all = earlier.finish(Timestamp::MAX);
        [true, false].map(|has| all.iter().filter(|one| one.reason.is_some() == has).map(|one| one.size.bytes).sum())
    }

    #[test]
    fn records_explain_a_days_total_and_add_only_what_is_older_than_all_totals() {
        let records = vec![
            record("11T09:00", Act::Delete, 90),
            record("10T09:00", Act::Delete, 4),
            record("02T09:00", Act::Delete, 100),
        ];
        assert_eq!(counted(&[("10", 7), ("11", 20)], records), [124, 3]);
    }

    #[test]
    fn a_sweep_across_midnight_is_counted_once() {
        assert_eq!(counted(&[("10", 7)], vec![record("09T23:59", Act::Delete, 7)]), [7, 0]);
        assert_eq!(counted(&[("08", 0), ("10", 7)], vec![record("09T23:59", Act::Delete, 7)]), [0, 7]);
    }

    #[test]
    fn what_a_delete_left_and_what_a_one_shot_sweep_freed_are_not_counted() {
        let by_hand = AuditRecord { by: Some(Attribution::default()), ..record("03T09:00", Act::Delete, 100) };
        let records = vec![by_hand, record("02T09:00", Act::Delete, 9), record("02T09:00", Act::Unfinished, 4)];
        assert_eq!(counted(&[], records), [5, 0]);
    }
}
