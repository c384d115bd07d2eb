//! DynamoDB in this process: `dynoxide`, behind a front that counts and disturbs requests.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::header::CONTENT_LENGTH;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::http::{Request, Response, respond};
use super::tap::{Call, Tap};

const JSON: &str = "application/x-amz-json-1.0";
pub(super) const TARGET: &str = "x-amz-target";

/// Clones share one database, with one table.
#[derive(Clone)]
pub struct Dynamo {
    pub tap: Tap,
    table: String,
    backend: String,
    client: reqwest::Client,
    batch_limit: Arc<AtomicUsize>,
    _serving: Arc<JoinSet<()>>,
}

impl Dynamo {
    pub(super) async fn start(table: &str) -> io::Result<Self> {
        let database = dynoxide::Database::memory().map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let backend = format!("http://{}", listener.local_addr()?);
        let mut serving = JoinSet::new();
        serving.spawn(dynoxide::server::serve_on(listener, database));
        let dynamo = Self {
            tap: Tap::default(),
            table: table.into(),
            backend,
            client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().map_err(io::Error::other)?,
            batch_limit: Arc::new(usize::MAX.into()),
            _serving: Arc::new(serving),
        };
        let definition = json!({
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
            "AttributeDefinitions": [
                {"AttributeName": "pk", "AttributeType": "S"},
                {"AttributeName": "sk", "AttributeType": "S"},
            ],
        });
        dynamo.call("CreateTable", definition).await?;
        Ok(dynamo)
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
            let mut page = self.call("Scan", request).await?;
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
        self.call("PutItem", json!({"Item": item})).await.map(drop)
    }

    pub async fn delete(&self, item: &Value) -> io::Result<()> {
        self.call("DeleteItem", json!({"Key": {"pk": item["pk"], "sk": item["sk"]}})).await.map(drop)
    }

    async fn call(&self, operation: &str, mut request: Value) -> io::Result<Value> {
        request["TableName"] = json!(self.table);
        let authorization = "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/dynamodb/aws4_request, \
                             SignedHeaders=host, Signature=0";
        let post = self.client.post(&self.backend).body(request.to_string()).header("content-type", JSON);
        let post = post.header("authorization", authorization).header("x-amz-date", "20260101T000000Z");
        let answer = post.header(TARGET, format!("DynamoDB_20120810.{operation}")).send().await;
        let answer = answer.map_err(io::Error::other)?;
        let succeeded = answer.status().is_success();
        let body: Value = serde_json::from_slice(&answer.bytes().await.map_err(io::Error::other)?)?;
        if succeeded { Ok(body) } else { Err(io::Error::other(format!("{operation} failed: {body}"))) }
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
                _ => self.forward(head.headers.clone(), body.into()).await,
            }
        };
        let failure = |status, code: &str, message: &str| {
            let body = json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{code}"), "message": message});
            respond(status, JSON, body.to_string())
        };
        match self.tap.around(call, work).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => failure(500, "InternalServerError", &error.to_string()),
            Err(refusal) => failure(refusal.status, &refusal.code, &refusal.code),
        }
    }

    async fn forward(&self, mut headers: HeaderMap, body: reqwest::Body) -> io::Result<Response> {
        headers.remove(CONTENT_LENGTH);
        let answer = self.client.post(&self.backend).headers(headers).body(body).send().await;
        let answer = answer.map_err(io::Error::other)?;
        Ok(respond(answer.status().as_u16(), JSON, answer.bytes().await.map_err(io::Error::other)?))
    }

    async fn part_of_batch(&self, request: &Value, limit: usize) -> io::Result<Response> {
        let items = request["RequestItems"][&self.table].as_array().ok_or(io::ErrorKind::InvalidInput)?;
        let (done, rest) = items.split_at(limit.min(items.len()));
        let mut answer = if done.is_empty() {
            json!({})
        } else {
            self.call("BatchWriteItem", json!({"RequestItems": {&self.table: done}})).await?
        };
        if !rest.is_empty() {
            answer["UnprocessedItems"] = json!({&self.table: rest});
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
