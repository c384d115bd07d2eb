//! What a survey has seen so far, in memory that does not grow with the number of keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::kind::RootKind;
use super::location::Location;
use super::report::{Amount, FoundRoot, Scale, SkipReason, Skipped, SurveyReport};
use crate::store::{Entry, StoreError};

/// Past this many roots, further ones that are no engine's scratch are added up under their location.
const MOST_ROOTS: usize = 20_000;
const MOST_NAMED: usize = 1000;
const MOST_ERRORS: usize = 10;

#[derive(Default)]
pub struct Inventory {
    at: Timestamp,
    /// Each with whether it has more than directory markers.
    roots: BTreeMap<(Location, RootKind), (Amount, bool)>,
    bytes: u64,
    skipped: BTreeMap<SkipReason, Skipped>,
    errors: Vec<String>,
    has_merged: bool,
}

impl Inventory {
    pub fn new(at: Timestamp) -> Self {
        Self { at, ..Self::default() }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The paths of the roots of this kind that hold scratch.
    pub fn paths(&self, kind: RootKind) -> impl Iterator<Item = &str> {
        self.roots.keys().filter(move |(_, other)| *other == kind).map(|(place, _)| place.path.as_str())
    }

    pub fn add(&mut self, location: &Location, entry: &Entry) {
        let stray = entry.is_upload().then_some((RootKind::Uploads, location.path.as_str()));
        let Some((kind, path)) = RootKind::of(&entry.key).or(stray) else { return };
        let mut key = (Location { bucket: location.bucket.clone(), path: path.into() }, kind);
        if self.roots.len() >= MOST_ROOTS && !kind.is_scratch() && !self.roots.contains_key(&key) {
            (key, self.has_merged) = ((location.clone(), kind), true);
        }
        let (amount, has_files) = self.roots.entry(key).or_default();
        amount.add(entry, self.at);
        *has_files |= !entry.is_directory();
        self.bytes = self.bytes.saturating_add(entry.bytes);
    }

    pub fn skip(&mut self, reason: SkipReason, url: String) {
        let skipped = self.skipped.entry(reason).or_insert(Skipped { reason, directories: 0, urls: BTreeSet::new() });
        if !skipped.urls.contains(&url) {
            skipped.directories += 1;
            if skipped.urls.len() < MOST_NAMED {
                skipped.urls.insert(url);
            }
        }
    }

    pub fn fail(&mut self, reason: SkipReason, url: String, error: &StoreError) {
        self.skip(reason, url);
        if self.errors.len() < MOST_ERRORS {
            self.errors.push(error.to_string());
        }
    }

    pub fn into_report(self, surveyed: Vec<String>, scale: Scale, requests: u64) -> SurveyReport {
        let Self { at, roots, skipped, mut errors, has_merged, .. } = self;
        // Anything may be named by a UUID, and committers leave their emptied staging directories behind.
        let is_shown = |kind, has_files| has_files || matches!(kind, RootKind::Impala | RootKind::Trino);
        let roots = roots.into_iter().filter(|((_, kind), (_, has_files))| is_shown(*kind, *has_files));
        let mut roots: Vec<_> = roots.map(|((place, kind), (amount, _))| FoundRoot::new(place, kind, amount)).collect();
        roots.sort_by_key(|root| (!root.can_free(), Reverse(root.amount.size.bytes)));
        if let Some(most) = scale.max_requests.filter(|_| skipped.contains_key(&SkipReason::Budget)) {
            errors.push(format!(
                "a budget of {most} requests is not enough: raise --max-requests, or survey the directories that were \
                 left out"
            ));
        }
        if skipped.contains_key(&SkipReason::Stopped) {
            errors.push("the survey was stopped before its end: run it again".into());
        }
        let merged = format!(
            "there are more than {MOST_ROOTS} roots, so further staging and shuffle files are added up under the \
             path that was surveyed"
        );
        let warnings = Vec::from_iter(has_merged.then_some(merged));
        SurveyReport {
            at,
            surveyed,
            scale,
            requests,
            roots,
            skipped: skipped.into_values().collect(),
            errors,
            warnings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Kind;

    #[test]
    fn every_skipped_directory_is_counted_and_a_thousand_are_named() {
        let mut inventory = Inventory::new(Timestamp::UNIX_EPOCH);
        (0..1005).for_each(|table| inventory.skip(SkipReason::Table, format!("s3://lake/t{table}/")));
        let skipped = &inventory.skipped[&SkipReason::Table];
        assert_eq!((skipped.directories, skipped.urls.len()), (1005, 1000));
    }

    #[test]
    fn countless_staging_directories_are_all_counted_and_crowd_out_no_scratch() {
        let (mut inventory, lake) = (Inventory::new(Timestamp::UNIX_EPOCH), "s3://lake".parse().unwrap());
        let staging = (0..MOST_ROOTS + 5).map(|table| format!("t{table}/_temporary/f"));
        for key in staging.chain(["x/7d3c6f.20260105_090000_00001_s3s2k.external-exchange-3.0/f".into()]) {
            inventory.add(&lake, &Entry { key, kind: Kind::Object { version: None }, bytes: 1, written: None });
        }
        let report = inventory.into_report(Vec::new(), Scale { is_deep: true, max_requests: None }, 0);
        let first: Vec<_> =
            report.roots.iter().take(2).map(|root| (root.place.url(), root.amount.size.bytes)).collect();
        assert_eq!(first, [("s3://lake/x/".into(), 1), ("s3://lake/".into(), 5)]);
        assert_eq!((report.roots.len(), report.warnings.len()), (MOST_ROOTS + 2, 1));
    }
}
