//! The directory markers of hosts that are gone and have nothing left under them. They go in batches, as scratch does.

use super::Run;
use super::audit::unfinished;
use super::list::PrefixListing;
use super::target::Extent;
use crate::domain::audit::AuditRecord;
use crate::domain::facts::HostDirectory;
use crate::domain::row::Size;
use crate::domain::verdict::Evidence;
use crate::job::listing::PrefixContents;
use crate::job::report::{MarkerReport, Outcome, PrefixReport};
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};
use crate::store::{Entry, MAX_BATCH, Page, StoreError};

/// A marker that is to go, with its versions.
type Empty<'m> = (&'m mut MarkerReport, Vec<Entry>);

/// What a listing shows of a marker.
enum Marker {
    /// Nothing is there but these versions of it.
    Alone(Vec<Entry>),
    /// It does not go, with this outcome.
    Left(Outcome),
}

/// `prefixes` are all those of the root, in key order, with what has become of them.
pub async fn clear<L: Ledger>(
    run: &Run<'_, L>,
    hosts: Vec<HostDirectory>,
    prefixes: &[PrefixReport],
) -> Vec<MarkerReport> {
    let evidence = run.judge_hosts(&hosts);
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
    for batch in due.chunks_mut(run.pace.batch_size(run.now())) {
        let listed = parallel::all(AT_ONCE, batch.iter_mut().map(|marker| list(run, marker, prefixes))).await;
        clear_empty(run, listed.into_iter().flatten().collect()).await;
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

async fn list<'m, L: Ledger>(
    run: &Run<'_, L>,
    marker: &'m mut MarkerReport,
    prefixes: &[PrefixReport],
) -> Option<Empty<'m>> {
    if run.must_stop() {
        return None;
    }
    marker.listed = true;
    marker.outcome = match look_under(run, &marker.directory, prefixes).await {
        Ok(Marker::Alone(versions)) => return Some((marker, versions)),
        Ok(Marker::Left(outcome)) => outcome,
        Err(error) => run.store_failure(&error),
    };
    None
}

/// All the prefixes that are tracked under it have been cleared.
async fn look_under<L>(
    run: &Run<'_, L>,
    directory: &HostDirectory,
    prefixes: &[PrefixReport],
) -> Result<Marker, StoreError> {
    let (scope, mut uploads) = (run.reaper.scope, run.uploads_under(&directory.key, None).await?);
    let is_tracked = |key: &str| prefixes.binary_search_by(|prefix| prefix.key().cmp(key)).is_ok();
    // In a dry run the host's scratch is still there; and uploads that this run aborted are still in the cache.
    let is_scratch =
        |key: &str| scope.prefix_of(key).is_some_and(|prefix| is_tracked(prefix.key()) && scope.fits(&prefix, key));
    let has_only_marker = |page: &mut Page| {
        page.entries.retain(|entry| !(run.is_dry() && is_scratch(&entry.key)));
        page.entries.iter().all(|entry| entry.key == directory.key && entry.bytes == 0)
    };
    let versions = match run.list_while(&directory.key, Vec::new(), has_only_marker).await? {
        PrefixListing::Whole(versions) if versions.is_empty() => return Ok(Marker::Left(Outcome::AlreadyEmpty)),
        PrefixListing::Whole(versions) => versions,
        PrefixListing::Abandoned => return Ok(Marker::Left(Outcome::Kept)),
        PrefixListing::Stopped => return Ok(Marker::Left(Outcome::Unfinished)),
    };
    let are_scratch = |page: &Page| page.entries.iter().all(|upload| is_scratch(&upload.key));
    while run.is_dry() && uploads.next.is_some() && are_scratch(&uploads) {
        if run.must_stop() {
            return Ok(Marker::Left(Outcome::Unfinished));
        }
        uploads = run.uploads_under(&directory.key, uploads.next.as_ref()).await?;
    }
    let has_uploads = uploads.next.is_some() || !are_scratch(&uploads);
    let mut contents = PrefixContents::default();
    contents.add_all(&versions, run.now());
    let is_in_use = has_uploads || contents.newest > Some(directory.last_write);
    Ok(if is_in_use { Marker::Left(Outcome::Kept) } else { Marker::Alone(versions) })
}

/// The rules again, the records, and the delete.
async fn clear_empty<L: Ledger>(run: &Run<'_, L>, mut markers: Vec<Empty<'_>>) {
    let keys = markers.iter().map(|(_, versions)| versions.len()).sum();
    let may_go = keys > 0 && if run.is_dry() { !run.must_stop() } else { run.take_turn(keys).await };
    if !may_go || run.refresh().await.is_err() {
        return;
    }
    let directories: Vec<_> = markers.iter().map(|(marker, _)| marker.directory.clone()).collect();
    for ((marker, _), evidence) in markers.iter_mut().zip(run.judge_hosts(&directories)) {
        marker.outcome = if evidence.reason().deletes() { Outcome::Unfinished } else { Outcome::Kept };
        marker.evidence = evidence;
    }
    markers.retain(|(marker, _)| marker.outcome != Outcome::Kept);
    let record = |(MarkerReport { directory, evidence, .. }, versions): &Empty| AuditRecord {
        host: Some(directory.host.clone()),
        ..run.record(&directory.key, evidence, directory.last_write, Size { objects: versions.len() as u64, bytes: 0 })
    };
    let records: Vec<AuditRecord> = markers.iter().map(record).collect();
    let outcome = match run.announce(&records).await {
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
    erase(run, &mut markers, |entry| !entry.is_delete_marker()).await;
    erase(run, &mut markers, Entry::is_delete_marker).await;
    let retract = |((marker, _), record): (&Empty, _)| Some(unfinished(record, marker.outcome.error()?));
    run.retract(&Vec::from_iter(markers.iter().zip(&records).filter_map(retract))).await;
}

/// Deletes these entries of each marker of which none has been refused.
async fn erase<L: Ledger>(run: &Run<'_, L>, markers: &mut [Empty<'_>], goes: fn(&Entry) -> bool) {
    let mut entries = Vec::new();
    for (index, (marker, versions)) in markers.iter_mut().enumerate() {
        if marker.outcome == Outcome::Deleted {
            entries.extend(versions.extract_if(.., |version| goes(version)).map(|version| (index, version)));
        }
    }
    for batch in entries.chunks(MAX_BATCH) {
        let sent: Vec<&Entry> = batch.iter().map(|(_, entry)| entry).collect();
        for (position, error) in run.reaper.store.delete(&sent).await {
            markers[batch[position].0].0.outcome = run.store_failure(&error);
        }
    }
}
