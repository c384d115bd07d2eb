//! What its answers tell about the server, and the header that it may want.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use aws_sdk_s3::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
};
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::domain::time::since;

const UNKNOWN: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub struct Traits {
    is_minio: Arc<AtomicBool>,
    is_seaweedfs: Arc<AtomicBool>,
    is_paying: Arc<AtomicBool>,
    /// In seconds. The least that was seen, since a slow answer adds to it.
    clock_lead: Arc<AtomicU64>,
}

impl Default for Traits {
    fn default() -> Self {
        Self {
            is_minio: Arc::default(),
            is_seaweedfs: Arc::default(),
            is_paying: Arc::default(),
            clock_lead: Arc::new(UNKNOWN.into()),
        }
    }
}

impl Traits {
    pub fn is_minio(&self) -> bool {
        self.is_minio.load(Relaxed)
    }

    pub fn is_seaweedfs(&self) -> bool {
        self.is_seaweedfs.load(Relaxed)
    }

    pub fn is_paying(&self) -> bool {
        self.is_paying.load(Relaxed)
    }

    pub fn set_paying(&self, is_paying: bool) {
        self.is_paying.store(is_paying, Relaxed);
    }

    pub fn clock_lead(&self) -> Duration {
        Duration::from_secs(Some(self.clock_lead.load(Relaxed)).filter(|&lead| lead != UNKNOWN).unwrap_or(0))
    }
}

impl Intercept for Traits {
    fn name(&self) -> &'static str {
        "ServerTraits"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if self.is_paying() {
            context.request_mut().headers_mut().insert("x-amz-request-payer", "requester");
        }
        Ok(())
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let headers = context.response().headers();
        let server = headers.get("server").unwrap_or_default();
        self.is_minio.fetch_or(server.starts_with("MinIO"), Relaxed);
        self.is_seaweedfs.fetch_or(server.starts_with("SeaweedFS"), Relaxed);
        if let Some(date) = headers.get("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()) {
            self.clock_lead.fetch_min(since(Timestamp::now(), date).as_secs(), Relaxed);
        }
        Ok(())
    }
}
