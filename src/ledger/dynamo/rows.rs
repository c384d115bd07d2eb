//! One row for each prefix, spread over a few partitions.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use jiff::Timestamp;

use super::item::{self, Item, VERSION, number, text};
use super::{DynamoLedger, changes};
use crate::domain::prefix::{Prefix, Scope};
use crate::domain::row::{Notes, Row};
use crate::ledger::{LedgerError, Rows};
use crate::parallel::{self, AT_ONCE};

/// Part of the format: with another number, rows would be looked for in the wrong partition.
const SHARDS: u128 = 4;

fn shard_of(key: &str) -> u128 {
    item::digest(key.as_bytes()) % SHARDS
}

fn partition(ledger: &DynamoLedger, shard: u128) -> String {
    ledger.partition(&format!("prefixes#{shard}"))
}

fn key(ledger: &DynamoLedger, prefix: &str) -> Item {
    item::key(&partition(ledger, shard_of(prefix)), prefix)
}

/// The change is noted first, since a write that fails may have taken effect.
fn key_to_change(ledger: &DynamoLedger, prefix: &str) -> Item {
    changes::note(ledger, prefix);
    key(ledger, prefix)
}

/// A row's last write and notes, or why they cannot be read.
pub type StoredRow = Result<(Timestamp, Notes), String>;

pub async fn all(ledger: &DynamoLedger, scope: &Scope) -> Result<Rows, LedgerError> {
    let mut rows = Rows::default();
    each(ledger, |key, stored| add(&mut rows, scope, key, stored)).await?;
    rows.rows.sort_unstable_by(|a, b| a.prefix.key().cmp(b.prefix.key()));
    rows.strays.sort_unstable();
    Ok(rows)
}

pub fn add(rows: &mut Rows, scope: &Scope, key: &str, stored: StoredRow) {
    match (stored, scope.prefix_of(key).filter(|prefix| prefix.key() == key)) {
        (Ok((last_write, notes)), Some(prefix)) => rows.rows.push(Row { prefix, last_write, notes }),
        (Ok((last_write, _)), None) => rows.strays.push((key.into(), last_write)),
        (Err(why), _) => drop(rows.unreadable.insert(key.into(), why)),
    }
}

/// In no order.
pub async fn each(ledger: &DynamoLedger, visit: impl FnMut(&str, StoredRow)) -> Result<(), LedgerError> {
    let visit = Mutex::new(visit);
    let show = |mut item: Item, shard| {
        let stored = read(&mut item, shard);
        visit.lock().unwrap_or_else(PoisonError::into_inner)(item::sort_key(&item), stored);
        ControlFlow::Continue(())
    };
    let query = |shard| ledger.query(&partition(ledger, shard)).projection_expression("sk, v, written, notes");
    parallel::try_all(AT_ONCE, (0..SHARDS).map(|shard| ledger.each(query(shard), move |item| show(item, shard))))
        .await
        .map(drop)
}

pub async fn one(ledger: &DynamoLedger, prefix: &str) -> Result<Option<StoredRow>, LedgerError> {
    Ok(ledger.get(key(ledger, prefix)).await?.map(|mut item| read(&mut item, shard_of(prefix))))
}

fn read(item: &mut Item, shard: u128) -> StoredRow {
    item::check_version(item)?;
    if shard_of(item::sort_key(item)) != shard {
        return Err(format!("it does not belong in `prefixes#{shard}`"));
    }
    let written = Timestamp::from_millisecond(item::read_number(item, "written")?).map_err(item::malformed)?;
    Ok((written, if item.contains_key("notes") { item::take(item, "notes")? } else { Notes::default() }))
}

pub async fn touch(ledger: &DynamoLedger, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
    let request = upsert(ledger, prefix, written, "")
        .condition_expression("attribute_not_exists(pk) OR (v = :v AND written < :written)");
    ledger.applied("UpdateItem", request.send().await).map(drop)
}

pub async fn annotate(ledger: &DynamoLedger, row: &Row) -> Result<(), LedgerError> {
    let notes = item::encode(&row.notes)?;
    let whole = upsert(ledger, &row.prefix, row.last_write, ", notes = :notes")
        .condition_expression("attribute_not_exists(pk) OR (v = :v AND written <= :written)")
        .expression_attribute_values(":notes", notes.clone());
    if ledger.applied("UpdateItem", whole.send().await)? {
        return Ok(());
    }
    // An event has moved the last write further on, and it must stay there.
    let notes_alone = update(ledger, &row.prefix, row.last_write)
        .update_expression("SET notes = :notes")
        .condition_expression("v = :v AND written > :written")
        .expression_attribute_values(":notes", notes);
    ledger.applied("UpdateItem", notes_alone.send().await).map(drop)
}

fn update(ledger: &DynamoLedger, prefix: &Prefix, written: Timestamp) -> UpdateItemFluentBuilder {
    ledger
        .update(key_to_change(ledger, prefix.key()))
        .expression_attribute_values(":v", number(VERSION))
        .expression_attribute_values(":written", number(written.as_millisecond()))
}

/// Sets the last write and the tags, and whatever `more` assigns.
fn upsert(ledger: &DynamoLedger, prefix: &Prefix, written: Timestamp, more: &str) -> UpdateItemFluentBuilder {
    let mut request = update(ledger, prefix, written);
    let mut expression = format!("SET v = :v, written = :written{more}");
    for (tag, value) in [("query", Some(prefix.query().as_str())), ("host", prefix.host()), ("daemon", prefix.daemon())]
    {
        if let Some(value) = value {
            expression += &format!(", #{tag} = :{tag}");
            request = request
                .expression_attribute_names(format!("#{tag}"), tag)
                .expression_attribute_values(format!(":{tag}"), text(value));
        }
    }
    request.update_expression(expression)
}

pub async fn remove(ledger: &DynamoLedger, prefix: &str, last_write: Timestamp) -> Result<(), LedgerError> {
    let request = ledger.client.delete_item().table_name(&ledger.table).set_key(Some(key_to_change(ledger, prefix)));
    let request = request
        .condition_expression("v = :v AND written <= :written")
        .expression_attribute_values(":v", number(VERSION))
        .expression_attribute_values(":written", number(last_write.as_millisecond()));
    ledger.applied("DeleteItem", request.send().await).map(drop)
}
