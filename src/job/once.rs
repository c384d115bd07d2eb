//! The one-shot sweep: a census, a scan, another census, and then the same rules and deleter as the Lambda's.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::orders::Orders;
use super::poll::question_for;
use super::reap::{Extent, Harvest};
use super::scan::{Foreign, Progress};
use super::{Observer, Options, Reaper, Stop};
use crate::clock::Clock;
use crate::domain::census::Census;
use crate::domain::facts::{Facts, HostDirectory, Scan, Testimony};
use crate::domain::heartbeat::Failure;
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::text::Text;
use crate::domain::time::{Age, At, MINUTE, after, since};
use crate::domain::verdict::Missing;
use crate::domain::watch::Watch;
use crate::engine::Cluster;
use crate::ledger::memory::MemoryLedger;
use crate::store::{Store, StoreError};

mod carry_out;
pub use carry_out::too_much;

/// A clock further ahead of the store's than this would eat into the query grace.
const MOST_CLOCK_LEAD: Duration = MINUTE;

pub struct Once<'a> {
    pub roots: &'a [(Scope, Box<dyn Store>)],
    pub cluster: Option<&'a dyn Cluster>,
    /// `polled` is set here, from whether there is a cluster.
    pub settings: Settings,
    pub options: &'a Options,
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
    watch: Watch,
    gaps: BTreeSet<Missing>,
    failures: Vec<Failure>,
}

impl Once<'_> {
    pub async fn sweep(mut self) -> Result<Swept, Halt> {
        self.settings.polled = self.cluster.is_some();
        let mut polls = Polls::default();
        self.take_census(&mut polls, &[]).await;
        self.check_word_against_cluster(&polls)?;

        let mut scan = Scan { started: self.clock.now(), finished: self.clock.now(), newest_write: None };
        let mut scanned = Vec::new();
        for (scope, store) in self.roots {
            scanned.push(self.scan(scope, &**store, &mut polls.watch, &mut scan).await?);
        }
        self.take_census(&mut polls, &scanned).await;
        // The first census could not confirm queries that the scan had yet to find, nor ask a coordinator that came later.
        let lacks_an_answer = polls.watch.coordinators.values().any(|coordinator| coordinator.previous.is_none());
        if polls.gaps.is_empty() && (lacks_an_answer || self.cluster.is_some_and(Cluster::filters_its_list)) {
            self.take_census(&mut polls, &scanned).await;
        }
        self.check_word_against_cluster(&polls)?;
        let at = self.clock.now();
        self.check_word_against_scan(&scan, at)?;

        // A root that could not be listed may hide a writer's latest write.
        let scan = scanned.iter().all(Result::is_ok).then_some(Scan { finished: at, ..scan });
        let testimony = std::mem::take(&mut self.testimony);
        let facts = Facts { watch: polls.watch, testimony, scan, ..Facts::default() };
        let roots = self.carry_out(&facts, at, scanned).await?;
        Ok(Swept { at, facts, roots, census_gaps: polls.gaps, census_failures: polls.failures })
    }

    fn reaper<'r>(
        &'r self,
        scope: &'r Scope,
        store: &'r dyn Store,
        ledger: &'r MemoryLedger,
    ) -> Reaper<'r, MemoryLedger> {
        let Self { clock, ref settings, options, stop, observer, .. } = *self;
        Reaper { scope, store, ledger, clock, settings, options, stop, observer }
    }

    async fn take_census(&self, polls: &mut Polls, scanned: &[Result<Scanned, StoreError>]) {
        let Some(cluster) = self.cluster else { return };
        let mut question = question_for(&polls.watch);
        if cluster.filters_its_list() {
            question.tracked =
                scanned.iter().flatten().flat_map(|root| &root.rows).map(|row| row.prefix.query().clone()).collect();
        }
        let asked = self.clock.now();
        let round = cluster.ask(&question).await;
        let now = self.clock.now();
        polls.watch.hear_poll(&round, asked, now, &self.settings);
        polls.gaps.extend(Census::new(&polls.watch, &Default::default(), &self.settings).gaps(now));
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
        watch: &mut Watch,
        all: &mut Scan,
    ) -> Result<Result<Scanned, StoreError>, Halt> {
        let progress = Progress::new(scope, self.clock.now());
        let mut survey = match self.reaper(scope, store, &MemoryLedger::forgetful()).scan(progress, self.stop).await {
            Ok(survey) => survey,
            Err(error) => return Ok(Err(error)),
        };
        let now = self.clock.now();
        all.newest_write = all.newest_write.max(survey.progress.finish(now).ok_or(Halt::Stopped)?.newest_write);
        if store.clock_lead() > MOST_CLOCK_LEAD {
            let lead = Age(store.clock_lead());
            return Err(Halt::Refused(format!(
                "this machine's clock is {lead} ahead of the store's, so fresh writes would look old: set the clock"
            )));
        }
        survey.first_writes().for_each(|(prefix, at)| watch.note_write(prefix, at, now));
        watch.look_for_strangers(&self.settings);
        let rows = survey.take_rows();
        rows.iter().for_each(|row| watch.note_write(&row.prefix, row.last_write, now));
        Ok(Ok(Scanned { rows, hosts: survey.progress.host_directories(), foreign: survey.progress.foreign }))
    }

    fn check_word_against_cluster(&self, Polls { watch, gaps, .. }: &Polls) -> Result<(), Halt> {
        let mut members =
            watch.writers.values().filter(|writer| writer.known).filter_map(|writer| writer.host.as_deref());
        let is_declared_dead =
            |member: &&str| self.testimony.dead_hosts.iter().any(|dead| dead.eq_ignore_ascii_case(member));
        if let Some(host) = members.find(is_declared_dead) {
            return Err(Halt::Refused(format!(
                "{} is not dead: the cluster lists it. Leave it out of --dead-host",
                Text(host)
            )));
        }
        // With a complete census, rule 2 protects whatever runs. Without one, the word would be all there is.
        match gaps.first() {
            Some(gap) if self.testimony.cluster_stopped && watch.last_heard.is_some() => Err(Halt::Refused(format!(
                "the cluster is not stopped: a daemon answers, and the census is incomplete ({gap}). Leave out --cluster-stopped"
            ))),
            _ => Ok(()),
        }
    }

    fn check_word_against_scan(&self, scan: &Scan, now: Timestamp) -> Result<(), Halt> {
        let grace = self.settings.query_grace;
        match scan.newest_write {
            Some(write) if self.testimony.cluster_stopped && since(now, write) < grace => Err(Halt::Refused(format!(
                "the cluster does not look stopped: something was written at {}, within the query grace. \
                 Stop whatever writes there, or try again after {}",
                At(write),
                At(after(write, grace))
            ))),
            _ => Ok(()),
        }
    }
}
