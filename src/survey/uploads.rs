//! Unfinished uploads, which no other listing shows. Each takes a request of its own to measure.

use futures::{StreamExt, stream};

use super::WORKERS;
use super::crawl::Crawl;
use super::location::Location;
use super::report::SkipReason;
use crate::store::s3::S3Store;
use crate::store::{Store, StoreError};

/// Uploads may take one part in so many of the budget, so that directories are walked however many there are.
const SHARE: u64 = 4;

impl Crawl<'_> {
    /// Returns what failed, with the position of its location.
    pub async fn uploads(&self, locations: &[(&Location, &S3Store)]) -> Vec<(usize, StoreError)> {
        let mut share = self.scale.max_requests.map_or(u64::MAX, |most| most.div_ceil(SHARE) + locations.len() as u64);
        let mut failures = Vec::new();
        for (index, (location, store)) in locations.iter().enumerate() {
            match self.uploads_in(location, store, &mut share).await {
                Ok(None) => {}
                Ok(Some(reason)) => self.inventory.borrow_mut().skip(reason, location.url()),
                Err(error) => failures.push((index, error)),
            }
        }
        failures
    }

    /// Returns why it ended early.
    async fn uploads_in(
        &self,
        location: &Location,
        store: &S3Store,
        share: &mut u64,
    ) -> Result<Option<SkipReason>, StoreError> {
        let mut from = None;
        loop {
            if let Some(reason) = self.halt().or((*share == 0).then_some(SkipReason::Budget)) {
                return Ok(Some(reason));
            }
            let mut page = store.upload_page(&location.path, from.as_ref()).await?;
            self.leave_out_inner(location, &mut page);
            let (listed, affordable) = (page.entries.len() as u64, *share - 1);
            *share = affordable.saturating_sub(listed);
            let uploads = page.entries.into_iter().zip(0..affordable).map(|(upload, _)| store.measure(upload));
            let mut measured = stream::iter(uploads).buffer_unordered(WORKERS / 2);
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
            if listed > affordable || from.is_none() {
                return Ok((listed > affordable).then_some(SkipReason::Budget));
            }
        }
    }
}
