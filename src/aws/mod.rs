//! What the AWS clients share.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};

#[cfg(feature = "cli")]
pub mod caller;
mod fault;
#[cfg(feature = "cli")]
pub mod functions;
#[cfg(feature = "cli")]
pub mod rules;
mod settings;
#[cfg(feature = "cli")]
pub mod stacks;
pub mod whole;

pub use fault::Fault;
pub use settings::{Flags, config, config_or, dynamo_client, s3_client};

/// The same settings, under which a request and its retries together take at most this long.
pub fn with_deadline(aws: &SdkConfig, limit: Duration) -> SdkConfig {
    let timeouts = aws.timeout_config().map_or_else(TimeoutConfig::builder, TimeoutConfig::to_builder);
    aws.to_builder().timeout_config(timeouts.operation_timeout(limit).build()).build()
}

/// The same settings, for the region that an ARN names. No client goes there by itself.
pub fn in_region_of(aws: &SdkConfig, arn: &str) -> SdkConfig {
    match arn.split(':').nth(3).filter(|region| !region.is_empty()) {
        Some(region) => aws.to_builder().region(Region::new(region.to_owned())).build(),
        None => aws.clone(),
    }
}
