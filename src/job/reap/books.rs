//! The deleter's dealings with the rules and the ledger: deciding again, auditing, and settling rows.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::{Extent, Fate, Run, Tense};
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::id::QueryId;
use crate::domain::row::{Notes, Row, Setback, Size};
use crate::domain::rules::decide;
use crate::domain::time::{HOUR, MINUTE, SECOND, after, before, since};
use crate::domain::verdict::Verdict;
use crate::job::Reaper;
use crate::job::listen::Coverage;
use crate::ledger::{Ledger, LedgerError};
use crate::store::Entry;

/// A long run reads the heartbeats again this often.
const REFRESH: Duration = Duration::from_secs(30);

impl<L: Ledger> Reaper<'_, L> {
    /// Drops the row of a prefix that a listing begun at `listed` found empty, or that was emptied since.
    pub(in crate::job) async fn forget(&self, row: &Row, listed: Timestamp) -> Result<bool, LedgerError> {
        // Events are dated to the second. One for a write just after the listing may carry the row's own time, and
        // leave no mark on it; so a row that young stays until the next listing.
        // No event can have left a date in the future.
        let is_settled = row.last_write <= before(listed, SECOND) || row.last_write > self.clock.now();
        if is_settled {
            self.ledger.drop_row(row.prefix.key(), row.last_write).await?;
        }
        Ok(is_settled)
    }
}

impl<L: Ledger> Run<'_, L> {
    pub(super) fn now(&self) -> Timestamp {
        match self.tense {
            Tense::Live => self.reaper.clock.now(),
            Tense::AsOf(time) => time,
        }
    }

    /// Reads the operator's orders again, and now and then the heartbeats. Nothing may be deleted if it fails, or if the
    /// listing has shown that our clock is ahead.
    pub(super) async fn refresh(&self) -> Result<(), String> {
        self.reaper.check_clock().inspect_err(|message| self.note_failure("clock", message))?;
        let Tense::Live = self.tense else {
            return self.read_orders().await.map_err(|error| self.table_failure(&error));
        };
        let read = async {
            let mut refreshed = self.refreshed.lock().await;
            let now = self.now();
            if since(now, *refreshed) < REFRESH {
                let controls = self.reaper.ledger.load().await?.value;
                self.facts.borrow_mut().controls = controls;
                return Ok(());
            }
            let (rows, scan) = (self.newer_writes.borrow().clone(), self.facts.borrow().scan);
            let mut facts = self.reaper.listen(&rows, Coverage::Some, scan).await?;
            let contradictions = self.reaper.think_again(&mut facts).await?;
            self.harvest.borrow_mut().contradictions += contradictions;
            // Other workers went on listing while the ledger was read.
            for row in self.newer_writes.borrow().iter().skip(rows.len()) {
                facts.liveness.note_write(&self.reaper.scope.root, &row.prefix, row.last_write, self.now());
            }
            self.facts.replace(facts);
            *refreshed = now;
            Ok(())
        };
        read.await.map_err(|error| self.table_failure(&error))
    }

    /// A one-shot sweep keeps its evidence as it was, and reads only the orders of a stack.
    async fn read_orders(&self) -> Result<(), LedgerError> {
        let Some(orders) = self.orders else { return Ok(()) };
        // One at a time, so that an older answer does not replace a newer one.
        let _turn = self.refreshed.lock().await;
        let controls = orders.controls().await?;
        if controls.holds != self.facts.borrow().controls.holds {
            let rows: Vec<Row> = (0..self.due.len()).map(|at| self.row(at)).collect();
            let aliases = orders.aliases(&rows, self.reaper.clock.now()).await?;
            self.facts.borrow_mut().aliases = aliases;
        }
        self.facts.borrow_mut().controls = controls;
        Ok(())
    }

    /// Whether the order covers the prefix as it now is, at this size.
    pub(super) fn is_still_chosen(&self, at: usize, size: Size) -> bool {
        let Row { prefix, last_write, .. } = self.row(at);
        let is_chosen = (self.chosen)(prefix.key(), Extent { last_write, size });
        self.with(at, |outcome| outcome.passed_over = !is_chosen);
        is_chosen
    }

    /// Takes in the newest write that a listing shows of a prefix. It is a sign of life of its writer, too.
    pub(super) fn saw_write(&self, at: usize, written: Option<Timestamp>) -> bool {
        let mut row = self.row(at);
        let Some(written) = written.filter(|&written| written > row.last_write) else { return false };
        row.last_write = written;
        self.facts.borrow_mut().liveness.note_write(
            &self.reaper.scope.root,
            &row.prefix,
            written,
            self.reaper.clock.now(),
        );
        self.newer_writes.borrow_mut().push(row.clone());
        self.decide_on(vec![(at, row)]);
        true
    }

    /// Takes in entries that a listing shows of a prefix, and says whether one of them does not fit the layout.
    /// Whatever is to be deleted comes through here first: the row may be from an event, or older than the key.
    pub(super) fn saw_misfit<'e>(&self, at: usize, entries: impl IntoIterator<Item = &'e Entry>) -> bool {
        let mut row = self.row(at);
        let keys = entries.into_iter().map(|entry| entry.key.as_str());
        let Some(key) = keys.filter(|key| !self.reaper.scope.fits(&row.prefix, key)).min() else { return false };
        row.notes.keep_for(key.into());
        self.decide_on(vec![(at, row)]);
        true
    }

    /// Applies the rules again with all that is known by now, and returns those that are still to be deleted.
    pub(super) fn still_due(&self, positions: impl IntoIterator<Item = usize>) -> Vec<usize> {
        self.decide_on(positions.into_iter().map(|at| (at, self.row(at))).collect())
    }

    fn decide_on(&self, rows: Vec<(usize, Row)>) -> Vec<usize> {
        let (positions, rows): (Vec<usize>, Vec<Row>) = rows.into_iter().unzip();
        let verdicts = decide(&self.facts.borrow(), &self.reaper.site.settings, self.now(), rows);
        let keep_due = |(at, verdict): (usize, Verdict)| {
            self.with(at, |outcome| {
                if !verdict.deletes() && outcome.fate == Fate::Postponed {
                    outcome.fate = Fate::Kept;
                }
                outcome.verdict = verdict;
                (outcome.verdict.deletes() && outcome.fate != Fate::Kept).then_some(at)
            })
        };
        positions.into_iter().zip(verdicts).filter_map(keep_due).collect()
    }

    /// Writes the audit records of these prefixes, or fails them, and says whether their entries may now go.
    pub(super) async fn condemn(&self, sizes: &[(usize, Size)]) -> bool {
        let act = if self.is_dry() { Act::WouldDelete } else { Act::Delete };
        let records: Vec<_> = sizes.iter().map(|&(at, size)| self.audit_record(at, act, size)).collect();
        let recorded = match self.remember(&records).await {
            Ok(()) => self.record(&records).await,
            failed => failed,
        };
        for &(at, size) in sizes {
            self.with(at, |outcome| match &recorded {
                Err(message) => outcome.fate = Fate::Failed(message.clone()),
                Ok(()) if self.is_dry() => {
                    (outcome.condemned, outcome.fate, outcome.freed) = (true, Fate::WouldDelete, size)
                }
                Ok(()) => outcome.condemned = true,
            });
        }
        if recorded.is_ok() && self.is_dry() {
            self.reaper.observer.freed(sizes.iter().map(|&(_, size)| size).sum());
        }
        recorded.is_ok() && !self.is_dry()
    }

    /// Comes before the delete, so that second thoughts outlive a sweeper that is killed. Workers that wait for one
    /// another share a write.
    async fn remember(&self, records: &[AuditRecord]) -> Result<(), String> {
        let Tense::Live = self.tense else { return Ok(()) };
        self.condemned.borrow_mut().extend(records.iter().filter_map(|record| record.query.clone()));
        let mut remembered = self.remembered.lock().await;
        let new: BTreeSet<QueryId> = self.condemned.borrow().difference(&remembered).cloned().collect();
        if !new.is_empty() {
            self.reaper.remember_condemned(&new).await.map_err(|error| self.table_failure(&error))?;
            remembered.extend(new);
        }
        Ok(())
    }

    pub(super) fn table_failure(&self, error: &LedgerError) -> String {
        let message = error.to_string();
        self.note_failure("table", &message);
        message
    }

    fn audit_record(&self, at: usize, act: Act, size: Size) -> AuditRecord {
        self.with(at, |outcome| {
            let Row { prefix, last_write, .. } = outcome.verdict.row();
            AuditRecord {
                at: self.reaper.clock.now(),
                act,
                root: self.reaper.scope.root.url(),
                prefix: prefix.key().into(),
                query: Some(prefix.query().clone()),
                host: self.facts.borrow().liveness.host_of(prefix).map(Into::into),
                daemon: prefix.daemon().map(Into::into),
                reason: outcome.verdict.reason(),
                evidence: match (act, &outcome.fate) {
                    (Act::Unfinished, Fate::Failed(message)) => message.clone(),
                    (Act::Unfinished, Fate::Postponed) => "the sweep had to stop, and the next one goes on".into(),
                    _ => outcome.verdict.evidence().to_string(),
                },
                last_write: *last_write,
                objects: size.objects,
                bytes: size.bytes,
            }
        })
    }

    pub(super) fn fail(&self, at: usize, kind: &str, message: &str) {
        self.note_failure(kind, message);
        self.with(at, |outcome| {
            if !matches!(outcome.fate, Fate::Failed(_)) {
                outcome.fate = Fate::Failed(message.into());
            }
        });
    }

    /// Brings a prefix's row in line with its fate. `known` is the row as it was read, and `notes` hold what the
    /// listing begun at `listed` found.
    pub(super) async fn settle(&self, at: usize, known: &Row, mut notes: Notes, listed: Timestamp) {
        let (fate, freed, condemned) =
            self.with(at, |outcome| (outcome.fate.clone(), outcome.freed, outcome.condemned));
        let now = self.reaper.clock.now();
        if condemned && !self.is_dry() {
            let left = notes.size.unwrap_or_default().less(freed);
            notes.size = Some(left);
            notes.check.iter_mut().for_each(|check| check.size = left);
            if fate != Fate::Deleted {
                let _already_noted = self.record(&[self.audit_record(at, Act::Unfinished, left)]).await;
            }
        }
        match &fate {
            Fate::WouldDelete => notes.recorded = Some(now),
            Fate::Failed(error) => {
                let attempts = notes.setback.map_or(0, |setback| setback.attempts).saturating_add(1);
                let pause =
                    MINUTE.min(self.reaper.site.settings.timeouts.query_grace) * 2_u32.pow(attempts.min(13) - 1);
                notes.setback =
                    Some(Box::new(Setback { attempts, retry_at: after(now, pause.min(HOUR)), error: error.clone() }));
            }
            _ => {}
        }
        let mut row = self.row(at);
        if let Some(key) = row.notes.misfit {
            notes.keep_for(key);
        }
        row.notes = notes;
        let is_empty = row.notes.size.is_some_and(|size| size.objects == 0)
            && row.notes.misfit.is_none()
            && !matches!(fate, Fate::Failed(_));
        let _turn = self.ledger_calls.acquire().await;
        let written = match is_empty {
            // There may be thousands of these, and the next run can drop them as well.
            true if !condemned && self.reaper.must_stop() => Ok(()),
            true => self.reaper.forget(&row, listed).await.map(drop),
            false if row == *known => Ok(()),
            false => self.reaper.ledger.annotate(&row).await,
        };
        if let Err(error) = written {
            self.table_failure(&error);
        }
    }
}
