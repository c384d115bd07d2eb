//! The bucket's side of the S3 protocol.

use async_trait::async_trait;
use hyper::StatusCode;
use s3s::dto::*;
use s3s::{S3, S3Error, S3ErrorCode, S3Request, S3Response, S3Result};
use scratch_reaper::demo::s3::{Served, list};
use scratch_reaper::demo::{BUCKET, REGION};

use super::contents::Contents;
use super::{Bucket, listings};
use crate::support::tap::Call;

pub struct Service(pub Bucket);

impl Service {
    async fn serve<T>(
        &self,
        bucket: &str,
        call: Call,
        work: impl FnOnce(&mut Contents) -> S3Result<T> + Send,
    ) -> Served<T> {
        // Each of these others has the same contents.
        let exists = bucket == BUCKET || bucket.starts_with(&format!("{BUCKET}-copy-"));
        let work = async { if exists { work(&mut self.0.contents()) } else { Err(error(404, "NoSuchBucket")) } };
        self.0
            .tap
            .around(call, work)
            .await
            .map_err(|refusal| error(refusal.status, &refusal.code))?
            .map(S3Response::new)
    }
}

fn call(operation: &str, key: &str) -> Call {
    Call::new(operation, vec![key.into()])
}

fn error(status: u16, code: &str) -> S3Error {
    let mut error = S3Error::with_message(S3ErrorCode::Custom(code.into()), code.to_owned());
    error.set_status_code(StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    error
}

fn is_illegal_in_xml(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

fn delete_objects(contents: &mut Contents, delete: Delete, now: jiff::Timestamp) -> S3Result<DeleteObjectsOutput> {
    if !(1..=1000).contains(&delete.objects.len()) || delete.objects.iter().any(|o| o.key.contains(is_illegal_in_xml)) {
        return Err(error(400, "MalformedXML"));
    }
    let mut output = DeleteObjectsOutput::default();
    for ObjectIdentifier { key, version_id, .. } in delete.objects {
        if let Some(code) = contents.refusal(&key) {
            let refused = Error { code: Some(code.into()), message: Some(code.into()), key: Some(key), version_id };
            output.errors.get_or_insert_default().push(refused);
            continue;
        }
        contents.delete(&key, version_id.as_deref(), now);
        if delete.quiet != Some(true) {
            output.deleted.get_or_insert_default().push(DeletedObject {
                key: Some(key),
                version_id,
                ..Default::default()
            });
        }
    }
    Ok(output)
}

fn permit(contents: &mut Contents, key: &str) -> S3Result<()> {
    match contents.refusal(key) {
        Some(code @ "SlowDown") => Err(error(503, code)),
        Some(code @ "InternalError") => Err(error(500, code)),
        Some(code) => Err(error(403, code)),
        None => Ok(()),
    }
}

#[async_trait]
impl S3 for Service {
    async fn list_objects_v2(&self, request: S3Request<ListObjectsV2Input>) -> Served<ListObjectsV2Output> {
        let input = request.input;
        let call = call("ListObjectsV2", input.prefix.as_deref().unwrap_or_default());
        let list = |contents: &mut Contents| {
            let mut page = list(&contents.objects, &input, contents.limit(None))?;
            for object in page.contents.iter_mut().flatten() {
                let class = contents
                    .class
                    .as_ref()
                    .filter(|(prefix, _)| object.key.as_ref().is_some_and(|key| key.starts_with(prefix)));
                object.storage_class = class.map(|&(_, class)| ObjectStorageClass::from_static(class));
            }
            Ok(page)
        };
        self.serve(&input.bucket, call, list).await
    }

    async fn list_object_versions(
        &self,
        request: S3Request<ListObjectVersionsInput>,
    ) -> Served<ListObjectVersionsOutput> {
        let input = request.input;
        let call = call("ListObjectVersions", input.prefix.as_deref().unwrap_or_default());
        self.serve(&input.bucket, call, |contents| Ok(listings::versions(contents, &input))).await
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<ListMultipartUploadsInput>,
    ) -> Served<ListMultipartUploadsOutput> {
        let input = request.input;
        let call = call("ListMultipartUploads", input.prefix.as_deref().unwrap_or_default());
        self.serve(&input.bucket, call, |contents| Ok(listings::uploads(contents, &input))).await
    }

    async fn list_parts(&self, request: S3Request<ListPartsInput>) -> Served<ListPartsOutput> {
        let input = request.input;
        let list = |contents: &mut Contents| {
            let upload = contents.uploads.get(&(input.key.clone(), input.upload_id.clone()));
            Ok(listings::parts(contents, upload.ok_or_else(|| error(404, "NoSuchUpload"))?, &input))
        };
        self.serve(&input.bucket, call("ListParts", &input.key), list).await
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Served<PutObjectOutput> {
        let PutObjectInput { bucket, key, content_length, server_side_encryption, ssekms_key_id, .. } = request.input;
        let put = |contents: &mut Contents| {
            let asked = server_side_encryption.map(|algorithm| (algorithm.as_str().to_owned(), ssekms_key_id));
            if contents.demanded_encryption.is_some() && contents.demanded_encryption != asked {
                return Err(error(403, "AccessDenied"));
            }
            contents.create(&key, content_length.unwrap_or(0).unsigned_abs(), self.0.clock.now());
            Ok(PutObjectOutput::default())
        };
        self.serve(&bucket, call("PutObject", &key), put).await
    }

    async fn get_bucket_encryption(
        &self,
        request: S3Request<GetBucketEncryptionInput>,
    ) -> Served<GetBucketEncryptionOutput> {
        let read = |contents: &mut Contents| {
            let (algorithm, key) = contents.demanded_encryption.clone().unwrap_or(("AES256".into(), None));
            let default = ServerSideEncryptionByDefault { sse_algorithm: algorithm.into(), kms_master_key_id: key };
            let rule = ServerSideEncryptionRule {
                apply_server_side_encryption_by_default: Some(default),
                ..Default::default()
            };
            let configuration = ServerSideEncryptionConfiguration { rules: vec![rule] };
            Ok(GetBucketEncryptionOutput { server_side_encryption_configuration: Some(configuration) })
        };
        self.serve(&request.input.bucket, call("GetBucketEncryption", ""), read).await
    }

    async fn delete_objects(&self, request: S3Request<DeleteObjectsInput>) -> Served<DeleteObjectsOutput> {
        let DeleteObjectsInput { bucket, delete, .. } = request.input;
        let call = Call::new("DeleteObjects", delete.objects.iter().map(|object| object.key.clone()).collect());
        self.serve(&bucket, call, |contents| delete_objects(contents, delete, self.0.clock.now())).await
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> Served<DeleteObjectOutput> {
        let DeleteObjectInput { bucket, key, version_id, .. } = request.input;
        let delete = |contents: &mut Contents| {
            permit(contents, &key)?;
            contents.delete(&key, version_id.as_deref(), self.0.clock.now());
            Ok(DeleteObjectOutput::default())
        };
        self.serve(&bucket, call("DeleteObject", &key), delete).await
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> Served<AbortMultipartUploadOutput> {
        let AbortMultipartUploadInput { bucket, key, upload_id, .. } = request.input;
        let abort = |contents: &mut Contents| {
            permit(contents, &key)?;
            contents.uploads.remove(&(key.clone(), upload_id)).ok_or_else(|| error(404, "NoSuchUpload"))?;
            Ok(AbortMultipartUploadOutput::default())
        };
        self.serve(&bucket, call("AbortMultipartUpload", &key), abort).await
    }

    async fn head_bucket(&self, request: S3Request<HeadBucketInput>) -> Served<HeadBucketOutput> {
        let output = HeadBucketOutput { bucket_region: Some(REGION.into()), ..Default::default() };
        self.serve(&request.input.bucket, call("HeadBucket", ""), |_| Ok(output)).await
    }

    async fn get_bucket_versioning(
        &self,
        request: S3Request<GetBucketVersioningInput>,
    ) -> Served<GetBucketVersioningOutput> {
        let get = |contents: &mut Contents| {
            let status = contents.versioning.map(|on| if on { "Enabled" } else { "Suspended" });
            Ok(GetBucketVersioningOutput { status: status.map(BucketVersioningStatus::from_static), mfa_delete: None })
        };
        self.serve(&request.input.bucket, call("GetBucketVersioning", ""), get).await
    }

    async fn get_object_lock_configuration(
        &self,
        request: S3Request<GetObjectLockConfigurationInput>,
    ) -> Served<GetObjectLockConfigurationOutput> {
        let get = |contents: &mut Contents| {
            if !contents.object_lock {
                return Err(error(404, "ObjectLockConfigurationNotFoundError"));
            }
            let lock = ObjectLockConfiguration {
                object_lock_enabled: Some(ObjectLockEnabled::from_static("Enabled")),
                rule: contents.retention_days.map(|days| ObjectLockRule {
                    default_retention: Some(DefaultRetention { days: Some(days), ..Default::default() }),
                }),
            };
            Ok(GetObjectLockConfigurationOutput { object_lock_configuration: Some(lock) })
        };
        self.serve(&request.input.bucket, call("GetObjectLockConfiguration", ""), get).await
    }

    async fn get_bucket_notification_configuration(
        &self,
        request: S3Request<GetBucketNotificationConfigurationInput>,
    ) -> Served<GetBucketNotificationConfigurationOutput> {
        let get = |contents: &mut Contents| {
            let all = contents.notifications_of(&request.input.bucket).clone();
            Ok(GetBucketNotificationConfigurationOutput {
                event_bridge_configuration: all.event_bridge_configuration,
                lambda_function_configurations: all.lambda_function_configurations,
                queue_configurations: all.queue_configurations,
                topic_configurations: all.topic_configurations,
            })
        };
        self.serve(&request.input.bucket, call("GetBucketNotificationConfiguration", ""), get).await
    }

    async fn put_bucket_notification_configuration(
        &self,
        request: S3Request<PutBucketNotificationConfigurationInput>,
    ) -> Served<PutBucketNotificationConfigurationOutput> {
        let PutBucketNotificationConfigurationInput { bucket, notification_configuration, .. } = request.input;
        let put = |contents: &mut Contents| {
            *contents.notifications_of(&bucket) = notification_configuration;
            Ok(PutBucketNotificationConfigurationOutput::default())
        };
        self.serve(&bucket, call("PutBucketNotificationConfiguration", ""), put).await
    }
}
