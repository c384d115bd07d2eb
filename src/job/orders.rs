//! The operator's holds and pause, and the history of deletes: a stack's own, or as they bind a one-shot sweep.

use std::cell::OnceCell;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::observe::review;
use crate::domain::audit::{Act, AuditRecord, SweepEnd};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::Facts;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Prefix, Root, overlap};
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::ledger::{Ledger, LedgerError};
use crate::site::Site;

/// Where the deleter of one root reads the operator's orders, and writes its history.
#[async_trait(?Send)]
pub(super) trait Orders {
    async fn controls(&self) -> Result<Controls, LedgerError>;

    /// The names that the holds go by, where they are not the sweep's own.
    async fn aliases(&self) -> Result<Arc<Aliases>, LedgerError> {
        Ok(Arc::default())
    }

    /// An error prevents the deletes that these records announce.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError>;

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError>;
}

/// A stack's sweeper has both in its own ledger.
#[async_trait(?Send)]
impl<L: Ledger> Orders for L {
    async fn controls(&self) -> Result<Controls, LedgerError> {
        self.orders_in_force().await
    }

    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.audit(records).await
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        self.end_sweep(end).await
    }
}

/// A one-shot sweep has those of the stack that serves the root, or none and no history.
pub(super) struct Borrowed<'a> {
    stack: Option<&'a dyn Overseer>,
    prefixes: Vec<Prefix>,
}

impl<'a> Borrowed<'a> {
    pub fn new(stack: Option<&'a dyn Overseer>, root: &Root, rows: &[Row]) -> Self {
        let stack = stack.filter(|stack| stack.bind(root));
        let prefixes = stack.iter().flat_map(|_| rows).map(|row| row.prefix.clone()).collect();
        Self { stack, prefixes }
    }
}

#[async_trait(?Send)]
impl Orders for Borrowed<'_> {
    async fn controls(&self) -> Result<Controls, LedgerError> {
        let Some(stack) = self.stack else { return Ok(Controls::default()) };
        stack.controls().await
    }

    async fn aliases(&self) -> Result<Arc<Aliases>, LedgerError> {
        let Some(stack) = self.stack else { return Ok(Arc::default()) };
        stack.aliases(&self.prefixes).await
    }

    /// A dry run leaves the stack's history alone.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let is_real = records.iter().all(|record| record.act != Act::WouldDelete);
        let Some(stack) = self.stack.filter(|_| is_real) else { return Ok(()) };
        stack.record(records).await
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        let Some(stack) = self.stack else { return Ok(()) };
        stack.record_end(end).await
    }
}

/// A deployed stack, as it binds a one-shot sweep of its root.
#[async_trait(?Send)]
pub trait Overseer {
    fn bind(&self, root: &Root) -> bool;

    /// The holds, pauses and suspensions as they are now. They only ever keep: what the stack has retired or resumed is left out.
    async fn controls(&self) -> Result<Controls, LedgerError>;

    /// The stack's own names for the scratch in these prefixes, which are in key order.
    async fn aliases(&self, prefixes: &[Prefix]) -> Result<Arc<Aliases>, LedgerError>;

    /// What the stack has heard and seen, for each of its roots that the sweep touches.
    async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError>;

    /// Adds to the stack's history. An error prevents the deletes that these records announce.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError>;

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError>;
}

pub struct StackOrders<L> {
    pub ledger: L,
    /// Whether a history that cannot be written prevents a delete.
    pub is_required: bool,
    /// Why it could not be written, where that prevents none.
    pub unrecorded: OnceCell<LedgerError>,
    /// `None` before the stack's first sweep. It can be paused by then, and may be on any root.
    pub site: Option<Site>,
}

#[async_trait(?Send)]
impl<L: Ledger> Overseer for StackOrders<L> {
    fn bind(&self, root: &Root) -> bool {
        self.site.as_ref().map_or(root.bucket().is_some(), |site| overlap(&site.scope.root, root))
    }

    async fn controls(&self) -> Result<Controls, LedgerError> {
        Ok(Controls::default().obeying(&self.ledger.orders_in_force().await?.binding()))
    }

    async fn aliases(&self, prefixes: &[Prefix]) -> Result<Arc<Aliases>, LedgerError> {
        let Some(Site { scope, .. }) = &self.site else {
            return Ok(Arc::default());
        };
        let (mut keys, mut theirs, mut wider) = (Vec::new(), Vec::new(), Vec::new());
        for ours in prefixes {
            match scope.prefix_of(ours.key()) {
                Some(prefix) => {
                    keys.push(ours.key());
                    theirs.push(prefix);
                }
                None => wider.push(ours.key()),
            }
        }
        // With another layout, one of our prefixes may hold many of the stack's.
        if !wider.is_empty() {
            for row in self.ledger.rows(scope).await?.rows {
                let before = &wider[..wider.partition_point(|&key| key <= row.prefix.key())];
                if let Some(key) = before.last().filter(|key| row.prefix.key().starts_with(**key)) {
                    keys.push(key);
                    theirs.push(row.prefix);
                }
            }
        }
        let liveness = self.ledger.load::<Liveness>().await?.value;
        let mut aliases = Aliases::new();
        for (key, prefix) in keys.into_iter().zip(&theirs) {
            let names = (Some(prefix.query().clone()), liveness.host_of(prefix).map(Into::into));
            aliases.entry(key.into()).or_default().push(names);
        }
        Ok(aliases.into())
    }

    async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError> {
        let Some(site @ Site { scope, settings, .. }) = &self.site else { return Ok(Vec::new()) };
        let rows = self.ledger.rows(scope).await?.rows;
        let facts = review(&self.ledger, site, &[(&scope.root, &rows)], None, now).await?;
        Ok(vec![(scope.root.clone(), settings.clone(), facts)])
    }

    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.tolerate(self.ledger.audit(records).await)
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        // The record that is missing may be one that takes a delete back.
        if self.unrecorded.get().is_some() {
            return Ok(());
        }
        self.tolerate(self.ledger.end_sweep(end).await)
    }
}

impl<L> StackOrders<L> {
    fn tolerate(&self, written: Result<(), LedgerError>) -> Result<(), LedgerError> {
        match written {
            Err(error) if !self.is_required => {
                self.unrecorded.get_or_init(|| error);
                Ok(())
            }
            written => written,
        }
    }
}
