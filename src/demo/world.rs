//! The servers together, and how to reach them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::config::{Credentials, SharedCredentialsProvider, StalledStreamProtectionConfig};

use super::dynamo::{Dynamo, TARGET};
use super::http::Server;
use super::impala::Impala;
use super::names::{BUCKET, REGION, TABLE};
use super::s3::Bucket;
use super::secret::Secret;
use crate::job::clock::Clock;
use crate::ledger::dynamo::DynamoLedger;

/// An empty bucket, an empty table and a cluster with no daemon yet. They run on the caller's runtime, so a test
/// that blocks on a child process needs a multi-threaded one.
pub struct World {
    pub clock: Arc<dyn Clock>,
    pub s3: Bucket,
    pub dynamo: Dynamo,
    pub secret: Secret,
    pub impala: Impala,
    aws: Server,
}

impl World {
    pub async fn start(clock: Arc<dyn Clock>) -> io::Result<Self> {
        let s3 = Bucket::new(BUCKET, clock.clone());
        let dynamo = Dynamo::start(TABLE).await?;
        let secret = Secret::default();
        let services = (s3.clone(), secret.clone(), dynamo.clone());
        let aws = Server::start(move |request| {
            let (s3, secret, dynamo) = services.clone();
            async move {
                match request.headers().get(TARGET).map(|target| target.as_bytes().starts_with(b"secretsmanager")) {
                    None => s3.answer(request).await,
                    Some(true) => secret.answer().await,
                    Some(false) => dynamo.answer(request).await,
                }
            }
        })?;
        Ok(Self { clock, impala: Impala::new(s3.clone()), s3, dynamo, secret, aws })
    }

    /// Where every AWS service answers.
    pub fn endpoint(&self) -> String {
        self.aws.url()
    }

    /// Reads nothing from the environment. It retries as often as the product does, without the waits.
    pub fn sdk_config(&self) -> SdkConfig {
        #[allow(deprecated, reason = "later versions follow HTTP_PROXY, even to loopback")]
        let behavior = BehaviorVersion::v2025_01_17();
        SdkConfig::builder()
            .behavior_version(behavior)
            .endpoint_url(self.endpoint())
            .region(Region::from_static(REGION))
            .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "demo")))
            .retry_config(RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(1)))
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build()
    }

    pub fn s3_client(&self) -> aws_sdk_s3::Client {
        aws_sdk_s3::Client::new(&self.sdk_config())
    }

    pub fn dynamo_client(&self) -> aws_sdk_dynamodb::Client {
        aws_sdk_dynamodb::Client::new(&self.sdk_config())
    }

    pub fn ledger(&self) -> DynamoLedger {
        DynamoLedger::new(self.dynamo_client(), TABLE)
    }

    /// For a child process, after `env_clear`.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("NO_PROXY", "127.0.0.1"),
        ];
        fixed
            .map(|(name, value)| (name, value.into()))
            .into_iter()
            .chain([("AWS_ENDPOINT_URL", self.endpoint())])
            .collect()
    }
}
