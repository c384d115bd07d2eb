//! Reads a bucket's lifecycle configuration: to judge its rules, and to hand all of it back with more.

use std::sync::{Arc, Mutex, PoisonError};

use aws_sdk_s3::config::interceptors::AfterDeserializationInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use aws_sdk_s3::types::{
    ExpirationStatus, LifecycleRule, LifecycleRuleFilter, Tag, TransitionDefaultMinimumObjectSize,
    TransitionStorageClass,
};
use futures::future::join;
use serde_json::{Value, json};

use super::S3Store;
use super::list::timestamp;
use super::versioning::Versioning;
use crate::aws::Fault;
use crate::domain::lifecycle::{Expiry, Lifecycle, Rule};
use crate::domain::text::Escaped;

/// The elements that the SDK reads. It drops any other without a word, such as MinIO's `DelMarkerExpiration`.
const ELEMENTS: &str = "LifecycleConfiguration Rule ID Status Prefix Filter And Tag Key Value ObjectSizeGreaterThan \
    ObjectSizeLessThan Expiration Date Days ExpiredObjectDeleteMarker Transition StorageClass NoncurrentDays \
    NoncurrentVersionTransition NewerNoncurrentVersions NoncurrentVersionExpiration AbortIncompleteMultipartUpload \
    DaysAfterInitiation";

/// All that `put-bucket-lifecycle-configuration` must be given to leave the bucket as it is.
#[derive(Debug, Clone, Default)]
pub struct Configuration {
    /// As the AWS CLI takes them.
    pub rules: Vec<Value>,
    /// `TransitionDefaultMinimumObjectSize`, unless it is the default. An older AWS CLI does not know it.
    pub transition_minimum: Option<String>,
}

impl S3Store {
    /// The configuration is an error if it cannot be read whole. `prefix` is one that may be listed.
    pub async fn read_lifecycle(&self, prefix: &str) -> (Lifecycle, Result<Configuration, String>) {
        let (unknown, was_paying) = (UnknownElement::default(), self.server.is_paying());
        let ask = || {
            let request = self.client.get_bucket_lifecycle_configuration().bucket(&self.bucket);
            request.customize().interceptor(unknown.clone()).send()
        };
        let (mut answer, versioning) = join(ask(), self.versioning(prefix)).await;
        if answer.is_err() && self.server.is_paying() && !was_paying {
            answer = ask().await;
        }
        let mut lifecycle = Lifecycle { is_versioned: versioning == Ok(Versioning::Used), ..Lifecycle::default() };
        let answer = match answer.map_err(|error| Fault::of(&error)) {
            Ok(answer) => answer,
            Err(fault) if fault.code == "NoSuchLifecycleConfiguration" => {
                return (lifecycle, Ok(Configuration::default()));
            }
            Err(fault) => {
                let why = self.explain(&fault, "read the rules of", "", "s3:GetLifecycleConfiguration").to_string();
                lifecycle.unreadable = Some(why.clone());
                return (lifecycle, Err(why));
            }
        };
        lifecycle.rules = answer.rules().iter().zip(1..).filter_map(|(rule, number)| in_force(rule, number)).collect();
        if let Some(element) = unknown.0.lock().unwrap_or_else(PoisonError::into_inner).as_deref().map(Escaped) {
            let why = format!("a present rule has <{element}>, which the AWS CLI would drop: use the store's own tool");
            return (lifecycle, Err(why));
        }
        let minimum = answer.transition_default_minimum_object_size();
        let minimum = minimum.filter(|size| **size != TransitionDefaultMinimumObjectSize::AllStorageClasses128K);
        let rules = answer.rules().iter().map(|rule| without_nulls(as_json(rule))).collect();
        (lifecycle, Ok(Configuration { rules, transition_minimum: minimum.map(|size| size.as_str().into()) }))
    }
}

/// Notes the first element of an answer that is not among [`ELEMENTS`].
#[derive(Debug, Clone, Default)]
struct UnknownElement(Arc<Mutex<Option<String>>>);

impl Intercept for UnknownElement {
    fn name(&self) -> &'static str {
        "UnknownElement"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = String::from_utf8_lossy(context.response().body().bytes().unwrap_or_default());
        let tags = body.split('<').skip(1).filter(|tag| !tag.starts_with(['/', '?', '!']));
        let mut names = tags.filter_map(|tag| tag.split(['>', '/', ' ', '\t', '\r', '\n']).next()?.rsplit(':').next());
        let unknown = names.find(|name| !ELEMENTS.split(' ').any(|known| known == *name));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = unknown.map(Into::into);
        Ok(())
    }
}

/// A rule of the old kind has only a prefix. S3 refuses one beside a rule that has a filter, so it gets the same filter.
fn filter_of(rule: &LifecycleRule) -> LifecycleRuleFilter {
    let mut filter = rule.filter.clone().unwrap_or_else(|| LifecycleRuleFilter::builder().build());
    #[expect(deprecated, reason = "buckets still have such rules")]
    if filter == LifecycleRuleFilter::builder().build() {
        filter.prefix.clone_from(&rule.prefix);
    }
    filter
}

/// `None` if it is disabled, or asks for a tag.
fn in_force(rule: &LifecycleRule, number: u32) -> Option<Rule> {
    let (filter, whole) = (filter_of(rule), |days: Option<i32>| days.and_then(|days| u32::try_from(days).ok()));
    let and = filter.and.as_ref();
    if rule.status != ExpirationStatus::Enabled || filter.tag.is_some() || and.is_some_and(|and| !and.tags().is_empty())
    {
        return None;
    }
    let size = |size: Option<i64>| size.and_then(|size| u64::try_from(size).ok());
    let above = size(filter.object_size_greater_than.or(and.and_then(|and| and.object_size_greater_than)));
    let below = size(filter.object_size_less_than.or(and.and_then(|and| and.object_size_less_than)));
    let expiry = rule.expiration.as_ref().and_then(|expiration| {
        // Some stores write 0 days where a rule only removes delete markers.
        let days = whole(expiration.days).filter(|&days| days > 0);
        days.map(Expiry::Days).or(timestamp(expiration.date).map(Expiry::Date))
    });
    let old_versions = rule.noncurrent_version_expiration.as_ref();
    let old_versions = old_versions.filter(|action| action.newer_noncurrent_versions.unwrap_or(0) == 0);
    Some(Rule {
        name: rule.id.clone().filter(|id| !id.is_empty()).unwrap_or_else(|| format!("number {number}")),
        key_prefix: filter.prefix().or(and.and_then(|and| and.prefix())).unwrap_or_default().into(),
        sizes: above.map_or(0, |size| size + 1)..below.unwrap_or(u64::MAX),
        expiry,
        old_version_days: whole(old_versions.and_then(|action| action.noncurrent_days)),
        upload_days: whole(rule.abort_incomplete_multipart_upload().and_then(|action| action.days_after_initiation)),
    })
}

fn as_json(rule: &LifecycleRule) -> Value {
    let (filter, tag) = (filter_of(rule), |tag: &Tag| json!({"Key": tag.key, "Value": tag.value}));
    let class = |class: Option<&TransitionStorageClass>| class.map(|class| class.as_str().to_owned());
    let transitions = rule.transitions.as_ref().map(|all| {
        Vec::from_iter(all.iter().map(
            |one| json!({"Date": timestamp(one.date), "Days": one.days, "StorageClass": class(one.storage_class())}),
        ))
    });
    let old_transitions = rule.noncurrent_version_transitions.as_ref().map(|all| {
        Vec::from_iter(all.iter().map(|one| {
            json!({
                "NoncurrentDays": one.noncurrent_days,
                "NewerNoncurrentVersions": one.newer_noncurrent_versions,
                "StorageClass": class(one.storage_class()),
            })
        }))
    });
    json!({
        "ID": rule.id,
        "Status": rule.status.as_str(),
        "Filter": {
            "Prefix": filter.prefix,
            "Tag": filter.tag().map(tag),
            "ObjectSizeGreaterThan": filter.object_size_greater_than,
            "ObjectSizeLessThan": filter.object_size_less_than,
            "And": filter.and().map(|and| json!({
                "Prefix": and.prefix,
                "Tags": and.tags.as_ref().map(|tags| Vec::from_iter(tags.iter().map(tag))),
                "ObjectSizeGreaterThan": and.object_size_greater_than,
                "ObjectSizeLessThan": and.object_size_less_than,
            })),
        },
        "Expiration": rule.expiration().map(|action| json!({
            "Date": timestamp(action.date),
            "Days": action.days,
            "ExpiredObjectDeleteMarker": action.expired_object_delete_marker,
        })),
        "Transitions": transitions,
        "NoncurrentVersionTransitions": old_transitions,
        "NoncurrentVersionExpiration": rule.noncurrent_version_expiration().map(|action| json!({
            "NoncurrentDays": action.noncurrent_days,
            "NewerNoncurrentVersions": action.newer_noncurrent_versions,
        })),
        "AbortIncompleteMultipartUpload": rule.abort_incomplete_multipart_upload().map(|action| json!({
            "DaysAfterInitiation": action.days_after_initiation,
        })),
    })
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| (name, without_nulls(value))).collect()
        }
        Value::Array(values) => values.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
