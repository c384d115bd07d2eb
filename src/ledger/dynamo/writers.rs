//! Writers that have left the cluster's document, remembered for 30 days.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::item::{self, Item};
use super::table::Table;
use crate::domain::liveness::{Writer, format_1};
use crate::domain::time::DAY;
use crate::domain::writer::WriterKey;
use crate::ledger::LedgerError;

const NAME: &str = "writers";
const FORMAT: u64 = 2;
const MAX_SORT_KEY: usize = 1024;

fn sort_key(key: &WriterKey) -> String {
    match key.as_str() {
        long if long.len() > MAX_SORT_KEY => format!("digest:{:032x}", item::digest(long.as_bytes())),
        short => short.into(),
    }
}

pub async fn archive(table: &Table, writers: &[(WriterKey, Writer)], now: Timestamp) -> Result<(), LedgerError> {
    let partition = table.partition(NAME);
    let mut items = BTreeMap::new();
    for (key, writer) in writers {
        let attributes = [("v", item::number(FORMAT)), ("writer", item::encode(writer)?), item::expiry(now, 30 * DAY)];
        items.insert(key, item::new(&partition, &sort_key(key), attributes));
    }
    table.put_all(items.into_values()).await
}

pub async fn recall(table: &Table, keys: &[WriterKey]) -> Result<Vec<(WriterKey, Writer)>, LedgerError> {
    let partition = table.partition(NAME);
    let wanted: BTreeMap<String, &WriterKey> = keys.iter().map(|key| (sort_key(key), key)).collect();
    let mut found = BTreeMap::new();
    for mut item in table.get_all(wanted.keys().map(|sort| item::key(&partition, sort))).await? {
        let writer = read(&mut item).map_err(|why| table.unreadable(&partition, item::sort_key(&item), &why))?;
        found.extend(wanted.get(item::sort_key(&item)).map(|&key| (key.clone(), writer)));
    }
    Ok(found.into_iter().collect())
}

fn read(item: &mut Item) -> Result<Writer, String> {
    match item::format(item, FORMAT)? {
        1 => item::take::<format_1::Writer>(item, "writer").map(Into::into),
        _ => item::take(item, "writer"),
    }
}
