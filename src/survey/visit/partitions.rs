//! Directories that are named like a table's partitions. Clusters are named so too, so a sample of their keys decides.

use std::collections::BTreeMap;

use super::siblings::Treatment;
use crate::domain::prefix::common_key_prefix;
use crate::domain::table::{is_database, is_partition, is_table_file, is_table_metadata};
use crate::store::{Entry, Page};
use crate::survey::kind::{RootKind, is_temporary};
use crate::survey::names::{self, MANY};
use crate::survey::report::SkipReason;

/// So many of them are entered though the sample has no scratch, or a quarter as many if it has only a table's keys.
/// Those that are entered share this number for their own.
const ROOM: usize = 16;

pub struct Wanted {
    pub key_prefix: String,
    /// Each would be entered, which a large sample may save.
    pub are_few: bool,
}

/// The first keys below them.
#[derive(Default)]
pub enum Sample {
    /// None was needed, or the store has refused it.
    #[default]
    Absent,
    OverBudget,
    Taken {
        key_prefix: String,
        page: Page,
    },
}

impl Sample {
    pub fn entries(&self) -> &[Entry] {
        if let Self::Taken { page, .. } = self { &page.entries } else { &[] }
    }
}

/// What they were seen to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Scratch,
    /// Files, and more partitions.
    Table,
    Other,
    Unseen,
}

/// Those of one directory.
#[derive(Clone)]
pub struct Partitions {
    contents: Option<Contents>,
    room: usize,
    /// A table's metadata lies beside or above them, so they may have any name.
    is_in_table: bool,
    /// The directory has a `metadata/`, so its `data/` may be Iceberg's.
    has_metadata: bool,
    /// Of the last page.
    entered: Vec<String>,
}

impl Default for Partitions {
    fn default() -> Self {
        Self { contents: None, room: ROOM, is_in_table: false, has_metadata: false, entered: Vec::new() }
    }
}

impl Partitions {
    /// Sorted.
    fn among<'n>(&self, directory: &str, directories: &[&'n str]) -> Vec<&'n str> {
        let parent = directory.split_inclusive('/').next_back().unwrap_or_default();
        let is_in_table = self.is_in_table || directories.iter().any(|name| is_table_metadata(name));
        let has_dates = directories.iter().filter(|name| names::is_date(name)).count() >= MANY;
        let is_suspect = |name: &&str| {
            is_partition(name)
                || is_table_metadata(name)
                || is_database(parent, name)
                || names::is_month(parent, name)
                || has_dates && names::is_date(name)
                || is_in_table && directories.len() >= 2 * MANY
                || self.contents == Some(Contents::Table) && names::is_generated(name)
        };
        let mut found = Vec::from_iter(directories.iter().copied().filter(is_suspect));
        found.retain(|name| !is_temporary(name) && !names::is_promising(name));
        found.sort_unstable();
        found
    }

    /// The key prefix to sample: one that leads to all of them, if the page `is_all` of the directory and no other name
    /// would come first; or else the first one.
    pub fn sample_wanted(&self, directory: &str, directories: &[&str], files: &[&str], is_all: bool) -> Option<Wanted> {
        if self.contents.is_some() {
            return None;
        }
        let mut found = self.among(directory, directories);
        // A table's metadata shows nothing of the others.
        if found.iter().any(|name| !is_table_metadata(name)) {
            found.retain(|name| !is_table_metadata(name));
        }
        let (first, last) = (*found.first()?, *found.last()?);
        let shared = common_key_prefix(first, last);
        let is_hidden = directories.iter().chain(files).any(|name| name.starts_with(shared) && *name < first);
        let key_prefix = [directory, if is_all && !is_hidden { shared } else { first }].concat();
        Some(Wanted { key_prefix, are_few: self.are_few(found.len()) })
    }

    /// What becomes of each. The sample keeps only the keys of those that it has listed whole.
    pub fn treatments<'n>(
        &mut self,
        directory: &str,
        directories: &[&'n str],
        sample: &mut Sample,
    ) -> BTreeMap<&'n str, Treatment> {
        let found = self.among(directory, directories);
        self.is_in_table |= directories.iter().any(|name| is_table_metadata(name));
        self.has_metadata |= directories.contains(&"metadata/");
        let mut treatments = BTreeMap::new();
        match sample {
            Sample::Absent => {}
            Sample::OverBudget => self.contents = Some(Contents::Unseen),
            Sample::Taken { key_prefix, page } => {
                let name_of = |key: &str| key.get(directory.len()..)?.split_inclusive('/').next().map(str::to_owned);
                page.entries
                    .retain(|entry| name_of(&entry.key).is_some_and(|name| found.binary_search(&&*name).is_ok()));
                self.contents = Some(self.judge(directory, &page.entries));
                if page.next.is_none() {
                    let is_listed = |name: &&&str| [directory, name].concat().starts_with(&**key_prefix);
                    treatments.extend(found.iter().filter(is_listed).map(|&name| (name, Treatment::Listed)));
                } else {
                    page.entries.clear();
                }
            }
        }
        let rest = Vec::from_iter(found.into_iter().filter(|name| !treatments.contains_key(name)));
        let to_enter = match self.contents.unwrap_or(Contents::Other) {
            Contents::Scratch => 0,
            Contents::Other => rest.len().min(self.room),
            Contents::Table | Contents::Unseen if self.are_few(rest.len()) => rest.len(),
            Contents::Table | Contents::Unseen => 0,
        };
        // The last, since among dates they are the newest.
        let (others, entered) = rest.split_at(rest.len() - to_enter);
        let of_others = if self.contents == Some(Contents::Scratch) { Treatment::Trial } else { Treatment::Skip };
        treatments.extend(others.iter().map(|&name| (name, of_others)));
        treatments.extend(entered.iter().map(|&name| (name, Treatment::Enter)));
        self.entered = entered.iter().map(|&name| name.into()).collect();
        treatments
    }

    fn are_few(&self, number: usize) -> bool {
        number <= self.room / 4
    }

    fn judge(&self, directory: &str, entries: &[Entry]) -> Contents {
        let parent = directory.split_inclusive('/').next_back().unwrap_or_default();
        let is_tables = |key: &str| {
            let mut below = key.get(directory.len()..).unwrap_or_default().split_inclusive('/');
            let (first, file) = (below.next().unwrap_or_default(), key.rsplit('/').next().unwrap_or_default());
            is_table_metadata(first)
                || is_database(parent, first)
                || self.is_in_table && is_table_file(file)
                || below.all(|name| !name.ends_with('/') || is_partition(name) || names::is_generated(name))
        };
        let mut contents = Contents::Table;
        for entry in entries {
            match RootKind::of(&entry.key) {
                // Tables have it.
                Some((RootKind::WriteStaging, _)) => {}
                Some(_) => return Contents::Scratch,
                None if is_tables(&entry.key) => {}
                None => contents = Contents::Other,
            }
        }
        contents
    }

    /// Those of a directory that is entered.
    pub fn inside(&self, name: &str) -> Self {
        let is_in_table = self.is_in_table || self.has_metadata && name == "data/";
        if !self.entered.iter().any(|entered| entered == name) {
            return Self { is_in_table, ..Self::default() };
        }
        let contents = self.contents.filter(|&contents| contents == Contents::Table);
        Self { contents, room: (self.room / self.entered.len()).max(1), is_in_table, ..Self::default() }
    }

    pub fn skip_reason(&self) -> SkipReason {
        match self.contents {
            Some(Contents::Unseen) => SkipReason::Budget,
            Some(Contents::Table) => SkipReason::Table,
            _ => SkipReason::Files,
        }
    }
}
