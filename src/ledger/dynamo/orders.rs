//! The records of orders. Each lies beside the document that its order changed, so it needs no further right.

use std::ops::ControlFlow;

use super::DynamoLedger;
use super::audit::moment;
use super::item::{self, Item, text};
use crate::domain::controls::Controls;
use crate::domain::time::DAY;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::ledger::{Document, LedgerError};
use crate::site::fleet::Sites;

const START: &str = "order#";
/// Longer than audit records, since a hold may be in force for months.
const DAYS_KEPT: u32 = 400;

/// An item that cannot be read is an error in its place, and hides no other.
type Found = Vec<Result<OrderRecord, LedgerError>>;

impl DynamoLedger {
    /// The record names its site, so it does not matter for which one this ledger is open.
    pub async fn record_order(&self, record: &OrderRecord) -> Result<(), LedgerError> {
        let table = self.of_site(&record.site.clone().unwrap_or_default()).0;
        let document = if record.order == OrderKind::SitesApply { Sites::NAME } else { Controls::NAME };
        let digest = item::digest(&serde_json::to_vec(record).map_err(item::unencodable)?);
        let sort = format!("{START}{}#{digest:032x}", moment(record.at));
        let attributes = [("record", item::encode(record)?), item::expiry(record.at, DAYS_KEPT * DAY)];
        table.put(item::new(&table.partition(document), &sort, attributes)).await
    }

    /// The orders that changed this document. The controls of `default` also have those of the whole stack.
    pub async fn orders_on<D: Document>(&self) -> Result<Found, LedgerError> {
        let (table, partition, mut found) = (&self.0, self.0.partition(D::NAME), Vec::new());
        let query = table
            .query(&partition)
            .key_condition_expression("pk = :pk AND begins_with(sk, :start)")
            .expression_attribute_values(":start", text(START));
        let collect = |mut item: Item| {
            let record = item::check_version(&item).and_then(|()| item::take(&mut item, "record"));
            found.push(record.map_err(|why| table.unreadable(&partition, item::sort_key(&item), &why)));
            ControlFlow::Continue(())
        };
        table.each(query, collect).await?;
        Ok(found)
    }
}
