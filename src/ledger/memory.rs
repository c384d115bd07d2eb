//! A ledger that lasts as long as the process.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::{Ledger, LedgerError, Rows, Stored, StoredDocument, pushed};
use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::heartbeat::{Content, Pushed};
use crate::domain::id::QueryId;
use crate::domain::prefix::{Layout, Prefix, Scope};
use crate::domain::row::Row;

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct MemoryLedger(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    documents: BTreeMap<&'static str, Box<dyn Any + Send>>,
    rows: BTreeMap<String, Row>,
    heartbeats: BTreeMap<String, Pushed>,
    /// What `ask_pusher` has left in them.
    tracked: BTreeMap<String, BTreeSet<QueryId>>,
    audit: BTreeMap<(Timestamp, String), Vec<AuditRecord>>,
}

impl MemoryLedger {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    fn document<D: StoredDocument>(&self) -> Option<&Stored<D>> {
        self.documents.get(D::NAME)?.downcast_ref()
    }

    fn touch(&mut self, prefix: &Prefix, written: Timestamp) -> &mut Row {
        let written = Timestamp::from_millisecond(written.as_millisecond()).unwrap_or(written);
        let row = self.rows.entry(prefix.key().into()).or_insert_with(|| Row::new(prefix.clone(), written));
        row.last_write = row.last_write.max(written);
        row
    }
}

impl Ledger for MemoryLedger {
    async fn load<D: StoredDocument>(&self) -> Result<Stored<D>, LedgerError> {
        Ok(self.contents().document().cloned().unwrap_or_default())
    }

    async fn save<D: StoredDocument>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        let mut contents = self.contents();
        let current = contents.document::<D>().map_or(0, |stored| stored.revision) == revision;
        if current {
            contents.documents.insert(D::NAME, Box::new(Stored { value: value.clone(), revision: revision + 1 }));
        }
        Ok(current)
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        let mut rows = Rows::default();
        for (key, row) in &self.contents().rows {
            match scope.prefix_of(key) {
                Some(prefix) if prefix == row.prefix => rows.rows.push(row.clone()),
                Some(prefix) if prefix.key() == key => rows.rows.push(Row { prefix, ..row.clone() }),
                _ => rows.strays.push((key.clone(), row.last_write)),
            }
        }
        Ok(rows)
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        self.contents().touch(prefix, written);
        Ok(())
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        self.contents().touch(&row.prefix, row.last_write).notes = row.notes.clone();
        Ok(())
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        let rows = &mut self.contents().rows;
        if rows.get(key).is_some_and(|row| row.last_write <= last_write) {
            rows.remove(key);
        }
        Ok(())
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        let read = |mut item: Pushed| {
            if let Content::Heartbeat(heartbeat) = item.content {
                item.content = pushed::checked(heartbeat, layout).map_or_else(Content::Unreadable, Content::Heartbeat);
            }
            item
        };
        Ok(self.contents().heartbeats.values().cloned().map(read).collect())
    }

    async fn push(&self, pushed: &Pushed, _: Timestamp) -> Result<Option<BTreeSet<QueryId>>, LedgerError> {
        let mut item = pushed.clone();
        if let Content::Heartbeat(heartbeat) = item.content {
            item.content = Content::Heartbeat(pushed::within_limits(heartbeat));
        }
        let mut contents = self.contents();
        contents.heartbeats.insert(item.name.clone(), item);
        Ok(contents.tracked.remove(&pushed.name))
    }

    async fn ask_pusher(&self, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
        let mut contents = self.contents();
        if contents.heartbeats.contains_key(name) {
            contents.tracked.insert(name.into(), tracked.clone());
        }
        Ok(())
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let audit = &mut self.contents().audit;
        for record in records {
            let alike = audit.entry((record.at, record.prefix.clone())).or_default();
            if !alike.contains(record) {
                alike.push(record.clone());
            }
        }
        Ok(())
    }

    /// Only a stack's history is ever shown.
    async fn end_sweep(&self, _end: &SweepEnd) -> Result<(), LedgerError> {
        Ok(())
    }

    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        let records: Vec<_> =
            self.contents().audit.values().flatten().filter(|r| (from..=to).contains(&r.at)).cloned().collect();
        let _ = records.into_iter().rev().try_for_each(visit);
        Ok(())
    }
}
