//! One listing that is yet to be made.

pub use self::browse::{Browse, Manner};
pub use self::partitions::{Sample, Wanted};
use std::rc::Rc;

use self::siblings::{key_prefix, split};
use super::kind::RootKind;
use super::names;
use crate::job::listing::Part;
use crate::store::{Depth, Page};

mod browse;
mod partitions;
mod siblings;

pub struct Visit {
    /// The position of its location.
    pub location: usize,
    pub directory: String,
    /// The lightest goes first. It multiplies by the number of directories at each level, so that a narrow, deep path
    /// comes before a hundred thousand tables.
    pub weight: u64,
    /// What is left of its listing, or one range of that.
    pub part: Part,
    pub step: Step,
}

pub enum Step {
    /// The directory's own names.
    Browse(Browse),
    /// All that is below these of its directories, which are sorted. A trial is given up if it takes more than a page.
    Below { names: Rc<[String]>, is_trial: bool },
}

impl Visit {
    /// Another one in the same location.
    pub fn then(&self, below: &str, weight: u64, step: Step) -> Self {
        Self {
            location: self.location,
            directory: [&self.directory, below].concat(),
            weight,
            part: Part::default(),
            step,
        }
    }

    /// A group of directories of its own.
    pub fn group(&self, names: Vec<String>, is_trial: bool) -> Self {
        let weight = if is_trial { self.weight.saturating_mul(2) } else { 1 };
        match names.as_slice() {
            [name] if is_trial && !names::is_spark_application(name) => {
                self.then(name, weight, Step::Browse(Browse::default()))
            }
            _ => self.then("", weight, Step::Below { names: names.into(), is_trial }),
        }
    }

    /// Each page weighs more than the last, so that one endless listing cannot spend the whole budget first.
    pub fn go_on(self, part: Part) -> Self {
        Self { weight: self.weight.saturating_add(self.weight / 8).saturating_add(1), part, ..self }
    }

    /// What follows a page of all that is below, in one range or in several.
    pub fn go_on_below(&self, rest: Vec<Part>) -> Vec<Self> {
        let Step::Below { names, is_trial } = &self.step else { return Vec::new() };
        let same = || self.then("", self.weight, Step::Below { names: names.clone(), is_trial: *is_trial });
        rest.into_iter().map(|part| same().go_on(part)).collect()
    }

    /// How many names it holds in memory.
    pub fn names(&self) -> usize {
        match &self.step {
            Step::Browse(browse) => browse.siblings.held(),
            Step::Below { names, .. } => names.len(),
        }
    }

    pub fn request(&self) -> (String, Depth) {
        match &self.step {
            Step::Browse(_) => (self.directory.clone(), Depth::Children),
            Step::Below { names, .. } => ([&self.directory, key_prefix(names)].concat(), Depth::All),
        }
    }

    /// The one directory that holds all that it would list.
    pub fn path(&self) -> String {
        match &self.step {
            Step::Below { names, .. } if names.len() == 1 => self.request().0,
            _ => self.directory.clone(),
        }
    }

    /// Drops what another visit lists.
    pub fn narrow(&self, page: &mut Page) {
        let Step::Below { names, .. } = &self.step else { return };
        let is_ours = |key: &String| {
            let below = key.get(self.directory.len()..).unwrap_or_default();
            let name = below.split_inclusive('/').next().unwrap_or_default();
            names.binary_search_by(|other| other.as_str().cmp(name)).is_ok()
        };
        page.entries.retain(|entry| is_ours(&entry.key));
        page.directories.retain(is_ours);
    }

    /// The same work in parts, if it is a group that has not begun.
    pub fn parts(&self) -> Option<Vec<Self>> {
        match &self.step {
            Step::Below { names, is_trial } if names.len() > 1 && self.part.from.is_none() => {
                Some(split(names).into_iter().map(|names| self.group(names, *is_trial)).collect())
            }
            _ => None,
        }
    }

    /// The visits that take its place, if its first page shows that it is too large: for a trial, or for one worker
    /// while others `are_idle`. The page is then not counted.
    pub fn instead(&self, page: &Page, are_idle: bool) -> Option<Vec<Self>> {
        let Step::Below { is_trial, .. } = self.step else { return None };
        if self.part.from.is_some() || page.next.is_none() || !is_trial && !are_idle {
            return None;
        }
        self.parts().or_else(|| {
            let path = self.path();
            let mut keys = page.entries.iter().map(|entry| entry.key.as_str());
            let has_directories = keys.clone().any(|key| key.get(path.len()..).is_some_and(|rest| rest.contains('/')));
            let browse = if is_trial {
                keys.all(|key| RootKind::of(key).is_none()).then(Browse::default)
            } else {
                has_directories.then(Browse::whole)
            };
            Some(vec![Self { directory: path, ..self.then("", self.weight, Step::Browse(browse?)) }])
        })
    }
}
