//! What a survey found, as one owned value. The text, the JSON, the page and the sites file only render it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::kind::{IMPALA_ROOT, RootKind};
use super::location::Location;
use crate::domain::input::scratch_dirs::{self, ScratchDir};
use crate::domain::lifecycle::Lifecycle;
use crate::domain::prefix::is_directory_bucket;
use crate::domain::row::Size;
use crate::domain::stock::Stock;
use crate::domain::tally::{Span, Spread};
use crate::store::Entry;
use crate::store::s3::Configuration;

/// How far a survey goes.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Scale {
    /// Tables are listed too.
    #[serde(rename = "deep")]
    pub is_deep: bool,
    pub max_requests: Option<u64>,
}

#[derive(Serialize)]
pub struct SurveyReport {
    pub at: Timestamp,
    pub surveyed: Vec<String>,
    #[serde(flatten)]
    pub scale: Scale,
    pub requests: u64,
    /// Those that can be freed first, and the largest first.
    #[serde(skip)]
    pub roots: Vec<FoundRoot>,
    #[serde(skip)]
    pub buckets: Vec<SurveyedBucket>,
    pub skipped: Vec<Skipped>,
    /// A bucket may have old versions, and they could not be listed.
    #[serde(skip)]
    pub lacks_versions: bool,
    /// What failed.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl SurveyReport {
    /// Whether it has seen every key, and so has missed nothing.
    pub fn is_complete(&self) -> bool {
        self.errors.is_empty() && self.skipped.is_empty() && !self.lacks_versions
    }

    /// The roots that a sweep can free, and the others.
    pub fn scratch_and_rest(&self) -> (&[FoundRoot], &[FoundRoot]) {
        self.roots.split_at(self.roots.partition_point(FoundRoot::can_free))
    }
}

#[derive(Clone)]
pub struct SurveyedBucket {
    pub name: String,
    pub lifecycle: Lifecycle,
    pub configuration: Result<Configuration, String>,
}

pub const UNSEEN: &str = "not all of it was seen";

pub struct FoundRoot {
    pub place: Location,
    pub kind: RootKind,
    pub amount: Amount,
    pub stock: Stock,
    /// Why it may hold more than scratch.
    pub doubt: Option<String>,
    /// The root as `sweep` takes it. `None` if no sweep frees it.
    pub argument: Option<String>,
}

impl FoundRoot {
    pub(super) fn new(place: Location, kind: RootKind, amount: Amount, stock: Stock) -> Self {
        // A path with a comma or a doubled slash would be read as another one, which must not be offered in its place.
        let url = place.url();
        let argument = match kind {
            RootKind::Impala => {
                let dir =
                    format!("s3a://{}/{}", place.bucket, place.path.strip_suffix(IMPALA_ROOT).unwrap_or_default());
                let leads_here = |dir: &&str| ScratchDir::parse(dir).is_ok_and(|dir| dir.root().url() == url);
                [dir.trim_end_matches('/'), &dir].into_iter().find(leads_here).map(Into::into)
            }
            RootKind::Trino | RootKind::StarRocks => {
                let leads_here =
                    scratch_dirs::roots(&url).is_ok_and(|roots| matches!(&roots[..], [root] if root.url() == url));
                // A directory bucket cannot list a part of its top.
                let can_sweep = if place.path.is_empty() { !is_directory_bucket(&place.bucket) } else { leads_here };
                can_sweep.then_some(url)
            }
            _ => None,
        };
        Self { place, kind, amount, stock, doubt: None, argument }
    }

    pub fn can_free(&self) -> bool {
        self.argument.is_some()
    }
}

/// How much there is, and how old it is.
#[derive(Debug, Clone, Default)]
pub struct Amount {
    pub size: Size,
    pub old_version_bytes: u64,
    pub leaked_bytes: u64,
    /// What costs as much in S3 Standard as all of it, and as what has probably leaked.
    pub standard_bytes: u64,
    pub leaked_standard_bytes: u64,
    /// Delete markers have no part in these.
    pub written: Span,
    pub spread: Spread,
}

impl Amount {
    pub fn of(roots: &[FoundRoot]) -> Self {
        let mut sum = Self::default();
        for FoundRoot { amount, .. } in roots {
            sum.size += amount.size;
            sum.old_version_bytes = sum.old_version_bytes.saturating_add(amount.old_version_bytes);
            sum.leaked_bytes = sum.leaked_bytes.saturating_add(amount.leaked_bytes);
            sum.standard_bytes = sum.standard_bytes.saturating_add(amount.standard_bytes);
            sum.leaked_standard_bytes = sum.leaked_standard_bytes.saturating_add(amount.leaked_standard_bytes);
            sum.spread.merge(&amount.spread);
            if let Some((oldest, newest)) = amount.written.0 {
                sum.written.add(oldest);
                sum.written.add(newest);
            }
        }
        sum
    }

    pub(super) fn add(&mut self, entry: &Entry, now: Timestamp) {
        self.size += entry.size();
        let standard_bytes = entry.class.standard_bytes(entry.bytes);
        self.standard_bytes = self.standard_bytes.saturating_add(standard_bytes);
        if entry.is_old_version {
            self.old_version_bytes = self.old_version_bytes.saturating_add(entry.bytes);
        }
        if entry.item(now).is_some_and(|item| item.is_probably_leaked(now)) {
            self.leaked_bytes = self.leaked_bytes.saturating_add(entry.bytes);
            self.leaked_standard_bytes = self.leaked_standard_bytes.saturating_add(standard_bytes);
        }
        if !entry.is_delete_marker() {
            let written = entry.written.unwrap_or(now);
            self.spread.add(entry.bytes, written, now);
            self.written.add(written);
        }
    }
}

/// Why a directory, or a part of it, was not listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    Denied,
    Failed,
    Budget,
    Stopped,
    /// A table's partitions or files, as far as a sample has shown.
    Table,
    /// Thousands of other files, or directories of them, that are named alike.
    Files,
}

impl SkipReason {
    /// Whether the survey chose to leave it out.
    pub fn is_a_guess(self) -> bool {
        matches!(self, Self::Table | Self::Files)
    }
}

#[derive(Debug, Serialize)]
pub struct Skipped {
    pub reason: SkipReason,
    pub directories: u64,
    /// Up to a thousand of them.
    pub urls: BTreeSet<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_is_offered_for_the_top_of_a_directory_bucket() {
        let can_free = |url: &str| {
            FoundRoot::new(url.parse().unwrap(), RootKind::Trino, Amount::default(), Stock::default()).can_free()
        };
        let urls = ["s3://spool", "s3://spool--use1-az4--x-s3", "s3://spool--use1-az4--x-s3/exchange"];
        assert_eq!(urls.map(can_free), [true, false, true]);
    }
}
