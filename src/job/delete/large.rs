//! A prefix too large to hold: listed once to check, and again to delete as it is listed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::mem::take;

use super::erase::Targets;
use super::pace::MOST_WORKERS;
use super::target::{Target, is_voucher};
use super::walk::{PrefixWalk, Visitor};
use super::{Pass, Run};
use crate::domain::row::{CheckProgress, Notes, Size};
use crate::job::listing::PrefixContents;
use crate::ledger::Ledger;
use crate::store::{Entry, StoreError};

pub async fn clear<L: Ledger>(run: &Run<'_, L>, mut target: Target<'_>) {
    let (started, key_test, mut notes) = (run.now(), run.reaper.scope.layout.key_test(), target.known.notes.clone());
    notes.check.take_if(|check| check.last_write != target.known.last_write || check.key_test.as_deref() != key_test);
    // An unexpected key may have come since an earlier run ended its check, and the delete would meet it too late.
    notes.check.take_if(|check| check.next.is_none() && key_test.is_some());
    if let Err(error) = check_and_delete(run, &mut target, &mut notes).await {
        run.fail(target.prefix, &error);
    }
    // A check is only good for work that goes straight on.
    if !target.prefix.outcome.is_postponed() {
        notes.check = None;
    }
    run.settle(&mut target, notes, started).await;
}

async fn check_and_delete<L: Ledger>(
    run: &Run<'_, L>,
    target: &mut Target<'_>,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let Some((size, walk)) = check(run, target, notes).await? else { return Ok(()) };
    if run.reaper.scope.layout.key_test().is_some() {
        // The check took time, in which an upload may have begun.
        let uploads = run.uploads_under(target.prefix.key(), None).await?;
        run.saw_keys(target.prefix, &uploads.entries);
    }
    (target.size, notes.size) = (size, Some(size));
    if size.objects == 0 {
        target.found_empty();
        return Ok(());
    }
    if run.pass == Pass::Measure || !decide_and_condemn(run, target).await {
        return Ok(());
    }
    delete(run, target, walk, notes).await?;
    if !target.is_broken_off {
        notes.size = Some(target.contents.size);
    }
    match run.pass {
        Pass::Vouchers => target.prefix.progress.has_no_vouchers = target.is_on_course(),
        _ => target.conclude(),
    }
    Ok(())
}

/// The rules again, the limit and the audit record. Says whether its entries may now go.
async fn decide_and_condemn<L: Ledger>(run: &Run<'_, L>, target: &mut Target<'_>) -> bool {
    if run.refresh().await.is_err() || target.is_broken_off {
        return false;
    }
    run.recheck(&mut [target]);
    if !target.is_still_due() || !run.is_still_chosen(target, target.size) || run.must_stop() {
        return false;
    }
    let mut targets = vec![target];
    if run.pass == Pass::Delete {
        run.admit(&mut targets).await;
    }
    !targets.is_empty() && run.condemn(&mut targets).await
}

/// Takes in a page of either listing, and says whether it has a newer write or a key that keeps the prefix.
fn see_page<L: Ledger>(run: &Run<'_, L>, target: &mut Target, page: &[Entry]) -> bool {
    target.contents.add_all(page, run.now());
    let has_newer_write = run.saw_write(target.prefix, target.contents.newest);
    let is_kept = run.saw_keys(target.prefix, page);
    if run.pass == Pass::Delete && page.iter().any(|entry| is_voucher(entry, run.voucher())) {
        // Its data stays for the next sweep, which begins with the vouchers.
        (target.is_broken_off, target.prefix.progress.has_no_vouchers) = (true, false);
    }
    has_newer_write || is_kept
}

/// Goes on with the check in `notes`. If it comes to the end, it returns the prefix's size and the next pass.
async fn check<L: Ledger>(
    run: &Run<'_, L>,
    target: &mut Target<'_>,
    notes: &mut Notes,
) -> Result<Option<(Size, PrefixWalk)>, StoreError> {
    let prefix = target.known.prefix.clone();
    let fresh = || PrefixWalk::new(&prefix, run.recent.borrow().cuts.clone());
    // The scan does not look for running queries in the keys of a custom layout.
    if let Some(size) = notes.size
        && run.reaper.site.engine.layout_pattern.is_none()
        && run.recent.borrow_mut().has_checked(&prefix, run.now())
    {
        target.contents.delete_markers = notes.delete_markers;
        return Ok(Some((size, fresh())));
    }
    let resumed = match notes.check.as_deref() {
        Some(CheckProgress { size, next: None, .. }) => return Ok(Some((*size, fresh()))),
        Some(CheckProgress { size, next: Some(place), .. }) => PrefixWalk::resume(place).zip(Some(*size)),
        None => None,
    };
    let (mut walk, size_so_far) = resumed.unwrap_or_else(|| (fresh(), Size::default()));
    target.contents.size = size_so_far;
    let walked = walk.go_on(run, &prefix, &Checking { run, target: RefCell::new(target) }).await;
    let (size, last_write) = (target.contents.size, target.prefix.row().last_write);
    let key_test = run.reaper.scope.layout.key_test().map(Into::into);
    notes.check = Some(Box::new(CheckProgress { last_write, size, next: walk.place(), key_test }));
    walked.map(|()| walk.is_done().then(|| (size, walk.again(&prefix))))
}

struct Checking<'a, 'p, L> {
    run: &'a Run<'a, L>,
    target: RefCell<&'a mut Target<'p>>,
}

impl<L: Ledger> Visitor for Checking<'_, '_, L> {
    fn width(&self) -> usize {
        MOST_WORKERS
    }

    fn may_go_on(&self) -> bool {
        let mut target = self.target.borrow_mut();
        self.run.recheck(&mut [&mut target]);
        target.is_still_due() && !self.run.must_stop()
    }

    fn see(&self, page: Vec<Entry>) -> Vec<Entry> {
        see_page(self.run, &mut self.target.borrow_mut(), &page);
        Vec::new()
    }

    fn restart(&self) {
        self.target.borrow_mut().contents = PrefixContents::default();
    }
}

/// The target's contents get the size of all that is listed.
async fn delete<L: Ledger>(
    run: &Run<'_, L>,
    target: &mut Target<'_>,
    mut walk: PrefixWalk,
    notes: &mut Notes,
) -> Result<(), StoreError> {
    let prefix = target.known.prefix.clone();
    target.contents = PrefixContents::default();
    let deleting = Deleting {
        run,
        targets: RefCell::new(vec![target]),
        may_spread: walk.is_in_ranges().into(),
        has_grown: false.into(),
        edge_markers: RefCell::default(),
        refused_edges: RefCell::default(),
    };
    let walked = walk.go_on(run, &prefix, &deleting).await;
    if deleting.has_grown.get() {
        notes.check = None;
    }
    let (edge_markers, refused_edges) = (deleting.edge_markers.take(), deleting.refused_edges.take());
    walked?;
    target.is_broken_off |= !walk.is_done();
    if run.pass == Pass::Vouchers {
        return Ok(());
    }
    target.queue = edge_markers.into_iter().filter(|marker| !refused_edges.contains(&marker.key)).collect();
    run.erase(&mut [target]).await;
    if !target.is_broken_off && !target.directories.is_empty() {
        run.look_again(vec![target]).await;
        run.erase_directories(&mut [target]).await;
    }
    Ok(())
}

struct Deleting<'a, 'p, L> {
    run: &'a Run<'a, L>,
    /// Just the one.
    targets: Targets<'a, 'p>,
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

impl<L: Ledger> Deleting<'_, '_, L> {
    /// What goes of a page at once.
    fn files_in(&self, entries: Vec<Entry>, edges: &[String]) -> VecDeque<Entry> {
        let (run, target) = (self.run, &mut self.targets.borrow_mut()[0]);
        target.sort(entries, run.voucher());
        let (vouchers, rest) = (take(&mut target.vouchers), take(&mut target.queue));
        if run.pass == Pass::Vouchers {
            return vouchers.into();
        }
        let is_edge_marker = |entry: &Entry| entry.is_delete_marker() && edges.contains(&entry.key);
        let (edge_markers, files): (VecDeque<_>, VecDeque<_>) = rest.into_iter().partition(is_edge_marker);
        self.edge_markers.borrow_mut().extend(edge_markers);
        files
    }
}

impl<L: Ledger> Visitor for Deleting<'_, '_, L> {
    fn width(&self) -> usize {
        if self.may_spread.get() { self.run.pace.workers() } else { 1 }
    }

    fn may_go_on(&self) -> bool {
        !self.targets.borrow()[0].is_broken_off && !self.run.must_stop()
    }

    fn see(&self, page: Vec<Entry>) -> Vec<Entry> {
        let (run, target) = (self.run, &mut self.targets.borrow_mut()[0]);
        if see_page(run, target, &page) {
            target.is_broken_off = true;
        }
        // A multipart object is dated at its start, so a prefix can grow with no newer write. Only what was
        // checked has been approved, counted against the limit and recorded.
        let size = target.contents.size;
        let is_chosen = run.is_still_chosen(target, size);
        if !is_chosen || size.bytes > target.size.bytes {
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
        let refused = self.run.erase_queues(&self.targets, vec![files]).await;
        self.refused_edges.borrow_mut().extend(edges.into_iter().filter(|key| refused.contains(key)));
        self.may_spread.set(self.may_spread.get() || has_files);
    }

    fn restart(&self) {
        let target = &mut self.targets.borrow_mut()[0];
        (target.contents, target.directories) = (PrefixContents::default(), Vec::new());
        target.contents.size = target.deleted;
        self.edge_markers.take();
    }
}
