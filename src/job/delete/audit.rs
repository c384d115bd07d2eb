//! The third step: the record that precedes every delete.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tokio::sync::Mutex;

use super::run::Run;
use super::target::Target;
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::id::QueryId;
use crate::domain::row::{Row, Size};
use crate::job::condemned::remember;
use crate::ledger::Ledger;
use crate::report::{Outcome, PrefixReport};

pub struct Auditor<'a, L> {
    run: &'a Run<'a, L>,
    /// The queries that this run has condemned: those that the ledger may not know of yet, and those that it does.
    pending: RefCell<BTreeSet<QueryId>>,
    remembered: Mutex<BTreeSet<QueryId>>,
}

impl<'a, L: Ledger> Auditor<'a, L> {
    pub fn new(run: &'a Run<'a, L>) -> Self {
        Self { run, pending: RefCell::default(), remembered: Mutex::default() }
    }

    pub fn act(&self) -> Act {
        if self.run.is_dry() { Act::WouldDelete } else { Act::Delete }
    }

    /// Writes the audit records of these prefixes, or fails them, and says whether their entries may now go.
    pub async fn condemn(&self, targets: &mut [&mut Target<'_>]) -> bool {
        let records: Vec<_> = targets.iter().map(|one| self.record_of(one.prefix, self.act(), one.size)).collect();
        let recorded = match self.remember(&records).await {
            Ok(()) => self.record(&records).await,
            failed => failed,
        };
        for Target { prefix, size, .. } in targets.iter_mut() {
            prefix.condemned = recorded.is_ok();
            prefix.condemned_for = prefix.condemned.then(|| prefix.verdict.reason());
            match &recorded {
                Err(message) => prefix.outcome = Outcome::Failed(message.clone()),
                Ok(()) if self.run.is_dry() => (prefix.outcome, prefix.freed) = (Outcome::WouldDelete, *size),
                Ok(()) => {}
            }
        }
        if recorded.is_ok() && self.run.is_dry() {
            self.run.reaper.observer.freed(targets.iter().map(|target| target.size).sum());
        }
        recorded.is_ok() && !self.run.is_dry()
    }

    /// Comes before the delete, so that a contradiction is found even if this sweeper is killed. Workers that wait for
    /// one another share a write.
    async fn remember(&self, records: &[AuditRecord]) -> Result<(), String> {
        self.pending.borrow_mut().extend(records.iter().filter_map(|record| record.query.clone()));
        let mut remembered = self.remembered.lock().await;
        self.pending.borrow_mut().retain(|query| !remembered.contains(query));
        let new = self.pending.borrow().clone();
        if !new.is_empty() {
            remember(self.run.reaper.ledger, &new, self.run.reaper.clock.now())
                .await
                .map_err(|error| self.run.table_failure(&error))?;
            remembered.extend(new);
        }
        Ok(())
    }

    /// The history comes first: a file that says "deleted" must not be the only record.
    pub async fn record(&self, records: &[AuditRecord]) -> Result<(), String> {
        if records.is_empty() {
            return Ok(());
        }
        let _turn = self.run.ledger_calls.acquire().await;
        let stored = self.run.terms.orders.record(records).await.map_err(|error| error.to_string());
        stored
            .and_then(|()| self.run.reaper.observer.audit(records))
            .inspect_err(|message| self.run.note_failure("audit", message))
    }

    pub fn record_of(&self, report: &PrefixReport, act: Act, size: Size) -> AuditRecord {
        let Row { prefix, last_write, .. } = report.row();
        AuditRecord {
            at: self.run.reaper.clock.now(),
            act,
            root: self.run.reaper.scope.root.url(),
            prefix: prefix.key().into(),
            query: Some(prefix.query().clone()),
            host: self.run.facts.borrow().liveness.host_of(prefix).map(Into::into),
            daemon: prefix.daemon().map(Into::into),
            reason: report.verdict.reason(),
            evidence: match (act, &report.outcome) {
                (Act::Unfinished, Outcome::Failed(message)) => message.clone(),
                (Act::Unfinished, Outcome::Unfinished | Outcome::NotChosen) => {
                    "the sweep had to stop, and the next one goes on".into()
                }
                _ => report.verdict.evidence().to_string(),
            },
            last_write: *last_write,
            objects: size.objects,
            bytes: size.bytes,
            by: None,
        }
    }
}
