//! The directory markers of hosts that are gone and have nothing left under them.

use futures::{StreamExt, stream};

use super::target::Extent;
use super::worker::Worker;
use crate::domain::audit::AuditRecord;
use crate::domain::facts::HostDirectory;
use crate::domain::verdict::Evidence;
use crate::job::Reaper;
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::report::{MarkerReport, Outcome, PrefixReport};
use crate::store::{Depth, MAX_BATCH, StoreError};

/// `prefixes` are all those of the root, in key order, with what has become of them.
pub async fn clear<L: Ledger>(
    worker: &Worker<'_, L>,
    hosts: Vec<HostDirectory>,
    prefixes: &[PrefixReport],
) -> Vec<MarkerReport> {
    let (run, evidence) = (worker.run, worker.rules.judge_hosts(&hosts));
    let clear = async |(mut directory, evidence): (HostDirectory, Evidence)| {
        let mut listed = false;
        let outcome = if !evidence.reason().deletes() || holds_scratch(&directory.key, prefixes) {
            Outcome::Kept
        } else if !(run.terms.chosen)(&directory.key, Extent::of_marker(&directory)) {
            Outcome::NotChosen
        } else if run.is_dry() && directory.recorded {
            Outcome::AlreadyRecorded
        } else if run.must_stop() {
            Outcome::Unfinished
        } else {
            listed = true;
            clear_host(worker, &directory, prefixes).await.unwrap_or_else(|error| {
                run.note_failure(&error.code, &error.to_string());
                Outcome::Failed(error.to_string())
            })
        };
        directory.recorded |= outcome == Outcome::WouldDelete;
        MarkerReport { directory, evidence, outcome, listed }
    };
    stream::iter(hosts.into_iter().zip(evidence)).map(clear).buffered(run.pace.workers()).collect().await
}

fn holds_scratch(key: &str, prefixes: &[PrefixReport]) -> bool {
    let from = prefixes.partition_point(|prefix| prefix.key() < key);
    let mut under = prefixes[from..].iter().take_while(|prefix| prefix.key().starts_with(key));
    under.any(|prefix| {
        !(prefix.outcome.is_freed() || matches!(prefix.outcome, Outcome::AlreadyEmpty | Outcome::AlreadyRecorded))
    })
}

/// All the prefixes that are tracked under it have been cleared.
async fn clear_host<L: Ledger>(
    Worker { run, lister, rules, auditor, .. }: &Worker<'_, L>,
    directory: &HostDirectory,
    prefixes: &[PrefixReport],
) -> Result<Outcome, StoreError> {
    let Reaper { store, clock, scope, .. } = *run.reaper;
    let uploads = lister.uploads_under(&directory.key).await?;
    let is_tracked = |key: &str| prefixes.binary_search_by(|prefix| prefix.key().cmp(key)).is_ok();
    // In a dry run the host's scratch is still there; and uploads that this run aborted are still in the cache.
    let is_scratch =
        |key: &str| scope.prefix_of(key).is_some_and(|prefix| is_tracked(prefix.key()) && scope.fits(&prefix, key));
    let (mut versions, mut from) = (Vec::new(), None);
    loop {
        let mut page = store.list(&directory.key, Depth::All, from.as_ref()).await?;
        page.entries.retain(|entry| !(run.is_dry() && is_scratch(&entry.key)));
        if page.entries.iter().any(|entry| entry.key != directory.key || entry.bytes != 0) {
            return Ok(Outcome::Kept);
        }
        versions.extend(page.entries);
        from = page.next;
        match from {
            Some(_) if run.must_stop() => return Ok(Outcome::Unfinished),
            Some(_) => {}
            None => break,
        }
    }
    if versions.is_empty() {
        return Ok(Outcome::AlreadyEmpty);
    }
    let tally = Tally::of(&versions, clock.now());
    if !uploads.iter().all(|upload| is_scratch(&upload.key)) || tally.newest > Some(directory.last_write) {
        return Ok(Outcome::Kept);
    }
    let may_go = if run.is_dry() { !run.must_stop() } else { run.take_turn(versions.len()).await };
    if !may_go || rules.refresh().await.is_err() {
        return Ok(Outcome::Unfinished);
    }
    let Some(evidence) =
        rules.judge_hosts(std::slice::from_ref(directory)).pop().filter(|evidence| evidence.reason().deletes())
    else {
        return Ok(Outcome::Kept);
    };
    let record = AuditRecord {
        at: clock.now(),
        act: auditor.act(),
        root: scope.root.url(),
        prefix: directory.key.clone(),
        query: None,
        host: Some(directory.host.clone()),
        daemon: None,
        reason: evidence.reason(),
        evidence: evidence.to_string(),
        last_write: directory.last_write,
        objects: tally.size.objects,
        bytes: 0,
        by: None,
    };
    if let Err(message) = auditor.record(&[record]).await {
        return Ok(Outcome::Failed(message));
    }
    if run.is_dry() {
        return Ok(Outcome::WouldDelete);
    }
    for batch in versions.chunks(MAX_BATCH) {
        if let Some((_, error)) = store.delete(&Vec::from_iter(batch)).await.pop() {
            return Err(error);
        }
    }
    Ok(Outcome::Deleted)
}
