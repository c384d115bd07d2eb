//! Secrets Manager in this process, with one secret under every name.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::json;

use super::http::{Response, respond};
use super::tap::{Call, Refusal, Tap};

/// Clones share their versions.
#[derive(Clone, Default)]
pub struct Secret {
    pub tap: Tap,
    versions: Arc<Mutex<Vec<String>>>,
}

impl Secret {
    fn versions(&self) -> MutexGuard<'_, Vec<String>> {
        self.versions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn put(&self, value: &str) {
        self.versions().push(value.into());
    }

    /// The call's key is the region that it was signed for.
    pub(super) async fn answer(self, region: String) -> Response {
        let current = async {
            let versions = self.versions();
            let value = versions.last().ok_or_else(|| Refusal::new(400, "ResourceNotFoundException"))?;
            Ok(json!({"SecretString": value, "VersionId": versions.len().to_string()}))
        };
        let (status, body) = match self.tap.around(Call::new("GetSecretValue", vec![region]), current).await.flatten() {
            Ok(body) => (200, body),
            Err(refusal) => (refusal.status, json!({"__type": refusal.code})),
        };
        respond(status, "application/x-amz-json-1.1", body.to_string())
    }
}
