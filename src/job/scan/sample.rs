//! A scan that ends after its first pages, for a check that must be quick however much the root holds.

use std::cell::Cell;

use super::{Progress, Purpose, Scanned};
use crate::domain::prefix::Scope;
use crate::job::clock::Clock;
use crate::job::listing::Order;
use crate::job::{Observer, Reaper, Stop};
use crate::site::Site;
use crate::store::{Entry, Store, StoreError};

/// No listing begins after so many pages.
const MOST_PAGES: usize = 20;

pub struct Sample {
    pub found: Scanned,
    pub is_whole: bool,
}

/// The start of the listing of the site's first root, without its unfinished uploads.
pub async fn sample(site: &Site, store: &dyn Store, clock: &dyn Clock) -> Result<Sample, StoreError> {
    let (scope, pages) = (&site.scope, PageCounter::default());
    // A root's directories alone could fill every page. The listing is not cut into ranges, so that its pages are the
    // first ones.
    let progress = Progress { uploads: None, order: Order::Broken, ..Progress::in_one_listing(scope, clock.now()) };
    let reaper = Reaper { site, scope, store, ledger: &(), clock, stop: &pages.stop, observer: &pages };
    let run = reaper.scan(progress, &pages.stop, Purpose { measures: &|_| false, recent: None }).await?;
    Ok(Sample { is_whole: run.progress.finish(clock.now()).is_some(), found: run.into_scanned() })
}

#[derive(Default)]
struct PageCounter {
    pages: Cell<usize>,
    stop: Stop,
}

impl Observer for PageCounter {
    fn listed(&self, _scope: &Scope, _entries: &[Entry]) {
        self.pages.set(self.pages.get() + 1);
        if self.pages.get() >= MOST_PAGES {
            self.stop.request();
        }
    }
}
