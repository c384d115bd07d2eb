//! The three Lambda functions and the AWS that they call, with a clock that moves only when it is told to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider, StalledStreamProtectionConfig};
use jiff::Timestamp;
use serde_json::json;

use super::dynamo::{Database, TARGET};
use super::http::Server;
use super::s3::{self, Bucket, Object};
use super::{BUCKET, DemoError, REGION, SCRATCH_PATH, TABLE};
use crate::domain::BadInput;
use crate::domain::time::{MINUTE, after};
use crate::job::clock::{Clock, ManualClock};
use crate::job::report::Report;
use crate::lambda::{Config, Functions};
use crate::ledger::dynamo::DynamoLedger;
use crate::site::name::SiteName;

/// 2026-01-05 at 09:00 UTC.
pub const START: Timestamp = Timestamp::constant(1_767_603_600, 0);

/// A stack's parameters, named as their variables are, without `SCRATCH_REAPER_`.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// The template's defaults, for the demo's bucket: a dry run, and pushed heartbeats.
    pub fn of_one_root() -> Self {
        let mut variables = Self::default();
        for (name, value) in [("FUNCTION", "sweep"), ("TABLE", TABLE), ("BUCKET", BUCKET), ("PATH", SCRATCH_PATH)] {
            variables.set(name, value);
        }
        variables
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(format!("SCRATCH_REAPER_{name}"), value.into());
    }

    pub fn deploy(&self, endpoint: &str, clock: Arc<dyn Clock>) -> Result<Functions, BadInput> {
        let config = Config::read(|name| self.0.get(name).cloned())?;
        Ok(Functions::new(config, sdk_config(endpoint), clock))
    }
}

pub(super) struct Stack {
    pub clock: Arc<ManualClock>,
    pub bucket: Bucket,
    functions: Functions,
    /// The events that the ingest function has yet to get.
    queue: Vec<String>,
    aws: Server,
}

impl Stack {
    /// It deletes, and polls this coordinator.
    pub async fn start(bucket: Bucket, coordinator: &str) -> Result<Self, DemoError> {
        let services = (bucket.clone(), Database::start().await?);
        let aws = Server::start(move |request| {
            let (bucket, database) = services.clone();
            async move {
                if request.headers().contains_key(TARGET) {
                    database.answer(request).await
                } else {
                    s3::answer(bucket, request).await
                }
            }
        })?;
        let mut variables = Variables::of_one_root();
        variables.set("COORDINATORS", coordinator);
        variables.set("MODE", "delete");
        let clock = Arc::new(ManualClock::new(START));
        let functions = variables.deploy(&aws.url(), clock.clone())?;
        Ok(Self { clock, bucket, functions, queue: Vec::new(), aws })
    }

    pub fn ledger(&self) -> DynamoLedger {
        DynamoLedger::new(aws_sdk_dynamodb::Client::new(&sdk_config(&self.aws.url())), TABLE)
    }

    /// Writes an object now, and queues its event as EventBridge sends it.
    pub fn put(&mut self, key: &str, bytes: u64) {
        let at = self.clock.now();
        self.bucket.objects().insert(key.into(), Object { bytes, at });
        let event = json!({
            "detail-type": "Object Created",
            "source": "aws.s3",
            "time": at,
            "detail": {"bucket": {"name": BUCKET}, "object": {"key": key, "size": bytes}},
        });
        self.queue.push(event.to_string());
    }

    /// A minute passes, in which events arrive and both schedules fire.
    pub async fn minute(&mut self) -> Result<Report, DemoError> {
        self.clock.advance(MINUTE);
        ingest(&self.functions, std::mem::take(&mut self.queue)).await?;
        self.functions.poll(&SiteName::default()).await?;
        sweep(&self.functions, self.clock.now()).await
    }
}

/// Fails if any event does.
pub async fn ingest(functions: &Functions, events: Vec<String>) -> Result<(), DemoError> {
    let (_, mut ingested) = functions.ingest(&sqs_batch(events)).await;
    match ingested.failed.pop_first() {
        Some((_, cause)) => Err(DemoError::Wrong(cause)),
        None => Ok(()),
    }
}

pub async fn sweep(functions: &Functions, now: Timestamp) -> Result<Report, DemoError> {
    let report = functions.sweep(&SiteName::default(), after(now, 2 * MINUTE)).await?.pop();
    report.ok_or_else(|| DemoError::Wrong("another sweeper holds the lease".into()))
}

/// Each message's id is its position.
pub fn sqs_batch(bodies: impl IntoIterator<Item = String>) -> SqsEvent {
    let mut batch = SqsEvent::default();
    for (position, body) in bodies.into_iter().enumerate() {
        let mut message = SqsMessage::default();
        message.message_id = Some(position.to_string());
        message.body = Some(body);
        batch.records.push(message);
    }
    batch
}

/// Reads nothing from the environment. It retries as often as the product does, without the waits.
pub fn sdk_config(endpoint: &str) -> SdkConfig {
    #[allow(deprecated, reason = "later versions follow HTTP_PROXY, even to loopback")]
    let behavior = BehaviorVersion::v2025_01_17();
    SdkConfig::builder()
        .behavior_version(behavior)
        .endpoint_url(endpoint)
        .region(Region::from_static(REGION))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "demo")))
        .retry_config(RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(1)))
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .build()
}
