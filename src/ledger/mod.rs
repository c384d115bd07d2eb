//! What we know: in DynamoDB for a stack, in memory for a one-shot sweep. Every read is strongly consistent.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::controls::{Controls, OrderSet, Roots};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::freed::OneShotTotal;
use crate::domain::heartbeat::Pushed;
use crate::domain::id::QueryId;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Layout, Prefix, Scope};
use crate::domain::row::Row;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

#[cfg(feature = "aws")]
pub mod dynamo;
pub mod memory;
pub mod order;
mod pushed;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LedgerError {
    /// The call may or may not have taken effect.
    #[error("{0}")]
    Unavailable(Diagnostic),
    /// A stored document is malformed or in a newer format. It is left as it is.
    #[error("{0}")]
    Unreadable(Diagnostic),
}

impl LedgerError {
    fn try_again(subject: String) -> Self {
        Self::Unavailable(Diagnostic::new(subject, "try again"))
    }

    pub fn diagnostic(&self) -> &Diagnostic {
        let (Self::Unavailable(diagnostic) | Self::Unreadable(diagnostic)) = self;
        diagnostic
    }
}

/// A value that is read and replaced whole, whatever its size.
pub trait StoredDocument: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + 'static {
    /// Also the name of its partition.
    const NAME: &'static str;
    /// The format in which it is written. An older release refuses to read it, and so cannot misread it.
    const FORMAT: u64 = 1;

    /// Reads it in that format or any earlier one.
    fn from_json(_format: u64, json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json)
    }
}

impl StoredDocument for Controls {
    const NAME: &'static str = "controls";
}

#[derive(Debug, Clone, Default)]
pub struct Stored<D> {
    pub value: D,
    /// 0 if it was never saved; each save adds 1.
    pub revision: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Rows {
    /// In key order.
    pub rows: Vec<Row>,
    /// Rows whose key is no prefix of this scope, as after a change of root: the key and its last write.
    pub strays: Vec<(String, Timestamp)>,
    /// Rows that are malformed or in a newer format: the key and the cause.
    pub unreadable: BTreeMap<String, String>,
}

#[allow(async_fn_in_trait, reason = "the jobs run their futures on one task")]
pub trait Ledger {
    /// The default value if none was saved.
    async fn load<D: StoredDocument>(&self) -> Result<Stored<D>, LedgerError>;

    /// The same document of each of a site's roots.
    async fn load_each<D: StoredDocument>(roots: &[&Self]) -> Vec<Result<Stored<D>, LedgerError>> {
        parallel::all(AT_ONCE, roots.iter().map(|root| root.load())).await
    }

    /// Replaces the document if it is still at `revision`, and says whether it was.
    async fn save<D: StoredDocument>(&self, value: &D, revision: u64) -> Result<bool, LedgerError>;

    /// The site's controls as they bind: with the orders on its roots, and the whole stack's pause. They are not for saving.
    async fn orders_in_force(&self) -> Result<Controls, LedgerError> {
        Ok(self.load().await?.value)
    }

    /// What binds a one-shot sweep: the orders of these sites, those on these roots, and the whole stack's pause.
    async fn orders_for(&self, _names: &BTreeSet<SiteName>, _roots: &Roots) -> Result<OrderSet, LedgerError> {
        Ok(self.orders_in_force().await?.binding())
    }

    /// Brings the site's controls up to date with its roots and its liveness, so that its orders outlast both. Says
    /// whether they have changed.
    async fn settle_orders(&self, _in_force: &Controls, _liveness: &Liveness) -> Result<bool, LedgerError> {
        Ok(false)
    }

    /// Books so much of a bucket's time for deletes, behind what other sites have booked, and says when it begins.
    async fn book_turn(&self, _bucket: &str, _length: Duration, now: Timestamp) -> Result<Timestamp, LedgerError> {
        Ok(now)
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError>;

    /// As `rows`, for a caller that asks every minute. It may answer from an earlier read and the changes that have been
    /// logged since, so it can miss one as it can miss an event. It misses none that the scan begun at `last_scan` made.
    async fn current_rows(
        &self,
        scope: &Scope,
        _last_scan: Option<Timestamp>,
        _now: Timestamp,
    ) -> Result<Rows, LedgerError> {
        self.rows(scope).await
    }

    /// Logs which rows have been written since the last call, and for how many S3 events.
    async fn log_changes(&self, _events: u64, _now: Timestamp) {}

    /// Makes the row, or moves its last write forward, in one write. An older or equal time changes nothing,
    /// and neither does any time change a row in a newer format.
    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError>;

    /// Makes the row or replaces its notes. Its last write moves forward to `row.last_write`, and never back.
    async fn annotate(&self, row: &Row) -> Result<(), LedgerError>;

    /// Drops the row unless a write later than `last_write` has touched it.
    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError>;

    /// Every pushed heartbeat, with its ids spelled as `layout` spells them. A list of queries with a word that
    /// is no id, or with too many, is no answer: the heartbeat comes without it.
    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError>;

    /// Writes the item of this name. If its list or view does not fit, it goes without its list, or without both.
    /// `now` only sets when the item expires. It returns what `ask_pusher` had left in the item that it replaces.
    async fn push(&self, pushed: &Pushed, now: Timestamp) -> Result<Option<BTreeSet<QueryId>>, LedgerError>;

    /// Leaves the queries that have scratch in this item, if it is still there. Whoever pushes it may read nothing, and
    /// must ask a coordinator that filters its list for each of them.
    async fn ask_pusher(&self, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError>;

    /// Keeps these records for 90 days. When it returns, all of them are stored.
    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError>;

    /// Keeps this for as long as the sweep's records.
    async fn end_sweep(&self, end: &SweepEnd) -> Result<(), LedgerError>;

    /// Keeps this for good, beside the records.
    async fn record_one_shot(&self, _at: Timestamp, _total: &OneShotTotal) -> Result<(), LedgerError> {
        Ok(())
    }

    /// Shows `visit` the records from `from` to `to`, both included, newest first, until it breaks.
    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError>;
}

/// Applies `change` to the newest revision of a document, again if another writer came first, and returns the result.
pub async fn update<D: StoredDocument>(
    ledger: &impl Ledger,
    change: impl AsyncFnMut(&mut D) -> Result<(), LedgerError>,
) -> Result<D, LedgerError> {
    update_from(ledger, None, change).await
}

/// The same. With a revision that was read earlier, it saves a read unless another writer has come since.
pub async fn update_from<D: StoredDocument>(
    ledger: &impl Ledger,
    mut known: Option<Stored<D>>,
    mut change: impl AsyncFnMut(&mut D) -> Result<(), LedgerError>,
) -> Result<D, LedgerError> {
    const ATTEMPTS: usize = 8;
    for _ in 0..ATTEMPTS {
        let stored = match known.take() {
            Some(known) => known,
            None => ledger.load::<D>().await?,
        };
        let mut value = stored.value.clone();
        change(&mut value).await?;
        if value == stored.value || ledger.save(&value, stored.revision).await? {
            return Ok(value);
        }
    }
    Err(LedgerError::try_again(format!("the table's `{}` changed under us {ATTEMPTS} times in a row", D::NAME)))
}

/// [`update`], for a change that waits for nothing and cannot fail.
pub async fn edit<D: StoredDocument>(ledger: &impl Ledger, mut change: impl FnMut(&mut D)) -> Result<D, LedgerError> {
    let change = async |document: &mut D| {
        change(document);
        Ok(())
    };
    update(ledger, change).await
}

impl From<LedgerError> for Diagnostic {
    fn from(error: LedgerError) -> Self {
        error.diagnostic().clone()
    }
}

impl From<LedgerError> for crate::domain::error::Error {
    fn from(error: LedgerError) -> Self {
        Self::Failed(error.to_string())
    }
}
