//! The former types of an SQS event, until the demo builds those of `aws_lambda_events`.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SqsEvent {
    #[serde(rename = "Records")]
    pub records: Vec<SqsMessage>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SqsMessage {
    pub message_id: Option<String>,
    pub body: Option<String>,
}

impl From<SqsEvent> for aws_lambda_events::sqs::SqsEvent {
    fn from(event: SqsEvent) -> Self {
        serde_json::from_value(serde_json::json!(event)).unwrap_or_default()
    }
}
