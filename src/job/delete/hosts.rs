//! The directory markers of hosts that are gone and have nothing left under them. They go in batches, as scratch does.

use futures::{StreamExt, stream};

use super::audit::unfinished;
use super::target::Extent;
use super::worker::Worker;
use crate::domain::audit::AuditRecord;
use crate::domain::facts::HostDirectory;
use crate::domain::verdict::Evidence;
use crate::job::report::{MarkerReport, Outcome, PrefixReport};
use crate::job::scan::Tally;
use crate::job::{CONCURRENCY, Reaper};
use crate::ledger::Ledger;
use crate::store::{Depth, Entry, MAX_BATCH, StoreError};

/// A marker that is to go, with its versions.
type Empty<'m> = (&'m mut MarkerReport, Vec<Entry>);

/// `prefixes` are all those of the root, in key order, with what has become of them.
pub async fn clear<L: Ledger>(
    worker @ Worker { run, rules, .. }: &Worker<'_, L>,
    hosts: Vec<HostDirectory>,
    prefixes: &[PrefixReport],
) -> Vec<MarkerReport> {
    let evidence = rules.judge_hosts(&hosts);
    let begin = |(directory, evidence): (HostDirectory, Evidence)| {
        let outcome = if !evidence.reason().deletes() || holds_scratch(&directory.key, prefixes) {
            Outcome::Kept
        } else if !(run.terms.chosen)(&directory.key, Extent::of_marker(&directory)) {
            Outcome::NotChosen
        } else if run.is_dry() && directory.recorded {
            Outcome::AlreadyRecorded
        } else {
            Outcome::Unfinished
        };
        MarkerReport { directory, evidence, outcome, listed: false }
    };
    let mut markers: Vec<MarkerReport> = hosts.into_iter().zip(evidence).map(begin).collect();
    let mut due: Vec<_> = markers.iter_mut().filter(|marker| marker.outcome == Outcome::Unfinished).collect();
    for batch in due.chunks_mut(run.pace.batch_size(run.reaper.clock.now())) {
        let listed = stream::iter(batch).map(|marker| list(worker, marker, prefixes)).buffered(CONCURRENCY);
        clear_empty(worker, listed.filter_map(std::future::ready).collect().await).await;
    }
    markers
}

fn holds_scratch(key: &str, prefixes: &[PrefixReport]) -> bool {
    let from = prefixes.partition_point(|prefix| prefix.key() < key);
    let mut under = prefixes[from..].iter().take_while(|prefix| prefix.key().starts_with(key));
    under.any(|prefix| {
        !(prefix.outcome.is_freed() || matches!(prefix.outcome, Outcome::AlreadyEmpty | Outcome::AlreadyRecorded))
    })
}

fn fail<L>(worker: &Worker<'_, L>, error: &StoreError) -> Outcome {
    worker.run.note_failure(&error.code, &error.to_string());
    Outcome::Failed(error.to_string())
}

async fn list<'m, L: Ledger>(
    worker: &Worker<'_, L>,
    marker: &'m mut MarkerReport,
    prefixes: &[PrefixReport],
) -> Option<Empty<'m>> {
    if worker.run.must_stop() {
        return None;
    }
    marker.listed = true;
    marker.outcome = match versions_if_empty(worker, &marker.directory, prefixes).await {
        Ok(Ok(versions)) => return Some((marker, versions)),
        Ok(Err(outcome)) => outcome,
        Err(error) => fail(worker, &error),
    };
    None
}

/// All the prefixes that are tracked under it have been cleared. The inner error is why it does not go.
async fn versions_if_empty<L: Ledger>(
    Worker { run, lister, .. }: &Worker<'_, L>,
    directory: &HostDirectory,
    prefixes: &[PrefixReport],
) -> Result<Result<Vec<Entry>, Outcome>, StoreError> {
    let Reaper { store, clock, scope, .. } = *run.reaper;
    let uploads = lister.uploads_under(&directory.key, None).await?;
    let is_tracked = |key: &str| prefixes.binary_search_by(|prefix| prefix.key().cmp(key)).is_ok();
    // In a dry run the host's scratch is still there; and uploads that this run aborted are still in the cache.
    let is_scratch =
        |key: &str| scope.prefix_of(key).is_some_and(|prefix| is_tracked(prefix.key()) && scope.fits(&prefix, key));
    let (mut versions, mut from) = (Vec::new(), None);
    loop {
        let mut page = store.list(&directory.key, Depth::All, from.as_ref()).await?;
        page.entries.retain(|entry| !(run.is_dry() && is_scratch(&entry.key)));
        if page.entries.iter().any(|entry| entry.key != directory.key || entry.bytes != 0) {
            return Ok(Err(Outcome::Kept));
        }
        versions.extend(page.entries);
        from = page.next;
        match from {
            Some(_) if run.must_stop() => return Ok(Err(Outcome::Unfinished)),
            Some(_) => {}
            None => break,
        }
    }
    let has_uploads = uploads.next.is_some() || !uploads.entries.iter().all(|upload| is_scratch(&upload.key));
    Ok(match Tally::of(&versions, clock.now()) {
        _ if versions.is_empty() => Err(Outcome::AlreadyEmpty),
        tally if has_uploads || tally.newest > Some(directory.last_write) => Err(Outcome::Kept),
        _ => Ok(versions),
    })
}

/// The rules again, the records, and the delete.
async fn clear_empty<L: Ledger>(
    worker @ Worker { run, rules, auditor, .. }: &Worker<'_, L>,
    mut markers: Vec<Empty<'_>>,
) {
    let keys = markers.iter().map(|(_, versions)| versions.len()).sum();
    let may_go = keys > 0 && if run.is_dry() { !run.must_stop() } else { run.take_turn(keys).await };
    if !may_go || rules.refresh().await.is_err() {
        return;
    }
    let directories: Vec<_> = markers.iter().map(|(marker, _)| marker.directory.clone()).collect();
    for ((marker, _), evidence) in markers.iter_mut().zip(rules.judge_hosts(&directories)) {
        marker.outcome = if evidence.reason().deletes() { Outcome::Unfinished } else { Outcome::Kept };
        marker.evidence = evidence;
    }
    markers.retain(|(marker, _)| marker.outcome != Outcome::Kept);
    let record = |(MarkerReport { directory, evidence, .. }, versions): &Empty| AuditRecord {
        at: run.reaper.clock.now(),
        act: auditor.act(),
        root: run.reaper.scope.root.url(),
        prefix: directory.key.clone(),
        query: None,
        host: Some(directory.host.clone()),
        daemon: None,
        reason: evidence.reason(),
        evidence: evidence.to_string(),
        last_write: directory.last_write,
        objects: versions.len() as u64,
        bytes: 0,
        by: None,
        sweep: Some(run.trail.sweep.clone()),
    };
    let records: Vec<AuditRecord> = markers.iter().map(record).collect();
    let outcome = match auditor.announce(&records).await {
        Err(message) => Outcome::Failed(message),
        Ok(()) if run.is_dry() => Outcome::WouldDelete,
        Ok(()) => Outcome::Deleted,
    };
    for (marker, _) in &mut markers {
        marker.outcome = outcome.clone();
        marker.directory.recorded |= outcome == Outcome::WouldDelete;
    }
    if outcome != Outcome::Deleted {
        return;
    }
    erase(worker, &mut markers, |entry| !entry.is_delete_marker()).await;
    erase(worker, &mut markers, Entry::is_delete_marker).await;
    let failed = markers
        .iter()
        .zip(&records)
        .filter_map(|((marker, _), record)| Some(unfinished(record, marker.outcome.error()?)));
    auditor.retract(&Vec::from_iter(failed)).await;
}

/// Deletes these entries of each marker of which none has been refused.
async fn erase<L: Ledger>(worker: &Worker<'_, L>, markers: &mut [Empty<'_>], goes: fn(&Entry) -> bool) {
    let mut entries = Vec::new();
    for (index, (marker, versions)) in markers.iter_mut().enumerate() {
        if marker.outcome == Outcome::Deleted {
            entries.extend(versions.extract_if(.., |version| goes(version)).map(|version| (index, version)));
        }
    }
    for batch in entries.chunks(MAX_BATCH) {
        let sent: Vec<&Entry> = batch.iter().map(|(_, entry)| entry).collect();
        for (position, error) in worker.run.reaper.store.delete(&sent).await {
            markers[batch[position].0].0.outcome = fail(worker, &error);
        }
    }
}
