//! One worker's job: list a few groups, decide again, audit, delete, and settle the rows.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::directories::Remains;
use super::groups::{Group, Unit, split};
use super::{Fate, Run};
use crate::domain::row::{Notes, Row, Size};
use crate::domain::time::since;
use crate::job::scan::Tally;
use crate::job::{CONCURRENCY, Reaper};
use crate::ledger::Ledger;
use crate::store::{Depth, Entry, StoreError};

/// One listing of the root's uploads serves all workers for this long.
const FRESH_UPLOADS: Duration = Duration::from_secs(10);

/// What a listing shows of one row's prefix.
struct Seen {
    at: usize,
    known: Row,
    due: bool,
    tally: Tally,
    /// Only if it is due.
    entries: Vec<Entry>,
}

enum Listed {
    Whole(Vec<Seen>),
    TooLarge,
    Stopped,
}

impl<L: Ledger> Run<'_, L> {
    /// Returns the units that must take the place of groups that were too large to hold.
    pub(super) async fn clear(&self, unit: Unit) -> Vec<Unit> {
        let started = self.reaper.clock.now();
        let (held, is_alone) = (Cell::new(0), unit.len() == 1);
        let listings = join_all(unit.iter().map(|group| self.list_group(group, &held, is_alone))).await;
        let (mut seen, mut smaller) = (Vec::new(), Vec::new());
        for (group, listing) in unit.into_iter().zip(listings) {
            match listing {
                Ok(Listed::Whole(rows)) => seen.push(rows),
                Ok(Listed::Stopped) => {}
                Ok(Listed::TooLarge) if !is_alone => smaller.push(vec![group]),
                Ok(Listed::TooLarge) if group.rows.len() == 1 => self.clear_large(group.rows.start).await,
                Ok(Listed::TooLarge) => {
                    let rows: Vec<Row> = group.rows.clone().map(|at| self.row(at)).collect();
                    let rows: Vec<(&Row, bool)> =
                        rows.iter().zip(group.rows.clone()).map(|(row, at)| (row, self.due[at])).collect();
                    smaller.extend(split(&rows, group.rows.start, &group.prefix));
                }
                Err(error) => {
                    for at in group.rows.filter(|&at| self.due[at]) {
                        self.fail(at, &error.code, &error.message);
                        let known = self.row(at);
                        self.settle(at, &known, known.notes.clone(), started).await;
                    }
                }
            }
        }
        self.delete_listed(&mut seen).await;
        let settle = async |Seen { at, known, due, tally, .. }| {
            // A kept prefix is only passed by: it costs a write just when that saves its row or its last write.
            let is_news = due || tally.size.objects == 0 || tally.last_write() > Some(known.last_write);
            if is_news {
                self.settle(at, &known, Notes { size: Some(tally.size), check: None, ..known.notes.clone() }, started)
                    .await;
            }
        };
        stream::iter(seen.into_iter().flatten()).for_each_concurrent(CONCURRENCY, settle).await;
        smaller
    }

    /// `held` counts the entries that this worker has listed, in all its groups.
    async fn list_group(&self, group: &Group, held: &Cell<usize>, is_alone: bool) -> Result<Listed, StoreError> {
        let limit = self.reaper.site.options.hold_limit;
        if group.weight > limit as u64 {
            return Ok(Listed::TooLarge);
        }
        let blank =
            |at| Seen { at, known: self.row(at), due: self.due[at], tally: Tally::default(), entries: Vec::new() };
        let mut rows: Vec<Seen> = group.rows.clone().map(blank).collect();
        let mut entries = self.uploads_under(&group.prefix).await?;
        let mut from = None;
        loop {
            let page = self.reaper.store.list(&group.prefix, Depth::All, from.as_ref()).await?;
            held.set(held.get() + page.entries.len());
            if held.get() > limit && (page.next.is_some() || !is_alone) {
                return Ok(Listed::TooLarge);
            }
            entries.extend(page.entries);
            from = page.next;
            match from {
                Some(_) if self.must_stop() => return Ok(Listed::Stopped),
                Some(_) => {}
                None => break,
            }
        }
        let now = self.reaper.clock.now();
        for entry in entries {
            // Whatever is under no row's prefix is foreign or new, and is not looked at again.
            let after = rows.partition_point(|row| row.known.prefix.key() <= entry.key.as_str());
            let Some(row) = rows[..after].last_mut().filter(|row| entry.key.starts_with(row.known.prefix.key())) else {
                continue;
            };
            row.tally.add(&entry, now);
            if row.due {
                row.entries.push(entry);
            }
        }
        Ok(Listed::Whole(rows))
    }

    /// Uploads are listed before objects: one that completes in between then shows twice, and not never.
    pub(super) async fn uploads_under(&self, beginning: &str) -> Result<Vec<Entry>, StoreError> {
        let Reaper { store, scope, clock, .. } = *self.reaper;
        let mut cache = self.uploads.lock().await;
        if cache.as_ref().is_none_or(|(listed, _)| since(clock.now(), *listed) >= FRESH_UPLOADS) {
            let uploads = store.uploads(scope.root.path(), &|key| scope.prefix_of(key).is_some()).await?;
            *cache = Some((clock.now(), uploads));
        }
        Ok(cache
            .iter()
            .flat_map(|(_, uploads)| uploads)
            .filter(|upload| upload.key.starts_with(beginning))
            .cloned()
            .collect())
    }

    async fn delete_listed(&self, groups: &mut [Vec<Seen>]) {
        let mut candidates = Vec::new();
        for row in groups.iter().flatten() {
            self.saw_write(row.at, row.tally.last_write());
            self.saw_misfit(row.at, &row.entries);
            match (row.due, row.entries.is_empty()) {
                (true, true) => self.with(row.at, |outcome| outcome.fate = Fate::AlreadyEmpty),
                (true, false) if self.is_still_chosen(row.at, row.tally.size) => candidates.push(row.at),
                _ => {}
            }
        }
        if candidates.is_empty() || self.refresh().await.is_err() {
            return;
        }
        let due: BTreeSet<usize> = self.still_due(candidates).into_iter().collect();
        let (mut remains, mut sizes) = (Remains::default(), Vec::new());
        for row in groups.iter_mut().flatten().filter(|row| due.contains(&row.at)) {
            self.leave_fixed(row.at, &mut row.entries, &mut remains);
            match row.entries.is_empty() {
                true => self.with(row.at, |outcome| outcome.fate = Fate::OnlyFilesLeft),
                false => sizes.push((row.at, row.entries.iter().map(Entry::size).sum::<Size>())),
            }
        }
        if sizes.is_empty() || self.must_stop() {
            return;
        }
        let sizes = self.within_limit(sizes).await;
        if !self.condemn(&sizes).await {
            return;
        }

        let due: BTreeSet<usize> = sizes.iter().map(|&(at, _)| at).collect();
        let doomed = |row: &&Seen| due.contains(&row.at);
        let entries =
            groups.iter().flatten().filter(doomed).flat_map(|row| row.entries.iter().map(|entry| (row.at, entry)));
        let (directories, files): (Vec<_>, Vec<_>) = entries.partition(|(_, entry)| entry.is_directory());
        self.erase(files, &mut remains).await;
        // Deleting took time, in which a straggler may have written under a marker.
        let mut stragglers = BTreeMap::new();
        for rows in groups.iter() {
            let is_mixed = |row: &&Seen| {
                row.entries.iter().any(Entry::is_directory) && !row.entries.iter().all(Entry::is_directory)
            };
            let again: Vec<usize> = rows.iter().filter(doomed).filter(is_mixed).map(|row| row.at).collect();
            stragglers.extend(self.look_again(&again, &directories, &mut remains).await);
        }
        self.erase_directories(directories, &mut remains).await;
        sizes.iter().for_each(|&(at, _)| self.conclude(at, &remains));
        for row in groups.iter_mut().flatten() {
            row.tally.size += stragglers.get(&row.at).copied().unwrap_or_default();
        }
    }
}
