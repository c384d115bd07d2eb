//! One worker's job: list a few groups, decide again, audit, delete, and settle the rows.

use std::cell::Cell;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::directories::{erase_directories, look_again};
use super::erase::erase;
use super::groups::{Unit, is_due, split};
use super::large;
use super::list::{PrefixListing, share_out};
use super::run::Pass;
use super::settle::settle;
use super::target::Target;
use super::worker::Worker;
use crate::domain::row::Notes;
use crate::job::CONCURRENCY;
use crate::job::report::Outcome;
use crate::ledger::Ledger;
use crate::store::Entry;

/// Returns the units that must take the place of groups that were too large to hold.
pub async fn clear<'p, L: Ledger>(worker: &Worker<'_, L>, unit: Unit<'p>) -> Vec<Unit<'p>> {
    let clock = worker.run.reaper.clock;
    let (started, held, is_alone) = (clock.now(), Cell::new(0), unit.len() == 1);
    let listings = join_all(unit.iter().map(|group| worker.lister.list(group, &held, is_alone))).await;
    let (mut groups, mut smaller) = (Vec::new(), Vec::new());
    for (group, listing) in unit.into_iter().zip(listings) {
        match listing {
            Ok(PrefixListing::Whole(entries)) => groups.push(share_out(group.prefixes, entries, clock.now())),
            Ok(PrefixListing::Stopped) => {}
            Ok(PrefixListing::TooLarge) if !is_alone => smaller.push(vec![group]),
            Ok(PrefixListing::TooLarge) => match group.prefixes {
                [prefix] => large::clear(worker, Target::new(prefix)).await,
                _ => smaller.extend(split(group)),
            },
            Err(error) => {
                for mut target in group.prefixes.iter_mut().filter(|prefix| is_due(prefix)).map(Target::new) {
                    worker.run.fail(target.prefix, &error);
                    let size = Some(target.prefix.progress.size).filter(|size| size.objects > 0);
                    let notes = Notes { size, ..target.known.notes.clone() };
                    settle(worker, &mut target, notes, started).await;
                }
            }
        }
    }
    let due = decide_again(worker, groups.iter_mut().flatten()).await;
    if !due.is_empty() && !worker.run.must_stop() {
        match worker.run.pass {
            Pass::Measure => {}
            Pass::Vouchers => delete_vouchers(worker, due).await,
            Pass::Delete => {
                // One that has a voucher again is left to the next sweep, which begins with those.
                let due = due.into_iter().filter(|target| target.vouchers.is_empty()).collect();
                let mut counted = worker.limiter.admit(worker.run, due).await;
                if worker.auditor.condemn(&mut counted).await {
                    delete(worker, &mut groups).await;
                }
            }
        }
    }
    let settle = async |mut target: Target| {
        let Target { prefix, known, tally, .. } = &target;
        // A kept prefix is only passed by: it costs a write just when that saves its row or its last write. One that
        // has its turn in another pass is settled there.
        let has_own_turn = prefix.condemned_for.is_some()
            || matches!(prefix.outcome, Outcome::Unfinished | Outcome::AlreadyEmpty | Outcome::Failed(_));
        let has_changed = tally.size.objects == 0 || tally.last_write() > Some(known.last_write);
        if target.is_due || has_changed && !has_own_turn {
            let notes = Notes { size: Some(tally.size), check: None, ..known.notes.clone() };
            settle(worker, &mut target, notes, started).await;
        }
    };
    stream::iter(groups.into_iter().flatten()).for_each_concurrent(CONCURRENCY, settle).await;
    smaller
}

/// Those that are still to be deleted now that they have been listed, each with its size.
async fn decide_again<'t, 'p: 't, L: Ledger>(
    Worker { run, rules, .. }: &Worker<'_, L>,
    listed: impl Iterator<Item = &'t mut Target<'p>>,
) -> Vec<&'t mut Target<'p>> {
    let mut targets = Vec::new();
    for target in listed {
        // If an earlier pass has left nothing but delete markers, they are still no writes.
        let has_lost_keys = target.prefix.deleted.objects > 0;
        rules.saw_write(target.prefix, if has_lost_keys { target.tally.newest } else { target.tally.last_write() });
        rules.saw_keys(target.prefix, &target.queue);
        match (target.is_due, target.queue.is_empty()) {
            (true, true) => target.found_empty(),
            (true, false) if rules.is_still_chosen(target, target.tally.size) => targets.push(target),
            _ => {}
        }
    }
    if targets.is_empty() || rules.refresh().await.is_err() {
        return Vec::new();
    }
    let mut due = rules.still_due(&mut targets).into_iter();
    targets.retain(|_| due.next() == Some(true));
    for target in &mut targets {
        let entries = std::mem::take(&mut target.queue);
        target.sort(entries.into(), run.voucher());
        target.size = target.queue.iter().chain(&target.vouchers).chain(&target.directories).map(Entry::size).sum();
        target.prefix.progress.has_no_vouchers = target.vouchers.is_empty();
        if target.size.objects == 0 {
            target.prefix.outcome = Outcome::OnlyFilesLeft;
        }
    }
    targets.retain(|target| target.size.objects > 0);
    targets
}

/// The audit record is for the whole prefix, of which a later pass deletes the rest.
async fn delete_vouchers<L: Ledger>(worker: &Worker<'_, L>, mut targets: Vec<&mut Target<'_>>) {
    targets.retain(|target| !target.vouchers.is_empty());
    if !worker.auditor.condemn(&mut targets).await {
        return;
    }
    for target in &mut targets {
        target.queue = std::mem::take(&mut target.vouchers).into();
    }
    erase(worker, &mut targets).await;
    for target in targets {
        target.prefix.progress.has_no_vouchers = target.is_on_course();
        if target.deleted == target.size {
            target.conclude();
        }
    }
}

/// Only what has its audit record goes.
async fn delete<L: Ledger>(worker: &Worker<'_, L>, groups: &mut [Vec<Target<'_>>]) {
    let is_mixed =
        |target: &Target| !target.directories.is_empty() && target.size.objects > target.directories.len() as u64;
    erase(worker, &mut condemned(groups.iter_mut().flatten())).await;
    // Deleting took time, in which a straggler may have written under a marker.
    for group in groups.iter_mut() {
        look_again(worker, condemned(group.iter_mut().filter(|target| is_mixed(target)))).await;
    }
    let mut targets = condemned(groups.iter_mut().flatten());
    erase_directories(worker, &mut targets).await;
    targets.into_iter().for_each(Target::conclude);
}

fn condemned<'t, 'p>(targets: impl Iterator<Item = &'t mut Target<'p>>) -> Vec<&'t mut Target<'p>> {
    targets.filter(|target| target.is_condemned).collect()
}
