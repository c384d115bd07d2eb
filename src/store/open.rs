//! Opens the store of a root, on S3 or on a local disk.

use tokio::sync::OnceCell;

use super::Store;
use super::local::LocalStore;
use super::s3::{Requests, S3Store, Versions};
use crate::aws::{self, s3_client};
use crate::domain::prefix::Root;

/// All that it opens share one client, and one bound on their requests.
#[derive(Default)]
pub struct Stores {
    /// Local roots need no AWS settings, so for them none are looked for.
    client: OnceCell<aws_sdk_s3::Client>,
    requests: Requests,
}

impl Stores {
    pub async fn open(&self, root: &Root, versions: Versions) -> Box<dyn Store> {
        let Some(bucket) = root.bucket() else { return Box::new(LocalStore::new(root)) };
        let client = self.client.get_or_init(async || s3_client(&Box::pin(aws::config()).await)).await;
        Box::new(S3Store::new(client, bucket, versions).sharing(&self.requests))
    }
}
