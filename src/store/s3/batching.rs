//! What kind of batch delete this store takes, as far as its answers have shown.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::store::MAX_BATCH;

/// From a full batch to single keys in five steps, which leaves the deleter attempts to spare.
const SHRINK: usize = 4;
/// A batch this large that times out may have done so for its size.
const LARGE: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    /// The SDK's CRC32 header, and Content-MD5. Directory buckets insist on the first, and older stores on the second.
    Both,
    /// Some stores refuse a header that they do not know.
    Md5Only,
}

pub struct Batching(Mutex<Learned>);

struct Learned {
    /// The most keys to send at once. At 1 they go by the request for a single key.
    most: usize,
    /// The largest batch that has worked, and with which checksum. A failure at or below it is not for its size.
    proven: Option<(usize, Checksum)>,
    failures_in_a_row: u32,
}

impl Default for Batching {
    fn default() -> Self {
        Self(Mutex::new(Learned { most: MAX_BATCH, proven: None, failures_in_a_row: 0 }))
    }
}

impl Batching {
    fn state(&self) -> MutexGuard<'_, Learned> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn most(&self) -> usize {
        self.state().most
    }

    /// `None` until a batch has worked.
    pub fn checksum(&self) -> Option<Checksum> {
        self.state().proven.map(|(_, checksum)| checksum)
    }

    pub fn worked(&self, keys: usize, checksum: Checksum) {
        let mut state = self.state();
        state.proven = Some((state.proven.map_or(keys, |(proven, _)| proven.max(keys)), checksum));
        state.failures_in_a_row = 0;
    }

    /// One failure that may pass says little of a batch's size, unless a large one timed out.
    pub fn failed(&self, keys: usize, timed_out: bool) {
        let is_repeated = {
            let mut state = self.state();
            state.failures_in_a_row = state.failures_in_a_row.saturating_add(1);
            state.failures_in_a_row > 1
        };
        if is_repeated || timed_out && keys >= LARGE {
            self.shrink(keys);
        }
    }

    /// Makes batches smaller than this one, unless one as large has worked. Returns whether it did.
    pub fn shrink(&self, keys: usize) -> bool {
        let mut state = self.state();
        let proven = state.proven.map_or(0, |(proven, _)| proven);
        if keys > proven {
            state.most = state.most.min((keys / SHRINK).max(proven).max(1));
        }
        keys > proven
    }
}
