//! Opens the store of a root, on S3 or on a local disk.

use aws_config::SdkConfig;

use super::Store;
use super::local::LocalStore;
use super::s3::{S3Store, Versions};
use crate::aws::{self, caller, s3_client};
use crate::domain::prefix::Root;
use crate::site::Site;

pub struct Stores {
    /// Local roots need no AWS settings, so for them none are looked for.
    aws: Option<(SdkConfig, aws_sdk_s3::Client)>,
}

impl Stores {
    pub async fn of(site: &Site) -> Self {
        if site.scopes().all(|scope| scope.root.bucket().is_none()) {
            return Self { aws: None };
        }
        let config = aws::config().await;
        let client = s3_client(&config);
        Self { aws: Some((config, client)) }
    }

    pub fn open(&self, root: &Root, versions: Versions) -> Box<dyn Store> {
        match (&self.aws, root.bucket()) {
            (Some((_, client)), Some(bucket)) => Box::new(S3Store::new(client, bucket, versions)),
            _ => Box::new(LocalStore::new(root)),
        }
    }

    /// The ARN of whoever reaches them, if any is on S3 and STS gives it.
    pub async fn caller(&self) -> Option<String> {
        caller::arn(&self.aws.as_ref()?.0).await
    }
}
