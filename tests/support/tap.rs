//! Counts a server's requests, and lets a test fail, delay or hold any of them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Semaphore, watch};

use super::network::Network;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Before,
    /// The call has taken effect and its answer is ready, but not yet sent.
    After,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub stage: Stage,
    /// As AWS names it, such as `DeleteObjects`; for a web UI, the path.
    pub operation: String,
    /// S3: the prefix listed, or the keys deleted. DynamoDB: the partition keys.
    pub keys: Vec<String>,
    /// DynamoDB: the request's JSON.
    pub body: Arc<serde_json::Value>,
}

impl Call {
    pub(super) fn new(operation: &str, keys: Vec<String>) -> Self {
        Self { stage: Stage::Before, operation: operation.into(), keys, body: Arc::default() }
    }

    /// Whether it is at this stage and its operation starts with this text: `ListObject` fits both listings.
    pub fn is(&self, stage: Stage, operation: &str) -> bool {
        self.stage == stage && self.operation.starts_with(operation)
    }
}

/// Sent in the answer's place.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub status: u16,
    /// The error code; for a web UI, the body.
    pub code: String,
}

impl Refusal {
    pub fn new(status: u16, code: &str) -> Self {
        Self { status, code: code.into() }
    }
}

type Hook = Arc<dyn Fn(Call) -> BoxFuture<'static, Option<Refusal>> + Send + Sync>;

/// Clones share their counts and hooks.
#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    counts: BTreeMap<String, usize>,
    hooks: Vec<Hook>,
    network: Network,
}

impl Tap {
    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Requests by operation, refused ones included.
    pub fn counts(&self) -> BTreeMap<String, usize> {
        self.inner().counts.clone()
    }

    /// Requests whose operation starts with this text; `""` counts all.
    pub fn count(&self, operation: &str) -> usize {
        self.inner().counts.iter().filter(|(name, _)| name.starts_with(operation)).map(|(_, count)| count).sum()
    }

    pub fn put_behind(&self, network: &Network) {
        self.inner().network = network.clone();
    }

    pub fn reset_counts(&self) {
        self.inner().counts.clear();
    }

    /// Runs before and after each operation, behind the hooks that are already there.
    pub fn hook<F>(&self, hook: impl Fn(Call) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Option<Refusal>> + Send + 'static,
    {
        self.inner().hooks.push(Arc::new(move |call| hook(call).boxed()));
    }

    pub fn clear_hooks(&self) {
        self.inner().hooks.clear();
    }

    /// Refuses the next `times` calls that fit [`Call::is`]. `usize::MAX` is for ever.
    pub fn refuse(&self, stage: Stage, operation: &'static str, times: usize, refusal: Refusal) {
        let seen = AtomicUsize::new(0);
        self.hook(move |call| {
            let refused = call.is(stage, operation) && seen.fetch_add(1, Ordering::SeqCst) < times;
            std::future::ready(refused.then(|| refusal.clone()))
        });
    }

    /// Holds the first call that is `wanted` until the barrier is dropped.
    pub fn barrier(&self, wanted: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Barrier {
        let (arrive, arrived) = watch::channel(false);
        let gate = Arc::new(Semaphore::new(0));
        let barrier = Barrier { arrived, gate: gate.clone() };
        self.hook(move |call| {
            let gate = (wanted(&call) && !arrive.send_replace(true)).then(|| gate.clone());
            async move {
                drop(gate?.acquire_owned().await);
                None
            }
        });
        barrier
    }

    /// Counts the call and does its work, between the hooks.
    pub(super) async fn around<T>(&self, call: Call, work: impl Future<Output = T>) -> Result<T, Refusal> {
        *self.inner().counts.entry(call.operation.clone()).or_default() += 1;
        self.run_hooks(&call).await?;
        let network = self.inner().network.clone();
        let answer = network.carry(work).await;
        self.run_hooks(&Call { stage: Stage::After, ..call }).await?;
        Ok(answer)
    }

    async fn run_hooks(&self, call: &Call) -> Result<(), Refusal> {
        let hooks = self.inner().hooks.clone();
        for hook in hooks {
            hook(call.clone()).await.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

pub struct Barrier {
    arrived: watch::Receiver<bool>,
    gate: Arc<Semaphore>,
}

impl Barrier {
    /// Waits until a call is held.
    pub async fn reached(&mut self) {
        let _ = self.arrived.wait_for(|arrived| *arrived).await;
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.gate.close();
    }
}
