//! The most requests that a survey sends. They are counted where they leave, so retries count too.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_s3::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_s3::error::BoxError;

/// Clones share their count.
#[derive(Debug, Clone)]
pub struct Budget {
    most: u64,
    asked: Arc<AtomicU64>,
}

impl Budget {
    pub fn new(most: Option<u64>) -> Self {
        Self { most: most.unwrap_or(u64::MAX), asked: Arc::default() }
    }

    /// A client whose requests fail unsent once the budget is spent.
    pub fn bind(&self, client: &Client) -> Client {
        Client::from_conf(client.config().to_builder().interceptor(self.clone()).build())
    }

    pub fn spent(&self) -> u64 {
        self.asked.load(Relaxed).min(self.most)
    }

    pub fn left(&self) -> u64 {
        self.most - self.spent()
    }

    /// What samples must leave for directories that have not been seen yet: an eighth, and at most 32 requests.
    pub fn reserve(&self) -> u64 {
        (self.most / 8).min(32)
    }

    pub fn has_refused(&self) -> bool {
        self.asked.load(Relaxed) > self.most
    }
}

impl Intercept for Budget {
    fn name(&self) -> &'static str {
        "Budget"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if self.asked.fetch_add(1, Relaxed) < self.most { Ok(()) } else { Err("the budget is spent".into()) }
    }
}
