//! The first step: what is in the due prefixes now.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::groups::{Group, is_due};
use super::run::Run;
use super::target::{Target, holder_of};
use crate::domain::prefix::Prefix;
use crate::domain::time::since;
use crate::job::Reaper;
use crate::job::listing::{Cuts, Recent, measure};
use crate::job::report::PrefixReport;
use crate::store::{Cursor, Depth, Entry, Page, StoreError};

/// One listing of the root's uploads serves all workers for this long.
const FRESH_UPLOADS: Duration = Duration::from_secs(10);

pub enum PrefixListing {
    Whole(Vec<Entry>),
    /// It would hold too much, or pass through other data at the top of a bucket.
    TooLarge,
    Stopped,
}

/// The root's unfinished uploads.
#[derive(Default)]
enum Uploads {
    #[default]
    Unlisted,
    /// In key order, with when they were listed.
    Few(Timestamp, Vec<Entry>),
    /// More than a page, so each group lists its own.
    Many,
}

pub struct Lister<'a, L> {
    run: &'a Run<'a, L>,
    recent: &'a RefCell<Recent>,
    uploads: Mutex<Uploads>,
    /// One at a time has all requests for its uploads, so that a short run finishes some of them.
    measuring: Mutex<()>,
}

impl<'a, L> Lister<'a, L> {
    pub fn new(run: &'a Run<'a, L>, recent: &'a RefCell<Recent>) -> Self {
        Self { run, recent, uploads: Mutex::default(), measuring: Mutex::default() }
    }

    pub fn cuts(&self) -> Cuts {
        self.recent.borrow().cuts.clone()
    }

    /// The scan does not look for running queries in the keys of a custom layout.
    pub fn has_checked(&self, prefix: &Prefix) -> bool {
        self.run.reaper.site.engine.layout_pattern.is_none()
            && self.recent.borrow_mut().has_checked(prefix, self.run.reaper.clock.now())
    }

    /// `held` counts the entries that this worker has listed, in all its groups.
    pub async fn list(
        &self,
        group: &Group<'_>,
        held: &Cell<usize>,
        is_alone: bool,
    ) -> Result<PrefixListing, StoreError> {
        let Reaper { site, store, clock, .. } = *self.run.reaper;
        let limit = site.options.hold_limit;
        if group.weight > limit as u64 {
            return Ok(PrefixListing::TooLarge);
        }
        let prefixes = group.prefixes.iter().map(|prefix| &prefix.row().prefix);
        if let Some(entries) = self.recent.borrow_mut().take(prefixes, clock.now()) {
            held.set(held.get() + entries.len());
            return Ok(PrefixListing::Whole(entries));
        }
        if self.may_cross_other_data(group).await? {
            return Ok(PrefixListing::TooLarge);
        }
        // Uploads are listed before objects: one that completes in between then shows twice, and not never.
        let mut entries = match self.uploads_of(group, held, is_alone).await? {
            PrefixListing::Whole(uploads) => uploads,
            other => return Ok(other),
        };
        let mut from = None;
        loop {
            let page = store.list(&group.key_prefix, Depth::All, from.as_ref()).await?;
            held.set(held.get() + page.entries.len());
            if held.get() > limit && (page.next.is_some() || !is_alone) {
                return Ok(PrefixListing::TooLarge);
            }
            entries.extend(page.entries);
            from = page.next;
            match from {
                Some(_) if self.run.must_stop() => return Ok(PrefixListing::Stopped),
                Some(_) => {}
                None => return Ok(PrefixListing::Whole(entries)),
            }
        }
    }

    /// Only those of due prefixes are measured.
    async fn uploads_of(
        &self,
        group: &Group<'_>,
        held: &Cell<usize>,
        is_alone: bool,
    ) -> Result<PrefixListing, StoreError> {
        let _turn = self.measuring.lock().await;
        if matches!(*self.uploads.lock().await, Uploads::Many) && self.run.must_stop() {
            return Ok(PrefixListing::Stopped);
        }
        let Page { entries, next, .. } = self.uploads_under(&group.key_prefix, None).await?;
        if next.is_some() || !is_alone && held.get() + entries.len() > self.run.reaper.site.options.hold_limit {
            return Ok(PrefixListing::TooLarge);
        }
        held.set(held.get() + entries.len());
        let is_wanted = |upload: &Entry| {
            let before = group.prefixes.partition_point(|prefix| prefix.key() <= upload.key.as_str());
            group.prefixes[..before].last().is_some_and(|prefix| is_due(prefix) && upload.key.starts_with(prefix.key()))
        };
        measure(self.run.reaper.store, entries, is_wanted).await.map(PrefixListing::Whole)
    }

    /// A page of a due prefix's uploads, measured. `None` if the run must stop first.
    pub async fn measured_uploads(&self, prefix: &Prefix, from: Option<&Cursor>) -> Result<Option<Page>, StoreError> {
        let _turn = self.measuring.lock().await;
        if self.run.must_stop() {
            return Ok(None);
        }
        let page = self.uploads_under(prefix.key(), from).await?;
        Ok(Some(Page { entries: measure(self.run.reaper.store, page.entries, |_| true).await?, ..page }))
    }

    /// At the top of a bucket, several prefixes can begin as a warehouse does. One page of names must rule that out.
    async fn may_cross_other_data(&self, group: &Group<'_>) -> Result<bool, StoreError> {
        let Reaper { store, scope, .. } = *self.run.reaper;
        if !scope.root.is_top() || group.prefixes.len() == 1 {
            return Ok(false);
        }
        let page = store.list(&group.key_prefix, Depth::Children, None).await?;
        Ok(page.next.is_some() || page.directories.iter().any(|directory| scope.prefix_of(directory).is_none()))
    }

    /// A page of the uploads in prefixes, not yet measured.
    pub async fn uploads_under(&self, key_prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let Reaper { store, scope, clock, .. } = *self.run.reaper;
        let list = async |key_prefix: &str, from: Option<&Cursor>| {
            let mut page = store.uploads(key_prefix, from).await?;
            page.entries.retain(|upload| scope.prefix_of(&upload.key).is_some());
            Ok(page)
        };
        if from.is_some() {
            return list(key_prefix, from).await;
        }
        let mut known = self.uploads.lock().await;
        if matches!(*known, Uploads::Unlisted)
            || matches!(*known, Uploads::Few(at, _) if since(clock.now(), at) >= FRESH_UPLOADS)
        {
            let Page { mut entries, next, .. } = list(scope.root.path(), None).await?;
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            *known = if next.is_some() { Uploads::Many } else { Uploads::Few(clock.now(), entries) };
        }
        if let Uploads::Few(_, all) = &*known {
            let from = all[all.partition_point(|upload| upload.key.as_str() < key_prefix)..].iter();
            let entries = from.take_while(|upload| upload.key.starts_with(key_prefix)).cloned().collect();
            return Ok(Page { entries, ..Page::default() });
        }
        drop(known);
        list(key_prefix, None).await
    }
}

/// Gives each prefix its part of a listing. Whatever is under none of them is foreign or new, and is not looked at again.
pub fn share_out(prefixes: &mut [PrefixReport], entries: Vec<Entry>, now: Timestamp) -> Vec<Target<'_>> {
    let mut targets: Vec<Target> = prefixes.iter_mut().map(Target::new).collect();
    for entry in entries {
        let Some(target) = holder_of(&mut targets, &entry.key) else { continue };
        target.tally.add(&entry, now);
        target.queue.extend(target.is_due.then_some(entry));
    }
    targets
}
