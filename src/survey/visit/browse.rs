//! Reads a directory's names, and chooses what to list next.

use super::partitions::{Partitions, Sample, Wanted};
use super::siblings::{Siblings, Treatment};
use super::{Step, Visit};
use crate::domain::prefix::common_key_prefix;
use crate::domain::table::is_table_file;
use crate::job::listing::Part;
use crate::store::Page;
use crate::survey::kind::{RootKind, is_temporary};
use crate::survey::names::{self, MANY};
use crate::survey::report::SkipReason;

/// A deep survey lists more directories than this in groups, which also bounds those that wait.
const MOST_ENTERED: usize = 32;
/// How many names are read in vain before the listing jumps over those that begin alike.
const PATIENCE_IN_A_TABLE: usize = 100;
const PATIENCE_AT_THE_TOP: usize = 10_000;
const PATIENCE: usize = 5000;

#[derive(Default)]
pub struct Browse {
    /// Nothing in it is passed over: it lies in temporary data.
    is_whole: bool,
    is_top: bool,
    has_skipped: bool,
    read_in_vain: usize,
    partitions: Partitions,
    pub siblings: Siblings,
}

/// How the directory is being listed.
#[derive(Clone, Copy)]
pub struct Manner {
    pub is_deep: bool,
    /// The store can begin a listing after any key.
    pub can_jump: bool,
}

/// What follows from a page.
#[derive(Default)]
pub struct Sequel {
    pub visits: Vec<Visit>,
    /// Why a part of the directory is left out.
    pub skipped: Option<SkipReason>,
}

fn names_in<'p>(directory: &str, page: &'p Page) -> (Vec<&'p str>, Vec<&'p str>) {
    let directories = page.directories.iter().filter_map(|key| key.get(directory.len()..));
    let files = page.entries.iter().filter_map(|entry| entry.key.get(directory.len()..));
    (directories.collect(), files.filter(|name| !name.is_empty()).collect())
}

impl Browse {
    pub fn whole() -> Self {
        Self { is_whole: true, ..Self::default() }
    }

    /// Of the directory in which a survey starts.
    pub fn top(path: &str) -> Self {
        Self { is_whole: path.split_inclusive('/').any(is_temporary), is_top: true, ..Self::default() }
    }

    /// The sample that is needed before this page can be read.
    pub fn sample_wanted(&self, visit: &Visit, page: &Page) -> Option<Wanted> {
        if self.is_whole {
            return None;
        }
        let (directories, files) = names_in(&visit.directory, page);
        let is_all = visit.part.from.is_none() && page.next.is_none();
        self.partitions.sample_wanted(&visit.directory, &directories, &files, is_all)
    }

    /// `visit` is this one's, and its own step is not read. Only the keys that are to be counted stay in the sample.
    pub fn read(mut self, visit: Visit, page: &Page, sample: &mut Sample, manner: Manner) -> Sequel {
        let (directories, files) = names_in(&visit.directory, page);
        let treatments = self.treatments(&visit.directory, &directories, sample, manner.is_deep);
        let number = |wanted| treatments.iter().filter(|treatment| **treatment == wanted).count();
        let (entered, skipped) = (number(Treatment::Enter), number(Treatment::Skip));

        let mut sequel = Sequel::default();
        for (&name, &treatment) in directories.iter().zip(&treatments) {
            self.siblings.add(name, treatment);
            if treatment == Treatment::Enter {
                let factor = if names::is_promising(name) { 1 } else { entered.max(2) as u64 };
                let inner = Self { partitions: self.partitions.inside(name), ..Self::default() };
                sequel.visits.push(visit.then(name, visit.weight.saturating_mul(factor), Step::Browse(inner)));
            }
        }
        for name in &files {
            self.siblings.add(name, Treatment::Skip);
        }

        let mut all = [directories.as_slice(), files.as_slice()].concat();
        all.sort_unstable();
        let is_tables = (skipped + files.iter().filter(|name| is_table_file(name)).count()) * 2 > all.len();
        let mut jump = None;
        if page.next.is_some() && manner.can_jump && !manner.is_deep && !self.is_whole {
            let scratch = page.entries.iter().filter(|entry| RootKind::of(&entry.key).is_some()).count();
            let is_in_vain = (scratch + directories.len() - skipped) * 10 < all.len();
            self.read_in_vain = if is_in_vain { self.read_in_vain + all.len() } else { 0 };
            let patience = if is_tables { PATIENCE_IN_A_TABLE } else { PATIENCE };
            let patience = if self.is_top { PATIENCE_AT_THE_TOP } else { patience };
            jump = stem(&all).filter(|_| self.read_in_vain >= patience);
        }
        if (skipped > 0 || jump.is_some()) && !std::mem::replace(&mut self.has_skipped, true) {
            let of_files = if is_tables { SkipReason::Table } else { SkipReason::Files };
            sequel.skipped = Some(if skipped > 0 { self.partitions.skip_reason() } else { of_files });
        }

        if page.next.is_none() || jump.is_some() || self.siblings.is_full() {
            for (treatment, names) in self.siblings.take_groups(page.next.as_ref().and(all.last().copied())) {
                sequel.visits.push(visit.group(names, treatment == Treatment::Trial));
            }
        }
        if let Some(next) = &page.next {
            let past = |stem| next.after(&format!("{}{stem}{}", visit.directory, char::MAX));
            let from = jump.map_or_else(|| next.clone(), past);
            sequel.visits.insert(0, Visit { step: Step::Browse(self), ..visit }.go_on(Part::at(from)));
        }
        sequel
    }

    fn treatments(
        &mut self,
        directory: &str,
        directories: &[&str],
        sample: &mut Sample,
        is_deep: bool,
    ) -> Vec<Treatment> {
        if self.is_whole {
            return vec![Treatment::Whole; directories.len()];
        }
        let as_partitions = self.partitions.treatments(directory, directories, sample);
        let has_generated = directories.iter().filter(|name| names::is_generated(name)).count() >= MANY;
        let treat = |name: &&str| {
            let as_partition = as_partitions.get(name).copied();
            let is_trial = names::is_spark_application(name) || has_generated && names::is_generated(name);
            let is_grouped = as_partition.is_some() || is_trial || directories.len() > MOST_ENTERED;
            if is_temporary(name) || is_deep && is_grouped {
                return Treatment::Whole;
            }
            as_partition.unwrap_or(if is_trial { Treatment::Trial } else { Treatment::Enter })
        };
        directories.iter().map(treat).collect()
    }
}

/// How the later half of these sorted names begins: with one word, such as `part-` or `2026-`, or else with one character.
fn stem<'n>(names: &[&'n str]) -> Option<&'n str> {
    let shared = common_key_prefix(names.get(names.len() / 2)?, names.last()?);
    let first = shared.chars().next()?.len_utf8();
    let word = shared[first..].find(['-', '_', '=', '.']).map_or(0, |separator| separator + 1);
    Some(&shared[..first + word])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_goes_over_one_word_or_one_character_and_over_nothing_if_the_names_differ() {
        let stems = [["2026-01-05-09", "2026-01-06"], ["é0a1", "é0b"], ["_part-1", "_part-2"], ["a", "b"]]
            .map(|[middle, last]| stem(&["", middle, last]));
        assert_eq!(stems, [Some("2026-"), Some("é"), Some("_part-"), None]);
    }
}
