//! Whose AWS credentials a command runs with.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_sts::{Client, config::Builder};

use super::settings::{DEFAULT_REGION, has_own_endpoint};

/// The answer only labels a record, so no command waits long for it.
const PATIENCE: Duration = Duration::from_secs(2);

/// The caller's ARN, if STS gives it at the first try.
pub async fn arn(aws: &SdkConfig) -> Option<String> {
    // Keys that are meant for another store are not shown to AWS.
    if ["S3", "DynamoDB"].iter().any(|service| has_own_endpoint(aws, service)) && !has_own_endpoint(aws, "STS") {
        return None;
    }
    let config = Builder::from(aws)
        .retry_config(RetryConfig::disabled())
        .region(aws.region().cloned().unwrap_or(DEFAULT_REGION));
    let request = Client::from_conf(config.build()).get_caller_identity();
    tokio::time::timeout(PATIENCE, Box::pin(request.send())).await.ok()?.ok()?.arn.filter(|arn| !arn.is_empty())
}
