//! How a poller reaches a cluster's pages and tells the time. It is HTTP, but for the simulation's model.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};

use super::{Endpoint, Get, Problem, Reply};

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

impl dyn Transport + '_ {
    /// Asks for a page and parses it. `name` is what a problem calls the page.
    pub async fn read<T>(
        &self,
        endpoint: &Endpoint,
        get: &Get,
        name: &str,
        parse: impl Fn(&Reply) -> Result<T, String>,
    ) -> Result<T, Problem> {
        parse(&self.get(endpoint, get).await?).map_err(|why| Problem::unreadable(endpoint, name, &why))
    }

    /// `None` if the work is not done in time.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), self.sleep(limit)).await {
            Either::Left((done, _)) => Some(done),
            Either::Right(_) => None,
        }
    }
}
