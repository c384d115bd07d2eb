//! What is written once, in time order: audit records, the ends of sweeps, the totals of one-shot sweeps, and orders.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::DynamoLedger;
use super::item::{self, Item, text};
use crate::domain::controls::Controls;
use crate::domain::time::DAY;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::ledger::{LedgerError, StoredDocument};
use crate::site::fleet::Sites;

pub struct Series {
    partition: &'static str,
    /// What precedes the time in its sort keys.
    pub(super) start: &'static str,
    /// `None` for good.
    days_kept: Option<u32>,
}

pub const AUDIT: Series = Series { partition: "audit", start: "", days_kept: Some(90) };
pub const SWEEP_ENDS: Series = Series { start: "end#", ..AUDIT };
pub const ONE_SHOT_TOTALS: Series = Series { start: "total#", days_kept: None, ..AUDIT };

/// The record of an order lies beside the document that the order changed, so it needs no further right. It is kept
/// longer than audit records, since a hold may be in force for months.
fn orders_beside(document: &'static str) -> Series {
    Series { partition: document, start: "order#", days_kept: Some(400) }
}

impl Series {
    pub(super) fn partition(&self, ledger: &DynamoLedger) -> String {
        ledger.partition(self.partition)
    }

    /// Of one width, so that text order is time order.
    pub(super) fn moment(&self, time: Timestamp) -> String {
        format!("{}{:.9}", self.start, time.max(Timestamp::UNIX_EPOCH))
    }

    fn item(&self, ledger: &DynamoLedger, at: Timestamp, record: &impl Serialize) -> Result<Item, LedgerError> {
        let digest = item::digest(&serde_json::to_vec(record).map_err(item::unencodable)?);
        let key = format!("{}#{digest:032x}", self.moment(at));
        let mut item = item::new(&self.partition(ledger), &key, [("record", item::encode(record)?)]);
        item.extend(self.days_kept.map(|days| item::expiry(at, days * DAY)).map(|(name, time)| (name.into(), time)));
        Ok(item)
    }

    /// Always in batches, so that the end of a sweep needs no right that its records do not.
    pub async fn append<'r, T: Serialize + 'r>(
        &self,
        ledger: &DynamoLedger,
        records: impl IntoIterator<Item = (Timestamp, &'r T)>,
    ) -> Result<(), LedgerError> {
        let mut items = BTreeMap::new();
        for (at, record) in records {
            let item = self.item(ledger, at, record)?;
            items.insert(item::sort_key(&item).to_owned(), item);
        }
        ledger.put_all(items.into_values()).await
    }

    pub(super) fn read<T: DeserializeOwned>(&self, ledger: &DynamoLedger, mut item: Item) -> Result<T, LedgerError> {
        let record = item::check_version(&item).and_then(|()| item::take(&mut item, "record"));
        record.map_err(|why| ledger.unreadable(&self.partition(ledger), item::sort_key(&item), &why))
    }
}

impl DynamoLedger {
    /// The record names its site, so it does not matter for which one this ledger is open.
    pub async fn record_order(&self, record: &OrderRecord) -> Result<(), LedgerError> {
        let ledger = self.of_site(&record.site.clone().unwrap_or_default());
        let document = if record.order == OrderKind::SitesApply { Sites::NAME } else { Controls::NAME };
        ledger.put(orders_beside(document).item(&ledger, record.at, record)?).await
    }

    /// The orders that changed this document. The controls of `default` also have those of the whole stack. An item that
    /// cannot be read is an error in its place.
    pub async fn orders_on<D: StoredDocument>(&self) -> Result<Vec<Result<OrderRecord, LedgerError>>, LedgerError> {
        let (series, mut found) = (orders_beside(D::NAME), Vec::new());
        let query = self
            .query(&self.partition(D::NAME))
            .key_condition_expression("pk = :pk AND begins_with(sk, :start)")
            .expression_attribute_values(":start", text(series.start));
        let collect = |item| {
            found.push(series.read(self, item));
            ControlFlow::Continue(())
        };
        self.each(query, collect).await?;
        Ok(found)
    }
}
