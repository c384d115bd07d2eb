//! A prefix too large to hold: listed once to check, and again to delete page by page.

use futures::future::join;

use super::directories::{erase_directories, look_again};
use super::erase::erase;
use super::settle::settle;
use super::target::Target;
use super::worker::Worker;
use crate::domain::row::{CheckProgress, Notes, Size};
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::report::Outcome;
use crate::store::{Cursor, Depth, Entry, StoreError};

pub async fn clear<L: Ledger>(worker: &Worker<'_, L>, mut target: Target<'_>) {
    let (run, known) = (worker.run, &target.known);
    let (started, key_test, mut notes) =
        (run.reaper.clock.now(), run.reaper.scope.layout.key_test(), known.notes.clone());
    notes.check.take_if(|check| check.last_write != known.last_write || check.key_test.as_deref() != key_test);
    // A misfit may have come since an earlier run ended its check, and the delete would meet it too late.
    notes.check.take_if(|check| check.next.is_none() && key_test.is_some());
    if let Err(error) = check_and_delete(worker, &mut target, &mut notes).await {
        run.fail(target.prefix, &error);
    }
    // A check is only good for work that goes straight on.
    notes.check.take_if(|_| !target.prefix.outcome.is_postponed());
    settle(worker, &target, notes, started).await;
}

async fn check_and_delete<L: Ledger>(
    worker: &Worker<'_, L>,
    target: &mut Target<'_>,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let Worker { run, lister, rules, limiter, auditor } = worker;
    let uploads = lister.uploads_under(target.prefix.key()).await?;
    let Some(size) = check(worker, target, &uploads, notes).await? else { return Ok(()) };
    if run.reaper.scope.layout.key_test().is_some() {
        // The check took time, and no page of the delete would show an upload that has begun since.
        let uploads = lister.uploads_under(target.prefix.key()).await?;
        rules.saw_misfit(target.prefix, &uploads);
    }
    (target.size, notes.size) = (size, Some(size));
    if size.objects == 0 {
        target.prefix.outcome = Outcome::AlreadyEmpty;
        return Ok(());
    }
    if rules.refresh().await.is_err()
        || rules.still_due(&mut [target]) != [true]
        || !rules.is_still_chosen(target.prefix, size)
        || run.must_stop()
        || limiter.admit(vec![target]).await.is_empty()
        || !auditor.condemn(&mut [target]).await
    {
        return Ok(());
    }
    delete_pages(worker, target, uploads, notes).await?;
    if !target.is_broken_off {
        notes.size = Some(target.tally.size);
    }
    target.conclude();
    Ok(())
}

/// Goes on with the check in `notes`, and returns the prefix's size if it comes to the end.
async fn check<L: Ledger>(
    Worker { run, rules, .. }: &Worker<'_, L>,
    target: &mut Target<'_>,
    uploads: &[Entry],
    notes: &mut Notes,
) -> Result<Option<Size>, StoreError> {
    let pending = Tally::of(uploads, run.reaper.clock.now());
    rules.saw_write(target.prefix, pending.newest);
    rules.saw_misfit(target.prefix, uploads);
    loop {
        let (mut size, from) = match notes.check.as_deref() {
            None => (pending.size, None),
            Some(CheckProgress { size, next: None, .. }) => return Ok(Some(*size)),
            Some(CheckProgress { size, next: Some(place), .. }) => {
                Cursor::from_stored(place).map_or((pending.size, None), |from| (*size, Some(from)))
            }
        };
        if rules.still_due(&mut [target]) != [true] || run.must_stop() {
            return Ok(None);
        }
        let page = run.reaper.store.list(target.prefix.key(), Depth::All, from.as_ref()).await?;
        let tally = Tally::of(&page.entries, run.reaper.clock.now());
        rules.saw_write(target.prefix, tally.newest);
        rules.saw_misfit(target.prefix, &page.entries);
        size += tally.size;
        let (last_write, key_test) =
            (target.prefix.row().last_write, run.reaper.scope.layout.key_test().map(Into::into));
        notes.check = Some(Box::new(CheckProgress { last_write, size, next: page.next.map(Cursor::stored), key_test }));
    }
}

/// The target's tally gets the size of all that is listed.
async fn delete_pages<L: Ledger>(
    worker: &Worker<'_, L>,
    target: &mut Target<'_>,
    uploads: Vec<Entry>,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let (Worker { run, rules, .. }, prefix) = (worker, target.known.prefix.clone());
    let list = async |from: Option<&Cursor>| run.reaper.store.list(prefix.key(), Depth::All, from).await;
    (target.tally.size, target.queue) = (uploads.iter().map(Entry::size).sum(), uploads.into());
    let mut ahead = Some(list(None).await?);
    loop {
        let entries = ahead.as_ref().map_or(&[][..], |page| &page.entries);
        let tally = Tally::of(entries, run.reaper.clock.now());
        let has_misfit = rules.saw_misfit(target.prefix, entries);
        if rules.saw_write(target.prefix, tally.newest) || has_misfit {
            target.is_broken_off = true;
        }
        // A multipart object is dated at its start, so a prefix can grow with no newer write. Only what was
        // checked has been approved, counted against the limit and recorded.
        target.tally.size += tally.size;
        let is_chosen = rules.is_still_chosen(target.prefix, target.tally.size);
        if !is_chosen || target.tally.size.bytes > target.size.bytes {
            if is_chosen {
                run.report.borrow_mut().stopped = true;
            }
            (notes.check, target.is_broken_off) = (None, true);
        }
        if target.is_broken_off {
            return Ok(());
        }
        // Deletes stay a page behind, since some stores cannot go on from a version that is gone.
        let from = ahead.as_ref().and_then(|page| page.next.as_ref());
        let ((), next) = join(erase(worker, &mut [target]), async { Some(list(Some(from?)).await) }).await;
        let Some(page) = std::mem::replace(&mut ahead, next.transpose()?) else { break };
        target.sort(page.entries);
    }
    if !target.directories.is_empty() {
        look_again(worker, vec![target]).await;
        erase_directories(worker, &mut [target]).await;
    }
    Ok(())
}
