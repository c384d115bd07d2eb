//! One round of the deployed sweeper: read the table, scan if that is due, decide, delete, and record.

use std::collections::BTreeMap;

use self::other_roots::OtherScans;
use super::Reaper;
use super::delete::{Decided, Limit, Terms};
use super::journal::{DAYS_KEPT, Journal, Lease};
use super::listing::Recent;
use super::observe::Coverage;
use super::stored_site::{Deployment, StoredSite};
use crate::domain::allowance::day_of;
use crate::domain::facts::Facts;
use crate::domain::overdue::Bounds;
use crate::domain::row::Row;
use crate::domain::rules::{awaits_scan, decide};
use crate::domain::text::Text;
use crate::domain::time::{MINUTE, SECOND, after, before, since};
use crate::ledger::{Ledger, LedgerError, Rows, update};
use crate::report::{Health, Outcome, Report, RootReport};
use crate::site::Site;

mod adopt;
mod other_roots;

impl<L: Ledger> Reaper<'_, L> {
    /// `None` if another sweeper is at work.
    pub async fn sweep(&self, deployment: &Deployment) -> Result<Option<Report>, LedgerError> {
        self.sweep_beside(&[], deployment).await
    }

    /// The same, for a site that has these other roots.
    pub async fn sweep_beside(
        &self,
        others: &[&(Site, L)],
        deployment: &Deployment,
    ) -> Result<Option<Report>, LedgerError> {
        let Some(revision) = self.take_lease().await? else {
            // Pushed heartbeats must be read every minute, also while a long sweep goes on.
            self.observe(&[], Coverage::Some, None).await?;
            return Ok(None);
        };
        let report = self.sweep_alone(others, deployment).await;
        let released = self.ledger.save(&Lease::default(), revision).await;
        report.and_then(|report| released.map(|_| Some(report)))
    }

    /// Returns the revision at which the lease is ours. Most sweeps are over in a moment, so it waits a little.
    async fn take_lease(&self) -> Result<Option<u64>, LedgerError> {
        for _ in 0..5 {
            let (lease, now) = (self.ledger.load::<Lease>().await?, self.clock.now());
            let ours = Lease { until: Some(self.stop.deadline.unwrap_or(after(now, 3 * MINUTE))) };
            if lease.value.until.is_none_or(|until| until <= now) && self.ledger.save(&ours, lease.revision).await? {
                return Ok(Some(lease.revision + 1));
            }
            self.clock.sleep(SECOND).await;
        }
        Ok(None)
    }

    async fn sweep_alone(&self, others: &[&(Site, L)], deployment: &Deployment) -> Result<Report, LedgerError> {
        let (mut health, mut scan_error) = (Health::default(), None);
        let mut journal = self.open_journal(deployment).await?;
        let Rows { mut rows, strays, unreadable } = self.ledger.rows(self.scope).await?;
        journal.last_event =
            rows.iter().filter(|row| row.notes.size.is_none()).map(|row| row.last_write).max().max(journal.last_event);
        let other_scans = self.note_other_roots(others).await?;
        let mut facts = self.observe(&rows, Coverage::All, other_scans.with(journal.scan)).await?;

        if self.scan_is_due(&journal, &other_scans, &facts, &rows) {
            health.scanned = true;
            let mut unjudged = Vec::new();
            scan_error = self.adopt(&mut journal, &facts.liveness, &mut rows, &unreadable, &mut unjudged).await.err();
            // A prefix whose row cannot be read gets no verdict, but its writes are signs of its writer's life.
            let judged = rows.len();
            rows.extend(unjudged);
            facts = self.observe(&rows, Coverage::All, other_scans.with(journal.scan)).await?;
            rows.truncate(judged);
        }
        health.new_contradictions = self.check_contradictions(&mut facts).await?;
        self.assess(&facts, &mut health);
        health.unreadable.extend(unreadable.iter().map(|(key, cause)| format!("row {}: {cause}", Text(key))));

        let (settings, scan_interval, now) = (&self.site.settings, self.site.options.scan_interval, self.clock.now());
        let verdicts = decide(&facts, settings, now, rows);
        let bounds = Bounds { facts: &facts, settings, scan_interval, now };
        journal.waits.note(&verdicts, &bounds);
        health.overdue = journal.waits.overdue(&verdicts, &bounds);
        let hosts = std::mem::take(&mut journal.host_directories);
        let limit = self.site.options.max_delete_bytes.map(|most| Limit::Day { most, days: &journal.days });
        let terms = Terms { orders: self.ledger, chosen: &|_, _| true, rules_clock: self.clock };
        let doubled = self.site.doubled_directory().filter(|_| facts.liveness.last_write().is_none());
        let writers_hosts = facts.liveness.hosts_of_writers();
        let deletes = self.delete(Decided { facts, verdicts, hosts, recent: Recent::default() }, terms, limit).await;
        health.paused |= deletes.overrun.is_some();
        health.paused_by_limit |= deletes.overrun.is_some();
        health.new_contradictions += deletes.contradictions;
        let clock_error = self.check_clock().err().filter(|_| !deletes.failures.contains_key("clock"));
        let mut errors = BTreeMap::from_iter(deletes.problems().map(|(kind, line)| (format!("delete {kind}"), line)));
        errors.extend(scan_error.map(|line| ("adopt".into(), line)));
        errors.extend(clock_error.map(|line| ("time".into(), line)));
        let root = RootReport { root: self.scope.root.clone(), error: None, foreign: journal.foreign.clone(), deletes };
        let mut report = Report::new(now, self.site.is_dry_run(), vec![root], writers_hosts);
        (report.errors, report.warnings, report.health) = (errors, self.store.warnings(), health);
        report.warnings.extend(doubled);
        // They are from another root or layout, and no rule can ever apply to them.
        for (key, last_write) in strays.iter().take_while(|_| !self.must_stop()) {
            self.ledger.drop_row(key, *last_write).await?;
        }
        self.close_journal(journal, &report, others).await?;
        Ok(report)
    }

    async fn open_journal(&self, deployment: &Deployment) -> Result<Journal, LedgerError> {
        let mut journal = self.ledger.load::<Journal>().await?.value;
        let site = StoredSite::new(self.site, deployment);
        if !journal.site.as_ref().is_some_and(|last| last.scans_as(&site)) {
            journal = Journal { days: journal.days, first_sweep: Some(self.clock.now()), ..Journal::default() };
        }
        journal.site = Some(site);
        Ok(journal)
    }

    fn scan_is_due(&self, journal: &Journal, others: &OtherScans, facts: &Facts, rows: &[Row]) -> bool {
        let now = self.clock.now();
        let waiting = rows.iter().filter(|row| self.postponement(row).is_none());
        journal.unfinished_scan.is_some()
            || journal.scan.is_none_or(|scan| since(now, scan.started) >= self.site.options.scan_interval)
            || journal.scan.is_some_and(|scan| others.call_for_one_after(scan))
            || others.are_all_there() && awaits_scan(facts, &self.site.settings, now, waiting)
    }

    fn assess(&self, Facts { liveness, controls, .. }: &Facts, health: &mut Health) {
        let now = self.clock.now();
        let census = liveness.census(controls, &self.site.settings);
        health.census_gaps = census.gaps(now);
        let lately = before(now, self.site.settings.timeouts.query_grace.max(5 * MINUTE));
        health.blind_while_writing = census.is_blind_to_writes_after(lately, now);
        let wrong =
            liveness.clusters().into_iter().filter(|cluster| cluster.is_heard && cluster.standing.is_contradicted());
        health.wrong_clusters = wrong.filter_map(|cluster| cluster.doubt(&self.scope.root)).collect();
        health.silent_hosts = liveness.silent_hosts(&self.site.settings).len();
        health.unlisted_writers = liveness.unlisted_writers(controls).count();
        health.paused = controls.pause.is_some();
        health.paused_by_contradiction = controls.pause.as_ref().is_some_and(|pause| pause.contradiction.is_some());
        health.paused_by_limit = controls.pause.as_ref().is_some_and(|pause| pause.overrun.is_some());
        health.unreadable = liveness
            .unreadable_heartbeats(controls)
            .map(|(name, beat)| format!("heartbeat {}: {}", Text(name), beat.problem.as_deref().unwrap_or_default()))
            .collect();
    }

    async fn close_journal(
        &self,
        mut journal: Journal,
        report: &Report,
        others: &[&(Site, L)],
    ) -> Result<(), LedgerError> {
        let now = self.clock.now();
        journal.last_sweep = Some(now);
        journal.problems = report.problems();
        if report.health.scanned {
            journal.warnings.clone_from(&report.warnings);
        }
        // One that has been listed is not tried again before the next scan, so that it costs no request every minute.
        let hosts = report.host_markers().map(|(_, host)| host);
        let hosts =
            hosts.filter(|host| !host.listed || matches!(host.outcome, Outcome::WouldDelete | Outcome::Unfinished));
        journal.host_directories = hosts.map(|host| host.directory.clone()).collect();
        let saved = update(self.ledger, async |stored: &mut Journal| {
            // The stored totals outlive a change of root, and another sweeper may have added to them if the lease ran out.
            let Journal { days, mut lifetime, .. } = std::mem::take(stored);
            lifetime.add(report, &days, others.iter().map(|(site, _)| &site.scope.root), now);
            *stored = Journal { days, lifetime, ..journal.clone() };
            let day = stored.days.entry(day_of(now)).or_default();
            let (size, count) = match report.is_dry_run {
                false => (&mut day.freed, &mut day.deleted_prefixes),
                true => (&mut day.would_free, &mut day.would_delete_prefixes),
            };
            *size += report.totals.freed.size;
            *count += report.totals.completed;
            while stored.days.len() > DAYS_KEPT {
                stored.days.pop_first();
            }
            Ok(())
        });
        saved.await.map(drop)
    }
}
