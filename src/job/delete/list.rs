//! The first step: what is in the due prefixes now.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Run;
use super::groups::PrefixGroup;
use super::target::{Target, holder_of, is_due};
use crate::domain::prefix::Prefix;
use crate::domain::time::since;
use crate::job::Reaper;
use crate::job::listing::measure;
use crate::job::report::PrefixReport;
use crate::store::{Cursor, Depth, Entry, Page, StoreError};

/// One listing of the root's uploads serves all units for this long.
const FRESH_UPLOADS: Duration = Duration::from_secs(10);

pub enum PrefixListing {
    Whole(Vec<Entry>),
    /// It was given up: it would hold too much, or it shows what must not be there.
    Abandoned,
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

#[derive(Default)]
pub struct Lister {
    uploads: Mutex<Uploads>,
    /// One at a time has all requests for its uploads, so that a short run finishes some of them.
    measuring: Mutex<()>,
}

impl<L> Run<'_, L> {
    /// `held` counts the entries that a unit has listed, in all its groups.
    pub async fn list(
        &self,
        group: &PrefixGroup<'_>,
        held: &Cell<usize>,
        is_alone: bool,
    ) -> Result<PrefixListing, StoreError> {
        let limit = self.reaper.site.options.hold_limit;
        if group.weight > limit as u64 {
            return Ok(PrefixListing::Abandoned);
        }
        // Of the others, the scan's entries would show nothing that their rows lack.
        let due = group.prefixes.iter().filter(|prefix| is_due(prefix)).map(|prefix| &prefix.row().prefix);
        if let Some(entries) = self.recent.borrow_mut().take(due, self.now()) {
            held.set(held.get() + entries.len());
            return Ok(PrefixListing::Whole(entries));
        }
        if self.may_cross_other_data(group).await? {
            return Ok(PrefixListing::Abandoned);
        }
        // Uploads are listed before objects: one that completes in between then shows twice, and not never.
        let uploads = match self.uploads_of(group, held, is_alone).await? {
            PrefixListing::Whole(uploads) => uploads,
            other => return Ok(other),
        };
        let fits = |page: &mut Page| {
            held.set(held.get() + page.entries.len());
            held.get() <= limit || is_alone && page.next.is_none()
        };
        self.list_while(&group.key_prefix, uploads, fits).await
    }

    /// Adds all that is under a key prefix to `entries`, as long as `accepts` each page. It may take entries out.
    pub async fn list_while(
        &self,
        key_prefix: &str,
        mut entries: Vec<Entry>,
        mut accepts: impl FnMut(&mut Page) -> bool,
    ) -> Result<PrefixListing, StoreError> {
        let mut from = None;
        loop {
            let mut page = self.reaper.store.list(key_prefix, Depth::All, from.as_ref()).await?;
            if !accepts(&mut page) {
                return Ok(PrefixListing::Abandoned);
            }
            entries.extend(page.entries);
            if page.next.is_none() {
                return Ok(PrefixListing::Whole(entries));
            }
            if self.must_stop() {
                return Ok(PrefixListing::Stopped);
            }
            from = page.next;
        }
    }

    /// Only those of due prefixes are measured.
    async fn uploads_of(
        &self,
        group: &PrefixGroup<'_>,
        held: &Cell<usize>,
        is_alone: bool,
    ) -> Result<PrefixListing, StoreError> {
        let _lock = self.lister.measuring.lock().await;
        if matches!(*self.lister.uploads.lock().await, Uploads::Many) && self.must_stop() {
            return Ok(PrefixListing::Stopped);
        }
        let Page { entries, next, .. } = self.uploads_under(&group.key_prefix, None).await?;
        if next.is_some() || !is_alone && held.get() + entries.len() > self.reaper.site.options.hold_limit {
            return Ok(PrefixListing::Abandoned);
        }
        held.set(held.get() + entries.len());
        let is_wanted = |upload: &Entry| {
            let before = group.prefixes.partition_point(|prefix| prefix.key() <= upload.key.as_str());
            group.prefixes[..before].last().is_some_and(|prefix| is_due(prefix) && upload.key.starts_with(prefix.key()))
        };
        measure(self.reaper.store, entries, is_wanted).await.map(PrefixListing::Whole)
    }

    /// A page of a due prefix's uploads, measured. `None` if the run must stop first.
    pub async fn measured_uploads(&self, prefix: &Prefix, from: Option<&Cursor>) -> Result<Option<Page>, StoreError> {
        let _lock = self.lister.measuring.lock().await;
        if self.must_stop() {
            return Ok(None);
        }
        let page = self.uploads_under(prefix.key(), from).await?;
        Ok(Some(Page { entries: measure(self.reaper.store, page.entries, |_| true).await?, ..page }))
    }

    /// At the top of a bucket, several prefixes can begin as a warehouse does. One page of names must rule that out.
    async fn may_cross_other_data(&self, group: &PrefixGroup<'_>) -> Result<bool, StoreError> {
        let Reaper { store, scope, .. } = *self.reaper;
        if !scope.root.is_top() || group.prefixes.len() == 1 {
            return Ok(false);
        }
        let page = store.list(&group.key_prefix, Depth::Children, None).await?;
        Ok(page.next.is_some() || page.directories.iter().any(|directory| scope.prefix_of(directory).is_none()))
    }

    /// A page of the uploads in prefixes, not yet measured.
    pub async fn uploads_under(&self, key_prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let Reaper { store, scope, clock, .. } = *self.reaper;
        let list = async |key_prefix: &str, from: Option<&Cursor>| {
            let mut page = store.uploads(key_prefix, from).await?;
            page.entries.retain(|upload| scope.prefix_of(&upload.key).is_some());
            Ok(page)
        };
        if from.is_some() {
            return list(key_prefix, from).await;
        }
        let mut known = self.lister.uploads.lock().await;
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
        target.contents.add(&entry, now);
        if target.is_due {
            target.queue.push_back(entry);
        }
    }
    targets
}
