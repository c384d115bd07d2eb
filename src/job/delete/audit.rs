//! The fourth step: the record that precedes every delete, and the one that confirms them all.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Run;
use super::target::Target;
use crate::domain::audit::{Act, AuditRecord, SweepEnd};
use crate::domain::id::QueryId;
use crate::domain::row::{Row, Size};
use crate::domain::verdict::Evidence;
use crate::job::condemned::remember;
use crate::job::report::{Outcome, PrefixReport};
use crate::ledger::Ledger;

/// What one sweep of one root has written to the history, in all its passes.
pub struct AuditTrail {
    sweep: String,
    has_deletes: Cell<bool>,
    /// An `unfinished` record is missing, so the history has a delete that did not happen.
    has_gap: Cell<bool>,
}

impl AuditTrail {
    pub fn begin() -> Self {
        Self { sweep: format!("{:016x}", fastrand::u64(..)), has_deletes: false.into(), has_gap: false.into() }
    }
}

#[derive(Default)]
pub struct Auditor {
    /// The queries that this run has condemned: those that the ledger may not know of yet, and those that it does.
    pending: RefCell<BTreeSet<QueryId>>,
    remembered: Mutex<BTreeSet<QueryId>>,
    /// Why the audit file has refused a line. Each further try would only add two records to the history.
    file_failure: OnceCell<String>,
}

/// Whether the record of an earlier pass covers all that the prefix now holds.
fn is_recorded(Target { prefix, size, .. }: &Target) -> bool {
    prefix.progress.has_open_record && size.less(prefix.progress.size) == Size::default()
}

/// Says that nothing of an announced delete went, and why.
pub fn unfinished(record: &AuditRecord, why: &str) -> AuditRecord {
    AuditRecord { act: Act::Unfinished, evidence: why.into(), ..record.clone() }
}

impl<L: Ledger> Run<'_, L> {
    /// Writes the audit records of these prefixes, or fails them, and says whether their entries may now go.
    pub async fn condemn(&self, targets: &mut [&mut Target<'_>]) -> bool {
        let new: Vec<&mut Target> = targets.iter_mut().map(|one| &mut **one).filter(|one| !is_recorded(one)).collect();
        let records: Vec<_> = new.iter().map(|one| self.record_of(one.prefix, one.size)).collect();
        let recorded = match self.remember_queries(&records).await {
            Ok(()) => self.announce(&records).await,
            failed => failed,
        };
        if let Err(message) = recorded {
            for target in new {
                target.prefix.outcome = Outcome::Failed(message.clone());
            }
            return false;
        }
        for Target { prefix, .. } in new {
            prefix.condemned_for = Some(prefix.verdict.reason());
            prefix.progress.has_open_record = !self.is_dry();
        }
        for target in targets {
            target.is_condemned = true;
            if self.is_dry() {
                self.predict(target);
            }
        }
        !self.is_dry()
    }

    fn predict(&self, Target { prefix, size, contents, .. }: &mut Target) {
        (prefix.outcome, prefix.deleted) = (Outcome::WouldDelete, *size);
        if self.reaper.store.only_hides() {
            prefix.still_billed = size.bytes.saturating_sub(contents.upload_bytes);
        }
        self.reaper.observer.freed(*size);
    }

    /// Writes what is left of each of these whose delete was recorded, and has not come to its end.
    pub async fn close_records<'p>(&self, prefixes: impl IntoIterator<Item = &'p mut PrefixReport>) {
        let mut records = Vec::new();
        for prefix in prefixes {
            if std::mem::take(&mut prefix.progress.has_open_record) && prefix.outcome != Outcome::Deleted {
                let record = self.record_of(prefix, prefix.progress.size);
                let why = match &prefix.outcome {
                    Outcome::Failed(message) => message,
                    Outcome::Unfinished | Outcome::NotChosen => "the sweep had to stop, and the next one goes on",
                    _ => &record.evidence,
                };
                records.push(unfinished(&record, why));
            }
        }
        self.retract(&records).await;
    }

    /// Comes before the delete, so that a contradiction is found even if this sweeper is killed. Workers that wait for
    /// one another share a write.
    async fn remember_queries(&self, records: &[AuditRecord]) -> Result<(), String> {
        self.auditor.pending.borrow_mut().extend(records.iter().filter_map(|record| record.query.clone()));
        let mut remembered = self.auditor.remembered.lock().await;
        self.auditor.pending.borrow_mut().retain(|query| !remembered.contains(query));
        let new = self.auditor.pending.borrow().clone();
        if !new.is_empty() {
            remember(self.reaper.ledger, &new, self.now()).await.map_err(|error| self.table_failure(&error))?;
            remembered.extend(new);
        }
        Ok(())
    }

    /// Writes the records that must precede a delete. If one place takes them and the other does not, no delete
    /// follows, and the first is told so.
    pub async fn announce(&self, records: &[AuditRecord]) -> Result<(), String> {
        if records.is_empty() {
            return Ok(());
        }
        self.write_records(records).await.inspect_err(|message| self.note_failure("audit", message))
    }

    async fn write_records(&self, records: &[AuditRecord]) -> Result<(), String> {
        if let Some(message) = self.auditor.file_failure.get() {
            return Err(message.clone());
        }
        let mut written = self.add_to_history(records).await;
        if written.is_ok() {
            written = self.reaper.observer.audit(records).inspect_err(|message| {
                self.auditor.file_failure.get_or_init(|| message.clone());
            });
        }
        if let Err(message) = &written {
            // A write that has failed may have stored some of them all the same.
            let deletes = records.iter().filter(|record| record.act == Act::Delete);
            let unfinished: Vec<_> = deletes.map(|record| unfinished(record, message)).collect();
            if !unfinished.is_empty() {
                let _same_failure = self.add_to_history(&unfinished).await;
            }
        }
        written
    }

    /// Writes `unfinished` records to each place that takes them.
    pub async fn retract(&self, records: &[AuditRecord]) {
        if records.is_empty() {
            return;
        }
        let in_history = self.add_to_history(records).await;
        if let Err(message) = self.reaper.observer.audit(records).and(in_history) {
            self.note_failure("audit", &message);
        }
    }

    async fn add_to_history(&self, records: &[AuditRecord]) -> Result<(), String> {
        let _permit = self.ledger_calls.acquire().await;
        let written = self.terms.orders.record(records).await;
        let has_any = |act| records.iter().any(|record| record.act == act);
        if has_any(Act::Delete) {
            self.trail.has_deletes.set(true);
        }
        if has_any(Act::Unfinished) && written.is_err() {
            self.trail.has_gap.set(true);
        }
        written.map_err(|error| error.to_string())
    }

    /// Comes last. Until then the history calls none of this sweep's deletes done, since the sweeper may yet be killed.
    pub async fn confirm_records(&self) {
        let AuditTrail { sweep, has_deletes, has_gap } = self.trail;
        if !has_deletes.get() || has_gap.get() {
            return;
        }
        let end = SweepEnd { at: self.now(), sweep: sweep.clone() };
        if let Err(error) = self.terms.orders.record_end(&end).await {
            self.note_failure("audit", &error.to_string());
        }
    }

    fn record_of(&self, report: &PrefixReport, size: Size) -> AuditRecord {
        let Row { prefix, last_write, .. } = report.row();
        AuditRecord {
            query: Some(prefix.query().clone()),
            host: self.facts().liveness.host_of(prefix).map(Into::into),
            daemon: prefix.daemon().map(Into::into),
            ..self.record(prefix.key(), report.verdict.evidence(), *last_write, size)
        }
    }

    /// Announces the delete of what is under this key, and does not yet say whose it is.
    pub fn record(&self, key: &str, evidence: &Evidence, last_write: Timestamp, size: Size) -> AuditRecord {
        AuditRecord {
            at: self.now(),
            act: if self.is_dry() { Act::WouldDelete } else { Act::Delete },
            root: self.reaper.scope.root.url(),
            prefix: key.into(),
            query: None,
            host: None,
            daemon: None,
            reason: evidence.reason(),
            evidence: evidence.to_string(),
            last_write,
            objects: size.objects,
            bytes: size.bytes,
            by: None,
            sweep: Some(self.trail.sweep.clone()),
        }
    }
}
