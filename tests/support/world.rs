//! The servers together, and how to reach them.

use std::io;
use std::sync::Arc;

use aws_config::SdkConfig;
use hyper::header::AUTHORIZATION;
use scratch_reaper::demo::dynamo::TARGET;
use scratch_reaper::demo::stack::{Variables, sdk_config};
use scratch_reaper::demo::{REGION, TABLE};
use scratch_reaper::domain::BadInput;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::lambda::Functions;
use scratch_reaper::ledger::dynamo::DynamoLedger;

use super::dynamo::Dynamo;
use super::http::Server;
use super::impala::Impala;
use super::network::Network;
use super::s3::Bucket;
use super::secret::Secret;
use super::topics::Topics;

/// An empty bucket, an empty table and a cluster with no daemon yet. They run on the caller's runtime, so a test
/// that blocks on a child process needs a multi-threaded one.
pub struct World {
    pub clock: Arc<dyn Clock>,
    pub s3: Bucket,
    pub dynamo: Dynamo,
    pub secret: Secret,
    pub topics: Topics,
    pub impala: Impala,
    aws: Server,
}

impl World {
    pub async fn start(clock: Arc<dyn Clock>) -> io::Result<Self> {
        let s3 = Bucket::new(clock.clone());
        let dynamo = Dynamo::start().await?;
        let (secret, topics) = (Secret::default(), Topics::default());
        let services = (s3.clone(), secret.clone(), dynamo.clone(), topics.clone());
        let aws = Server::start(move |request| {
            let (s3, secret, dynamo, topics) = services.clone();
            async move {
                // The scope of a signature ends in the region, the service and `aws4_request`.
                let signature = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
                let mut scope = signature.unwrap_or_default().split('/').skip(2).map(str::to_owned);
                let (region, service) = (scope.next().unwrap_or_default(), scope.next().unwrap_or_default());
                match service.as_str() {
                    "secretsmanager" => secret.answer(region).await,
                    "sns" => topics.answer(request).await,
                    _ if request.headers().contains_key(TARGET) => dynamo.answer(request).await,
                    _ => s3.answer(request).await,
                }
            }
        })?;
        Ok(Self { clock, impala: Impala::new(s3.clone()), s3, dynamo, secret, topics, aws })
    }

    /// Puts the bucket and the table behind a new one.
    pub fn network(&self) -> Network {
        let network = Network::default();
        self.s3.tap.put_behind(&network);
        self.dynamo.tap.put_behind(&network);
        network
    }

    /// Where every AWS service answers.
    pub fn endpoint(&self) -> String {
        self.aws.url()
    }

    pub fn sdk_config(&self) -> SdkConfig {
        sdk_config(&self.endpoint())
    }

    pub fn deploy(&self, variables: &Variables) -> Result<Functions, BadInput> {
        variables.deploy(&self.endpoint(), self.clock.clone())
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
        let mut env = Vec::from(fixed.map(|(name, value)| (name, value.to_owned())));
        env.push(("AWS_ENDPOINT_URL", self.endpoint()));
        // Under `faketime`, a command has the test's date.
        if std::env::var_os("FAKETIME").is_some() {
            for name in ["LD_PRELOAD", "FAKETIME", "FAKETIME_DONT_FAKE_MONOTONIC", "FAKETIME_FORCE_MONOTONIC_FIX"] {
                env.extend(std::env::var(name).map(|value| (name, value)));
            }
        }
        env
    }
}
