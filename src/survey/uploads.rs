//! Unfinished uploads, which no other listing shows. Each takes a request of its own to measure.

use std::cell::Cell;

use futures::StreamExt;

use super::crawl::Crawl;
use super::location::Location;
use super::report::SkipReason;
use crate::parallel::{self, AT_ONCE};
use crate::store::s3::S3Store;
use crate::store::{Store, StoreError};

/// Uploads may take one part in so many of the budget, so that directories are walked however many there are.
const SHARE: u64 = 4;

impl Crawl<'_> {
    /// Returns what failed, with the position of its location.
    pub async fn uploads(&self, locations: &[(&Location, &S3Store)]) -> Vec<(usize, StoreError)> {
        let share = &Cell::new(self.scale.max_requests.map_or(u64::MAX, |most| most.div_ceil(SHARE)));
        let read =
            parallel::all(AT_ONCE, locations.iter().map(|(location, store)| self.uploads_in(location, store, share)));
        let mut failures = Vec::new();
        for (index, read) in read.await.into_iter().enumerate() {
            match read {
                Ok(None) => {}
                Ok(Some(reason)) => self.inventory.borrow_mut().skip(reason, locations[index].0.url()),
                Err(error) => failures.push((index, error)),
            }
        }
        failures
    }

    /// Returns why it ended early. Its first page takes nothing of the `share`.
    async fn uploads_in(
        &self,
        location: &Location,
        store: &S3Store,
        share: &Cell<u64>,
    ) -> Result<Option<SkipReason>, StoreError> {
        let mut from = None;
        loop {
            if let Some(reason) = self.halt() {
                return Ok(Some(reason));
            }
            let mut page = store.upload_page(&location.path, from.as_ref()).await?;
            self.leave_out_inner(location, &mut page);
            let (listed, affordable) = (page.entries.len() as u64, share.get());
            let wanted = listed + u64::from(page.next.is_some());
            share.set(affordable.saturating_sub(wanted));
            let uploads = page.entries.into_iter().zip(0..affordable).map(|(upload, _)| store.measure(upload));
            let mut measured = parallel::as_done(AT_ONCE / 2, uploads);
            while let Some(upload) = measured.next().await {
                if let Some(upload) = upload? {
                    self.inventory.borrow_mut().add(location, &upload);
                }
                self.show_progress();
                if self.halt() == Some(SkipReason::Stopped) {
                    return Ok(Some(SkipReason::Stopped));
                }
            }
            from = page.next;
            if wanted > affordable || from.is_none() {
                return Ok((wanted > affordable).then_some(SkipReason::Budget));
            }
        }
    }
}
