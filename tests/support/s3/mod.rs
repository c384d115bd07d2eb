//! The demo's bucket, with versions, uploads, settings, events, faults and a tap.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use scratch_reaper::demo::s3::answer;
use scratch_reaper::domain::time::before;
use scratch_reaper::job::clock::Clock;

pub use self::contents::Created;
use self::contents::{Contents, Upload};
use self::service::Service;
use super::http::{Request, Response, respond};
use super::tap::{Call, Refusal, Tap};

mod contents;
mod listings;
mod service;

pub const EXPIRE: &str = "<Expiration><Days>14</Days></Expiration>";
pub const EXPIRE_OLD: &str =
    "<NoncurrentVersionExpiration><NoncurrentDays>7</NoncurrentDays></NoncurrentVersionExpiration>";
pub const ABORT: &str =
    "<AbortIncompleteMultipartUpload><DaysAfterInitiation>14</DaysAfterInitiation></AbortIncompleteMultipartUpload>";

/// An enabled lifecycle rule.
pub fn rule(id: &str, prefix: &str, actions: &[&str]) -> String {
    let actions = actions.concat();
    format!("<Rule><ID>{id}</ID><Filter><Prefix>{prefix}</Prefix></Filter><Status>Enabled</Status>{actions}</Rule>")
}

/// Clones share their contents. These methods go past the tap.
#[derive(Clone)]
pub struct Bucket {
    pub tap: Tap,
    clock: Arc<dyn Clock>,
    contents: Arc<Mutex<Contents>>,
}

impl Bucket {
    pub(super) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { tap: Tap::default(), clock, contents: Arc::default() }
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        let refusal = |status, code: &str| respond(status, "text/xml", format!("<Error><Code>{code}</Code></Error>"));
        // Some stores refuse the header.
        match (self.contents().is_requester_pays, request.headers().contains_key("x-amz-request-payer")) {
            (true, false) => return refusal(403, "AccessDenied"),
            (false, true) => return refusal(501, "NotImplemented"),
            _ => {}
        }
        if !request.uri().query().is_some_and(|query| query.starts_with("lifecycle")) {
            return answer(Service(self), request).await;
        }
        // As it is written, so that it may have what no model of S3 knows.
        let rules = async { self.contents().lifecycle_rules.clone() };
        match self.tap.around(Call::new("GetBucketLifecycleConfiguration", vec![String::new()]), rules).await {
            Ok(Some(rules)) => {
                respond(200, "text/xml", format!("<LifecycleConfiguration>{rules}</LifecycleConfiguration>"))
            }
            Ok(None) => refusal(404, "NoSuchLifecycleConfiguration"),
            Err(Refusal { status, code }) => refusal(status, &code),
        }
    }

    pub fn set_lifecycle(&self, rules: &[String]) {
        self.contents().lifecycle_rules = Some(rules.concat());
    }

    pub fn set_class(&self, prefix: &str, class: &'static str) {
        self.contents().class = Some((prefix.into(), class));
    }

    pub fn make_the_requester_pay(&self) {
        self.contents().is_requester_pays = true;
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enable_versioning(&self) {
        self.contents().versioning = Some(true);
    }

    pub fn suspend_versioning(&self) {
        self.contents().versioning = Some(false);
    }

    pub fn enable_object_lock(&self) {
        self.enable_versioning();
        self.contents().object_lock = true;
    }

    pub fn set_default_retention(&self, days: i32) {
        self.enable_object_lock();
        self.contents().retention_days = Some(days);
    }

    pub fn demand_encryption(&self, algorithm: &str, key: Option<&str>) {
        self.contents().demanded_encryption = Some((algorithm.into(), key.map(Into::into)));
    }

    /// The most entries in a page of any listing, in place of 1,000.
    pub fn set_page_size(&self, entries: usize) {
        self.contents().page_size = Some(entries.max(1));
    }

    /// Asked for each key that is to be deleted: the error code with which it stays, if any.
    pub fn refuse_keys(&self, refuse: impl FnMut(&str) -> Option<&'static str> + Send + 'static) {
        self.contents().refuse = Some(Box::new(refuse));
    }

    pub fn put(&self, key: &str, bytes: u64) {
        self.put_at(key, bytes, self.clock.now());
    }

    pub fn put_aged(&self, key: &str, bytes: u64, age: Duration) {
        self.put_at(key, bytes, before(self.clock.now(), age));
    }

    /// As on S3, listings show the time in whole seconds.
    pub fn put_at(&self, key: &str, bytes: u64, at: Timestamp) {
        self.contents().create(key, bytes, at);
    }

    /// Deletes as an engine does, naming no version: a versioned bucket gets a delete marker.
    pub fn remove(&self, key: &str) {
        self.contents().delete(key, None, self.clock.now());
    }

    /// Begins an upload, and returns its id.
    pub fn start_upload(&self, key: &str, at: Timestamp) -> String {
        let mut contents = self.contents();
        let id = format!("upload-{:012}", contents.next_number());
        contents.uploads.insert((key.into(), id.clone()), Upload { begun: at, parts: Vec::new() });
        id
    }

    pub fn add_part(&self, key: &str, upload: &str, bytes: u64, at: Timestamp) {
        if let Some(upload) = self.contents().uploads.get_mut(&(key.into(), upload.into())) {
            upload.parts.push((bytes, at));
        }
    }

    /// Makes everything under `prefix` older.
    pub fn backdate(&self, prefix: &str, by: Duration) {
        let Contents { objects, histories, uploads, .. } = &mut *self.contents();
        let mut times = Vec::new();
        for (_, object) in objects.iter_mut().filter(|(key, _)| key.starts_with(prefix)) {
            times.push(&mut object.at);
        }
        for (_, versions) in histories.iter_mut().filter(|(key, _)| key.starts_with(prefix)) {
            times.extend(versions.iter_mut().map(|version| &mut version.at));
        }
        for (_, upload) in uploads.iter_mut().filter(|((key, _), _)| key.starts_with(prefix)) {
            times.push(&mut upload.begun);
            times.extend(upload.parts.iter_mut().map(|(_, at)| at));
        }
        for time in times {
            *time = before(*time, by);
        }
    }

    /// Whether the object can be read.
    pub fn has(&self, key: &str) -> bool {
        self.contents().objects.contains_key(key)
    }

    /// The keys under `prefix` of which anything is left: an object, a version, a delete marker or an upload.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let contents = self.contents();
        let uploads = contents.uploads.keys().map(|(key, _)| key).filter(|key| key.starts_with(prefix));
        let mut keys: Vec<_> = contents.keys(prefix).into_iter().chain(uploads).cloned().collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// What is billed under `prefix`: every version and every part.
    pub fn bytes(&self, prefix: &str) -> u64 {
        let contents = self.contents();
        let uploads = contents.uploads.iter().filter(|((key, _), _)| key.starts_with(prefix));
        let parts = uploads.flat_map(|(_, upload)| &upload.parts).map(|(bytes, _)| *bytes);
        let versions = contents.keys(prefix).into_iter().flat_map(|key| contents.versions(key));
        versions.filter_map(|version| version.bytes).chain(parts).sum()
    }

    /// From now on each put is kept for `take_events`.
    pub fn record_events(&self) {
        self.contents().events.get_or_insert_default();
    }

    pub fn take_events(&self) -> Vec<Created> {
        self.contents().events.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
