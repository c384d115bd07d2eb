//! A log of which rows have changed, with one entry for each batch of events and each sweep that wrote any. It lets a
//! reader keep its copy of the rows, and tells `report` how busy the stack is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use jiff::Timestamp;

use super::DynamoLedger;
use super::item::{self, Item, binary, number, text};
use crate::domain::time::DAY;
use crate::ledger::LedgerError;

const PARTITION: &str = "changes";
/// An entry for more than this, as JSON, names no keys. Its readers read every row.
const MOST_KEY_BYTES: usize = 300_000;

/// By partition, the keys that this process has written and not yet logged.
#[derive(Debug, Default)]
pub struct Unlogged(Mutex<BTreeMap<String, BTreeSet<String>>>);

impl Unlogged {
    fn keys(&self) -> MutexGuard<'_, BTreeMap<String, BTreeSet<String>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn note(ledger: &DynamoLedger, key: &str) {
    ledger.unlogged.keys().entry(ledger.partition(PARTITION)).or_default().insert(key.into());
}

pub fn unlogged(ledger: &DynamoLedger) -> BTreeSet<String> {
    ledger.unlogged.keys().get(&ledger.partition(PARTITION)).cloned().unwrap_or_default()
}

/// Of one width, so that text order is time order.
fn moment(time: Timestamp) -> String {
    format!("{:.3}", time.max(Timestamp::UNIX_EPOCH))
}

/// After a failure, the keys go into the next entry.
pub async fn log(ledger: &DynamoLedger, events: u64, now: Timestamp) -> Result<(), LedgerError> {
    let partition = ledger.partition(PARTITION);
    let Some(keys) = ledger.unlogged.keys().remove(&partition) else { return Ok(()) };
    let counts = [("events", number(events)), ("rows", number(keys.len())), item::expiry(now, DAY)];
    let mut entry = item::new(&partition, &format!("{}#{:016x}", moment(now), fastrand::u64(..)), counts);
    let json = serde_json::to_vec(&keys).map_err(item::unencodable)?;
    if json.len() <= MOST_KEY_BYTES {
        entry.insert("keys".into(), binary(&item::deflate(&json)));
    }
    ledger.put(entry).await.inspect_err(|_| ledger.unlogged.keys().entry(partition).or_default().extend(keys))
}

fn entries_since(ledger: &DynamoLedger, from: Timestamp) -> QueryFluentBuilder {
    let query = ledger.query(&ledger.partition(PARTITION)).key_condition_expression("pk = :pk AND sk >= :first");
    query.expression_attribute_values(":first", text(moment(from)))
}

/// Each entry by its id, with its keys. `None` if it names none, or cannot be read.
pub async fn since(
    ledger: &DynamoLedger,
    from: Timestamp,
) -> Result<BTreeMap<String, Option<Vec<String>>>, LedgerError> {
    let mut entries = BTreeMap::new();
    let collect = |mut entry: Item| {
        let keys = keys_of(&mut entry);
        entries.insert(item::sort_key(&entry).to_owned(), keys);
        ControlFlow::Continue(())
    };
    ledger.each(entries_since(ledger, from), collect).await?;
    Ok(entries)
}

fn keys_of(entry: &mut Item) -> Option<Vec<String>> {
    item::check_version(entry).ok()?;
    let json = item::inflate(&item::take_binary(entry, "keys").ok()?, MOST_KEY_BYTES).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The sums of some entries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Activity {
    pub batches: u64,
    pub events: u64,
    /// Those that have changed rows.
    pub sweeps: u64,
    pub rows_written: u64,
}

impl DynamoLedger {
    /// The log reaches back a day. A sweep that wrote more rows than it could name had a backlog, and is left out.
    pub async fn activity_since(&self, from: Timestamp) -> Result<Activity, LedgerError> {
        let mut sums = Activity::default();
        let add = |entry: Item| {
            let [events, rows] = ["events", "rows"].map(|name| item::read_number::<u32>(&entry, name).unwrap_or(0));
            if events > 0 || entry.contains_key("keys") {
                *(if events > 0 { &mut sums.batches } else { &mut sums.sweeps }) += 1;
                sums.events += u64::from(events);
                sums.rows_written += u64::from(rows);
            }
            ControlFlow::Continue(())
        };
        self.each(entries_since(self, from), add).await?;
        Ok(sums)
    }
}
