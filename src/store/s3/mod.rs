//! A bucket on S3, or on a store that speaks its protocol.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::Intercept;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use self::whole::WholeAnswers;
use super::{Cursor, Depth, Entry, Page, Severity, Store, StoreError};
use crate::aws::Fault;
use crate::domain::text::Text;

mod delete;
mod garbled;
mod list;
mod server;
mod uploads;
pub(crate) mod whole;

/// Requests under way at once. It bounds the sockets, and the memory that answers take.
const MOST_REQUESTS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Versions {
    /// Every version and delete marker goes, so that the storage is really freed.
    Delete,
    /// Only current objects are listed, and deleting one leaves its versions behind a marker.
    Keep,
}

/// It remembers whether the bucket is versioned and what may be listed, so make one for each sweep.
pub struct S3Store {
    client: Client,
    bucket: String,
    versions: Versions,
    /// Whether the bucket may have versions; asked on first use.
    versioned: OnceCell<bool>,
    server: server::Traits,
    warnings: Mutex<BTreeMap<Gap, String>>,
    requests: Semaphore,
}

/// What a store may refuse to list without stopping the sweep.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Versions,
    Uploads,
    /// Keys that a listing has garbled.
    Keys,
}

impl S3Store {
    /// It makes no request.
    pub fn new(client: &Client, bucket: &str, versions: Versions) -> Self {
        let server = server::Traits::default();
        let mut config = client.config().to_builder().interceptor(server.clone());
        if !client.config().interceptors().any(|present| present.name() == WholeAnswers.name()) {
            config = config.interceptor(WholeAnswers);
        }
        Self {
            client: Client::from_conf(config.build()),
            bucket: bucket.into(),
            versions,
            versioned: OnceCell::new(),
            server,
            warnings: Mutex::default(),
            requests: Semaphore::new(MOST_REQUESTS),
        }
    }

    async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.requests.acquire().await.ok()
    }

    fn warn(&self, gap: Gap, warning: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).entry(gap).or_insert(warning);
    }

    fn has_gap(&self, gap: Gap) -> bool {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&gap)
    }

    fn failure<E>(&self, error: &SdkError<E, HttpResponse>, doing: &str, key: &str, right: &str) -> StoreError
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        self.explain(&Fault::of(error), doing, key, right)
    }

    fn explain(&self, fault: &Fault, doing: &str, key: &str, right: &str) -> StoreError {
        let (code, severity) = match (fault.code.as_str(), fault.status) {
            (code @ ("SlowDown" | "ServiceUnavailable" | "RequestLimitExceeded" | "TooManyRequests"), _)
            | (code, Some(429 | 503)) => (code, Severity::Throttled),
            (_, Some(405 | 501)) => ("NotImplemented", Severity::Lasting),
            (code @ ("InternalError" | "RequestTimeout" | "OperationAborted" | "Timeout" | "Unreachable"), _)
            | (code, Some(200 | 500..)) => (code, Severity::Passing),
            (code, _) => (code, Severity::Lasting),
        };
        let message = fault.describe(&format!("{doing} s3://{}/{}", self.bucket, Text(key)), right);
        StoreError { code: code.into(), severity, message }
    }
}

/// The store will not do this at all, as opposed to not now.
fn is_refusal(error: &StoreError) -> bool {
    error.code.starts_with("AccessDenied") || matches!(error.code.as_str(), "NotImplemented" | "MethodNotAllowed")
}

#[async_trait]
impl Store for S3Store {
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.list_page(prefix, depth, from).await
    }

    async fn uploads(
        &self,
        prefix: &str,
        wanted: &(dyn for<'k> Fn(&'k str) -> bool + Sync),
    ) -> Result<Vec<Entry>, StoreError> {
        self.list_uploads(prefix, wanted).await
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        self.delete_entries(entries).await
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    fn clock_lead(&self) -> Duration {
        self.server.clock_lead()
    }
}
