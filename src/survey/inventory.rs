//! What a survey has seen so far, in memory that does not grow with the number of keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::kind::{IMPALA_ROOT, RootKind};
use super::location::Location;
use super::report::{Amount, FoundRoot, Scale, SkipReason, Skipped, SurveyReport, SurveyedBucket, UNSEEN};
use crate::domain::lifecycle::{Lifecycle, Rule};
use crate::domain::stock::Stock;
use crate::domain::table::table_of;
use crate::domain::text::count;
use crate::store::{Entry, StoreError};

/// Past this many roots, further ones that are no engine's scratch are added up under their location.
const MOST_ROOTS: usize = 20_000;
const MOST_NAMED: usize = 1000;
const MOST_ERRORS: usize = 10;

struct Seen {
    amount: Amount,
    stock: Stock,
    /// It has more than directory markers.
    has_files: bool,
}

#[derive(Default)]
pub struct Inventory {
    at: Timestamp,
    buckets: BTreeMap<String, SurveyedBucket>,
    roots: BTreeMap<(Location, RootKind), Seen>,
    /// For each directory that is named like Impala's own, a key in it that is not its scratch.
    foreign: BTreeMap<Location, String>,
    /// By bucket and key prefix of a rule that expires objects: the first table that was seen there.
    tables: BTreeMap<(String, String), String>,
    last_table: Option<Location>,
    bytes: u64,
    skipped: BTreeMap<SkipReason, Skipped>,
    errors: Vec<String>,
    has_merged: bool,
}

impl Inventory {
    pub fn new(at: Timestamp, buckets: Vec<SurveyedBucket>) -> Self {
        Self {
            at,
            buckets: buckets.into_iter().map(|bucket| (bucket.name.clone(), bucket)).collect(),
            ..Self::default()
        }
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
        let found = RootKind::of(&entry.key);
        self.note_foreign(location, entry, found);
        if found.is_none() {
            self.note_table(location, &entry.key);
        }
        let Some((kind, path)) = found.or(stray) else { return };
        let mut key = (Location { bucket: location.bucket.clone(), path: path.into() }, kind);
        if self.roots.len() >= MOST_ROOTS && !kind.is_scratch() && !self.roots.contains_key(&key) {
            (key, self.has_merged) = ((location.clone(), kind), true);
        }
        let (unknown, buckets) = (Lifecycle::default(), &self.buckets);
        let seen = self.roots.entry(key).or_insert_with_key(|(place, _)| {
            let lifecycle = buckets.get(&place.bucket).map_or(&unknown, |bucket| &bucket.lifecycle);
            Seen { amount: Amount::default(), stock: Stock::new(lifecycle, &place.path), has_files: false }
        });
        seen.amount.add(entry, self.at);
        if let Some(item) = entry.item(self.at) {
            seen.stock.add(item, self.at);
        }
        seen.has_files |= !entry.is_directory();
        self.bytes = self.bytes.saturating_add(entry.bytes);
    }

    fn note_foreign(&mut self, location: &Location, entry: &Entry, found: Option<(RootKind, &str)>) {
        for (start, name) in entry.key.match_indices(IMPALA_ROOT).filter(|_| !entry.is_directory()) {
            let path = &entry.key[..start + name.len()];
            if found != Some((RootKind::Impala, path)) {
                let place = Location { bucket: location.bucket.clone(), path: path.into() };
                self.foreign.entry(place).or_insert_with(|| entry.key.clone());
            }
        }
    }

    /// For a key that is no temporary data.
    pub fn note_table(&mut self, location: &Location, key: &str) {
        let rules = self.buckets.get(&location.bucket).map_or(&[][..], |bucket| &bucket.lifecycle.rules);
        let is_new = |path: &&str| {
            self.last_table.as_ref().is_none_or(|last| last.path != *path || last.bucket != location.bucket)
        };
        let Some(table) = rules.first().and_then(|_| table_of(key)).filter(is_new) else { return };
        for rule in rules.iter().filter(|rule| rule.expiry.is_some() && key.starts_with(&rule.key_prefix)) {
            self.tables.entry((location.bucket.clone(), rule.key_prefix.clone())).or_insert_with(|| table.into());
        }
        self.last_table = Some(Location { bucket: location.bucket.clone(), path: table.into() });
    }

    pub fn table_under(&self, place: &Location, rule: &Rule) -> Option<String> {
        self.tables.get(&(place.bucket.clone(), rule.key_prefix.clone())).cloned()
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

    /// Whether it lies in what was surveyed, and nothing in it was left out.
    fn has_seen(&self, place: &Location, surveyed: &[&Location]) -> bool {
        let url = place.url();
        let is_inside =
            |one: &Skipped| one.urls.range(url.clone()..).next().is_some_and(|other| other.starts_with(&url));
        surveyed.iter().any(|outer| outer.holds(place)) && !self.skipped.values().any(is_inside)
    }

    /// Those that can be freed first, and the largest first.
    pub fn take_roots(&mut self, surveyed: &[&Location]) -> Vec<FoundRoot> {
        let mut roots = Vec::new();
        for ((place, kind), Seen { amount, stock, has_files }) in std::mem::take(&mut self.roots) {
            // Anything may be named by a UUID, and committers leave their emptied staging directories behind.
            if !has_files && !matches!(kind, RootKind::Impala | RootKind::Trino) {
                continue;
            }
            let foreign = self.foreign.get(&place).map(|key| format!("it also holds {key}"));
            let doubt = foreign
                .or_else(|| (kind == RootKind::Impala && !self.has_seen(&place, surveyed)).then(|| UNSEEN.into()));
            roots.push(FoundRoot { doubt, ..FoundRoot::new(place, kind, amount, stock) });
        }
        roots.sort_by_key(|root| (!root.can_free(), Reverse(root.amount.size.bytes)));
        roots
    }

    pub fn into_report(
        self,
        roots: Vec<FoundRoot>,
        surveyed: Vec<String>,
        scale: Scale,
        requests: u64,
    ) -> SurveyReport {
        let Self { at, buckets, skipped, mut errors, has_merged, .. } = self;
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
        let mut warnings = Vec::from_iter(has_merged.then_some(merged));
        let guessed: u64 = skipped.values().filter(|one| one.reason.is_a_guess()).map(|one| one.directories).sum();
        if guessed > 0 {
            let directories = count(guessed, "directory was", "directories were");
            warnings.push(format!(
                "{directories} judged by a sample, and scratch in the rest would be missed: --deep lists every key"
            ));
        }
        SurveyReport {
            at,
            surveyed,
            scale,
            requests,
            roots,
            buckets: buckets.into_values().collect(),
            skipped: skipped.into_values().collect(),
            lacks_versions: false,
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
        let mut inventory = Inventory::default();
        (0..1005).for_each(|table| inventory.skip(SkipReason::Table, format!("s3://lake/t{table}/")));
        let skipped = &inventory.skipped[&SkipReason::Table];
        assert_eq!((skipped.directories, skipped.urls.len()), (1005, 1000));
    }

    #[test]
    fn countless_staging_directories_are_all_counted_and_crowd_out_no_scratch() {
        let (mut inventory, lake) = (Inventory::default(), "s3://lake".parse().unwrap());
        let staging = (0..MOST_ROOTS + 5).map(|table| format!("t{table}/_temporary/f"));
        for key in staging.chain(["x/7d3c6f.20260105_090000_00001_s3s2k.external-exchange-3.0/f".into()]) {
            inventory.add(&lake, &Entry::new(key, Kind::Object { version: None }, 1, None));
        }
        let roots = inventory.take_roots(&[]);
        let report = inventory.into_report(roots, Vec::new(), Scale { is_deep: true, max_requests: None }, 0);
        let first: Vec<_> =
            report.roots.iter().take(2).map(|root| (root.place.url(), root.amount.size.bytes)).collect();
        assert_eq!(first, [("s3://lake/x/".into(), 1), ("s3://lake/".into(), 5)]);
        assert_eq!((report.roots.len(), report.warnings.len()), (MOST_ROOTS + 2, 1));
    }
}
