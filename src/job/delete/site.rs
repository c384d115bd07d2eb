//! The deleter's work on all the roots of a site: what lasts from one pass to the next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem::{swap, take};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;

use super::audit::AuditTrail;
use super::limit::{Limit, Limiter};
use super::pace::{MOST_WORKERS, Pace};
use super::target::{Extent, is_due};
use super::{Decided, Pass, Run, Terms, groups, hosts, unit};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::verdict::Verdict;
use crate::job::listing::Recent;
use crate::job::report::{DeleteReport, Outcome, PrefixReport};
use crate::job::{CONCURRENCY, Reaper};
use crate::ledger::Ledger;

pub struct RootWork<'a, L> {
    pub reaper: &'a Reaper<'a, L>,
    terms: Terms<'a>,
    orders: (Controls, Arc<Aliases>),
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
    facts: RefCell<Facts>,
    pace: Pace,
    limiter: Limiter<'a>,
}

impl<'a, L: Ledger> RootWork<'a, L> {
    fn new(decided: Decided<'a, L>) -> Self {
        let Decided { reaper, terms, orders, verdicts, unjudged, hosts, recent } = decided;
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
        Self { reaper, terms, orders, prefixes, unjudged, hosts, recent, report, trail }
    }

    /// Each root has its own orders, and the site's other facts.
    fn swap_orders(&mut self, facts: &mut Facts) {
        swap(&mut facts.controls, &mut self.orders.0);
        swap(&mut facts.aliases, &mut self.orders.1);
    }
}

impl<'a, L: Ledger> SiteWork<'a, L> {
    pub fn new(roots: Vec<Decided<'a, L>>, facts: Facts, limit: Option<Limit<'a>>) -> Option<Self> {
        let site = roots.first()?.reaper.site;
        Some(Self {
            roots: roots.into_iter().map(RootWork::new).collect(),
            facts: facts.into(),
            pace: Pace::new(site.options.max_delete_rate),
            limiter: Limiter::new(limit.filter(|_| !site.is_dry_run())),
        })
    }

    /// Does `work` in one root, in its share of the time that is left for it and the later ones.
    pub async fn in_root<T>(
        &mut self,
        index: usize,
        pass: Pass,
        work: impl AsyncFnOnce(&Run<'_, L>, &mut [PrefixReport]) -> T,
    ) -> T {
        let roots_left = (self.roots.len() - index) as u32;
        let root = &mut self.roots[index];
        let stop = &root.reaper.stop.after_one_of(roots_left, root.reaper.clock.now());
        let reaper = &Reaper { stop, ..*root.reaper };
        root.swap_orders(self.facts.get_mut());
        let run = Run {
            reaper,
            terms: root.terms,
            pass,
            facts: &self.facts,
            pace: &self.pace,
            limiter: &self.limiter,
            recent: &root.recent,
            report: &root.report,
            trail: &root.trail,
            lister: Default::default(),
            rechecker: Default::default(),
            auditor: Default::default(),
            ledger_calls: Semaphore::new(CONCURRENCY),
            units: Cell::new(1),
        };
        let result = work(&run, &mut root.prefixes).await;
        root.swap_orders(self.facts.get_mut());
        result
    }

    /// Takes up the due prefixes that do not wait. One root after the other, since they may share a bucket's request rate.
    pub async fn pass(&mut self, pass: Pass) {
        for index in 0..self.roots.len() {
            self.in_root(index, pass, work_through).await;
            // A later pass must not go by what the scan saw before these deletes.
            self.roots[index].recent.get_mut().forget();
        }
    }

    pub fn has_daily_limit(&self) -> bool {
        self.limiter.is_daily()
    }

    /// Which of these sizes fit in what is left of the daily limit, taken in order.
    pub async fn afford(&mut self, sizes: &[u64]) -> Vec<bool> {
        self.in_root(0, Pass::Measure, async |run, _| run.afford(sizes).await).await
    }

    /// Whether every root is to stop. Ask only where there is work left, which it notes.
    pub fn must_stop(&self) -> bool {
        let must = self.roots.iter().all(|root| root.reaper.must_stop() || root.orders.0.pause().is_some());
        for root in &self.roots {
            root.report.borrow_mut().stopped |= must;
        }
        must
    }

    pub async fn finish(mut self) -> Vec<DeleteReport> {
        for index in 0..self.roots.len() {
            let directories = take(&mut self.roots[index].hosts);
            let finish = async |run: &Run<'_, L>, prefixes: &mut [PrefixReport]| {
                run.close_records(prefixes.iter_mut()).await;
                let markers = hosts::clear(run, directories, prefixes).await;
                run.confirm_records().await;
                markers
            };
            self.roots[index].report.get_mut().hosts = self.in_root(index, Pass::Delete, finish).await;
        }
        self.roots[0].report.get_mut().overrun =
            self.in_root(0, Pass::Delete, async |run, _| run.close_account().await).await;
        self.roots.into_iter().map(|root| DeleteReport { prefixes: root.prefixes, ..root.report.take() }).collect()
    }
}

async fn work_through<L: Ledger>(run: &Run<'_, L>, prefixes: &mut [PrefixReport]) {
    let mut units =
        VecDeque::from(groups::plan(prefixes, run.pace.unit_size().min(run.reaper.site.options.hold_limit)));
    // Where nothing is deleted, the delete rate need not hold it back.
    let most = if run.is_dry() || run.pass == Pass::Measure { MOST_WORKERS } else { run.pace.workers() };
    let mut under_way = FuturesUnordered::new();
    loop {
        while under_way.len() < most && !units.is_empty() && !run.must_stop() {
            under_way.extend(units.pop_front().map(|next| unit::clear(run, next)));
        }
        run.units.set(under_way.len());
        let Some(smaller) = under_way.next().await else { break };
        for unit in smaller {
            units.push_front(unit);
        }
    }
}
