//! What a scan of a whole root shows, besides its prefixes.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::row::Size;
use super::time::{after, since};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub started: Timestamp,
    pub finished: Timestamp,
    /// By anyone, foreign keys included.
    pub newest_write: Option<Timestamp>,
}

impl Scan {
    /// How long after its end a scan still counts as fresh.
    const FRESH: Duration = Duration::from_secs(300);

    /// Events get lost, so only a scan that began after `period` had passed shows that nothing was written in it.
    pub fn covers(&self, last: Timestamp, period: Duration) -> bool {
        self.started >= after(last, period)
    }

    pub fn is_fresh(&self, now: Timestamp) -> bool {
        since(now, self.finished) <= Self::FRESH
    }
}

/// Keys under the root that are in no prefix.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Foreign {
    pub size: Size,
    /// The first few, in key order.
    pub examples: BTreeSet<String>,
}
