//! SNS in this process, which keeps what is published.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;

use super::http::{Request, Response, respond};
use super::tap::{Call, Refusal, Tap};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Published {
    pub topic: String,
    pub subject: String,
    pub text: String,
}

/// Clones share their messages. A call's key is its topic.
#[derive(Clone, Default)]
pub struct Topics {
    pub tap: Tap,
    published: Arc<Mutex<Vec<Published>>>,
}

impl Topics {
    pub fn take(&self) -> Vec<Published> {
        std::mem::take(&mut self.published.lock().unwrap())
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let mut form: BTreeMap<String, String> = url::form_urlencoded::parse(&body).into_owned().collect();
        let [topic, subject, text] =
            ["TopicArn", "Subject", "Message"].map(|name| form.remove(name).unwrap_or_default());
        let call = Call::new("Publish", vec![topic.clone()]);
        let keep = async { self.published.lock().unwrap().push(Published { topic, subject, text }) };
        let (status, body) = match self.tap.around(call, keep).await {
            Ok(()) => (
                200,
                "<PublishResponse><PublishResult><MessageId>m</MessageId></PublishResult></PublishResponse>".into(),
            ),
            Err(Refusal { status, code }) => {
                (status, format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>"))
            }
        };
        respond(status, "text/xml", body)
    }
}
