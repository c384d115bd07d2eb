//! DynamoDB in this process, served by `dynoxide`.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Bytes;
use hyper::header::CONTENT_LENGTH;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::TABLE;
use super::http::{Request, Response, respond};

pub const JSON: &str = "application/x-amz-json-1.0";
/// The header that names the operation. Requests to S3 lack it.
pub const TARGET: &str = "x-amz-target";

/// Clones share one database, with one table.
#[derive(Clone)]
pub struct Database {
    url: String,
    client: reqwest::Client,
    _serving: Arc<JoinSet<()>>,
}

impl Database {
    pub async fn start() -> io::Result<Self> {
        let memory = dynoxide::Database::memory().map_err(io::Error::other)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let mut serving = JoinSet::new();
        serving.spawn(dynoxide::server::serve_on(listener, memory));
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().map_err(io::Error::other)?;
        let database = Self { url, client, _serving: Arc::new(serving) };
        let definition = json!({
            "BillingMode": "PAY_PER_REQUEST",
            "KeySchema": [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
            "AttributeDefinitions": [
                {"AttributeName": "pk", "AttributeType": "S"},
                {"AttributeName": "sk", "AttributeType": "S"},
            ],
        });
        database.call("CreateTable", definition).await?;
        Ok(database)
    }

    /// An operation on the table, without the SDK.
    pub async fn call(&self, operation: &str, mut request: Value) -> io::Result<Value> {
        request["TableName"] = json!(TABLE);
        let authorization = "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/dynamodb/aws4_request, \
                             SignedHeaders=host, Signature=0";
        let post = self.client.post(&self.url).body(request.to_string()).header("content-type", JSON);
        let post = post.header("authorization", authorization).header("x-amz-date", "20260101T000000Z");
        let answer = post.header(TARGET, format!("DynamoDB_20120810.{operation}")).send().await;
        let answer = answer.map_err(io::Error::other)?;
        let succeeded = answer.status().is_success();
        let body: Value = serde_json::from_slice(&answer.bytes().await.map_err(io::Error::other)?)?;
        if succeeded { Ok(body) } else { Err(io::Error::other(format!("{operation} failed: {body}"))) }
    }

    pub(super) async fn answer(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        self.forward(head.headers, body).await
    }

    /// Passes on a request of the SDK's, which has one endpoint for all services.
    pub async fn forward(&self, mut headers: HeaderMap, body: Bytes) -> Response {
        headers.remove(CONTENT_LENGTH);
        let answer = async {
            let answer = self.client.post(&self.url).headers(headers).body(body).send().await?;
            reqwest::Result::Ok(respond(answer.status().as_u16(), JSON, answer.bytes().await?))
        };
        answer.await.unwrap_or_else(|error| failure(500, "InternalServerError", &error.to_string()))
    }
}

pub fn failure(status: u16, code: &str, message: &str) -> Response {
    let body = json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{code}"), "message": message});
    respond(status, JSON, body.to_string())
}
