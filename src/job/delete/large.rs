//! A prefix too large to hold: listed once to check, and again to delete as it is listed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};

use super::directories::{erase_directories, look_again};
use super::erase::{Targets, erase, erase_queues};
use super::pace::MOST_WORKERS;
use super::run::Pass;
use super::settle::settle;
use super::target::{Target, is_voucher};
use super::walk::{Visitor, Walk};
use super::worker::Worker;
use crate::domain::row::{CheckProgress, Notes, Size};
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::store::{Entry, StoreError};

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
    settle(worker, &mut target, notes, started).await;
}

async fn check_and_delete<L: Ledger>(
    worker: &Worker<'_, L>,
    target: &mut Target<'_>,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let Worker { run, lister, rules, limiter, auditor } = worker;
    let Some((size, walk)) = check(worker, target, notes).await? else { return Ok(()) };
    if run.reaper.scope.layout.key_test().is_some() {
        // The check took time, in which an upload may have begun.
        let uploads = lister.uploads_under(target.prefix.key(), None).await?;
        rules.saw_keys(target.prefix, &uploads.entries);
    }
    (target.size, notes.size) = (size, Some(size));
    if size.objects == 0 {
        target.found_empty();
        return Ok(());
    }
    if run.pass == Pass::Measure
        || rules.refresh().await.is_err()
        || target.is_broken_off
        || rules.still_due(&mut [target]) != [true]
        || !rules.is_still_chosen(target, size)
        || run.must_stop()
        || run.pass == Pass::Delete && limiter.admit(run, vec![target]).await.is_empty()
        || !auditor.condemn(&mut [target]).await
    {
        return Ok(());
    }
    delete(worker, target, walk, notes).await?;
    if !target.is_broken_off {
        notes.size = Some(target.tally.size);
    }
    match run.pass {
        Pass::Vouchers => target.prefix.progress.has_no_vouchers = target.is_on_course(),
        _ => target.conclude(),
    }
    Ok(())
}

/// Goes on with the check in `notes`. If it comes to the end, it returns the prefix's size and the next pass.
async fn check<L: Ledger>(
    worker: &Worker<'_, L>,
    target: &mut Target<'_>,
    notes: &mut Notes,
) -> Result<Option<(Size, Walk)>, StoreError> {
    let prefix = target.known.prefix.clone();
    let fresh = || Walk::new(&prefix, worker.lister.cuts());
    if let Some(size) = notes.size.filter(|_| worker.lister.has_checked(&prefix)) {
        target.tally.delete_markers = notes.delete_markers;
        return Ok(Some((size, fresh())));
    }
    let resumed = match notes.check.as_deref() {
        Some(CheckProgress { size, next: None, .. }) => return Ok(Some((*size, fresh()))),
        Some(CheckProgress { size, next: Some(place), .. }) => Walk::resume(place).zip(Some(*size)),
        None => None,
    };
    let (mut walk, size) = resumed.unwrap_or_else(|| (fresh(), Size::default()));
    let checking = Checking { worker, target: RefCell::new(target), size: size.into() };
    let walked = walk.go_on(worker, &prefix, &checking).await;
    let (size, last_write) = (checking.size.get(), target.prefix.row().last_write);
    let key_test = worker.run.reaper.scope.layout.key_test().map(Into::into);
    notes.check = Some(Box::new(CheckProgress { last_write, size, next: walk.place(), key_test }));
    walked.map(|()| walk.is_done().then(|| (size, walk.again(&prefix))))
}

struct Checking<'w, 't, 'p, L> {
    worker: &'w Worker<'w, L>,
    target: RefCell<&'t mut Target<'p>>,
    size: Cell<Size>,
}

impl<L: Ledger> Visitor for Checking<'_, '_, '_, L> {
    fn width(&self) -> usize {
        MOST_WORKERS
    }

    fn may_go_on(&self) -> bool {
        self.worker.rules.still_due(&mut [&mut self.target.borrow_mut()]) == [true] && !self.worker.run.must_stop()
    }

    fn see(&self, page: Vec<Entry>) -> Vec<Entry> {
        let (Worker { run, rules, .. }, mut target) = (self.worker, self.target.borrow_mut());
        let tally = Tally::of(&page, run.reaper.clock.now());
        rules.saw_write(target.prefix, tally.newest);
        rules.saw_keys(target.prefix, &page);
        if run.pass == Pass::Delete && page.iter().any(|entry| is_voucher(entry, run.voucher())) {
            target.found_a_voucher();
        }
        target.tally.delete_markers += tally.delete_markers;
        target.tally.upload_bytes += tally.upload_bytes;
        self.size.set([self.size.get(), tally.size].into_iter().sum());
        Vec::new()
    }

    fn restart(&self) {
        self.size.take();
        self.target.borrow_mut().tally = Tally::default();
    }
}

/// The target's tally gets the size of all that is listed.
async fn delete<L: Ledger>(
    worker: &Worker<'_, L>,
    target: &mut Target<'_>,
    mut walk: Walk,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let prefix = target.known.prefix.clone();
    target.tally = Tally::default();
    let mut targets = [&mut *target];
    let (may_spread, has_grown) = (walk.is_in_ranges().into(), false.into());
    let deleting = Deleting {
        worker,
        targets: RefCell::new(&mut targets),
        may_spread,
        has_grown,
        edge_markers: RefCell::default(),
        refused_edges: RefCell::default(),
    };
    let walked = walk.go_on(worker, &prefix, &deleting).await;
    notes.check.take_if(|_| deleting.has_grown.get());
    let (edge_markers, refused_edges) = (deleting.edge_markers.take(), deleting.refused_edges.take());
    walked?;
    target.is_broken_off |= !walk.is_done();
    if worker.run.pass == Pass::Vouchers {
        return Ok(());
    }
    target.queue = edge_markers.into_iter().filter(|marker| !refused_edges.contains(&marker.key)).collect();
    erase(worker, &mut [target]).await;
    if !target.is_broken_off && !target.directories.is_empty() {
        look_again(worker, vec![target]).await;
        erase_directories(worker, &mut [target]).await;
    }
    Ok(())
}

struct Deleting<'w, 's, 't, 'p, L> {
    worker: &'w Worker<'w, L>,
    /// Just the one.
    targets: Targets<'s, 't, 'p>,
    /// A delete keeps no place between runs, so a short run must not spend all its time on finding ranges.
    may_spread: Cell<bool>,
    has_grown: Cell<bool>,
    /// The delete markers at the edges of the pages. They go last, since another page may have versions under them.
    edge_markers: RefCell<Vec<Entry>>,
    /// The keys at those edges of which a version has been refused.
    refused_edges: RefCell<BTreeSet<String>>,
}

/// The keys that the page before or after this one may have too. A store may list in any order, and a page has its
/// versions and its markers apart.
fn edge_keys(page: &[Entry]) -> Vec<String> {
    let keys = || page.iter().map(|entry| &entry.key);
    let of_kind =
        |markers| page.iter().filter(move |entry| entry.is_delete_marker() == markers).map(|entry| &entry.key);
    let ends = [true, false].into_iter().flat_map(|markers| [of_kind(markers).next(), of_kind(markers).next_back()]);
    ends.chain([keys().min(), keys().max()]).flatten().cloned().collect()
}

impl<L: Ledger> Deleting<'_, '_, '_, '_, L> {
    /// What goes of a page at once.
    fn files_in(&self, entries: Vec<Entry>, edges: &[String]) -> VecDeque<Entry> {
        let (run, target) = (self.worker.run, &mut self.targets.borrow_mut()[0]);
        target.sort(entries, run.voucher());
        let (vouchers, rest) = (std::mem::take(&mut target.vouchers), std::mem::take(&mut target.queue));
        if run.pass == Pass::Vouchers {
            return vouchers.into();
        }
        let is_edge_marker = |entry: &Entry| entry.is_delete_marker() && edges.contains(&entry.key);
        let (edge_markers, files): (VecDeque<_>, VecDeque<_>) = rest.into_iter().partition(is_edge_marker);
        self.edge_markers.borrow_mut().extend(edge_markers);
        files
    }
}

impl<L: Ledger> Visitor for Deleting<'_, '_, '_, '_, L> {
    fn width(&self) -> usize {
        if self.may_spread.get() { self.worker.run.pace.workers() } else { 1 }
    }

    fn may_go_on(&self) -> bool {
        !self.targets.borrow()[0].is_broken_off && !self.worker.run.must_stop()
    }

    fn see(&self, page: Vec<Entry>) -> Vec<Entry> {
        let (Worker { run, rules, .. }, target) = (self.worker, &mut self.targets.borrow_mut()[0]);
        let tally = Tally::of(&page, run.reaper.clock.now());
        let is_kept = rules.saw_keys(target.prefix, &page);
        target.is_broken_off |= rules.saw_write(target.prefix, tally.newest) || is_kept;
        if run.pass == Pass::Delete && page.iter().any(|entry| is_voucher(entry, run.voucher())) {
            target.found_a_voucher();
        }
        // A multipart object is dated at its start, so a prefix can grow with no newer write. Only what was
        // checked has been approved, counted against the limit and recorded.
        target.tally.size += tally.size;
        target.tally.delete_markers += tally.delete_markers;
        let size = target.tally.size;
        let is_chosen = rules.is_still_chosen(target, size);
        if !is_chosen || target.tally.size.bytes > target.size.bytes {
            run.report.borrow_mut().stopped |= is_chosen;
            self.has_grown.set(true);
            target.is_broken_off = true;
        }
        page
    }

    async fn take(&self, entries: Vec<Entry>) {
        let edges = edge_keys(&entries);
        let files = self.files_in(entries, &edges);
        let has_files = !files.is_empty();
        let refused = erase_queues(self.worker, &self.targets, vec![files]).await;
        self.refused_edges.borrow_mut().extend(edges.into_iter().filter(|key| refused.contains(key)));
        self.may_spread.set(self.may_spread.get() || has_files);
    }

    fn restart(&self) {
        let target = &mut self.targets.borrow_mut()[0];
        (target.tally, target.directories) = (Tally::default(), Vec::new());
        target.tally.size = target.deleted;
        self.edge_markers.take();
    }
}
