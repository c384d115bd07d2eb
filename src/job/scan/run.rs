//! One run of a scan: its requests.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::{Pending, Progress, ScanRun, top_directory};
use crate::domain::prefix::Prefix;
use crate::job::listing::{Cuts, Order, Part, PartRead, Recent, Splitter, measure};
use crate::job::{Reaper, Stop};
use crate::parallel::AT_ONCE;
use crate::store::{Depth, Entry, StoreError};

/// What the caller wants of a scan, besides what it finds.
pub struct Purpose<'a> {
    /// Whether to ask for the parts of an upload in this prefix, or in none.
    pub measures: &'a dyn Fn(Option<&Prefix>) -> bool,
    /// It is given every page.
    pub recent: Option<&'a mut Recent>,
}

impl<L> Reaper<'_, L> {
    /// Goes on with a scan until it is finished or `stop` is due.
    pub(in crate::job) async fn scan(
        &self,
        mut progress: Progress,
        stop: &Stop,
        mut purpose: Purpose<'_>,
    ) -> Result<ScanRun, StoreError> {
        loop {
            let mut run = ScanRun::new(progress);
            self.scan_uploads(&mut run, stop, &mut purpose).await?;
            if run.progress.uploads.is_some() || self.scan_objects(&mut run, stop, &mut purpose).await? {
                run.date_host_directories(self.scope);
                return Ok(run);
            }
            let Progress { started, requests, .. } = run.progress;
            progress = Progress { order: Order::Broken, requests, ..Progress::new(self.scope, started) };
            if let Some(recent) = purpose.recent.take() {
                *recent = Recent::default();
            }
        }
    }

    /// At the top of a bucket, other data is at home.
    fn counts(&self, entry: &Entry) -> bool {
        !self.scope.root.is_top() || self.scope.prefix_of(&entry.key).is_some()
    }

    /// For a page that was `asked` for at this time.
    fn take_in(&self, entries: &[Entry], asked: Timestamp, run: &mut ScanRun, purpose: &mut Purpose) {
        run.add(self.scope, entries, self.clock.now());
        self.observer.listed(self.scope, entries);
        if let Some(recent) = &mut purpose.recent {
            recent.add(entries, asked, |key| run.known(&self.scope.prefix_of(key)?));
        }
    }

    async fn scan_uploads(&self, run: &mut ScanRun, stop: &Stop, purpose: &mut Purpose<'_>) -> Result<(), StoreError> {
        while let Some(part) = run.progress.uploads.take() {
            let (asked, scope) = (self.clock.now(), self.scope);
            let mut page = self.store.uploads(scope.root.path(), part.from.as_ref()).await?;
            page.entries.retain(|upload| self.counts(upload));
            let wanted = |upload: &Entry| (purpose.measures)(scope.prefix_of(&upload.key).as_ref());
            run.progress.requests += 1 + page.entries.iter().filter(|upload| wanted(upload)).count() as u64;
            let uploads = measure(self.store, page.entries, wanted).await?;
            self.take_in(&uploads, asked, run, purpose);
            run.progress.uploads = page.next.map(Part::at);
            if stop.is_due(self.clock.now()) {
                break;
            }
        }
        Ok(())
    }

    /// `false` if it has relied on an order that the store does not keep.
    async fn scan_objects(
        &self,
        run: &mut ScanRun,
        stop: &Stop,
        purpose: &mut Purpose<'_>,
    ) -> Result<bool, StoreError> {
        let (scope, root) = (self.scope, self.scope.root.path());
        let splitter = Splitter::new(self.store, run.progress.order, Cuts::default());
        let list = async |mut listing: Pending| {
            let (asked, part) = (self.clock.now(), std::mem::take(&mut listing.part));
            let is_first_page = part.from.is_none();
            let (step, directories) = match listing.depth {
                Depth::All => (splitter.read(&listing.prefix, part).await?, Vec::new()),
                Depth::Children => {
                    let page = self.store.list(&listing.prefix, Depth::Children, part.from.as_ref()).await?;
                    let rest = Vec::from_iter(page.next.map(Part::at));
                    (PartRead::Page { entries: page.entries, rest }, page.directories)
                }
            };
            Ok::<_, StoreError>((listing, is_first_page, asked, step, directories))
        };
        let mut under_way = FuturesUnordered::new();
        loop {
            while under_way.len() < AT_ONCE && !stop.is_due(self.clock.now()) {
                let Some(listing) = run.progress.pending.pop_front() else { break };
                under_way.push(list(listing));
            }
            splitter.offer(if stop.is_due(self.clock.now()) { 0 } else { AT_ONCE - under_way.len() }, AT_ONCE);
            let Some(listed) = under_way.next().await else { break };
            let (mut listing, is_first_page, asked, PartRead::Page { mut entries, rest }, directories) = listed? else {
                return Ok(false);
            };
            run.progress.requests += 1;
            // Names come one page after the other, and ranges of keys side by side.
            let has_many_names = is_first_page && listing.depth == Depth::Children && !rest.is_empty();
            if has_many_names
                && !scope.root.is_top()
                && self.store.lists_in_order()
                && splitter.order() != Order::Broken
            {
                run.progress.pending.push_back(Pending::whole_root(scope));
                continue;
            }
            if listing.depth == Depth::All && !listing.is_whole_root {
                // A group's listing also shows the files directly in the root, which the root's own has counted.
                entries.retain(|entry| top_directory(scope, &entry.key).is_some());
            }
            entries.retain(|entry| self.counts(entry));
            self.take_in(&entries, asked, run, purpose);
            self.observer.scanned(entries.iter().map(Entry::size).sum());
            let Progress { pending, groups, .. } = &mut run.progress;
            if scope.root.is_top() {
                listing.branches.add(scope, &listing.prefix, &directories);
            } else {
                groups.add(directories.iter().filter_map(|directory| directory.strip_prefix(root)));
            }
            if !rest.is_empty() {
                for part in rest.into_iter().rev() {
                    pending.push_front(Pending { part, ..listing.clone() });
                }
                continue;
            }
            pending.extend(listing.branches.listings().map(|(key_prefix, depth)| Pending::new(key_prefix, depth)));
            pending.extend(groups.take().map(|name| Pending::new([root, &name].concat(), Depth::All)));
        }
        run.progress.order = splitter.order();
        run.progress.requests += splitter.probes();
        drop(under_way);
        if let Some(recent) = &mut purpose.recent {
            recent.cuts = splitter.into_cuts();
        }
        Ok(true)
    }
}
