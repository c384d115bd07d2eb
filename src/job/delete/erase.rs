//! The fourth step: deletes in paced batches, each checked against the rules just before it goes.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::target::Target;
use super::worker::Worker;
use crate::domain::row::Size;
use crate::ledger::Ledger;
use crate::store::{Entry, Kind, Severity};

const ATTEMPTS: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// An upload takes a request of its own, and a batch must not outlast the margin before a function's deadline.
const ROOM_FOR_AN_UPLOAD: usize = 10;

/// Targets by their index, each with its entries in one request.
type Batch = Vec<(usize, Vec<Entry>)>;
/// The pages of a large prefix go side by side, and share it.
pub type Targets<'s, 't, 'p> = RefCell<&'s mut [&'t mut Target<'p>]>;

/// Deletes the queues of condemned prefixes. Whatever stays is noted in their `remains`.
pub async fn erase<L: Ledger>(worker: &Worker<'_, L>, targets: &mut [&mut Target<'_>]) {
    let queues = targets.iter_mut().map(|target| std::mem::take(&mut target.queue)).collect();
    erase_queues(worker, &RefCell::new(targets), queues).await;
}

/// The same for these entries of each target. A delete marker goes only after the versions under it, since one that
/// stays would otherwise be a current object again. Returns the keys of the versions that the store has refused.
pub async fn erase_queues<L: Ledger>(
    worker: &Worker<'_, L>,
    targets: &Targets<'_, '_, '_>,
    queues: Vec<VecDeque<Entry>>,
) -> BTreeSet<String> {
    let split = |queue: VecDeque<Entry>| queue.into_iter().partition::<VecDeque<_>, _>(Entry::is_delete_marker);
    let (mut markers, versions): (Vec<_>, Vec<_>) = queues.into_iter().map(split).unzip();
    let refused = erase_in_batches(worker, targets, versions).await;
    markers.iter_mut().for_each(|queue| queue.retain(|marker| !refused.contains(&marker.key)));
    erase_in_batches(worker, targets, markers).await;
    refused
}

/// Returns the keys that the store has refused.
async fn erase_in_batches<L: Ledger>(
    worker: &Worker<'_, L>,
    targets: &Targets<'_, '_, '_>,
    mut queues: Vec<VecDeque<Entry>>,
) -> BTreeSet<String> {
    let (run, mut refused) = (worker.run, BTreeSet::new());
    for attempt in 1..=ATTEMPTS {
        let mut again = vec![VecDeque::new(); queues.len()];
        while let Some(batch) = next_batch(&mut queues, run.pace.batch_size(run.reaper.clock.now())) {
            let batch = admit(worker, targets, batch).await;
            for (index, entry) in send(worker, targets, batch, attempt, &mut refused).await {
                again[index].push_back(entry);
            }
        }
        queues = again;
        if queues.iter().all(VecDeque::is_empty) {
            break;
        }
        run.wait(FIRST_BACKOFF * 2_u32.pow(attempt - 1)).await;
    }
    refused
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
        batch.extend((count > 0).then(|| (index, queue.drain(..count).collect())));
        if queue.is_empty() {
            queue.shrink_to_fit();
        }
    }
    Some(batch).filter(|batch| !batch.is_empty())
}

/// Waits for the batch's turn, and returns the part of it that the rules still condemn then: a pause, a hold or
/// a cluster that has come back stops a sweep at its next batch.
async fn admit<L: Ledger>(
    Worker { run, rules, .. }: &Worker<'_, L>,
    targets: &Targets<'_, '_, '_>,
    mut batch: Batch,
) -> Batch {
    let keys = batch.iter().map(|(_, entries)| entries.len()).sum();
    batch.retain(|(index, _)| !targets.borrow()[*index].is_broken_off);
    let may_go = !batch.is_empty() && !run.must_stop() && run.take_turn(keys).await && rules.refresh().await.is_ok();
    let mut targets = targets.borrow_mut();
    if may_go {
        // A query may have been held, or listed, since these keys were.
        for (index, entries) in &batch {
            rules.saw_ids(targets[*index].prefix, entries);
        }
    }
    let is_in_batch = |index: &usize| batch.binary_search_by_key(index, |(index, _)| *index).is_ok();
    let mut its: Vec<&mut Target> = targets
        .iter_mut()
        .enumerate()
        .filter(|(index, _)| is_in_batch(index))
        .map(|(_, target)| &mut **target)
        .collect();
    let due = if may_go { rules.still_due(&mut its) } else { vec![false; its.len()] };
    its.into_iter().zip(due).for_each(|(target, is_due)| target.is_broken_off |= !is_due);
    batch.retain(|(index, _)| !targets[*index].is_broken_off);
    batch
}

/// Returns what is to be tried again.
async fn send<L: Ledger>(
    Worker { run, .. }: &Worker<'_, L>,
    targets: &Targets<'_, '_, '_>,
    batch: Batch,
    attempt: u32,
    refused: &mut BTreeSet<String>,
) -> Vec<(usize, Entry)> {
    if batch.is_empty() {
        return Vec::new();
    }
    let mut refusals = run.reaper.store.delete(&Vec::from_iter(batch.iter().flat_map(|(_, entries)| entries))).await;
    refusals.sort_by_key(|&(position, _)| position);
    if refusals.iter().any(|(_, error)| error.severity == Severity::Throttled) {
        run.pace.slow_down(run.reaper.clock.now());
    }
    let only_hides = run.reaper.store.only_hides();
    let (mut freed, mut again, mut positions) = (Size::default(), Vec::new(), 0..);
    for (index, entries) in batch {
        let target = &mut *targets.borrow_mut()[index];
        for (entry, position) in entries.into_iter().zip(&mut positions) {
            match refusals.binary_search_by_key(&position, |&(position, _)| position).map(|found| &refusals[found].1) {
                Err(_) => {
                    freed += entry.size();
                    target.deleted += entry.size();
                    target.prefix.deleted += entry.size();
                    if only_hides && entry.kind == (Kind::Object { version: None }) {
                        target.prefix.still_billed += entry.bytes;
                    }
                }
                // A writer came first, and `rmdir` did what it is there for.
                Ok(error) if error.code == "NotEmpty" => target.remains.add(&entry),
                Ok(error) if error.severity != Severity::Lasting && attempt < ATTEMPTS => again.push((index, entry)),
                Ok(error) => {
                    run.fail(target.prefix, error);
                    target.remains.add(&entry);
                    refused.insert(entry.key);
                }
            }
        }
    }
    run.reaper.observer.freed(freed);
    again
}
