//! The deleter, for the Lambda and the command line, in dry runs and real ones.
//!
//! A verdict only makes a prefix *due*. The prefix is then listed afresh, unless this run has only just done so, and
//! decided again; its audit record is written; and exactly the entries of that listing are deleted, with the verdict
//! checked once more before each batch. Due prefixes are listed in groups and deleted in shared batches, because most
//! are small or already empty.
//!
//! Each worker has its own prefixes, as `Target`s, and hands them from step to step:
//! `list` -> `recheck` -> `limit` -> `audit` -> `erase` and `directories` -> `settle`.
//! `unit` joins the steps, `large` does so for a prefix too large to hold, and `hosts` for a host's marker.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

pub(super) use self::limit::Limit;
use self::run::Run;
pub(super) use self::run::Terms;
pub use self::target::Extent;
use self::worker::Worker;
use super::Reaper;
use super::listing::Recent;
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::row::Row;
use crate::domain::verdict::Verdict;
use crate::ledger::Ledger;
use crate::report::{DeleteReport, Outcome, PrefixReport};

mod audit;
mod directories;
mod erase;
mod groups;
mod hosts;
mod large;
mod limit;
mod list;
mod pace;
mod recheck;
mod run;
mod settle;
mod target;
#[cfg(test)]
mod tests;
mod unit;
mod walk;
mod worker;

/// What the rules have said of one root.
pub(super) struct Decided {
    pub facts: Facts,
    /// For all rows, kept ones included, in key order.
    pub verdicts: Vec<Verdict>,
    pub hosts: Vec<HostDirectory>,
    pub recent: Recent,
}

impl<L: Ledger> Reaper<'_, L> {
    /// Why the deleter would not take this row up now, were it due.
    pub(super) fn postponement(&self, row: &Row) -> Option<Outcome> {
        if self.site.is_dry_run() && row.notes.recorded.is_some() {
            return Some(Outcome::AlreadyRecorded);
        }
        row.notes.setback.as_ref().filter(|setback| self.clock.now() < setback.retry_at).map(|_| Outcome::BackingOff)
    }

    /// It gives the facts back, with all that it has learned meanwhile.
    pub(super) async fn delete(
        &self,
        decided: Decided,
        terms: Terms<'_>,
        limit: Option<Limit<'_>>,
    ) -> (DeleteReport, Facts) {
        let begin = |verdict: Verdict| {
            let outcome = match verdict.row() {
                _ if !verdict.deletes() => Outcome::Kept,
                row if !(terms.chosen)(row.prefix.key(), Extent::of(row)) => Outcome::NotChosen,
                row => self.postponement(row).unwrap_or(Outcome::Unfinished),
            };
            PrefixReport::new(verdict, outcome)
        };
        let mut prefixes: Vec<PrefixReport> = decided.verdicts.into_iter().map(begin).collect();
        self.observer.planned(prefixes.iter().filter(|prefix| groups::is_due(prefix)).map(PrefixReport::size).sum());

        let run = Run::new(self, terms, decided.facts);
        let worker = Worker::new(&run, limit, decided.recent);
        let units = groups::plan(&mut prefixes, run.pace.unit_size().min(self.site.options.hold_limit));
        work_through(&worker, units.into()).await;
        let hosts = hosts::clear(&worker, decided.hosts, &prefixes).await;
        let overrun = worker.limiter.close().await;
        (DeleteReport { prefixes, hosts, overrun, ..run.report.take() }, run.facts.take())
    }
}

async fn work_through<L: Ledger>(worker: &Worker<'_, L>, mut units: VecDeque<groups::Unit<'_>>) {
    let run = worker.run;
    // A dry run deletes nothing, so the delete rate need not hold it back.
    let most = if run.is_dry() { pace::MOST_WORKERS } else { run.pace.workers() };
    let mut under_way = FuturesUnordered::new();
    loop {
        while under_way.len() < most && !units.is_empty() && !run.must_stop() {
            under_way.extend(units.pop_front().map(|next| unit::clear(worker, next)));
        }
        run.units.set(under_way.len());
        let Some(smaller) = under_way.next().await else { break };
        smaller.into_iter().for_each(|unit| units.push_front(unit));
    }
}
