//! The fifth step: deletes in paced batches, each checked against the rules just before it goes. A directory goes after
//! everything under it, and only if nothing is left there.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::time::Duration;

use super::Run;
use super::list::PrefixListing;
use super::target::{Target, holder_of};
use crate::domain::prefix::common_key_prefix;
use crate::domain::row::Size;
use crate::job::listing::PrefixContents;
use crate::ledger::Ledger;
use crate::store::local::NOT_EMPTY;
use crate::store::{Entry, Kind, Page, Severity};

const ATTEMPTS: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// An upload takes a request of its own, and a batch must not outlast the margin before a function's deadline.
const ROOM_FOR_AN_UPLOAD: usize = 10;

/// Targets by their index, each with its entries in one request.
type Batch = Vec<(usize, Vec<Entry>)>;
/// The pages of a large prefix go side by side, and share it.
pub type Targets<'t, 'p> = RefCell<Vec<&'t mut Target<'p>>>;

impl<L: Ledger> Run<'_, L> {
    /// Deletes the queues of condemned prefixes. Whatever stays is noted in their `remains`.
    pub async fn erase(&self, targets: &mut [&mut Target<'_>]) {
        let queues = targets.iter_mut().map(|target| take(&mut target.queue)).collect();
        self.erase_queues(&RefCell::new(targets.iter_mut().map(|target| &mut **target).collect()), queues).await;
    }

    /// The same for these entries of each target. A delete marker goes only after the versions under it, since one that
    /// stays would otherwise be a current object again. Returns the keys of the versions that the store has refused.
    pub async fn erase_queues(&self, targets: &Targets<'_, '_>, queues: Vec<VecDeque<Entry>>) -> BTreeSet<String> {
        let split = |queue: VecDeque<Entry>| queue.into_iter().partition::<VecDeque<_>, _>(Entry::is_delete_marker);
        let (mut markers, versions): (Vec<_>, Vec<_>) = queues.into_iter().map(split).unzip();
        let refused = self.erase_in_batches(targets, versions).await;
        for queue in &mut markers {
            queue.retain(|marker| !refused.contains(&marker.key));
        }
        self.erase_in_batches(targets, markers).await;
        refused
    }

    /// Returns the keys that the store has refused.
    async fn erase_in_batches(&self, targets: &Targets<'_, '_>, mut queues: Vec<VecDeque<Entry>>) -> BTreeSet<String> {
        let mut refused = BTreeSet::new();
        for attempt in 1..=ATTEMPTS {
            let mut again = vec![VecDeque::new(); queues.len()];
            while let Some(batch) = next_batch(&mut queues, self.pace.batch_size(self.now())) {
                let batch = self.await_turn(targets, batch).await;
                for (index, entry) in self.send(targets, batch, attempt, &mut refused).await {
                    again[index].push_back(entry);
                }
            }
            queues = again;
            if queues.iter().all(VecDeque::is_empty) {
                break;
            }
            self.wait(FIRST_BACKOFF * 2_u32.pow(attempt - 1)).await;
        }
        refused
    }

    /// Waits for the batch's turn, and returns the part of it that the rules still condemn then: a pause, a hold or
    /// a cluster that has come back stops a sweep at its next batch.
    async fn await_turn(&self, targets: &Targets<'_, '_>, mut batch: Batch) -> Batch {
        let keys = batch.iter().map(|(_, entries)| entries.len()).sum();
        batch.retain(|(index, _)| !targets.borrow()[*index].is_broken_off);
        let may_go =
            !batch.is_empty() && !self.must_stop() && self.take_turn(keys).await && self.refresh().await.is_ok();
        let (mut targets, mut in_batch) = (targets.borrow_mut(), Vec::new());
        for (index, target) in targets.iter_mut().enumerate() {
            if batch.binary_search_by_key(&index, |(index, _)| *index).is_ok() {
                in_batch.push(&mut **target);
            }
        }
        if may_go {
            // A query may have been held, or listed, since these keys were.
            for (target, (_, entries)) in in_batch.iter_mut().zip(&batch) {
                self.saw_ids(target.prefix, entries);
            }
            self.recheck(&mut in_batch);
        }
        for target in in_batch {
            target.is_broken_off |= !(may_go && target.is_still_due());
        }
        batch.retain(|(index, _)| !targets[*index].is_broken_off);
        batch
    }

    /// Returns what is to be tried again.
    async fn send(
        &self,
        targets: &Targets<'_, '_>,
        batch: Batch,
        attempt: u32,
        refused: &mut BTreeSet<String>,
    ) -> Vec<(usize, Entry)> {
        if batch.is_empty() {
            return Vec::new();
        }
        let mut refusals =
            self.reaper.store.delete(&Vec::from_iter(batch.iter().flat_map(|(_, entries)| entries))).await;
        refusals.sort_by_key(|&(position, _)| position);
        if refusals.iter().any(|(_, error)| error.severity == Severity::Throttled) {
            self.pace.slow_down(self.now());
        }
        let only_hides = self.reaper.store.only_hides();
        let (mut freed, mut again, mut positions) = (Size::default(), Vec::new(), 0..);
        for (index, entries) in batch {
            let target = &mut *targets.borrow_mut()[index];
            for (entry, position) in entries.into_iter().zip(&mut positions) {
                match refusals
                    .binary_search_by_key(&position, |&(position, _)| position)
                    .map(|found| &refusals[found].1)
                {
                    Err(_) => {
                        freed += entry.size();
                        target.deleted += entry.size();
                        target.prefix.deleted += entry.size();
                        if only_hides && entry.kind == (Kind::Object { version: None }) {
                            target.prefix.still_billed += entry.bytes;
                        }
                    }
                    // A writer came first, and `rmdir` did what it is there for.
                    Ok(error) if error.code == NOT_EMPTY => target.remains.add(&entry),
                    Ok(error) if error.severity != Severity::Lasting && attempt < ATTEMPTS => {
                        again.push((index, entry))
                    }
                    Ok(error) => {
                        self.fail(target.prefix, error);
                        target.remains.add(&entry);
                        refused.insert(entry.key);
                    }
                }
            }
        }
        self.reaper.observer.freed(freed);
        again
    }

    /// Lists these targets, which are in key order, once more. Whatever is there besides the directories listed before
    /// keeps the markers above it, and what is new is added to their contents.
    pub async fn look_again(&self, mut targets: Vec<&mut Target<'_>>) {
        targets.retain(|target| !target.is_broken_off);
        let (Some(first), Some(last)) = (targets.first(), targets.last()) else { return };
        let key_prefix = common_key_prefix(first.prefix.key(), last.prefix.key()).to_owned();
        let markers = targets.iter().flat_map(|target| &target.directories);
        let markers: BTreeSet<String> = markers.map(|marker| marker.key.clone()).collect();
        let mut new = BTreeMap::<_, PrefixContents>::new();
        let see = |page: &mut Page| {
            for entry in take(&mut page.entries) {
                let Some(target) = holder_of(&mut targets, &entry.key) else { continue };
                let row = target.prefix.row();
                if !entry.is_delete_marker() && entry.written.is_none_or(|written| written > row.last_write) {
                    new.entry(row.prefix.clone()).or_default().add(&entry, self.now());
                }
                if !markers.contains(&entry.key) {
                    target.remains.add(&entry);
                    self.saw_keys(target.prefix, [&entry]);
                }
            }
            true
        };
        let listing = self.list_while(&key_prefix, Vec::new(), see).await;
        for target in targets {
            target.is_broken_off = !matches!(listing, Ok(PrefixListing::Whole(_)));
            if let Err(error) = &listing {
                self.fail(target.prefix, error);
            }
            if let Some(contents) = new.get(&target.known.prefix) {
                self.saw_write(target.prefix, contents.newest);
                target.contents.size += contents.size;
            }
        }
    }

    /// Deepest first. Unless the store sees to it, one level at a time, so that a directory that stays keeps those above it.
    pub async fn erase_directories(&self, targets: &mut [&mut Target<'_>]) {
        let mut levels: BTreeMap<usize, Vec<(usize, Entry)>> = BTreeMap::new();
        for (index, target) in targets.iter_mut().enumerate() {
            // What lies in a directory sorts after it.
            target.directories.sort_by(|a, b| b.key.cmp(&a.key));
            for entry in take(&mut target.directories) {
                let level = if self.reaper.store.guards_directories() { 0 } else { entry.key.matches('/').count() };
                levels.entry(level).or_default().push((index, entry));
            }
        }
        for level in levels.into_values().rev() {
            for (index, entry) in level {
                if !targets[index].remains.fills(&entry.key) {
                    targets[index].queue.push_back(entry);
                }
            }
            self.erase(targets).await;
        }
    }
}

pub(super) fn next_batch(queues: &mut [VecDeque<Entry>], mut room: usize) -> Option<Batch> {
    let mut batch = Vec::new();
    for (index, queue) in queues.iter_mut().enumerate() {
        let fits = |entry: &&Entry| {
            let fits = room > 0;
            room = room.saturating_sub(if entry.is_upload() { ROOM_FOR_AN_UPLOAD } else { 1 });
            fits
        };
        let count = queue.iter().take_while(fits).count();
        if count > 0 {
            batch.push((index, queue.drain(..count).collect()));
        }
        if queue.is_empty() {
            queue.shrink_to_fit();
        }
    }
    Some(batch).filter(|batch| !batch.is_empty())
}
