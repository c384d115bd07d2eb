//! What a survey found, as one owned value. The text, the JSON, the page and the sites file only render it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::kind::{IMPALA_ROOT, RootKind};
use super::location::Location;
use crate::domain::input::scratch_dirs::{self, ScratchDir};
use crate::domain::row::Size;
use crate::domain::tally::{Span, Spread};
use crate::store::Entry;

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
    pub skipped: Vec<Skipped>,
    /// What makes the survey incomplete.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

impl SurveyReport {
    /// The roots that a sweep can free, and the others.
    pub fn scratch_and_rest(&self) -> (&[FoundRoot], &[FoundRoot]) {
        self.roots.split_at(self.roots.partition_point(FoundRoot::can_free))
    }
}

pub struct FoundRoot {
    pub place: Location,
    pub kind: RootKind,
    pub amount: Amount,
    /// The root as `sweep` takes it. `None` if no sweep frees it.
    pub argument: Option<String>,
}

impl FoundRoot {
    pub(super) fn new(place: Location, kind: RootKind, amount: Amount) -> Self {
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
                let can_sweep = if place.path.is_empty() { !place.bucket.ends_with("--x-s3") } else { leads_here };
                can_sweep.then_some(url)
            }
            _ => None,
        };
        Self { place, kind, amount, argument }
    }

    pub fn can_free(&self) -> bool {
        self.argument.is_some()
    }
}

/// How much there is, and how old it is.
#[derive(Debug, Clone, Default)]
pub struct Amount {
    pub size: Size,
    /// Delete markers have no part in these.
    pub written: Span,
    pub spread: Spread,
}

impl Amount {
    pub fn of(roots: &[FoundRoot]) -> Self {
        let mut sum = Self::default();
        for FoundRoot { amount, .. } in roots {
            sum.size += amount.size;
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
    /// A table's partitions or files.
    Table,
    /// Thousands of other files in a row.
    Files,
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
        let can_free = |url: &str| FoundRoot::new(url.parse().unwrap(), RootKind::Trino, Amount::default()).can_free();
        let urls = ["s3://spool", "s3://spool--use1-az4--x-s3", "s3://spool--use1-az4--x-s3/exchange"];
        assert_eq!(urls.map(can_free), [true, false, true]);
    }
}
