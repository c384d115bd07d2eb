//! A directory goes after everything under it, and only if nothing is left there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::Run;
use super::erase::Doomed;
use super::groups::common_beginning;
use crate::domain::row::Size;
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::store::{Depth, Entry, Kind};

/// The most leftover files that are named for one prefix.
const MOST_LEFTOVERS: usize = 100;

/// What stays in the prefixes that one worker is deleting.
#[derive(Default)]
pub struct Remains {
    /// The directories that directly hold something.
    holders: BTreeSet<String>,
    /// The prefixes whose delete was broken off. Nothing more of them goes in this run.
    pub unfinished: BTreeSet<usize>,
}

impl Remains {
    pub fn add(&mut self, entry: &Entry) {
        let name = entry.key.strip_suffix('/').unwrap_or(&entry.key);
        self.hold(name.rfind('/').map_or("", |slash| &name[..=slash]));
    }

    fn hold(&mut self, directory: &str) {
        if !self.holders.contains(directory) {
            self.holders.insert(directory.into());
        }
    }

    fn fills(&self, directory: &str) -> bool {
        let from = (Bound::Included(directory), Bound::Unbounded);
        self.holders.range::<str, _>(from).next().is_some_and(|holder| holder.starts_with(directory))
    }
}

impl<L: Ledger> Run<'_, L> {
    /// Takes out the entries that are never deleted, and the directories above them, and reports the former.
    pub(super) fn leave_fixed(&self, at: usize, entries: &mut Vec<Entry>, remains: &mut Remains) {
        for fixed in entries.extract_if(.., |entry| entry.kind == Kind::Fixed) {
            remains.add(&fixed);
            self.with(at, |outcome| {
                outcome.leftovers.extend((outcome.leftovers.len() < MOST_LEFTOVERS).then_some(fixed.key))
            });
        }
        entries.retain(|entry| !(entry.is_directory() && remains.fills(&entry.key)));
    }

    /// Lists these prefixes, which are in key order, once more. Whatever is there besides the `directories` listed
    /// before keeps the markers above it. Returns the size of what is new in each.
    pub(super) async fn look_again(
        &self,
        prefixes: &[usize],
        directories: &[Doomed<'_>],
        remains: &mut Remains,
    ) -> BTreeMap<usize, Size> {
        let rows: Vec<_> =
            prefixes.iter().filter(|at| !remains.unfinished.contains(at)).map(|&at| (at, self.row(at))).collect();
        let (Some((_, first)), Some((_, last))) = (rows.first(), rows.last()) else { return BTreeMap::new() };
        let beginning = common_beginning(first.prefix.key(), last.prefix.key());
        let markers: BTreeSet<&str> = directories.iter().map(|(_, entry)| entry.key.as_str()).collect();
        let mut new: BTreeMap<usize, Tally> = BTreeMap::new();
        let mut from = None;
        loop {
            let page = match self.reaper.store.list(beginning, Depth::All, from.as_ref()).await {
                Ok(page) if page.next.is_none() || !self.must_stop() => page,
                unfinished => {
                    for (at, _) in &rows {
                        if let Err(error) = &unfinished {
                            self.fail(*at, &error.code, &error.message);
                        }
                        remains.unfinished.insert(*at);
                    }
                    break;
                }
            };
            for entry in &page.entries {
                let after = rows.partition_point(|(_, row)| row.prefix.key() <= entry.key.as_str());
                let Some((at, row)) = rows[..after].last().filter(|(_, row)| entry.key.starts_with(row.prefix.key()))
                else {
                    continue;
                };
                let is_write = !matches!(entry.kind, Kind::DeleteMarker { .. });
                if is_write && entry.written.is_none_or(|written| written > row.last_write) {
                    new.entry(*at).or_default().add(entry, self.reaper.clock.now());
                }
                if !markers.contains(entry.key.as_str()) {
                    remains.add(entry);
                    self.saw_misfit(*at, [entry]);
                }
            }
            from = page.next;
            if from.is_none() {
                break;
            }
        }
        new.into_iter()
            .map(|(at, tally)| {
                self.saw_write(at, tally.newest);
                (at, tally.size)
            })
            .collect()
    }

    /// Deepest first, one level at a time, so that a directory that stays keeps those above it.
    pub(super) async fn erase_directories(&self, directories: Vec<Doomed<'_>>, remains: &mut Remains) {
        let mut levels: BTreeMap<usize, Vec<Doomed>> = BTreeMap::new();
        for (at, entry) in directories {
            levels.entry(entry.key.matches('/').count()).or_default().push((at, entry));
        }
        for mut level in levels.into_values().rev() {
            level.retain(|(_, entry)| !remains.fills(&entry.key));
            self.erase(level, remains).await;
        }
    }
}
