//! A deployed stack's holds and pause, as they bind a one-shot sweep of its root.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::journal::Journal;
use super::listen::review;
use crate::domain::audit::AuditRecord;
use crate::domain::controls::{Aliases, Controls};
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::scratch_dirs::overlap;
use crate::ledger::{Ledger, LedgerError};
use crate::site::Site;

#[async_trait(?Send)]
pub trait Orders {
    fn bind(&self, root: &Root) -> bool;

    /// The holds and the pause as they are now. They only ever keep: what the stack has retired or resumed is left out.
    async fn controls(&self) -> Result<Controls, LedgerError>;

    /// The stack's own names for the scratch in these prefixes, which are in key order.
    async fn aliases(&self, rows: &[Row], now: Timestamp) -> Result<Arc<Aliases>, LedgerError>;

    /// Adds to the stack's history. An error prevents the deletes that these records announce.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError>;
}

pub struct StackOrders<L> {
    pub ledger: L,
    pub journal: Journal,
    /// `None` before the stack's first sweep. It can be paused by then, and may be on any root.
    pub site: Option<Site>,
}

#[async_trait(?Send)]
impl<L: Ledger> Orders for StackOrders<L> {
    fn bind(&self, root: &Root) -> bool {
        self.site.as_ref().map_or(root.bucket().is_some(), |site| overlap(&site.scope.root, root))
    }

    async fn controls(&self) -> Result<Controls, LedgerError> {
        let Controls { pause, holds, .. } = self.ledger.load().await?.value;
        Ok(Controls { pause, holds, ..Controls::default() })
    }

    async fn aliases(&self, rows: &[Row], now: Timestamp) -> Result<Arc<Aliases>, LedgerError> {
        let Some(site @ Site { scope, .. }) = &self.site else {
            return Ok(Arc::default());
        };
        let (mut keys, mut theirs, mut wider) = (Vec::new(), Vec::new(), Vec::new());
        for row in rows {
            match scope.prefix_of(row.prefix.key()) {
                Some(prefix) => {
                    keys.push(row.prefix.key());
                    theirs.push(Row::new(prefix, row.last_write));
                }
                None => wider.push(row.prefix.key()),
            }
        }
        // With another layout, one of our prefixes may hold many of the stack's.
        if !wider.is_empty() {
            for row in self.ledger.rows(scope).await?.rows {
                let before = &wider[..wider.partition_point(|&key| key <= row.prefix.key())];
                if let Some(key) = before.last().filter(|key| row.prefix.key().starts_with(**key)) {
                    keys.push(key);
                    theirs.push(row);
                }
            }
        }
        let facts = review(&self.ledger, site, self.journal.scan, &theirs, now).await?;
        let mut aliases = Aliases::new();
        for (key, Row { prefix, .. }) in keys.into_iter().zip(&theirs) {
            let names = (Some(prefix.query().clone()), facts.liveness.host_of(prefix).map(Into::into));
            aliases.entry(key.into()).or_default().push(names);
        }
        Ok(aliases.into())
    }

    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.ledger.audit(records).await
    }
}
