//! Deleting exactly the entries given: in batches where XML can carry their keys and the store takes them, and
//! otherwise one by one.

use aws_config::retry::RetryConfig;
use aws_sdk_s3::config::Builder;
use aws_sdk_s3::config::http::HttpRequest;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join;
use md5::{Digest, Md5};

use super::S3Store;
use super::batching::Checksum;
use crate::aws::Fault;
use crate::parallel::{self, AT_ONCE};
use crate::store::{Entry, Kind, StoreError};

type Numbered<'e> = (usize, &'e Entry);
type Refusals = Vec<(usize, StoreError)>;

fn version(entry: &Entry) -> Option<&str> {
    match &entry.kind {
        Kind::Object { version } => version.as_deref(),
        Kind::DeleteMarker { version } => Some(version),
        Kind::Upload { .. } | Kind::Fixed => None,
    }
}

fn right(entry: &Entry) -> &'static str {
    if version(entry).is_some() { "s3:DeleteObjectVersion, and check for Object Lock" } else { "s3:DeleteObject" }
}

/// One key that XML cannot carry would fail its whole batch.
fn fits_a_batch(entry: &Entry) -> bool {
    !matches!(entry.kind, Kind::Upload { .. })
        && !entry.key.chars().any(|c| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
}

fn is_gone(code: &str) -> bool {
    matches!(code, "NoSuchKey" | "NoSuchVersion" | "NoSuchUpload")
}

/// The deleter retries by itself, after slowing down and checking the rules again.
fn no_retries() -> Builder {
    Builder::default().retry_config(RetryConfig::disabled())
}

/// The SDK always sends a CRC32, and never an MD5.
fn set_checksum(request: &mut HttpRequest, checksum: Checksum) {
    if checksum == Checksum::Md5Only {
        request.headers_mut().remove("x-amz-checksum-crc32");
        request.headers_mut().remove("x-amz-sdk-checksum-algorithm");
    }
    if let Some(digest) = request.body().bytes().map(Md5::digest) {
        request.headers_mut().insert("content-md5", BASE64_STANDARD.encode(digest));
    }
}

/// The border between two directories that is nearest to the middle.
fn middle_border(batch: &[Numbered]) -> Option<usize> {
    let directory = |index: usize| batch[index].1.key.rsplit_once('/').map(|(directory, _)| directory);
    (1..batch.len())
        .filter(|&index| directory(index - 1) != directory(index))
        .min_by_key(|index| index.abs_diff(batch.len() / 2))
}

impl S3Store {
    pub(super) async fn delete_entries(&self, entries: &[&Entry]) -> Refusals {
        let (batch, singles): (Vec<Numbered>, Vec<Numbered>) =
            entries.iter().copied().enumerate().partition(|(_, entry)| fits_a_batch(entry));
        let (mut refusals, more) = join(self.delete_together(&batch), self.delete_each(&singles)).await;
        refusals.extend(more);
        refusals
    }

    async fn delete_together(&self, entries: &[Numbered<'_>]) -> Refusals {
        let (mut refusals, mut batches) = (Vec::new(), vec![entries]);
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let most = self.batching.most();
            if most == 1 {
                refusals.extend(self.delete_each(batch).await);
                continue;
            }
            if batch.len() > most {
                batches.extend(batch.chunks(most).rev());
                continue;
            }
            match self.delete_batch(batch).await {
                Ok(more) => refusals.extend(more),
                // Some stores refuse a partly denied batch whole. One directory must not hold up the others.
                Err(fault) if fault.is_denied() => match middle_border(batch) {
                    Some(middle) => batches.extend([&batch[middle..], &batch[..middle]]),
                    None => refusals.extend(self.delete_denied(batch).await),
                },
                Err(fault) if fault.is_refusal() && self.batching.shrink(batch.len()) => batches.push(batch),
                Err(fault) if fault.is_refusal() => refusals.extend(self.delete_each(batch).await),
                Err(fault) => {
                    if fault.is_passing() && !fault.is_throttled() {
                        self.batching.failed(batch.len(), fault.code.ends_with("Timeout"));
                    }
                    // A failure may have taken long, so the deleter checks the rules again before anything more goes.
                    let error = self.explain(&fault, "delete", &batch[0].1.key, right(batch[0].1));
                    let left = batch.iter().chain(batches.drain(..).flatten());
                    refusals.extend(left.map(|&(position, _)| (position, error.clone())));
                }
            }
        }
        refusals
    }

    /// A gateway may deny batches as such. The first key shows whether it is that, or the directory.
    async fn delete_denied(&self, batch: &[Numbered<'_>]) -> Refusals {
        match self.delete_each(&batch[..1]).await.pop() {
            Some((_, error)) => batch.iter().map(|&(position, _)| (position, error.clone())).collect(),
            None => self.delete_each(&batch[1..]).await,
        }
    }

    /// Until one has worked, a refused batch is sent again without the checksum that the store may not know.
    async fn delete_batch(&self, batch: &[Numbered<'_>]) -> Result<Refusals, Fault> {
        let known = self.batching.checksum();
        match self.send_batch(batch, known.unwrap_or(Checksum::Both)).await {
            Err(fault) if known.is_none() && fault.is_refusal() && !fault.is_denied() => {
                self.send_batch(batch, Checksum::Md5Only).await
            }
            outcome => outcome,
        }
    }

    async fn send_batch(&self, batch: &[Numbered<'_>], checksum: Checksum) -> Result<Refusals, Fault> {
        let identify = |(_, entry): &Numbered| {
            ObjectIdentifier::builder().key(&entry.key).set_version_id(version(entry).map(Into::into)).build()
        };
        let delete = batch
            .iter()
            .map(identify)
            .collect::<Result<_, _>>()
            .and_then(|objects| Delete::builder().set_objects(Some(objects)).quiet(true).build());
        let delete = delete.map_err(|error| Fault::inside_answer("BadRequest", &error.to_string()))?;
        let _permit = self.permit_to_delete().await;
        let request = self.client.delete_objects().bucket(&self.bucket).delete(delete).customize();
        let request = request.config_override(no_retries()).mutate_request(move |sent| set_checksum(sent, checksum));
        let answer = request.send().await.map_err(|error| Fault::of(&error))?;
        self.batching.worked(batch.len(), checksum);

        // Errors come for each key inside a 200.
        let mut causes: Vec<Option<StoreError>> = vec![None; batch.len()];
        for error in answer.errors().iter().filter(|error| !error.code().is_some_and(is_gone)) {
            let fault =
                Fault::inside_answer(error.code().unwrap_or("InternalError"), error.message().unwrap_or_default());
            let is_meant = |entry: &Entry| {
                let other_version =
                    error.version_id().filter(|id| !id.is_empty()).zip(version(entry)).is_some_and(|(a, b)| a != b);
                error.key() == Some(&entry.key) && !other_version
            };
            // If the store spells the key in a way of its own, any entry may be the one that stayed.
            let is_named = batch.iter().any(|(_, entry)| is_meant(entry));
            for (cause, (_, entry)) in
                causes.iter_mut().zip(batch).filter(|(_, (_, entry))| !is_named || is_meant(entry))
            {
                cause.get_or_insert_with(|| self.explain(&fault, "delete", &entry.key, right(entry)));
            }
        }
        Ok(batch.iter().zip(causes).filter_map(|(&(position, _), cause)| Some((position, cause?))).collect())
    }

    async fn delete_each(&self, entries: &[Numbered<'_>]) -> Refusals {
        let results =
            parallel::all(AT_ONCE, Vec::from_iter(entries.iter().map(|(_, entry)| self.delete_one(entry)))).await;
        let stayed = entries.iter().zip(results).filter_map(|(&(position, _), result)| Some((position, result.err()?)));
        stayed.filter(|(_, error)| !is_gone(&error.code)).collect()
    }

    async fn delete_one(&self, entry: &Entry) -> Result<(), StoreError> {
        let _permit = self.permit_to_delete().await;
        if let Kind::Upload { id } = &entry.kind {
            let request = self.client.abort_multipart_upload().bucket(&self.bucket).key(&entry.key).upload_id(&**id);
            let answer = request.customize().config_override(no_retries()).send().await;
            return answer.map(drop).map_err(|error| {
                self.explain(&Fault::of(&error), "abort the upload to", &entry.key, "s3:AbortMultipartUpload")
            });
        }
        let request = self
            .client
            .delete_object()
            .bucket(&self.bucket)
            .key(&entry.key)
            .set_version_id(version(entry).map(Into::into));
        let answer = request.customize().config_override(no_retries()).send().await;
        answer.map(drop).map_err(|error| self.explain(&Fault::of(&error), "delete", &entry.key, right(entry)))
    }
}
