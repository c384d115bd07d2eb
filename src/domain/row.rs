//! What is tracked for each prefix.

use std::iter::Sum;
use std::ops::AddAssign;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::QueryId;
use super::prefix::Prefix;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Objects, versions, delete markers, directory markers and unfinished uploads.
    pub objects: u64,
    pub bytes: u64,
}

impl Size {
    /// What is left once `gone` has gone.
    pub fn less(self, gone: Self) -> Self {
        Self { objects: self.objects.saturating_sub(gone.objects), bytes: self.bytes.saturating_sub(gone.bytes) }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.objects = self.objects.saturating_add(other.objects);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        let mut total = Self::default();
        for size in sizes {
            total += size;
        }
        total
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub prefix: Prefix,
    /// The newest write that an event or a listing has shown, to the millisecond. It never goes back.
    pub last_write: Timestamp,
    pub notes: Notes,
}

impl Row {
    pub fn new(prefix: Prefix, last_write: Timestamp) -> Self {
        Self { prefix, last_write, notes: Notes::default() }
    }
}

/// What the sweeper has noted on a row. Events leave it alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notes {
    /// As of the last listing. Events carry no total, since they can repeat.
    pub size: Option<Size>,
    /// When a dry run recorded this prefix.
    pub recorded: Option<Timestamp>,
    #[serde(rename = "setback")]
    pub retry: Option<Box<Retry>>,
    pub check: Option<Box<CheckProgress>>,
    /// A key in it that does not fit the layout, until a scan finds none.
    #[serde(rename = "misfit", default, skip_serializing_if = "Option::is_none")]
    pub unexpected_key: Option<Box<str>>,
    /// Another query, which was running or held when a listing found its id in one of the keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub other_query: Option<QueryId>,
    /// The row's last write when the prefix was found to hold no voucher. A later one voids it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_vouchers: Option<Timestamp>,
    /// How many of the objects in `size` they are. Only a one-shot sweep needs it, to compare with a saved plan.
    #[serde(skip)]
    pub delete_markers: u64,
}

impl Notes {
    /// Nothing of the prefix may go now, so what was noted on the way to deleting it is void.
    pub fn keep_for(&mut self, unexpected_key: Box<str>) {
        *self = Self { size: self.size, unexpected_key: Some(unexpected_key), ..Self::default() };
    }
}

/// How far the check of a prefix too large to hold has come, so that it can span several runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckProgress {
    /// The row's last write when the check began. A later one voids it.
    pub last_write: Timestamp,
    pub size: Size,
    /// Where to go on, as the store writes it. `None` once all of the prefix has been seen.
    pub next: Option<serde_json::Value>,
    /// The layout's test that the keys so far have passed. Another one voids the check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_test: Option<String>,
}

/// A delete that failed, and when to try again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    pub attempts: u32,
    pub retry_at: Timestamp,
    pub error: String,
}
