//! The deleter, for the Lambda and the command line, in dry runs and real ones.
//!
//! A verdict only makes a prefix *due*. The prefix is then listed afresh and decided again; its audit record is
//! written; and exactly the entries of that listing are deleted, with the verdict checked once more before each
//! batch. Due prefixes are listed in groups and deleted in shared batches, because most are small or already empty.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::{Mutex, Semaphore};

pub(super) use self::limit::Limit;
use super::orders::Orders;
use super::{CONCURRENCY, Reaper};
use crate::domain::allowance::Overrun;
use crate::domain::audit::AuditRecord;
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::id::QueryId;
use crate::domain::row::{Row, Size};
use crate::domain::time::{after, since};
use crate::domain::verdict::{Evidence, Verdict};
use crate::ledger::Ledger;
use crate::site::Mode;
use crate::store::Entry;

mod books;
mod directories;
mod erase;
mod groups;
mod hosts;
mod large;
mod limit;
mod pace;
mod unit;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Kept,
    /// Due, but not in this run: it was not chosen, waits to be tried again, or the run was stopped first.
    Postponed,
    /// The engine had cleaned up after all.
    AlreadyEmpty,
    /// On a local disk: it has no empty directory, and files are never deleted.
    OnlyFilesLeft,
    WouldDelete,
    Deleted,
    Failed(String),
}

#[derive(Debug, Clone)]
pub struct Outcome {
    /// The last one, which a fresh listing or a new fact may have changed.
    pub verdict: Verdict,
    pub fate: Fate,
    /// What went, or would have.
    pub freed: Size,
    /// On a local disk: the files that stay, with the directories above them.
    pub leftovers: Vec<String>,
    /// Its audit record was written, so that some of it may be gone.
    pub condemned: bool,
    /// The order leaves it out, or leaves it out as a listing has since found it.
    pub passed_over: bool,
}

/// How much is in a prefix, and how new it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub last_write: Timestamp,
    pub size: Size,
}

impl Extent {
    pub fn of(row: &Row) -> Self {
        Self { last_write: row.last_write, size: row.notes.size.unwrap_or_default() }
    }

    pub fn of_marker(directory: &HostDirectory) -> Self {
        Self { last_write: directory.last_write, size: Size::default() }
    }
}

#[derive(Debug, Clone)]
pub struct HostOutcome {
    pub directory: HostDirectory,
    pub evidence: Evidence,
    pub fate: Fate,
    pub(super) listed: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Harvest {
    /// One for each verdict, in key order.
    pub prefixes: Vec<Outcome>,
    pub hosts: Vec<HostOutcome>,
    /// For each kind of failure: how often, and the first message.
    pub failures: BTreeMap<String, (u64, String)>,
    /// Work was left because the run had to stop.
    pub stopped: bool,
    /// Condemned queries that were found running while it worked.
    pub contradictions: usize,
    /// The run has paused the stack at its daily limit.
    pub overrun: Option<Overrun>,
}

impl Harvest {
    /// What went, or would have, the markers of empty hosts aside.
    pub fn freed(&self) -> Size {
        self.prefixes.iter().map(|outcome| outcome.freed).sum()
    }

    pub fn count(&self, wanted: impl Fn(&Fate) -> bool) -> u64 {
        self.prefixes.iter().filter(|outcome| wanted(&outcome.fate)).count() as u64
    }

    /// Whether any delete may have been sent, in a run that is not dry.
    pub fn has_begun(&self) -> bool {
        self.prefixes.iter().any(|outcome| outcome.condemned)
            || self.hosts.iter().any(|host| matches!(host.fate, Fate::Deleted | Fate::Failed(_)))
    }

    /// One line for each kind of failure.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.failures.values().map(|(count, first)| match count {
            1 => first.clone(),
            _ => format!("{first} (and {} more like it)", count - 1),
        })
    }
}

/// Where a verdict's facts come from while the deleter works.
#[derive(Clone, Copy)]
pub(super) enum Tense {
    /// They are read again from the ledger as the run goes on.
    Live,
    /// They are what a one-shot sweep found at this time.
    AsOf(Timestamp),
}

pub(super) struct Order<'a> {
    pub facts: Facts,
    pub tense: Tense,
    /// For all rows, kept ones included, in key order.
    pub verdicts: Vec<Verdict>,
    pub hosts: Vec<HostDirectory>,
    /// Narrows what is due, by key and by what is there. It is asked again after each listing.
    pub chosen: &'a dyn Fn(&str, Extent) -> bool,
    /// Those of a stack, which bind a one-shot sweep.
    pub orders: Option<&'a dyn Orders>,
    pub limit: Option<Limit<'a>>,
}

/// One run of the deleter. Its workers share one task, so no borrow of a cell is held across an `await`.
struct Run<'a, L> {
    reaper: &'a Reaper<'a, L>,
    tense: Tense,
    chosen: &'a dyn Fn(&str, Extent) -> bool,
    orders: Option<&'a dyn Orders>,
    limit: Option<Limit<'a>>,
    account: Mutex<limit::Account>,
    facts: RefCell<Facts>,
    /// When the heartbeats were last read.
    refreshed: Mutex<Timestamp>,
    /// The rows whose last write only this run has seen.
    newer_writes: RefCell<Vec<Row>>,
    harvest: RefCell<Harvest>,
    /// The queries that this run has condemned, and those of them that the ledger knows of.
    condemned: RefCell<BTreeSet<QueryId>>,
    remembered: Mutex<BTreeSet<QueryId>>,
    /// The root's unfinished uploads, and when they were listed.
    uploads: Mutex<Option<(Timestamp, Vec<Entry>)>>,
    /// For each outcome, whether this run takes it up. Prefixes are named by their position here.
    due: Vec<bool>,
    pace: pace::Pace,
    ledger_calls: Semaphore,
}

/// Whether the deleter would take this verdict up now.
pub(super) fn is_waiting(row: &Row, mode: Mode, now: Timestamp) -> bool {
    let backs_off = row.notes.setback.as_ref().is_some_and(|setback| now < setback.retry_at);
    !(backs_off || mode == Mode::DryRun && row.notes.recorded.is_some())
}

impl<L: Ledger> Reaper<'_, L> {
    pub(super) async fn reap(
        &self,
        Order { facts, tense, verdicts, hosts, chosen, orders, limit }: Order<'_>,
    ) -> Harvest {
        let now = self.clock.now();
        let is_chosen = |row: &Row| chosen(row.prefix.key(), Extent::of(row));
        let is_due = |verdict: &Verdict| {
            verdict.deletes() && is_waiting(verdict.row(), self.site.options.mode, now) && is_chosen(verdict.row())
        };
        let rows: Vec<(&Row, bool)> = verdicts.iter().map(|verdict| (verdict.row(), is_due(verdict))).collect();
        self.observer.planned(rows.iter().filter(|(_, due)| *due).filter_map(|(row, _)| row.notes.size).sum());
        let pace = pace::Pace::new(self.site.options.max_delete_rate);
        let units = groups::plan(&rows, pace.unit_size().min(self.site.options.hold_limit));
        let due = rows.iter().map(|&(_, due)| due).collect();
        let outcome = |verdict: Verdict| {
            let fate = if verdict.deletes() { Fate::Postponed } else { Fate::Kept };
            let passed_over = !is_chosen(verdict.row());
            Outcome { verdict, fate, freed: Size::default(), leftovers: Vec::new(), condemned: false, passed_over }
        };
        let run = Run {
            reaper: self,
            tense,
            chosen,
            orders,
            limit: limit.filter(|_| self.site.options.mode == Mode::Delete),
            account: Mutex::default(),
            facts: RefCell::new(facts),
            refreshed: Mutex::new(now),
            newer_writes: RefCell::default(),
            harvest: RefCell::new(Harvest {
                prefixes: verdicts.into_iter().map(outcome).collect(),
                ..Harvest::default()
            }),
            condemned: RefCell::default(),
            remembered: Mutex::default(),
            uploads: Mutex::default(),
            due,
            pace,
            ledger_calls: Semaphore::new(CONCURRENCY),
        };
        run.work_through(units.into()).await;
        run.clear_hosts(hosts).await;
        run.close_account().await;
        run.harvest.into_inner()
    }
}

impl<L: Ledger> Run<'_, L> {
    async fn work_through(&self, mut units: VecDeque<groups::Unit>) {
        // A dry run deletes nothing, so the delete rate need not hold it back.
        let workers = if self.is_dry() { pace::MOST_WORKERS } else { self.pace.workers() };
        let mut under_way = FuturesUnordered::new();
        loop {
            while under_way.len() < workers && !units.is_empty() && !self.must_stop() {
                under_way.extend(units.pop_front().map(|unit| self.clear(unit)));
            }
            let Some(smaller) = under_way.next().await else { break };
            smaller.into_iter().for_each(|unit| units.push_front(unit));
        }
    }

    fn is_dry(&self) -> bool {
        self.reaper.site.options.mode == Mode::DryRun
    }

    /// Asked only where there is work left, which it notes.
    fn must_stop(&self) -> bool {
        let must = self.reaper.must_stop() || self.facts.borrow().controls.pause.is_some();
        self.harvest.borrow_mut().stopped |= must;
        must
    }

    /// Sleeps in short steps, so that a request to stop is not slept through. Says whether to go on.
    async fn wait(&self, duration: Duration) -> bool {
        let clock = self.reaper.clock;
        let until = after(clock.now(), duration);
        while clock.now() < until && !self.must_stop() {
            clock.sleep(since(until, clock.now()).min(Duration::from_millis(250))).await;
        }
        !self.must_stop()
    }

    fn with<T>(&self, at: usize, act: impl FnOnce(&mut Outcome) -> T) -> T {
        act(&mut self.harvest.borrow_mut().prefixes[at])
    }

    fn row(&self, at: usize) -> Row {
        self.with(at, |outcome| outcome.verdict.row().clone())
    }

    fn note_failure(&self, kind: &str, message: &str) {
        self.harvest.borrow_mut().failures.entry(kind.into()).or_insert_with(|| (0, message.into())).0 += 1;
    }

    /// The ledger comes first: a file that says "deleted" must not be the only record.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), String> {
        if records.is_empty() {
            return Ok(());
        }
        let _turn = self.ledger_calls.acquire().await;
        let stored = match self.orders.filter(|_| !self.is_dry()) {
            Some(orders) => orders.record(records).await,
            None => self.reaper.ledger.audit(records).await,
        };
        stored
            .map_err(|error| error.to_string())
            .and_then(|()| self.reaper.observer.audit(records))
            .inspect_err(|message| self.note_failure("audit", message))
    }
}
