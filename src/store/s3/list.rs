//! Listing objects and versions.

use std::char::REPLACEMENT_CHARACTER;
use std::sync::atomic::Ordering::Relaxed;

use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{CommonPrefix, DeleteMarkerEntry, EncodingType, Object, ObjectVersion};
use jiff::Timestamp;

use super::versioning::Versioning;
use super::{Gap, S3Store};
use crate::aws::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::prefix::is_directory_bucket;
use crate::domain::price::StorageClass;
use crate::domain::text::Escaped;
use crate::store::{Cursor, Depth, Entry, Kind, Page, Severity, StoreError, form_decoded};

/// How much one request lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum HowMany {
    Page(Depth),
    First(Depth, u16),
}

impl HowMany {
    fn delimiter(self) -> Option<String> {
        let (Self::Page(depth) | Self::First(depth, _)) = self;
        (depth == Depth::Children).then(|| "/".into())
    }

    fn max_keys(self) -> Option<i32> {
        match self {
            Self::Page(_) => None,
            Self::First(_, most) => Some(most.into()),
        }
    }
}

/// Reads a key from a listing. We ask for them encoded, since XML cannot carry every character; the SDK does not
/// decode them, and not every store obliges.
pub(super) fn decoded(key: Option<String>, encoding: Option<&EncodingType>) -> String {
    let key = key.unwrap_or_default();
    if encoding == Some(&EncodingType::Url) { form_decoded(key) } else { key }
}

pub(super) fn timestamp(time: Option<DateTime>) -> Option<Timestamp> {
    Timestamp::from_millisecond(time?.to_millis().ok()?).ok()
}

pub(super) fn bytes(size: Option<i64>) -> u64 {
    size.and_then(|size| size.try_into().ok()).unwrap_or(0)
}

fn garbled(key: &str) -> String {
    let is_beyond_xml = |c| matches!(c, '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}') && !matches!(c, '\t' | '\n' | '\r');
    key.chars().map(|c| if is_beyond_xml(c) { REPLACEMENT_CHARACTER } else { c }).collect()
}

fn entry(key: String, kind: Kind, size: Option<i64>, modified: Option<DateTime>) -> Entry {
    Entry::new(key, kind, bytes(size), timestamp(modified))
}

pub(super) fn class(name: Option<impl AsRef<str>>) -> StorageClass {
    name.map(|name| StorageClass::named(name.as_ref())).unwrap_or_default()
}

fn directories(common: Option<Vec<CommonPrefix>>, encoding: Option<&EncodingType>) -> Vec<String> {
    common.into_iter().flatten().map(|common| decoded(common.prefix, encoding)).collect()
}

impl S3Store {
    pub(super) fn is_directory_bucket(&self) -> bool {
        is_directory_bucket(&self.bucket)
    }

    pub(super) async fn list_page(
        &self,
        prefix: &str,
        amount: HowMany,
        from: Option<&Cursor>,
    ) -> Result<Page, StoreError> {
        let asked = match prefix.rfind('/') {
            Some(slash) if self.is_directory_bucket() => &prefix[..=slash],
            _ => prefix,
        };
        let versioning = match from {
            Some(cursor) if cursor.version.is_some() => Versioning::Used,
            None => self.versioning_to_list(prefix).await?,
            _ => Versioning::Never,
        };
        let _permit = self.permit_to_list().await;
        let mut page = match (versioning, from) {
            (Versioning::Never, _) => self.list_objects(asked, amount, from).await?,
            (_, None) => self.first_versions(asked, amount, versioning).await?,
            (_, Some(_)) => {
                let page = self.list_versions(asked, amount, from).await;
                self.restore_keys(page.map_err(|fault| self.no_versions(&fault, asked))?).await?
            }
        };
        // Half a listing must never pass for a whole one, nor go round in a circle.
        if page.next.as_ref().is_some_and(|next| next.token.is_empty() || from.is_some_and(|from| from.is_at(next))) {
            return Err(self.broken_listing(prefix));
        }
        page.check_headway(from).map_err(|why| self.misread(prefix, &why))?;
        // Among versions, SeaweedFS lists the markers of directories above and beside the prefix.
        let is_stray_marker = |key: &str| key.ends_with('/') && self.server.is_seaweedfs();
        let keys = page.entries.iter().map(|entry| &entry.key).filter(|key| !is_stray_marker(key));
        for key in keys.chain(&page.directories) {
            self.check_inside(key, asked)?;
        }
        let Page { mut entries, mut directories, next } = page;
        entries.retain(|entry| entry.key.starts_with(prefix));
        directories.retain(|directory| directory.starts_with(prefix));
        Ok(Page { entries, directories, next })
    }

    /// The first page of the versions, or of the current objects if the store turns out to list no versions.
    async fn first_versions(&self, prefix: &str, amount: HowMany, versioning: Versioning) -> Result<Page, StoreError> {
        let loss = format!("old versions, if there are any, are not {}", self.purpose);
        let mut current = None;
        // An object may be written between two listings, so only a second empty answer shows that the store is at fault.
        loop {
            match self.list_versions(prefix, amount, None).await {
                Ok(page) if !page.is_empty() || self.lists_versions.load(Relaxed) => {
                    self.lists_versions.fetch_or(!page.entries.is_empty(), Relaxed);
                    return self.restore_keys(page).await;
                }
                Ok(_) => {}
                Err(fault) if fault.is_refusal() || versioning != Versioning::Used && fault.status == Some(200) => {
                    let page = self.list_objects(prefix, amount, None).await?;
                    self.warn_of(Gap::Versions, &loss, &self.no_versions(&fault, prefix));
                    return Ok(page);
                }
                Err(fault) => return Err(self.no_versions(&fault, prefix)),
            }
            if let Some(page) = current {
                let why = format!("the store lists objects in s3://{}, and no version of them", self.bucket);
                self.warn(Gap::Versions, format!("{loss}: {why}"));
                return Ok(page);
            }
            match self.list_objects(prefix, amount, None).await? {
                // SeaweedFS shows an emptied directory for a while.
                page if page.entries.is_empty() => return Ok(page),
                page => current = Some(page),
            }
        }
    }

    /// SeaweedFS encodes no key in a listing of versions, and puts U+FFFD for each character that XML cannot carry. It then
    /// reports a delete of that key, which does not exist, as a success. So this takes the true keys from
    /// the listing of current objects, which is encoded.
    async fn restore_keys(&self, mut page: Page) -> Result<Page, StoreError> {
        if !self.server.is_seaweedfs() {
            return Ok(page);
        }
        let cursor = page.next.iter_mut().map(|next| &mut next.token);
        for key in page.entries.iter_mut().map(|entry| &mut entry.key).chain(cursor) {
            let Some((intact, _)) = key.split_once(REPLACEMENT_CHARACTER) else { continue };
            let current = self.list_objects(intact, HowMany::Page(Depth::All), None).await?.entries;
            let mut fitting = current.into_iter().map(|entry| entry.key).filter(|real| garbled(real) == *key);
            match (fitting.next(), fitting.next()) {
                (Some(real), None) => *key = real,
                _ => self.warn(
                    Gap::Keys,
                    format!(
                        "the store garbles control characters in keys such as s3://{}/{}, so their versions may stay: \
                         remove them with the store's own tools",
                        self.bucket,
                        Escaped(key)
                    ),
                ),
            }
        }
        Ok(page)
    }

    fn noting_order(&self, entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
        let entries: Vec<Entry> = entries.collect();
        self.is_unordered.fetch_or(!entries.is_sorted_by_key(|entry| &entry.key), Relaxed);
        entries
    }

    fn no_versions(&self, fault: &Fault, prefix: &str) -> StoreError {
        self.explain(fault, "list the versions in", prefix, "s3:ListBucketVersions")
    }

    pub(super) fn broken_listing(&self, prefix: &str) -> StoreError {
        self.misread(prefix, "the store cut the listing off and did not say where it goes on")
    }

    /// A key that was not asked for shows that the listing is misread. Dropping it could leave a full root looking empty.
    pub(super) fn check_inside(&self, key: &str, prefix: &str) -> Result<(), StoreError> {
        if key.starts_with(prefix) && !key.is_empty() {
            return Ok(());
        }
        Err(self.misread(prefix, &format!("the store listed `{}`, which is not under it", Escaped(key))))
    }

    pub(super) fn misread(&self, prefix: &str, why: &str) -> StoreError {
        let fix = "check AWS_ENDPOINT_URL and any proxy, or upgrade the store";
        let diagnostic = Diagnostic::new(format!("cannot list s3://{}/{}: {why}", self.bucket, Escaped(prefix)), fix);
        StoreError { code: "BrokenListing".into(), severity: Severity::Lasting, diagnostic }
    }

    pub(super) fn encoding(&self) -> Option<EncodingType> {
        (!self.lists_plainly.load(Relaxed)).then_some(EncodingType::Url)
    }

    /// Whether to ask again, without encoding. Some stores encode keys and do not say so, and others ignore the wish:
    /// `a+b` may then be either of two keys, and deleting the wrong one would pass for a success.
    pub(super) fn is_ambiguous<'k>(
        &self,
        wished: Option<&EncodingType>,
        said: Option<&EncodingType>,
        keys: impl Iterator<Item = Option<&'k str>>,
    ) -> bool {
        let is_ambiguous = wished.is_some() && said != wished && keys.flatten().any(|key| key.contains(['%', '+']));
        self.lists_plainly.fetch_or(is_ambiguous, Relaxed);
        is_ambiguous
    }

    pub(super) async fn list_objects(
        &self,
        prefix: &str,
        amount: HowMany,
        from: Option<&Cursor>,
    ) -> Result<Page, StoreError> {
        let request = self
            .client
            .list_objects_v2()
            .bucket(&self.bucket)
            .prefix(prefix)
            .set_delimiter(amount.delimiter())
            .set_max_keys(amount.max_keys());
        let request = match from {
            Some(from) if from.is_key => request.start_after(&from.token),
            _ => request.set_continuation_token(from.map(|from| from.token.clone())),
        };
        let answer = loop {
            let wished = self.encoding();
            let answer = request.clone().set_encoding_type(wished.clone()).send().await;
            let answer = answer.map_err(|error| self.explain(&Fault::of(&error), "list", prefix, "s3:ListBucket"))?;
            let keys = answer.contents().iter().map(Object::key);
            let keys = keys.chain(answer.common_prefixes().iter().map(CommonPrefix::prefix));
            if !self.is_ambiguous(wished.as_ref(), answer.encoding_type(), keys) {
                break answer;
            }
        };
        if answer.key_count > Some(0) && answer.contents.is_none() && answer.common_prefixes.is_none() {
            return Err(self.misread(prefix, "the store counts keys in a page, and shows none as S3 does"));
        }
        let encoding = answer.encoding_type.as_ref();
        let entries = answer.contents.into_iter().flatten().map(|object| {
            let (key, class) = (decoded(object.key, encoding), class(object.storage_class));
            Entry { class, ..entry(key, Kind::Object { version: None }, object.size, object.last_modified) }
        });
        let next = Cursor::new(answer.next_continuation_token.unwrap_or_default(), None);
        let is_truncated = answer.is_truncated.unwrap_or(!next.token.is_empty());
        Ok(Page {
            entries: self.noting_order(entries),
            directories: directories(answer.common_prefixes, encoding),
            next: is_truncated.then_some(next),
        })
    }

    pub(super) async fn list_versions(
        &self,
        prefix: &str,
        amount: HowMany,
        from: Option<&Cursor>,
    ) -> Result<Page, Fault> {
        let request = self
            .client
            .list_object_versions()
            .bucket(&self.bucket)
            .prefix(prefix)
            .set_delimiter(amount.delimiter())
            .set_max_keys(amount.max_keys());
        let request = request.set_key_marker(from.map(|from| from.token.clone()));
        let request =
            request.set_version_id_marker(from.and_then(|from| from.version.clone()).filter(|id| !id.is_empty()));
        let answer = loop {
            let wished = self.encoding();
            let answer = request.clone().set_encoding_type(wished.clone()).send().await;
            let answer = answer.map_err(|error| Fault::of(&error))?;
            let keys = answer.versions().iter().map(ObjectVersion::key);
            let keys = keys.chain(answer.delete_markers().iter().map(DeleteMarkerEntry::key));
            let keys = keys.chain(answer.common_prefixes().iter().map(CommonPrefix::prefix));
            // SeaweedFS is known to encode none of these keys, and `restore_keys` needs it to encode the others.
            if self.server.is_seaweedfs() || !self.is_ambiguous(wished.as_ref(), answer.encoding_type(), keys) {
                break answer;
            }
        };
        let encoding = answer.encoding_type.as_ref();
        let id = |id: Option<String>| id.filter(|id| !id.is_empty()).unwrap_or_else(|| "null".into()).into();
        let versions = answer.versions.into_iter().flatten().map(|version| {
            let kind = Kind::Object { version: Some(id(version.version_id)) };
            let entry = entry(decoded(version.key, encoding), kind, version.size, version.last_modified);
            Entry { class: class(version.storage_class), is_old_version: version.is_latest == Some(false), ..entry }
        });
        let markers = answer.delete_markers.into_iter().flatten().map(|marker| {
            let kind = Kind::DeleteMarker { version: id(marker.version_id) };
            entry(decoded(marker.key, encoding), kind, None, marker.last_modified)
        });
        let next = Cursor::new(
            decoded(answer.next_key_marker, encoding),
            Some(answer.next_version_id_marker.unwrap_or_default()),
        );
        let is_truncated = answer.is_truncated.unwrap_or(!next.token.is_empty());
        Ok(Page {
            entries: self.noting_order(versions).into_iter().chain(self.noting_order(markers)).collect(),
            directories: directories(answer.common_prefixes, encoding),
            next: is_truncated.then_some(next),
        })
    }
}
