//! The demo's DynamoDB, behind a front that counts and disturbs requests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::BodyExt;
use scratch_reaper::demo::TABLE;
use scratch_reaper::demo::dynamo::{Database, JSON, TARGET, failure};
use serde_json::{Value, json};

use super::http::{Request, Response, respond};
use super::tap::{Call, Tap};

/// Clones share one database, with one table.
#[derive(Clone)]
pub struct Dynamo {
    pub tap: Tap,
    database: Database,
    batch_limit: Arc<AtomicUsize>,
    page_size: Arc<AtomicUsize>,
}

impl Dynamo {
    pub(super) async fn start() -> io::Result<Self> {
        let [batch_limit, page_size] = [usize::MAX; 2].map(|most| Arc::new(most.into()));
        Ok(Self { tap: Tap::default(), database: Database::start().await?, batch_limit, page_size })
    }

    /// From now on only this many items of each batch are processed, as on a throttled table.
    pub fn limit_batches(&self, items: usize) {
        self.batch_limit.store(items, Ordering::SeqCst);
    }

    /// From now on a query's page has at most so many items, before any filter.
    pub fn set_page_size(&self, items: usize) {
        self.page_size.store(items, Ordering::SeqCst);
    }

    /// Every item, in DynamoDB's JSON and in key order. Like `put` and `delete`, it goes past the tap.
    pub async fn items(&self) -> io::Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut request = json!({});
        loop {
            let mut page = self.database.call("Scan", request).await?;
            items.append(page["Items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match page.get("LastEvaluatedKey") {
                Some(key) => request = json!({"ExclusiveStartKey": key}),
                None => break,
            }
        }
        items.sort_by_cached_key(|item| ["pk", "sk"].map(|key| item[key]["S"].as_str().map(String::from)));
        Ok(items)
    }

    pub async fn put(&self, item: Value) -> io::Result<()> {
        self.database.call("PutItem", json!({"Item": item})).await.map(drop)
    }

    pub async fn put_all(&self, items: &[Value]) -> io::Result<()> {
        for batch in items.chunks(25) {
            let puts: Value = batch.iter().map(|item| json!({"PutRequest": {"Item": item}})).collect();
            self.database.call("BatchWriteItem", json!({"RequestItems": {TABLE: puts}})).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, item: &Value) -> io::Result<()> {
        self.database.call("DeleteItem", json!({"Key": {"pk": item["pk"], "sk": item["sk"]}})).await.map(drop)
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let target = head.headers.get(TARGET).and_then(|target| target.to_str().ok()).unwrap_or_default();
        let operation = target.rsplit('.').next().unwrap_or_default();
        let json: Arc<Value> = Arc::new(serde_json::from_slice(&body).unwrap_or_default());
        let mut partitions = Vec::new();
        find_partitions(&json, &mut partitions);
        let call = Call { body: json.clone(), ..Call::new(operation, partitions) };
        let [limit, page_size] = [&self.batch_limit, &self.page_size].map(|most| most.load(Ordering::SeqCst));
        let work = async {
            match operation {
                "BatchWriteItem" if limit < usize::MAX => self.part_of_batch(&json, limit).await,
                "BatchGetItem" if limit < usize::MAX => self.part_of_reads(&json, limit).await,
                "Query" if page_size < usize::MAX => self.short_page(&json, page_size).await,
                _ => Ok(self.database.forward(head.headers.clone(), body).await),
            }
        };
        match self.tap.around(call, work).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => failure(500, "InternalServerError", &error.to_string()),
            Err(refusal) => failure(refusal.status, &refusal.code, &refusal.code),
        }
    }

    async fn short_page(&self, request: &Value, page_size: usize) -> io::Result<Response> {
        let mut request = request.clone();
        request["Limit"] = request["Limit"].as_u64().unwrap_or(u64::MAX).min(page_size as u64).into();
        Ok(respond(200, JSON, self.database.call("Query", request).await?.to_string()))
    }

    async fn part_of_reads(&self, request: &Value, limit: usize) -> io::Result<Response> {
        let keys = request["RequestItems"][TABLE]["Keys"].as_array().ok_or(io::ErrorKind::InvalidInput)?;
        let (done, rest) = keys.split_at(limit.clamp(1, keys.len()));
        let mut answer = self.database.call("BatchGetItem", json!({"RequestItems": {TABLE: {"Keys": done}}})).await?;
        answer["UnprocessedKeys"] = json!({TABLE: {"Keys": rest}});
        Ok(respond(200, JSON, answer.to_string()))
    }

    async fn part_of_batch(&self, request: &Value, limit: usize) -> io::Result<Response> {
        let items = request["RequestItems"][TABLE].as_array().ok_or(io::ErrorKind::InvalidInput)?;
        let (done, rest) = items.split_at(limit.min(items.len()));
        let mut answer = if done.is_empty() {
            json!({})
        } else {
            self.database.call("BatchWriteItem", json!({"RequestItems": {TABLE: done}})).await?
        };
        if !rest.is_empty() {
            answer["UnprocessedItems"] = json!({TABLE: rest});
        }
        Ok(respond(200, JSON, answer.to_string()))
    }
}

fn find_partitions(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(list) => list.iter().for_each(|value| find_partitions(value, found)),
        Value::Object(map) => match map.get("pk").or(map.get(":pk")).and_then(|key| key["S"].as_str()) {
            Some(key) if found.iter().any(|known| known == key) => {}
            Some(key) => found.push(key.into()),
            None => map.values().for_each(|value| find_partitions(value, found)),
        },
        _ => {}
    }
}
