//! One round of the deployed sweeper, for a whole site: read the table, scan if that is due, decide, delete, and record.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use jiff::Timestamp;

use super::Reaper;
use super::delete::{Decided, Limit, Terms};
use super::journal::{Journal, Lease};
use super::listing::Recent;
use super::observe::note_rows;
use super::stored_site::{Deployment, StoredSite};
use crate::domain::controls::Controls;
use crate::domain::facts::{Facts, Scan};
use crate::domain::liveness::Liveness;
use crate::domain::overdue::Bounds;
use crate::domain::rules::{Rules, decide};
use crate::domain::text::Text;
use crate::domain::time::{MINUTE, SECOND, after, since};
use crate::domain::verdict::{Missing, Verdict};
use crate::domain::writes::Writes;
use crate::ledger::{Ledger, LedgerError, Rows, update};
use crate::report::{Health, Report, RootReport};

mod adopt;
mod health;
mod journal;

/// One root, in the course of a sweep.
struct RootSweep<'a, L> {
    reaper: &'a Reaper<'a, L>,
    journal: Journal,
    /// As the last sweep had it.
    last_site: Option<StoredSite>,
    rows: Rows,
    /// `None` unless this sweep has scanned.
    scanned: Option<Result<(), String>>,
}

/// `reapers` has one for each root. So has the result, which is empty if another sweeper is at work.
pub async fn sweep_site<L: Ledger>(
    reapers: &[Reaper<'_, L>],
    deployment: &Deployment,
) -> Result<Vec<Report>, LedgerError> {
    let Some(first) = reapers.first() else { return Ok(Vec::new()) };
    let site = SiteSweep { first, reapers };
    let Some(revision) = first.take_lease().await? else {
        // Pushed heartbeats must be read every minute, also while a long sweep goes on.
        let end_round = |liveness: &mut Liveness, controls: &Controls, now| site.end_round(liveness, controls, now);
        first.listen(|liveness| site.bind(liveness), end_round).await?;
        return Ok(Vec::new());
    };
    let reports = site.sweep(deployment).await;
    let released = first.ledger.save(&Lease::default(), revision).await;
    reports.and_then(|reports| released.map(|_| reports))
}

impl<L: Ledger> Reaper<'_, L> {
    /// For a site that has only this root. `None` if another sweeper is at work.
    pub async fn sweep(&self, deployment: &Deployment) -> Result<Option<Report>, LedgerError> {
        Ok(sweep_site(std::slice::from_ref(self), deployment).await?.pop())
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
}

struct SiteSweep<'a, L> {
    /// Its ledger has what the site has once.
    first: &'a Reaper<'a, L>,
    reapers: &'a [Reaper<'a, L>],
}

impl<'a, L: Ledger> SiteSweep<'a, L> {
    async fn sweep(&self, deployment: &Deployment) -> Result<Vec<Report>, LedgerError> {
        let open = async |reaper: &'a Reaper<'a, L>| {
            // The journal first: a scan's rows are stored before it is.
            let (journal, last_site) = reaper.open_journal(deployment).await?;
            Ok(RootSweep::new(reaper, journal, last_site, reaper.ledger.rows(reaper.scope).await?))
        };
        let mut roots: Vec<RootSweep<L>> = try_join_all(self.reapers.iter().map(open)).await?;
        if let [only] = &roots[..] {
            only.forget_another_root().await?;
        }
        let mut facts = self.observe(&roots, |liveness, controls, now| self.end_round(liveness, controls, now)).await?;
        if self.scan(&mut roots, &facts).await {
            facts = self.observe(&roots, |_, _, _| {}).await?;
        }
        if self.first.ledger.settle_orders(&facts.controls, &facts.liveness).await? {
            facts.controls = self.first.ledger.orders_in_force().await?;
        }
        let mut contradictions = Vec::new();
        for root in &roots {
            contradictions.push(root.reaper.check_contradictions(&mut facts).await?);
        }

        let (settings, now) = (&self.first.site.settings, self.first.clock.now());
        let decide_root = |root: &mut RootSweep<L>| {
            decide(&facts, &root.reaper.scope.root, settings, now, std::mem::take(&mut root.rows.rows))
        };
        let verdicts: Vec<Vec<Verdict>> = roots.iter_mut().map(decide_root).collect();
        self.remember_due_rows(&verdicts, &facts).await?;

        let mut reports = Vec::new();
        for ((root, verdicts), contradictions) in roots.into_iter().zip(verdicts).zip(contradictions) {
            let health = Health { new_contradictions: contradictions, ..Health::default() };
            let report;
            (report, facts) = root.clear(self.reapers.len() - reports.len(), verdicts, facts, health, self).await?;
            reports.push(report);
        }
        Ok(reports)
    }

    fn bind(&self, liveness: &mut Liveness) {
        liveness.bind(self.first.site.engine.name, self.reapers.iter().map(|reaper| &reaper.scope.root));
    }

    /// With a poller, unchanged heartbeats say nothing: the poller may be the one that is down.
    fn end_round(&self, liveness: &mut Liveness, controls: &Controls, now: Timestamp) {
        if !self.first.site.settings.polled {
            liveness.tick(now, controls, &self.first.site.settings);
        }
    }

    /// Reads the pushed heartbeats, does `then`, takes in the rows, saves the result, and returns all the facts.
    async fn observe(
        &self,
        roots: &[RootSweep<'_, L>],
        then: impl Fn(&mut Liveness, &Controls, Timestamp),
    ) -> Result<Facts, LedgerError> {
        let (site, scan) = (self.first.site, Scan::of_all(roots.iter().map(|root| root.journal.scan)));
        let rows: Vec<_> = roots.iter().map(|root| (&root.reaper.scope.root, &root.rows.rows[..])).collect();
        let mut facts = Facts { scan, is_dry_run: site.is_dry_run(), ..Facts::default() };
        let finish = |liveness: &mut Liveness, controls: &Controls, now| {
            then(liveness, controls, now);
            (facts.writes, facts.read_at) = (note_rows(liveness, site, &rows, scan, controls, now), now);
        };
        let (liveness, controls) = self.first.listen(|liveness| self.bind(liveness), finish).await?;
        Ok(Facts { liveness, controls, ..facts })
    }

    /// Scans the roots that are due, and says whether there was one. A rule that waits for a scan needs one of each.
    async fn scan(&self, roots: &mut [RootSweep<'_, L>], facts: &Facts) -> bool {
        let (now, count) = (self.first.clock.now(), roots.len() as u32);
        let is_awaited = roots.iter().any(|root| root.awaits_scan(facts));
        let is_under_way = |root: &RootSweep<L>| root.journal.unfinished_scan.is_some() || root.journal.scan.is_none();
        let any_is_under_way = roots.iter().any(is_under_way);
        for index in 0..roots.len() {
            let is_old = |scan: Scan| {
                since(now, scan.started) >= self.first.site.options.scan_interval
                    || is_awaited && !(any_is_under_way && scan.is_fresh(now))
            };
            if !is_under_way(&roots[index]) && !roots[index].journal.scan.is_some_and(is_old) {
                continue;
            }
            let others = roots.iter().enumerate().filter(|&(other, _)| other != index);
            let elsewhere = Writes::of(others.flat_map(|(_, other)| &other.rows.rows), now);
            let root = &mut roots[index];
            let stop = &root.reaper.stop.after_one_of(count, root.reaper.clock.now());
            let reaper = Reaper { stop, ..*root.reaper };
            root.scanned = Some(reaper.adopt(&mut root.journal, facts, &mut root.rows, elsewhere).await);
        }
        roots.iter().any(|root| root.scanned.is_some())
    }

    async fn remember_due_rows(&self, verdicts: &[Vec<Verdict>], facts: &Facts) -> Result<(), LedgerError> {
        let may_go = |verdict: &&Verdict| verdict.deletes() && self.first.postponement(verdict.row()).is_none();
        let (all, now) = (verdicts.iter().flatten(), self.first.clock.now());
        let going = Writes::of(all.clone().filter(may_go).map(Verdict::row), now);
        if going.newest.is_none() {
            return Ok(());
        }
        let staying = Writes::of(all.filter(|verdict| !may_go(verdict)).map(Verdict::row), now);
        self.first.remember(&facts.liveness, going, &staying).await
    }
}

impl<'a, L: Ledger> RootSweep<'a, L> {
    fn new(reaper: &'a Reaper<'a, L>, mut journal: Journal, last_site: Option<StoredSite>, rows: Rows) -> Self {
        let from_events = rows.rows.iter().filter(|row| row.notes.size.is_none());
        journal.last_event = from_events.map(|row| row.last_write).max().max(journal.last_event);
        Self { reaper, journal, last_site, rows, scanned: None }
    }

    /// Format 1 did not say what it had heard its daemons for, so an upgrade that also changes the root or the engine
    /// would pass them off as the new root's. Only the journal can tell.
    async fn forget_another_root(&self) -> Result<(), LedgerError> {
        let Reaper { site, scope, ledger, .. } = *self.reaper;
        let is_another = |last: &&StoredSite| (&last.root, last.engine()) != (&scope.root, site.engine.name);
        let Some(last) = self.last_site.as_ref().filter(is_another) else { return Ok(()) };
        let start_again = async |liveness: &mut Liveness| {
            liveness.bind(last.engine(), [&last.root]);
            liveness.bind(site.engine.name, [&scope.root]);
            Ok(())
        };
        update(ledger, start_again).await.map(drop)
    }

    /// Whether a scan is all that stands between some row and its delete.
    fn awaits_scan(&self, facts: &Facts) -> bool {
        let Reaper { site, scope, clock, .. } = *self.reaper;
        let rules = Rules::new(facts, &scope.root, &site.settings, clock.now());
        let mut waiting = self.rows.rows.iter().filter(|row| self.reaper.postponement(row).is_none());
        waiting.any(|row| rules.judge(row).missing() == Some(&Missing::FreshScan))
    }

    /// Deletes what is due, in its share of the time that is left for so many roots. Returns the facts as they then are.
    async fn clear(
        self,
        roots_left: usize,
        verdicts: Vec<Verdict>,
        facts: Facts,
        mut health: Health,
        site_sweep: &SiteSweep<'_, L>,
    ) -> Result<(Report, Facts), LedgerError> {
        let Self { reaper, mut journal, rows: Rows { strays, unreadable, .. }, scanned, .. } = self;
        let Reaper { site, scope, store, ledger, clock, .. } = *reaper;
        let now = clock.now();
        let reaper = Reaper { stop: &reaper.stop.after_one_of(roots_left as u32, now), ..*reaper };
        health.scanned = scanned.is_some();
        reaper.assess(&facts, &mut health);
        health.unreadable.extend(unreadable.iter().map(|(key, cause)| format!("row {}: {cause}", Text(key))));
        let bounds = Bounds::new(facts.census(&scope.root, &site.settings, now), site.options.scan_interval);
        journal.waits.note(&verdicts, &bounds);
        health.overdue = journal.waits.overdue(&verdicts, &bounds);

        let hosts = std::mem::take(&mut journal.host_directories);
        let limit = site.options.max_delete_bytes.map(|most| Limit::Day { most, days: &journal.days });
        let terms = Terms { orders: ledger, chosen: &|_, _| true, rules_clock: clock };
        let doubled = site.doubled_directory().filter(|_| facts.liveness.last_write().is_none());
        let writers_hosts = facts.liveness.hosts_of_writers();
        let decided = Decided { facts, verdicts, hosts, recent: Recent::default() };
        let (deletes, facts) = reaper.delete(decided, terms, limit).await;
        health.paused |= deletes.overrun.is_some();
        health.paused_by_limit |= deletes.overrun.is_some();
        health.new_contradictions += deletes.contradictions;

        let clock_error = reaper.check_clock().err().filter(|_| !deletes.failures.contains_key("clock"));
        let mut errors = BTreeMap::from_iter(deletes.problems().map(|(kind, line)| (format!("delete {kind}"), line)));
        errors.extend(scanned.and_then(Result::err).map(|line| ("adopt".into(), line)));
        errors.extend(clock_error.map(|line| ("time".into(), line)));
        let root = RootReport { root: scope.root.clone(), error: None, foreign: journal.foreign.clone(), deletes };
        let mut report = Report::new(now, site.is_dry_run(), vec![root], writers_hosts);
        (report.errors, report.warnings, report.health) = (errors, store.warnings(), health);
        report.warnings.extend(doubled);
        // They are from another root or layout, and no rule can ever apply to them.
        for (key, last_write) in strays.iter().take_while(|_| !reaper.must_stop()) {
            ledger.drop_row(key, *last_write).await?;
        }
        let others = site_sweep.reapers.iter().map(|other| &other.scope.root).filter(|other| **other != scope.root);
        reaper.close_journal(journal, &report, others).await?;
        Ok((report, facts))
    }
}
