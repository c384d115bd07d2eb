//! A directory goes after everything under it, and only if nothing is left there.

use std::collections::{BTreeMap, BTreeSet};

use super::erase::erase;
use super::target::{Target, holder_of};
use super::worker::Worker;
use crate::domain::prefix::common_key_prefix;
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::store::{Depth, Entry};

/// Lists these targets, which are in key order, once more. Whatever is there besides the directories listed before
/// keeps the markers above it, and what is new is added to their tallies.
pub async fn look_again<L: Ledger>(Worker { run, rules, .. }: &Worker<'_, L>, mut targets: Vec<&mut Target<'_>>) {
    targets.retain(|target| !target.is_broken_off);
    let (Some(first), Some(last)) = (targets.first(), targets.last()) else { return };
    let key_prefix = common_key_prefix(first.prefix.key(), last.prefix.key()).to_owned();
    let markers = targets.iter().flat_map(|target| &target.directories);
    let markers: BTreeSet<String> = markers.map(|marker| marker.key.clone()).collect();
    let (mut new, mut from) = (BTreeMap::<_, Tally>::new(), None);
    loop {
        let page = match run.reaper.store.list(&key_prefix, Depth::All, from.as_ref()).await {
            Ok(page) if page.next.is_none() || !run.must_stop() => page,
            unfinished => {
                for target in &mut targets {
                    unfinished.as_ref().err().into_iter().for_each(|error| run.fail(target.prefix, error));
                    target.is_broken_off = true;
                }
                break;
            }
        };
        for entry in &page.entries {
            let Some(target) = holder_of(&mut targets, &entry.key) else { continue };
            let (row, is_write) = (target.prefix.row(), !entry.is_delete_marker());
            if is_write && entry.written.is_none_or(|written| written > row.last_write) {
                new.entry(row.prefix.clone()).or_default().add(entry, run.reaper.clock.now());
            }
            if !markers.contains(&entry.key) {
                target.remains.add(entry);
                rules.saw_keys(target.prefix, [entry]);
            }
        }
        from = page.next;
        if from.is_none() {
            break;
        }
    }
    for target in targets {
        let Some(tally) = new.get(&target.known.prefix) else { continue };
        rules.saw_write(target.prefix, tally.newest);
        target.tally.size += tally.size;
    }
}

/// Deepest first. Unless the store sees to it, one level at a time, so that a directory that stays keeps those above it.
pub async fn erase_directories<L: Ledger>(worker: &Worker<'_, L>, targets: &mut [&mut Target<'_>]) {
    let mut levels: BTreeMap<usize, Vec<(usize, Entry)>> = BTreeMap::new();
    for (index, target) in targets.iter_mut().enumerate() {
        // What lies in a directory sorts after it.
        target.directories.sort_by(|a, b| b.key.cmp(&a.key));
        for entry in std::mem::take(&mut target.directories) {
            let level = if worker.run.reaper.store.guards_directories() { 0 } else { entry.key.matches('/').count() };
            levels.entry(level).or_default().push((index, entry));
        }
    }
    for level in levels.into_values().rev() {
        for (index, entry) in level {
            let Target { queue, remains, .. } = &mut *targets[index];
            queue.extend((!remains.fills(&entry.key)).then_some(entry));
        }
        erase(worker, targets).await;
    }
}
