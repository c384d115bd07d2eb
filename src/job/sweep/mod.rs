//! One round of the deployed sweeper, for a whole site: read the table, scan if that is due, decide, delete, and record.

use std::collections::BTreeMap;

use jiff::Timestamp;

use self::lease::FreeLease;
use super::Reaper;
use super::condemned::Remembered;
use super::delete::{Decided, Limit, NextTurn, Terms, delete};
use super::findings::{RootState, after_deletes, before_deletes};
use super::journal::{Journal, sum_of_days};
use super::listing::Recent;
use super::observe::{Heard, note_rows};
use crate::domain::controls::Controls;
use crate::domain::facts::{Facts, Scan};
use crate::domain::finding::Findings;
use crate::domain::liveness::Liveness;
use crate::domain::overdue::Bounds;
use crate::domain::prefix::Scope;
use crate::domain::rules::decide;
use crate::domain::verdict::Verdict;
use crate::domain::writer::WriterKey;
use crate::domain::writes::Writes;
use crate::job::report::{DeleteReport, Health, Report, RootReport};
use crate::ledger::{Ledger, LedgerError, Rows, Stored};
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;
use crate::site::stored::{Queues, StoredSite};

mod adopt;
mod journal;
mod lease;
mod scans;

const NO_FILES: &str = "everything is kept, since a custom Layout needs Files to say which keys are scratch: set Files \
                        (a site's `files`); a dry run of `scratch-reaper sweep --layout` suggests a pattern";

/// One root, in the course of a sweep.
struct RootSweep<'a, L> {
    reaper: &'a Reaper<'a, L>,
    journal: Journal,
    /// The same, as the table had it at the start.
    stored_journal: Stored<Journal>,
    /// The site as the last sweep had it, if that was for another root or engine.
    former_site: Option<StoredSite>,
    rows: Rows,
    /// `None` unless this sweep has scanned.
    scanned: Option<Result<(), String>>,
    /// Why an agent was not told which queries have scratch.
    unasked: Option<String>,
    findings: Findings,
    health: Health,
    /// About its settings.
    warning: Option<String>,
}

/// `reapers` has one for each root. So has the result, which is empty if another sweeper is at work.
pub async fn sweep<L: Ledger>(
    name: &SiteName,
    reapers: &[Reaper<'_, L>],
    queues: &Queues,
) -> Result<Vec<Report>, LedgerError> {
    let Some(first) = reapers.first() else { return Ok(Vec::new()) };
    let site = SiteSweep { name, first, reapers };
    let Some(lease) = FreeLease::wait_for(first).await? else {
        // Pushed heartbeats must be read every minute, also while a long sweep goes on.
        let end_round = |liveness: &mut Liveness, controls: &Controls, now| site.end_round(liveness, controls, now);
        first.listen(|liveness| site.bind(liveness), end_round).await?;
        return Ok(Vec::new());
    };
    let reports = site.sweep(queues, &lease).await;
    parallel::all(AT_ONCE, reapers.iter().map(|reaper| reaper.ledger.log_changes(0, reaper.clock.now()))).await;
    let released = lease.release().await;
    reports.and_then(|reports| released.map(|()| reports))
}

impl<L: Ledger> Reaper<'_, L> {
    /// For a site `default` that has only this root. `None` if another sweeper is at work.
    pub async fn sweep(&self, queues: &Queues) -> Result<Option<Report>, LedgerError> {
        Ok(sweep(&SiteName::default(), std::slice::from_ref(self), queues).await?.pop())
    }
}

struct SiteSweep<'a, L> {
    name: &'a SiteName,
    /// Its ledger has what the site has once.
    first: &'a Reaper<'a, L>,
    reapers: &'a [Reaper<'a, L>],
}

impl<'a, L: Ledger> SiteSweep<'a, L> {
    async fn sweep(&self, queues: &Queues, lease: &FreeLease<'_, L>) -> Result<Vec<Report>, LedgerError> {
        let ledgers = Vec::from_iter(self.reapers.iter().map(|reaper| reaper.ledger));
        // The journals first: a scan's rows are stored before its journal is.
        let journals: Vec<Stored<Journal>> = L::load_each(&ledgers).await.into_iter().collect::<Result<_, _>>()?;
        let open = self.reapers.iter().zip(journals).map(|(reaper, journal)| RootSweep::open(reaper, journal, queues));
        let mut roots = parallel::try_all(AT_ONCE, open).await?;
        let mut facts =
            self.observe(&mut roots, |liveness, controls, now| self.end_round(liveness, controls, now)).await?;
        let to_scan = scans::due_roots(&mut roots, &facts);
        if !to_scan.is_empty() {
            if !lease.take().await? {
                return Ok(Vec::new());
            }
            scans::scan(&mut roots, &to_scan, &facts).await;
            facts = self.observe(&mut roots, |_, _, _| {}).await?;
        }
        if self.first.ledger.settle_orders(&facts.controls, &facts.liveness).await? {
            facts.controls = self.first.ledger.orders_in_force().await?;
        }
        for (root, condemned) in roots.iter_mut().zip(Remembered::load_each(&ledgers).await?) {
            root.health.new_contradictions = root.reaper.check_contradictions(condemned, &mut facts).await?;
        }

        let (settings, now) = (&self.first.site.settings, self.first.clock.now());
        let decide_root = |root: &mut RootSweep<L>| {
            decide(&facts, &root.reaper.scope.root, settings, now, std::mem::take(&mut root.rows.rows))
        };
        let verdicts: Vec<Vec<Verdict>> = roots.iter_mut().map(decide_root).collect();
        if verdicts.iter().flatten().any(|verdict| self.may_go(verdict)) {
            if !lease.take().await? {
                return Ok(Vec::new());
            }
            self.remember_due_rows(&verdicts, &facts).await?;
        }

        let (days, writers_hosts) =
            (sum_of_days(roots.iter().map(|root| &root.journal)), facts.liveness.hosts_of_writers());
        let mut decided = Vec::new();
        for (root, verdicts) in roots.iter_mut().zip(verdicts) {
            root.assess(self.name, &verdicts, &facts);
            decided.push(root.hand_over(verdicts, &facts));
        }
        let limit = self.first.site.options.max_delete_bytes.map(|most| Limit::Day { most, days: &days });
        let deletes = delete(decided, facts, limit, NextTurn::default()).await;

        // What went from one root is recorded even if another's journal cannot be.
        let close =
            roots.into_iter().zip(deletes).map(|(root, deletes)| root.close(now, deletes, writers_hosts.clone(), self));
        parallel::all(AT_ONCE, close).await.into_iter().collect()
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
        roots: &mut [RootSweep<'_, L>],
        then: impl Fn(&mut Liveness, &Controls, Timestamp),
    ) -> Result<Facts, LedgerError> {
        let former_site = if let [only] = roots { only.former_site.take() } else { None };
        let prepare = |liveness: &mut Liveness| {
            // Format 1 did not say what it had heard its daemons for, so an upgrade that also changes the root or the
            // engine would pass them off as the new root's. Only the journal can tell.
            if let Some(former) = &former_site {
                liveness.bind(former.engine(), [&former.root]);
            }
            self.bind(liveness);
        };
        let (site, scan) = (self.first.site, Scan::of_all(roots.iter().map(|root| root.journal.scan)));
        let rows: Vec<_> = roots.iter().map(|root| (&root.reaper.scope.root, &root.rows.rows[..])).collect();
        let mut facts = Facts { scan, is_dry_run: site.is_dry_run(), ..Facts::default() };
        let finish = |liveness: &mut Liveness, controls: &Controls, now| {
            then(liveness, controls, now);
            (facts.writes, facts.read_at) = (note_rows(liveness, site, &rows, scan, controls, now), now);
        };
        let Heard { liveness, controls, confirming } = self.first.listen(prepare, finish).await?;
        // Without it those queries only stay, so the sweep goes on.
        let asked = self.first.ask_pushers(&confirming, &facts.writes).await;
        if let Some(first) = roots.first_mut() {
            first.unasked =
                asked.err().map(|error| format!("the agent was not told which queries to confirm: {error}"));
        }
        Ok(Facts { liveness, controls, ..facts })
    }

    fn may_go(&self, verdict: &Verdict) -> bool {
        verdict.deletes() && self.first.postponement(verdict.row()).is_none()
    }

    async fn remember_due_rows(&self, verdicts: &[Vec<Verdict>], facts: &Facts) -> Result<(), LedgerError> {
        let (all, now) = (verdicts.iter().flatten(), self.first.clock.now());
        let going = Writes::of(all.clone().filter(|verdict| self.may_go(verdict)).map(Verdict::row), now);
        let staying = Writes::of(all.filter(|verdict| !self.may_go(verdict)).map(Verdict::row), now);
        self.first.remember(&facts.liveness, going, &staying).await
    }
}

impl<'a, L: Ledger> RootSweep<'a, L> {
    async fn open(
        reaper: &'a Reaper<'a, L>,
        stored_journal: Stored<Journal>,
        queues: &Queues,
    ) -> Result<Self, LedgerError> {
        let (mut journal, last_site) = reaper.open_journal(stored_journal.value.clone(), queues);
        let last_scan = journal.scan.map(|scan| scan.started);
        let rows = reaper.ledger.current_rows(reaper.scope, last_scan, reaper.clock.now()).await?;
        let from_events = rows.rows.iter().filter(|row| row.notes.size.is_none());
        journal.last_event = from_events.map(|row| row.last_write).max().max(journal.last_event);
        let former_site =
            last_site.filter(|last| (&last.root, last.engine()) != (&reaper.scope.root, reaper.site.engine.name));
        let (scanned, unasked, findings, health, warning) = Default::default();
        Ok(Self { reaper, journal, stored_journal, former_site, rows, scanned, unasked, findings, health, warning })
    }

    /// How the root stands before its deletes.
    fn assess(&mut self, name: &SiteName, verdicts: &[Verdict], facts: &Facts) {
        let Reaper { site, scope: Scope { root, .. }, clock, .. } = *self.reaper;
        let bounds = &Bounds::new(facts.census(root, &site.settings, clock.now()), self.journal.scan_interval(site));
        self.journal.waits.note(verdicts, bounds);
        let (journal, unreadable) = (&self.journal, &self.rows.unreadable);
        self.findings = before_deletes(&RootState { name, site, root, journal, facts, bounds, verdicts, unreadable });
        self.health.silent_hosts = bounds.census.silent_hosts().len();
        self.warning = site.doubled_directory().filter(|_| facts.liveness.last_write().is_none());
    }

    fn hand_over(&mut self, verdicts: Vec<Verdict>, facts: &Facts) -> Decided<'a, L> {
        let reaper = self.reaper;
        Decided {
            reaper,
            terms: Terms { orders: reaper.ledger, chosen: &|_, _| true, rules_clock: reaper.clock },
            orders: (facts.controls.clone(), facts.aliases.clone()),
            verdicts,
            unjudged: self.journal.scan.map(|_| self.rows.unreadable.keys().cloned().collect()),
            hosts: std::mem::take(&mut self.journal.host_directories),
            recent: Recent::default(),
        }
    }

    /// Reports on the deletes, and writes the journal.
    async fn close(
        self,
        decided_at: Timestamp,
        deletes: DeleteReport,
        writers_hosts: BTreeMap<WriterKey, String>,
        site_sweep: &SiteSweep<'_, L>,
    ) -> Result<Report, LedgerError> {
        let Self {
            reaper,
            journal,
            stored_journal,
            rows: Rows { strays, .. },
            scanned,
            unasked,
            mut findings,
            mut health,
            warning,
            ..
        } = self;
        let Reaper { site, scope, store, ledger, .. } = *reaper;
        health.new_contradictions += deletes.contradictions;
        health.scanned = scanned.is_some();

        let clock_error = reaper.check_clock().err().filter(|_| !deletes.failures.contains_key("clock"));
        let mut errors = BTreeMap::from_iter(deletes.problems().map(|(kind, line)| (format!("delete {kind}"), line)));
        errors.extend(scanned.and_then(Result::err).map(|line| ("adopt".into(), line)));
        errors.extend(unasked.map(|line| ("ask".into(), line)));
        errors.extend(clock_error.map(|line| ("time".into(), line)));
        if scope.lacks_files() {
            errors.insert("files".into(), NO_FILES.into());
        }
        let root = RootReport { foreign: journal.foreign.clone(), deletes, ..RootReport::new(scope.root.clone()) };
        let mut report = Report::new(decided_at, site.is_dry_run(), vec![root], writers_hosts);
        after_deletes(&mut findings, &site.commands(site_sweep.name), &report, errors);
        findings.backdate(&journal.findings);
        (report.findings, report.warnings, report.health) = (findings, store.warnings(), health);
        report.warnings.extend(warning);
        // They are from another root or layout, and no rule can ever apply to them.
        let in_time = strays.iter().take_while(|_| !reaper.must_stop());
        parallel::try_all(AT_ONCE, in_time.map(|(key, last_write)| ledger.drop_row(key, *last_write))).await?;
        let others = site_sweep.reapers.iter().map(|other| &other.scope.root).filter(|other| **other != scope.root);
        reaper.close_journal(journal, stored_journal, &report, others).await?;
        Ok(report)
    }
}
