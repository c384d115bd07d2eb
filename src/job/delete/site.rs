//! The deleter's work on all the roots of a site: what lasts from one pass to the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::take;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{Mutex, Semaphore};

use super::audit::AuditTrail;
use super::facts::SiteFacts;
use super::limit::{Limit, Limiter};
use super::pace::{MOST_WORKERS, NextTurn, Pace};
use super::target::{Extent, is_due};
use super::{Decided, Pass, Run, Terms, groups, hosts, unit};
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::verdict::Verdict;
use crate::job::Reaper;
use crate::job::listing::Recent;
use crate::job::report::{DeleteReport, Outcome, PrefixReport};
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};

pub struct RootWork<'a, L> {
    pub reaper: &'a Reaper<'a, L>,
    terms: Terms<'a>,
    /// In key order.
    pub prefixes: Vec<PrefixReport>,
    pub unjudged: Option<Vec<String>>,
    hosts: Vec<HostDirectory>,
    recent: RefCell<Recent>,
    pub report: RefCell<DeleteReport>,
    trail: AuditTrail,
}

pub struct SiteWork<'a, L> {
    /// At least one.
    pub roots: Vec<RootWork<'a, L>>,
    shared: Shared<'a>,
}

/// What the roots share, so that together they take no more than one would.
struct Shared<'a> {
    facts: RefCell<SiteFacts>,
    listening: Mutex<()>,
    ledger_calls: Semaphore,
    units: Cell<usize>,
    pace: Pace,
    limiter: Limiter<'a>,
}

impl<'a, L: Ledger> RootWork<'a, L> {
    fn new(decided: Decided<'a, L>) -> Self {
        let Decided { reaper, terms, verdicts, unjudged, hosts, recent, .. } = decided;
        let begin = |verdict: Verdict| {
            let outcome = match verdict.row() {
                _ if !verdict.deletes() => Outcome::Kept,
                row if !(terms.chosen)(row.prefix.key(), Extent::of(row)) => Outcome::NotChosen,
                row => reaper.postponement(row).unwrap_or(Outcome::Unfinished),
            };
            PrefixReport::new(verdict, outcome)
        };
        let prefixes: Vec<PrefixReport> = verdicts.into_iter().map(begin).collect();
        reaper.observer.planned(prefixes.iter().filter(|prefix| is_due(prefix)).map(PrefixReport::size).sum());
        let (recent, report, trail) = (recent.into(), RefCell::default(), AuditTrail::begin());
        Self { reaper, terms, prefixes, unjudged, hosts, recent, report, trail }
    }

    /// Does `work` in its share of the time that is left for it and the `parts - 1` that follow.
    async fn run<T>(
        &mut self,
        index: usize,
        shared: &Shared<'_>,
        pass: Pass,
        parts: usize,
        work: impl AsyncFnOnce(&Run<'_, L>, &mut [PrefixReport]) -> T,
    ) -> T {
        let stop = &self.reaper.stop.after_one_of(parts as u32, self.reaper.clock.now());
        let Shared { facts, listening, ledger_calls, units, pace, limiter } = shared;
        let run = Run {
            reaper: &Reaper { stop, ..*self.reaper },
            terms: self.terms,
            pass,
            index,
            facts,
            listening,
            ledger_calls,
            units,
            pace,
            limiter,
            recent: &self.recent,
            report: &self.report,
            trail: &self.trail,
            lister: Default::default(),
            rechecker: Default::default(),
            auditor: Default::default(),
        };
        work(&run, &mut self.prefixes).await
    }
}

impl<'a, L: Ledger> SiteWork<'a, L> {
    pub fn new(
        mut roots: Vec<Decided<'a, L>>,
        facts: Facts,
        limit: Option<Limit<'a>>,
        next_turn: NextTurn,
    ) -> Option<Self> {
        let site = roots.first()?.reaper.site;
        let shared = Shared {
            facts: SiteFacts::new(facts, roots.iter_mut().map(|root| take(&mut root.orders))).into(),
            listening: Mutex::default(),
            ledger_calls: Semaphore::new(AT_ONCE),
            units: Cell::default(),
            pace: Pace::new(site.options.max_delete_rate).sharing(next_turn),
            limiter: Limiter::new(limit.filter(|_| !site.is_dry_run())),
        };
        Some(Self { roots: roots.into_iter().map(RootWork::new).collect(), shared })
    }

    /// The most units under way at once. Where nothing is deleted, the delete rate need not hold them back.
    fn workers(&self, pass: Pass) -> usize {
        let deletes = pass != Pass::Measure && !self.roots[0].reaper.site.is_dry_run();
        if deletes { self.shared.pace.workers() } else { MOST_WORKERS }
    }

    /// Does `work` in the roots side by side, and leaves time for those that must wait for a worker.
    async fn in_each_root(&mut self, pass: Pass, work: impl AsyncFn(&Run<'_, L>, &mut [PrefixReport])) {
        let (workers, count, shared) = (self.workers(pass), self.roots.len(), &self.shared);
        let in_root = async |(index, root): (usize, &mut RootWork<'a, L>)| {
            root.run(index, shared, pass, (count - index).div_ceil(workers), &work).await
        };
        parallel::all(workers, self.roots.iter_mut().enumerate().map(in_root)).await;
    }

    /// Takes up the due prefixes that do not wait.
    pub async fn pass(&mut self, pass: Pass) {
        let workers = self.workers(pass);
        let work = async |run: &Run<'_, L>, prefixes: &mut [PrefixReport]| {
            work_through(run, prefixes, workers).await;
            // A later pass must not go by what the scan saw before these deletes.
            run.recent.borrow_mut().forget();
        };
        self.in_each_root(pass, work).await;
    }

    pub fn has_daily_limit(&self) -> bool {
        self.shared.limiter.is_daily()
    }

    /// Which of these sizes fit in what is left of the daily limit, taken in order.
    pub async fn afford(&mut self, sizes: &[u64]) -> Vec<bool> {
        self.for_the_site(Pass::Measure, async |run| run.afford(sizes).await).await
    }

    /// Does what concerns no single root, through the first.
    pub async fn for_the_site<T>(&mut self, pass: Pass, work: impl AsyncFnOnce(&Run<'_, L>) -> T) -> T {
        self.roots[0].run(0, &self.shared, pass, 1, async |run, _| work(run).await).await
    }

    /// Whether every root is to stop. Ask only where there is work left, which it notes.
    pub fn must_stop(&self) -> bool {
        let is_paused = |index| self.shared.facts.borrow_mut().of_root(index).controls.pause().is_some();
        let must = self.roots.iter().enumerate().all(|(index, root)| root.reaper.must_stop() || is_paused(index));
        for root in &self.roots {
            root.report.borrow_mut().stopped |= must;
        }
        must
    }

    pub async fn finish(mut self) -> Vec<DeleteReport> {
        let directories = Vec::from_iter(self.roots.iter_mut().map(|root| Cell::new(take(&mut root.hosts))));
        let finish = async |run: &Run<'_, L>, prefixes: &mut [PrefixReport]| {
            run.close_records(prefixes.iter_mut()).await;
            let markers = hosts::clear(run, directories[run.index].take(), prefixes).await;
            run.confirm_records().await;
            run.report.borrow_mut().hosts = markers;
        };
        self.in_each_root(Pass::Delete, finish).await;
        let overrun = self.for_the_site(Pass::Delete, async |run| run.close_account().await).await;
        self.roots[0].report.get_mut().overrun = overrun;
        self.roots.into_iter().map(|root| DeleteReport { prefixes: root.prefixes, ..root.report.take() }).collect()
    }
}

/// Each root may have one unit under way, and more while the site has fewer than `workers`.
async fn work_through<L: Ledger>(run: &Run<'_, L>, prefixes: &mut [PrefixReport], workers: usize) {
    let mut units =
        VecDeque::from(groups::plan(prefixes, run.pace.unit_size().min(run.reaper.site.options.hold_limit)));
    let mut under_way = FuturesUnordered::new();
    loop {
        while (under_way.is_empty() || run.units.get() < workers) && !units.is_empty() && !run.must_stop() {
            under_way.extend(units.pop_front().map(|next| unit::clear(run, next)));
            run.units.set(run.units.get() + 1);
        }
        let Some(smaller) = under_way.next().await else { break };
        run.units.set(run.units.get() - 1);
        for unit in smaller {
            units.push_front(unit);
        }
    }
}
