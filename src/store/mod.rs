//! Where scratch lives: S3, or local directories.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use self::headway::Headway;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::lifecycle::{Form, Lifecycle};
use crate::domain::price::StorageClass;
use crate::domain::row::Size;
use crate::domain::stock::Item;

mod headway;
pub mod local;
#[cfg(feature = "cli")]
pub mod open;
#[cfg(feature = "aws")]
pub mod s3;

/// The most entries in one call to [`Store::delete`].
pub const MAX_BATCH: usize = 1000;
/// What S3 allows one partition, in keys a second.
pub const STORE_RATE: u32 = 3500;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An object or one version of it. If its key ends in `/` it is a directory marker, or a local directory.
    Object {
        version: Option<Box<str>>,
    },
    DeleteMarker {
        version: Box<str>,
    },
    Upload {
        id: Box<str>,
    },
    /// Something that is never deleted, and keeps the directories above it: a local file or link.
    Fixed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The whole key; on a local disk, the absolute path.
    pub key: String,
    pub kind: Kind,
    pub bytes: u64,
    /// To the millisecond. `None` if the store does not say, which counts as just now.
    pub written: Option<Timestamp>,
    /// No delete depends on these two.
    pub class: StorageClass,
    pub is_old_version: bool,
}

impl Entry {
    pub fn new(key: String, kind: Kind, bytes: u64, written: Option<Timestamp>) -> Self {
        Self { key, kind, bytes, written, class: StorageClass::Standard, is_old_version: false }
    }

    /// As a lifecycle rule sees it. `None` for a marker, which holds nothing.
    pub fn item(&self, now: Timestamp) -> Option<Item<'_>> {
        let form = match self.kind {
            _ if self.is_delete_marker() || self.is_directory() => return None,
            Kind::Upload { .. } => Form::Upload,
            _ if self.is_old_version => Form::OldVersion,
            _ => Form::Current,
        };
        let is_version = matches!(&self.kind, Kind::Object { version: Some(id) } if &**id != "null");
        let written = self.written.unwrap_or(now);
        Some(Item { key: &self.key, form, bytes: self.bytes, class: self.class, written, is_version })
    }

    pub fn size(&self) -> Size {
        Size { objects: 1, bytes: self.bytes }
    }

    pub fn is_upload(&self) -> bool {
        matches!(self.kind, Kind::Upload { .. })
    }

    pub fn is_delete_marker(&self) -> bool {
        matches!(self.kind, Kind::DeleteMarker { .. })
    }

    pub fn is_directory(&self) -> bool {
        self.key.ends_with('/') && matches!(self.kind, Kind::Object { .. } | Kind::DeleteMarker { .. })
    }
}

/// A key that S3 has encoded, in a listing or in an event.
pub fn form_decoded(key: String) -> String {
    if key.contains(['%', '+']) {
        percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
    } else {
        key
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    /// Everything whose key starts with the prefix.
    All,
    /// As S3 lists with the delimiter `/`: the prefix's own marker and files as entries, and its directories by name.
    Children,
}

/// Where a listing goes on. Only the store that made it reads it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub token: String,
    pub version: Option<String>,
    /// The token is a key, after which the listing is to begin.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_key: bool,
    #[serde(default)]
    headway: Headway,
}

impl Cursor {
    pub fn new(token: String, version: Option<String>) -> Self {
        Self { token, version, is_key: false, headway: Headway::default() }
    }

    pub fn is_at(&self, other: &Self) -> bool {
        (&self.token, &self.version, self.is_key) == (&other.token, &other.version, other.is_key)
    }

    /// The same kind of listing, from after any key. Only a store that [lists in order](Store::lists_in_order) takes it.
    pub fn after(&self, key: &str) -> Self {
        Self { is_key: true, ..Self::new(key.into(), self.version.as_ref().map(|_| String::new())) }
    }
}

/// Part of a listing, in no promised order.
#[derive(Debug, Clone, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// With `Depth::Children`: whole keys that end in `/`.
    pub directories: Vec<String>,
    pub next: Option<Cursor>,
}

impl Page {
    /// It has nothing, and nothing follows it.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.directories.is_empty() && self.next.is_none()
    }

    /// Notes in its cursor how far the listing has got, or says why that would never end. It was listed `from` there.
    pub fn check_headway(&mut self, from: Option<&Cursor>) -> Result<(), String> {
        let Some(next) = &mut self.next else { return Ok(()) };
        let entries = self.entries.iter().map(|entry| (&entry.key, Some(&entry.kind)));
        let items = entries.chain(self.directories.iter().map(|directory| (directory, None)));
        next.headway = from.map(|from| from.headway).unwrap_or_default().after(items)?;
        Ok(())
    }

    /// Of its entries and its directories.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().map(|entry| &entry.key).chain(&self.directories)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// The store asks us to slow down.
    Throttled,
    /// Trying again may work.
    Passing,
    Lasting,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{diagnostic}")]
pub struct StoreError {
    /// The kind of failure, such as `AccessDenied`. One line is logged for each kind.
    pub code: String,
    pub severity: Severity,
    /// Its subject has the code in it.
    pub diagnostic: Diagnostic,
}

/// What a bucket does with versions, which an operator should know before a delete.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BucketInfo {
    /// It keeps versions, and a delete takes them too.
    pub removes_versions: bool,
    /// `None` if that is not known.
    pub has_object_lock: Option<bool>,
}

#[async_trait]
pub trait Store: Send + Sync {
    /// One page of the objects, versions and delete markers whose keys start with `prefix`, which is the root's
    /// path or longer and need not end in `/`.
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError>;

    /// A listing's first page, with only `most` entries if the store can stop there.
    async fn list_some(&self, prefix: &str, depth: Depth, _most: u16) -> Result<Page, StoreError> {
        self.list(prefix, depth, None).await
    }

    /// Whether listings come in the order of their keys, as far as the store has shown, and can begin after any key.
    fn lists_in_order(&self) -> bool {
        false
    }

    /// The first key of such a listing. It is only a hint, so a failure is `None` too.
    async fn first_key(&self, prefix: &str, from: &Cursor) -> Option<String> {
        self.list(prefix, Depth::All, Some(from)).await.ok()?.entries.into_iter().map(|entry| entry.key).min()
    }

    /// One page of the unfinished uploads under `prefix`. Until it is measured, each counts as empty and is dated by
    /// its start. One without a date must be measured before it counts at all.
    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError>;

    /// The upload with the size of its parts, and as new as the newest. `None` if it is gone by now.
    async fn measure(&self, upload: Entry) -> Result<Option<Entry>, StoreError> {
        Ok(Some(upload))
    }

    /// Whether it deletes in the order given and refuses a directory that holds anything, as `rmdir` does.
    fn guards_directories(&self) -> bool {
        false
    }

    /// Deletes exactly these entries, once, and returns the position of each that stayed, with the cause.
    /// An entry that is already gone is a success.
    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)>;

    /// Whether deleting a listed object may only put a delete marker over it, so that its bytes are still billed.
    fn only_hides(&self) -> bool {
        false
    }

    /// As far as the store says. Ask after a listing.
    async fn bucket_info(&self) -> BucketInfo {
        BucketInfo::default()
    }

    /// The bucket's rules. `prefix` is one that may be listed.
    async fn lifecycle(&self, _prefix: &str) -> Lifecycle {
        Lifecycle::default()
    }

    /// What the store had to leave out so far, such as versions that may not be listed. One line for each kind.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// How far our clock is ahead of the one that dates the entries, as far as the store has shown it.
    fn clock_lead(&self) -> Duration {
        Duration::ZERO
    }
}

impl From<StoreError> for crate::domain::error::Error {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.to_string())
    }
}
