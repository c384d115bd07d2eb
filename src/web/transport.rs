//! How a poller reaches a cluster's pages and tells the time. It is HTTP, but for the simulation's model.

use std::pin::pin;
use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use tokio::time::Instant;

use super::{Endpoint, Get, Problem, Reply, Web};

#[async_trait]
pub trait Transport: Send + Sync {
    /// The operator's addresses, each once. There is at least one.
    fn given(&self) -> &[Endpoint];

    fn user(&self) -> Option<&str>;

    /// Any status but 200 is a `Problem`. It ends in bounded time.
    async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem>;

    /// The time since some fixed moment, on a clock that nobody sets.
    fn uptime(&self) -> Duration;

    async fn sleep(&self, duration: Duration);
}

/// `None` if the work is not done in time.
pub async fn within<T>(transport: &dyn Transport, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), transport.sleep(limit)).await {
        Either::Left((done, _)) => Some(done),
        Either::Right(_) => None,
    }
}

#[async_trait]
impl Transport for Web {
    fn given(&self) -> &[Endpoint] {
        self.given()
    }

    fn user(&self) -> Option<&str> {
        self.user()
    }

    async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        self.get(endpoint, get).await
    }

    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
