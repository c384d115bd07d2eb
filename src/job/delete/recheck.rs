//! The second step, repeated before each batch: the rules again, with all that is known by now.

use std::cell::RefCell;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Run;
use super::target::{Extent, Target};
use crate::domain::controls::HoldTarget;
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::named_ids::IdFinder;
use crate::domain::row::{Row, Size};
use crate::domain::rules::{Rules, decide};
use crate::domain::time::since;
use crate::domain::verdict::Evidence;
use crate::job::condemned::Remembered;
use crate::job::observe::Heard;
use crate::job::report::{Outcome, PrefixReport};
use crate::ledger::{Ledger, LedgerError};
use crate::store::Entry;

/// A long run reads the heartbeats again this often.
const REFRESH: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Rechecker {
    /// One read at a time, so that an older answer does not replace a newer one.
    reading: Mutex<()>,
    /// The running and the held queries, once a key of a custom layout is to be searched for them.
    keeping: RefCell<Option<IdFinder>>,
}

impl<L: Ledger> Run<'_, L> {
    /// Reads the operator's orders again, and now and then the heartbeats. Nothing may be deleted if it fails, or if the
    /// listing has shown that our clock is ahead.
    pub async fn refresh(&self) -> Result<(), String> {
        self.reaper.check_clock().inspect_err(|message| self.note_failure("clock", message))?;
        self.read_facts().await.map_err(|error| self.table_failure(&error))
    }

    async fn read_facts(&self) -> Result<(), LedgerError> {
        let Run { reaper, terms, report, .. } = self;
        let _reading = self.rechecker.reading.lock().await;
        let now = terms.rules_clock.now();
        if since(now, self.facts().read_at) < REFRESH {
            // The orders are the last thing read, so that a pause given meanwhile stops this batch.
            loop {
                let controls = terms.orders.controls().await?;
                if controls.orders.holds == self.facts().controls.orders.holds {
                    self.facts().controls = controls;
                    return Ok(());
                }
                let aliases = terms.orders.aliases().await?;
                self.rechecker.keeping.take();
                let mut facts = self.facts();
                (facts.aliases, facts.controls) = (aliases, controls);
            }
        }
        let _listening = self.listening.lock().await;
        let Heard { liveness, controls, .. } = reaper.listen(|_| {}, |_, _, _| {}).await?;
        let mut fresh = Facts { liveness, controls, ..Facts::default() };
        let contradictions = reaper.check_contradictions(Remembered::load(reaper.ledger).await?, &mut fresh).await?;
        report.borrow_mut().contradictions += contradictions;
        self.rechecker.keeping.take();
        let mut facts = self.facts();
        (facts.liveness, facts.controls, facts.read_at) = (fresh.liveness, fresh.controls, now);
        Ok(())
    }

    /// Takes in the newest write that a listing shows of a prefix. It is a sign of life of its query and its writer, too.
    pub fn saw_write(&self, prefix: &mut PrefixReport, written: Option<Timestamp>) -> bool {
        let Some(last_write) = written.filter(|&written| written > prefix.row().last_write) else { return false };
        let row = Row { last_write, ..prefix.row().clone() };
        self.facts().writes.note(&row.prefix, last_write.min(self.now()));
        self.revise([prefix], [row]);
        true
    }

    /// Takes in entries that a listing shows of a prefix, and says whether one of them keeps it: it does not fit the
    /// layout, or names a query that keeps it. Whatever is to be deleted comes through here first: the row may be from an
    /// event, or older than the key.
    pub fn saw_keys<'e>(
        &self,
        prefix: &mut PrefixReport,
        entries: impl IntoIterator<Item = &'e Entry> + Clone,
    ) -> bool {
        let keys = entries.clone().into_iter().map(|entry| entry.key.as_str());
        let unexpected_key = keys.filter(|key| !self.reaper.scope.fits(&prefix.row().prefix, key)).min();
        let Some(key) = unexpected_key else { return self.saw_ids(prefix, entries) };
        let mut row = prefix.row().clone();
        row.notes.keep_for(key.into());
        self.revise([prefix], [row]);
        true
    }

    /// A custom layout may take another directory for the query's, so its keys are searched for every query that is
    /// running or held. Says whether there is one.
    pub fn saw_ids<'e>(&self, prefix: &mut PrefixReport, entries: impl IntoIterator<Item = &'e Entry>) -> bool {
        if self.reaper.site.engine.layout_pattern.is_none() {
            return false;
        }
        let (mut finder, own) = (self.rechecker.keeping.borrow_mut(), prefix.row().prefix.query());
        let finder = finder.get_or_insert_with(|| self.queries_that_keep());
        let Some(query) = entries.into_iter().find_map(|entry| finder.find_in(&entry.key, own)) else {
            return false;
        };
        let mut row = prefix.row().clone();
        row.notes.other_query = Some(query.clone());
        self.revise([prefix], [row]);
        true
    }

    fn queries_that_keep(&self) -> IdFinder {
        let Run { reaper, terms, .. } = self;
        let (facts, now) = (self.facts(), terms.rules_clock.now());
        let census = facts.census(&reaper.scope.root, &reaper.site.settings, now);
        let held = facts.controls.active_holds(now).filter_map(|hold| match &hold.target {
            HoldTarget::Query(query) => Some(query),
            HoldTarget::Host(_) => None,
        });
        IdFinder::new(facts.running(&census).chain(held), facts.claims.running.iter().flat_map(|file| &file.queries))
    }

    /// Whether the saved plan covers the prefix as it now is, at this size.
    pub fn is_still_chosen(&self, Target { prefix, contents, .. }: &mut Target, size: Size) -> bool {
        let extent = Extent::new(prefix.row().last_write, size, contents.delete_markers);
        let is_chosen = (self.terms.chosen)(prefix.key(), extent);
        if !is_chosen && prefix.outcome.is_postponed() {
            prefix.outcome = Outcome::NotChosen;
        }
        is_chosen
    }

    /// Applies the rules again. `Target::is_still_due` then has the answer.
    pub fn recheck(&self, targets: &mut [&mut Target]) {
        let rows: Vec<Row> = targets.iter().map(|target| target.prefix.row().clone()).collect();
        self.revise(targets.iter_mut().map(|target| &mut *target.prefix), rows);
    }

    pub fn judge_hosts(&self, hosts: &[HostDirectory]) -> Vec<Evidence> {
        let Run { reaper, terms, .. } = self;
        let facts = self.facts();
        let rules = Rules::new(&facts, &reaper.scope.root, &reaper.site.settings, terms.rules_clock.now());
        hosts.iter().map(|host| rules.judge_host(host)).collect()
    }

    /// Gives each prefix the verdict on its row. What the rules have kept once stays kept for the rest of the run.
    fn revise<'p>(
        &self,
        prefixes: impl IntoIterator<Item = &'p mut PrefixReport>,
        rows: impl IntoIterator<Item = Row>,
    ) {
        let Run { reaper, terms, .. } = self;
        let verdicts = decide(&self.facts(), &reaper.scope.root, &reaper.site.settings, terms.rules_clock.now(), rows);
        for (prefix, verdict) in prefixes.into_iter().zip(verdicts) {
            if !verdict.deletes() && prefix.outcome.is_postponed() {
                prefix.outcome = Outcome::Kept;
            }
            prefix.verdict = verdict;
        }
    }
}
