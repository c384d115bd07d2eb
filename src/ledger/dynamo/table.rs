//! The calls that are made on the table, with their paging, retries and errors.

use std::error::Error;
use std::iter::from_fn;
use std::ops::ControlFlow;
use std::time::Duration;

use aws_sdk_dynamodb::config::http::HttpResponse;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::{KeysAndAttributes, PutRequest, WriteRequest};

use super::DynamoLedger;
use super::item::{self, Item};
use crate::aws::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::Escaped;
use crate::ledger::LedgerError;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

const MAX_WRITE_BATCH: usize = 25;
const BATCHES_AT_ONCE: usize = 4;
/// How often in a row a batch may come back untouched.
const MAX_STALLS: u32 = 6;

impl DynamoLedger {
    /// Of what the stack has once, what each site has once, and what each root has.
    pub(super) fn partition(&self, name: &str) -> String {
        match name {
            "sites" | "stack" | "events" | "alerts" | "unclaimed" => format!("{}#{name}", SiteName::default()),
            "controls" | "heartbeats" | "audit" | "watch" | "lease" => format!("{}#{name}", self.site),
            _ => format!("{}{}#{name}", self.site, self.root_tag),
        }
    }

    pub(super) fn failed<E>(&self, action: &str, error: &SdkError<E, HttpResponse>) -> LedgerError
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let verb = if matches!(action, "Query" | "GetItem" | "BatchGetItem") { "read" } else { "write to" };
        let doing = format!("{verb} table {}", Escaped(&self.table));
        LedgerError::Unavailable(Fault::of(error).diagnose(&doing, &format!("dynamodb:{action}")))
    }

    pub(super) fn unreadable(&self, partition: &str, sort: &str, why: &str) -> LedgerError {
        let subject =
            format!("cannot read item `{}` of `{partition}` in table {}: {why}", Escaped(sort), Escaped(&self.table));
        LedgerError::Unreadable(Diagnostic::new(subject, "upgrade scratch-reaper, or restore the item"))
    }

    /// Whether a conditional write took effect.
    pub(super) fn applied<T, E>(
        &self,
        action: &str,
        result: Result<T, SdkError<E, HttpResponse>>,
    ) -> Result<bool, LedgerError>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        match result {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(false),
            Err(error) => Err(self.failed(action, &error)),
        }
    }

    pub(super) async fn get(&self, key: Item) -> Result<Option<Item>, LedgerError> {
        let request = self.client.get_item().table_name(&self.table).set_key(Some(key)).consistent_read(true);
        let _permit = self.reads.acquire().await;
        Ok(request.send().await.map_err(|error| self.failed("GetItem", &error))?.item)
    }

    /// At most 100, each of another partition.
    pub(super) async fn get_all(&self, keys: Vec<Item>) -> Result<Vec<Option<Item>>, LedgerError> {
        if let [only] = &keys[..] {
            return Ok(vec![self.get(only.clone()).await?]);
        }
        let wanted = KeysAndAttributes::builder().set_keys(Some(keys.clone())).consistent_read(true).build();
        let request = self.client.batch_get_item().request_items(&self.table, wanted.map_err(item::unencodable)?);
        let answer = request.send().await.map_err(|error| self.failed("BatchGetItem", &error))?;
        let mut items = Vec::from_iter(answer.responses.into_iter().flatten().flat_map(|(_, items)| items));
        let left = answer.unprocessed_keys.into_iter().flatten().flat_map(|(_, left)| left.keys);
        items.extend(parallel::try_all(AT_ONCE, left.map(|key| self.get(key))).await?.into_iter().flatten());
        let take = |key: &Item| items.extract_if(.., |item| item.get("pk") == key.get("pk")).next();
        Ok(keys.iter().map(take).collect())
    }

    pub(super) async fn put(&self, item: Item) -> Result<(), LedgerError> {
        let request = self.client.put_item().table_name(&self.table).set_item(Some(item));
        request.send().await.map(drop).map_err(|error| self.failed("PutItem", &error))
    }

    pub(super) async fn delete(&self, key: Item) -> Result<(), LedgerError> {
        let request = self.client.delete_item().table_name(&self.table).set_key(Some(key));
        request.send().await.map(drop).map_err(|error| self.failed("DeleteItem", &error))
    }

    pub(super) fn update(&self, key: Item) -> UpdateItemFluentBuilder {
        self.client.update_item().table_name(&self.table).set_key(Some(key))
    }

    pub(super) fn query(&self, partition: &str) -> QueryFluentBuilder {
        let query = self.client.query().table_name(&self.table).consistent_read(true);
        query.key_condition_expression("pk = :pk").expression_attribute_values(":pk", item::text(partition))
    }

    /// Its items, and the key after which the next one begins.
    pub(super) async fn page(&self, query: QueryFluentBuilder) -> Result<(Vec<Item>, Option<Item>), LedgerError> {
        let _permit = self.reads.acquire().await;
        let page = query.send().await.map_err(|error| self.failed("Query", &error))?;
        Ok((page.items.unwrap_or_default(), page.last_evaluated_key.filter(|key| !key.is_empty())))
    }

    /// Shows `visit` each item of each page, and holds one page at a time.
    pub(super) async fn each(
        &self,
        query: QueryFluentBuilder,
        mut visit: impl FnMut(Item) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        let mut from = None;
        loop {
            let items;
            (items, from) = self.page(query.clone().set_exclusive_start_key(from)).await?;
            if items.into_iter().try_for_each(&mut visit).is_break() || from.is_none() {
                return Ok(());
            }
        }
    }

    /// No two items may have the same key.
    pub(super) async fn put_all(&self, items: impl Iterator<Item = Item>) -> Result<(), LedgerError> {
        let mut requests = items.map(|item| {
            let put = PutRequest::builder().set_item(Some(item)).build().map_err(item::unencodable)?;
            Ok(WriteRequest::builder().put_request(put).build())
        });
        let next_batch =
            || Some(Vec::from_iter(requests.by_ref().take(MAX_WRITE_BATCH))).filter(|batch| !batch.is_empty());
        parallel::try_all(BATCHES_AT_ONCE, from_fn(next_batch).map(|batch| self.put_batch(batch))).await.map(drop)
    }

    async fn put_batch(&self, batch: Vec<Result<WriteRequest, LedgerError>>) -> Result<(), LedgerError> {
        let mut left: Vec<_> = batch.into_iter().collect::<Result<_, _>>()?;
        let mut stalls = 0;
        while !left.is_empty() {
            let sent = left.len();
            let answer = self.client.batch_write_item().request_items(&self.table, left).send().await;
            let answer = answer.map_err(|error| self.failed("BatchWriteItem", &error))?;
            left = answer.unprocessed_items.into_iter().flatten().flat_map(|(_, requests)| requests).collect();
            stalls = if left.len() < sent { 0 } else { stalls + 1 };
            if stalls == MAX_STALLS {
                let name = Escaped(&self.table);
                return Err(LedgerError::try_again(format!("table {name} is throttled and left a batch undone")));
            }
            if !left.is_empty() {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(10..25) << stalls)).await;
            }
        }
        Ok(())
    }
}
