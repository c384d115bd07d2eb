//! A prefix too large to hold: listed once to check, and again to delete page by page.

use futures::future::join;

use super::directories::Remains;
use super::{Fate, Run};
use crate::domain::row::{Check, Notes, Size};
use crate::job::scan::Tally;
use crate::ledger::Ledger;
use crate::store::{Cursor, Depth, Entry, Page, StoreError};

impl<L: Ledger> Run<'_, L> {
    pub(super) async fn clear_large(&self, at: usize) {
        let (known, started) = (self.row(at), self.reaper.clock.now());
        let mut notes = known.notes.clone();
        let key_test = self.reaper.scope.layout.key_test();
        notes.check.take_if(|check| check.last_write != known.last_write || check.key_test.as_deref() != key_test);
        // A misfit may have come since an earlier run ended its check, and the delete would meet it too late.
        notes.check.take_if(|check| check.next.is_none() && key_test.is_some());
        if let Err(error) = self.check_and_delete(at, known.prefix.key(), &mut notes).await {
            self.fail(at, &error.code, &error.message);
        }
        // A check is only good for work that goes straight on.
        notes.check.take_if(|_| self.with(at, |outcome| outcome.fate != Fate::Postponed));
        self.settle(at, &known, notes, started).await;
    }

    async fn check_and_delete(&self, at: usize, key: &str, notes: &mut Notes) -> Result<(), StoreError> {
        let uploads = self.uploads_under(key).await?;
        let pending = Tally::of(&uploads, self.reaper.clock.now());
        self.saw_write(at, pending.newest);
        self.saw_misfit(at, &uploads);
        let size = loop {
            let (mut size, from) = match notes.check.as_deref() {
                None => (pending.size, None),
                Some(Check { size, next: None, .. }) => break *size,
                Some(Check { size, next, .. }) => (*size, next.as_ref()),
            };
            if self.still_due([at]).is_empty() || self.must_stop() {
                return Ok(());
            }
            let page = self.page(key, from).await?;
            let tally = Tally::of(&page.entries, self.reaper.clock.now());
            self.saw_write(at, tally.newest);
            self.saw_misfit(at, &page.entries);
            size += tally.size;
            let (last_write, key_test) = (self.row(at).last_write, self.reaper.scope.layout.key_test().map(Into::into));
            notes.check = Some(Box::new(Check { last_write, size, next: page.next, key_test }));
        };
        if self.reaper.scope.layout.key_test().is_some() {
            // The check took time, and no page of the delete would show an upload that has begun since.
            self.saw_misfit(at, &self.uploads_under(key).await?);
        }
        notes.size = Some(size);
        if size.objects == 0 {
            self.with(at, |outcome| outcome.fate = Fate::AlreadyEmpty);
            return Ok(());
        }
        if self.refresh().await.is_err()
            || self.still_due([at]).is_empty()
            || !self.is_still_chosen(at, size)
            || self.must_stop()
            || self.within_limit(vec![(at, size)]).await.is_empty()
            || !self.condemn(&[(at, size)]).await
        {
            return Ok(());
        }
        let mut remains = Remains::default();
        let listed = self.delete_pages(at, key, uploads, notes, &mut remains).await?;
        if remains.unfinished.is_empty() {
            notes.size = Some(listed);
        }
        self.conclude(at, &remains);
        Ok(())
    }

    /// Returns the size of all that it listed. `notes` have the size that was condemned.
    async fn delete_pages(
        &self,
        at: usize,
        key: &str,
        uploads: Vec<Entry>,
        notes: &mut Notes,
        remains: &mut Remains,
    ) -> Result<Size, StoreError> {
        let (mut directories, mut listed) = (Vec::new(), Size::default());
        let mut ready = uploads;
        listed += ready.iter().map(Entry::size).sum();
        let mut ahead = Some(self.page(key, None).await?);
        loop {
            let newest = ahead.as_ref().and_then(|page| Tally::of(&page.entries, self.reaper.clock.now()).newest);
            let has_misfit = self.saw_misfit(at, ahead.iter().flat_map(|page| &page.entries));
            if self.saw_write(at, newest) || has_misfit {
                remains.unfinished.insert(at);
            }
            // A multipart object is dated at its start, so a prefix can grow with no newer write. Only what was
            // checked has been approved, counted against the limit and recorded.
            let mut seen = listed;
            seen += ahead.iter().flat_map(|page| &page.entries).map(Entry::size).sum();
            let is_chosen = self.is_still_chosen(at, seen);
            if !is_chosen || seen.bytes > notes.size.unwrap_or_default().bytes {
                if is_chosen {
                    self.harvest.borrow_mut().stopped = true;
                }
                notes.check = None;
                remains.unfinished.insert(at);
            }
            if remains.unfinished.contains(&at) {
                return Ok(listed);
            }
            // Deletes stay a page behind, since some stores cannot go on from a version that is gone.
            let from = ahead.as_ref().and_then(|page| page.next.as_ref());
            let next = async { Some(self.page(key, Some(from?)).await) };
            let ((), next) = join(self.erase(ready.iter().map(|entry| (at, entry)).collect(), remains), next).await;
            let Some(mut page) = std::mem::replace(&mut ahead, next.transpose()?) else { break };
            listed += page.entries.iter().map(Entry::size).sum();
            self.leave_fixed(at, &mut page.entries, remains);
            directories.extend(page.entries.extract_if(.., |entry| entry.is_directory()));
            ready = page.entries;
        }
        let directories: Vec<_> = directories.iter().map(|entry| (at, entry)).collect();
        if !directories.is_empty() {
            listed += self.look_again(&[at], &directories, remains).await.into_values().sum();
            self.erase_directories(directories, remains).await;
        }
        Ok(listed)
    }

    async fn page(&self, key: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.reaper.store.list(key, Depth::All, from).await
    }
}
