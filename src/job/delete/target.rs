//! A prefix in one worker's hands: the value that goes from step to step.

use std::borrow::BorrowMut;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;

use jiff::Timestamp;

use super::groups::is_due;
use crate::domain::facts::HostDirectory;
use crate::domain::row::{Row, Size};
use crate::job::scan::Tally;
use crate::report::{Outcome, PrefixReport};
use crate::store::{Entry, Kind};

/// The most leftover files that are named for one prefix.
const MOST_LEFTOVERS: usize = 100;

/// How much is in a prefix, and how new it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub last_write: Timestamp,
    pub size: Size,
}

impl Extent {
    pub fn of(row: &Row) -> Self {
        Self { last_write: row.last_write, size: row.notes.size.unwrap_or_default() }
    }

    pub fn of_marker(directory: &HostDirectory) -> Self {
        Self { last_write: directory.last_write, size: Size::default() }
    }
}

pub struct Target<'p> {
    pub prefix: &'p mut PrefixReport,
    /// Its row as it was before the listing, and whether it was due then.
    pub known: Row,
    pub is_due: bool,
    /// What the listing shows.
    pub tally: Tally,
    /// What is to go next. A prefix that is not due has none.
    pub queue: VecDeque<Entry>,
    /// They go last.
    pub directories: Vec<Entry>,
    /// The size that is counted against the limit and audited.
    pub size: Size,
    /// When the day's count that it went into began.
    pub counted: Option<Timestamp>,
    pub remains: Remains,
    /// Its delete was broken off. Nothing more of it goes in this run.
    pub is_broken_off: bool,
}

impl<'p> Target<'p> {
    pub fn new(prefix: &'p mut PrefixReport) -> Self {
        let (tally, queue, directories, size, counted, remains, is_broken_off) = Default::default();
        let (known, is_due) = (prefix.row().clone(), is_due(prefix));
        Self { prefix, known, is_due, tally, queue, directories, size, counted, remains, is_broken_off }
    }

    /// Reports the entries that are never deleted, and leaves out the directories above them. Of the rest, files go
    /// into the queue and directories wait.
    pub fn sort(&mut self, mut entries: Vec<Entry>) {
        for fixed in entries.extract_if(.., |entry| entry.kind == Kind::Fixed) {
            self.remains.add(&fixed);
            self.prefix.leftover_size += fixed.size();
            let leftovers = &mut self.prefix.leftovers;
            leftovers.extend((leftovers.len() < MOST_LEFTOVERS).then_some(fixed.key));
        }
        let directories = entries.extract_if(.., |entry| entry.is_directory());
        self.directories.extend(directories.filter(|directory| !self.remains.fills(&directory.key)));
        // A unit may have a thousand targets, each with one marker and no file.
        self.directories.shrink_to_fit();
        entries.shrink_to_fit();
        self.queue = entries.into();
    }

    /// A condemned prefix counts as deleted unless something failed or was withheld.
    pub fn conclude(&mut self) {
        if self.prefix.outcome == Outcome::Unfinished && !self.is_broken_off {
            self.prefix.outcome = Outcome::Deleted;
        }
    }
}

/// The one of these targets, which are in key order, whose prefix holds this key.
pub fn holder_of<'t, 'p>(targets: &'t mut [impl BorrowMut<Target<'p>>], key: &str) -> Option<&'t mut Target<'p>> {
    let after = targets.partition_point(|target| target.borrow().prefix.key() <= key);
    targets[..after].last_mut().map(BorrowMut::borrow_mut).filter(|target| key.starts_with(target.prefix.key()))
}

/// The directories of a prefix that directly hold something which stays.
#[derive(Default)]
pub struct Remains(BTreeSet<String>);

impl Remains {
    pub fn add(&mut self, entry: &Entry) {
        let name = entry.key.strip_suffix('/').unwrap_or(&entry.key);
        let directory = name.rfind('/').map_or("", |slash| &name[..=slash]);
        if !self.0.contains(directory) {
            self.0.insert(directory.into());
        }
    }

    pub fn fills(&self, directory: &str) -> bool {
        let from = (Bound::Included(directory), Bound::Unbounded);
        self.0.range::<str, _>(from).next().is_some_and(|holder| holder.starts_with(directory))
    }
}
