//! A function's way to AWS, on which each request takes simulated time. The two work queues are at its end.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use aws_sdk_s3::primitives::{ByteStream, SdkBody};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use jiff::Timestamp;
use scratch_reaper::job::clock::Clock;
use serde_json::{Value, json};

use super::timeline::Actor;

/// Assumed, not measured. A request also takes a millisecond for each 10 kB that it sends or receives.
const DYNAMO_REQUEST: Duration = Duration::from_millis(10);
pub const OTHER_REQUEST: Duration = Duration::from_millis(50);
const BYTES_A_MILLISECOND: usize = 10_000;

/// Of the poller and of the sweeper.
pub const QUEUE_URLS: [&str; 2] = ["http://127.0.0.1/polls", "http://127.0.0.1/sweeps"];

#[derive(Debug, Default)]
pub struct Queues {
    /// Each body, with when it was sent.
    pub messages: [VecDeque<(Timestamp, String)>; 2],
    pub requests: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Sqs(Arc<Mutex<Queues>>);

impl Sqs {
    pub fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().expect("no actor panics")
    }

    fn send_batch(&self, request: &[u8], now: Timestamp) -> Option<HttpResponse> {
        let request: Value = serde_json::from_slice(request).ok()?;
        let queue = QUEUE_URLS.iter().position(|url| request["QueueUrl"] == *url)?;
        let mut queues = self.queues();
        queues.requests += 1;
        for entry in request["Entries"].as_array()? {
            queues.messages[queue].push_back((now, entry["MessageBody"].as_str()?.into()));
        }
        Some(HttpResponse::new(200.try_into().ok()?, json!({"Successful": [], "Failed": []}).to_string().into()))
    }
}

#[derive(Debug, Clone)]
pub struct Network {
    pub actor: Actor,
    pub sqs: Sqs,
    pub loopback: SharedHttpConnector,
}

impl Network {
    async fn carry(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let (target, sent) = (request.headers().get("x-amz-target").unwrap_or_default(), request.body().bytes());
        let delay = if target.starts_with("DynamoDB") { DYNAMO_REQUEST } else { OTHER_REQUEST };
        let bytes = sent.map_or(0, <[u8]>::len);
        let response = if target == "AmazonSQS.SendMessageBatch" {
            let response = self.sqs.send_batch(sent.unwrap_or_default(), self.actor.now());
            response.ok_or_else(|| ConnectorError::user("this is no batch for a work queue".into()))?
        } else {
            self.actor.at_once(self.fetch_whole(request)).await?
        };
        let bytes = bytes + response.body().bytes().map_or(0, <[u8]>::len);
        self.actor.sleep(delay + Duration::from_millis((bytes / BYTES_A_MILLISECOND) as u64)).await;
        Ok(response)
    }

    async fn fetch_whole(&self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let mut response = self.loopback.call(request).await?;
        let body = ByteStream::new(response.take_body()).collect().await;
        *response.body_mut() = SdkBody::from(body.map_err(|error| ConnectorError::io(error.into()))?.into_bytes());
        Ok(response)
    }
}

impl HttpConnector for Network {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().carry(request))
    }
}
