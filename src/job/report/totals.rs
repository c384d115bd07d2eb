//! The sums of a sweep. Nothing else adds them up.

use super::deletes::{DeleteReport, Outcome};
use crate::domain::tally::Tally;

/// In a dry run, what would have gone counts as freed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Totals {
    /// In whole or in part, the markers of empty hosts aside.
    pub freed: Tally,
    /// The bytes that went behind a delete marker. They are not in `freed`.
    pub still_billed: u64,
    pub kept: Tally,
    pub failed: Tally,
    pub not_reached: Tally,
    /// On a local disk: the files of ended queries, which are never deleted.
    pub leftovers: Tally,
    /// The prefixes that were freed whole.
    pub completed: u64,
    pub freed_markers: u64,
    /// The prefixes that are still there.
    pub tracked: u64,
    /// Due prefixes that are left for a later sweep.
    pub backlog: u64,
    /// One that waits to be tried again is still failing, and an alarm must not clear in between.
    pub failing: u64,
}

impl Totals {
    pub(super) fn add(&mut self, deletes: &DeleteReport) {
        for prefix in &deletes.prefixes {
            let (outcome, left) = (&prefix.outcome, prefix.size().less(prefix.deleted));
            if prefix.deleted.objects > 0 {
                self.freed.add(prefix.freed());
            }
            self.still_billed = self.still_billed.saturating_add(prefix.still_billed);
            match outcome {
                Outcome::Failed(_) => self.failed.add(left),
                Outcome::Kept | Outcome::NotChosen => self.kept.add(left),
                _ if outcome.is_postponed() => self.not_reached.add(left),
                _ if prefix.leftover_size.objects > 0 => self.leftovers.add(prefix.leftover_size),
                _ => {}
            }
            let has_failed_before = outcome.is_postponed() && prefix.row().notes.retry.is_some();
            self.completed += u64::from(outcome.is_freed());
            self.tracked += u64::from(!matches!(outcome, Outcome::Deleted | Outcome::AlreadyEmpty));
            self.backlog += u64::from(matches!(outcome, Outcome::Unfinished | Outcome::BackingOff));
            self.failing += u64::from(has_failed_before || matches!(outcome, Outcome::Failed(_)));
        }
        self.freed_markers += deletes.hosts.iter().filter(|marker| marker.outcome.is_freed()).count() as u64;
    }
}
