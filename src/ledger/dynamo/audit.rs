//! Audit records and the ends of sweeps, each in the order of their times, kept for 90 days.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::DynamoLedger;
use super::item::{self, Item, text};
use super::table::Table;
use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::time::DAY;
use crate::ledger::LedgerError;

const NAME: &str = "audit";
/// What precedes the time in each kind's sort keys.
const RECORDS: &str = "";
const ENDS: &str = "end#";

/// Of one width, so that text order is time order.
pub fn moment(time: Timestamp) -> String {
    format!("{:.9}", time.max(Timestamp::UNIX_EPOCH))
}

fn new_item(table: &Table, kind: &str, at: Timestamp, record: &impl Serialize) -> Result<Item, LedgerError> {
    let digest = item::digest(&serde_json::to_vec(record).map_err(item::unencodable)?);
    let sort = format!("{kind}{}#{digest:032x}", moment(at));
    Ok(item::new(&table.partition(NAME), &sort, [("record", item::encode(record)?), item::expiry(at, 90 * DAY)]))
}

pub async fn append(table: &Table, records: &[AuditRecord]) -> Result<(), LedgerError> {
    let mut items = BTreeMap::new();
    for record in records {
        let item = new_item(table, RECORDS, record.at, record)?;
        items.insert(item::sort_key(&item).to_owned(), item);
    }
    table.put_all(items.into_values()).await
}

/// Written as a batch of one, so that it needs no right that the records do not.
pub async fn end_sweep(table: &Table, end: &SweepEnd) -> Result<(), LedgerError> {
    table.put_all([new_item(table, ENDS, end.at, end)?].into_iter()).await
}

pub async fn history(
    table: &Table,
    from: Timestamp,
    to: Timestamp,
    visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
) -> Result<(), LedgerError> {
    newest_first(table, RECORDS, [from, to], visit).await
}

impl DynamoLedger {
    /// Adds to `sweeps` those that ended from `from` to `to`.
    pub async fn ended_sweeps(
        &self,
        from: Timestamp,
        to: Timestamp,
        sweeps: &mut BTreeSet<String>,
    ) -> Result<(), LedgerError> {
        let mut collect = |end: SweepEnd| {
            sweeps.insert(end.sweep);
            ControlFlow::Continue(())
        };
        newest_first(&self.0, ENDS, [from, to], &mut collect).await
    }
}

/// An item that cannot be read hides no other: it is reported once the rest have been shown.
async fn newest_first<T: DeserializeOwned>(
    table: &Table,
    kind: &str,
    [from, to]: [Timestamp; 2],
    visit: &mut dyn FnMut(T) -> ControlFlow<()>,
) -> Result<(), LedgerError> {
    if from > to {
        return Ok(());
    }
    let partition = table.partition(NAME);
    let query = table
        .query(&partition)
        .key_condition_expression("pk = :pk AND sk BETWEEN :first AND :last")
        .expression_attribute_values(":first", text(format!("{kind}{}", moment(from))))
        .expression_attribute_values(":last", text(format!("{kind}{}~", moment(to))))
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

fn read<T: DeserializeOwned>(item: &mut Item) -> Result<T, String> {
    item::check_version(item)?;
    item::take(item, "record")
}
