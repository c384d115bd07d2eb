//! The fourth step: deletes in paced batches, each checked against the rules just before it goes.

use std::time::Duration;

use super::target::Target;
use super::worker::Worker;
use crate::domain::row::Size;
use crate::ledger::Ledger;
use crate::store::{Entry, Severity};

const ATTEMPTS: u32 = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);

/// Targets, each with its entries in one request.
type Batch<'t, 'p> = Vec<(&'t mut Target<'p>, Vec<Entry>)>;

/// Deletes the queues of condemned prefixes. Whatever stays is noted in their `remains`.
pub async fn erase<L: Ledger>(worker: &Worker<'_, L>, targets: &mut [&mut Target<'_>]) {
    let run = worker.run;
    for attempt in 1..=ATTEMPTS {
        // What is to be tried again goes to the back of its queue, and waits for the next attempt.
        let mut waiting: Vec<usize> = targets.iter().map(|target| target.queue.len()).collect();
        while waiting.iter().any(|&count| count > 0) {
            let batch = next_batch(targets, &mut waiting, run.pace.batch_size(run.reaper.clock.now()));
            send(worker, admit(worker, batch).await, attempt).await;
        }
        if targets.iter().all(|target| target.queue.is_empty()) {
            return;
        }
        run.wait(FIRST_BACKOFF * 2_u32.pow(attempt - 1)).await;
    }
}

pub(super) fn next_batch<'t, 'p>(
    targets: &'t mut [&mut Target<'p>],
    waiting: &mut [usize],
    mut room: usize,
) -> Batch<'t, 'p> {
    let mut batch = Vec::new();
    for (target, waiting) in targets.iter_mut().zip(waiting) {
        let entries: Vec<Entry> = target.queue.drain(..room.min(*waiting)).collect();
        target.queue.shrink_to_fit();
        (room, *waiting) = (room - entries.len(), *waiting - entries.len());
        batch.extend((!entries.is_empty()).then_some((&mut **target, entries)));
    }
    batch
}

/// Waits for the batch's turn, and returns the part of it that the rules still condemn then: a pause, a hold or
/// a cluster that has come back stops a sweep at its next batch.
async fn admit<'t, 'p, L: Ledger>(
    Worker { run, rules, .. }: &Worker<'_, L>,
    mut batch: Batch<'t, 'p>,
) -> Batch<'t, 'p> {
    let keys = batch.iter().map(|(_, entries)| entries.len()).sum();
    batch.retain(|(target, _)| !target.is_broken_off);
    let may_go = !batch.is_empty() && !run.must_stop() && run.take_turn(keys).await && rules.refresh().await.is_ok();
    let mut targets: Vec<&mut Target> = batch.iter_mut().map(|(target, _)| &mut **target).collect();
    let due = if may_go { rules.still_due(&mut targets) } else { vec![false; targets.len()] };
    targets.into_iter().zip(due).for_each(|(target, is_due)| target.is_broken_off = !is_due);
    batch.retain(|(target, _)| !target.is_broken_off);
    batch
}

async fn send<L: Ledger>(Worker { run, .. }: &Worker<'_, L>, batch: Batch<'_, '_>, attempt: u32) {
    if batch.is_empty() {
        return;
    }
    let mut refusals = run.reaper.store.delete(&Vec::from_iter(batch.iter().flat_map(|(_, entries)| entries))).await;
    refusals.sort_by_key(|&(position, _)| position);
    if refusals.iter().any(|(_, error)| error.severity == Severity::Throttled) {
        run.pace.slow_down(run.reaper.clock.now());
    }
    let (mut freed, mut positions) = (Size::default(), 0..);
    for (target, entries) in batch {
        for (entry, position) in entries.into_iter().zip(&mut positions) {
            match refusals.binary_search_by_key(&position, |&(position, _)| position).map(|found| &refusals[found].1) {
                Err(_) => {
                    freed += entry.size();
                    target.prefix.freed += entry.size();
                }
                // A writer came first, and `rmdir` did what it is there for.
                Ok(error) if error.code == "NotEmpty" => target.remains.add(&entry),
                Ok(error) if error.severity != Severity::Lasting && attempt < ATTEMPTS => target.queue.push_back(entry),
                Ok(error) => {
                    run.fail(target.prefix, error);
                    target.remains.add(&entry);
                }
            }
        }
    }
    run.reaper.observer.freed(freed);
}
