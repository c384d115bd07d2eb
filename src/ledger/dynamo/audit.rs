//! Audit records, in the order of their times, kept for 90 days.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::Timestamp;

use super::item::{self, Item, text};
use super::table::Table;
use crate::domain::audit::AuditRecord;
use crate::domain::time::DAY;
use crate::ledger::LedgerError;

const NAME: &str = "audit";

/// Of one width, so that text order is time order.
pub fn moment(time: Timestamp) -> String {
    format!("{:.9}", time.max(Timestamp::UNIX_EPOCH))
}

pub async fn append(table: &Table, records: &[AuditRecord]) -> Result<(), LedgerError> {
    let partition = table.partition(NAME);
    let mut items = BTreeMap::new();
    for record in records {
        let digest = item::digest(&serde_json::to_vec(record).map_err(item::unencodable)?);
        let sort = format!("{}#{digest:032x}", moment(record.at));
        let item = item::new(&partition, &sort, [("record", item::encode(record)?), item::expiry(record.at, 90 * DAY)]);
        items.insert(sort, item);
    }
    table.put_all(items.into_values()).await
}

/// A record that cannot be read hides no other: it is reported once the rest have been shown.
pub async fn history(
    table: &Table,
    from: Timestamp,
    to: Timestamp,
    visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
) -> Result<(), LedgerError> {
    if from > to {
        return Ok(());
    }
    let partition = table.partition(NAME);
    let query = table
        .query(&partition)
        .key_condition_expression("pk = :pk AND sk BETWEEN :first AND :last")
        .expression_attribute_values(":first", text(moment(from)))
        .expression_attribute_values(":last", text(moment(to) + "~"))
        .scan_index_forward(false);
    let mut unreadable = None;
    let show = |mut item| match read(&mut item) {
        Ok(record) => visit(record),
        Err(why) => {
            unreadable.get_or_insert_with(|| table.unreadable(&partition, item::sort_key(&item), &why));
            ControlFlow::Continue(())
        }
    };
    table.each(query, show).await?;
    unreadable.map_or(Ok(()), Err)
}

fn read(item: &mut Item) -> Result<AuditRecord, String> {
    item::check_version(item)?;
    item::take(item, "record")
}
