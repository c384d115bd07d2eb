//! The number under which a cluster is stored, and the two that stand for no tied cluster.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct ClusterId(u64);

impl ClusterId {
    /// Format 1 knew no clusters. Its daemons wait here until they are heard again, and may be anyone's till then.
    pub const INHERITED: Self = Self(0);
    /// The daemons that push heartbeats and are in no view.
    pub const VIEWLESS: Self = Self(1);

    /// That of the cluster which was founded as this one, counted from 1.
    pub fn nth(founded: u64) -> Self {
        Self(Self::VIEWLESS.0 + founded)
    }

    /// Nothing ties its daemons to one another, so one that a view lists leaves it and takes none along.
    pub fn is_loose(self) -> bool {
        self <= Self::VIEWLESS
    }
}
