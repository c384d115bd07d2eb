//! Bounds the requests for a page that is asked for thousands of times. The bound is the server's, so sites that are
//! swept side by side and have the same coordinator share it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::endpoint::Endpoint;

pub const AT_ONE_SERVER: usize = 8;

static SERVERS: Mutex<BTreeMap<Endpoint, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());

pub(super) async fn wait_at(endpoint: &Endpoint) -> Option<OwnedSemaphorePermit> {
    let new = || Semaphore::new(AT_ONE_SERVER).into();
    let permits =
        SERVERS.lock().unwrap_or_else(PoisonError::into_inner).entry(endpoint.clone()).or_insert_with(new).clone();
    permits.acquire_owned().await.ok()
}
