//! A bucket on S3, or on a store that speaks its protocol.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::Intercept;
use aws_sdk_s3::types::RequestPayer;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use self::batching::Batching;
pub use self::lifecycle::Configuration;
use self::list::HowMany;
use self::server::Traits;
use self::versioning::Versioning;
use super::{BucketInfo, Cursor, Depth, Entry, Page, Severity, Store, StoreError};
use crate::aws::Fault;
use crate::aws::whole::WholeAnswers;
use crate::domain::lifecycle::Lifecycle;
use crate::domain::text::Escaped;
use crate::parallel::AT_ONCE;
use crate::site::Site;

mod batching;
mod delete;
mod lifecycle;
mod list;
mod server;
mod uploads;
mod versioning;

/// Bounds the requests under way at once, and so the sockets and the memory that answers take. Clones share the bound.
#[derive(Clone)]
pub struct Requests {
    listings: Arc<Semaphore>,
    /// A delete follows a last look at the rules, and must not wait behind listings.
    deletes: Arc<Semaphore>,
}

impl Default for Requests {
    fn default() -> Self {
        Self { listings: Semaphore::new(AT_ONCE).into(), deletes: Semaphore::new(AT_ONCE).into() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Versions {
    /// Every version and delete marker goes, so that the storage is really freed.
    Delete,
    /// Only current objects are listed, and deleting one leaves its versions behind a marker.
    Keep,
}

impl Versions {
    pub fn of(site: &Site) -> Self {
        if site.keep_versions { Self::Keep } else { Self::Delete }
    }
}

/// It remembers whether the bucket is versioned and what may be listed, so make one for each sweep.
pub struct S3Store {
    client: Client,
    bucket: String,
    versions: Versions,
    /// What a warning says does not happen to the things that cannot be listed.
    purpose: &'static str,
    /// Asked on first use.
    versioning: OnceCell<Versioning>,
    /// Asked at the first denial.
    is_requester_pays: OnceCell<bool>,
    /// A listing of versions has had one in it, so an empty one can be believed.
    lists_versions: AtomicBool,
    /// The store does not say whether it has encoded its keys, so it is no longer asked to.
    lists_plainly: AtomicBool,
    /// A page has had its keys out of order.
    is_unordered: AtomicBool,
    batching: Batching,
    server: Traits,
    warnings: Mutex<BTreeMap<Gap, String>>,
    requests: Requests,
}

/// What a store may refuse to list without stopping the sweep.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    Versions,
    Uploads,
    Parts,
    /// Keys that a listing has garbled.
    Keys,
}

impl S3Store {
    /// It makes no request.
    pub fn new(client: &Client, bucket: &str, versions: Versions) -> Self {
        let server = Traits::default();
        let mut config = client.config().to_builder().interceptor(server.clone());
        if !client.config().interceptors().any(|present| present.name() == WholeAnswers.name()) {
            config = config.interceptor(WholeAnswers);
        }
        Self {
            client: Client::from_conf(config.build()),
            bucket: bucket.into(),
            versions,
            purpose: "freed",
            versioning: OnceCell::new(),
            is_requester_pays: OnceCell::new(),
            lists_versions: false.into(),
            lists_plainly: false.into(),
            is_unordered: false.into(),
            batching: Batching::default(),
            server,
            warnings: Mutex::default(),
            requests: Requests::default(),
        }
    }

    /// A store for counting what is billed, and not for freeing it.
    pub fn for_counting(client: &Client, bucket: &str) -> Self {
        Self { purpose: "counted", ..Self::new(client, bucket, Versions::Delete) }
    }

    /// For stores that work side by side.
    pub fn sharing(self, requests: &Requests) -> Self {
        Self { requests: requests.clone(), ..self }
    }

    async fn permit_to_list(&self) -> Option<SemaphorePermit<'_>> {
        self.requests.listings.acquire().await.ok()
    }

    async fn permit_to_delete(&self) -> Option<SemaphorePermit<'_>> {
        self.requests.deletes.acquire().await.ok()
    }

    /// Whether the bucket denies a listing unless the requester agrees to pay for it. If so, every later request agrees.
    /// Other stores refuse a request with that header, so it is not sent from the start.
    async fn must_pay(&self, prefix: &str) -> bool {
        let ask = async || {
            let request = self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).max_keys(1);
            let is_denied = request.clone().send().await.is_err_and(|error| Fault::of(&error).is_denied());
            let must_pay = is_denied && request.request_payer(RequestPayer::Requester).send().await.is_ok();
            self.server.set_paying(must_pay);
            must_pay
        };
        *self.is_requester_pays.get_or_init(ask).await
    }

    fn warn(&self, gap: Gap, warning: String) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).entry(gap).or_insert(warning);
    }

    fn has_gap(&self, gap: Gap) -> bool {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&gap)
    }

    fn explain(&self, fault: &Fault, doing: &str, key: &str, right: &str) -> StoreError {
        let severity = if fault.is_throttled() {
            Severity::Throttled
        } else if fault.is_passing() {
            Severity::Passing
        } else {
            Severity::Lasting
        };
        let diagnostic = fault.diagnose(&format!("{doing} s3://{}/{}", self.bucket, Escaped(key)), right);
        StoreError { code: fault.code.clone(), severity, diagnostic }
    }

    /// Of a request that the store will not serve at all. The sweep goes on without it.
    fn warn_of(&self, gap: Gap, loss: &str, refusal: &StoreError) {
        self.warn(gap, format!("{loss}: {refusal}"));
    }
}

#[async_trait]
impl Store for S3Store {
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.list_page(prefix, HowMany::Page(depth), from).await
    }

    async fn list_some(&self, prefix: &str, depth: Depth, most: u16) -> Result<Page, StoreError> {
        self.list_page(prefix, HowMany::First(depth, most), None).await
    }

    fn lists_in_order(&self) -> bool {
        !(self.server.is_seaweedfs() || self.is_directory_bucket() || self.is_unordered.load(Relaxed))
    }

    async fn first_key(&self, prefix: &str, from: &Cursor) -> Option<String> {
        let _permit = self.permit_to_list().await;
        let page = match from.version {
            Some(_) => self.list_versions(prefix, HowMany::First(Depth::All, 1), Some(from)).await.ok()?,
            None => self.list_objects(prefix, HowMany::First(Depth::All, 1), Some(from)).await.ok()?,
        };
        page.entries.into_iter().map(|entry| entry.key).min().filter(|key| key.starts_with(prefix))
    }

    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let mut page = self.upload_page(prefix, from).await?;
        // Those of other buckets drop out only when their parts are asked for.
        if self.server.is_minio() {
            for upload in &mut page.entries {
                upload.written = None;
            }
        }
        Ok(page)
    }

    async fn measure(&self, upload: Entry) -> Result<Option<Entry>, StoreError> {
        self.measure_upload(upload).await
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        self.delete_entries(entries).await
    }

    fn only_hides(&self) -> bool {
        self.leaves_versions()
    }

    async fn bucket_info(&self) -> BucketInfo {
        let removes_versions = self.lists_versions.load(Relaxed) && self.versioning.get() == Some(&Versioning::Used);
        BucketInfo { removes_versions, has_object_lock: self.has_object_lock().await }
    }

    async fn lifecycle(&self, prefix: &str) -> Lifecycle {
        self.read_lifecycle(prefix).await.0
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    fn clock_lead(&self) -> Duration {
        self.server.clock_lead()
    }
}
