//! What a scan of a whole root shows, besides its prefixes.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::row::Size;
use super::time::since;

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

    /// What the scans of several roots show together. `None` unless each root has one.
    pub fn of_all(scans: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let both = |one: Self, other: Self| Self {
            started: one.started.min(other.started),
            finished: one.finished.min(other.finished),
            newest_write: one.newest_write.max(other.newest_write),
        };
        scans.into_iter().collect::<Option<Vec<_>>>()?.into_iter().reduce(both)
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
