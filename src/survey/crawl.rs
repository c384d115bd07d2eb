//! Makes the visits, many at a time, until none is left or the budget is spent.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::replace;

use aws_sdk_s3::Client;
use futures::StreamExt;
use futures::future::join;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::agenda::Agenda;
use super::browse::Browse;
use super::budget::Budget;
use super::inventory::Inventory;
use super::location::Location;
use super::report::{SkipReason, SurveyReport};
use super::visit::{Step, Visit};
use crate::job::Stop;
use crate::store::s3::S3Store;
use crate::store::{Page, Store, StoreError};

/// Requests under way at once.
pub(super) const WORKERS: usize = 32;
/// Splitting a listing wastes its first page. So many may be split, and one more for every so many requests.
const SPLITS: u64 = 16;
const REQUESTS_FOR_A_SPLIT: u64 = 50;

/// How far a survey goes.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    /// Tables are listed too.
    pub is_deep: bool,
    pub max_requests: Option<u64>,
}

pub(super) struct Crawl<'a> {
    /// Each with the store of its bucket.
    pub locations: Vec<(&'a Location, &'a S3Store)>,
    pub scale: Scale,
    pub budget: Budget,
    pub inventory: RefCell<Inventory>,
    stop: &'a Stop,
    progress: &'a dyn Fn(u64, u64),
}

/// `progress` is told the requests sent and the bytes found so far. It fails only if no location can be listed.
pub async fn survey(
    client: &Client,
    locations: &[Location],
    scale: Scale,
    stop: &Stop,
    progress: &dyn Fn(u64, u64),
) -> Result<SurveyReport, Vec<String>> {
    let budget = Budget::new(scale.max_requests);
    let client = budget.bind(client);
    let store = |location: &Location| (location.bucket.clone(), S3Store::for_counting(&client, &location.bucket));
    let stores: BTreeMap<String, S3Store> = locations.iter().map(store).collect();
    let mut distinct: Vec<&Location> = locations.iter().collect();
    distinct.sort();
    distinct.dedup();
    let urls = distinct.iter().map(|location| location.url()).collect();
    let crawl = Crawl {
        locations: distinct
            .into_iter()
            .filter_map(|location| Some((location, stores.get(&location.bucket)?)))
            .collect(),
        inventory: Inventory::new(Timestamp::now()).into(),
        scale,
        budget,
        stop,
        progress,
    };
    let (unreadable, failures) = join(crawl.walk(), crawl.uploads()).await;
    // Where nothing can be listed, the uploads fail for the same cause.
    for (index, error) in failures.into_iter().filter(|(index, _)| !unreadable.contains(index)) {
        let (location, _) = crawl.locations[index];
        crawl.fail(location.url(), &error);
    }
    let mut report = crawl.inventory.into_inner().into_report(urls, scale, crawl.budget.spent());
    report.warnings.extend(stores.values().flat_map(|store| store.warnings()));
    if unreadable.len() == crawl.locations.len() { Err(report.errors) } else { Ok(report) }
}

impl Crawl<'_> {
    /// Why no more requests are sent.
    pub fn halt(&self) -> Option<SkipReason> {
        match self.stop.is_due(Timestamp::now()) {
            true => Some(SkipReason::Stopped),
            false => (self.budget.left() == 0).then_some(SkipReason::Budget),
        }
    }

    /// Says whether the store is at fault, and not the budget.
    pub fn fail(&self, url: String, error: &StoreError) -> bool {
        let is_stores = is_denied(error) || !self.budget.has_refused();
        let mut inventory = self.inventory.borrow_mut();
        match is_stores {
            true => inventory.fail(if is_denied(error) { SkipReason::Denied } else { SkipReason::Failed }, url, error),
            false => inventory.skip(SkipReason::Budget, url),
        }
        is_stores
    }

    /// A location inside another is surveyed as its own, so the outer one leaves it out.
    pub fn leave_out_inner(&self, outer: &Location, page: &mut Page) {
        for (inner, _) in self.locations.iter().filter(|(other, _)| outer.surrounds(other)) {
            page.entries.retain(|entry| !entry.key.starts_with(&inner.path));
            page.directories.retain(|key| !key.starts_with(&inner.path));
        }
    }

    pub fn show_progress(&self) {
        (self.progress)(self.budget.spent(), self.inventory.borrow().bytes());
    }

    /// Returns the locations that could not be listed at all.
    async fn walk(&self) -> Vec<usize> {
        let mut agenda = Agenda::new(self.scale.max_requests.is_none());
        agenda.add(self.locations.iter().enumerate().map(|(location, (Location { path, .. }, _))| Visit {
            location,
            directory: path.clone(),
            weight: 1,
            from: None,
            step: Step::Browse(Browse::top(path)),
        }));
        let (mut running, mut unreadable, mut splits) = (FuturesUnordered::new(), Vec::new(), 0);
        let mut has_answered = vec![false; self.locations.len()];
        loop {
            // No more wait than could still be made, which bounds the memory.
            let halt = self.halt();
            while let Some(visit) = agenda.shed(if halt.is_some() { 0 } else { self.budget.left() }) {
                self.inventory.borrow_mut().skip(halt.unwrap_or(SkipReason::Budget), self.url(&visit));
            }
            while running.len() < WORKERS
                && let Some(visit) = agenda.take()
            {
                running.push(self.list(visit));
            }
            let Some((visit, page)) = running.next().await else { return unreadable };
            let is_first = !replace(&mut has_answered[visit.location], true);
            match page {
                Ok(page) => {
                    let may_split = splits < SPLITS + self.budget.spent() / REQUESTS_FOR_A_SPLIT;
                    match visit.instead(&page, may_split && running.len() + agenda.waiting() < WORKERS / 2) {
                        Some(parts) => {
                            splits += u64::from(matches!(visit.step, Step::Below { is_trial: false, .. }));
                            agenda.add(parts);
                        }
                        None => agenda.add(self.read(visit, page)),
                    }
                }
                // A policy may allow each of a group's directories, and not the beginning of their names.
                Err(error) => match visit.parts().filter(|_| is_denied(&error)) {
                    Some(parts) => agenda.add(parts),
                    None => {
                        unreadable.extend((self.fail(self.url(&visit), &error) && is_first).then_some(visit.location))
                    }
                },
            }
            self.show_progress();
        }
    }

    fn url(&self, visit: &Visit) -> String {
        self.locations[visit.location].0.url_of(&visit.path())
    }

    async fn list(&self, visit: Visit) -> (Visit, Result<Page, StoreError>) {
        let ((_, store), (prefix, depth)) = (self.locations[visit.location], visit.request());
        let page = store.list(&prefix, depth, visit.from.as_ref()).await;
        (visit, page)
    }

    /// Counts a page, and returns the visits that follow from it.
    fn read(&self, mut visit: Visit, mut page: Page) -> Vec<Visit> {
        let ((location, _), mut inventory) = (self.locations[visit.location], self.inventory.borrow_mut());
        visit.narrow(&mut page);
        self.leave_out_inner(location, &mut page);
        page.entries.iter().for_each(|entry| inventory.add(location, entry));
        let Step::Browse(browse) = &mut visit.step else {
            return Vec::from_iter(page.next.map(|next| visit.go_on(next)));
        };
        let (browse, url) = (std::mem::take(browse), location.url_of(&visit.directory));
        let sequel = browse.read(visit, page, self.scale.is_deep);
        if let Some(reason) = sequel.skipped {
            inventory.skip(reason, url);
        }
        sequel.visits
    }
}

fn is_denied(error: &StoreError) -> bool {
    error.code.starts_with("AccessDenied")
}
