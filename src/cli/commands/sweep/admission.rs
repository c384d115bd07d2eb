//! Which sites may delete side by side. They share the delete rate, so a site that waited behind many others would carry
//! out verdicts and listings that have grown old.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::store::STORE_RATE;

/// All the keys of the sites that are under way would go in so many milliseconds. A larger site works alone.
const MOST_MILLISECONDS: u32 = 4000;

pub struct Admission(Semaphore);

impl Admission {
    pub fn new() -> Self {
        Self(Semaphore::new(MOST_MILLISECONDS as usize))
    }

    /// `keys` are those that the site may delete. `None` stands for many, or an unknown number.
    pub async fn wait(&self, keys: Option<usize>, keys_a_second: u32) -> Option<SemaphorePermit<'_>> {
        let rate = if keys_a_second == 0 { STORE_RATE } else { keys_a_second };
        let milliseconds = keys.and_then(|keys| u32::try_from(keys * 1000 / rate as usize).ok()).unwrap_or(u32::MAX);
        self.0.acquire_many(milliseconds.clamp(1, MOST_MILLISECONDS)).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn small_sites_share_four_seconds_of_the_rate_and_a_large_one_works_alone() {
        let admission = Admission::new();
        let small: Vec<_> = (0..20).map_while(|_| admission.wait(Some(1000), 2000).now_or_never()).collect();
        assert_eq!(small.len(), 8);
        drop(small);
        let large = admission.wait(None, 0).now_or_never();
        assert!(large.is_some() && admission.wait(Some(0), 0).now_or_never().is_none());
    }
}
