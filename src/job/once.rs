//! The one-shot sweep: a census, a scan, another census, and then the same rules and deleter as the Lambda's.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::orders::Orders;
use super::poll::question;
use super::reap::{Extent, Harvest};
use super::scan::{Foreign, Progress};
use super::{Observer, Reaper, Stop};
use crate::clock::Clock;
use crate::domain::facts::{Facts, HostDirectory, Scan, Testimony};
use crate::domain::heartbeat::Failure;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::verdict::Missing;
use crate::engine::Cluster;
use crate::ledger::memory::MemoryLedger;
use crate::site::Site;
use crate::store::{Store, StoreError};

mod carry_out;
mod checks;
pub use carry_out::too_much;

pub struct Once<'a> {
    pub site: &'a Site,
    /// One for each root.
    pub stores: &'a [&'a dyn Store],
    pub cluster: Option<&'a dyn Cluster>,
    pub testimony: Testimony,
    /// Narrows what is deleted, by root, key and what is there.
    pub chosen: &'a dyn Fn(&Root, &str, Extent) -> bool,
    pub orders: Option<&'a dyn Orders>,
    pub clock: &'a dyn Clock,
    pub stop: &'a Stop,
    pub observer: &'a dyn Observer,
}

pub struct Swept {
    /// When the verdicts were reached.
    pub at: Timestamp,
    pub facts: Facts,
    /// In the order given. A root that could not be scanned does not hold up the others.
    pub roots: Vec<Result<SweptRoot, StoreError>>,
    /// What kept any census from being complete, and what went wrong in asking.
    pub census_gaps: BTreeSet<Missing>,
    pub census_failures: Vec<Failure>,
    pub doubts: Doubts,
}

/// A line for each cluster that is not proven to spill under a root that has scratch.
#[derive(Default)]
pub struct Doubts {
    pub contradicted: Vec<String>,
    pub unproven: Vec<String>,
}

pub struct SweptRoot {
    pub harvest: Harvest,
    pub foreign: Foreign,
    /// The bytes that were due before the first delete, as the scan found them.
    pub due: u64,
}

/// Why nothing was decided, and nothing deleted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    #[error("stopped before the scan was over; nothing was deleted")]
    Stopped,
    /// The facts contradict the operator's word, or the operator's orders forbid the run or cannot be read.
    #[error("{0}")]
    Refused(String),
}

struct Scanned {
    rows: Vec<Row>,
    hosts: Vec<HostDirectory>,
    foreign: Foreign,
}

/// The censuses so far.
#[derive(Default)]
struct Polls {
    liveness: Liveness,
    gaps: BTreeSet<Missing>,
    failures: Vec<Failure>,
}

impl Once<'_> {
    pub async fn sweep(mut self) -> Result<Swept, Halt> {
        let liveness = Liveness::new(&self.site.scope);
        let mut polls = Polls { liveness, ..Polls::default() };
        self.take_census(&mut polls, &[]).await;
        self.check_word_against_cluster(&polls)?;

        let mut scan = Scan { started: self.clock.now(), finished: self.clock.now(), newest_write: None };
        let mut scanned = Vec::new();
        for (scope, store) in self.roots() {
            scanned.push(self.scan(scope, store, &mut polls.liveness, &mut scan).await?);
        }
        self.take_census(&mut polls, &scanned).await;
        // The first census could not confirm queries that the scan had yet to find, nor ask a coordinator that came later.
        let lacks_an_answer = polls.liveness.census(&Default::default(), &self.site.settings).lacks_a_second_list();
        if polls.gaps.is_empty() && (lacks_an_answer || self.cluster.is_some_and(Cluster::filters_its_list)) {
            self.take_census(&mut polls, &scanned).await;
        }
        self.check_word_against_cluster(&polls)?;
        let at = self.clock.now();
        self.check_word_against_scan(&scan, at)?;
        // Again, for the writers that only a later census has made known.
        for ((scope, _), found) in self.roots().zip(&scanned) {
            let writes = found.iter().flat_map(|found| &found.rows).map(|row| (&row.prefix, row.last_write));
            polls.liveness.note_writes(&scope.root, writes, at, &self.site.settings);
        }
        let doubts = self.check_clusters(&polls.liveness, &scanned)?;

        // A root that could not be listed may hide a writer's latest write.
        let scan = scanned.iter().all(Result::is_ok).then_some(Scan { finished: at, ..scan });
        let testimony = std::mem::take(&mut self.testimony);
        let facts = Facts { liveness: polls.liveness, testimony, scan, ..Facts::default() };
        let roots = self.carry_out(&facts, at, scanned).await?;
        Ok(Swept { at, facts, roots, census_gaps: polls.gaps, census_failures: polls.failures, doubts })
    }

    fn roots(&self) -> impl Iterator<Item = (&Scope, &dyn Store)> {
        self.site.scopes().zip(self.stores.iter().copied())
    }

    fn reaper<'r>(
        &'r self,
        scope: &'r Scope,
        store: &'r dyn Store,
        ledger: &'r MemoryLedger,
    ) -> Reaper<'r, MemoryLedger> {
        let Self { clock, site, stop, observer, .. } = *self;
        Reaper { site, scope, store, ledger, clock, stop, observer }
    }

    async fn take_census(&self, polls: &mut Polls, scanned: &[Result<Scanned, StoreError>]) {
        let Some(cluster) = self.cluster else { return };
        let rows = scanned.iter().flatten().flat_map(|root| &root.rows).filter(|_| cluster.filters_its_list());
        let root = Some(&self.site.scope.root).filter(|_| self.stores.len() == 1);
        let question =
            question(&polls.liveness, root, rows.map(|row| row.prefix.query().clone()).collect(), self.clock);
        let round = cluster.ask(&question).await;
        let now = self.clock.now();
        polls.liveness.observe_poll(&round, question.at, now, &self.site.settings);
        // Whether it is the right cluster is judged after the scan, whose keys may prove it.
        let gaps = polls.liveness.census(&Default::default(), &self.site.settings).gaps(now);
        polls.gaps.extend(gaps.into_iter().filter(|gap| !matches!(gap, Missing::RightCluster(_))));
        for failure in round.failures {
            if !polls.failures.contains(&failure) {
                polls.failures.push(failure);
            }
        }
    }

    async fn scan(
        &self,
        scope: &Scope,
        store: &dyn Store,
        liveness: &mut Liveness,
        all: &mut Scan,
    ) -> Result<Result<Scanned, StoreError>, Halt> {
        let progress = Progress::new(scope, self.clock.now());
        let ledger = MemoryLedger::forgetful();
        let reaper = self.reaper(scope, store, &ledger);
        let mut survey = match reaper.scan(progress, self.stop).await {
            Ok(survey) => survey,
            Err(error) => return Ok(Err(error)),
        };
        let now = self.clock.now();
        all.newest_write = all.newest_write.max(survey.progress.finish(now).ok_or(Halt::Stopped)?.newest_write);
        reaper.check_clock().map_err(Halt::Refused)?;
        liveness.note_writes(&scope.root, survey.first_writes(), now, &self.site.settings);
        let rows = survey.take_rows();
        rows.iter().for_each(|row| liveness.note_write(&scope.root, &row.prefix, row.last_write, now));
        Ok(Ok(Scanned { rows, hosts: survey.progress.host_directories(), foreign: survey.progress.foreign }))
    }
}
