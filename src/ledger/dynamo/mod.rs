//! The ledger of a stack: one DynamoDB table, laid out as docs/dev/table.md describes.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use jiff::Timestamp;
use tokio::sync::Semaphore;

pub use self::backwards::Backwards;
pub use self::changes::Activity;
use self::changes::Unlogged;
use self::copies::Copies;
pub use self::copies::{FEWEST_ROWS_COPIED, ROWS_IN_A_READ_UNIT};
use self::documents::KnownHeads;
use self::records::{AUDIT, ONE_SHOT_TOTALS, SWEEP_ENDS};
pub use self::sought::Sought;
use super::{Ledger, LedgerError, Rows, Stored, StoredDocument};
use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::controls::{Controls, OrderSet, Roots};
use crate::domain::freed::OneShotTotal;
use crate::domain::heartbeat::Pushed;
use crate::domain::id::QueryId;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Layout, Prefix, Scope};
use crate::domain::row::Row;
use crate::site::Site;
use crate::site::fleet::Sites;
use crate::site::name::SiteName;

mod backwards;
mod canaries;
mod changes;
mod copies;
mod documents;
mod heartbeats;
mod item;
mod orders;
mod records;
mod rows;
mod sightings;
mod sizes;
mod sought;
mod table;
mod turns;

/// It bounds the sockets, however many sites and roots are read side by side.
const READS_AT_ONCE: usize = 64;

/// The table, opened for one root of one site.
#[derive(Debug, Clone)]
pub struct DynamoLedger {
    client: Client,
    table: String,
    site: SiteName,
    /// Tells the site's roots apart. Empty for its first.
    root_tag: String,
    /// All the site's roots, if they are known. The orders on them are in force too.
    roots: Arc<Roots>,
    /// Saves the first read of the sites. Each later one is made, since a site may be renamed during its sweep.
    known_holders: Arc<Mutex<Option<BTreeSet<SiteName>>>>,
    /// These four are shared by all that are opened from one ledger, and last as long as a warm function.
    unlogged: Arc<Unlogged>,
    copies: Arc<Copies>,
    known_heads: Arc<KnownHeads>,
    reads: Arc<Semaphore>,
}

impl DynamoLedger {
    /// Opened for the site `default`, which also holds what the whole stack has once.
    pub fn new(client: Client, table: &str) -> Self {
        let (site, root_tag, roots, known_holders, unlogged, copies, known_heads) = Default::default();
        let (table, reads) = (table.into(), Semaphore::new(READS_AT_ONCE).into());
        Self { client, table, site, root_tag, roots, known_holders, unlogged, copies, known_heads, reads }
    }

    /// Opened for the first root of another site.
    pub fn of_site(&self, name: &SiteName) -> Self {
        let (root_tag, roots, known_holders) = Default::default();
        Self { site: name.clone(), root_tag, roots, known_holders, ..self.clone() }
    }

    /// Opened for a root that is not the first of this site, or was not.
    pub fn of_further_root(&self, url: &str) -> Self {
        Self { root_tag: format!("/{:016x}", item::digest(url.as_bytes()) >> 64), ..self.clone() }
    }

    /// Each root of a site, with the ledger opened for it.
    pub fn of_roots(&self, name: &SiteName, site: &Site) -> Vec<(Site, Self)> {
        let roots = Arc::new(site.scopes().map(|scope| scope.root.clone()).collect());
        let first = Self { roots, ..self.of_site(name) };
        let open = |(index, site): (usize, Site)| {
            let ledger = if index == 0 { first.clone() } else { first.of_further_root(&site.scope.root.url()) };
            (site, ledger)
        };
        site.by_root().enumerate().map(open).collect()
    }

    /// For a caller that has just read the sites.
    pub fn knowing(self, sites: &Sites) -> Self {
        Self { known_holders: Arc::new(Mutex::new(Some(sites.holders_of(&self.roots)))), ..self }
    }
}

impl Ledger for DynamoLedger {
    async fn load<D: StoredDocument>(&self) -> Result<Stored<D>, LedgerError> {
        documents::load(self).await
    }

    async fn load_each<D: StoredDocument>(roots: &[&Self]) -> Vec<Result<Stored<D>, LedgerError>> {
        Box::pin(documents::load_each(roots)).await
    }

    async fn save<D: StoredDocument>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        documents::save(self, value, revision).await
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
        turns::book(self, bucket, length, now).await
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        rows::all(self, scope).await
    }

    async fn current_rows(
        &self,
        scope: &Scope,
        last_scan: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<Rows, LedgerError> {
        Box::pin(copies::current_rows(self, scope, last_scan, now)).await
    }

    async fn log_changes(&self, events: u64, now: Timestamp) {
        if let Err(error) = Box::pin(changes::log(self, events, now)).await {
            tracing::warn!("other instances may not see the latest rows for up to an hour: {error}");
        }
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        rows::touch(self, prefix, written).await
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        rows::annotate(self, row).await
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        rows::remove(self, key, last_write).await
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        heartbeats::all(self, layout).await
    }

    async fn push(&self, pushed: &Pushed, now: Timestamp) -> Result<Option<BTreeSet<QueryId>>, LedgerError> {
        heartbeats::push(self, pushed, now).await
    }

    async fn ask_pusher(&self, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
        Box::pin(heartbeats::ask_pusher(self, name, tracked)).await
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        AUDIT.append(self, records.iter().map(|record| (record.at, record))).await
    }

    async fn record_one_shot(&self, at: Timestamp, total: &OneShotTotal) -> Result<(), LedgerError> {
        ONE_SHOT_TOTALS.append(self, [(at, total)]).await
    }

    async fn end_sweep(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        SWEEP_ENDS.append(self, [(end.at, end)]).await
    }

    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        self.trail([from, to]).each(visit).await
    }
}
