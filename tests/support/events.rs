//! S3's events by each route to the queue. `aws_lambda_events` writes them, so our parser meets JSON that is not ours.

use aws_lambda_events::eventbridge::EventBridgeEvent;
use aws_lambda_events::s3::{S3Entity, S3Event, S3EventRecord};
use aws_lambda_events::sns::SnsMessage;
use jiff::Timestamp;
use scratch_reaper::demo::{BUCKET, REGION};
use serde_json::{Value, json};

use super::s3::Created;

const ACCOUNT: &str = "123456789012";

fn entity(bucket: &str, key: &str, bytes: u64) -> S3Entity {
    let mut entity = S3Entity::default();
    entity.schema_version = Some("1.0".into());
    entity.bucket.name = Some(bucket.into());
    entity.bucket.arn = Some(format!("arn:aws:s3:::{bucket}"));
    entity.object.key = Some(key.into());
    entity.object.size = Some(bytes.cast_signed());
    entity
}

/// The event of an object in the [`World`](super::World)'s bucket, as EventBridge sends it.
pub fn event_bridge(created: &Created) -> String {
    event_bridge_of(BUCKET, created)
}

/// It is dated to the second, and its key is not encoded. The crate has no type for its `detail`.
pub fn event_bridge_of(bucket: &str, created: &Created) -> String {
    let S3Entity { bucket, object, .. } = entity(bucket, &created.key, created.bytes);
    let mut event = EventBridgeEvent::<Value>::default();
    event.version = Some("0".into());
    event.detail_type = "Object Created".into();
    event.source = "aws.s3".into();
    event.account = Some(ACCOUNT.into());
    event.region = Some(REGION.into());
    event.time = Some(format!("{:.0}", created.at).parse().unwrap());
    event.resources = Some(Vec::from_iter(bucket.arn.clone()));
    event.detail = json!({"version": "0", "bucket": bucket, "object": object, "reason": "PutObject"});
    serde_json::to_string(&event).unwrap()
}

/// One record of a bucket's notification, dated to the millisecond. `name` is such as `ObjectCreated:Put`.
pub fn record(name: &str, bucket: &str, encoded_key: &str, at: Timestamp) -> S3EventRecord {
    let mut record = S3EventRecord::default();
    record.event_version = Some("2.1".into());
    record.event_source = Some("aws:s3".into());
    record.aws_region = Some(REGION.into());
    record.event_time = format!("{at:.3}").parse().unwrap();
    record.event_name = Some(name.into());
    record.s3 = entity(bucket, encoded_key, 1);
    record
}

pub fn notification(records: impl IntoIterator<Item = S3EventRecord>) -> String {
    let mut event = S3Event::default();
    event.records.extend(records);
    serde_json::to_string(&event).unwrap()
}

/// As a topic without raw delivery passes a message on to a queue.
pub fn through_sns(body: &str) -> String {
    let mut message = SnsMessage::default();
    message.sns_message_type = "Notification".into();
    message.topic_arn = format!("arn:aws:sns:{REGION}:{ACCOUNT}:events");
    message.subject = Some("Amazon S3 Notification".into());
    message.message = body.into();
    serde_json::to_string(&message).unwrap()
}
