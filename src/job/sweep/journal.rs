//! A root's journal, at the start and at the end of a sweep.

use crate::domain::allowance::day_of;
use crate::domain::prefix::Root;
use crate::domain::tally::Day;
use crate::job::Reaper;
use crate::job::journal::{DAYS_KEPT, Journal};
use crate::job::report::{Outcome, Report, Totals};
use crate::ledger::{Ledger, LedgerError, Stored, update_from};
use crate::site::stored::{Queues, StoredSite};

impl<L: Ledger> Reaper<'_, L> {
    /// Also returns the site as the last sweep had it.
    pub(super) fn open_journal(&self, mut journal: Journal, queues: &Queues) -> (Journal, Option<StoredSite>) {
        let (last_site, site) = (journal.site.take(), StoredSite::new(self.site, queues));
        if !last_site.as_ref().is_some_and(|last| last.scans_as(&site)) {
            journal = Journal { days: journal.days, first_sweep: Some(self.clock.now()), ..Journal::default() };
        }
        journal.site = Some(site);
        (journal, last_site)
    }

    pub(super) async fn close_journal<'r>(
        &self,
        mut journal: Journal,
        as_opened: Stored<Journal>,
        report: &Report,
        other_roots: impl Iterator<Item = &'r Root> + Clone,
    ) -> Result<(), LedgerError> {
        let now = self.clock.now();
        journal.last_sweep = Some(now);
        journal.problems = report.problems();
        journal.findings = report.findings.record();
        if report.health.scanned {
            journal.warnings.clone_from(&report.warnings);
        }
        // One that has been listed is not tried again before the next scan, so that it costs no request every minute.
        let hosts = report.host_markers().map(|(_, host)| host);
        let hosts =
            hosts.filter(|host| !host.listed || matches!(host.outcome, Outcome::WouldDelete | Outcome::Unfinished));
        journal.host_directories = hosts.map(|host| host.directory.clone()).collect();
        let saved = update_from(self.ledger, Some(as_opened), async |stored: &mut Journal| {
            // The stored totals outlive a change of root, and another sweeper may have added to them if the lease ran out.
            let Journal { days, mut lifetime, .. } = std::mem::take(stored);
            lifetime.add(report, &days, other_roots.clone(), now);
            *stored = Journal { days, lifetime, ..journal.clone() };
            let day = stored.days.entry(day_of(now)).or_default();
            let Totals { freed, completed, still_billed, .. } = report.totals;
            if report.is_dry_run {
                *day += Day { would_free: freed.size, would_delete_prefixes: completed, ..Day::default() };
            } else {
                *day += Day { freed: freed.size, deleted_prefixes: completed, still_billed, ..Day::default() };
            }
            while stored.days.len() > DAYS_KEPT {
                stored.days.pop_first();
            }
            Ok(())
        });
        saved.await.map(drop)
    }
}
