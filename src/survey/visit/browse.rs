//! Reads a directory's names, and chooses what to list next.

use super::siblings::{Siblings, Treatment};
use super::{Step, Visit};
use crate::store::Page;
use crate::survey::kind::{IMPALA_ROOT, RootKind, is_temporary};
use crate::survey::names;
use crate::survey::report::SkipReason;

/// So many dates are a table's partitions, and so many generated names are worth a trial.
const MANY: usize = 8;
/// A deep survey lists more directories than this in groups, which also bounds those that wait.
const MOST_ENTERED: usize = 32;
/// How many names are read in vain before the rest of a directory is left out.
const PATIENCE_IN_A_TABLE: usize = 100;
const PATIENCE_AT_THE_TOP: usize = 10_000;
const PATIENCE: usize = 5000;

#[derive(Default)]
pub struct Browse {
    /// Only the names that start with this are listed.
    pub key_prefix: &'static str,
    /// An earlier visit has read the names up to this one.
    after: Option<String>,
    /// It lies in temporary data, so nothing in it is passed over.
    is_whole: bool,
    is_top: bool,
    /// It is the `data/` beside a `metadata/`, as in Iceberg.
    is_data: bool,
    is_table: bool,
    has_skipped: bool,
    read_in_vain: usize,
    pub siblings: Siblings,
}

/// What follows from a page.
#[derive(Default)]
pub struct Sequel {
    pub visits: Vec<Visit>,
    /// Why a part of the directory is left out.
    pub skipped: Option<SkipReason>,
}

impl Browse {
    pub fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    /// Of the directory in which a survey starts.
    pub fn top(path: &str) -> Self {
        Self { is_whole: path.split_inclusive('/').any(is_temporary), is_top: true, ..Self::default() }
    }

    pub fn is_new(&self, name: &str) -> bool {
        self.after.as_deref().is_none_or(|after| name > after)
    }

    /// `visit` is this one's, and its own step is not read.
    pub fn read(mut self, visit: Visit, page: Page, is_deep: bool) -> Sequel {
        let start = visit.directory.len();
        let directories: Vec<&str> = page.directories.iter().filter_map(|key| key.get(start..)).collect();
        let files: Vec<&str> = page.entries.iter().filter_map(|entry| entry.key.get(start..)).collect();
        let treatments = self.treatments(&visit.directory, &directories, is_deep);
        let number = |wanted| treatments.iter().filter(|treatment| **treatment == wanted).count();
        let (entered, skipped) = (number(Treatment::Enter), number(Treatment::Skip));

        let mut sequel = Sequel::default();
        let has_metadata = directories.contains(&"metadata/");
        for (&name, &treatment) in directories.iter().zip(&treatments) {
            self.siblings.add(name, treatment);
            if treatment == Treatment::Enter {
                let factor = if names::is_promising(name) { 1 } else { entered.max(2) as u64 };
                let inner = Self { is_data: has_metadata && name == "data/", ..Self::default() };
                sequel.visits.push(visit.then(name, visit.weight.saturating_mul(factor), Step::Browse(inner)));
            }
        }
        for name in files.iter().filter(|name| !name.is_empty()) {
            self.siblings.add(name, Treatment::Skip);
        }

        let all = directories.len() + files.len();
        let is_tables = (skipped + files.iter().filter(|name| names::is_table_file(name)).count()) * 2 > all;
        let mut gives_up = false;
        if page.next.is_some() && !is_deep && !self.is_whole {
            let scratch = page.entries.iter().filter(|entry| RootKind::of(&entry.key).is_some()).count();
            let is_in_vain = (scratch + directories.len() - skipped) * 10 < all;
            self.read_in_vain = if is_in_vain { self.read_in_vain + all } else { 0 };
            let patience = if is_tables { PATIENCE_IN_A_TABLE } else { PATIENCE };
            gives_up = self.read_in_vain >= if self.is_top { PATIENCE_AT_THE_TOP } else { patience };
        }
        if (skipped > 0 || gives_up) && !std::mem::replace(&mut self.has_skipped, true) {
            sequel.skipped = Some(if skipped > 0 || is_tables { SkipReason::Table } else { SkipReason::Files });
        }

        let last = directories.iter().chain(&files).max().copied().unwrap_or_default();
        if page.next.is_none() || gives_up || self.siblings.is_full() {
            for (treatment, names) in self.siblings.take_groups(page.next.as_ref().map(|_| last)) {
                sequel.visits.push(visit.group(names, treatment == Treatment::Trial));
            }
        }
        match page.next.clone() {
            Some(_) if gives_up => {
                sequel.visits.extend(self.beyond(last).map(|step| visit.then("", visit.weight, step)))
            }
            Some(next) => sequel.visits.insert(0, Visit { step: Step::Browse(self), ..visit }.go_on(next)),
            None => {}
        }
        sequel
    }

    fn treatments(&mut self, directory: &str, directories: &[&str], is_deep: bool) -> Vec<Treatment> {
        let parent = directory.split_inclusive('/').next_back().unwrap_or_default();
        let has_many = |test: fn(&str) -> bool| directories.iter().filter(|name| test(name)).count() >= MANY;
        let (has_dates, has_generated) = (has_many(names::is_date), has_many(names::is_generated));
        self.is_table |= directories.iter().any(|name| names::is_table_metadata(name))
            || self.is_data && directories.len() >= 2 * MANY;
        let treat = |name: &&str| {
            let is_tables = self.is_table && !names::is_promising(name)
                || names::is_partition(parent, name)
                || has_dates && names::is_date(name);
            let is_trial = names::is_spark_application(name) || has_generated && names::is_generated(name);
            let is_grouped = is_tables || is_trial || directories.len() > MOST_ENTERED;
            if self.is_whole || is_temporary(name) || is_deep && is_grouped {
                Treatment::Whole
            } else if is_tables {
                Treatment::Skip
            } else if is_trial {
                Treatment::Trial
            } else {
                Treatment::Enter
            }
        };
        directories.iter().map(treat).collect()
    }

    /// Staging and Impala's root may sort after the `last` name that was read, so they are asked for by name.
    fn beyond(&self, last: &str) -> impl Iterator<Item = Step> {
        let key_prefixes = [".", "_", IMPALA_ROOT.trim_end_matches('/')].into_iter();
        key_prefixes.filter(move |start| self.key_prefix.is_empty() && (last < *start || last.starts_with(start))).map(
            move |key_prefix| {
                let after = Some(last.into());
                Step::Browse(Self { key_prefix, after, is_table: self.is_table, has_skipped: true, ..Self::default() })
            },
        )
    }
}
