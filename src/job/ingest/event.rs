//! The shapes in which S3 events reach a queue: from EventBridge or a bucket notification, directly or through SNS.

use jiff::Timestamp;
use serde::Deserialize;

use crate::domain::BadInput;
use crate::store::form_decoded;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Created {
    pub bucket: String,
    pub key: String,
    /// What the key would be if EventBridge had encoded it, where that differs. Sources disagree on whether it does.
    pub decoded_key: Option<String>,
    /// To the millisecond.
    pub at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "Message")]
    from_sns: Option<String>,
    #[serde(rename = "Event")]
    test_event: Option<String>,
    #[serde(rename = "Records")]
    records: Option<Vec<Record>>,
    #[serde(rename = "detail-type")]
    detail_type: Option<String>,
    source: Option<String>,
    time: Option<String>,
    detail: Option<serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    event_name: String,
    event_time: Option<String>,
    s3: S3Entity,
}

#[derive(Deserialize)]
struct S3Entity {
    bucket: BucketEntity,
    object: ObjectEntity,
}

#[derive(Deserialize)]
struct BucketEntity {
    name: String,
}

#[derive(Deserialize)]
struct ObjectEntity {
    key: String,
}

/// The objects that a message says were created. The test event and events of other kinds have none.
pub fn parse(body: &str) -> Result<Vec<Created>, BadInput> {
    let mut message: Message = serde_json::from_str(body).map_err(unreadable)?;
    if let Some(inner) = &message.from_sns {
        message = serde_json::from_str(inner).map_err(unreadable)?;
    }
    match message {
        Message { records: Some(records), .. } => {
            let created = records.into_iter().filter(|record| record.event_name.contains("ObjectCreated"));
            Ok(created.map(|Record { event_time, s3, .. }| s3.created(event_time, form_decoded)).collect())
        }
        Message { detail_type: Some(kind), detail: Some(detail), time, .. } if kind == "Object Created" => {
            let created = S3Entity::deserialize(detail).map_err(unreadable)?.created(time, |raw| raw);
            let decoded_key = Some(form_decoded(created.key.clone())).filter(|decoded| *decoded != created.key);
            Ok(vec![Created { decoded_key, ..created }])
        }
        // It has the source `aws.s3` too, and may well tell of new objects.
        Message { detail_type: Some(kind), .. } if kind.ends_with("via CloudTrail") => {
            Err(no_event("it is CloudTrail's"))
        }
        Message { detail_type: Some(_), detail: Some(_), source: Some(source), .. } if source == "aws.s3" => {
            Ok(Vec::new())
        }
        Message { test_event: Some(event), .. } if event == "s3:TestEvent" => Ok(Vec::new()),
        _ => Err(no_event("it has neither `Records` nor a `detail` from S3")),
    }
}

impl S3Entity {
    fn created(self, time: Option<String>, decode: fn(String) -> String) -> Created {
        let at =
            time.and_then(|time| Timestamp::from_millisecond(time.parse::<Timestamp>().ok()?.as_millisecond()).ok());
        Created { bucket: self.bucket.name, key: decode(self.object.key), decoded_key: None, at }
    }
}

/// Serde's own message may quote the body, so only its place is kept.
fn unreadable(error: serde_json::Error) -> BadInput {
    let what = if error.is_data() { "a field is missing or has the wrong type" } else { "it is not JSON" };
    no_event(&format!("{what}, at line {}, column {}", error.line(), error.column()))
}

fn no_event(why: &str) -> BadInput {
    BadInput(format!(
        "the message is no S3 event ({why}): send only S3 events to this queue, without an input transformer"
    ))
}
