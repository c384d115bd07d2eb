//! The bucket's side of the S3 protocol.

use std::time::SystemTime;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::StatusCode;
use hyper::header::AUTHORIZATION;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::dto::*;
use s3s::service::S3ServiceBuilder;
use s3s::{S3, S3Error, S3ErrorCode, S3Request, S3Response, S3Result};

use super::Bucket;
use super::contents::{Contents, Listed, Listing};
use crate::demo::http::{Request, Response, respond};
use crate::demo::tap::Call;

type Served<T> = S3Result<S3Response<T>>;

impl Bucket {
    pub(in crate::demo) async fn answer(self, mut request: Request) -> Response {
        // Any credentials will do.
        request.headers_mut().remove(AUTHORIZATION);
        let answer = S3ServiceBuilder::new(Service(self)).build().call(request.map(s3s::Body::from)).await;
        answer.unwrap_or_else(|error| respond(500, "text/plain", format!("{error:?}")))
    }
}

struct Service(Bucket);

impl Service {
    async fn serve<T>(
        &self,
        bucket: &str,
        call: Call,
        work: impl FnOnce(&mut Contents) -> S3Result<T> + Send,
    ) -> Served<T> {
        let work = async {
            if bucket == self.0.name { work(&mut self.0.contents()) } else { Err(error(404, "NoSuchBucket")) }
        };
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

fn date(at: jiff::Timestamp) -> Option<Timestamp> {
    Some(SystemTime::from(jiff::Timestamp::from_second(at.as_second()).ok()?).into())
}

/// With `encoding-type=url`, S3 encodes keys as forms do, but leaves `/` alone.
fn spell(key: &str, encoding: Option<&EncodingType>) -> Option<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b' ');
    Some(if encoding.is_some() { utf8_percent_encode(key, ESCAPED).to_string().replace(' ', "+") } else { key.into() })
}

fn is_illegal_in_xml(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

fn list_objects(contents: &Contents, input: &ListObjectsV2Input) -> S3Result<ListObjectsV2Output> {
    let spell = |key: &str| spell(key, input.encoding_type.as_ref());
    let after = match &input.continuation_token {
        Some(token) => BASE64_STANDARD.decode(token).ok().and_then(|key| String::from_utf8(key).ok()),
        None => Some(input.start_after.clone().unwrap_or_default()),
    };
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let (page, truncated) = contents.list(&Listing {
        prefix,
        delimiter: input.delimiter.as_deref().filter(|mark| !mark.is_empty()),
        after: (&after.ok_or_else(|| error(400, "InvalidArgument"))?, None),
        all_versions: false,
        limit: contents.limit(input.max_keys),
    });
    let mut output = ListObjectsV2Output {
        prefix: spell(prefix),
        encoding_type: input.encoding_type.clone(),
        key_count: page.len().try_into().ok(),
        is_truncated: Some(truncated),
        next_continuation_token: page
            .last()
            .filter(|_| truncated)
            .map(|last| BASE64_STANDARD.encode(last.position().0)),
        ..Default::default()
    };
    for listed in page {
        match listed {
            Listed::Directory(name) => {
                output.common_prefixes.get_or_insert_default().push(CommonPrefix { prefix: spell(&name) });
            }
            Listed::Version { key, version, .. } => output.contents.get_or_insert_default().push(Object {
                key: spell(&key),
                size: version.bytes.map(u64::cast_signed),
                last_modified: date(version.at),
                ..Default::default()
            }),
        }
    }
    Ok(output)
}

fn list_versions(contents: &Contents, input: &ListObjectVersionsInput) -> ListObjectVersionsOutput {
    let spell = |key: &str| spell(key, input.encoding_type.as_ref());
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let (page, truncated) = contents.list(&Listing {
        prefix,
        delimiter: input.delimiter.as_deref().filter(|mark| !mark.is_empty()),
        after: (input.key_marker.as_deref().unwrap_or_default(), input.version_id_marker.as_deref()),
        all_versions: true,
        limit: contents.limit(input.max_keys),
    });
    let next = page.last().filter(|_| truncated).map(Listed::position);
    let mut output = ListObjectVersionsOutput {
        prefix: spell(prefix),
        encoding_type: input.encoding_type.clone(),
        is_truncated: Some(truncated),
        next_key_marker: next.as_ref().and_then(|(key, _)| spell(key)),
        next_version_id_marker: next.and_then(|(_, version)| version),
        ..Default::default()
    };
    for listed in page {
        match listed {
            Listed::Directory(name) => {
                output.common_prefixes.get_or_insert_default().push(CommonPrefix { prefix: spell(&name) });
            }
            Listed::Version { key, version, latest } => {
                let (key, version_id, is_latest) = (spell(&key), Some(version.id()), Some(latest));
                let (size, last_modified) = (version.bytes.map(u64::cast_signed), date(version.at));
                if size.is_some() {
                    let entry = ObjectVersion { key, version_id, is_latest, last_modified, size, ..Default::default() };
                    output.versions.get_or_insert_default().push(entry);
                } else {
                    let entry = DeleteMarkerEntry { key, version_id, is_latest, last_modified, owner: None };
                    output.delete_markers.get_or_insert_default().push(entry);
                }
            }
        }
    }
    output
}

fn list_uploads(contents: &Contents, input: &ListMultipartUploadsInput) -> ListMultipartUploadsOutput {
    let after_key = input.key_marker.as_deref().unwrap_or_default();
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let from = contents.uploads.range((after_key.max(prefix).to_owned(), String::new())..);
    let mut uploads = from.take_while(|((key, _), _)| key.starts_with(prefix)).filter(|((key, id), _)| {
        key.as_str() > after_key || input.upload_id_marker.as_ref().is_some_and(|after| id > after)
    });
    let page = uploads.by_ref().take(contents.limit(input.max_uploads)).map(|((key, id), upload)| MultipartUpload {
        key: spell(key, input.encoding_type.as_ref()),
        upload_id: Some(id.clone()),
        initiated: date(upload.begun),
        ..Default::default()
    });
    let page: Vec<_> = page.collect();
    ListMultipartUploadsOutput {
        encoding_type: input.encoding_type.clone(),
        is_truncated: Some(uploads.next().is_some()),
        next_key_marker: page.last().and_then(|last| last.key.clone()),
        next_upload_id_marker: page.last().and_then(|last| last.upload_id.clone()),
        uploads: Some(page),
        ..Default::default()
    }
}

fn list_parts(contents: &Contents, input: &ListPartsInput) -> S3Result<ListPartsOutput> {
    let upload = contents.uploads.get(&(input.key.clone(), input.upload_id.clone()));
    let parts = (1..).zip(&upload.ok_or_else(|| error(404, "NoSuchUpload"))?.parts);
    let mut parts = parts.filter(|(number, _)| *number > input.part_number_marker.unwrap_or(0));
    let page = parts.by_ref().take(contents.limit(input.max_parts)).map(|(number, &(bytes, at))| Part {
        part_number: Some(number),
        size: Some(bytes.cast_signed()),
        last_modified: date(at),
        ..Default::default()
    });
    let page: Vec<_> = page.collect();
    Ok(ListPartsOutput {
        is_truncated: Some(parts.next().is_some()),
        next_part_number_marker: page.last().and_then(|last| last.part_number),
        parts: Some(page),
        ..Default::default()
    })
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
        self.serve(&input.bucket, call, |contents| list_objects(contents, &input)).await
    }

    async fn list_object_versions(
        &self,
        request: S3Request<ListObjectVersionsInput>,
    ) -> Served<ListObjectVersionsOutput> {
        let input = request.input;
        let call = call("ListObjectVersions", input.prefix.as_deref().unwrap_or_default());
        self.serve(&input.bucket, call, |contents| Ok(list_versions(contents, &input))).await
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<ListMultipartUploadsInput>,
    ) -> Served<ListMultipartUploadsOutput> {
        let input = request.input;
        let call = call("ListMultipartUploads", input.prefix.as_deref().unwrap_or_default());
        self.serve(&input.bucket, call, |contents| Ok(list_uploads(contents, &input))).await
    }

    async fn list_parts(&self, request: S3Request<ListPartsInput>) -> Served<ListPartsOutput> {
        let input = request.input;
        self.serve(&input.bucket, call("ListParts", &input.key), |contents| list_parts(contents, &input)).await
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Served<PutObjectOutput> {
        let PutObjectInput { bucket, key, content_length, .. } = request.input;
        let put = |contents: &mut Contents| {
            contents.create(&key, content_length.unwrap_or(0).unsigned_abs(), self.0.clock.now());
            Ok(PutObjectOutput::default())
        };
        self.serve(&bucket, call("PutObject", &key), put).await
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
        let output = HeadBucketOutput { bucket_region: Some(crate::demo::names::REGION.into()), ..Default::default() };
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
            let all = contents.notifications.clone();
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
            contents.notifications = notification_configuration;
            Ok(PutBucketNotificationConfigurationOutput::default())
        };
        self.serve(&bucket, call("PutBucketNotificationConfiguration", ""), put).await
    }
}
