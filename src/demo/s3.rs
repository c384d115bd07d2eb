//! One unversioned S3 bucket in this process, served by `s3s`. An object is only a size and a date.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::AUTHORIZATION;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::dto::{
    self, CommonPrefix, DeleteObjectsInput, DeleteObjectsOutput, EncodingType, GetBucketVersioningInput,
    GetBucketVersioningOutput, ListMultipartUploadsInput, ListMultipartUploadsOutput, ListObjectsV2Input,
    ListObjectsV2Output,
};
use s3s::service::S3ServiceBuilder;
use s3s::{S3, S3ErrorCode, S3Request, S3Response, S3Result};

use super::http::{Request, Response, respond};
use super::lock;

/// The most entries in a page of a listing.
pub const PAGE_SIZE: usize = 1000;

pub type Served<T> = S3Result<S3Response<T>>;
/// By key.
pub type Objects = BTreeMap<String, Object>;

#[derive(Clone, Copy)]
pub struct Object {
    pub bytes: u64,
    pub at: Timestamp,
}

/// Clones share their objects.
#[derive(Clone, Default)]
pub struct Bucket(Arc<Mutex<Objects>>);

impl Bucket {
    pub fn objects(&self) -> MutexGuard<'_, Objects> {
        lock(&self.0)
    }

    /// The size of all that is under `prefix`.
    pub fn bytes(&self, prefix: &str) -> u64 {
        under(&self.objects(), prefix, "").map(|(_, object)| object.bytes).sum()
    }
}

#[async_trait]
impl S3 for Bucket {
    async fn list_objects_v2(&self, request: S3Request<ListObjectsV2Input>) -> Served<ListObjectsV2Output> {
        list(&self.objects(), &request.input, PAGE_SIZE).map(S3Response::new)
    }

    async fn delete_objects(&self, request: S3Request<DeleteObjectsInput>) -> Served<DeleteObjectsOutput> {
        let mut objects = self.objects();
        for object in request.input.delete.objects {
            objects.remove(&object.key);
        }
        Ok(S3Response::new(DeleteObjectsOutput::default()))
    }

    async fn get_bucket_versioning(&self, _: S3Request<GetBucketVersioningInput>) -> Served<GetBucketVersioningOutput> {
        Ok(S3Response::new(GetBucketVersioningOutput::default()))
    }

    async fn list_multipart_uploads(
        &self,
        _: S3Request<ListMultipartUploadsInput>,
    ) -> Served<ListMultipartUploadsOutput> {
        Ok(S3Response::new(ListMultipartUploadsOutput { is_truncated: Some(false), ..Default::default() }))
    }
}

/// Any credentials will do.
pub async fn answer(bucket: impl S3, mut request: Request) -> Response {
    request.headers_mut().remove(AUTHORIZATION);
    let answer = S3ServiceBuilder::new(bucket).build().call(request.map(s3s::Body::from)).await;
    answer.unwrap_or_else(|error| respond(500, "text/plain", format!("{error:?}")))
}

/// The entries whose keys start with `prefix`, from the key `from` on.
pub fn under<'a, V>(
    map: &'a BTreeMap<String, V>,
    prefix: &'a str,
    from: &str,
) -> impl Iterator<Item = (&'a String, &'a V)> + use<'a, V> {
    let range = map.range::<str, _>((Bound::Included(from.max(prefix)), Bound::Unbounded));
    range.take_while(move |(key, _)| key.starts_with(prefix))
}

/// What a listing shows of a key.
pub enum Listed<'a, V> {
    Key(&'a str, &'a V),
    /// It stands for all the keys that are the same up to the first delimiter after the prefix.
    Directory(&'a str),
}

impl<'a, V> Listed<'a, V> {
    pub fn name(&self) -> &'a str {
        match self {
            Self::Key(name, _) | Self::Directory(name) => name,
        }
    }
}

/// The keys and directories under `prefix` whose names come after `after`, in order.
pub fn walk<'a, V>(
    map: &'a BTreeMap<String, V>,
    prefix: &'a str,
    delimiter: Option<&'a str>,
    after: &'a str,
) -> impl Iterator<Item = Listed<'a, V>> {
    let delimiter = delimiter.filter(|mark| !mark.is_empty());
    let mut entries = under(map, prefix, after);
    let listed = std::iter::from_fn(move || {
        let (key, value) = entries.next()?;
        let end = delimiter.and_then(|mark| Some(prefix.len() + key[prefix.len()..].find(mark)? + mark.len()));
        let Some(end) = end else { return Some(Listed::Key(key, value)) };
        let directory = &key[..end];
        entries = under(map, prefix, &format!("{directory}{}", char::MAX));
        Some(Listed::Directory(directory))
    });
    listed.skip_while(move |listed| listed.name() <= after)
}

/// How many entries a page may have, if a request has asked for at most `asked`.
pub fn page_limit(asked: Option<i32>, page_size: usize) -> usize {
    asked.and_then(|asked| usize::try_from(asked).ok()).map_or(page_size, |asked| asked.min(page_size))
}

pub fn list(objects: &Objects, input: &ListObjectsV2Input, page_size: usize) -> S3Result<ListObjectsV2Output> {
    let spell = |key: &str| Some(spell(key, input.encoding_type.as_ref()));
    let after = match &input.continuation_token {
        Some(token) => read_token(token).ok_or(S3ErrorCode::InvalidArgument)?,
        None => input.start_after.clone().unwrap_or_default(),
    };
    let prefix = input.prefix.as_deref().unwrap_or_default();
    let mut rest = walk(objects, prefix, input.delimiter.as_deref(), &after);
    let page: Vec<_> = rest.by_ref().take(page_limit(input.max_keys, page_size)).collect();
    let is_truncated = rest.next().is_some();
    let mut output = ListObjectsV2Output {
        prefix: spell(prefix),
        encoding_type: input.encoding_type.clone(),
        key_count: page.len().try_into().ok(),
        is_truncated: Some(is_truncated),
        next_continuation_token: page.last().filter(|_| is_truncated).map(|last| BASE64_STANDARD.encode(last.name())),
        ..Default::default()
    };
    for listed in page {
        match listed {
            Listed::Directory(name) => {
                output.common_prefixes.get_or_insert_default().push(CommonPrefix { prefix: spell(name) });
            }
            Listed::Key(key, object) => output.contents.get_or_insert_default().push(dto::Object {
                key: spell(key),
                size: Some(object.bytes.cast_signed()),
                last_modified: date(object.at),
                ..Default::default()
            }),
        }
    }
    Ok(output)
}

fn read_token(token: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok()
}

/// As on S3, listings show the time in whole seconds.
pub fn date(at: Timestamp) -> Option<dto::Timestamp> {
    Some(SystemTime::from(Timestamp::from_second(at.as_second()).ok()?).into())
}

/// With `encoding-type=url`, S3 encodes keys as forms do, but leaves `/` alone.
pub fn spell(key: &str, encoding: Option<&EncodingType>) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b' ');
    if encoding.is_some() { utf8_percent_encode(key, ESCAPED).to_string().replace(' ', "+") } else { key.into() }
}
