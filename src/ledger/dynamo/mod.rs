//! The ledger of a stack: one DynamoDB table, laid out as docs/dev/table.md describes.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use jiff::Timestamp;

use self::roots::Served;
use self::table::Table;
use super::{Document, Ledger, LedgerError, Rows, Stored};
use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::controls::{Controls, OrderSet, Roots};
use crate::domain::heartbeat::Pushed;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Layout, Prefix, Scope};
use crate::domain::row::Row;
use crate::site::Site;
use crate::site::name::SiteName;

mod audit;
mod canaries;
mod documents;
mod heartbeats;
mod item;
mod orders;
mod roots;
mod rows;
mod table;
mod turns;

#[derive(Debug, Clone)]
pub struct DynamoLedger(Table, Served);

impl DynamoLedger {
    /// Opened for the site `default`, which also holds what the whole stack has once.
    pub fn new(client: Client, table: &str) -> Self {
        Self(
            Table { client, name: table.into(), site: SiteName::default(), root_tag: String::new() },
            Served::default(),
        )
    }

    /// Opened for the first root of another site.
    pub fn of_site(&self, name: &SiteName) -> Self {
        Self(Table { site: name.clone(), root_tag: String::new(), ..self.0.clone() }, Served::default())
    }

    /// Opened for a root that is not the first of this site, or was not.
    pub fn of_further_root(&self, url: &str) -> Self {
        Self(
            Table { root_tag: format!("/{:016x}", item::digest(url.as_bytes()) >> 64), ..self.0.clone() },
            self.1.clone(),
        )
    }

    /// Each root of a site, with the ledger opened for it.
    pub fn of_roots(&self, name: &SiteName, site: &Site) -> Vec<(Site, Self)> {
        let first = self.of_site(name).serving(site.scopes().map(|scope| scope.root.clone()).collect());
        let open = |(index, site): (usize, Site)| {
            let ledger = if index == 0 { first.clone() } else { first.of_further_root(&site.scope.root.url()) };
            (site, ledger)
        };
        site.by_root().enumerate().map(open).collect()
    }
}

impl Ledger for DynamoLedger {
    async fn load<D: Document>(&self) -> Result<Stored<D>, LedgerError> {
        documents::load(&self.0).await
    }

    async fn save<D: Document>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        documents::save(&self.0, value, revision).await
    }

    async fn orders_in_force(&self) -> Result<Controls, LedgerError> {
        // Boxed, since the SDK's futures nest deeper than the compiler allows.
        Box::pin(self.in_force()).await
    }

    async fn orders_for(&self, names: &BTreeSet<SiteName>, roots: &Roots) -> Result<OrderSet, LedgerError> {
        Box::pin(self.binding(names, roots)).await
    }

    async fn settle_orders(&self, in_force: &Controls, liveness: &Liveness) -> Result<bool, LedgerError> {
        Box::pin(self.settle(in_force, liveness)).await
    }

    async fn book_turn(&self, bucket: &str, length: Duration, now: Timestamp) -> Result<Timestamp, LedgerError> {
        turns::book(&self.0, bucket, length, now).await
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        rows::all(&self.0, scope).await
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        rows::touch(&self.0, prefix, written).await
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        rows::annotate(&self.0, row).await
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        rows::remove(&self.0, key, last_write).await
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        heartbeats::all(&self.0, layout).await
    }

    async fn push(&self, pushed: &Pushed, now: Timestamp) -> Result<(), LedgerError> {
        heartbeats::push(&self.0, pushed, now).await
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        audit::append(&self.0, records).await
    }

    async fn end_sweep(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        audit::end_sweep(&self.0, end).await
    }

    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        audit::history(&self.0, from, to, visit).await
    }
}
