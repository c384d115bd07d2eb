//! Unfinished multipart uploads: billed, and in no other listing.

use aws_sdk_s3::types::MultipartUpload;

use super::list::{bytes, class, decoded, timestamp};
use super::{Gap, S3Store};
use crate::aws::Fault;
use crate::store::headway::Headway;
use crate::store::{Cursor, Entry, Kind, Page, StoreError};

impl S3Store {
    /// One page of the uploads under `prefix`. Each is dated by its start and counts as empty, until it is measured.
    pub async fn upload_page(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        // MinIO takes a prefix for an exact key. Without one it shows every bucket's uploads.
        let is_minio = self.server.is_minio();
        let mut page = self.begun_page(if is_minio { "" } else { prefix }, from).await?;
        if self.server.is_minio() && !is_minio && from.is_none() {
            page = self.begun_page("", None).await?;
        }
        page.entries.retain(|entry| entry.key.starts_with(prefix));
        Ok(page)
    }

    /// A cursor's `version` is an upload's id.
    async fn begun_page(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let _permit = self.permit_to_list().await;
        while !self.has_gap(Gap::Uploads) {
            let was_paying = self.server.is_paying();
            // SeaweedFS says that it has encoded these keys, and has not. Only an answer tells which store this is.
            let is_plain = self.server.is_seaweedfs();
            let wished = self.encoding().filter(|_| !is_plain);
            let request = self.client.list_multipart_uploads().bucket(&self.bucket).prefix(prefix);
            let request = request.set_key_marker(from.map(|from| from.token.clone()).filter(|key| !key.is_empty()));
            let request = request.set_upload_id_marker(from.and_then(|from| from.version.clone()));
            let answer = match request.set_encoding_type(wished.clone()).send().await {
                Ok(_) if self.server.is_seaweedfs() && !is_plain => continue,
                Ok(answer) => answer,
                Err(error) => {
                    let fault = Fault::of(&error);
                    if fault.is_denied() && !was_paying && self.must_pay(prefix).await {
                        continue;
                    }
                    let error = self.explain(&fault, "list the uploads in", prefix, "s3:ListBucketMultipartUploads");
                    // A store that gave the first page can list uploads.
                    if !fault.is_refusal() || from.is_some() {
                        return Err(error);
                    }
                    let loss = format!("unfinished uploads, if there are any, are not {}", self.purpose);
                    self.warn_of(Gap::Uploads, &loss, &error);
                    break;
                }
            };
            let keys = answer.uploads().iter().map(MultipartUpload::key);
            if self.is_ambiguous(wished.as_ref(), answer.encoding_type(), keys) {
                continue;
            }
            let (encoding, mut page) = (answer.encoding_type.as_ref(), Page::default());
            for upload in answer.uploads.into_iter().flatten() {
                let (key, written) = (decoded(upload.key, encoding), timestamp(upload.initiated));
                self.check_inside(&key, prefix)?;
                let kind = upload.upload_id.map(|id| Kind::Upload { id: id.into() });
                let class = class(upload.storage_class);
                page.entries.extend(kind.map(|kind| Entry { class, ..Entry::new(key, kind, 0, written) }));
            }
            if answer.is_truncated == Some(true) {
                let version = answer.next_upload_id_marker.filter(|id| !id.is_empty());
                let next = Cursor::new(decoded(answer.next_key_marker, encoding), version);
                if from.is_some_and(|from| from.is_at(&next)) || next.token.is_empty() && next.version.is_none() {
                    return Err(self.broken_listing(prefix));
                }
                page.next = Some(next);
            }
            page.check_headway(from).map_err(|why| self.misread(prefix, &why))?;
            return Ok(page);
        }
        Ok(Page::default())
    }

    /// An upload is as new as its newest part, and SeaweedFS dates nothing else. `None` if it is gone by now.
    pub(super) async fn measure_upload(&self, mut entry: Entry) -> Result<Option<Entry>, StoreError> {
        let Kind::Upload { id } = entry.kind.clone() else { return Ok(Some(entry)) };
        let _permit = self.permit_to_list().await;
        let mut pages =
            self.client.list_parts().bucket(&self.bucket).key(&entry.key).upload_id(id).into_paginator().send();
        let mut headway = Headway::default();
        while let Some(page) = pages.next().await {
            let fault = match page {
                Ok(page) => {
                    for part in page.parts() {
                        entry.bytes = entry.bytes.saturating_add(bytes(part.size));
                        entry.written = entry.written.max(timestamp(part.last_modified));
                    }
                    if page.is_truncated == Some(true) {
                        let numbers = page.parts().iter().map(|part| part.part_number);
                        headway = headway.after(numbers).map_err(|why| self.misread(&entry.key, &why))?;
                        continue;
                    }
                    return Ok(Some(entry));
                }
                Err(error) => Fault::of(&error),
            };
            let rights = "s3:ListMultipartUploadParts, and on an SSE-KMS bucket kms:Decrypt for the bucket's key (a stack's BucketKmsKey)";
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
