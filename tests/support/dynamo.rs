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
}

impl Dynamo {
    pub(super) async fn start() -> io::Result<Self> {
        Ok(Self { tap: Tap::default(), database: Database::start().await?, batch_limit: Arc::new(usize::MAX.into()) })
    }

    /// From now on only this many items of each batch are processed, as on a throttled table.
    pub fn limit_batches(&self, items: usize) {
        self.batch_limit.store(items, Ordering::SeqCst);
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
        let limit = self.batch_limit.load(Ordering::SeqCst);
        let work = async {
            match operation {
                "BatchWriteItem" if limit < usize::MAX => self.part_of_batch(&json, limit).await,
                _ => Ok(self.database.forward(head.headers.clone(), body).await),
            }
        };
        match self.tap.around(call, work).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => failure(500, "InternalServerError", &error.to_string()),
            Err(refusal) => failure(refusal.status, &refusal.code, &refusal.code),
        }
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
