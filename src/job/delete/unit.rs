//! One unit's work: list a few groups, decide again, audit, delete, and settle the rows.

use std::cell::Cell;

use super::groups::{Unit, split};
use super::list::{PrefixListing, share_out};
use super::target::{Target, is_due};
use super::{Pass, Run, large};
use crate::domain::row::Notes;
use crate::job::report::Outcome;
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};
use crate::store::Entry;

/// Returns the units that must take the place of groups that were too large to hold.
pub async fn clear<'p, L: Ledger>(run: &Run<'_, L>, unit: Unit<'p>) -> Vec<Unit<'p>> {
    let (started, held, is_alone) = (run.now(), Cell::new(0), unit.len() == 1);
    let listings = parallel::all(AT_ONCE, unit.iter().map(|group| run.list(group, &held, is_alone))).await;
    let (mut groups, mut smaller) = (Vec::new(), Vec::new());
    for (group, listing) in unit.into_iter().zip(listings) {
        match listing {
            Ok(PrefixListing::Whole(entries)) => groups.push(share_out(group.prefixes, entries, run.now())),
            Ok(PrefixListing::Stopped) => {}
            Ok(PrefixListing::Abandoned) if !is_alone => smaller.push(vec![group]),
            Ok(PrefixListing::Abandoned) => match group.prefixes {
                [prefix] => large::clear(run, Target::new(prefix)).await,
                _ => smaller.extend(split(group)),
            },
            Err(error) => {
                let fail = async |mut target: Target| {
                    run.fail(target.prefix, &error);
                    let size = Some(target.prefix.progress.size).filter(|size| size.objects > 0);
                    let notes = Notes { size, ..target.known.notes.clone() };
                    run.settle(&mut target, notes, started).await;
                };
                let due = group.prefixes.iter_mut().filter(|prefix| is_due(prefix)).map(Target::new);
                parallel::all(AT_ONCE, due.map(fail)).await;
            }
        }
    }
    let mut due = decide_again(run, groups.iter_mut().flatten()).await;
    if !due.is_empty() && !run.must_stop() {
        match run.pass {
            Pass::Measure => {}
            Pass::Vouchers => delete_vouchers(run, due).await,
            Pass::Delete => {
                // One that has a voucher again is left to the next sweep, which begins with those.
                due.retain(|target| target.vouchers.is_empty());
                run.admit(&mut due).await;
                if run.condemn(&mut due).await {
                    delete(run, &mut groups).await;
                }
            }
        }
    }
    let settle = async |mut target: Target| {
        let Target { prefix, known, contents, .. } = &target;
        // A kept prefix is only passed by: it costs a write just when that saves its row or its last write. One that
        // has its turn in another pass is settled there.
        let has_own_turn = prefix.condemned_for.is_some()
            || matches!(prefix.outcome, Outcome::Unfinished | Outcome::AlreadyEmpty | Outcome::Failed(_));
        let has_changed = contents.size.objects == 0 || contents.last_write() > Some(known.last_write);
        if target.is_due || has_changed && !has_own_turn {
            let notes = Notes { size: Some(contents.size), check: None, ..known.notes.clone() };
            run.settle(&mut target, notes, started).await;
        }
    };
    parallel::all(AT_ONCE, groups.into_iter().flatten().map(settle)).await;
    smaller
}

/// Those that are still to be deleted now that they have been listed, each with its size.
async fn decide_again<'t, 'p: 't, L: Ledger>(
    run: &Run<'_, L>,
    listed: impl Iterator<Item = &'t mut Target<'p>>,
) -> Vec<&'t mut Target<'p>> {
    let mut targets = Vec::new();
    for target in listed {
        // If an earlier pass has left nothing but delete markers, they are still no writes.
        let has_lost_keys = target.prefix.deleted.objects > 0;
        run.saw_write(target.prefix, if has_lost_keys { target.contents.newest } else { target.contents.last_write() });
        run.saw_keys(target.prefix, &target.queue);
        if target.is_due && target.queue.is_empty() {
            target.found_empty();
        } else if target.is_due && run.is_still_chosen(target, target.contents.size) {
            targets.push(target);
        }
    }
    if targets.is_empty() || run.refresh().await.is_err() {
        return Vec::new();
    }
    run.recheck(&mut targets);
    targets.retain(|target| target.is_still_due());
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
async fn delete_vouchers<L: Ledger>(run: &Run<'_, L>, mut targets: Vec<&mut Target<'_>>) {
    targets.retain(|target| !target.vouchers.is_empty());
    if !run.condemn(&mut targets).await {
        return;
    }
    for target in &mut targets {
        target.queue = std::mem::take(&mut target.vouchers).into();
    }
    run.erase(&mut targets).await;
    for target in targets {
        target.prefix.progress.has_no_vouchers = target.is_on_course();
        if target.deleted == target.size {
            target.conclude();
        }
    }
}

/// Only what has its audit record goes.
async fn delete<L: Ledger>(run: &Run<'_, L>, groups: &mut [Vec<Target<'_>>]) {
    let is_mixed =
        |target: &Target| !target.directories.is_empty() && target.size.objects > target.directories.len() as u64;
    run.erase(&mut condemned(groups.iter_mut().flatten())).await;
    // Deleting took time, in which a straggler may have written under a marker.
    for group in groups.iter_mut() {
        run.look_again(condemned(group.iter_mut().filter(|target| is_mixed(target)))).await;
    }
    let mut targets = condemned(groups.iter_mut().flatten());
    run.erase_directories(&mut targets).await;
    for target in targets {
        target.conclude();
    }
}

fn condemned<'t, 'p>(targets: impl Iterator<Item = &'t mut Target<'p>>) -> Vec<&'t mut Target<'p>> {
    targets.filter(|target| target.is_condemned).collect()
}
