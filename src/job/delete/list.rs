//! The first step: what is in the due prefixes now.

use std::cell::Cell;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::groups::Group;
use super::run::Run;
use super::target::{Target, holder_of};
use crate::domain::time::since;
use crate::job::Reaper;
use crate::report::PrefixReport;
use crate::store::{Depth, Entry, StoreError};

/// One listing of the root's uploads serves all workers for this long.
const FRESH_UPLOADS: Duration = Duration::from_secs(10);

pub enum PrefixListing {
    Whole(Vec<Entry>),
    /// It would hold too much, or pass through other data at the top of a bucket.
    TooLarge,
    Stopped,
}

pub struct Lister<'a, L> {
    run: &'a Run<'a, L>,
    /// The root's unfinished uploads, and when they were listed.
    uploads: Mutex<Option<(Timestamp, Vec<Entry>)>>,
}

impl<'a, L> Lister<'a, L> {
    pub fn new(run: &'a Run<'a, L>) -> Self {
        Self { run, uploads: Mutex::default() }
    }

    /// `held` counts the entries that this worker has listed, in all its groups.
    pub async fn list(
        &self,
        group: &Group<'_>,
        held: &Cell<usize>,
        is_alone: bool,
    ) -> Result<PrefixListing, StoreError> {
        let limit = self.run.reaper.site.options.hold_limit;
        if group.weight > limit as u64 || self.may_cross_other_data(group).await? {
            return Ok(PrefixListing::TooLarge);
        }
        let (mut entries, mut from) = (self.uploads_under(&group.beginning).await?, None);
        loop {
            let page = self.run.reaper.store.list(&group.beginning, Depth::All, from.as_ref()).await?;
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

    /// At the top of a bucket, several prefixes can begin as a warehouse does. One page of names must rule that out.
    async fn may_cross_other_data(&self, group: &Group<'_>) -> Result<bool, StoreError> {
        let Reaper { store, scope, .. } = *self.run.reaper;
        if !scope.root.is_top() || group.prefixes.len() == 1 {
            return Ok(false);
        }
        let page = store.list(&group.beginning, Depth::Children, None).await?;
        Ok(page.next.is_some() || page.directories.iter().any(|directory| scope.prefix_of(directory).is_none()))
    }

    /// Uploads are listed before objects: one that completes in between then shows twice, and not never.
    pub async fn uploads_under(&self, beginning: &str) -> Result<Vec<Entry>, StoreError> {
        let Reaper { store, scope, clock, .. } = *self.run.reaper;
        let mut cache = self.uploads.lock().await;
        if cache.as_ref().is_none_or(|(listed, _)| since(clock.now(), *listed) >= FRESH_UPLOADS) {
            let uploads = store.uploads(scope.root.path(), &|key| scope.prefix_of(key).is_some()).await?;
            *cache = Some((clock.now(), uploads));
        }
        let uploads = cache.iter().flat_map(|(_, uploads)| uploads);
        Ok(uploads.filter(|upload| upload.key.starts_with(beginning)).cloned().collect())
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
