//! What the checks of several roots have in common, so that it is asked for once.

use std::rc::Rc;

use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::operation::get_bucket_versioning::GetBucketVersioningOutput;
use tokio::sync::{OnceCell, Semaphore};

use super::check::Check;
use crate::aws::{Fault, s3_client};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::lifecycle::Lifecycle;
use crate::domain::prefix::Root;
use crate::job::journal::Enabled;
use crate::job::neighbours::Neighbours;
use crate::parallel::{AT_ONCE, OncePerKey};
use crate::stack::notifications::Notifications;
use crate::store::s3::{Requests, S3Store};

pub struct Shared {
    pub s3: Client,
    pub enabled: OnceCell<Enabled>,
    /// The roots whose buckets are being asked, in all sites.
    pub roots: Semaphore,
    requests: Requests,
    buckets: OncePerKey<String, Rc<Bucket>>,
}

pub struct Bucket {
    pub store: S3Store,
    pub versioning: OnceCell<Result<GetBucketVersioningOutput, Fault>>,
    pub object_lock: OnceCell<Check>,
    pub notifications: OnceCell<Result<Notifications, Diagnostic>>,
    pub lifecycle: OnceCell<Lifecycle>,
    pub neighbours: Neighbours,
}

impl Shared {
    pub fn new(aws: &SdkConfig) -> Self {
        let (enabled, requests, buckets) = Default::default();
        Self { s3: s3_client(aws), enabled, roots: Semaphore::new(AT_ONCE), requests, buckets }
    }

    pub async fn bucket_of(&self, root: &Root) -> Rc<Bucket> {
        let name = root.bucket().unwrap_or_default();
        let open = async {
            let store = S3Store::for_counting(&self.s3, name).sharing(&self.requests);
            let (versioning, object_lock, notifications, lifecycle, neighbours) = Default::default();
            Rc::new(Bucket { store, versioning, object_lock, notifications, lifecycle, neighbours })
        };
        self.buckets.get(name.into(), open).await
    }

    pub async fn notifications(&self, root: &Root) -> Result<Notifications, Diagnostic> {
        let read = || Notifications::read(&self.s3, root.bucket().unwrap_or_default());
        self.bucket_of(root).await.notifications.get_or_init(read).await.clone()
    }
}
