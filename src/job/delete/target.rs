//! A prefix in one unit's hands: the value that goes from step to step.

use std::borrow::BorrowMut;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;

use jiff::Timestamp;

use crate::domain::facts::HostDirectory;
use crate::domain::row::{Row, Size};
use crate::job::listing::PrefixContents;
use crate::job::report::{Outcome, PrefixReport};
use crate::store::{Entry, Kind};

/// The most leftover files that are named for one prefix.
const MOST_LEFTOVERS: usize = 100;

/// How much was written to a prefix, and how lately. Delete markers do not count, since a lifecycle rule adds them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub last_write: Timestamp,
    pub size: Size,
}

impl Extent {
    /// `size` includes the `delete_markers`, and `last_write` is theirs if there is nothing else.
    pub fn new(last_write: Timestamp, size: Size, delete_markers: u64) -> Self {
        let size = size.less(Size { objects: delete_markers, bytes: 0 });
        Self { last_write: if size.objects == 0 && delete_markers > 0 { Timestamp::MIN } else { last_write }, size }
    }

    pub fn of(Row { last_write, notes, .. }: &Row) -> Self {
        Self::new(*last_write, notes.size.unwrap_or_default(), notes.delete_markers)
    }

    pub fn of_marker(directory: &HostDirectory) -> Self {
        Self { last_write: directory.last_write, size: Size::default() }
    }
}

/// Whether this pass has yet to take it up.
pub fn is_due(prefix: &PrefixReport) -> bool {
    prefix.outcome == Outcome::Unfinished && !prefix.progress.waits
}

pub struct Target<'p> {
    pub prefix: &'p mut PrefixReport,
    /// Its row as it was before the listing, and whether it was due then.
    pub known: Row,
    pub is_due: bool,
    /// What the listing shows.
    pub contents: PrefixContents,
    /// What is to go next. A prefix that is not due has none.
    pub queue: VecDeque<Entry>,
    /// They go in a pass of their own, before all else of their query.
    pub vouchers: Vec<Entry>,
    /// They go last.
    pub directories: Vec<Entry>,
    /// The size that is counted against the limit and audited.
    pub size: Size,
    /// When the day's count that it went into began.
    pub counted: Option<Timestamp>,
    /// Its audit record is written, so its entries may go in this pass.
    pub is_condemned: bool,
    /// What has gone in this pass.
    pub deleted: Size,
    pub remains: Remains,
    /// Its delete was broken off. Nothing more of it goes in this run.
    pub is_broken_off: bool,
}

impl<'p> Target<'p> {
    pub fn new(prefix: &'p mut PrefixReport) -> Self {
        Self {
            known: prefix.row().clone(),
            is_due: is_due(prefix),
            prefix,
            contents: PrefixContents::default(),
            queue: VecDeque::new(),
            vouchers: Vec::new(),
            directories: Vec::new(),
            size: Size::default(),
            counted: None,
            is_condemned: false,
            deleted: Size::default(),
            remains: Remains::default(),
            is_broken_off: false,
        }
    }

    /// Reports the entries that are never deleted, and leaves out the directories above them. Of the rest, files go
    /// into the queue, and directories and the files that have the `voucher`'s name are set apart.
    pub fn sort(&mut self, mut entries: Vec<Entry>, voucher: Option<&str>) {
        self.vouchers.extend(entries.extract_if(.., |entry| is_voucher(entry, voucher)));
        for fixed in entries.extract_if(.., |entry| entry.kind == Kind::Fixed) {
            self.remains.add(&fixed);
            self.prefix.leftover_size += fixed.size();
            if self.prefix.leftovers.len() < MOST_LEFTOVERS {
                self.prefix.leftovers.push(fixed.key);
            }
        }
        let directories = entries.extract_if(.., |entry| entry.is_directory());
        self.directories.extend(directories.filter(|directory| !self.remains.fills(&directory.key)));
        // A unit may have a thousand targets, each with one marker and no file.
        self.directories.shrink_to_fit();
        entries.shrink_to_fit();
        self.queue = entries.into();
    }

    /// An earlier pass may have deleted all that there was.
    pub fn found_empty(&mut self) {
        self.prefix.outcome = if self.prefix.deleted.objects > 0 { Outcome::Deleted } else { Outcome::AlreadyEmpty };
        self.prefix.progress.has_no_vouchers = true;
    }

    /// Whether the rules, as they were last applied, still condemn it, and have not kept it at any time in this run.
    pub fn is_still_due(&self) -> bool {
        self.prefix.verdict.deletes() && self.prefix.outcome != Outcome::Kept
    }

    /// Whether nothing has failed, been withheld or changed its verdict.
    pub fn is_on_course(&self) -> bool {
        self.prefix.outcome == Outcome::Unfinished && !self.is_broken_off
    }

    /// A condemned prefix counts as deleted unless something failed or was withheld.
    pub fn conclude(&mut self) {
        if self.is_on_course() {
            self.prefix.outcome = Outcome::Deleted;
        }
    }
}

/// An old version counts too, since it would be current again if its delete marker went.
pub fn is_voucher(entry: &Entry, name: Option<&str>) -> bool {
    name.is_some() && !entry.is_delete_marker() && entry.key.rsplit('/').next() == name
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
