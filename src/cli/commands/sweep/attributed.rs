//! Puts the operator's identity and reason on the records of a sweep's deletes.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::domain::audit::{Attribution, AuditRecord, SweepEnd};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::Facts;
use crate::domain::prefix::{Prefix, Root};
use crate::domain::settings::Settings;
use crate::job::orders::Overseer;
use crate::ledger::LedgerError;

pub fn attribute(records: &[AuditRecord], by: Option<&Attribution>) -> Vec<AuditRecord> {
    records.iter().map(|record| AuditRecord { by: by.cloned(), ..record.clone() }).collect()
}

/// A stack whose history learns who swept.
pub struct Attributed<'a> {
    pub stack: &'a dyn Overseer,
    pub by: &'a Attribution,
}

#[async_trait(?Send)]
impl Overseer for Attributed<'_> {
    fn bind(&self, root: &Root) -> bool {
        self.stack.bind(root)
    }

    async fn controls(&self) -> Result<Controls, LedgerError> {
        self.stack.controls().await
    }

    async fn aliases(&self, prefixes: &[Prefix]) -> Result<Arc<Aliases>, LedgerError> {
        self.stack.aliases(prefixes).await
    }

    async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError> {
        self.stack.facts(now).await
    }

    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.stack.record(&attribute(records, Some(self.by))).await
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        self.stack.record_end(end).await
    }
}
