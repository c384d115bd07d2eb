//! Unfinished multipart uploads: billed, and in no other listing.

use std::collections::BTreeMap;

use aws_sdk_s3::types::MultipartUpload;
use futures::future::try_join_all;
use jiff::Timestamp;

use super::list::{bytes, decoded, timestamp};
use super::{Gap, S3Store};
use crate::aws::Fault;
use crate::store::{Entry, Kind, StoreError};

/// When each upload began, by key and id.
type Begun = BTreeMap<(String, String), Option<Timestamp>>;

impl S3Store {
    pub(super) async fn list_uploads(
        &self,
        prefix: &str,
        wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<Entry>, StoreError> {
        let wanted = |key: &str| key.starts_with(prefix) && wanted(key);
        let mut begun = self.begun(prefix, &wanted).await?;
        // MinIO takes a prefix for an exact key. Without one it shows every bucket's uploads, and those of other
        // buckets drop out when their parts are asked for.
        if self.server.is_minio() {
            begun.extend(self.begun("", &wanted).await?);
        }
        let measured = try_join_all(begun.into_iter().map(|((key, id), at)| self.measure(key, id, at))).await?;
        Ok(measured.into_iter().flatten().collect())
    }

    async fn begun(&self, prefix: &str, wanted: &(dyn Fn(&str) -> bool + Sync)) -> Result<Begun, StoreError> {
        let (mut begun, mut from) = (Begun::new(), (None, None));
        while !self.has_gap(Gap::Uploads) {
            // SeaweedFS says that it has encoded these keys, and has not. Only an answer tells which store this is.
            let is_plain = self.server.is_seaweedfs();
            let wished = self.encoding().filter(|_| !is_plain);
            let request = self.client.list_multipart_uploads().bucket(&self.bucket).prefix(prefix);
            let request = request.set_key_marker(from.0.clone()).set_upload_id_marker(from.1.clone());
            let answer = match request.set_encoding_type(wished.clone()).send().await {
                Ok(_) if self.server.is_seaweedfs() && !is_plain => continue,
                Ok(answer) => answer,
                Err(error) => {
                    let fault = Fault::of(&error);
                    let error = self.explain(&fault, "list the uploads in", prefix, "s3:ListBucketMultipartUploads");
                    // A store that gave the first page can list uploads.
                    if !fault.is_refusal() || from != (None, None) {
                        return Err(error);
                    }
                    self.warn_of(Gap::Uploads, "unfinished uploads, if there are any, are not freed", &error);
                    break;
                }
            };
            let keys = answer.uploads().iter().map(MultipartUpload::key);
            if self.is_ambiguous(wished.as_ref(), answer.encoding_type(), keys) {
                continue;
            }
            let encoding = answer.encoding_type.as_ref();
            for upload in answer.uploads.into_iter().flatten() {
                let key = decoded(upload.key, encoding);
                self.check_inside(&key, prefix)?;
                begun.extend(
                    upload.upload_id.filter(|_| wanted(&key)).map(|id| ((key, id), timestamp(upload.initiated))),
                );
            }
            if answer.is_truncated != Some(true) {
                break;
            }
            let key = Some(decoded(answer.next_key_marker, encoding)).filter(|key| !key.is_empty());
            let next = (key, answer.next_upload_id_marker.filter(|id| !id.is_empty()));
            if next == from || next == (None, None) {
                return Err(self.broken_listing(prefix));
            }
            from = next;
        }
        Ok(begun)
    }

    /// An upload is as new as its newest part, and SeaweedFS dates nothing else. `None` if it is gone by now.
    async fn measure(&self, key: String, id: String, begun: Option<Timestamp>) -> Result<Option<Entry>, StoreError> {
        let _turn = self.turn().await;
        let mut entry = Entry { key, kind: Kind::Upload { id: id.as_str().into() }, bytes: 0, written: begun };
        let mut pages =
            self.client.list_parts().bucket(&self.bucket).key(&entry.key).upload_id(id).into_paginator().send();
        while let Some(page) = pages.next().await {
            let fault = match page {
                Ok(page) => {
                    for part in page.parts() {
                        entry.bytes = entry.bytes.saturating_add(bytes(part.size));
                        entry.written = entry.written.max(timestamp(part.last_modified));
                    }
                    match page.is_truncated {
                        Some(true) => continue,
                        _ => return Ok(Some(entry)),
                    }
                }
                Err(error) => Fault::of(&error),
            };
            let rights = "s3:ListMultipartUploadParts, and on an SSE-KMS bucket kms:Decrypt for the bucket's key";
            let error = self.explain(&fault, "list the parts of", &entry.key, rights);
            return match fault.code.as_str() {
                "NoSuchUpload" => Ok(None),
                _ if fault.is_refusal() => {
                    self.warn_of(Gap::Parts, "unfinished uploads are dated by their start and count as empty", &error);
                    Ok(Some(entry))
                }
                _ => Err(error),
            };
        }
        // The parts that were not listed may be the newest.
        Err(self.broken_listing(&entry.key))
    }
}
